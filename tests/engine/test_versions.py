"""A run keeps its version while the app changes under a running worker."""

import pytest
from support.progress import advance, counts, notes, only

APP = """
constants: {mark: a}
types:
  Note: {text: text}
workflows:
  write:
    parameters: {text: text}
    steps:
      - {create: Note, set: {text: "${text}"}}
  note:
    parameters: {n: number}
    steps:
      - {use: write, with: {text: "old ${n}"}}
  loop:
    parameters: {i: {type: number, default: 1}}
    steps:
      - {create: Note, set: {text: "old ${i}${mark}"}}
      - {schedule: loop, with: {i: "${i + 1}"}, after: 1s, only_when: i < 4}
  go:
    steps:
      - {schedule: note, with: {n: 1}}
  list:
    steps:
      - {schedule: note, for_each: "[1]", with: {n: "${this}"}, after: 1s, then: {schedule: note, with: {n: 2}}}
"""
MISFITS = {
    "was given as number, and is now text": APP.replace("{n: number}", "{n: text}"),
    "was not given `m`": APP.replace("{n: number}", "{n: number, m: number}").replace("with: {n:", "with: {m: 0, n:"),
    "`n`, which is gone": APP.replace("{n: number}", "{m: {type: number, default: 0}}")
    .replace("${n}", "${m}")
    .replace("with: {n:", "with: {m:"),
}


@pytest.fixture
def app(start):
    return start(APP)


def load(app, text):
    app.write(text)
    app.app.load()


def test_a_waiting_run_keeps_its_version_with_the_workflows_that_it_uses(app):
    app.schedule("note", n=1)
    load(app, APP.replace('"${text}"', '"new ${text}"'))
    app.run("note", n=2)
    assert notes(app) == ["old 1", "new old 2"]
    assert [app.app.run(run.run).outdated for run in app.runs()] == [True, False]


def test_a_loop_takes_up_a_change_at_its_next_hop_and_constants_at_once(app):
    job = app.run("loop").job
    load(app, APP.replace("old", "new").replace("mark: a", "mark: b").replace("i < 4", "i < 15"))
    app.work("1m")
    assert notes(app) == ["old 1a", "old 2b", *(f"new {i}b" for i in range(3, 16))]
    assert (app.app.job(job).progress, app.app.job(job).total) == (15, 15)


def test_looking_at_a_changed_app_does_not_make_it_current(app):
    job = app.run("loop").job
    app.write(APP.replace("old", "new").replace("{text: text}\nw", "{text: text, more: text}\nw"))
    assert app.eval("search for Note's more") == [None]
    app.app.pause([job])
    app.app.resume([job])
    app.work("1m")
    assert notes(app) == ["old 1a", "old 2a", "old 3a", "old 4a"]


def test_going_back_to_an_earlier_app_gives_the_earlier_version(app):
    for text in APP, APP.replace("old", "new"), APP:
        load(app, text)
        app.run("note", n=1)
    first, second, third = (run.version for run in app.runs())
    assert first == third != second


def test_a_then_gets_the_version_that_is_current_when_its_job_ends(app):
    app.run("list")
    load(app, APP.replace("old", "new"))
    app.work("1s")
    assert notes(app) == ["old 1", "new 2"]


def test_upgrade_moves_the_waiting_items_of_a_list(app):
    job = app.schedule("note", ("n", [1, 2, 3]))
    advance(app)
    app.write(APP.replace("{n: number}", "{n: number, m: {type: text, default: x}}").replace("old ${n}", "${m}${n}"))
    assert (app.app.upgrade([job]).runs, app.app.upgrade([job]).runs) == (2, 0)
    app.work()
    assert notes(app) == ["old 1", "x2", "x3"]


def test_upgrade_can_move_one_item(app):
    app.schedule("note", ("n", [1, 2, 3]))
    app.edit("old", "new")
    assert app.app.upgrade(["run-2"]).runs == 1
    app.work()
    assert sorted(notes(app)) == ["new 2", "old 1", "old 3"]


def test_upgrade_counts_a_loop_again(app):
    job = app.run("loop").job
    app.edit("i < 4", "i < 20")
    app.app.upgrade(None)
    assert (app.app.job(job).progress, app.app.job(job).total) == (1, 20)


@pytest.mark.parametrize("reason", MISFITS)
@pytest.mark.parametrize("way", ["upgrade", "hop"])
def test_arguments_that_no_longer_fit_hold_the_run_until_they_do(app, reason, way):
    job = app.schedule("note", ("n", [1])) if way == "upgrade" else app.schedule("go")
    load(app, MISFITS[reason])
    if way == "upgrade":
        assert reason in only(app.app.upgrade([job]).notes)
    for _ in range(2):
        app.work()
        assert reason in only(app.runs("held")).error
        assert app.app.retry([job]).runs == 0
    app.write(APP)
    app.app.retry([job])
    app.work()
    assert (app.app.job(job).state, notes(app)) == ("done", ["old 1"])


def test_a_then_whose_arguments_no_longer_fit_takes_today_s_on_a_retry(app):
    job = app.run("list").job
    load(app, MISFITS["was not given `m`"])
    app.work("1s")
    assert "was not given `m`" in only(app.runs("held")).error
    app.app.retry([job])
    app.work()
    assert notes(app) == ["old 1", "old 2"]


def test_taking_a_parameter_away_holds_nothing_where_no_other_is_new(start):
    text = APP.replace("{n: number}", "{n: number, m: {type: number, default: 0}}")
    app = start(text)
    job = app.schedule("go")
    for gone in "n: number, ", " ${n}", ", with: {n: 1}", ', with: {n: "${this}"}', ", with: {n: 2}":
        text = text.replace(gone, "")
    load(app, text)
    app.work()
    assert app.app.job(job).state == "done"


def test_a_run_outlives_its_workflow_and_its_successor_waits_for_it(app):
    job = app.run("loop").job
    load(app, APP.replace("loop", "renamed"))
    app.work("1m")
    assert "`loop` is no longer in the app" in only(app.runs("held")).error
    app.write(APP)
    app.app.retry([job])
    app.work("1m")
    report = app.app.job(job)
    assert (counts(report), report.progress, report.total) == ({"done": 4}, 4, 4)


def test_a_version_that_no_longer_fits_the_types_is_held_and_a_retry_moves_it(app):
    job = app.schedule("note", n=1)
    load(app, APP.replace("Note: {text:", "Note: {body:").replace("set: {text:", "set: {body:"))
    app.work()
    assert "no longer fits the app" in only(app.runs("held")).error
    app.app.retry([job])
    app.work()
    assert app.eval("search for Note's body") == ["old 1"]
