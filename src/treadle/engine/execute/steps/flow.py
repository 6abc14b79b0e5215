"""Goes through a workflow's steps, from the first or from a checkpoint."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from treadle.definition import actions
from treadle.definition.model import Step, Workflow
from treadle.engine.execute import suspend
from treadle.engine.execute.context import (
    CONTINUED,
    PASSED_OVER,
    SKIPPED,
    Break,
    CallFailure,
    FunctionFailure,
    Returned,
    Stretch,
)
from treadle.engine.execute.steps import data, python, schedule
from treadle.engine.execute.steps.python import LOGGED
from treadle.engine.state import prices
from treadle.engine.state.deployment import steps_by_path
from treadle.errors import RunFailure
from treadle.store.codec import sampled
from treadle.values.types import Value

Frames = Sequence[tuple[int, dict[str, Value]]]


def perform(stretch: Stretch, workflow: Workflow, prefix: str = "", frames: Frames = ()) -> Value:
    """Gives what the workflow returns. `stretch.values` holds its arguments."""
    values, steps = stretch.values, workflow.steps
    if frames:
        steps = steps[frames[0][0] :]
    elif workflow.only_when and not workflow.only_when.evaluate(stretch):
        stretch.trace.append((prefix, None, SKIPPED, workflow.only_when.source))
        return None
    try:
        for step in steps:
            stretch.path = prefix + step.key
            if step.continue_on_error:
                values[step.key] = _try_step(stretch, step, frames)
            else:
                values[step.key] = _step(stretch, step, frames)
            frames = ()
    except Returned as returned:
        return returned.value
    except Break as stop:
        stop.checkpoint.frames = ((step.number - 1, values), *stop.checkpoint.frames)
        raise
    return values[step.key] if workflow.function else None


def perform_inline(stretch: Stretch, workflow: Workflow, arguments: dict[str, Value]) -> Value:
    """For a transaction function, which cannot be broken off, and may catch a failure: that undoes it all."""
    steps = [step.action for _, step in steps_by_path(workflow)]
    if any(actions.is_outside(step) or (isinstance(step, actions.Schedule) and step.then) for step in steps):
        raise RunFailure(f"`{workflow.name}` has an outside step or a `then`, so it cannot be used here. Schedule it.")
    if why := workflow.why_not_inside(stretch.inside):
        raise RunFailure(why)
    path, effects, traced, mark = stretch.path, len(stretch.effects), len(stretch.trace), stretch.tx.mark()
    stretch.values = arguments
    try:
        result = perform(stretch, workflow, path)
    except (RunFailure, Break) as stop:
        stretch.tx.undo(mark)
        del stretch.effects[effects:]
        if isinstance(stop, Break):
            raise RunFailure(
                f"`{workflow.name}` came to an outside step or a limit, so it cannot be used here. Schedule it."
            ) from None
        raise
    finally:
        stretch.path = path
        # Its steps are not the version's, so history could not name them.
        stretch.trace[traced:] = [(path, *entry[1:]) for entry in stretch.trace[traced:] if LOGGED in entry[2:3]]
    stretch.tx.keep(mark)
    return result


def _step(stretch: Stretch, step: Step, frames: Frames) -> Value:
    """`frames` is given only to the step that the run stood at."""
    path, action, began, spent = stretch.path, step.action, perf_counter(), stretch.workload
    if stretch.skip and path in stretch.skip:
        stretch.trace.append((path, None, PASSED_OVER, None))
        return _nothing(step)
    if not (frames and stretch.resumed and (len(frames) > 1 or stretch.resumed.entered)):
        if step.only_when and not step.only_when.evaluate(stretch):
            stretch.trace.append((path, None, SKIPPED, step.only_when.source))
            return _nothing(step)
        stretch.workload += prices.ACTION
    else:
        began, spent = began - stretch.resumed.seconds, spent - stretch.resumed.workload - prices.ACTION
    if type(action) is actions.Use:
        result = _use(stretch, action, frames[1:])
    else:
        result = _ACTIONS[type(action)](stretch, action)
    cost = int((perf_counter() - began) * 1e6), int((stretch.workload - spent) * 1e6 + 0.5)
    stretch.trace.append((path, result if type(result) is str else sampled(result), cost))
    return result


def _try_step(stretch: Stretch, step: Step, frames: Frames) -> Value:
    path, values, effects, traced = stretch.path, stretch.values, len(stretch.effects), len(stretch.trace)
    mark = stretch.tx.mark()
    try:
        return _step(stretch, step, frames)
    except RunFailure as failure:
        stretch.tx.undo(mark)
        del stretch.effects[effects:], stretch.trace[traced:]
        stretch.values = values
        left = failure.value if isinstance(failure, CallFailure) and stretch.path == path else None
        result = _nothing(step) if left is None else left
        why = f"{failure}\n{failure.traceback}" if isinstance(failure, FunctionFailure) else str(failure)
        stretch.trace.append((path, sampled(result), CONTINUED, why))
        stretch.effects.append(partial(stretch.ledger.count_failed_step, stretch.run))
        return result
    finally:
        stretch.tx.keep(mark)


def _nothing(step: Step) -> Value:
    return step.result and step.result.empty


def _use(stretch: Stretch, use: actions.Use, frames: Frames) -> Value:
    outer = stretch.values
    given = frames[0][1] if frames else {name: value.evaluate(stretch) for name, value in use.arguments.items()}
    stretch.values = {name: parameter.default for name, parameter in use.workflow.parameters.items()} | given
    inside, stretch.inside = stretch.inside, (*stretch.inside, use.workflow)
    try:
        result = perform(stretch, use.workflow, stretch.path, frames)
    finally:
        stretch.inside = inside
    stretch.values = outer
    return result


def _let(stretch: Stretch, let: actions.Let) -> Value:
    return let.value.evaluate(stretch)


def _return(stretch: Stretch, action: actions.Return | actions.Stop) -> Value:
    result = None
    if isinstance(action, actions.Return):
        result = {name: value.evaluate(stretch) for name, value in action.values.items()}
    stretch.trace.append((stretch.path, sampled(result)))
    raise Returned(result)


def _fail(stretch: Stretch, fail: actions.Fail) -> Value:
    raise RunFailure(fail.message.evaluate(stretch) or "It failed without a message.")


_ACTIONS: dict[type, Callable[[Stretch, Any], Value]] = {
    actions.Create: data.create,
    actions.Change: data.change,
    actions.Delete: data.delete,
    actions.Copy: data.copy,
    actions.Let: _let,
    actions.Schedule: schedule.schedule,
    actions.Cancel: schedule.cancel,
    actions.CancelKey: schedule.cancel_key,
    actions.Recur: schedule.recur,
    actions.Return: _return,
    actions.Stop: _return,
    actions.Fail: _fail,
    actions.Email: suspend.call,
    actions.Http: suspend.call,
    actions.Python: python.perform,
}
