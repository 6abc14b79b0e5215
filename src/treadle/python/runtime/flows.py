"""Drives a flow's coroutine by hand, with no event loop: steps out, and their stored outcomes in."""

from __future__ import annotations

import json
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence
from contextlib import suppress
from contextvars import Context
from datetime import datetime
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from time import perf_counter
from types import CodeType
from typing import Any, NoReturn, cast
from weakref import ref

from treadle.definition.model import Definition
from treadle.engine.execute.context import FunctionFailure, NotHere
from treadle.engine.execute.flows.model import MOST_STEPS, Awaited, Decode, Finished, FlowBug, StepRequest
from treadle.engine.state.deployment import Hold
from treadle.errors import BadValue, RunFailure
from treadle.python.binding.bindings import Bindings
from treadle.python.binding.comparing import comparable, with_lists
from treadle.python.binding.given_lists import ReceivedLists
from treadle.python.flows import Flow, Step, StepFailed, Together, Undo
from treadle.python.functions import Fail, Function, Given
from treadle.python.runtime.bodies import SLOW, Body, describe, raised_of
from treadle.python.runtime.no_loop import without_loop
from treadle.python.runtime.set_aside import SetAside, set_aside
from treadle.python.things import Refusal, Thing, active
from treadle.python.types.converters import DATETIME, STR, Items, Length, length_of_time
from treadle.python.types.new_defaults import has_new_defaults, with_new_defaults
from treadle.store import StoreError
from treadle.store.queue.flow_steps import DO, DROPPED, SLEEP, WAIT, FlowStep
from treadle.store.records import CANCELLED, DONE, FAILED, Run, job_name, run_name
from treadle.values.dates import duration_text, from_millis, iso
from treadle.values.signals import checked_key
from treadle.values.types import Value

Around = Callable[[Callable[[], Any]], Any]  # calls what it is given

_FIX = "Fix the flow and retry the run, or cancel the run."
_ONLY_STEPS = "A flow can await only `flow.do`, `flow.wait`, `flow.sleep`, `flow.all` and `flow.first`."


class FlowBody(Body):
    def warm_up(self) -> None:
        """Imports pydantic, which `flow.wait` needs."""
        import_module("treadle.python.types.models")

    def begin(self, definition: Definition, run: Run, arguments: Mapping[str, Value]) -> _Driver:
        def call(flow: Flow) -> Any:
            return self.code(flow, **self._load(arguments, ReceivedLists()))

        bindings = self._bindings.to(definition)
        around = self._framework.in_flow if self._framework else None
        return _Driver(run, bindings, call, partial(self._finished, bindings), partial(self._timed, around))

    def with_defaults(self, arguments: Mapping[str, Value]) -> dict[str, Value]:
        filled = {}
        for name, key, load in self._loads_with_new_defaults:
            with suppress(Exception):  # `begin` meets it again, and says so
                loaded = load(arguments[key])
                filled[key] = self._parameters[name].dump(list(loaded) if isinstance(loaded, Items) else loaded)
        return filled

    @cached_property
    def _loads_with_new_defaults(self) -> list[tuple[str, str, Callable[[Value], Any]]]:
        hints = self._bindings.annotations.hints(self.function.body)
        return [each for each in self._loads if has_new_defaults(hints.get(each[0]))]

    def _timed(self, around: Around | None, work: Callable[[], Any]) -> Any:
        began = perf_counter()
        try:
            return around(work) if around else work()
        finally:
            if (ended := perf_counter()) - began > SLOW and ended > self._quiet_until:
                self._warn(ended, ended - began)

    def _finished(self, bindings: Bindings, returned: Any) -> Finished:
        if type(returned) is not Given:
            return Finished(self._continuation(returned, ReceivedLists()).result)
        if returned.name != self.function.name:
            raise BadValue(f"A flow can return only its own `.given(…)`. Write `return await flow.do({returned!r})`.")
        bindings.target(returned).dump_plain(returned)
        return Finished(None, bindings.request(returned))


