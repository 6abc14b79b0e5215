"""`undo`: which steps are taken back, in what order, and what waits for what."""

import io

import pytest
from support.progress import counts, notes, only
from support.web import HANG_UP

from treadle.app import backups, deploying
from treadle.app.model import number_in
from treadle.app.simulation import Simulation
from treadle.app.view import View
from treadle.definition import InvalidApp
from treadle.engine.admin.control import ManualResult
from treadle.engine.worker.pruning import KEEP
from treadle.errors import TreadleError
from treadle.values.dates import parse_duration

APP = """
constants: {broken: nothing}
types:
  Note: {text: text}
workflows:
  note:
    parameters: {text: text}
    steps:
      - {fail: It is broken., only_when: text is broken}
      - {create: Note, set: {text: "${text}"}}
  charge:
    steps:
      - {http: {method: POST, url: URL/charge, returns: {id: text}}, as: reply}
      - {create: Note, set: {text: charged}, as: record}
      - {fail: Declined., only_when: reply's id is "declined"}
      - return: {id: "${reply's id}", record: "${record}"}
  inner:
    steps:
      - {create: Note, set: {text: in}, undo: {schedule: note, with: {text: out}}}
      - CHARGE
      - {fail: Inner., only_when: reply's id is "declined"}
  erase:
    parameters: {it: Note}
    steps: [{delete: it}]
  sum:
    parameters: {ns: list of number}
    steps: [{create: Note, set: {text: "${ns:sum}"}}]
  again:
    steps: [{schedule: order, detach: yes}]
  never:
    only_when: broken is "always"
    steps: [{use: charge}]
  confirm:
    steps: [{use: charge}, {wait: {after: 1h}}]
  later:
    steps: [{let: 1, as: one}, {wait: {after: 1h}}, {create: Note}]
  each:
    steps:
      - schedule: order
        for_each: "[1, 2, 3]"
        with: {n: "${this}"}
        then: {schedule: note, with: {text: "${job's done} done, ${job's failed} failed"}}
  order:
    parameters: {n: {type: number, default: 1}}
    steps:
"""
CHARGE = """{http: {method: POST, url: URL/charge, returns: {id: text}}, as: reply, UNDO}"""
REFUND = """undo: {schedule: note, with: {text: "refund ${reply's id}"}}"""
RESERVE = "{create: Note, set: {text: reserved}, undo: {schedule: note, with: {text: released}}}"
WAIT, FAIL = "{wait: {after: 1h}}", "{fail: Too late.}"


def step(text, extra=""):
    return f"{{cancel_key: none, undo: {{schedule: note, with: {{text: {text}}}}}{extra}}}"


@pytest.fixture
def order(start, web):
    def order(*steps, **variables):
        web.script((200, {"id": "c1"}))
        text = APP + "".join(f"      - {each}\n" for each in steps)
        text = text.replace("CHARGE", CHARGE).replace("UNDO", REFUND).replace("URL", web.url)
        return start(text, **variables)

    return order


def undo_job(app, job):
    return app.app.job(app.runs(job=job)[0].undo_job)


def rows(app):
    with app.app.database.read() as unit:
        return unit.tx.journal.value("SELECT count(*) FROM treadle_undo")


def cancel_during_call(app, web, answer, target="job"):
    job = app.schedule("order")

    def cancel(_):
        app.app.cancel([job if target == "job" else app.runs(job=job)[0].run])
        return answer

    web.answer = cancel
    app.work()
    return job


def tidy(app):
    app.worker.retention.step()
    while app.worker.retention.is_under_way:
        app.worker.retention.step()


def test_fail_undoes_the_committed_steps_newest_first(order):
    app = order(step("a"), step("skipped", ", only_when: n is 2"), "CHARGE", WAIT, step("rolled_back"), FAIL)
    job = app.run("order").job
    app.work("1h")
    assert notes(app) == ["refund c1", "a"]
    run, undoing = only(app.runs("failed")), undo_job(app, job)
    assert (app.app.job(job).state, counts(app.app.job(job))) == ("failed", {"failed": 1})
    assert (undoing.state, undoing.undoes, undoing.progress, undoing.total) == ("done", run.run, 2, 2)
    assert counts(undoing) == {"done": 2} and app.app.status().failed == rows(app) == 0
    with pytest.raises(TreadleError, match=f"cannot be retried.*{undoing.job}"):
        app.app.retry([run.run])
    assert "cannot be retried" in only(app.app.retry([job]).notes)


