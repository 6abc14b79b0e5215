"""When a flow's steps are undone."""

import pytest
from pydantic import BaseModel

from treadle import Fail, Flow, Given, Run, StepFailed, each
from treadle.app.model import ManualResult


@pytest.fixture
def done():
    return []


@pytest.fixture
def note(app, done):
    @app.transaction(only_when='line is not "skipped"')
    def note(run: Run, line: str) -> None:
        if line == "declined":
            raise Fail("Declined.")
        if line == "bug":
            raise ValueError("a bug")
        done.append(line)

    return note


def undoable(flow, note, line):
    return flow.do(note.given(line), undo=note.given(f"un-{line}"))


@pytest.mark.parametrize("end", ["Fail", "declined", "cancel job", "cancel run"])
def test_undos_run_newest_first(app, sandbox, note, done, end):
    @app.flow
    async def order(flow: Flow) -> None:
        for line in "a", "skipped", "b":
            await undoable(flow, note, line)
        await flow.sleep("1h")
        if end == "Fail":
            raise Fail("Too late.")
        await undoable(flow, note, end)

    box = sandbox()
    job = app.schedule(order.given())
    box.work()
    if end.startswith("cancel"):
        app.engine.cancel([job.id if end == "cancel job" else job.run])
    box.advance("2h")
    run = app.engine.run(job.run)
    assert (done, app.job(run.undo_job).state) == (["a", "b", "un-b", "un-a"], "done")
    assert run.state == ("cancelled" if end.startswith("cancel") else "failed")
    assert app.engine.status().problems(min_workers=0, max_lag=60) == []
    if end == "declined":
        assert (run.flow_steps[-1].state, run.flow_steps[-1].error) == ("failed", "Declined.")


def test_a_flow_that_returns_or_meets_a_bug_undoes_nothing(app, sandbox, note, done):
    @app.flow
    async def order(flow: Flow, line: str) -> None:
        await undoable(flow, note, f"before {line}")
        await undoable(flow, note, line)

    box = sandbox()
    fine, broken = app.schedule(order.given("a")), app.schedule(order.given("bug"))
    box.work()
    assert (fine.state, broken.state, sorted(done)) == ("done", "failed", ["a", "before a", "before bug"])
    broken.cancel()
    box.work()
    assert done[3:] == ["un-before bug"]


@pytest.mark.parametrize(
    ("lines", "per_item", "undone"),
    [
        (["a", "declined", "skipped", "b"], True, ["un-b", "un-a"]),
        (["a", "skipped", "b"], False, ["un-all"]),
        (["a", "declined", "b"], False, []),
    ],
)
def test_a_list_has_one_undo_or_one_for_each_item(app, sandbox, note, done, lines, per_item, undone):
    @app.flow
    async def order(flow: Flow) -> None:
        undo = note.given(each([f"un-{line}" for line in lines]) if per_item else "un-all")
        try:
            await flow.do(note.given(each(lines)), undo=undo)
        except StepFailed:
            await flow.sleep("1h")
        await flow.do(note.given("on"))
        raise Fail("No.")

    box = sandbox()
    app.schedule(order.given())
    box.advance("2h")
    assert done == ["a", "b", "on", *undone]


def test_first_undoes_a_loser_that_has_succeeded_and_one_that_is_half_done(app, sandbox, note, done):
    @app.flow
    async def slow(flow: Flow) -> None:
        await undoable(flow, note, "half")
        await flow.sleep("1d")

    @app.flow
    async def race(flow: Flow) -> list[int]:
        one, _ = await flow.first(undoable(flow, note, "a"), undoable(flow, note, "b"))
        two, _ = await flow.first(flow.do(slow.given(), undo=note.given("never")), flow.sleep("1h"))
        return [one, two]

    box = sandbox()
    job = app.schedule(race.given())
    box.advance("2d")
    assert (job.result, sorted(done)) == ([0, 1], ["a", "b", "half", "un-b", "un-half"])


@pytest.mark.parametrize("catches", [True, False])
def test_an_inner_flow_undoes_its_own_steps(app, sandbox, note, done, catches):
    @app.flow
    async def inner(flow: Flow) -> None:
        await undoable(flow, note, "in")
        raise Fail("No room.")

    @app.flow
    async def outer(flow: Flow) -> str:
        await undoable(flow, note, "out")
        try:
            await flow.do(inner.given(), undo=note.given("never"))
        except StepFailed as error:
            if catches:
                return error.reason
            raise
        return ""

    box = sandbox()
    job = app.schedule(outer.given())
    box.work()
    assert done == ["out", "in", "un-in"] + ([] if catches else ["un-out"])
    assert job.result == "No room." if catches else job.state == "failed"


