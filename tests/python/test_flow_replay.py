"""Replaying a flow: when it happens, what the function may do, and code that has changed."""

import asyncio
import gc
import itertools
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import closing

import pytest

from treadle import Fail, Flow, Given, Run, Thing, TreadleError, each, fault_points
from treadle.app import deploying
from treadle.engine.execute.flows import replay
from treadle.engine.worker.pruning import Retention
from treadle.store import Rejected


class Note(Thing):
    line: str


@pytest.fixture
def replays(monkeypatch):
    """The number of stored steps at each replay from the start."""
    monkeypatch.setattr(fault_points, "before_replay", [(counts := []).append])
    return counts


def declare_note(app):
    app.type(Note)

    @app.transaction
    def note(run: Run, line: str, times: int = 1) -> Note:
        return run.create(Note, line=line * times)

    return note


def lines(app):
    return [found.line for found in app.search(Note)]


def test_only_a_wait_leads_to_a_replay(app, sandbox, replays):
    note = declare_note(app)

    @app.call
    def call(n: int) -> int:
        return n

    @app.flow
    async def long(flow: Flow) -> int:
        total = 0
        for _ in range(3):
            for n in range(20):
                await flow.do(note.given("a"))
                total += await flow.do(call.given(n))
            await flow.sleep("1h")
        return total

    box = sandbox()
    job = app.schedule(long.given())
    box.advance("3h")
    assert (job.result, replays) == (3 * 190, [41, 82])  # a long one stays in memory


def test_workers_that_take_turns_replay_only_what_they_missed(app, sandbox, replays, monkeypatch):
    monkeypatch.setattr("treadle.engine.execute.flows.segments.KEPT_FROM", 0)
    passed = []

    @app.flow
    async def long(flow: Flow) -> int:
        for n in range(10):
            passed.append(await flow.wait(f"go-{n}", int))
        return n

    sandbox()
    job = app.schedule(long.given())
    workers = [app.engine.database.worker(app.engine.caller, calls=5, in_threads=False) for _ in range(2)]
    with workers[0].present(), workers[1].present():
        for n in range(10):
            app.engine.signal(f"go-{n}", str(n))
            workers[n % 2].step()
            while workers[n % 2].is_busy:
                workers[n % 2].step()
    assert (job.result, replays, sorted(passed)) == (9, [2], sorted([*range(10), *range(9)]))


@pytest.mark.parametrize("refused", [1, 4, 9])
def test_a_batch_that_is_rolled_back_leaves_nothing_in_the_function(app, sandbox, monkeypatch, refused):
    note, runs = declare_note(app), itertools.count(1)

    def refuse():
        if next(runs) == refused:
            raise Rejected("the test", "refused")

    @app.flow
    async def long(flow: Flow) -> list[Note]:
        return [await flow.do(note.given(str(n))) for n in range(12)]

    monkeypatch.setattr(fault_points, "after_run", [refuse])
    assert [found.line for found in sandbox().run(long.given())] == lines(app) == [str(n) for n in range(12)]


def test_a_worker_keeps_few_functions(app, sandbox, monkeypatch):
    monkeypatch.setattr(replay, "MOST_KEPT", 3)
    inside = set()

    @app.flow
    async def inner(flow: Flow) -> None:
        await flow.sleep("1h")

    @app.flow
    async def outer(flow: Flow, n: int) -> int:
        inside.add(n)
        try:
            await flow.do(inner.given())
        finally:
            inside.remove(n)
        return n

    box = sandbox()
    jobs = app.schedule_many(outer.given(n) for n in range(10))
    box.work()
    assert len(inside) == 3
    box.advance("1h")
    assert ([job.result for job in jobs], inside) == (list(range(10)), set())


