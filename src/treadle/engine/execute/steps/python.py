"""The `python` step: a function, the emails that it asks for, and the functions that it continues with."""

from base64 import b64decode
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from treadle.definition.model import Action, Definition, Email, Function, Http, Python, Workflow
from treadle.engine.execute import admission, inputs, suspend
from treadle.engine.execute.context import NotHere, RunContext, Suspend, Until
from treadle.engine.execute.flows import segments
from treadle.engine.execute.steps import continuations
from treadle.engine.lifecycle.once_per import earlier_start
from treadle.engine.state.deployment import Hold, check_texts, fit, gone, types_of
from treadle.engine.state.routing import lane_for
from treadle.errors import RunFailure
from treadle.expression.compiler import literal
from treadle.outside import Call
from treadle.outside.bodies import Attempt, continuation_from_json
from treadle.outside.reply import given_result
from treadle.store.records import CallState, Position
from treadle.store.trace import GIVEN, SKIPPED, WENT_ON, Inputs
from treadle.values.continuation import Continuation, NextFunction
from treadle.values.types import TEXT, Value, list_of

MOST_CONTINUATIONS = 100

_ADDRESSES = list_of(TEXT)


def perform(context: RunContext, action: Python) -> Value:
    """Returns the step's result, once nothing is left to do."""
    resumed = context.resumed
    stored = resumed.continuation if resumed and resumed.path == context.path else None
    # The checkpoint's must stay as it is, in case this segment fails.
    left = replace(stored) if stored else _first(context, action)
    try:
        while left.emails or left.next:
            if left.emails:
                with context.entering(context.unit.deployment.definition.workflows.get(left.sender)):
                    suspend.call(context, email_action(left.emails[0]))
                left.emails = left.emails[1:]
            else:
                left = _run_next(context, action, left)
    except Suspend as stop:
        assert stop.position is not None
        stop.position.continuation = left
        raise
    finally:
        if stored:  # only a suspended run changes lanes
            context.is_in_other_lane = _is_in_other_lane(context, context.run.workflow)
    result = left.result
    for name in left.claims:
        continuations.keep_result(context, name, result)
    # The result of a job's first run is kept with the job.
    if context.workflow.once_per and context.workflow.function and context.run.id != context.job.first_run:
        continuations.keep_result(context, context.workflow.name, result)
    return result


def email_action(email: Mapping[str, Value]) -> Email:
    to, cc, bcc, reply_to = (literal(email[key], _ADDRESSES) for key in ("to", "cc", "bcc", "reply_to"))
    html = (email["html"],) if email["html"] else None
    files = tuple(
        literal(each, TEXT) if isinstance(each, str) else (each[0], b64decode(each[1]))
        for each in email.get("attachments", ())
    )
    return Email(to, cc, bcc, reply_to, literal(email["subject"], TEXT), literal(email["body"], TEXT), html, files)


def given_answer(definition: Definition, action: Action, position: Position, data: Any) -> Value:
    """Returns the answer to a run's call, from what a person says that it returned. Raises BadValue."""
    if not isinstance(action, Python):
        return given_result(action, data, definition) if isinstance(action, Http) else None
    left = position.continuation or Continuation()
    if left.emails:
        return None
    _, function = _current(definition, left.next.function if left.next else action.function.name)
    return continuation_from_json(function, data, definition)


def not_here(name: str) -> NotHere:
    return NotHere(
        f"This worker does not have `{name}` as the current app has it. Start a worker with the current code, "
        "and stop the older ones."
    )


def no_longer_a_flow(name: str) -> Hold:
    return Hold(f"`{name}` was a flow when this run began. Make it one again and retry the run, or cancel the run.")


def _first(context: RunContext, action: Python) -> Continuation:
    """Runs the step's own function. Its arguments are not stored, so they are evaluated for each attempt."""
    if context.resumed and suspend.has_ended(context):
        answer: Continuation = suspend.take_answer(context)
        return replace(answer)
    workflow, function = _current(context.unit.deployment.definition, action.function.name)
    arguments = context.values
    if action.arguments is not None:  # as for `use`, a trigger's things keep their fields as they were
        arguments = inputs.passed_on(context, action.arguments)
    if function is not action.function or len(arguments) < len(function.parameters):
        if context.workflow.function is None:  # else no step comes after it
            _check_result(action, function)
        arguments = arguments if workflow.trigger else fit_arguments(arguments, action.function, workflow)
    safe = function.safe_to_repeat if action.safe_to_repeat is None else action.safe_to_repeat
    if action.arguments is None:  # the step of its own workflow, whose keys have been applied
        return _run(context, function, arguments, safe)
    is_attempt = context.resumed is not None and context.resumed.path == context.path and context.resumed.entered
    if not is_attempt and continuations.is_skipped(context, workflow, arguments):
        return Continuation(function.returns and function.returns.empty)
    with context.entering(workflow):
        return _run(context, function, arguments, safe)


