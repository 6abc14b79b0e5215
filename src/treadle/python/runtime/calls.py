"""Runs a call's body with a time-out: a plain one in a thread of its own, and an async one on a shared event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, wait
from contextvars import Context, ContextVar, copy_context
from typing import Any, NamedTuple

from treadle.errors import TreadleError
from treadle.store import records

CANCEL_WAIT = 0.1  # seconds for a cancelled body to end in, before it counts as still running

# What a body returned, or what it raised.
Ended = tuple[Any, BaseException | None]


class Attempt(NamedTuple):
    """One attempt at a call, as the code in its body can know it."""

    key: str  # the same for all attempts
    run: records.Run
    name: str  # the function's
    body: object


_attempt: ContextVar[Attempt] = ContextVar("the call that this code is inside")
nesting: ContextVar[int] = ContextVar("calls that this code is inside", default=0)


class TimedOut(Exception):
    """A call's body did not end within its time-out."""

    def __init__(self, body: Future[Ended]) -> None:
        self.body = body  # done once the body has ended after all


def idempotency_key() -> str:
    """Returns a text that is the same for all attempts of the current call, and differs for every other call."""
    if (attempt := _attempt.get(None)) is None:
        raise TreadleError("There is an idempotency key only inside a call that a worker makes.")
    return attempt.key


def calling_run(bodies: Mapping[str, object]) -> records.Run | None:
    """Returns the run whose call this code is inside, if that call is one of these bodies and not another app's."""
    attempt = _attempt.get(None)
    return attempt.run if attempt and bodies.get(attempt.name) is attempt.body else None


def new_context(attempt: Attempt) -> Context:
    """Returns the context variables of one attempt, with none of the worker's or of another run's."""
    context = Context()
    context.run(_attempt.set, attempt)
    context.run(nesting.set, nesting.get() + 1)
    return context


def in_thread(body: Callable[[], Any], seconds: float) -> Ended:
    """Runs a plain body in a copy of this context. Raises TimedOut, but a thread cannot be stopped."""
    future: Future[Ended] = Future()

    def work() -> None:
        try:
            future.set_result((body(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=copy_context().run, args=[work], name="treadle-function", daemon=True).start()
    return _wait(future, seconds)


class Loop:
    """The event loop of an app's async calls: the host's under `async with`, and else one in its own thread."""

    def __init__(self) -> None:
        self.host: asyncio.AbstractEventLoop | None = None
        self._own: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def run(self, body: Callable[[], Awaitable[Any]], seconds: float) -> Ended:
        """Runs an async body in a copy of this context. Raises TimedOut, and asks the body to cancel."""
        loop, tasks = self.host or self._start(), []
        future: Future[Ended] = Future()  # not `run_coroutine_threadsafe`'s, which is done as soon as it is cancelled

        async def work() -> Ended:
            try:
                return await body(), None
            except BaseException as error:  # SystemExit would end the loop, and every other call with it
                return None, error

        def start() -> None:
            tasks.append(loop.create_task(work()))
            tasks[0].add_done_callback(
                lambda task: future.set_result((None, asyncio.CancelledError()) if task.cancelled() else task.result())
            )

        loop.call_soon_threadsafe(start)
        try:
            return _wait(future, seconds)
        except TimedOut:
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            wait([future], CANCEL_WAIT)
            raise

    def close(self) -> None:
        with self._lock:
            if self._own:
                self._own.call_soon_threadsafe(self._own.stop)
                self._own = None

    def forget_thread(self) -> None:
        """Lets a forked process start a loop of its own."""
        self._own = None

    def _start(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._own is None:
                self._own = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=(self._own,), name="treadle-loop", daemon=True).start()
            return self._own


def _wait(future: Future[Ended], seconds: float) -> Ended:
    try:
        return future.result(min(seconds, threading.TIMEOUT_MAX))
    except TimeoutError:
        raise TimedOut(future) from None


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # which cancels what is left, and closes the loop
        loop.run_forever()
