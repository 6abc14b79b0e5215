"""`then` runs once, when its job ends."""

import pytest
from support.progress import advance, counts, notes, only

APP = """
constants: {bad: 0}
types:
  Note: {text: text}
  Item: {n: number}
workflows:
  report:
    parameters: {text: text}
    steps:
      - {create: Note, set: {text: "${text}"}}
  item:
    parameters: {n: number}
    steps:
      - {fail: bad item, only_when: n is bad}
      - {create: Item, set: {n: "${n}"}}
  batch:
    parameters: {ns: list of number}
    steps:
      - {fail: bad batch, only_when: ns contains bad}
  loop:
    parameters: {n: number}
    steps:
      - {fail: bad hop, only_when: n is bad}
      - {schedule: loop, with: {n: "${n + 1}"}, after: 1s, only_when: n < 3}
  pair:
    parameters: {n: number}
    steps:
      - {schedule: item, with: {n: "${n}"}}
      - {schedule: item, with: {n: "${n}"}}
  inner:
    parameters: {n: number}
    steps:
      - {schedule: item, for_each: "[n, n]", with: {n: "${this}"}, after: 1s}
  mail:
    steps:
      - email: {to: a@example.com, subject: hi, body: hi}
  debounce:
    steps:
      - {schedule: item, with: {n: 1}, key: k, after: 1s, then: {schedule: report, with: {text: inner}}}
      - {schedule: item, with: {n: 2}, key: k, after: 1s, then: {schedule: report, with: {text: inner}}}
  go:
    parameters: {ns: {type: list of number, optional: yes}}
    steps:
      - {let: '"done"', as: word}
      - {STEP, then: {schedule: report, with: {text: "${job's done} ${word}, ${job's failed} failed"}}}
"""


@pytest.fixture
def begin(start):
    def begin(step, ns=()):
        app = start(APP.replace("STEP", step))
        app.job = app.run("go", ns=list(ns)).job
        return app

    return begin


def each(workflow):
    return f'schedule: {workflow}, for_each: ns, with: {{n: "${{this}}"}}'


def fix(app):
    app.edit("bad: 0", "bad: 99")
    app.app.retry([app.job])
    app.work("1m")


@pytest.mark.parametrize(
    ("step", "ns", "report"),
    [
        (each("item"), [1, 2, 3], "3 done, 0 failed"),
        (each("item"), [], "0 done, 0 failed"),
        (each("item"), [0, 1, 0], "1 done, 2 failed"),
        (each("item") + ", detach: yes", [0, 1], "1 done, 1 failed"),
        (each("item") + ", detach: yes", [], "0 done, 0 failed"),
        (each("pair"), [0, 1, 2], "2 done, 1 failed"),
        (each("inner"), [0, 1, 2], "2 done, 1 failed"),
        (each("loop"), [0, 1], "1 done, 1 failed"),
        ('schedule: batch, for_each: ns, batch: 3, with: {ns: "${this}"}', [0, 1, 2, 3, 4, 5, 0], "3 done, 4 failed"),
        ("schedule: loop, with: {n: 1}", [], "3 done, 0 failed"),
        ("schedule: pair, with: {n: 0}", [], "1 done, 2 failed"),
    ],
)
def test_it_counts_items_of_a_list_and_runs_of_anything_else(begin, step, ns, report):
    app = begin(step, ns)
    app.work("1m")
    assert notes(app) == [report]


def test_it_waits_for_all_that_descends_and_runs_in_the_job_above(begin):
    app = begin(each("inner"), [1])
    assert notes(app) == []
    app.work("1s")
    last = app.runs()[-1]
    assert (last.workflow, last.job, last.state) == ("report", app.job, "done")


def test_its_arguments_see_the_data_as_the_job_left_it(start):
    app = start(APP.replace("STEP", each("item")).replace("${word}", "${search for Item's n:sum}"))
    app.run("go", ns=[5, 6])
    assert notes(app) == ["2 11, 0 failed"]


def test_retrying_failed_items_does_not_run_it_again(begin):
    app = begin(each("item"), [0, 1])
    fix(app)
    assert (app.app.job(app.job).state, notes(app)) == ("done", ["1 done, 1 failed"])