def test_run_that_is_done_or_has_committed_nothing_is_not_undone(order):
    app = order(RESERVE, "{fail: No., only_when: n is 2}", WAIT)
    app.run("order", n=1), app.run("order", n=2)
    app.work("1h")
    assert (notes(app), rows(app), len(app.app.jobs())) == (["reserved"], 0, 2)
    assert app.app.retry([only(app.runs("failed")).run]).runs == 1


def test_call_is_undone_although_its_segment_fails(order):
    app = order(RESERVE, "CHARGE", FAIL)
    job = app.run("order").job
    assert notes(app) == ["reserved", "refund c1", "released"]
    assert [run.workflow for run in app.runs(job=undo_job(app, job).job)] == ["note", "note"]


@pytest.mark.parametrize("way", ["job", "run", "all", "descendants", "cause"])
def test_bug_undoes_nothing_until_a_cancel(order, way):
    app = order(RESERVE, "CHARGE", "{let: 1 / (n - 1), as: bug}")
    job = app.run("order").job
    assert notes(app) == ["reserved"] and only(app.runs("failed")).undo_job is None
    with app.app.database.view(View) as view:
        cause = only(view.troubles(number_in(job, "job"), 10).causes)
    ids = {"run": [app.runs()[0].run], "all": None, "cause": [cause.group]}.get(way, [job])
    app.app.cancel(ids, descendants=way == "descendants")
    app.app.cancel([job], descendants=True)  # which does not reach the undo job
    app.work()
    assert notes(app) == ["reserved", "refund c1", "released"]


@pytest.mark.parametrize("target", ["job", "run"])
@pytest.mark.parametrize(
    ("answer", "undone"),
    [((200, {"id": "c2"}), ["refund c2", "released"]), ((400, {}), ["released"]), ((429, {}), ["released"])],
)
def test_undos_wait_for_a_call_on_its_way(order, web, target, answer, undone):
    app = order(RESERVE, "CHARGE", step("later"))
    job = cancel_during_call(app, web, answer, target)
    assert (notes(app)[1:], len(web.received)) == (undone, 1)
    assert (app.app.job(job).state, undo_job(app, job).state, rows(app)) == ("cancelled", "done", 0)


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize(
    ("said", "undone"),
    [({"result": ManualResult({"id": "c3"})}, ["refund c3", "released"]), ({"skip_step": True}, ["released"])],
)
def test_call_in_doubt_holds_the_undos(order, web, when, said, undone):
    app = order(RESERVE, "CHARGE")
    if when == "during":
        job = cancel_during_call(app, web, HANG_UP)
    else:
        web.script(HANG_UP)
        app.app.cancel([job := app.run("order").job])
    app.work()
    app.app.retry([undo_job(app, job).job])  # which cannot tell either
    app.work()
    held = only(app.runs("held"))
    assert "may have taken effect, so the undos wait" in held.error and notes(app) == ["reserved"]

    app.app.retry([held.run], **said)
    app.work()
    assert (notes(app)[1:], len(web.received)) == (undone, 1)


@pytest.mark.parametrize(("undo", "state"), [(", UNDO", "held"), ("", "done")])
def test_repeatable_call_in_doubt_holds_only_for_its_own_undo(order, web, undo, state):
    app = order(RESERVE, f"{{http: {{method: PUT, url: URL/charge, returns: {{id: text}}}}, as: reply{undo}}}")
    web.script(HANG_UP)
    app.app.cancel([job := app.run("order").job])
    app.work()
    assert undo_job(app, job).state == state


@pytest.mark.parametrize("replies", [[HANG_UP, (400, {})], [(200, {"id": []})]], ids=["resent", "unreadable"])
def test_call_that_failed_but_may_have_taken_effect_holds_its_undo(order, web, replies):
    put = "{http: {method: PUT, url: URL/charge, returns: {id: text}}"
    app = order(put + "}", put + ", as: reply, UNDO}")  # the second has the first's connection
    web.script((200, {}), *replies)
    job = app.run("order").job
    assert len(web.requests) == 1 + len(replies) and app.app.job(job).state == "held"
    app.app.cancel([job])
    app.work()
    app.app.retry([only(app.runs("held")).run], result=ManualResult({"id": "c3"}))
    app.work()
    assert notes(app) == ["refund c3"]