def _run_next(context: RunContext, action: Python, left: Continuation) -> Continuation:
    """Runs the function that the last one returned."""
    assert left.next is not None
    if suspend.has_ended(context):
        after: Continuation = suspend.take_answer(context)
    elif left.count >= MOST_CONTINUATIONS:
        raise RunFailure(
            f"A run goes on with at most {MOST_CONTINUATIONS} returned functions, and `{left.next.function}` is "
            "one more. For a loop, use `run.schedule`."
        )
    else:
        after = _enter(context, action, left, left.next)
    return replace(after, count=left.count + 1, claims=left.claims)


def _enter(context: RunContext, action: Python, left: Continuation, step: NextFunction) -> Continuation:
    """Takes a returned function through its guards, noting in `left` how far it has come, and runs it."""
    workflow, function = _current(context.unit.deployment.definition, step.function)
    _check_result(action, function)
    arguments = fit(step.arguments, step.given, workflow)
    if not step.entered:
        context.trace.add(context.path, WENT_ON, f"with {function.name}")
        if continuations.is_skipped(context, workflow, arguments):
            return Continuation()
        left.next = step = replace(step, entered=True)
        context.effects.append(partial(context.unit.take_budget, context.job, workflow))
        # It may have to wait, so what came before it commits first.
        if workflow.limits or workflow.once_per or _is_in_other_lane(context, workflow.name):
            raise Suspend(Until(context.tx.millis), suspend.here(context))
    if workflow.once_per and not step.passed:
        if first := earlier_start(context, workflow, arguments, context.run.due, (context.run.job, context.run.id)):
            result = continuations.result_of_first(context, workflow, arguments, first)
            context.trace.add(context.path, SKIPPED, "once_per")
            context.resumed = None
            return Continuation(result)
        left.claims = tuple(dict.fromkeys((*left.claims, workflow.name)))
    admission.pass_limits(context, workflow, arguments, again=step.passed)
    left.next = replace(step, passed=True)
    with context.entering(workflow):
        return _run(context, function, arguments, function.safe_to_repeat)


def _is_in_other_lane(context: RunContext, workflow: str) -> bool:
    return lane_for(context.unit.deployment, context.run, context.job, workflow) != context.run.lane


def _run(context: RunContext, function: Function, arguments: Mapping[str, Value], safe_to_repeat: bool) -> Continuation:
    body = context.caller.bodies.get(function.name)
    if body is None or body.signature != function.signature:
        raise not_here(function.name)
    if (body.app != (state := context.tx.state).app or state.redefined) and body.is_outdated(context.unit):
        raise not_here(function.name)
    if function.is_flow:
        if context.workflow.name != function.name or len(context.inside) > 1:
            raise Hold(f"`{function.name}` is now a flow, which needs a run of its own. Change it back, and retry.")
        if not (context.resumed and context.resumed.flow) and (filled := body.with_defaults(arguments)):
            # A default such as a new id would otherwise differ on replay.
            arguments = {**arguments, **(filled := context.tx.codec.share(filled))}
            context.run.arguments = {key: filled.get(key, value) for key, value in context.run.arguments.items()}
        begin = partial(body.begin, context.unit.deployment.definition, context.run, arguments)
        return Continuation(segments.perform(context, begin))
    if context.resumed and context.resumed.flow:
        raise no_longer_a_flow(function.name)
    if function.is_call:
        if function.process and context.limiters.processes is None:
            function = replace(function, process=False)
        prepare = partial(_prepare, context, function, arguments)
        raise suspend.suspend_for_call(context, prepare, repeatable=safe_to_repeat, in_process=function.process)
    context.resumed = None
    try:
        left = body.transact(context, arguments)
    except (RunFailure, Hold):
        if given := _given(context, function, arguments):
            context.trace.add_inputs(context.path, GIVEN, given)
        raise
    if left.emails and len(context.inside) > 1:
        left.sender = function.name
    return left


def _prepare(
    context: RunContext, function: Function, arguments: Mapping[str, Value], state: CallState
) -> tuple[Call, Inputs | None]:
    attempt = Attempt(state.token, context.run, state.begun + 1, context.user, state.key)
    call = context.caller.prepare_function(function, arguments, context.unit.deployment.definition, attempt)
    return call, _given(context, function, arguments)


def _given(context: RunContext, function: Function, arguments: Mapping[str, Value]) -> Inputs | None:
    """Returns what the trace keeps of a function's arguments: nothing where they are the run's, which are stored."""
    if arguments is context.values and context.workflow.function:
        return None
    return inputs.of_function(context, function, arguments)


def _current(definition: Definition, name: str) -> tuple[Workflow, Function]:
    workflow = definition.workflows.get(name)
    if workflow is None or workflow.function is None:
        raise gone(name)
    return workflow, workflow.function


def fit_arguments(arguments: Mapping[str, Value], made_for: Function, current: Workflow) -> dict[str, Value]:
    check_texts(made_for.texts, current)
    defaults = {name: parameter.default for name, parameter in made_for.parameters.items()}
    return fit(defaults | {**arguments}, types_of(made_for.parameters, defaults), current)


def _check_result(action: Python, function: Function) -> None:
    """Raises Hold unless the function returns the type that later steps were checked against."""
    wanted = action.function.returns
    if wanted and function.returns and function.returns != wanted:
        raise Hold(
            f"`{function.name}` returns {function.returns}, and the step `python: {action.function.name}` was to "
            f"return {wanted}. Make their annotations agree, and retry the run."
        )
