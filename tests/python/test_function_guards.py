"""A workflow's guards hold however it is reached: scheduled, returned, used or run as a step."""

from itertools import pairwise

import pytest

from treadle import Fail, Given, JobError, Retry, Run, each
from treadle.definition import InvalidApp


def runs(app, state=None):
    return list(app.engine.runs(state=state))


def test_a_returned_function_is_skipped_where_its_condition_is_no(app, sandbox):
    charged = []

    @app.call(only_when="order > 100")
    def charge(order: int) -> None:
        charged.append(order)

    @app.transaction
    def reserve(run: Run, order: int) -> Given[None]:
        return charge.given(order)

    box = sandbox(yaml="workflows: {go: {steps: [{python: charge, with: {order: 8}}]}}")
    box.run(reserve.given(each([7, 107])))
    box.run(app.workflow("go").given())
    assert charged == [107]
    assert [app.engine.run(run.run).steps[-2].outcome for run in runs(app, "done")] == ["skipped", "went on", "skipped"]


@pytest.mark.parametrize("way", ["reserve", "step", "used"])
def test_a_function_keeps_its_own_retry(app, sandbox, way):
    attempts = []

    @app.call(retry=2)
    def charge() -> None:
        attempts.append(1)
        raise Retry

    @app.transaction(retry=5)
    def reserve(run: Run) -> Given[None]:
        return charge.given()

    box = sandbox(yaml="workflows: {step: {retry: 5, steps: [python: charge]}, used: {steps: [use: charge]}}")
    job = app.schedule(app.workflow(way).given())
    box.advance("1h")
    assert (len(attempts), job.state) == (2, "failed")


def test_a_used_workflow_keeps_its_retry_and_the_steps_after_it_have_the_outer_one(app, sandbox):
    attempts = []

    @app.call
    def charge(step: str) -> None:
        attempts.append(step)
        raise Retry

    box = sandbox(
        yaml="""
        workflows:
          inner: {retry: 2, steps: [{python: charge, with: {step: inner}}]}
          outer: {retry: 3, steps: [{use: inner, on_error: continue}, {python: charge, with: {step: outer}}]}
        """
    )
    app.schedule(app.workflow("outer").given())
    box.advance("1h")
    assert attempts == ["inner"] * 2 + ["outer"] * 3


def test_a_returned_function_shares_its_rate_with_its_own_runs(app, sandbox):
    times = []

    @app.transaction(rate="1/m")
    def charge(run: Run, order: int) -> None:
        times.append(run.now)

    @app.transaction
    def reserve(run: Run, order: int) -> Given[None]:
        return charge.given(order)

    box = sandbox()
    app.schedule(reserve.given(each([1, 2, 3])))
    app.schedule(charge.given(4))
    box.advance("1h")
    assert [(later - earlier).total_seconds() for earlier, later in pairwise(times)] == [60] * 3


def test_a_run_keeps_its_own_place_and_takes_that_of_the_function_it_returns(app, sandbox):
    @app.call(concurrency=1, per="account", retry={"backoff": "1h"})
    def charge(account: str, order: int) -> None:
        raise Retry

    @app.transaction(concurrency=3)
    def reserve(run: Run, account: str, order: int) -> Given[None]:
        return charge.given(account, order)

    box = sandbox()
    jobs = [app.schedule(reserve.given(account, order)) for order, account in enumerate("aabc")]
    box.advance("1m")
    assert [run.waiting_for for run in runs(app)] == [
        "its next attempt",
        "the limit of workflow `charge` for `a`",
        "its next attempt",
        "the limit of workflow `reserve`",
    ]
    jobs[0].cancel()
    box.advance("1m")
    assert [run.waiting_for for run in runs(app, "waiting")] == ["its next attempt"] * 3


def test_functions_that_wait_for_each_others_places_do_not_wait_for_ever(app, sandbox):
    @app.call(concurrency=1)
    def ping(last: bool) -> Given[None] | None:
        return None if last else pong.given(True)

    @app.call(concurrency=1)
    def pong(last: bool) -> Given[None] | None:
        return None if last else ping.given(True)

    box = sandbox()
    jobs = [app.schedule(ping.given(False)), app.schedule(pong.given(False))]
    box.advance("1m")
    assert sorted(job.state for job in jobs) == ["done", "failed"]
    assert "wait for each other" in runs(app, "failed")[0].error