class _Driver(Refusal):
    """One execution of a flow's function. While that runs, it stands where things would be read, and refuses."""

    def __init__(
        self,
        run: Run,
        bindings: Bindings,
        call: Callable[[Flow], Coroutine[Any, Any, Any]],
        finished: Callable[[Any], Finished],
        around: Around,
    ) -> None:
        self.id, self.job, self._now = run_name(run.id), job_name(run.job), run.started or 0
        self._bindings, self._call, self._finished, self._around = bindings, call, finished, around
        self._coroutine: Coroutine[Any, Any, Any] | None = None
        self._variables = Context()
        self._awaited: Step[Any] | Together | None = None
        self._unawaited: dict[ref[Step[Any]], str] = {}  # with their names
        self._forgotten: list[ref[Step[Any]]] = []  # those of them that the function no longer has
        self._failure: StepFailed | None = None  # of the latest await
        self._fatal: Exception | None = None  # stops the run even if the function catches what it is thrown

    # For the engine

    def resume(self, ended: Sequence[FlowStep], decode: Decode) -> Awaited | Finished:
        try:
            at: Awaited | Finished = self._inside(partial(self._resume, ended, decode))
        except (NotHere, StoreError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise self._fatal or self._stop_for(error) from None
        if self._fatal:
            raise self._fatal
        return at

    def set_aside(self) -> None:
        if self._coroutine is not None:
            self._fatal, holder, self._coroutine = Hold(), [self._coroutine], None
            self._inside(partial(set_aside, holder))

    # For the function

    @property
    def now(self) -> datetime:
        return from_millis(self._now)

    def do(self, workflow: Given[Any], undo: Undo[Any] | None, name: str | None, *, is_list: bool) -> Step[Any]:
        try:
            start = self._bindings.request(workflow := with_lists(workflow))
            if is_list and not start.for_each:
                raise BadValue(f"No argument of `{workflow.name}` is `each(…)` or `batches(…)`. Use `flow.do`.")
            own = workflow.arguments
            given = {key: comparable(own[key], value) for key, value in start.arguments.items() if key in own}
            load: Callable[[Value], Any] = partial(self._load, workflow.name)
            if items := start.for_each:
                key, way = items.parameters[0], f"batches of {items.batch}" if items.batch else "each"
                given[key] = {way: comparable(own[key], items.items)}
                start.keep_results, load = True, partial(self._load_each, workflow.name)
            undoing = takes = None
            if isinstance(undo, Function):
                (undoing, takes), start.keep_results = self._bindings.request_for_result(undo, workflow.name), True
            elif undo is not None:
                undoing = self._bindings.request(cast(Given[Any], undo))
            if undoing and undoing.for_each and undoing.for_each.runs != (items and items.runs):
                raise BadValue("An `undo` over a list needs one item for each item of its step, in the same order.")
            return self._step(StepRequest(DO, _name(name, workflow.name), given, start, undoing, takes), load)
        except Exception as error:
            return self._refused(DO, error)

    def wait(self, key: str, returns: Any, timeout: Length | datetime | None, name: str | None) -> Step[Any]:
        from treadle.python.types.form_fields import form_fields
        from treadle.python.types.models import reader_of_json  # 80 ms, for pydantic

        try:
            if isinstance(returns, Length):
                raise BadValue(f"What follows the key is the type of its data. Write `timeout={returns!r}`.")
            read, (end, said) = reader_of_json(returns), (None, None) if timeout is None else _end(timeout)
            given = {"key": checked_key(STR.dump(key) or ""), "timeout": said}
            fields, check = form_fields(returns), partial(_checked_data, returns)
            request = StepRequest(WAIT, _name(name, WAIT), given, key=key, end=end, read_data=check, fields=fields)
            return self._step(request, read)
        except Exception as error:
            return self._refused(WAIT, error)

    def sleep(self, length: Length | datetime, name: str | None) -> Step[None]:
        try:
            end, said = _end(length)
            return self._step(StepRequest(SLEEP, _name(name, SLEEP), {"length": said}, end=end), lambda _: None)
        except Exception as error:
            return self._refused(SLEEP, error)

    def field(self, cls: type[Thing], id: str, name: str, by: CodeType | None = None) -> NoReturn:
        self.refuse(f"reads the `{name}` of {cls.__name__} {id}")

    def exists(self, cls: type[Thing], id: str) -> NoReturn:
        self.refuse(f"asks whether {cls.__name__} {id} exists")

    def refuse(self, what: str) -> NoReturn:
        why = "That would happen again on replay, and could differ, so do it in a step."
        self._stop(Hold(f"The flow {what}{self._line()}. {why} {_FIX}"))

    def _refuse_loop(self) -> NoReturn:
        self._stop(Hold(f"The flow uses asyncio{self._line()}. {_ONLY_STEPS} {_FIX}"))

    def _line(self) -> str:
        frame = getattr(self._coroutine, "cr_frame", None)
        return f", at line {frame.f_lineno} of {Path(frame.f_code.co_filename).name}" if frame else ""

    def _inside(self, work: Callable[[], Any]) -> Any:
        outer, active.invocation = active.invocation, self
        try:
            return self._variables.run(without_loop, partial(self._around, work), self._refuse_loop)
        finally:
            active.invocation = outer

    def _resume(self, ended: Sequence[FlowStep], decode: Decode) -> Awaited | Finished:
        coroutine = self._coroutine = self._coroutine or self._call(Flow(self))
        outcome = self._outcome(ended, decode) if ended else None
        self._failure = outcome if type(outcome) is StepFailed else None
        if self._failure:  # it may lead the function past steps that it has made
            self._unawaited, self._forgotten = {}, []
        try:
            awaited = coroutine.throw(self._failure) if self._failure else coroutine.send(outcome)
            for _ in range(MOST_STEPS):
                if type(awaited) is not Together or awaited.steps or awaited.way != "all" or self._fatal:
                    break
                awaited = coroutine.send(())
        except StopIteration as returned:
            self._coroutine, value = None, returned.value
        else:
            return self._begin_awaiting(awaited)
        for name in self._unawaited.values():
            self._stop(_never_awaited(name))
        try:
            return self._finished(value)
        except (BadValue, RunFailure) as error:
            self._stop(Hold(f"{error} {_FIX}"))

    def _begin_awaiting(self, awaited: Any) -> Awaited:
        if type(awaited) not in (Step, Together):
            self._stop(Hold(f"The flow awaits something else than a step{self._line()}. {_ONLY_STEPS} {_FIX}"))
        steps = awaited.steps if type(awaited) is Together else (awaited,)
        if not steps:
            often = f" {MOST_STEPS:,} times in a row" if awaited.way == "all" else ""
            self._stop(Hold(f"`flow.{awaited.way}` was given no steps{often}. {_FIX}"))
        for step in steps:
            if type(step) is not Step:
                if isinstance(step, Coroutine):
                    step.close()  # or Python would warn that it was never awaited
                is_several = type(step) is not Together and isinstance(step, list | tuple | Generator)
                fix = f"Write `flow.{awaited.way}(*steps)`." if is_several else "Make that a flow, and `flow.do` it."
                given = f"`flow.{step.way}`" if type(step) is Together else type(step).__name__
                self._stop(
                    Hold(
                        f"`flow.{awaited.way}` takes only what `flow.do`, `flow.wait` and `flow.sleep` return, not yet "
                        f"awaited, and was given a {given}. {fix} {_FIX}"
                    )
                )
            if step.is_awaited:
                self._stop(Hold(f"The step `{step.request.name}` is awaited twice. Make a new one each time. {_FIX}"))
            step.is_awaited = True
            self._unawaited.pop(ref(step), None)
        for step in self._forgotten:
            self._stop(_never_awaited(self._unawaited[step]))
        self._awaited = awaited
        return Awaited([step.request for step in steps], type(awaited) is Together and awaited.way == "first")

    def _outcome(self, ended: Sequence[FlowStep], decode: Decode) -> Any:
        """Returns what the function's `await` gives, or the StepFailed that it raises."""
        awaited = self._awaited
        assert awaited is not None
        for row in ended:
            self._now = max(self._now, row.ended or 0)
        for row in ended:
            if row.state in (FAILED, CANCELLED):
                job, cancelled = job_name(row.job or 0), row.state == CANCELLED
                return StepFailed(row.name, job, row.error or "", cancelled=cancelled, by_fail=bool(row.by_fail))
        if isinstance(awaited, Step):
            return self._result(awaited, ended[0], decode)
        if awaited.way == "all":
            return tuple(self._result(step, row, decode) for step, row in zip(awaited.steps, ended, strict=True))
        index = next(index for index, row in enumerate(ended) if row.state != DROPPED)
        return index, self._result(awaited.steps[index], ended[index], decode)

    def _result(self, step: Step[Any], row: FlowStep, decode: Decode) -> Any:
        if row.state != DONE:
            return None
        try:
            if row.renames and step.request.read_data:
                return step.load(step.request.read_data(row.result or "", row.renames))
            return step.load(row.result if row.kind == WAIT else decode(row.result))
        except BadValue as error:
            self._stop(Hold(f"What the step `{row.name}` gave no longer fits. {error} Change that back. {_FIX}"))

    def _load(self, workflow: str, result: Value) -> Any:
        return None if result is None else self._bindings.result(workflow, result)  # a skipped run has none

    def _load_each(self, workflow: str, results: Value) -> list[Any]:
        return [self._load(workflow, each) for each in results]

    def _step(self, request: StepRequest, load: Callable[[Value], Any]) -> Step[Any]:
        step: Step[Any] = Step(request, load)
        self._unawaited[ref(step, self._forgotten.append)] = request.name
        return step

    def _refused(self, kind: str, error: Exception) -> Step[Any]:
        """Returns a step that stops the run when it is awaited, so that no `except` sees the error."""
        if not isinstance(error, NotHere | StoreError):
            error = Hold(f"In `flow.{kind}`: {describe(error)[0]} {_FIX}")
        self._fatal = self._fatal or error
        return self._step(StepRequest(kind, kind, {}), lambda _: None)

    def _stop(self, fatal: Exception) -> NoReturn:
        self._fatal = self._fatal or fatal
        raise SetAside

    def _stop_for(self, error: BaseException) -> Exception:
        """Returns what stops the run, where the function has raised this."""
        if isinstance(error, Hold):
            return error
        message, traceback = describe(error)
        if not isinstance(error, Fail | StepFailed):
            if isinstance(error, TypeError) and "Given" in message and "await" in message:
                message += " Write `await flow.do(…)`."
            return FlowBug(f"The flow raised {message} {_FIX}", traceback, raised_of(error))
        for step in self._forgotten:
            return _never_awaited(self._unawaited[step])
        if isinstance(error, StepFailed) and not error.by_fail and error is not self._failure:
            message += " The flow has done other steps since, so a retry will not repeat it. Cancel the run to undo it."
        failure = FunctionFailure(message, traceback, raised_of(error))
        failure.by_fail = error.by_fail
        return failure


def _name(given: str | None, default: str) -> str:
    if given is not None and not (isinstance(given, str) and STR.dump(given)):
        raise BadValue(f'Its `name` is {given!r}. Give it a text, as in "second charge".')
    return given or default


def _end(given: Length | datetime) -> tuple[Any, str]:
    """Returns a wait's length or date, and that as text."""
    if isinstance(given, datetime):
        return (date := DATETIME.dump(given)), iso(date)
    return (length := length_of_time(given)), duration_text(length)


def _checked_data(returns: Any, data: str, renames: str | None) -> str:
    from treadle.python.types.renamed_json import renamed_json

    try:
        return with_new_defaults(returns, renamed_json(returns, data, json.loads(renames)) if renames else data)
    except BadValue:
        raise
    except Exception as error:
        raise BadValue(f"A validator raised {describe(error)[0]}") from None


def _never_awaited(name: str) -> Hold:
    return Hold(f"The flow's step `{name}` was never awaited, so it has not started. Put `await` before it. {_FIX}")
