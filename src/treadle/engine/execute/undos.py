"""Evaluates the `undo` of a step: as it ends, or from the checkpoint if the run has stopped in it.

Each suspension inside such a step keeps the data that its undo reads. So a refund sees the order as its charge did,
however late it is worked out. Of the steps that the run has yet to do, only `let`, `fail` and `return` are evaluated.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from treadle.definition import model
from treadle.definition.model import Step, Workflow
from treadle.engine.execute.context import RunContext
from treadle.engine.execute.steps import data
from treadle.engine.lifecycle.request import without_snapshots
from treadle.engine.lifecycle.undoing import Undo, is_partly_done, open_steps
from treadle.engine.state.deployment import step_number, steps_by_path, types_of
from treadle.engine.state.kept_reads import KeptReads
from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.expression.model import Expression, Scope
from treadle.store.records import Answered, Position, PythonOrigin, Wait, run_name
from treadle.store.trace import DONE, WENT_ON
from treadle.values.types import Value

_UNKNOWN = object()  # the result of a step that was not performed to its end


class _Level(NamedTuple):
    """A step that the run is suspended in, with the values of its workflow and the steps after it."""

    workflow: Workflow
    step: Step
    path: str
    values: dict[str, Value]

    @property
    def later(self) -> tuple[Step, ...]:
        return self.workflow.steps[self.step.number :]


@dataclass(slots=True)
class Standing:
    """How far a step or a workflow had come when its run stopped."""

    result: Value  # as far as the steps that were done give it
    has_acted: bool  # its last call has succeeded, and no `undo` inside it takes that back
    is_whole: bool  # it would have ended well, with no further call or wait
    lacks_call: bool  # one of its calls was not made, or did not succeed
    is_certain: bool = True  # none of this depends on a step that was not performed

    @property
    def has_result(self) -> bool:
        return not _has_unknown(self.result)


class _NotKnown(Exception):
    """An expression has read what a step that was not performed would have given."""


class _Partial(dict[str, Value]):
    """Values or fields, some of which are _UNKNOWN. To read one of those raises _NotKnown."""

    def __getitem__(self, name: str) -> Value:
        return self.get(name)

    def get(self, name: str, default: Value = None) -> Value:
        if (value := super().get(name, default)) is _UNKNOWN:
            raise _NotKnown
        return value


def of_ended(context: RunContext, undo: model.Undo, *, was_suspended: bool) -> Undo | None:
    """Evaluates the `undo` of the step that has just ended. Returns None if its condition is no."""
    position = context.run.position if was_suspended else None
    reader = _kept_reads(context) if position and _has_only_answered(context, position) else context
    try:
        if undo.only_when and not undo.only_when.evaluate(reader):
            return None
        arguments = data.evaluate(reader, undo.arguments)
    except RunFailure as failure:
        raise RunFailure(f"In its `undo`: {failure}") from None
    lasts = position is not None and (
        not isinstance(position.call.status, Wait) or is_partly_done(context.workflow, context.run, context.path)
    )
    return _undo(undo, arguments)._replace(outlasts_rollback=lasts)


def of_failed(context: RunContext, path: str, *, by_fail: bool) -> list[Undo]:
    """Returns the undos for what was committed of the step that the run was suspended in, which has now failed."""
    inside = [each for each in open_steps(context.run) if f"{each}#".startswith(f"{path}#")]
    begun = [each for each in inside if is_partly_done(context.workflow, context.run, each)]
    return of_stopped(context, () if by_fail else inside, begun)[0]


def of_stopped(context: RunContext, answered: Collection[str], begun: Collection[str]) -> tuple[list[Undo], Standing]:
    """Returns the undos of steps that the run is suspended in, innermost first, and how far its workflow had come.

    The steps in `answered` are undone if the call that it stands at has succeeded, and those in `begun` in any case.
    """
    assert context.run.position
    levels, reader, undos = _levels(context), _kept_reads(context), []
    standing = outcome(levels[0].step.action, context.run.position)
    for level in levels:
        reader.values = _Partial(level.values | {level.step.key: standing.result})
        if level.step.undo:
            by_call = level.path in answered and (standing.has_acted or (standing.is_whole and level is not levels[0]))
            standing.lacks_call |= level.path not in answered and _is_call(levels[0].step.action)
            if (by_call or level.path in begun) and (undo := _of_level(context, reader, level, standing)):
                undos.append(undo)
            standing.has_acted = False
        if not level.workflow.function:
            standing.result = _go_through(reader, level.later, standing)
    return undos, standing


def keep_reads(context: RunContext) -> None:
    """Adds to the checkpoint the data that its steps' undos read. Results that are still to come count as empty."""
    checkpoint, position, definition = context.run.checkpoint, context.run.position, context.unit.deployment.definition
    assert checkpoint and position
    levels, reader, scope = _levels(context), _kept_reads(context), Scope(definition.schema, zone=context.workflow.zone)
    result, left = outcome(levels[0].step.action, position).result, set(checkpoint.undo_at)
    for level in levels:
        reader.values = {step.key: _empty(step) for step in level.workflow.steps} | level.values
        if result is not _UNKNOWN and result is not None:
            reader.values[level.step.key] = result
        if undo := level.step.undo:
            for expression in filter(None, (undo.only_when, *undo.arguments.values())):
                reader.read_for(expression, scope)
        left.discard(level.path)
        if not left:
            break
        result = result if level.workflow.function else _read_for_result(reader, level.later, scope)
    checkpoint.undo_reads = context.tx.codec.share(reader.kept)


