"""The `undo` of a step that its run has stopped in: the data that it reads, and a `use` that is partly done."""

import pytest
from support.progress import notes, only
from support.web import HANG_UP

from treadle.engine.admin.control import ManualResult

APP = """
types:
  Note: {text: text}
  Order: {total: number}
workflows:
  note:
    parameters: {text: text}
    steps: [{create: Note, set: {text: "${text}"}}]
  refund:
    steps: [{http: {method: POST, url: URL/refund}}, {create: Note, set: {text: refunded}}]
  alter:
    steps: [{change: search for Order, set: {total: 99}}]
  used:
    parameters: {it: Order}
    steps: [USED]
  around:
    parameters: {it: Order}
    steps: [{use: used, with: {it: '${it}'}, undo: {schedule: note, with: {text: inner}}}]
  order:
    steps:
      - {create: Order, set: {total: 10}, as: it, undo: {schedule: note, with: {text: released}}}
"""
CALL = "http: {method: POST, url: URL/charge, returns: {id: text}}, as: reply"
CHARGE, WRITE = f"{{{CALL}}}", "{change: it, set: {total: 11}}"
WAIT, FAIL, BUG = "{wait: {after: 1h}}", "{fail: No.}", "{let: 1 / 0, as: bug}"
USE = "use: used, with: {it: '${it}'}"
RETURN = """{return: {id: "${reply's id}", total: "${it's total}"}}"""


def noting(text, only_when=None):
    return f'undo: {{schedule: note, with: {{text: "{text}"}}{f", only_when: {only_when}" if only_when else ""}}}'


@pytest.fixture
def order(start, web):
    def order(*steps, used=(WRITE,)):
        web.script((200, {"id": "c1"}))
        text = APP.replace("USED", ", ".join(used)) + "".join(f"      - {each}\n" for each in steps)
        return start(text.replace("URL", web.url))

    return order


def end(app, job):
    app.app.cancel([job])
    app.work()
    return notes(app)


@pytest.mark.parametrize("ending", ["bug", "fail", "wait", "cancel", "doubt"])
@pytest.mark.parametrize(
    ("step", "total"),
    [
        (CALL, "it's total"),
        (CALL, "if reply's id is not empty then search for Order's total:sum else 0"),
        (f"{USE}, as: reply", "it's total"),
    ],
    ids=["field", "search in a branch", "use"],
)
def test_undo_reads_the_data_as_it_was_when_the_call_went_out(order, web, step, total, ending):
    undo = noting("${reply's id} ${" + total + "}", "it's total is 10")
    app = order(f"{{{step}, {undo}}}", {"bug": BUG, "fail": FAIL}.get(ending, WAIT), used=[CHARGE, RETURN])
    job = app.schedule("order")

    def answer(_):
        with app.app.database.write(load=False) as unit:
            things = unit.tx.things("Order")
            things.change(next(iter(things.scan(["unique id"])))[0], {"total": 99.0})
        if ending == "cancel":
            app.app.cancel([job])
        return HANG_UP if ending == "doubt" else (200, {"id": "c1"})

    web.answer = answer
    app.work()
    end(app, job)
    if ending == "doubt":
        app.app.retry([only(app.runs("held")).run], result=ManualResult({"id": "c1"}))
        app.work()
    assert (notes(app), app.eval("search for Order:first item's total")) == (["c1 10", "released"], 99)


def test_what_depends_on_the_answer_is_read_as_that_comes(order):
    undo = noting("${search for Order(total = reply's status - 190):count}")
    app = order(f"{{{CALL}, {undo}}}", BUG)
    job = app.run("order").job
    app.run("alter")
    assert end(app, job) == ["1", "released"]


@pytest.mark.parametrize("retried", [False, True])
def test_undo_of_a_use_reads_what_was_committed_of_it(order, retried):
    app = order("{" + USE + ", " + noting("${it's total}") + "}", BUG, WAIT, used=[CHARGE, WRITE])
    job = app.run("order").job
    if retried:
        app.edit("1 / 0", "1")
        app.app.retry([job])
        app.work()
    app.run("alter")
    assert end(app, job) == ["11" if retried else "10", "released"]