@pytest.mark.parametrize(
    ("step", "report"),
    [
        ("schedule: loop, with: {n: -1}", "5 done, 0 failed"),
        ("schedule: item, with: {n: 0}", "1 done, 0 failed"),
        (each("loop"), "2 done, 0 failed"),
    ],
)
def test_a_broken_loop_or_first_run_makes_it_wait_for_the_retry(begin, step, report):
    app = begin(step, [-1, 1])
    app.work("1m")
    assert (app.app.job(app.job).state, notes(app)) == ("failed", [])
    fix(app)
    assert (app.app.job(app.job).state, notes(app)) == ("done", [report])


def test_a_held_item_makes_it_wait(begin):
    app = begin("schedule: mail, for_each: ns", [1, 2])
    assert (app.app.job(app.job).state, notes(app)) == ("held", [])
    app.app.cancel([app.runs("held")[0].run])
    app.app.retry([app.job], skip_step=True)
    app.work()
    assert notes(app) == ["1 done, 0 failed"]


@pytest.mark.parametrize("target", ["job-1", "job-2", "run-3"])
def test_cancelling_the_job_or_its_loop_drops_it(begin, target):
    app = begin("schedule: loop, with: {n: 1}")
    app.app.cancel([target])
    app.work("1m")
    assert (notes(app), app.runs("waiting")) == ([], [])


def test_cancelling_every_item_drops_it(begin):
    app = begin(each("item") + ", after: 1s", [1, 2])
    app.app.cancel(["run-2", "run-3"])
    app.work("1m")
    assert notes(app) == []


def test_a_cancelled_item_is_neither_done_nor_failed(begin):
    app = begin(each("item") + ", interval: 1s", [1, 2, 0])
    app.app.cancel(["run-3"])
    app.work("1m")
    assert notes(app) == ["1 done, 1 failed"]


@pytest.mark.parametrize(("workflow", "what"), [("loop", "run"), ("inner", "job")])
def test_an_item_whose_work_was_cut_short_is_not_done(begin, workflow, what):
    app = begin(each(workflow), [1, 1])
    app.app.cancel([getattr(app.runs("waiting")[0], what)])
    app.work("1m")
    assert notes(app) == ["1 done, 0 failed"]


def test_a_key_that_replaces_a_child_job_drops_only_that_job_s_then(begin):
    app = begin("schedule: debounce")
    app.work("1m")
    assert app.eval("search for Item's n") == [2]
    assert notes(app) == ["inner", "3 done, 0 failed"]


def test_a_paused_job_keeps_it_back(begin):
    app = begin(each("item") + ", interval: 1s", [1, 2])
    app.app.pause([app.job])
    app.app.cancel(["run-3"])
    advance(app)
    assert notes(app) == []
    app.app.resume([app.job])
    app.work()
    assert notes(app) == ["1 done, 0 failed"]


def test_an_error_in_its_arguments_fails_it_and_can_be_mended(start):
    app = start(APP.replace("STEP", each("item")).replace("${word}", "${1 / job's failed}"))
    job = app.run("go", ns=[1])
    assert counts(job) == {"done": 2, "failed": 1}
    assert "In the `then` of step 2 of `go`" in only(app.runs("failed")).error
    app.edit("${1 / job's failed}", "${word}")
    app.app.retry([job.job])
    app.work()
    assert notes(app) == ["1 done, 0 failed"]


def test_a_retry_never_gives_one_workflow_the_arguments_meant_for_another(start):
    other = '  other:\n    parameters: {text: text}\n    steps: [{create: Note, set: {text: "other: ${text}"}}]\n'
    app = start(APP.replace("STEP", each("item")).replace("${word}", "${1 / job's failed}") + other)
    job = app.run("go", ns=[1])
    app.edit("""report, with: {text: "${job's done} ${1 / job's failed}""", """other, with: {text: "${job's done}""")
    app.app.retry([job.job])
    app.work()
    assert notes(app) == ["other: 1, 0 failed"]
