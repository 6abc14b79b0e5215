"""The `schedule`, `cancel` and `cancel_key` steps, for single runs."""

from datetime import timedelta

import pytest
from support.progress import OUTBOX, advance, counts, notes, only

from treadle.errors import TreadleError

APP = (
    OUTBOX
    + """
types:
  Note: {text: text}
workflows:
  note:
    parameters: {text: {type: text, default: plain}}
    steps:
      - {fail: bad, only_when: text is "bad"}
      - {create: Note, set: {text: "${text}"}}
  mail:
    steps:
      - email: {to: a@example.com, subject: hi, body: hi}
      - {create: Note, set: {text: mailed}}
  clock:
    steps:
      - {create: Note, set: {text: "${scheduled date/time:formatted as(\\"HH:mm\\")}"}}
  cancel:
    parameters: {ids: list of text}
    steps: [cancel: ids]
  debounce:
    parameters: {text: text, key: {type: text, optional: yes}}
    steps:
      - {schedule: note, with: {text: "${text}"}, after: 1m, key: "${key}"}
  go:
    steps:
"""
)


def going(*steps):
    return APP + "".join(f"      - {step}\n" for step in steps)


def test_a_scheduled_run_joins_the_job_and_comes_after_the_run_that_scheduled_it(start):
    app = start(going("{schedule: note, as: id}", '{create: Note, set: {text: "${id}"}}'))
    job = app.run("go")
    run = app.runs()[1]
    assert (run.job, run.depth, notes(app)) == (job.job, 2, [run.run, "plain"])


@pytest.mark.parametrize(
    "when", ["after: 90m", 'after: "${5400}"', 'after: "${90}m"', """at: 'date "2027-01-04 10:30"'"""]
)
def test_a_later_run_waits_until_it_is_due(start, when):
    app = start(going(f"{{schedule: clock, {when}}}"))
    job = app.run("go")
    assert (job.state, job.next_due) == ("active", app.now + timedelta(minutes=90))
    app.work("89m59s999ms")
    assert notes(app) == []
    app.work("1ms")
    assert notes(app) == ["10:30"]


@pytest.mark.parametrize("when", ['after: "${0 - 5}"', """at: 'date "2001-01-01 05:00"'"""])
def test_a_past_date_is_due_now(start, when):
    app = start(going(f"{{schedule: clock, {when}}}"))
    assert (app.run("go").state, notes(app)) == ("done", ["09:00"])


def test_late_runs_go_in_the_order_that_they_were_due_and_know_when_that_was(start):
    app = start(going("{schedule: clock, after: 2m}", "{schedule: clock, after: 1m}"))
    app.run("go")
    app.clock.millis += 3_600_000
    app.work()
    assert notes(app) == ["09:01", "09:02"]


@pytest.mark.parametrize(
    ("when", "error"),
    [('at: "search for Note:first item\'s Created Date"', "is empty"), ('after: "${3e11}"', "year 9998")],
)
def test_a_time_that_cannot_be_kept_fails_the_run(start, when, error):
    app = start(going(f"{{schedule: note, {when}}}"))
    app.run("go")
    assert error in only(app.runs()).error


def test_a_detached_run_is_a_job_of_its_own(start):
    app = start(going("{schedule: note, after: 1m, detach: yes}"))
    assert counts(app.run("go")) == {"done": 1}
    assert [(job.workflow, job.state) for job in app.app.jobs()] == [("go", "done"), ("note", "active")]


def test_a_key_replaces_the_waiting_run_that_has_it(start):
    app = start(going("stop: yes"))
    for text, key in ("first", "a"), ("other", "b"), ("second", "a"), ("no key", None), ("nor this", None):
        app.run("debounce", text=text, key=key)
    app.work("1m")
    assert sorted(notes(app)) == ["no key", "nor this", "other", "second"]


def test_a_key_replaces_a_run_that_the_same_run_scheduled(start):
    app = start(going(*(f"{{schedule: note, with: {{text: {text}}}, key: k}}" for text in "ab")))
    assert (counts(app.run("go")), notes(app)) == ({"done": 2, "cancelled": 1}, ["b"])


