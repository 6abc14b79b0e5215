"""Cancel, pause, resume and retry, on jobs, child jobs, runs and items."""

import pytest
from support.progress import OUTBOX, advance, counts, notes, only

from treadle.errors import TreadleError

APP = (
    OUTBOX
    + """
constants: {bad: 0}
types:
  Note: {text: text}
workflows:
  item:
    parameters: {n: number}
    steps:
      - {fail: bad item, only_when: n is bad}
      - {create: Note, set: {text: "${n}"}}
  go:
    steps:
      - {schedule: item, for_each: "[1, 2, 3]", with: {n: "${this}"}, interval: 1s}
      - {schedule: item, with: {n: 8}, after: 5s}
      - {schedule: item, with: {n: 9}, after: 6s, detach: yes}
  mail:
    steps:
      - email: {to: a@example.com, subject: hi, body: hi}
      - create: Note
"""
)
JOB, CHILD, DETACHED = "job-1", "job-2", "job-3"


@pytest.fixture
def app(start):
    """With the list's first item done. Its others are run-3 and run-4."""
    app = start(APP)
    app.run("go")
    return app


def states(app):
    return [app.app.job(job).state for job in (JOB, CHILD, DETACHED)]


@pytest.mark.parametrize(
    ("ids", "runs", "left", "after"),
    [
        ([JOB], 3, "19", ["cancelled", "cancelled", "done"]),
        ([CHILD], 2, "189", ["done", "cancelled", "done"]),
        ([CHILD, JOB, JOB], 3, "19", ["cancelled", "cancelled", "done"]),
        (["run-3"], 1, "1389", ["done", "done", "done"]),
        (["run-4", "run-6"], 2, "128", ["done", "done", "cancelled"]),
        (None, 4, "1", ["cancelled"] * 3),
    ],
)
def test_cancel_stops_what_it_names_and_no_more(app, ids, runs, left, after):
    assert app.app.cancel(ids).runs == runs
    app.work("1m")
    assert ("".join(notes(app)), states(app), len(app.runs("cancelled"))) == (left, after, runs)


@pytest.mark.parametrize("target", ["job-1", "run-1"])
def test_after_cancel_a_call_s_answer_commits_nothing(start, target):
    app = start(APP)
    app.schedule("mail")
    advance(app)
    assert only(app.runs()).state == "running"
    app.app.cancel([target])
    app.work()
    assert (counts(app.app.job(JOB)), notes(app)) == ({"cancelled": 1}, [])


def test_a_cancelled_job_stays_cancelled(app):
    app.app.cancel([JOB])
    before = app.app.job(JOB)
    for command in app.app.retry, app.app.pause, app.app.resume, app.app.upgrade, app.app.cancel:
        effect = command([JOB, "run-3"])
        assert (effect.jobs, effect.runs) == (0, 0)
    app.work("1m")
    assert app.app.job(JOB) == before


def test_a_job_ends_when_its_last_failed_run_is_given_up(start):
    app = start(APP)
    app.run("item", ("n", [0, 0, 1]))
    failed_at, (first, last) = app.app.job(JOB).ended, app.runs("failed")
    app.work("1h")
    app.app.cancel([first.run])
    assert app.app.job(JOB).ended == failed_at != app.now
    app.app.cancel([last.run])
    assert app.app.job(JOB).ended == app.now


def test_cancel_puts_an_end_to_a_failed_job(start):
    app = start(APP)
    app.run("item", ("n", [0, 1]))
    app.app.cancel([JOB])
    assert (app.app.job(JOB).state, only(app.runs("cancelled")).error) == ("cancelled", "Step 1 (fail): bad item")


@pytest.mark.parametrize(
    ("ids", "meanwhile", "paused"),
    [
        ([JOB], "19", ["paused", "paused", "done"]),
        ([CHILD], "189", ["paused", "paused", "done"]),
        (["run-3"], "189", ["paused", "paused", "done"]),
        (None, "1", ["paused"] * 3),
    ],
)
def test_pause_keeps_work_back_until_resume(app, ids, meanwhile, paused):
    app.app.pause(ids)
    app.work("1m")
    assert ("".join(notes(app)), states(app)) == (meanwhile, paused)
    assert all("treadle resume" in run.waiting_for for run in app.runs("waiting"))
    app.app.resume(ids)
    app.work("1s")  # the interval
    assert (sorted(notes(app)), states(app)) == (list("12389"), ["done"] * 3)


def test_a_job_is_active_while_anything_beside_its_paused_child_can_run(app):
    app.app.pause([CHILD])
    assert states(app) == ["active", "paused", "active"]


def test_resuming_a_job_resumes_its_children(app):
    app.app.pause([CHILD])
    app.work("1m")
    app.app.resume([JOB])
    app.work("1s")  # the interval
    assert states(app) == ["done"] * 3


@pytest.mark.parametrize(("ids", "hint"), [([JOB], "part of job-1"), (None, "resume --all")])
def test_resume_says_what_else_is_in_the_way(app, ids, hint):
    app.app.pause(ids)
    assert hint in only(app.app.resume([CHILD]).notes)
    app.work("5s")
    assert notes(app) == ["1"]


def test_pause_all_also_stops_what_is_scheduled_afterwards(start):
    app = start(APP)
    app.app.pause(None)
    assert (app.run("item", n=1).state, app.app.is_paused()) == ("paused", True)
    app.app.resume(None)
    app.work()
    assert (notes(app), app.app.is_paused()) == (["1"], False)


def test_a_paused_job_stays_paused_over_a_retry(start):
    app = start(APP)
    app.run("item", n=0)
    assert app.app.pause([JOB]).jobs == 1
    app.edit("bad: 0", "bad: 99")
    app.app.retry([JOB])
    app.work()
    assert (app.app.job(JOB).state, notes(app)) == ("paused", [])


@pytest.mark.parametrize(("ids", "runs"), [([JOB], 2), (["run-3"], 1), (["run-3", JOB], 2), (None, 3)])
def test_retry_takes_the_failed_runs_of_what_it_names(start, ids, runs):
    app = start(APP)
    app.run("item", ("n", [0, 1, 0]))
    app.run("item", n=0)
    app.edit("bad: 0", "bad: 99")
    assert app.app.retry(ids).runs == runs
    assert app.app.job(JOB).ended is None
    app.work()
    assert (notes(app).count("0"), len(app.runs("failed"))) == (runs, 3 - runs)


def test_a_command_that_has_nothing_to_do_says_so(app):
    assert app.app.retry(["run-3"]).notes == ["run-3 is not failed or held."]
    assert app.app.cancel(["run-2"]).notes == ["run-2 has already ended."]
    assert app.app.upgrade(["run-2"]).notes == ["run-2 is not waiting."]
    app.work("1m")
    assert notes(app) == list("12389")


def test_one_unknown_id_leaves_the_others_alone(app):
    with pytest.raises(TreadleError, match="no job or run `job-99`"):
        app.app.cancel([JOB, "job-99"])
    assert states(app) == ["active"] * 3


def test_a_job_can_be_stopped_while_the_app_is_broken(app):
    app.write("workflows: [")
    app.app.pause([JOB])
    app.app.cancel([DETACHED])
    assert states(app) == ["paused", "paused", "cancelled"]