@pytest.mark.parametrize(
    ("said", "undone"), [({"result": ManualResult({"id": "c3"})}, ["refund c3"]), ({"skip_step": True}, [])]
)
def test_step_that_a_person_has_settled(order, web, said, undone):
    app = order("CHARGE", WAIT, FAIL)
    web.script(HANG_UP)
    app.app.retry([app.run("order").job], **said)
    app.work("1h")
    assert notes(app) == undone


def test_call_that_a_person_has_made_again_is_no_longer_in_doubt(order, web):
    app = order(RESERVE, "CHARGE")
    web.script(HANG_UP, (400, {}))
    app.app.retry([job := app.run("order").job])
    app.work()
    app.app.cancel([job])
    app.work()
    assert notes(app) == ["reserved", "released"]


@pytest.mark.parametrize("wait", [[WAIT], []])
@pytest.mark.parametrize(
    ("used", "answer", "left"),
    [
        ("{use: inner}", "c1", ["in", "refund c1", "out"]),
        (
            "{use: inner, on_error: continue, undo: {schedule: note, with: {text: no}}}",
            "declined",
            ["in", "refund declined", "out"],
        ),
        ("{use: charge, as: reply, UNDO}", "declined", []),
        ("{use: charge, as: reply, on_error: continue, UNDO}", "declined", []),
    ],
)
def test_undo_inside_use_and_on_it(order, web, used, answer, left, wait):
    app = order(used, *wait, FAIL)
    web.script((200, {"id": answer}))
    app.run("order")
    app.work("1h")
    assert notes(app) == left


@pytest.mark.parametrize(("answer", "left"), [("c2", ["refund c2"]), ("declined", [])])
def test_use_that_is_cut_off_at_its_call(order, web, answer, left):
    app = order("{use: charge, as: reply, UNDO}")
    job = cancel_during_call(app, web, (200, {"id": answer}))
    assert (notes(app), undo_job(app, job).state) == (left, "done")


@pytest.mark.parametrize("wait", [[WAIT], []])
@pytest.mark.parametrize(("status", "left"), [(200, ["refund"]), (402, [])])
def test_undo_with_a_condition(order, web, wait, status, left):
    undo = "undo: {schedule: note, with: {text: refund}, only_when: reply's status is not 402}"
    app = order(f"{{http: {{method: POST, url: URL/charge, accept: [402]}}, as: reply, {undo}}}", *wait, FAIL)
    web.script((status, {}))
    app.run("order")
    app.work("1h")
    assert (notes(app), app.runs("held")) == (left, [])


def test_undo_that_is_added_before_a_retry_counts(order):
    app = order("{http: {method: POST, url: URL/charge}, as: paid}", "{let: 1 / (n - 1), as: bug}", FAIL)
    job = app.run("order").job
    app.edit("as: paid}", "as: paid, undo: {schedule: note, with: {text: refund}}}")
    app.edit("1 / (n - 1)", "n")
    app.app.retry([job])
    app.work()
    assert notes(app) == ["refund"]


def test_use_of_a_workflow_that_skips_itself_is_not_undone(order):
    app = order(RESERVE, "{use: never, undo: {schedule: note, with: {text: refund}}}", WAIT, FAIL)
    app.run("order")
    app.work("1h")
    assert notes(app) == ["reserved", "released"]


@pytest.mark.parametrize(("used", "left"), [("confirm", ["charged", "refund"]), ("later", [])])
def test_fail_just_after_a_use_that_has_waited_undoes_it_if_part_was_committed(order, used, left):
    app = order(f"{{use: {used}, undo: {{schedule: note, with: {{text: refund}}}}}}", FAIL)
    app.run("order")
    app.work("1h")
    assert notes(app) == left


@pytest.mark.parametrize(("said", "left"), [(ManualResult({"id": "c3"}), ["refund c3"]), (None, [])])
def test_on_error_does_not_pass_a_call_in_doubt_that_has_an_undo(order, web, said, left):
    app = order(
        "{http: {method: PUT, url: URL/c, returns: {id: text}}, as: reply, on_error: continue, UNDO}", WAIT, FAIL
    )
    web.script((500, {}), (400, {}))
    app.run("order")
    app.work("2h")
    held = only(app.runs("held"))
    assert "may have taken effect, and has an `undo`" in held.error
    app.app.retry([held.run], result=said)
    app.work("2h")
    assert (notes(app), len(app.runs("failed"))) == (left, 1)


