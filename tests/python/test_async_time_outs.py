"""An async call is cancelled at its time-out, whatever its worker is doing."""

import asyncio
import threading
from functools import wraps

import pytest
from support.processes import wait_until


def under_a_plain_decorator(function):
    return wraps(function)(lambda: function())


@pytest.mark.parametrize("decorate", [lambda function: function, under_a_plain_decorator])
@pytest.mark.parametrize("then", ["raises", "returns"])
def test_it_is_cancelled_while_its_worker_does_not_look(app, decorate, then):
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
        assert cancelled.wait(10)
    run = app.engine.run(job.run)
    assert run.state == "held"
    assert "did not end within its `timeout` of 50" in run.error


def test_it_is_cancelled_only_once_so_that_it_can_clean_up(app):
    may_end, cleaned = threading.Event(), threading.Event()

    @app.call(timeout="50ms")
    async def hang() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.to_thread(may_end.wait, 10)
            cleaned.set()

    job = app.schedule(hang.given())
    with app.worker():
        wait_until(lambda: job.state == "held")
        may_end.set()
        assert cleaned.wait(10)
