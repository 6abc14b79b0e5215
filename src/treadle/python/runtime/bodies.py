"""Runs a function's body for the engine: values in, values out, and the meaning of whatever it raises."""

import asyncio
import inspect
import logging
import sys
import traceback
from collections.abc import Callable, Mapping
from contextvars import Context
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any, NoReturn

from treadle import tracing
from treadle.causes import cause_of_exception
from treadle.definition.model import Definition
from treadle.definition.model import Function as Declared
from treadle.engine.execute.context import FunctionFailure, NotHere, RunContext
from treadle.engine.state.deployment import Hold
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import BadValue, RunFailure, TreadleError
from treadle.outside import Call, Ending, Outcome, scrub_urls
from treadle.outside.bodies import Attempt, continue_with
from treadle.outside.model import CallStatus
from treadle.outside.raised import Raised
from treadle.python.binding.bindings import Bindings, Signature
from treadle.python.binding.given_lists import ReceivedLists
from treadle.python.data import DataAccess
from treadle.python.functions import Fail, Given, Retry
from treadle.python.run import Invocation, Run
from treadle.python.runtime import calls
from treadle.python.runtime.current import CurrentRun, of_call
from treadle.python.runtime.framework import Framework
from treadle.python.runtime.list_arguments import FieldViews, ListParameter, is_long
from treadle.python.runtime.plain_data import PlainData
from treadle.python.runtime.probes import ProbeAccess, ProbeRun, StandIns
from treadle.python.runtime.processes import ProcessCall, Processes
from treadle.python.runtime.threads import ReusedThreads, in_new_thread
from treadle.python.things import active
from treadle.python.types.converters import Gone
from treadle.store import StoreError
from treadle.store.codec import is_inline
from treadle.store.data.probes import Unread
from treadle.store.trace import Trace
from treadle.values.continuation import Continuation
from treadle.values.dates import duration_text
from treadle.values.doubt import Doubt
from treadle.values.types import Value

SLOW = 0.25  # seconds
WARN_EVERY = 60.0
LONGEST_ERROR = 2000  # characters
LONGEST_TRACEBACK = 50_000

_PACKAGE = str(Path(__file__).parents[1])

log = logging.getLogger("treadle")


class _NotLoaded(Exception):
    """A call's arguments could not be converted, so its body has not run."""


