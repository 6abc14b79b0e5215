"""Runs a call's body: a plain one in a thread, and an async one on a shared event loop."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from treadle import tracing
from treadle.engine.lifecycle.from_calls import Calling
from treadle.errors import TreadleError
from treadle.outside import permits
from treadle.outside.model import BodyCall, CallStatus, Outcome
from treadle.python.functions import direct_key
from treadle.python.runtime.threads import Work
from treadle.python.things import active
from treadle.store import records

# Takes what a body returned, or what it raised. It raises nothing itself.
End = Callable[[Any, BaseException | None], Outcome]
Action = Callable[[asyncio.AbstractEventLoop], "Action | None"]


class Attempt(NamedTuple):
    """One attempt at a call, as the code in its body can know it."""

    token: str  # the same for all attempts
    key: str  # for idempotency
    run: records.Run
    name: str  # the function's
    body: object
    starts: dict[str, Calling]  # empty until it first starts a job


_attempt: ContextVar[Attempt] = ContextVar("the call that this code is inside")
nesting: ContextVar[int] = ContextVar("calls that this code is inside", default=0)


class TimedOut(Exception):
    """A call's body did not end within its time-out."""


def idempotency_key() -> str:
    """Returns a text that is the same for all attempts of the current call, and differs for every other call.

    A person's retry changes it only if every attempt so far raised `Retry`, or `Fail` with `no_effect`.
    """
    if attempt := _attempt.get(None):
        return attempt.key
    if active.invocation or not (key := direct_key.get(None)):  # a transaction function may run again, with a new key
        raise TreadleError("There is an idempotency key only inside an `@app.call`, and not in a transaction function.")
    return key


def calling_run(bodies: Mapping[str, object]) -> Calling | None:
    """Returns the call that this code is inside, if that is one of these bodies and not another app's."""
    attempt = _attempt.get(None)
    if attempt is None or bodies.get(attempt.name) is not attempt.body:
        return None
    return attempt.starts.setdefault(attempt.token, Calling(attempt.run, attempt.token))


def new_context(attempt: Attempt) -> Context:
    """Returns the context variables of one attempt, with none of the worker's or of another run's."""
    context = tracing.new_context()
    context.run(_attempt.set, attempt)
    context.run(nesting.set, nesting.get() + 1)
    return context


class FunctionCall(BodyCall):
    """One attempt at a function's call. `start` calls the body, and `end` says what its result or its error means."""

    def __init__(
        self,
        context: Context,
        loop: "Loop",
        in_thread: Callable[[Work], None],
        start: Callable[[], Any],
        end: End,
        timeout: float,
        status: CallStatus,
        *,
        on_loop: bool,
    ) -> None:
        self._context, self._loop, self._start, self._end, self._on_loop = context, loop, start, end, on_loop
        self._in_thread, self.timeout, self.status = in_thread, timeout, status
        self._task: asyncio.Task[Outcome] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_late = False

    def begin(self, report: Callable[[Outcome], None]) -> None:
        self._report, self._deadline = report, monotonic() + self.timeout
        if self._on_loop:
            self._move_to_loop(self._start, self._context)
        else:
            self._in_thread(partial(self._context.run, self._run))

    def time_out(self) -> bool:
        if self._on_loop:
            with suppress(RuntimeError):  # the host's event loop has gone
                self._loop.soon(self._time_out)
        return self._on_loop

    def cancel(self, *, repeatable: bool) -> None:
        self.status.cancelled = True
        if repeatable and self._on_loop:
            with suppress(RuntimeError):
                self._loop.soon(self._cancel)

    def timed_out(self) -> Outcome:
        return self._end(None, TimedOut())

    def _run(self) -> bool:
        """Returns whether the body has returned. One that has raised may have left anything on its thread."""
        try:
            if permit := self.permit:
                self.permit = None
                permits.wait_for(permit)
            returned = self._start()
        except permits.Refused as refused:
            self._report(Outcome(refused.ending))
            return True
        except BaseException as error:
            self._report(self._end(None, error))
            return False
        if inspect.iscoroutine(returned):  # such as an async body under a plain decorator
            self._on_loop = True
            self._move_to_loop(lambda: returned, copy_context())
        else:
            self._report(self._end(returned, None))
        return True

    def _move_to_loop(self, start: Callable[[], Awaitable[Any]], context: Context) -> None:
        def create_task(loop: asyncio.AbstractEventLoop) -> Action:
            self._task = loop.create_task(self._await(start), context=context)
            self._task.add_done_callback(self._on_done, context=context)
            return self._set_timer

        try:
            self._loop.soon(create_task)
        except RuntimeError as error:  # the host's event loop has gone
            self._report(self._end(None, error))

    def _set_timer(self, loop: asyncio.AbstractEventLoop) -> None:
        """Has the loop keep the time-out too, since the worker may be in a long step or waiting for its database."""
        if self._task and not self._task.done():
            self._timer = loop.call_later(self._deadline - monotonic(), self._time_out, loop)

    def _time_out(self, _: asyncio.AbstractEventLoop) -> None:
        if self._task and not self._is_late:  # to cancel it again would cut short its `finally`
            self._is_late = self._task.cancel()

    def _cancel(self, _: asyncio.AbstractEventLoop) -> None:
        if self._task and not self._is_late:
            self._task.cancel()

    async def _await(self, start: Callable[[], Awaitable[Any]]) -> Outcome:
        try:
            while self.permit and (seconds := self.permit.ask()):
                await asyncio.sleep(seconds)
            returned = await start()
        except permits.Refused as refused:
            return Outcome(refused.ending)
        except BaseException as error:  # SystemExit would end the loop, and every other call with it
            return self._end(None, error)
        return self._end(returned, None)

    def _on_done(self, task: asyncio.Task[Outcome]) -> None:
        self._task = None
        if self._timer:
            self._timer.cancel()
        if self._is_late:
            self._report(self.timed_out())
        else:
            self._report(self._end(None, asyncio.CancelledError()) if task.cancelled() else task.result())


class Loop:
    """The event loop of an app's async calls: the host's under `async with`, and else one in its own thread."""

    def __init__(self) -> None:
        self.host: asyncio.AbstractEventLoop | None = None
        self._own: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._waking: asyncio.AbstractEventLoop | None = None  # the loop that has yet to take `_actions`
        self._actions: list[Action] = []

    def soon(self, action: Action) -> None:
        """Has the loop call `action`, from any thread. It is woken once for all that come before it looks.

        An action that `action` returns is called in the loop's next round, after the tasks that it made have begun.
        """
        loop = self.host or self._own or self._start()
        with self._lock:
            if self._waking is not loop or loop.is_closed():
                actions: list[Action] = []
                loop.call_soon_threadsafe(self._act, loop, actions)
                self._waking, self._actions = loop, actions
            self._actions.append(action)

    def close(self) -> None:
        with self._lock:
            if self._own:
                self._own.call_soon_threadsafe(self._own.stop)
                self._own = None

    def forget_thread(self) -> None:
        """Lets a forked process start a loop of its own."""
        self._own = self._waking = None
        self._lock = threading.Lock()

    def _act(self, loop: asyncio.AbstractEventLoop, actions: list[Action]) -> None:
        with self._lock:
            if self._actions is actions:
                self._waking = None
        if following := [then for action in actions if (then := action(loop))]:
            loop.call_soon(self._act, loop, following)
        actions.clear()

    def _start(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._own is None:
                self._own = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=(self._own,), name="treadle-loop", daemon=True).start()
            return self._own


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # which cancels what is left, and closes the loop
        loop.run_forever()