def test_setting_aside_starts_no_step_and_prints_nothing(app, sandbox, monkeypatch):
    note, unraisable, caught = declare_note(app), [], []
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)

    async def stubborn(flow):
        while True:
            try:
                return await flow.sleep("1h")
            except:  # noqa: E722
                continue

    @app.flow
    async def guarded(flow: Flow) -> None:
        try:
            try:
                await flow.sleep("1h")
            except Exception as error:
                caught.append(error)
            except:  # noqa: E722
                await flow.do(note.given("except"))
        finally:
            await flow.do(note.given("finally"))
        await stubborn(flow)

    box = sandbox()
    with warnings.catch_warnings(action="error"):
        job = app.schedule(guarded.given())
        box.work()
        assert lines(app) == []
        box.advance("2h")
        gc.collect()
    assert (job.state, lines(app), caught, unraisable) == ("done", ["finally"], [], [])


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("made.line", "reads the `line` of Note"),
        ("bool(made)", "asks whether Note"),
        ("app.count(Note)", "uses the app"),
        ("app.schedule(note.given('b'))", "uses the app"),
        ("call()", "calls `call` directly"),
        ("await asyncio.sleep(0)", "awaits something else than a step, at line"),
        ("await asyncio.sleep(1)", "uses asyncio, at line"),
        ("async with asyncio.timeout(1): await flow.wait('a')", "uses asyncio"),
        ("await asyncio.to_thread(print)", "uses asyncio"),
        ("await flow.wait('a', '3d')", "Write `timeout='3d'`"),
        ("await flow.all([flow.sleep(1)])", "Write `flow.all(*steps)`"),
        ("flow.sleep('7d'); await flow.do(note.given('b'))", "step `sleep` was never awaited"),
        ("await flow.do(note.given(1))", "In `flow.do`: Argument `line` of `note`"),
        ("await flow.do(note)", "Write `note.given(…)`"),
        ("await flow.do(app.workflow('nothing').given())", "nothing"),
        ("await flow.do_each(note.given('b'))", "Use `flow.do`"),
        ("await flow.do(note.given('b'), undo=note.given(each(['c'])))", "one item for each item"),
        ("await flow.do(note.given('b'), undo=note)", "first parameter must take"),
        ("await flow.do(call.given(), undo=note)", "`call` has no result to give `note`"),
        ("await flow.do(note.given(each({'b', 'c'})))", "Use `sorted(…)`"),
        ("await flow.first(flow.all(flow.sleep(1)))", "was given a `flow.all`. Make that a flow"),
        ("await flow.wait('')", "key is empty"),
        ("await flow.wait('a', Run)", "cannot be read as a `Run`"),
        ("await flow.sleep('soon')", "In `flow.sleep`"),
        ("await flow.sleep(1, name=3)", "Its `name` is 3"),
        ("while True: await flow.all()", "no steps 50,000 times in a row"),
        ("await flow.first()", "was given no steps"),
        ("await flow.all(asyncio.sleep(1))", "was given a coroutine"),
        ("await flow.all(*[flow.sleep(1)] * 2)", "is awaited twice"),
        ("flow.do(note.given('b'))", "step `note` was never awaited"),
    ],
)
def test_what_a_flow_may_not_do_holds_it_even_if_caught(app, sandbox, line, message):
    note = declare_note(app)

    @app.call
    def call() -> None: ...

    names = globals() | locals() | {"asyncio": asyncio}
    exec(f"async def attempt(flow, made):\n    try:\n        {line}\n    except BaseException:\n        pass", names)

    @app.flow
    async def wrong(flow: Flow) -> None:
        await names["attempt"](flow, await flow.do(note.given("a"), undo=note.given("undone")))

    box = sandbox()
    job = app.schedule(wrong.given())
    box.work()
    assert (job.state, lines(app)) == ("held", ["a"]) and message in app.engine.run(job.run).error


def test_a_bug_holds_the_flow_until_it_is_fixed(app, sandbox):
    note, delay = declare_note(app), [1]

    @app.flow
    async def wrong(flow: Flow) -> None:
        await flow.do(note.given("a"))
        if delay:
            await note.given("b")
        await flow.do(note.given("b"))

    box = sandbox()
    job = app.schedule(wrong.given())
    box.work()
    run = app.engine.run(job.run)
    assert run.state == "held" and "TypeError" in run.error and "Write `await flow.do(…)`" in run.error
    assert 'await note.given("b")' in run.steps[0].note
    delay.clear()
    job.retry()
    box.work()
    assert (job.state, lines(app)) == ("done", ["a", "b"])


