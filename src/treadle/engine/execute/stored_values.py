"""Holds a run whose stored arguments or results no longer fit the shapes and options of the current app."""

from collections.abc import Iterator, Mapping
from itertools import chain

from treadle.definition.model import Python, Schedule, Use, Workflow
from treadle.engine.state.deployment import Deployment, Hold, check_texts, fit, gone, steps_by_path
from treadle.errors import BadValue
from treadle.store import Transaction
from treadle.store.records import Answered, Position, PythonOrigin, Refused, Run, Then, ThenOrigin
from treadle.values.fitting import can_change
from treadle.values.types import Value, ValueType, list_of

Stored = Iterator[tuple[str, Value, ValueType]]  # how a message names each value, the value, and the current type


def check_stored_values(tx: Transaction, deployment: Deployment, run: Run, workflow: Workflow) -> None:
    """Raises Hold, naming the field and the fix. Without this a renamed field would read as empty."""
    checkpoint = run.checkpoint
    if checkpoint and isinstance(checkpoint.stage, ThenOrigin):
        stored = _of_then(tx, deployment, checkpoint.stage, workflow)
    elif checkpoint and isinstance(checkpoint.stage, Position):
        stored = _of_position(deployment, run, checkpoint.stage, workflow)
    else:
        stored = chain(_arguments(workflow, run.arguments), _items(run, workflow))
    try:
        check_next_function(deployment, run)
        _check(deployment, stored)
    except Hold:
        if checkpoint and checkpoint.answered:
            checkpoint.stopped_at = checkpoint.path  # so that `retry --result` can replace the answer
        raise


def check_next_function(deployment: Deployment, run: Run) -> None:
    """Raises Hold where a returned function or a `then` no longer takes the arguments that Python gave it."""
    stage = run.checkpoint and run.checkpoint.stage
    texts: Mapping[str, str] | None
    given: Mapping[str, str]
    if isinstance(stage, PythonOrigin):
        name, given, texts = run.workflow, stage.given, stage.texts
    elif isinstance(stage, Position) and (left := stage.left) and left.next:
        name, given, texts = left.next.function, left.next.given, left.next.texts
    else:
        return
    if current := deployment.definition.workflows.get(name):
        fit({}, given, current)
        check_texts(texts or {}, current)


def check_undo(deployment: Deployment, undo: Then) -> None:
    """Raises the Hold that an undo would meet if it ran now."""
    assert isinstance(undo.origin, PythonOrigin)
    if (current := deployment.definition.workflows.get(undo.workflow)) is None:
        raise gone(undo.workflow)
    fit({}, undo.origin.given, current)
    check_texts(undo.origin.texts or {}, current)
    _check(deployment, _arguments(current, undo.origin.arguments))


def _check(deployment: Deployment, stored: Stored) -> None:
    for name, value, type_ in stored:
        try:
            deployment.values.check(value, type_)
        except BadValue as error:
            raise Hold(f"{name} no longer fits: {error} Then retry the run, or else cancel it.") from None


def _arguments(workflow: Workflow, arguments: Mapping[str, Value]) -> Stored:
    for name, each in workflow.parameters.items():
        if name in arguments and can_change(each.type):
            yield f"The argument `{name}` of `{workflow.name}`", arguments[name], each.type


def _items(run: Run, workflow: Workflow) -> Stored:
    """Yields the lists of runs that have not been told apart yet."""
    if (fan_out := run.fan_out) and run.item is not None:
        for key, items in fan_out.each.items():
            size = fan_out.batch if key in fan_out.batched else 1
            for name, left, type_ in _arguments(workflow, {key: items[run.item * size :][: run.count * size]}):
                yield name, left, type_ if key in fan_out.batched else list_of(type_)


def _results(workflow: Workflow, values: Mapping[str, Value]) -> Stored:
    for step in workflow.steps:
        if step.result and step.key in values and (can_change(step.result) or isinstance(step.action, Python)):
            yield f"The result of step {step.number} of `{workflow.name}`", values[step.key], step.result


def _of_then(tx: Transaction, deployment: Deployment, origin: ThenOrigin, then: Workflow) -> Stored:
    if isinstance(origin, PythonOrigin):
        yield from _arguments(deployment.definition.workflows.get(then.name, then), origin.arguments)
        return
    workflow = deployment.workflow(tx, origin.version)
    outer = dict(steps_by_path(workflow)).get(origin.path.rpartition("#")[0])
    if outer and isinstance(outer.action, Use):
        workflow = outer.action.workflow
    step = dict(steps_by_path(workflow))["#" + origin.path.rpartition("#")[2]].action
    assert isinstance(step, Schedule) and step.then is not None
    read = {key: origin.values.get(key) for each in step.then.arguments.values() for key in each.reads}
    yield from _arguments(workflow, read)
    yield from _results(workflow, read)


def _of_position(deployment: Deployment, run: Run, position: Position, workflow: Workflow) -> Stored:
    for depth, (place, stored) in enumerate(position.frames):
        values, step = stored if depth else stored | run.arguments, workflow.steps[place]
        if workflow.function is None:
            yield from _arguments(workflow, values)
            yield from _results(workflow, values)
        if not isinstance(step.action, Use):
            break
        workflow = step.action.workflow
    result, status, left = step.result, position.call.status, position.left
    if not isinstance(step.action, Python):
        if result and can_change(result) and isinstance(status, Answered | Refused):
            yield f"The reply to step {step.number} of `{workflow.name}`", status.value, result
        return
    workflows, name = deployment.definition.workflows, step.action.function.name
    if left is None:
        if workflow.function and not isinstance(status, Refused):  # it has yet to take its arguments
            yield from _arguments(workflow, values)
    elif left.next and left.next.function in workflows:
        yield from _arguments(workflows[left.next.function], left.next.arguments)
    elif result := workflows[name].returns if workflow.function and not depth and name in workflows else result:
        yield f"The result of `{name}`", left.result, result
