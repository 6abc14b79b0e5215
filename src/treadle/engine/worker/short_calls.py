"""Makes the call of a job that is nothing but a Python call, while the job stays in short form.

That saves writing a job, a run and a checkpoint, and reading them back: two thirds of the time that such a job takes.
It covers only the case in which `Runner` would do nothing else. For any other, the start is taken and goes that way.
"""

import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from treadle import tracing
from treadle.definition.model import Definition, Function
from treadle.engine.execute.runner import Lease
from treadle.engine.execute.spans import begin_span
from treadle.engine.execute.stored_values import check_stored_values
from treadle.engine.state import prices
from treadle.engine.state.deployment import Deployment, Hold
from treadle.engine.state.redaction import scrub
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import BadValue
from treadle.outside import Call, Caller, Ending, Outcome
from treadle.outside.bodies import Attempt
from treadle.store.codec import sampled
from treadle.store.queue.starts import ONLY_STEP, Start
from treadle.store.trace import Trace
from treadle.values.types import Value


class ShortCalls:
    """Leases starts for one batch."""

    def __init__(self, unit: UnitOfWork, caller: Caller, worker: str, room_ahead: int) -> None:
        self.room_ahead = room_ahead  # how many it may lease beyond the worker's room
        self._unit, self._caller, self._worker = unit, caller, worker
        self._token = secrets.randbits(62)
        self._functions: dict[str, Function | None] = {}  # by version
        self._unsaved: dict[bool, list[Start]] = {False: [], True: []}  # by whether they are safe to repeat

    def lease(self, start: Start, *, is_ahead: bool) -> tuple[Lease, Callable[[], Call]] | None:
        """Returns a claimed start's lease and what prepares its call, if it can stay in short form. `save` follows."""
        tx, deployment = self._unit.tx, self._unit.deployment
        if start.job not in tx.starts.claimed:
            return None
        if start.version not in self._functions:
            self._functions[start.version] = self._function_of(start)
        if (function := self._functions[start.version]) is None or start.due > tx.millis:
            return None
        if is_ahead and not function.safe_to_repeat:  # a crash would leave it in doubt
            return None
        arguments, workflow = tx.codec.decode(start.arguments), deployment.workflow(tx, start.version)
        if deployment.has_changeable_parameters(workflow):
            try:
                check_stored_values(tx, deployment, start.only_run(arguments), workflow)
            except Hold:
                return None
        lease = Lease(start.run, self._token, start.job, start.job, start=start, app=deployment.definition)
        lease.workflow, lease.path, lease.repeatable = workflow, ONLY_STEP, function.safe_to_repeat
        lease.redefined = tx.state.redefined
        if self._unit.is_traced:
            job, run = start.records(arguments)
            lease.span = begin_span(run, job)
            start.traceparent = run.traceparent
        start.begin_call(self._worker, self._token, tx.millis, prices.ACTION, repeatable=function.safe_to_repeat)
        self._unsaved[function.safe_to_repeat].append(start)
        return lease, partial(_prepare, self._caller, deployment.definition, function, arguments, start, lease.span)

    def save(self) -> None:
        for starts in self._unsaved.values():
            if starts:
                self._unit.tx.starts.lease(starts)
                starts.clear()

    def _function_of(self, start: Start) -> Function | None:
        """Returns the start's function, if it is a current call without guards, and this process has its code."""
        workflow = self._unit.deployment.definition.workflows.get(start.workflow)
        if workflow is None or workflow.version != start.version or (function := workflow.function) is None:
            return None
        body = self._caller.bodies.get(function.name)
        is_guarded = workflow.limits or workflow.only_when or workflow.once_per or workflow.budget is not None
        is_plain = function.is_call and not (is_guarded or workflow.count_runs or function.process)
        is_here = is_plain and body and body.signature == function.signature and not body.is_outdated(self._unit)
        return function if is_here else None


def _prepare(
    caller: Caller, definition: Definition, function: Function, arguments: dict[str, Value], start: Start, span: Any
) -> Call:
    attempt = Attempt(start.token, start.only_run(arguments), 1, None)
    if span is None:
        return caller.prepare_function(function, arguments, definition, attempt)
    with tracing.inside(span):
        return caller.prepare_function(function, arguments, definition, attempt)


def is_final(deployment: Deployment, start: Start, outcome: Outcome) -> bool:
    """Returns whether a call has returned no function to go on with, and a result that no deploy has outdated."""
    if outcome.ending is not Ending.ANSWERED or outcome.value.next:
        return False
    if (current := deployment.definition.workflows.get(start.workflow)) is None or current.version != start.version:
        return False
    try:
        if current.returns:
            deployment.values.check(outcome.value.result, current.returns)
    except BadValue:
        return False
    return True


def finish(unit: UnitOfWork, start: Start, outcome: Outcome, seconds: float) -> None:
    """Ends a job that was in short form until its call's final outcome."""
    tx, result, trace = unit.tx, outcome.value.result, Trace()
    trace.add_done(ONLY_STEP, sampled(result), seconds, start.spent or 0)
    if unit.scrubber is not None:
        trace = trace.redacted(partial(scrub, unit.scrubber))
    tx.starts.finish(start, tx.millis, seconds, trace, tx.codec.share(result))