@pytest.mark.parametrize("database", ["sqlite"])
def test_mistakes_in_declaring_a_flow(new_app):
    async def fine(flow: Flow) -> None: ...
    async def with_run(run: Run) -> None: ...

    with pytest.raises(TreadleError, match="Write `async def"):
        new_app().flow(lambda flow: None)
    for body, options, message in (with_run, {}, "takes the flow first"), (fine, {"retry": 3}, "not for a flow"):
        (app := new_app()).flow(**options)(body)
        with pytest.raises(TreadleError, match=message):
            app.engine.load()
    for step in "use", "python":
        (app := new_app()).flow(fine)
        (app.folder / "app.yaml").write_text(f"workflows: {{outer: {{steps: [{{{step}: fine}}]}}}}")
        with pytest.raises(TreadleError, match="needs a run of its own"):
            app.engine.load()


A, B, WAIT = "await flow.do(note.given('a'))", "await flow.do(note.given('b'), name='second')", "await flow.wait('go')"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([B, A, WAIT], None),
        (["await flow.all(flow.do(note.given('a')), flow.do(note.given('b'), name='second'))", WAIT], None),
        ([A, B, WAIT, "await flow.sleep(0)"], None),
        ([A.replace("note.given('a')", "memo.given('a'), name='note'"), B.replace("note", "memo"), WAIT], None),
        ([A.replace("'a'", "'c'"), B, WAIT], 'for the step `note`, `line` was "a", and is now "c"'),
        ([A.replace("'a'", "'a', 2"), B, WAIT], "`times` was left out, and is now 2"),
        ([A.replace("'a'", "'a ' * 200"), B, WAIT], "(402 characters, "),
        ([A, B, WAIT.replace("go", "on")], '`key` was "go", and is now "on"'),
        ([A, A, B, WAIT], "now awaits the step `note` (occurrence 2), where it awaited the step `second`"),
        ([A, WAIT], "no longer awaits the step `second`"),
        ([A, B], "now returns before it comes to the step `wait`"),
        ([A, "raise Fail('No.')"], "before it comes to the step `second`, it now fails with: No."),
        ([A, B, "await flow.first(flow.wait('go'))"], "was not in a `flow.first`"),
        ([A, "1 / 0"], "ZeroDivisionError"),
    ],
)
@pytest.mark.parametrize("database", ["sqlite"])
def test_changed_code_holds_a_flow_where_it_no_longer_fits(new_app, sandbox, body, message):
    def declare(lines):
        app = new_app()
        names = {"Fail": Fail, "Flow": Flow, "note": declare_note(app)}
        names["memo"] = app.transaction(name="memo")(names["note"].body)
        exec("async def order(flow: Flow) -> None:\n" + "".join(f"    {line}\n" for line in lines), names)
        return app, app.flow(names["order"])

    app, order = declare([A, B, WAIT])
    box = sandbox(app)
    started = app.schedule(order.given())
    box.work()

    app, _ = declare(body)
    box = sandbox(app)
    held = deploying.deploy(app.engine.database, dry_run=True, bodies=app.engine.caller.bodies).held
    app.engine.signal("go")
    box.work()
    run = app.engine.run(started.run)
    assert [(each.run, each.reason) for each in held] == ([(run.run, run.error)] if message else [])
    if message:
        assert run.state == "held" and message in run.error
        app, _ = declare([A, B, WAIT])
        box = sandbox(app)
        app.engine.retry([run.run])
        box.work()
    assert (app.job(started.id).state, lines(app)) == ("done", ["a", "b"])