def test_a_start_can_have_a_key(start):
    app = start(going("stop: yes"))
    first = app.schedule("note", None, {"key": "k"}, text="a")
    app.run("note", None, {"key": "k"}, text="b")
    assert (app.app.job(first).state, notes(app)) == ("cancelled", ["b"])


def test_a_loop_does_not_replace_itself_by_its_own_key(start):
    app = start(going("create: Note", '{schedule: go, key: k, only_when: "search for Note:count < 3"}'))
    assert counts(app.run("go", None, {"key": "k"})) == {"done": 3}


def test_a_failed_run_replaces_and_cancels_nothing(start):
    app = start(going("{schedule: note, key: a}", "cancel_key: b", "fail: stop"))
    app.run("debounce", text="a", key="a")
    app.run("debounce", text="b", key="b")
    app.run("go")
    app.work("1m")
    assert notes(app) == ["a", "b"]


@pytest.mark.parametrize("cancel", ["cancel: id", "cancel: '[id, id]'", "cancel_key: k"])
def test_a_run_can_cancel_what_it_has_just_scheduled(start, cancel):
    app = start(going("{schedule: note, key: k, as: id}", cancel))
    assert (counts(app.run("go")), notes(app)) == ({"done": 1, "cancelled": 1}, [])


def test_cancel_reaches_a_sibling_that_is_already_due(start):
    app = start(going("{schedule: cancel, with: {ids: [run-3]}}", "schedule: note"))
    assert (counts(app.run("go")), notes(app)) == ({"done": 2, "cancelled": 1}, [])


def test_cancel_passes_over_ids_that_are_empty_unknown_done_or_its_own(start):
    app = start(going("stop: yes"))
    app.run("note")
    assert app.run("cancel", ids=[None, "run-99", "junk", "run-1", "run-2"]).state == "done"
    assert [run.state for run in app.runs()] == ["done", "done"]


def test_cancel_does_not_cut_a_run_between_a_call_and_its_next_step(start):
    app = start(going("stop: yes"))
    job = app.schedule("mail", None, {"key": "k"})
    advance(app)
    app.app.pause([job])
    app.run("cancel", ids=["run-1"])
    app.run("debounce", text="later", key="k")
    app.app.resume([job])
    app.work()
    assert notes(app) == ["mailed"]


def test_cancel_does_not_hide_a_failure(start):
    app = start(going("stop: yes"))
    job = app.run("note", text="bad").job
    app.run("cancel", ids=["run-1"])
    assert app.app.job(job).state == "failed"


def test_a_start_names_what_is_wrong_with_it(start):
    app = start(going("stop: yes"))
    with pytest.raises(TreadleError, match=r"needs `text` \(text\)"):
        app.schedule("debounce")
    with pytest.raises(TreadleError, match=r"no workflow `notes`.*note"):
        app.app.schedule("notes")
    with pytest.raises(TreadleError, match="No user has the id or email"):
        app.schedule("note", None, {"user": "nobody@example.com"})
    assert app.app.jobs() == []


@pytest.mark.parametrize("by", ["email", "unique id"])
def test_the_current_user_holds_for_all_that_a_start_leads_to(start, by):
    app = start(
        going(
            "{schedule: note, after: 1m}",
            "{schedule: note, detach: yes}",
            """{schedule: note, for_each: "[1]", then: {schedule: note, with: {text: "${current user's email}"}}}""",
        )
        + "  join:\n    steps: [{create: User, set: {email: ada@example.com}}]"
    )
    app.run("join")
    user = only(app.eval("search for User"))
    assert app.run("go", None, {"user": user[by]}).user == user["unique id"]
    app.work("1m")
    app.run("note")
    assert "ada@example.com" in notes(app)
    assert [note["Created By"] for note in app.eval("search for Note")] == [user["unique id"]] * 4 + [None]
