"""A segment commits whole or not at all, and a failure loses nothing."""

import pytest
from support.progress import OUTBOX, advance, counts, emails, notes, only

from treadle.errors import TreadleError

APP = (
    OUTBOX
    + """
constants: {bad: 3}
types:
  Note: {text: text}
  Counter: {name: text, n: number}
workflows:
  loop:
    parameters: {n: number}
    steps:
      - {create: Note, set: {text: "${n}"}}
      - {schedule: loop, with: {n: "${n + 1}"}, only_when: n < 5}
      - {let: "search for Note:count / (n - bad)", as: ratio}
  tally:
    parameters: {n: number}
    steps:
      - {create: Counter, match: [name], set: {name: all}, as: counter}
      - {change: counter, set: {n: "${this's n + n}"}}
      - {fail: bad item, only_when: n is bad}
  mail:
    steps:
      - {create: Note, set: {text: before}, as: first}
      - email: {to: a@example.com, subject: hi, body: hi}
      - {create: Note, set: {text: "after ${first's text}"}}
      - {fail: oops, only_when: bad is 3}
  nested:
    steps:
      - {use: mail, only_when: "search for Note:count is 0"}
      - {create: Note, set: {text: end}}
  doomed:
    steps:
      - {schedule: tally, for_each: "[1]", with: {n: 1}, then: {schedule: mail}}
      - {schedule: mail, detach: yes}
      - fail: oops
  careless:
    steps:
      - {use: doomed, on_error: continue}
"""
)


def retry(app, job, **options):
    effect = app.app.retry([job.job], **options)
    app.work()
    return effect


def test_a_loop_waits_at_its_failed_run_and_goes_on_from_there(start):
    app = start(APP)
    job = app.run("loop", n=1)
    assert (job.state, job.progress, job.total, notes(app)) == ("failed", 2, 5, ["1", "2"])
    failed = app.app.run(only(app.runs("failed")).run)
    assert failed.arguments == {"n": 3}
    assert failed.error.startswith("Step 3 (let") and "zero" in failed.error
    app.edit("bad: 3", "bad: 0")
    retry(app, job)
    job = app.app.job(job.job)
    assert (job.state, job.progress, job.total, notes(app)) == ("done", 5, 5, ["1", "2", "3", "4", "5"])


def test_a_retry_with_nothing_mended_fails_in_the_same_way(start):
    app = start(APP)
    job = app.run("loop", n=1)
    runs = app.runs()
    retry(app, job)
    assert (app.runs(), notes(app)) == (runs, ["1", "2"])


def test_siblings_go_on_and_no_count_is_lost(start):
    app = start(APP)
    job = app.run("tally", ("n", [3, 1, 3, 10, 100, 3]))
    assert (job.state, counts(job), job.progress) == ("failed", {"done": 3, "failed": 3}, 3)
    assert app.eval("search for Counter's n") == [111]


def test_workers_that_take_turns_do_each_item_once(start):
    app = start(APP)
    workers = [app.worker, app.new_worker()]
    job = app.schedule("tally", ("n", [1] * 20))
    for app.worker in workers * 21:  # on PostgreSQL a step may only lease a part of the list
        advance(app)
    assert (counts(app.app.job(job)), app.eval("search for Counter's n")) == ({"done": 20}, [20])


@pytest.mark.parametrize(("workflow", "state"), [("doomed", "failed"), ("careless", "done")])
def test_what_was_undone_starts_no_runs_and_no_jobs(start, workflow, state):
    app = start(APP)
    job = app.run(workflow)
    assert (counts(job), job.total, app.app.jobs(), app.app.jobs(parent=job.job)) == ({state: 1}, None, [job], [])


@pytest.mark.parametrize(("workflow", "tail"), [("mail", []), ("nested", ["end"])])
def test_a_retry_goes_on_after_the_last_call_on_today_s_version(start, workflow, tail):
    app = start(APP)
    job = app.run(workflow)
    assert (job.state, notes(app), emails(app)) == ("failed", ["before"], 1)
    app.edit("{fail: oops, only_when: bad is 3}", "{create: Note, set: {text: fixed}}")
    assert retry(app, job).notes == []
    assert (notes(app), emails(app)) == (["before", "after before", "fixed", *tail], 1)


def test_a_retry_keeps_its_version_where_committed_steps_have_changed(start):
    app = start(APP)
    job = app.run("mail")
    app.write(APP.replace("text: before", "text: earlier").replace("after ", "later ").replace("bad: 3", "bad: 0"))
    assert "keeps its version" in only(retry(app, job).notes)
    assert (notes(app), emails(app)) == (["before", "after before"], 1)


@pytest.mark.parametrize(("workflow", "tail"), [("mail", []), ("nested", ["end"])])
def test_skip_step_passes_over_the_step_that_failed(start, workflow, tail):
    app = start(APP)
    retry(app, app.run(workflow), skip_step=True)
    assert (only(app.runs()).state, notes(app), emails(app)) == ("done", ["before", "after before", *tail], 1)


def test_skip_step_holds_for_one_run_and_not_for_its_successors(start):
    app = start(APP.replace("(n - bad)", "0"))
    retry(app, app.run("loop", n=1), skip_step=True)
    assert [run.state for run in app.runs()] == ["done", "failed"]


def test_skip_step_needs_a_step_to_skip(start):
    app = start("workflows: {go: {only_when: 1 / search for User:count > 0, steps: [stop: yes]}}")
    job = app.run("go")
    with pytest.raises(TreadleError, match="none to skip"):
        app.app.retry([job.job], skip_step=True)
    assert app.app.job(job.job) == job


def test_on_error_does_not_swallow_a_hold(start):
    app = start(APP.replace(OUTBOX, "").replace("{use: doomed,", "{use: mail,"))
    assert (app.run("careless").state, notes(app)) == ("held", ["before"])


def test_on_error_undoes_only_back_to_the_last_call(start):
    app = start(APP.replace("{use: doomed,", "{use: mail,"))
    assert (app.run("careless").state, notes(app), emails(app)) == ("done", ["before"], 1)