def test_retention_keeps_what_a_waiting_flow_needs_and_no_more(app, sandbox):
    @app.transaction
    def count(run: Run, n: int) -> list[int]:
        return list(range(n))

    @app.flow
    async def slow(flow: Flow) -> None:
        await flow.sleep("5d")

    @app.flow
    async def order(flow: Flow) -> int:
        first: Sequence[int] = await flow.do(count.given(100))
        lists, _ = await flow.all(flow.do_each(count.given(each([50, 60]))), flow.do(slow.given()))
        await flow.sleep("5d")
        return len(first) + sum(map(len, lists))

    def prune_after(length):
        box.advance(length)
        store, deployment = app.engine.database.pool.dedicate()
        with closing(store):
            (retention := Retention(store, deployment, "1d")).step()
            while retention.is_under_way:
                retention.step()
        with app.engine.database.read() as unit:
            return [unit.tx.journal.value(f"SELECT count(*) FROM treadle_{name}") for name in ("flow_step", "list")]

    box = sandbox()
    job = app.schedule(order.given())
    assert prune_after("4d") == [4, 4] and prune_after("4d") == [4, 4]
    box.advance("2d")
    assert job.result == 210
    prune_after("2d")
    assert prune_after("2d") == [0, 0]


def test_steps_that_end_in_another_order_keep_their_places(app, sandbox, replays):
    @app.flow
    async def slow(flow: Flow, hours: int) -> int:
        await flow.sleep(hours * 3600)
        return hours

    @app.flow
    async def both(flow: Flow) -> str:
        seen.append(await flow.all(*(flow.do(slow.given(hours)) for hours in (3, 1, 2))))
        seen.append(await flow.first(flow.wait("late", int), flow.wait("early", int)))
        await flow.sleep("1d")
        return repr(seen[-2:])

    box, seen = sandbox(), []
    job = app.schedule(both.given())
    box.signal("early", 1, after="4h"), box.signal("late", 2, after="5h")
    box.advance("2d")
    assert (job.result, set(seen), replays[-1]) == ("[(3, 1, 2), (1, 1)]", {(3, 1, 2), (1, 1)}, 6)


def test_a_waiting_flow_has_no_thread_no_memory_and_no_cost(app, sandbox):
    inside = set()

    @app.flow(budget=10)
    async def waits(flow: Flow, n: int) -> int:
        inside.add(n)
        try:
            return await flow.wait("go", int)
        finally:
            inside.remove(n)

    box = sandbox()
    threads, jobs = set(threading.enumerate()), app.schedule_many(waits.given(n) for n in range(30))
    box.work()
    workload = jobs[0].report().workload
    box.advance("400d")
    assert (inside, set(threading.enumerate()) - threads, jobs[0].report().workload) == (set(), set(), workload)
    assert {run.waiting_for for run in box.runs("waiting")} == {"the signal `go`"}
    assert app.engine.status().problems(min_workers=0, max_lag=60) == []
    app.signal("go", 7)
    box.work()
    assert {job.result for job in jobs} == {7}


def test_a_fresh_start_finds_the_signals_that_came_before_it(app, sandbox):
    @app.flow
    async def rounds(flow: Flow, n: int = 0, total: int = 0) -> Given[int] | int:
        total += await flow.wait(f"add-{n}", int)
        return rounds.given(n + 1, total) if n < 2 else total

    box = sandbox()
    job = app.schedule(rounds.given())
    for n in 2, 1, 0:
        app.signal(f"add-{n}", 10**n)
        box.work()
    assert job.result == 111


def test_any_import_works_and_what_differs_on_replay_is_found(app, sandbox):
    note = declare_note(app)

    @app.flow
    async def careless(flow: Flow) -> None:
        import uuid

        await flow.do(note.given(uuid.uuid4().hex))
        await flow.sleep("1h")

    box = sandbox()
    job = app.schedule(careless.given())
    box.advance("2h")
    [line] = lines(app)
    assert job.state == "held" and f'`line` was "{line}"' in (error := app.engine.run(job.run).error)
    assert "read that in a step" in error