@pytest.mark.parametrize("first", ["returned", "scheduled"])
def test_a_repeat_under_once_per_gives_the_first_result(app, sandbox, first):
    charged = []

    @app.call(once_per="order")
    def charge(order: int) -> list[str]:
        charged.append(order)
        if len(charged) == 1:
            raise Retry(after="1m")
        return [f"receipt {order}"] * 100

    @app.transaction
    def reserve(run: Run, order: int) -> Given[list[str]]:
        return charge.given(order)

    box = sandbox()
    jobs = [app.schedule((charge if first == "scheduled" else reserve).given(7))]
    jobs += [app.schedule(reserve.given(7)) for _ in range(3)]
    box.advance("1s")
    assert runs(app)[-1].waiting_for == f"{jobs[0].run}, the first with its `once_per` value"
    box.advance("1h")
    jobs += [app.schedule(reserve.given(7)), app.schedule(charge.given(7))]
    box.advance("1s")
    assert charged == [7, 7]
    assert [job.result for job in jobs] == [["receipt 7"] * 100] * 6


@pytest.mark.parametrize("mended_by", ["retry", "cancel"])
def test_a_repeat_is_held_while_the_first_has_failed(app, sandbox, mended_by):
    charged = []

    @app.call(once_per="order")
    def charge(order: int) -> str:
        charged.append(order)
        if len(charged) == 1:
            raise Fail("Declined.")
        return "paid"

    @app.transaction
    def reserve(run: Run, order: int) -> Given[str]:
        return charge.given(order)

    box = sandbox()
    first, second = (app.schedule(reserve.given(7)) for _ in range(2))
    box.advance("1m")
    with pytest.raises(JobError, match=f"held.*{first.run}"):
        second.result  # noqa: B018
    getattr(first, mended_by)()
    second.retry()
    box.advance("1m")
    assert (second.result, charged) == ("paid", [7, 7])


def test_a_repeat_takes_over_when_the_first_is_cancelled(app, sandbox):
    @app.transaction(once_per="order")
    def charge(run: Run, order: int) -> str:
        return run.id

    @app.transaction
    def reserve(run: Run, order: int) -> Given[str]:
        return charge.given(order)

    box = sandbox()
    first, second = app.schedule(charge.given(7), after="1d"), app.schedule(reserve.given(7))
    box.advance("1m")
    first.cancel()
    box.advance("1m")
    assert second.result == second.run


def test_a_returned_function_brings_its_budget(app, sandbox):
    @app.transaction(budget=5, max_loops="none")
    def spin(run: Run) -> None:
        run.schedule(go.given())

    @app.transaction(max_loops=1000)
    def go(run: Run) -> Given[None]:
        return spin.given()

    box = sandbox()
    job = app.schedule(go.given())
    box.advance("1m")
    assert "budget of 5" in job.report().reason


@pytest.mark.parametrize("guard", [{"rate": "1/s"}, {"concurrency": 1}, {"once_per": "order"}, {"budget": 5}])
def test_a_guard_that_cannot_hold_inline_is_an_error(app, sandbox, guard):
    @app.transaction(**guard)
    def charge(run: Run, order: int) -> None: ...

    @app.transaction
    def bare(run: Run, order: int) -> None:
        run.use(charge.given(order))

    @app.transaction(**guard)
    def alike(run: Run, order: int) -> None:
        run.use(charge.given(order))

    message = f"`charge` has `{next(iter(guard))}`, which cannot hold where it runs inline"
    box = sandbox()
    box.run(alike.given(1))
    with pytest.raises(JobError, match=message):
        box.run(bare.given(2))


@pytest.mark.parametrize("step", ["use", "python"])
def test_check_refuses_a_step_that_would_drop_a_guard(app, sandbox, step):
    @app.call(rate="1/s", once_per="1")
    def charge() -> None: ...

    with pytest.raises(InvalidApp, match=r"`charge` has `once_per`, which .* give `go` the same"):
        sandbox(yaml=f"workflows: {{go: {{rate: 2/s, steps: [{step}: charge]}}}}")
