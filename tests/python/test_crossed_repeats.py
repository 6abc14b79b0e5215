"""Runs that are each a repeat of the other under `once_per` do not wait for ever."""

import pytest

from treadle import Given


@pytest.fixture
def ring(app):
    """Returns a function that goes on with the next value of a ring, of which each run has taken one."""

    @app.call(once_per="place")
    def step(place: int, size: int, last: bool = False) -> Given[int] | int:
        return place if last else step.given((place + 1) % size, size, last=True)

    return step


@pytest.mark.parametrize("size", [2, 5])
def test_one_fails_with_the_cause_and_cancelling_it_lets_the_others_end(app, sandbox, ring, size):
    box = sandbox()
    jobs = [app.schedule(ring.given(place, size)) for place in range(size)]
    box.advance("1h")
    assert sorted(job.state for job in jobs) == ["failed", *["held"] * (size - 1)]
    assert "wait for each other's results under `once_per`" in box.runs("failed")[0].error
    next(job for job in jobs if job.state == "failed").cancel()
    for job in jobs:
        if job.state == "held":
            job.retry()
    box.advance("1h")
    assert sorted(job.state for job in jobs) == ["cancelled", *["done"] * (size - 1)]


def test_two_functions_that_return_each_other(app, sandbox):
    @app.transaction(once_per="order")
    def reserve(run, order: int, last: bool = False) -> Given[None] | None:
        return None if last else charge.given(order, last=True)

    @app.call(once_per="order", concurrency=1)
    def charge(order: int, last: bool = False) -> Given[None] | None:
        return None if last else reserve.given(order, last=True)

    box = sandbox()
    jobs = [app.schedule(reserve.given(1)), app.schedule(charge.given(1))]
    box.advance("1h")
    assert sorted(job.state for job in jobs) == ["failed", "held"]


def test_a_chain_of_repeats_that_ends_is_left_to_wait(app, sandbox, ring):
    box = sandbox()
    jobs = [app.schedule(ring.given(3, 9, last=True), after="1m")]
    jobs += [app.schedule(ring.given(place, 9)) for place in (2, 1, 0)]
    box.advance("1h")
    assert [job.result for job in jobs] == [3] * 4
