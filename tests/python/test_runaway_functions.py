"""Loops of Python functions, whose hops no file shows: those that multiply are held, and the others go on."""

from collections import Counter

import pytest

from treadle import Given, Run, each

MULTIPLIES = "Its loop multiplies"


@pytest.fixture
def app(new_app):
    return new_app(settings={"max_depth": 4})


def count(box, state):
    return Counter(run.workflow for run in box.runs(state))


def twice(run, again):
    run.schedule(again.given(1), after="90m")
    run.schedule(again.given(2), after="3h")


def on_a_list(run, again):
    run.schedule(again.given(each([1, 2])), after="2h")


def detached(run, again):
    run.schedule(again.given(each([1, 2])), after="2h", detach=True)


@pytest.mark.parametrize("hop", [twice, on_a_list, detached])
def test_a_function_that_starts_itself_twice_is_held(app, sandbox, hop):
    @app.transaction
    def fan_out(run: Run, n: int) -> None:
        hop(run, fan_out)

    box = sandbox()
    app.schedule(fan_out.given(0))
    box.advance("16h")
    assert (count(box, "done"), count(box, "held"), count(box, "waiting")) == ({"fan_out": 15}, {"fan_out": 16}, {})
    assert all(MULTIPLIES in run.error for run in box.runs("held"))


def test_a_loop_that_multiplies_through_another_function_is_held(app, sandbox):
    @app.transaction
    def fan_out(run: Run) -> None:
        run.schedule(come_back.given(each([1, 2])), after="1h")

    @app.transaction
    def come_back(run: Run, n: int) -> None:
        run.schedule(fan_out.given(), after="1h")

    box = sandbox()
    app.schedule(fan_out.given())
    box.advance("14h")
    assert count(box, "held") and not count(box, "waiting")


@pytest.mark.parametrize("detach", [False, True])
def test_a_loop_that_multiplies_through_two_other_functions_is_held(app, sandbox, detach):
    @app.transaction
    def fork(run: Run) -> None:
        run.schedule(left.given(), after="1h", detach=detach)
        run.schedule(right.given(), after="1h", detach=detach)

    @app.transaction
    def left(run: Run) -> None:
        run.schedule(fork.given(), after="1h", detach=detach)

    @app.transaction
    def right(run: Run) -> None:
        run.schedule(fork.given(), after="1h", detach=detach)

    box = sandbox()
    app.schedule(fork.given())
    box.advance("1d")
    assert count(box, "held") and not count(box, "waiting")


def test_a_loop_that_is_mended_and_retried_is_free_again(app, sandbox):
    @app.transaction
    def fan_out(run: Run, n: int) -> None:
        twice(run, fan_out)

    box = sandbox()
    job = app.schedule(fan_out.given(0))
    box.advance("16h")
    box.replace(fan_out, lambda run, n: run.schedule(fan_out.given(n), after="1h") and None)
    job.retry()
    box.advance("8h")
    assert (count(box, "waiting"), count(box, "held")) == ({"fan_out": 16}, {})


def test_hops_on_both_sides_of_a_call_are_counted_together(app, sandbox):
    @app.transaction
    def before(run: Run) -> Given[None]:
        run.schedule(before.given(), after="1h")
        return outside.given()

    @app.call
    def outside() -> Given[None]:
        return after.given()

    @app.transaction
    def after(run: Run) -> None:
        run.schedule(before.given(), after="1h")

    box = sandbox()
    app.schedule(before.given())
    box.advance("12h")
    assert count(box, "held") and not count(box, "waiting")


def test_a_cron_function_that_starts_itself_is_held(app, sandbox):
    @app.transaction(cron="0 0 1 * *")
    def monthly(run: Run) -> None:
        run.schedule(monthly.given(), after="1d")

    box = sandbox()
    box.advance("45d")
    assert count(box, "held") and all(MULTIPLIES in run.error for run in box.runs("held"))


def test_detached_hops_share_a_budget_and_are_cancelled_together(app, sandbox):
    @app.transaction(max_loops=1000, budget=30)
    def fan_out(run: Run, n: int) -> None:
        run.schedule(fan_out.given(each([1, 2])), detach=True)

    box = sandbox()
    job = app.schedule(fan_out.given(0))
    box.work()
    assert count(box, "done") == {"fan_out": 38}  # at 0.8 units each
    job.cancel(descendants=True)
    assert not count(box, "waiting")


def test_one_line_of_hourly_hops_goes_on_whatever_else_it_starts(app, sandbox):
    @app.transaction
    def poll(run: Run) -> None:
        run.schedule(remind.given(each([2, 2])))
        run.schedule(note.given(0), then=rest.given())

    @app.transaction
    def rest(run: Run) -> None:
        run.schedule(note.given(0))
        run.schedule(poll.given(), after="1h")

    @app.transaction
    def remind(run: Run, left: int) -> None:
        run.schedule(note.given(each([1, 2])))
        if left:
            run.schedule(remind.given(left - 1), after="1h")

    @app.transaction
    def note(run: Run, n: int) -> None: ...

    box = sandbox()
    app.schedule(poll.given())
    box.advance("11h")
    assert (count(box, "done")["poll"], count(box, "held")) == (12, {})


def test_hops_that_replace_each_other_by_key_are_one_line(app, sandbox):
    @app.transaction
    def watch(run: Run) -> None:
        run.schedule(watch.given(), after="1d", key="watch")
        run.schedule(watch.given(), after="1h", key="watch")

    box = sandbox()
    app.schedule(watch.given())
    box.advance("9h")
    assert (count(box, "done"), count(box, "held")) == ({"watch": 10}, {})


def test_a_slow_walk_over_a_tree_within_max_loops_goes_on(app, sandbox):
    @app.transaction(max_loops=6)
    def visit(run: Run, level: int) -> None:
        if level < 6:
            run.schedule(visit.given(each([level + 1] * 2)), after="1h")

    box = sandbox()
    job = app.schedule(visit.given(1))
    box.advance("6h")
    assert (job.state, count(box, "done")) == ("done", {"visit": 63})


def test_paging_through_each_day_is_one_line(app, sandbox):
    @app.call(max_loops=1000)
    def fetch(page: int) -> Given[None]:
        return store.given(page)

    @app.transaction
    def store(run: Run, page: int) -> None:
        run.schedule(note.given(each([1, 2])))
        run.schedule(fetch.given(page + 1) if page < 6 else daily.given(), after=None if page < 6 else "1d")

    @app.transaction
    def daily(run: Run) -> None:
        run.schedule(fetch.given(1))

    @app.transaction
    def note(run: Run, n: int) -> None: ...

    box = sandbox()
    app.schedule(daily.given())
    box.advance("7d")
    assert (count(box, "done")["fetch"], count(box, "held")) == (48, {})
