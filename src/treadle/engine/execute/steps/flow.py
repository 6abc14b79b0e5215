"""Goes through a workflow's steps, from the first or from a checkpoint."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from treadle.causes import cause_of_message
from treadle.definition import model
from treadle.definition.lanes import split_lane
from treadle.definition.model import Step, Workflow
from treadle.engine.execute import inputs, suspend, undos
from treadle.engine.execute.context import CallFailure, FunctionFailure, Returned, RunContext, Suspend
from treadle.engine.execute.steps import data, python, replies, schedule, signals
from treadle.engine.execute.steps.conditions import skips
from treadle.engine.lifecycle.undoing import lasting_undos
from treadle.engine.state import prices
from treadle.engine.state.deployment import Hold, steps_by_path
from treadle.errors import RunFailure
from treadle.store.codec import sampled
from treadle.store.records import Frame
from treadle.store.trace import CONTINUED, DONE, FAILED, LOGGED, PASSED_OVER
from treadle.values.convert import with_empty_text
from treadle.values.types import Value

Frames = Sequence[Frame]


def perform(context: RunContext, workflow: Workflow, prefix: str = "", frames: Frames = ()) -> Value:
    """Returns what the workflow returns. `context.values` holds its arguments."""
    values, steps = context.values, workflow.steps
    if frames:
        steps = steps[frames[0].place :]
    elif workflow.only_when and skips(context, prefix, workflow.only_when):
        return None
    try:
        for step in steps:
            context.path = prefix + step.key
            if context.around_step:
                own = partial(_try_step if step.continue_on_error else _step, context, step, frames)
                values[step.key] = context.around_step(context, step, own, bool(frames))
            elif step.continue_on_error:
                values[step.key] = _try_step(context, step, frames)
            else:
                values[step.key] = _step(context, step, frames)
            if step.undo and context.trace.has_just_done(prefix + step.key):
                context.path = prefix + step.key
                if undo := undos.of_ended(context, step.undo, was_suspended=bool(frames)):
                    context.effects.append(undo)
            frames = ()
    except Returned as returned:
        return returned.value
    except Suspend as stop:
        assert stop.position is not None
        stop.position.frames = (Frame(step.number - 1, values), *stop.position.frames)
        if step.undo:
            stop.undo_at += (prefix + step.key,)
        raise
    return values[step.key] if workflow.function else None


def perform_inline(context: RunContext, workflow: Workflow, arguments: dict[str, Value]) -> Value:
    """Performs a workflow inside a transaction function, which cannot suspend. A failure undoes it all."""
    steps = [step.action for _, step in steps_by_path(workflow)]
    if any(model.is_outside(step) or (isinstance(step, model.Schedule) and step.then) for step in steps):
        raise RunFailure(f"`{workflow.name}` has an outside step or a `then`, so it cannot be used here. Schedule it.")
    if any(isinstance(step, model.Wait) for step in steps):
        raise RunFailure(f"`{workflow.name}` has a `wait`, and a transaction function cannot wait. Schedule it.")
    if why := workflow.why_not_inside(context.inside, split_lane(context.run.lane)[0]):
        raise RunFailure(why)
    path, effects, traced, mark = context.path, len(context.effects), len(context.trace), context.tx.savepoint()
    context.values = arguments
    try:
        result = perform(context, workflow, path)
    except (RunFailure, Suspend) as stop:
        context.tx.rollback_to(mark)
        del context.effects[effects:]
        if isinstance(stop, Suspend):
            raise RunFailure(
                f"`{workflow.name}` came to an outside step or a limit, so it cannot be used here. Schedule it."
            ) from None
        raise
    finally:
        context.path = path
        lines = [entry.note for entry in context.trace.entries(traced) if entry.outcome == LOGGED]
        del context.trace[traced:]  # its steps are not the version's, so history could not name them
        for line in lines:
            context.trace.add(path, LOGGED, line)
    context.tx.release(mark)
    return result


def _step(context: RunContext, step: Step, frames: Frames) -> Value:
    """Performs and traces one step. `frames` is given only to the step that the run was suspended at."""
    path, action, began, spent = context.path, step.action, perf_counter(), context.workload
    if context.is_in_other_lane:
        raise suspend.before_step(context)
    if context.skip and path in context.skip:
        context.trace.add(path, PASSED_OVER)
        return _nothing(step)
    if not (frames and context.resumed and (len(frames) > 1 or context.resumed.entered)):
        if step.only_when and skips(context, path, step.only_when):
            return _nothing(step)
        context.workload += prices.ACTION
    else:
        began, spent = began - context.resumed.seconds, spent - context.resumed.workload - prices.ACTION
    try:
        if type(action) is model.Use:
            result = _use(context, action, frames[1:])
        else:
            result = _ACTIONS[type(action)](context, action)
    except (RunFailure, Hold) as stop:
        if context.path == path and not isinstance(stop, CallFailure):  # a call's inputs were recorded as it went out
            inputs.record_stop(context, action)
        raise
    context.trace.add_done(path, sampled(result), perf_counter() - began, context.workload - spent)
    return result


def _try_step(context: RunContext, step: Step, frames: Frames) -> Value:
    path, values, effects, traced = context.path, context.values, len(context.effects), len(context.trace)
    mark = context.tx.savepoint()
    try:
        result = _step(context, step, frames)
    except RunFailure as failure:
        context.tx.rollback_to(mark)
        context.effects[effects:] = lasting_undos(context.effects[effects:])
        context.trace.mark_rolled_back(traced)
        context.values = values
        if frames and context.run.checkpoint and context.run.checkpoint.undo_at:
            context.effects += undos.of_failed(context, path, by_fail=failure.by_fail)
        left = failure.value if isinstance(failure, CallFailure) and context.path == path else None
        result = _nothing(step) if left is None else left
        why = f"{failure}\n{failure.traceback}" if isinstance(failure, FunctionFailure) else str(failure)
        if context.path != path:  # a step of the workflow that this one uses
            context.trace.add(context.path, FAILED)
        context.trace.add(path, CONTINUED, why, sampled(result))
        context.effects.append(partial(context.unit.count_failed_step, context.run, path, str(failure)))
    context.tx.release(mark)  # after any other exception, the run's own savepoint closes it
    return result


def _nothing(step: Step) -> Value:
    return step.result and step.result.empty


def _use(context: RunContext, use: model.Use, frames: Frames) -> Value:
    outer = context.values
    given = frames[0].values if frames else inputs.passed_on(context, use.arguments)
    context.values = {name: parameter.default for name, parameter in use.workflow.parameters.items()} | given
    with context.entering(use.workflow):
        result = perform(context, use.workflow, context.path, frames)
    context.values = outer
    return result


def _return(context: RunContext, action: model.Return | model.Stop) -> Value:
    result = data.evaluate(context, action.values) if isinstance(action, model.Return) else None
    context.trace.add(context.path, DONE, result=sampled(result))
    raise Returned(result)


def outgoing(context: RunContext, result: Value) -> Value:
    """Returns a run's result as it leaves the engine. Only the step that returned it knows which empties are text."""
    if result is None or context.workflow.function:
        return result
    action = context.workflow.steps[int(context.path[1:]) - 1].action
    assert isinstance(action, model.Return)
    schema = context.unit.deployment.definition.schema
    return {name: with_empty_text(result[name], each.type, schema) for name, each in action.values.items()}


def _fail(context: RunContext, fail: model.Fail) -> Value:
    message = fail.message.evaluate(context) or "It failed without a message."
    written = [term.detail for term in fail.message.term.walk() if term.op == "literal"]
    failure = RunFailure(message).with_cause(cause_of_message(message, written, context.values))
    failure.by_fail = True
    raise failure


_ACTIONS: dict[type, Callable[[RunContext, Any], Value]] = {
    **data.ACTIONS,
    model.Schedule: schedule.schedule,
    model.Cancel: schedule.cancel,
    model.CancelKey: schedule.cancel_key,
    model.Recur: schedule.recur,
    model.Wait: signals.wait,
    model.Signal: signals.signal,
    model.Reply: replies.reply,
    model.Return: _return,
    model.Stop: _return,
    model.Fail: _fail,
    model.Email: suspend.call,
    model.Http: suspend.call,
    model.Python: python.perform,
}