def test_undo_that_needs_what_was_never_done_is_held(order, web):
    app = order(
        RESERVE, """{use: charge, as: reply, undo: {schedule: note, with: {text: "${reply's record's text}"}}}"""
    )
    cancel_during_call(app, web, (200, {"id": "c2"}))
    held = only(app.runs("held"))
    assert "Undo it by hand" in held.error
    app.app.cancel([held.run])
    app.work()
    assert notes(app) == ["reserved", "released"]


@pytest.mark.parametrize(("way", "left"), [("retry", ["c", "b", "a"]), ("run", ["c", "a"]), ("job", ["c"])])
def test_failed_undo_stops_the_rest(order, way, left):
    app = order(step("a"), step("b"), step("c"), WAIT)
    app.edit("broken: nothing", "broken: b")
    app.app.cancel([job := app.run("order").job])
    app.work()
    undoing = undo_job(app, job)
    assert (notes(app), undoing.state, app.app.status().failed) == (["c"], "failed", 1)
    app.edit("broken: b", "broken: nothing")
    act = app.app.retry if way == "retry" else app.app.cancel
    act([only(app.runs("failed")).run if way == "run" else undoing.job])
    app.work()
    assert (notes(app), rows(app)) == (left, 0)


def test_undos_keep_their_guards_and_stop_for_a_pause(order):
    app = order(step("a"), step("b"), step("b2"), step("c"), WAIT)
    app.edit("  note:\n", '  note:\n    rate: 1/s\n    only_when: text is not "b2"\n')
    app.app.pause([job := app.run("order").job])
    app.app.cancel([job])
    app.work()
    assert notes(app) == ["c"]
    app.app.pause([undoing := undo_job(app, job).job])
    app.work("1m")
    assert notes(app) == ["c"]
    app.app.resume([undoing])
    app.work("1m")
    assert notes(app) == ["c", "b", "a"]


def test_arguments_are_fixed_with_the_step(order):
    app = order(
        """{create: Note, set: {text: before}, as: it, undo: {schedule: note, with: {text: "was ${it's text}"}}}""",
        "{change: it, set: {text: after}}",
        WAIT,
        FAIL,
    )
    app.run("order")
    app.work("1h")
    assert notes(app) == ["after", "was before"]


def test_undone_item_counts_as_failed_even_after_retention(order):
    app = order(step("a"), """{wait: {after: "${n}d"}}""", "{fail: No., only_when: n is 1}", **{KEEP: "12h"})
    app.run("each")
    app.work("2d")
    tidy(app)
    app.work("1d")
    assert notes(app) == ["a", "2 done, 1 failed"]
    app.work("1d")
    tidy(app)
    assert app.app.jobs() == app.runs() == []


def test_undone_run_no_longer_blocks_then_or_once_per(order):
    app = order(step("a"), WAIT, FAIL)
    app.edit("  order:\n", "  order:\n    once_per: n\n")
    app.edit("""        for_each: "[1, 2, 3]"\n        with: {n: "${this}"}\n""", "")
    for _ in range(2):
        app.run("each")
        app.work("1h")
    assert sorted(notes(app)) == ["0 done, 1 failed"] * 2 + ["a"] * 2


def test_each_run_of_a_cancelled_list_has_its_own_undo_job(order):
    app = order(step("a"), WAIT)
    app.app.cancel([app.run("each").job])
    app.work()
    assert notes(app) == ["a"] * 3 and len({run.undo_job for run in app.runs("cancelled")}) == 3


def test_retention_spares_a_list_that_only_an_undo_has(order):
    numbers = list(range(40))
    app = order(
        f"{{cancel_key: none, undo: {{schedule: sum, with: {{ns: {numbers}}}}}}}",
        "{wait: {after: 9d}}",
        FAIL,
        **{KEEP: "1d"},
    )
    app.run("order")
    for _ in range(3):
        app.work("2d")
        tidy(app)
    app.work("3d")
    assert notes(app) == ["780"]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("note", "memo", "no longer in the app"),
        ("text}\n    steps:\n      - {fail", "text, more: text}\n    steps:\n      - {fail", "`more`"),
    ],
)
def test_undo_waits_for_its_workflow_to_be_put_back(order, old, new, why):
    app = order(step("a"), step("b"), WAIT)
    job, before = app.run("order").job, (app.folder / "app.yaml").read_text()
    app.write(
        before.replace(old, new).replace("with: {text:", "with: {text:" if old == "note" else "with: {more: x, text:")
    )
    assert why in only(deploying.deploy(app.app.database, dry_run=True).held).reason
    app.app.load()
    app.app.cancel([job])
    app.work()
    assert why in only(app.runs("held")).error
    app.write(before)
    app.app.load()
    app.work()
    assert notes(app) == ["b", "a"]