class Body:
    """A function as the engine runs it. `bindings` are to this process's own definition."""

    def __init__(
        self,
        declared: Signature,
        bindings: Bindings,
        data: DataAccess,
        loop: calls.Loop,
        processes: Processes,
        framework: Framework | None = None,
    ) -> None:
        self.function, self.signature = declared.function, declared.fingerprint
        self.app = bindings.definition.digest
        self.use_code(self.function.body)
        self._parameters, self._result = declared.parameters, declared.result
        self._bindings, self._data, self._loop, self._framework = bindings, data, loop, framework
        self._processes = processes
        self._in_thread = ReusedThreads().start if self.function.reuses_threads else in_new_thread
        self._takes_rows = any(each.rows for each in self._parameters.values())
        self._loads = [(name, declared.keys[name], each.load) for name, each in self._parameters.items()]
        self._lists = {
            name: ListParameter(self.function, name, each.item)
            for name, each in self._parameters.items()
            if each.item and each.label.startswith("list[") and not each.rows
        }
        self._field_views = FieldViews(self.function)
        # As this code declares it, and not the current app, whose body may be another.
        self._parallel, self._is_transaction = bool(self.function.options.get("parallel")), not self.function.is_call
        self._quiet_until = 0.0

    def use_code(self, code: Callable[..., Any]) -> None:
        """Sets what is called. A test may put another function in the place of the body."""
        self.code, self._is_async = code, inspect.iscoroutinefunction(code)

    def is_outdated(self, unit: UnitOfWork) -> bool:
        try:
            return self._bindings.current(unit).is_outdated
        except NotHere:
            return True

    def warm_up(self) -> None:
        """Imports what `run.connection` needs, which is slow, if there is a sign that the function uses it."""
        if self._is_transaction and (self._parallel or self._framework or "sqlalchemy" in sys.modules):
            for module in ("treadle.python.sessions", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite"):
                import_module(module)

    def check(self, name: str, value: Value) -> None:
        try:
            if not self._parameters[name].rows:  # which are read only when the function runs
                self._parameters[name].load(value)
        except BadValue:
            raise
        except Exception:  # a validator's own fault, which the run reports with its traceback
            return

    def transact(self, context: RunContext, arguments: Mapping[str, Value]) -> Continuation:
        variables = tracing.new_context() if context.unit.is_traced else Context()
        if framework := self._framework:
            function = partial(self._transact, context, arguments)
            return framework.transact(function) if active.invocation else variables.run(framework.transact, function)
        if active.invocation:  # it is used inline, and shares the outer function's context variables
            return self._transact(context, arguments)
        return variables.run(self._transact, context, arguments)

    def _transact(self, context: RunContext, arguments: Mapping[str, Value]) -> Continuation:
        outer, values, began = active.invocation, context.values, perf_counter()
        shared = outer.connection if type(outer) is Invocation else None
        bindings = self._bindings.current(context.unit)
        parallel = self._parallel and (type(outer) is not Invocation or outer.parallel)
        invocation = active.invocation = Invocation(context, bindings, shared, self._field_views.to, parallel)
        try:
            given = self._load(arguments, invocation.received, invocation)
            try:
                left = self._continuation(self.code(Run(invocation), **given), invocation.received)
                if invocation.field_lists:
                    invocation.field_lists.check()
                if invocation.sessions and shared is None:
                    invocation.sessions.write()
            except (Hold, NotHere, StoreError, KeyboardInterrupt):
                raise
            except BaseException as error:  # SystemExit or CancelledError would end each worker that took the run
                failure = FunctionFailure(*describe(error), raised_of(error))
                failure.by_fail = _is_by_fail(error)
                raise invocation.fatal or failure from None
        finally:
            active.invocation, context.values = outer, values
            if invocation.sessions and shared is None:
                invocation.sessions.forget()
            if (ended := perf_counter()) - began > SLOW and ended > self._quiet_until and not _was_blocked(context):
                self._warn(ended, ended - began)
        if invocation.fatal:  # the function caught it
            raise invocation.fatal
        if shared is None:
            context.tx.end_sharing()
        if invocation.emails:
            left.emails = tuple(invocation.emails)
        return left

    def for_probes(self, definition: Definition) -> Callable[[Reader, Mapping[str, Value]], Value]:
        bindings, annotations = self._bindings.to(definition), self._bindings.annotations
        stand_ins, hints = StandIns(plain := PlainData(annotations.things)), annotations.hints(self.function.body)
        is_plain = plain.includes(tuple(map(hints.get, (*self._parameters, "return"))))

        def probe(reader: Reader, arguments: Mapping[str, Value]) -> Value:
            if not is_plain:  # to convert its arguments or its result could run a validator
                raise Unread
            outer, access, received = active.invocation, ProbeAccess(reader, bindings, plain), ReceivedLists()
            active.invocation = access
            try:
                returned = stand_ins.call(self.code, ProbeRun(access), **self._load(arguments, received))
                return None if type(returned) is Given else self._continuation(returned, received).result
            finally:
                active.invocation = outer

        return lambda reader, arguments: Context().run(probe, reader, arguments)

    def begin(self, definition: Definition, run: Any, arguments: Mapping[str, Value]) -> Any:
        raise TypeError(f"`{self.function.name}` is not a flow")

    def with_defaults(self, arguments: Mapping[str, Value]) -> dict[str, Value]:
        return {}

    def prepare(self, function: Declared, arguments: Mapping[str, Value], attempt: Attempt) -> Call:
        if function.process:
            run = replace(attempt.run, arguments={}, fan_out=None, checkpoint=None, trace=Trace())  # of no use there
            return ProcessCall(self._processes, function, dict(arguments), attempt._replace(run=run))
        key = attempt.key or attempt.token
        context = calls.new_context(calls.Attempt(attempt.token, key, attempt.run, function.name, self, {}))
        context.run(of_call.set, CurrentRun(attempt, self._data, status := CallStatus()))
        received, timeout = ReceivedLists(), function.timeout.total_seconds()
        start = partial(self._start_call, dict(arguments), received)
        end = partial(self._end_call, function, received, status)
        # Long lists and rows are read from the database, which would block the loop.
        on_loop = self._is_async and is_inline(arguments) and not self._takes_rows
        if self._framework:
            start = partial(self._framework.call, start, in_thread=not on_loop)
        return calls.FunctionCall(context, self._loop, self._in_thread, start, end, timeout, status, on_loop=on_loop)

    def _start_call(self, arguments: Mapping[str, Value], received: ReceivedLists) -> Any:
        try:
            given = self._load(arguments, received)
        except (Fail, Retry):  # a row is gone, or could not be read
            raise
        except Exception as error:
            raise _NotLoaded from error
        return self.code(**given)

    def _end_call(
        self,
        function: Declared,
        received: ReceivedLists,
        status: CallStatus,
        returned: Any,
        raised: BaseException | None,
    ) -> Outcome:
        if isinstance(raised, _NotLoaded) and (error := raised.__cause__):  # it does not fit, or a validator raised
            is_hold = isinstance(error, Hold)
            return Outcome(Ending.NOT_SET_UP, reason=str(error)) if is_hold else _outcome(Ending.NOT_SET_UP, error)
        if isinstance(raised, calls.TimedOut):
            reason = f"`{self.function.name}` did not end within its `timeout` of {duration_text(function.timeout)}."
            return Outcome(Ending.IN_DOUBT, reason=reason)
        if isinstance(raised, asyncio.CancelledError) and status.cancelled:
            return Outcome(Ending.IN_DOUBT, reason=f"`{self.function.name}` was stopped.")
        if isinstance(raised, Retry):
            reason = _storable(str(raised), LONGEST_ERROR)
            pauses, cause = raised.after is not None, cause_of_exception(raised)
            outcome = Outcome(Ending.NOT_DONE, None, reason, raised.after, pauses_siblings=pauses, cause=cause)
            return replace(outcome, raised=raised_of(raised))
        if raised is not None and (failure := self.function.failure_in(raised)):
            reason = _storable(failure, LONGEST_ERROR)
            return replace(_outcome(Ending.REFUSED, raised), reason=reason, doubt=Doubt.FAILED)
        if isinstance(raised, Fail):
            return replace(_outcome(Ending.REFUSED, raised), doubt=Doubt.NONE if raised.no_effect else Doubt.FAILED)
        if raised is not None:
            return _outcome(Ending.IN_DOUBT, raised)
        try:
            return Outcome(Ending.ANSWERED, self._continuation(returned, received))
        except Exception as unfit:  # it has taken effect, so a plain failure would invite a retry that repeats it
            ending = Ending.REFUSED if function.safe_to_repeat else Ending.IN_DOUBT
            return replace(_outcome(ending, unfit), doubt=Doubt.OPEN)

    def _load(
        self, arguments: Mapping[str, Value], received: ReceivedLists, invocation: Invocation | None = None
    ) -> dict[str, Any]:
        given = {}
        for name, key, load in self._loads:
            try:
                if name in self._lists and is_long(arguments[key]):
                    given[name] = self._load_list(name, arguments[key], received, invocation)
                else:
                    given[name] = load(arguments[key])
            except Gone as gone:
                failure = Fail(f"Argument `{name}` of `{self.function.name}`: {gone}")
                failure.by_fail = False  # no function has chosen it
                raise failure from None
            except BadValue as error:
                raise self._unfit(name, error) from None
        return given

    def _load_list(self, name: str, values: Value, received: ReceivedLists, invocation: Invocation | None) -> Any:
        parameter = self._lists[name]
        if invocation and self.code is self.function.body:
            view = parameter.view(values, partial(self._refuse, invocation, name))
            if view is not None:
                return view
        received.add(items := parameter.load(values), values, parameter.item)
        return items

    def _refuse(self, invocation: Invocation, name: str, error: Exception) -> NoReturn:
        """Holds the run even if the function catches this, since with a list it would not have begun."""
        invocation.fatal = error if isinstance(error, StoreError) else self._unfit(name, error)
        raise invocation.fatal from None

    def _unfit(self, name: str, error: Exception) -> Hold:
        return Hold(
            f"Its argument `{name}` does not fit `{self.function.name}`: {error} "
            "Fix the function and retry the run, or cancel the run."
        )

    def _continuation(self, returned: Any, received: ReceivedLists) -> Continuation:
        name, result = self.function.name, self._result
        if returned is None and result is None:
            return Continuation()
        returned = received.by_reference(returned) if received else returned
        if type(returned) is Given:
            target = self._bindings.target(returned)
            declared = target.workflow.function
            if declared is None or declared.is_flow:
                what = "with no flow" if declared else "only with a function"
                raise RunFailure(f"`{name}` can continue {what}. For `{returned.name}`, use `run.schedule`.")
            return continue_with(declared, target.dump_plain(returned))
        if result is None:
            kind = type(returned).__name__
            raise RunFailure(f"`{name}` returned a {kind}, and has no result. Annotate it `-> {kind}`, or return None.")
        try:
            return Continuation(result.dump(returned))
        except BadValue as error:
            raise BadValue(f"The result of `{name}`: {error}") from None

    def _warn(self, now: float, seconds: float) -> None:
        self._quiet_until = now + WARN_EVERY
        log.warning(
            "The %s `%s` took %.2f s, and kept its locks that long. "
            "Move slow work to an `@app.call`, or do fewer items in each run.",
            "flow" if self.function.is_flow else "transaction function",
            self.function.name,
            seconds,
        )


def _was_blocked(context: RunContext) -> bool:
    """Returns whether a run has met a lock, so that it may now wait longer than is SLOW."""
    return context.run.checkpoint is not None and context.run.checkpoint.blocked > 0


def _outcome(ending: Ending, error: BaseException) -> Outcome:
    reason, frames = describe(error)
    outcome = Outcome(ending, reason=reason, traceback=frames, cause=cause_of_exception(error), raised=raised_of(error))
    return replace(outcome, by_fail=_is_by_fail(error))


def _is_by_fail(error: BaseException) -> bool:
    return isinstance(error, RunFailure) and error.by_fail


def raised_of(error: BaseException) -> Raised:
    return Raised.of(error, partial(_storable, most=LONGEST_ERROR))


def describe(error: BaseException) -> tuple[str, str]:
    """Returns an error's message, and its traceback without the frames that lead into the function."""
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if not frame.filename.startswith(_PACKAGE)]
    message = str(error) if isinstance(error, TreadleError) else "".join(told.format_exception_only()).strip()
    message = _storable(message, LONGEST_ERROR) or "It failed without a message."
    ending = "" if message.endswith((".", "?", "!")) else "."
    return message + ending, _storable("".join(told.format()), LONGEST_TRACEBACK)


def _storable(text: str, most: int) -> str:
    text = scrub_urls(text)
    if len(text) > most:
        # Between words, since only a whole secret can be found and hidden afterwards.
        start, end = text[: most // 2], text[-most // 2 :]
        text = f"{start.rpartition(' ')[0]} … {end.partition(' ')[2]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
