"""An async call is cancelled at its time-out, whatever its worker is doing."""

import asyncio
import threading
from functools import wraps

import pytest
from support.processes import wait_until
from support.web import PATIENCE


def under_a_plain_decorator(function):
    return wraps(function)(lambda: function())


@pytest.mark.parametrize("decorate", [lambda function: function, under_a_plain_decorator])
@pytest.mark.parametrize("then", ["raises", "returns"])
def test_it_is_cancelled_while_its_worker_does_not_look(app, call_clock, decorate, then):
    cancelled = threading.Event()

    @app.call(timeout="50ms")
    @decorate
    async def hang() -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.set()
            if then == "raises":
                raise

    job, worker = app.schedule(hang.given()), app.engine.worker()
    with worker.present():
        worker.step()
        assert cancelled.wait(PATIENCE)
    run = app.engine.run(job.run)
    assert run.state == "held"
    assert "did not end within its `timeout` of 50" in run.error


def test_it_is_cancelled_only_once_so_that_it_can_clean_up(app, call_clock):
    cancelled, may_end, cleaned = threading.Event(), threading.Event(), threading.Event()
    call_clock.runs = cancelled.is_set  # so the worker cancels it after the loop has

    @app.call(timeout="50ms")
    async def hang() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()
            await asyncio.to_thread(may_end.wait, PATIENCE)
            cleaned.set()

    job = app.schedule(hang.given())
    with app.worker():
        wait_until(lambda: job.state == "held")
        may_end.set()
        assert cleaned.wait(PATIENCE)