def test_undos_follow_a_renamed_type(order):
    app = order("{create: Note, as: it, undo: {schedule: erase, with: {it: '${it}'}}}", WAIT)
    begun, waiting = app.run("order").job, app.run("order").job
    app.app.cancel([begun])
    app.edit("Note", "Memo")
    app.app.data.rename("Note", None, "Memo")
    app.app.cancel([waiting])
    app.work()
    assert (app.eval("search for Memo:count"), app.runs("held")) == (0, [])


def test_call_in_doubt_is_settled_as_the_step_that_it_was(order, web):
    app = order(RESERVE, "CHARGE")
    cancel_during_call(app, web, HANG_UP)
    app.edit(f"\n      - {CHARGE}".replace("UNDO", REFUND).replace("URL", web.url), f"\n      - {step('other')}")
    app.edit('      - {fail: Inner., only_when: reply\'s id is "declined"}\n', "")
    app.app.retry([only(app.runs("held")).run], result=ManualResult({"id": "c3"}))
    app.work()
    assert notes(app) == ["reserved", "refund c3", "released"]


def test_backup_keeps_the_undos_and_the_doubt_of_a_call(order, web):
    app, backup = order(RESERVE, "CHARGE"), io.BytesIO()
    job = app.schedule("order")

    def back_up(_):
        app.app.cancel([job])
        backups.back_up(app.app.database, backup)
        return 200, {"id": "c1"}

    web.answer = back_up
    app.work()
    text = (app.folder / "app.yaml").read_text()
    app.close()  # its worker leaves
    app.write(text)
    backups.restore(app.app.database, io.BytesIO(backup.getvalue()), "backup", replace=True, resume=True)
    app.work(worker=(worker := app.new_worker()))
    assert notes(app) == ["reserved"]
    app.app.retry([only(app.runs("held")).run], result=ManualResult({"id": "c1"}))
    app.work(worker=worker)
    assert notes(app) == ["reserved", "refund c1", "released"]


def test_simulation_undoes_a_run_that_waits_now_and_says_why(order):
    app = order(RESERVE, WAIT, FAIL)
    app.run("order")
    with Simulation(app.app, app.now) as simulation:
        report = simulation.run(app.now + parse_duration("2h"))
    assert [(run.workflow, run.state) for run in report.runs] == [("order", "failed"), ("note", "done")]
    assert "Too late." in only(only(report.causes).texts).text and notes(app) == ["reserved"]


def test_alert_of_an_undone_run_offers_no_retry_and_that_of_a_failed_undo_does(order, mail):
    app = order(step("a"), WAIT, FAIL, TREADLE_SMTP_URL=mail.url)
    app.edit(
        "constants: {broken: nothing}", "constants: {broken: a}\nsettings: {email: {from: a@b.co, alerts: c@d.co}}"
    )
    job = app.run("order").job
    app.work("2h")
    of_undo, of_run = sorted((each.message.get_content() for each in mail.mails), key=lambda text: "Too late" in text)
    assert "Too late." in of_run and "treadle retry" not in of_run
    assert f"treadle retry {undo_job(app, job).job}" in of_undo


def test_cancel_says_what_it_undoes_and_what_it_leaves(order):
    app = order(step("a"), WAIT)
    job = app.run("order").job
    said, undoing = only(app.app.cancel([job]).notes), undo_job(app, job)
    assert said == f"{undoing.job} will undo the steps of {undoing.undoes}."
    assert "will not be undone" in only(app.app.cancel(None).notes)


def test_undos_that_lead_to_each_other_are_held(order):
    app = order(
        "{cancel_key: none, undo: {schedule: again}}",
        "{wait: {after: 1s}}",
        FAIL,
    )
    app.run("order")
    app.work("1h")
    assert "may be a runaway" in only(app.runs("held")).error


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("{cancel_key: k, undo: {schedule: nope}}", "`nope` is not a workflow"),
        ("{cancel_key: k, undo: {schedule: note}}", "`note` needs `text`"),
        ("{fail: No., undo: {schedule: each}}", "undo"),
        ("{cancel_key: k, undo: {schedule: each, only_when: n}}", "yes/no"),
    ],
)
def test_check_refuses(order, written, problem):
    with pytest.raises(InvalidApp, match=problem):
        order(written)