@pytest.mark.parametrize("on_error", ["", ", on_error: continue"])
@pytest.mark.parametrize("after", [[WAIT, FAIL], [FAIL]], ids=["later", "at once"])
@pytest.mark.parametrize(
    ("used", "undone"),
    [
        ([WRITE, WAIT, FAIL], True),
        ([WRITE, CHARGE, FAIL], True),
        ([CHARGE, WAIT, FAIL], True),
        ([CHARGE, BUG], True),
        ([CHARGE, WRITE, FAIL], False),
        ([WAIT, WRITE, FAIL], False),
        ([WRITE, FAIL], False),
    ],
)
def test_use_that_fails_part_way_is_undone_once_if_part_was_committed(order, used, undone, after, on_error):
    app = order(f"{{{USE}, {noting('undone')}{on_error}}}", *after, used=used)
    job = app.run("order").job
    app.work("3h")
    is_committed = WAIT in used or CHARGE in used or (on_error and WAIT in after)
    assert end(app, job) == ["undone"] * undone + ["released"] * bool(is_committed)


@pytest.mark.parametrize("stop", [WAIT, CHARGE])
def test_use_inside_one_that_on_error_passes_is_undone_once(order, stop):
    app = order("{use: around, with: {it: '${it}'}, on_error: continue}", FAIL, used=[WRITE, stop, FAIL])
    app.run("order")
    app.work("2h")
    assert notes(app) == ["inner", "released"]


@pytest.mark.parametrize(
    ("used", "left"),
    [
        ([WRITE, WAIT], ["was 11"]),
        ([CHARGE, WAIT, WRITE], ["was 10"]),
        ([WAIT, WRITE], []),
        ([f"{{{CALL}, {noting('its own')}}}", WAIT], ["its own"]),
        ([WRITE, f"{{{CALL}, {noting('its own')}}}", WAIT], ["was 11", "its own"]),
    ],
)
def test_use_that_is_cancelled_at_a_wait(order, used, left):
    app = order("{" + USE + ", " + noting("was ${it's total}") + "}", used=used)
    job = app.run("order").job
    app.run("alter")
    assert end(app, job) == [*left, "released"]


@pytest.mark.parametrize("during_call", [False, True])
def test_its_result_has_what_the_steps_so_far_give(order, web, during_call):
    app = order("{" + USE + ", as: paid, " + noting("${paid's id} ${paid's total}") + "}", used=[CHARGE, WAIT, RETURN])
    job = app.schedule("order")
    if during_call:
        web.answer = lambda _: app.app.cancel([job]) and (200, {"id": "c1"})
    app.work()
    app.run("alter")
    assert end(app, job) == ["c1 10", "released"]


@pytest.mark.parametrize(("way", "left"), [("retry", ["refunded"]), ("cancel", [])])
@pytest.mark.parametrize("used", [[WRITE, WAIT, CHARGE], [WRITE, CHARGE, FAIL]], ids=["not made", "refused"])
def test_undo_that_calls_out_is_held_if_a_call_of_its_use_has_not_succeeded(order, used, way, left):
    app = order(f"{{{USE}, undo: {{schedule: refund}}}}", used=used)
    assert end(app, app.run("order").job) == []
    held = only(app.runs("held"))
    assert "may take back what was never done" in held.error
    getattr(app.app, way)([held.run])
    app.work()
    assert notes(app) == [*left, "released"]


@pytest.mark.parametrize(
    ("used", "left"), [([WRITE, WAIT, CHARGE, RETURN], []), ([CHARGE, WAIT, RETURN], ["refunded"])]
)
def test_its_condition_takes_what_is_missing_as_empty(order, used, left):
    app = order(f"{{{USE}, as: paid, undo: {{schedule: refund, only_when: paid's id is not empty}}}}", used=used)
    assert end(app, app.run("order").job) == [*left, "released"]
