"""A job counts the steps that `on_error: continue` passed: each once, and none that was undone."""

from contextlib import ExitStack, closing

import pytest
from support.command import Command
from support.dashboard import client_of, open_page
from support.serving import Served

from treadle import App
from treadle.web.dashboard import Dashboard

APP = """
settings:
  email: {from: app@example.com, server: outbox}
types:
  Flag: {n: number}
workflows:
  share:
    expose: token
    parameters: {n: number}
    steps:
      - {let: 1 / n, as: part, on_error: continue}
  parent:
    expose: token
    steps:
      - {schedule: share, for_each: "[0, 1, 0]", with: {n: "${this}"}}
      - {schedule: share, with: {n: 0}, detach: yes}
      - {fail: No, on_error: continue}
  doomed:
    steps:
      - {fail: First, on_error: continue}
      - fail: Second
  outer:
    steps:
      - {use: doomed, on_error: continue}
  resumed:
    steps:
      - {fail: Committed, on_error: continue}
      - email: {to: a@example.com, subject: Hello, body: Hello}
      - {fail: Undone at first, on_error: continue}
      - {fail: Not yet, only_when: search for Flag:count is 0}
  flag:
    steps: [{create: Flag}]
"""
sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def test_child_jobs_count_and_detached_ones_do_not(start):
    h = start(APP)
    job = h.run("parent")
    assert (job.state, job.failed_steps) == ("done", 3)
    assert [each.failed_steps for each in (*h.app.jobs(parent=job.job), *h.app.jobs())] == [2, 3, 1]
    assert [run.failed_steps for run in h.app.runs(job=job.job, failed_steps=True)] == [1, 1, 1]


def test_undone_work_does_not_count_and_a_retry_counts_nothing_twice(start):
    h = start(APP)
    assert [h.run(name).failed_steps for name in ("doomed", "outer")] == [0, 1]
    job = h.run("resumed")
    assert (job.state, job.failed_steps) == ("failed", 1)
    h.run("flag")
    h.app.retry([job.job])
    h.work()
    [run] = h.app.runs(job=job.job, failed_steps=True)
    assert (run.state, run.failed_steps, h.app.job(job.job).failed_steps) == ("done", 2, 2)


def test_a_cancelled_run_keeps_its_count(start):
    h = start(APP)
    h.app.cancel([h.run("resumed").job])
    assert [(run.state, run.failed_steps) for run in h.app.runs(failed_steps=True)] == [("cancelled", 1)]


def test_the_commands_and_the_log_say_it(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("TREADLE_DATABASE_URL", raising=False)
    treadle = Command(tmp_path, capsys)
    treadle.write(APP)
    ran = treadle("run", "parent")
    assert "treadle runs --job job-1 --failed-steps" in ran.err
    for said in ran, treadle("follow", "job-1"), treadle("jobs"), treadle("jobs", "job-1"):
        assert "done, with 3 failed steps" in said.out
    assert treadle("runs", "--job", "job-1", "--failed-steps").out.count("1 failed step.") == 3
    assert "done, with 1 failed step" in treadle("runs", "run-1").out
    assert treadle.json("jobs", "job-1")["failed_steps"] == 3
    assert "WARNING job-3 (share) is done, with 1 failed step." in " ".join(treadle("work", "--until-idle").err.split())
    assert "4 done, with 3 failed steps" in treadle("simulate", "parent", "--until", "1h").out


@sqlite_only
def test_the_apis_say_it(tmp_path, environ):
    with Served(tmp_path, APP, environ) as served:
        assert served.api.post("wf/share?n=1").json() == {"status": "success", "response": {}}
        reply = served.api.post("wf/parent")
        job = served.ended(served.job_of(reply)).job
        said = [reply, served.api.get(f"jobs/{job}"), served.stranger.get(served.progress_url(reply))]
        assert [each.json()["failed_steps"] for each in said] == [1, 3, 3]
        assert len(served.api.get(f"jobs/{job}/runs?failed_steps=true").json()["runs"]) == 3


def test_the_dashboard_says_it_and_leads_to_the_runs(start):
    h = start(APP)
    h.run("parent"), h.run("share", n=1)
    with ExitStack() as stack:
        dashboard = stack.enter_context(closing(Dashboard(h.app)))
        client = stack.enter_context(client_of(dashboard))
        assert "done 3 failed steps" in open_page(client, dashboard.sign_in_path()).text
        jobs = open_page(client, "/jobs").follow("Failed steps")
        assert len(jobs.rows) == 2
        runs = jobs.follow("parent").follow("3 failed steps")
        assert ["1 failed step" in row["text"] for row in runs.rows] == [True] * 3
        assert len(open_page(client, "/logs", failed_steps="yes").rows) == 4


def test_python_s_job_says_it(tmp_path, start, environ):
    job = start(APP).run("parent").job

    with App(tmp_path, environ=environ) as app:
        assert app.job(job).failed_steps == 3