def outcome(action: model.Action, position: Position) -> Standing:
    """Returns what has come of the step that a run stands at. An email that was not sent keeps nothing from ending."""
    status, left = position.call.status, position.left
    if not isinstance(action, model.Python):
        if isinstance(status, Answered):
            return Standing(status.value, True, True, False)
    elif left and (not left.next or action.function.is_call or left is not position.continuation):
        return Standing(_UNKNOWN if left.next else left.result, True, True, False)
    return Standing(_UNKNOWN, False, isinstance(action, model.Email), _is_call(action))


def _levels(context: RunContext) -> list[_Level]:
    """Returns the steps that the run is suspended in, innermost first."""
    assert context.run.position
    workflow, path, levels = context.workflow, "", []
    for place, values in context.run.position.frames:
        step = workflow.steps[place]
        levels.append(_Level(workflow, step, path + step.key, values if path else values | context.run.arguments))
        path += step.key
        if isinstance(step.action, model.Use):
            workflow = step.action.workflow
    return levels[::-1]


def _kept_reads(context: RunContext) -> KeptReads:
    assert context.run.checkpoint
    return KeptReads(context, dict(context.run.checkpoint.undo_reads or ()))


def _has_only_answered(context: RunContext, position: Position) -> bool:
    """Returns whether this segment has so far only taken a call's answer, and so has written nothing."""
    steps = dict(steps_by_path(context.workflow))
    return position.has_outcome and not any(
        entry.outcome == WENT_ON
        or (entry.outcome == DONE and entry.path != position.path and model.acts(steps[entry.path].action))
        for entry in context.trace.entries(context.run.kept)
    )


def _undo(undo: model.Undo, arguments: dict[str, Value], hold: str | None = None) -> Undo:
    origin = PythonOrigin(without_snapshots(arguments), types_of(undo.parameters, arguments), {})
    return Undo(undo.workflow, origin, outlasts_rollback=True, hold=hold)


