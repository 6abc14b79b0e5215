"""What becomes of a run when its call ends, or its worker does."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from treadle.definition.model import Retry
from treadle.engine.execute import poison
from treadle.engine.execute.context import CUT_OFF, FAILED
from treadle.engine.execute.limits import service_limiter, shut
from treadle.engine.execute.runner import Lease
from treadle.engine.lifecycle import endings
from treadle.engine.state.deployment import Hold, step_number
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker import alerts
from treadle.engine.worker.bisection import cause_of
from treadle.engine.worker.calls import Ended, back_off
from treadle.outside import Ending, Outcome
from treadle.outside.model import LONGEST_WAIT
from treadle.store.queue.alerts import Alert
from treadle.store.queue.limiters import Limiter
from treadle.store.records import WAITING, Checkpoint, Run, run_name
from treadle.values.dates import MILLISECOND


def record_all(unit: UnitOfWork, ended: Sequence[Ended]) -> None:
    leased = unit.tx.queue.numbered([each.purpose.run for each in ended if isinstance(each.purpose, Lease)])
    for each in ended:
        if isinstance(each.purpose, Alert):
            alerts.record(unit.tx, each.purpose, each.outcome)
            continue
        lease, run = each.purpose, leased.get(each.purpose.run)
        if run and run.lease == lease.token:
            _record(unit, run, each.outcome, each.seconds)
        else:
            for limiter in lease.limiters:  # it is fenced out, so no run's end will open them
                unit.tx.limiters.nudge(limiter, unit.tx.millis)
        if lease.limiters and not each.outcome.overrun:
            unit.tx.limiters.free_place(lease.token)


def not_stored(ended: Ended, error: Exception) -> Ended:
    """Returns what to record in place of an outcome that the database has refused."""
    reason = f"What the call gave cannot be stored: {cause_of(error)}."
    return replace(ended, outcome=replace(ended.outcome, ending=Ending.LOST, value=None, reason=reason, traceback=""))


def _record(unit: UnitOfWork, run: Run, outcome: Outcome, seconds: float) -> None:
    """The run's next steps wait for a turn, like any others."""
    checkpoint, job = run.checkpoint, unit.job(run.job)
    assert checkpoint is not None
    repeatable, checkpoint.repeatable = checkpoint.repeatable, None
    if outcome.reason and (scrubber := unit.scrubber):  # the run may go on, and keep these with no error
        outcome = replace(outcome, reason=scrubber.text(outcome.reason), traceback=scrubber.text(outcome.traceback))
    checkpoint.attempts += 1
    run.deaths = 0
    run.workload += outcome.workload
    run.seconds += seconds
    checkpoint.seconds += seconds
    checkpoint.workload += outcome.workload
    unit.spend(job, run.workflow, outcome.workload)
    if outcome.traceback:
        run.trace += ((checkpoint.path, None, FAILED, f"{outcome.reason}\n{outcome.traceback}"),)
        run.kept = len(run.trace)
    if outcome.ending is Ending.NOT_SET_UP:
        _hold(unit, run, outcome.reason)
    elif outcome.ending in (Ending.IN_DOUBT, Ending.LOST) and not repeatable:
        _hold_in_doubt(unit, run, outcome.reason)
    elif outcome.ending in (Ending.NOT_DONE, Ending.IN_DOUBT):
        _go_again(unit, run, checkpoint, outcome)
    else:
        _answer(unit, run, checkpoint, outcome, None if outcome.ending is Ending.ANSWERED else outcome.reason)
    unit.guard(job)


def take_back(unit: UnitOfWork, run: Run, why: str, *, died: bool) -> None:
    """Ends the lease of a worker that will not report."""
    checkpoint = run.checkpoint or Checkpoint()
    repeatable, checkpoint.repeatable = checkpoint.repeatable, None
    if repeatable is not None:
        run.trace += ((checkpoint.path, None, CUT_OFF, why),)
    elif died:
        run.trace += (("", None, CUT_OFF, "Its worker died."),)
    run.kept = len(run.trace)
    is_poison = died and poison.count_death(run)
    if repeatable is False:
        _hold_in_doubt(unit, run, why)
    elif is_poison:
        endings.hold(unit, run, poison.REASON)
    else:
        unit.move(run, WAITING, run.error)


def _go_again(unit: UnitOfWork, run: Run, checkpoint: Checkpoint, outcome: Outcome) -> None:
    tx = unit.tx
    retry = _retry_of(unit, run, checkpoint)
    told = min(outcome.retry_after or timedelta(), LONGEST_WAIT) // MILLISECOND
    wake = tx.millis + max(told, back_off(retry, checkpoint.attempts))
    if outcome.too_fast and checkpoint.service:
        name = service_limiter(checkpoint.service)
        limiter = tx.limiters.find(name) or Limiter(name, for_calls=True)
        limiter.paused_until = max(limiter.paused_until, tx.millis + told if told else wake)
        shut(tx, limiter)
    if checkpoint.attempts >= retry.attempts:
        tried = f" (after {checkpoint.attempts} attempts)" if checkpoint.attempts > 1 else ""
        _answer(unit, run, checkpoint, outcome, outcome.reason + tried)
    else:
        run.wake = wake
        unit.move(run, WAITING, f"Attempt {checkpoint.attempts} of {retry.attempts}: {outcome.reason}")


def _retry_of(unit: UnitOfWork, run: Run, checkpoint: Checkpoint) -> Retry:
    if checkpoint.retry:
        return Retry(*checkpoint.retry)
    try:
        return unit.deployment.workflow(unit.tx, run.version).retry or Retry()
    except Hold:
        return Retry()


def _answer(unit: UnitOfWork, run: Run, checkpoint: Checkpoint, outcome: Outcome, refusal: str | None) -> None:
    checkpoint.answer = unit.tx.codec.share(outcome.value)
    checkpoint.answered, checkpoint.refusal = refusal is None, refusal
    unit.move(run, WAITING)


def _hold_in_doubt(unit: UnitOfWork, run: Run, why: str) -> None:
    name = run_name(run.id)
    _hold(
        unit,
        run,
        f"{why} The call may have taken effect, and is not safe to repeat. Find out, and then `treadle retry {name}` "
        f"to make it again, or `treadle retry {name} --result JSON` to say what it gave.",
    )


def _hold(unit: UnitOfWork, run: Run, reason: str) -> None:
    assert run.checkpoint is not None
    path = run.checkpoint.stopped_at = run.checkpoint.path
    label = unit.deployment.outline(unit.tx, run.version)["steps"][path]["label"]
    endings.hold(unit, run, f"Step {step_number(path)} ({label}): {reason}")
