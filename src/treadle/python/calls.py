"""Runs a call's body with a time-out: a plain one in a thread of its own, and an async one on a shared event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any

from treadle.errors import TreadleError

# What a body gave, or what it raised.
Ended = tuple[Any, BaseException | None]

_key: ContextVar[str] = ContextVar("idempotency key")


def idempotency_key() -> str:
    """Inside a call: a text that is the same for all its attempts, and for no other call."""
    if (key := _key.get(None)) is None:
        raise TreadleError("There is an idempotency key only inside a call that a worker makes.")
    return key


def in_thread(body: Callable[[], Any], key: str, seconds: float) -> Ended:
    """Raises TimeoutError. Python cannot stop a thread, so the body then goes on, and its result is not heard."""
    future: Future[Ended] = Future()

    def work() -> None:
        _key.set(key)
        try:
            future.set_result((body(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=work, name="treadle-function", daemon=True).start()
    return future.result(min(seconds, threading.TIMEOUT_MAX))


class Loop:
    """The event loop of an app's async calls: the host's while it lends one, and else one in a thread of its own."""

    def __init__(self) -> None:
        self.borrowed: asyncio.AbstractEventLoop | None = None
        self._own: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def run(self, body: Callable[[], Awaitable[Any]], key: str, seconds: float) -> Ended:
        """Raises TimeoutError, and cancels the body."""

        async def work() -> Ended:
            _key.set(key)
            try:
                return await body(), None
            except BaseException as error:  # SystemExit would end the loop, and every other call with it
                return None, error

        future = asyncio.run_coroutine_threadsafe(work(), self.borrowed or self._start())
        try:
            return future.result(min(seconds, threading.TIMEOUT_MAX))
        finally:
            future.cancel()

    def close(self) -> None:
        with self._lock:
            if self._own:
                self._own.call_soon_threadsafe(self._own.stop)
                self._own = None

    def _start(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._own is None:
                self._own = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=(self._own,), name="treadle-loop", daemon=True).start()
            return self._own


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # which cancels what is left, and closes the loop
        loop.run_forever()