def _of_level(context: RunContext, reader: Reader, level: _Level, standing: Standing) -> Undo | None:
    """Evaluates the undo of a step that did not end. It is held where only a person can tell whether it is right."""
    undo, run = level.step.undo, context.run
    assert undo is not None
    is_due = _value(reader, undo.only_when) if undo.only_when else True
    if is_due is _UNKNOWN and undo.only_when and not standing.is_whole:
        with reader.seeing(level.values | {level.step.key: _empty(level.step)}, reader.scheduled):
            is_due = _value(reader, undo.only_when)
    if not is_due:
        return None
    arguments = {name: _value(reader, each) for name, each in undo.arguments.items()}
    known = {name: value for name, value in arguments.items() if not _has_unknown(value)}
    stopped = run_name(run.stand_in.run if run.stand_in else run.id)
    step = f"Step {step_number(level.path)} ({level.step.label}) of {stopped} was stopped part way"
    if missing := [name for name in arguments if name not in known]:
        problem = f"and its undo's `{missing[0]}` cannot be worked out from the steps that were done. Undo it by hand"
        return _undo(undo, known, f"{step}, {problem}, and then cancel this run to go on with the other undos.")
    may_be_for_call = standing.lacks_call and _may_call(context.unit.deployment.definition.workflows.get(undo.workflow))
    if is_due is _UNKNOWN or may_be_for_call or not standing.is_certain:
        fix = f"Look at {stopped}, and then retry this run to do it, or cancel it to go on without."
        return _undo(undo, known, f"{step}, so this undo may take back what was never done. {fix}")
    return _undo(undo, known)


def _go_through(reader: Reader, steps: tuple[Step, ...], standing: Standing) -> Value:
    """Returns what a workflow's last steps would return if none did any work, and notes what is missing."""
    is_open = standing.is_whole  # it has come to no further call or wait
    for step in steps:
        action, result = step.action, _UNKNOWN
        is_taken = _value(reader, step.only_when) if step.only_when else True
        if not is_taken:
            result = _empty(step)
        elif isinstance(action, model.Let):
            result = _value(reader, action.value) if is_taken is not _UNKNOWN else _UNKNOWN
        elif isinstance(action, model.Return | model.Stop):
            if is_taken is _UNKNOWN:
                standing.is_certain &= not is_open or step is steps[-1]
                standing.lacks_call |= _has_call(steps[steps.index(step) :])
                return _UNKNOWN
            given = action.values if isinstance(action, model.Return) else {}
            fields = {name: _value(reader, each) for name, each in given.items()}
            return _Partial(fields) if _has_unknown(fields) else fields or None
        elif isinstance(action, model.Fail) and is_open and not step.continue_on_error:
            if is_taken is _UNKNOWN:
                standing.is_certain = False
            else:  # the workflow itself says that its call did not succeed
                standing.has_acted, standing.is_whole, standing.lacks_call, is_open = False, False, True, False
        elif any(map(model.waits_for_answer, _actions([step]))):
            standing.is_certain &= not is_open or is_taken is not _UNKNOWN
            standing.lacks_call |= _has_call([step])
            standing.is_whole = is_open = False
        reader.values[step.key] = result
    return None


def _read_for_result(reader: KeptReads, steps: tuple[Step, ...], scope: Scope) -> Value:
    """Reads all that `_go_through` may, and returns what it likely will."""
    returned = []
    for step in steps:
        is_taken = step.only_when is None or reader.read_for(step.only_when, scope)
        if isinstance(step.action, model.Let):
            reader.values[step.key] = reader.read_for(step.action.value, scope)
        elif isinstance(step.action, model.Return):
            fields = {name: reader.read_for(each, scope) for name, each in step.action.values.items()}
            returned += [fields] if is_taken else []
    return returned[0] if returned else None


def _is_call(action: model.Action) -> bool:
    return model.waits_for_answer(action) and not isinstance(action, model.Wait)


def _actions(steps: Sequence[Step]) -> Iterator[model.Action]:
    for step in steps:
        yield from _actions(step.action.workflow.steps) if isinstance(step.action, model.Use) else [step.action]


def _has_call(steps: Sequence[Step]) -> bool:
    return any(map(_is_call, _actions(steps)))


def _may_call(workflow: Workflow | None) -> bool:
    return workflow is None or workflow.is_flow or bool(workflow.schedules) or _has_call(workflow.steps)


def _empty(step: Step) -> Value:
    return step.result and step.result.empty


def _value(reader: Reader, expression: Expression) -> Value:
    with suppress(_NotKnown, RunFailure):
        return expression.evaluate(reader)
    return _UNKNOWN


def _has_unknown(value: Value) -> bool:
    if isinstance(value, dict | tuple):
        return any(map(_has_unknown, value.values() if isinstance(value, dict) else value))
    return value is _UNKNOWN