def test_undos_wait_for_a_step_in_doubt(app, sandbox, note, done):
    @app.call
    def charge() -> str:
        raise OSError("cut off")

    @app.flow
    async def order(flow: Flow) -> None:
        await undoable(flow, note, "a")
        await flow.do(charge.given(), undo=note.given("refund"))

    box = sandbox()
    job = app.schedule(order.given())
    box.work()
    job.cancel()
    box.work()
    [held] = box.runs("held")
    assert done == ["a"]
    app.engine.retry([held.run], result=ManualResult("charged"))
    box.work()
    assert done == ["a", "refund", "un-a"]


def test_a_repeat_under_once_per_is_not_undone(app, sandbox, note, done):
    @app.transaction(once_per="n")
    def reserve(run: Run, n: int) -> None:
        done.append("reserved")

    @app.flow
    async def order(flow: Flow, fails: bool) -> None:
        await flow.do(reserve.given(1), undo=note.given("released"))
        if fails:
            raise Fail("No.")

    box = sandbox()
    box.run(order.given(False))
    job = app.schedule(order.given(True))
    box.work()
    assert (job.state, done) == ("failed", ["reserved"])


def test_an_inner_flow_that_starts_afresh_is_undone_only_if_its_last_round_succeeds(app, sandbox, note, done):
    @app.flow
    async def charge(flow: Flow, card: str, tries: int = 1) -> Given[None] | None:
        await flow.sleep("1h")
        if tries < 3 or card == "slow":
            return charge.given(card, tries + 1)
        if card == "declined":
            raise Fail("Declined.")
        return None

    @app.flow
    async def order(flow: Flow) -> None:
        await flow.do(charge.given("good"), undo=note.given("un-good"))
        await flow.first(flow.do(charge.given("slow"), undo=note.given("un-slow")), flow.sleep("90m"))
        cards = ["declined", "other"]
        await flow.do(charge.given(each(cards)), undo=note.given(each(f"un-{card}" for card in cards)))

    box = sandbox()
    job = app.schedule(order.given())
    box.advance("9h")
    assert (job.state, done) == ("failed", ["un-other", "un-good"])


class Charge(BaseModel):
    id: str
    parts: list[int]


@pytest.mark.parametrize("way", ["one", "each", "cancelled on its way", "after a fresh start"])
def test_an_undo_takes_its_steps_result(app, sandbox, done, way):
    @app.call
    def charge(card: str) -> Charge:
        if card == "declined":
            raise Fail("Declined.")
        if way == "cancelled on its way":
            job.cancel()
        return Charge(id=f"ch-{card}", parts=list(range(40)))

    @app.flow
    async def patiently(flow: Flow, again: bool) -> Given[Charge] | Charge:
        return patiently.given(False) if again else await flow.do(charge.given("a"))

    @app.call
    def refund(made: Charge, why: str = "undone") -> None:
        done.append((made.id, sum(made.parts), why))

    @app.flow
    async def order(flow: Flow) -> None:
        step = charge.given(each(["a", "declined", "b"]) if way == "each" else "a")
        await flow.do(patiently.given(True) if way == "after a fresh start" else step, undo=refund)
        await flow.sleep("1h")
        raise Fail("No.")

    box = sandbox()
    job = app.schedule(order.given())
    box.advance("2h")
    assert done == [(id, 780, "undone") for id in (["ch-b", "ch-a"] if way == "each" else ["ch-a"])]
    assert app.engine.links()["order"]["refund"] == "undo"


def test_an_undo_is_held_if_its_step_was_stopped_before_it_had_a_result(app, sandbox, note, done):
    @app.transaction
    def record(run: Run) -> str:
        return "r1"

    @app.call
    def charge() -> Given[str]:
        job.cancel()
        return record.given()

    @app.flow
    async def order(flow: Flow) -> None:
        await undoable(flow, note, "a")
        await flow.do(charge.given(), undo=note)

    box = sandbox()
    job = app.schedule(order.given())
    box.work()
    app.engine.retry([(held := box.runs("held")[0]).run])  # which cannot give it one
    box.work()
    assert "before it had one" in held.error and done == ["a"]
    app.engine.cancel([held.run])
    box.work()
    assert done == ["a", "un-a"]
