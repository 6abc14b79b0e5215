"""Performs a stand-in: it finds out which of the steps that a run ended in need undoing, and adds their undos.

It writes nothing and makes no call.
"""

from treadle.definition import model
from treadle.engine.execute import undos
from treadle.engine.execute.context import RunContext, Suspend
from treadle.engine.lifecycle import undoing
from treadle.engine.state.deployment import Hold, step_number, steps_by_path
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.codec import encode
from treadle.store.records import Answered, Run, run_name
from treadle.store.trace import LOGGED
from treadle.values.doubt import Doubt


def perform(context: RunContext) -> None:
    """Adds the undos. Raises Suspend to hold the run where only a person can tell what its call did."""
    run, checkpoint, position = context.run, context.run.checkpoint, context.run.position
    assert checkpoint and checkpoint.stand_in and position
    context.path, name = position.path, run_name(run.id)
    step = dict(steps_by_path(context.workflow))[position.path]
    whole, answered = checkpoint.stand_in.undo, checkpoint.undo_at
    if position.path in context.skip:
        whole = None
    elif (doubt := position.call.doubt) >= Doubt.OPEN and not isinstance(position.call.status, Answered):
        decides = position.path in answered if isinstance(step.action, model.Email) else answered or whole is not None
        if doubt is Doubt.UNSAFE or (decides and not undos.outcome(step.action, position).has_acted):
            raise _hold(
                run,
                step,
                f"may have taken effect, so the undos wait. Find out, and then `treadle retry {name} --result JSON` to "
                f"say what it returned, or `treadle retry {name} --skip-step` if it did nothing.",
            )
    found, standing = undos.of_stopped(context, answered, checkpoint.stand_in.begun)
    if whole is not None and not standing.is_certain:
        raise _hold(
            run,
            step,
            "succeeded, but whether its workflow would have depends on steps that were not done. Undo it by hand, and "
            f"then `treadle retry {name} --skip-step` goes on with the other undos.",
        )
    for undo in found:
        undoing.add(context.unit, run, undo)
    if whole is not None and standing.is_whole:
        result = encode(context.tx.codec.share(standing.result)) if standing.has_result else None
        context.tx.undos.count_success(checkpoint.stand_in.root, whole, result=result)


def finish(unit: UnitOfWork, run: Run) -> None:
    """Removes a stand-in, which did no work of its own. What a person said of the call goes to the real run."""
    assert run.checkpoint and run.stand_in and run.position
    unit.remove(run)
    if run.trace and (real := unit.tx.history.find(run.stand_in.run)):
        said = "is not to be undone" if run.position.path in run.checkpoint.skip else "is settled"
        real.trace.add("", LOGGED, f"By a retry, step {step_number(run.position.path)} {said}.")
        unit.tx.history.set_trace(real)


def _hold(run: Run, step: model.Step, text: str) -> Suspend:
    assert run.stand_in and run.position
    call = f"The call of {run_name(run.stand_in.run)}"
    return Suspend(Hold(f"Step {step_number(run.position.path)} ({step.label}): {call} {text}"))
