"""Records the outcomes of calls, and takes back the runs of workers that will not report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from time import time_ns

from treadle import tracing
from treadle.definition.model import Retry
from treadle.engine.deploy.earlier_apps import renamed_in_flight
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.execute import poison
from treadle.engine.execute.limits import limiter_of_function, pause, service_limiter
from treadle.engine.execute.runner import Lease
from treadle.engine.lifecycle import endings
from treadle.engine.state.deployment import Hold, step_number
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker import alerts, long_calls, short_calls
from treadle.engine.worker.bisection import reason_of
from treadle.engine.worker.calls import Ended, back_off
from treadle.outside import Ending, Outcome
from treadle.outside.model import LONGEST_WAIT
from treadle.store.locks import LIMITERS, OutcomesOf
from treadle.store.queue.alerts import Alert
from treadle.store.records import WAITING, Answered, CallState, Refused, Run, run_name
from treadle.store.trace import CUT_OFF, FAILED, SENT
from treadle.values.continuation import Continuation
from treadle.values.dates import MILLISECOND
from treadle.values.doubt import Doubt

_IN_DOUBT = (Ending.IN_DOUBT, Ending.LOST)

_Renamed = dict[tuple[str, int | None], RenamedRuns | None]  # by the app that calls went out with


def record_all(
    unit: UnitOfWork, ended: Sequence[Ended], *, may_finish: bool, claims: int
) -> Iterator[tuple[Lease, Run]]:
    """Records outcomes. Yields each run that has its answer and has not ended, for the caller to perform or save.

    `claims` is how many starts the batch may go on to claim.
    """
    for each in ended:
        if isinstance(each.purpose, Lease) and each.purpose.span:
            _end_span(unit, each.purpose, each.outcome)
    ended, leased = _take_starts(unit, ended, may_finish=may_finish, claims=claims)
    leases = [each.purpose for each in ended if isinstance(each.purpose, Lease) and each.purpose.run not in leased]
    unit.tx.locks.jobs({lease.root for lease in leases})
    if any(lease.limiters or (lease.slot and lease.slot.limiters) for lease in leases):
        unit.tx.locks.acquire(LIMITERS, later=True)  # which would else take a round trip of its own
    unit.read_jobs({lease.job for lease in leases})
    leased |= unit.tx.queue.numbered([lease.run for lease in leases])
    cancelled = unit.tx.history.cancelled_among([lease.run for lease in leases if lease.run not in leased])
    renamed: _Renamed = {}
    for each in ended:
        if isinstance(each.purpose, Alert):
            alerts.record(unit.tx, each.purpose, each.outcome)
            continue
        lease, run = each.purpose, leased.get(each.purpose.run)
        outcome = _with_new_names(unit, lease, each.outcome, renamed)
        if run and run.lease == lease.token:
            unit.tx.locks.doing = OutcomesOf(run.root)  # a hold fires triggers, which read things
            if each.progress:
                long_calls.set_progress(unit, run, each.progress)
            _record(unit, run, outcome, each.seconds)
        else:
            stopped = cancelled.get(lease.run)
            if stopped and (undo_job := long_calls.keep_cancelled(unit, stopped, lease, outcome)):
                _pass_to_stand_in(unit, undo_job, lease, outcome)
            # It is fenced out, so no run's end will open its limiters. They may have been renamed since.
            for limiter in unit.tx.limiters.of_call(lease.token) if lease.limiters else ():
                unit.tx.limiters.recheck(limiter)
        if lease.limiters and not each.overruns:
            unit.tx.limiters.free_places(lease.token, lease.limiters)
        if unit.ready:
            yield lease, unit.ready.pop()


def _pass_to_stand_in(unit: UnitOfWork, undo_job: int, lease: Lease, outcome: Outcome) -> None:
    """Records the outcome of a cancelled run's call, which its undos wait for."""
    if (run := unit.tx.queue.with_lease(undo_job, lease.token)) and run.position:
        run.end_attempt(_doubt_of(outcome))
        if outcome.ending is Ending.ANSWERED:
            run.position.call.status = Answered(unit.tx.codec.share(outcome.value))
        unit.move(run, WAITING)


def _with_new_names(unit: UnitOfWork, lease: Lease, outcome: Outcome, known: _Renamed) -> Outcome:
    """Gives the current names to what a call has returned."""
    if lease.app is None:
        return outcome
    if (key := (lease.app.digest, lease.redefined)) not in known:
        known[key] = renamed_in_flight(unit.tx, lease.app, lease.redefined, unit.deployment.definition)
    if (renamed := known[key]) is None:
        return outcome
    if isinstance(outcome.value, Continuation) and (old := renamed.in_json(outcome.value)):
        reason = f"What the call returned has `{old}` in JSON text, which cannot follow the rename made meanwhile."
        return replace(outcome, ending=Ending.LOST, value=None, reason=reason)
    return replace(outcome, value=renamed.answer(outcome.value, lease.workflow, lease.path))


def _doubt_of(outcome: Outcome) -> Doubt:
    return Doubt.OPEN if outcome.ending in _IN_DOUBT else outcome.doubt


def _end_span(unit: UnitOfWork, lease: Lease, outcome: Outcome) -> None:
    if outcome.ending not in (Ending.ANSWERED, Ending.NOT_SENT):
        kind = outcome.raised.chain[0].name if outcome.raised else outcome.ending.name.lower()
        tracing.mark_failed(lease.span, kind, unit.scrubber.text(outcome.reason) if unit.scrubber else outcome.reason)
    unit.ended_spans.append((lease.span, time_ns()))


def _take_starts(
    unit: UnitOfWork, ended: Sequence[Ended], *, may_finish: bool, claims: int
) -> tuple[list[Ended], dict[int, Run]]:
    """Ends the jobs in short form that can be. Returns the other outcomes, and by id the runs made of other starts."""
    starts = [each.purpose.start if isinstance(each.purpose, Lease) else None for each in ended]
    if not any(starts):
        return list(ended), {}
    taken, others, runs = unit.tx.starts.take_leased(list(filter(None, starts)), claims), [], {}
    for each, start in zip(ended, starts, strict=True):
        if start and (start.job, start.lease) in taken:
            if may_finish and not each.progress and short_calls.is_final(unit.deployment, start, each.outcome):
                short_calls.finish(unit, start, each.outcome, each.seconds)
                continue
            if each.outcome.ending is Ending.NOT_SENT:  # it has not had its turn, so it keeps its place in line
                job, run = unit.tx.starts.expand(start.without_call())
                unit.open(job)
                unit.tx.queue.save(run)
                continue
            job, runs[start.run] = unit.tx.starts.expand(start)
            unit.open(job)
        others.append(each)
    unit.tx.journal.push()
    return others, runs


def not_stored(ended: Ended, error: Exception) -> Ended:
    """Returns what to record in place of an outcome that the database has refused."""
    reason = f"What the call returned cannot be stored: {reason_of(error)}."
    lost = replace(ended.outcome, ending=Ending.LOST, value=None, reason=reason, traceback="", cause=None, raised=None)
    return replace(ended, outcome=lost)


def _record(unit: UnitOfWork, run: Run, outcome: Outcome, seconds: float) -> None:
    """Records the outcome of one attempt."""
    position, attempt, job = run.position, run.end_attempt(_doubt_of(outcome)), unit.job(run.job)
    assert position is not None
    if outcome.ending is Ending.NOT_SENT:
        position.call.begun -= 1
        if not position.call.attempts and run.trace.ends_with(position.path, SENT):
            run.trace.pop()
            run.kept = len(run.trace)
        unit.move(run, WAITING, run.error)
        return
    if outcome.reason and (scrubber := unit.scrubber):  # the run may go on, and keep these with no error
        outcome = replace(outcome, reason=scrubber.text(outcome.reason), traceback=scrubber.text(outcome.traceback))
        outcome.raised = outcome.raised and outcome.raised.hiding(scrubber.text)
    if outcome.raised:
        unit.note_exception(run, outcome.raised)
    position.call.attempts += 1
    run.deaths = 0
    run.workload += outcome.workload
    run.seconds += seconds
    position.seconds += seconds
    position.workload += outcome.workload
    unit.spend(job, run.workflow, outcome.workload)
    if outcome.traceback:
        run.note(position.path, FAILED, f"{outcome.reason}\n{outcome.traceback}")
    if outcome.ending is Ending.NOT_SET_UP:
        _hold(unit, run, outcome.reason, outcome.cause)
    elif outcome.ending in _IN_DOUBT and not (attempt and attempt.repeatable):
        _hold_in_doubt(unit, run, outcome.reason, outcome.cause)
    elif outcome.ending is Ending.OVER_QUOTA:
        _wait_for_quota(unit, run, position.call, outcome)
    elif outcome.ending in (Ending.NOT_DONE, Ending.IN_DOUBT):
        _retry(unit, run, position.call, outcome)
    else:
        _answer(unit, run, position.call, outcome, None if outcome.ending is Ending.ANSWERED else outcome.reason)
    unit.guard(job)


def take_back(unit: UnitOfWork, run: Run, why: str, *, died: bool) -> None:
    """Ends the lease of a worker that will not report."""
    if run.state == WAITING:  # in a part of a list
        unit.move(run, WAITING, run.error)
        return
    attempt = run.end_attempt(Doubt.OPEN)
    if run.stand_in and attempt:  # it holds itself, if it must
        unit.move(run, WAITING)
        return
    if attempt and run.position:
        run.note(run.position.path, CUT_OFF, why)
    elif died:
        run.note("", CUT_OFF, "Its worker died.")
    is_poison = died and poison.count_death(run)
    if attempt and not attempt.repeatable:
        _hold_in_doubt(unit, run, why)
    elif is_poison:
        endings.hold(unit, run, poison.REASON)
    else:
        if attempt:
            unit.note_failed_attempt(run, why)
        unit.move(run, WAITING, run.error)


def _retry(unit: UnitOfWork, run: Run, call: CallState, outcome: Outcome) -> None:
    tx = unit.tx
    retry = call.retry or _retry_of(unit, run)
    told = min(outcome.retry_after or timedelta(), LONGEST_WAIT) // MILLISECOND
    wake = tx.millis + max(told, back_off(retry, call.attempts))
    service = outcome.too_fast and call.service and service_limiter(call.service)
    if limiter := limiter_of_function(run) if outcome.pauses_siblings else service:
        pause(tx, limiter, tx.millis + told if told else wake)
    if call.attempts >= retry.attempts:
        tried = f" (after {call.attempts} attempts)" if call.attempts > 1 else ""
        _answer(unit, run, call, outcome, outcome.reason + tried)
    else:
        run.wake = wake
        unit.note_failed_attempt(run, outcome.reason)
        unit.move(run, WAITING, f"Attempt {call.attempts} of {retry.attempts}: {outcome.reason}")


def _wait_for_quota(unit: UnitOfWork, run: Run, call: CallState, outcome: Outcome) -> None:
    call.attempts = 1  # all its attempts so far count as one
    run.wake = unit.tx.millis + (outcome.retry_after or LONGEST_WAIT) // MILLISECOND
    unit.note_failed_attempt(run, outcome.reason)
    unit.move(run, WAITING, outcome.reason)


def _retry_of(unit: UnitOfWork, run: Run) -> Retry:
    try:
        return unit.deployment.workflow(unit.tx, run.version).retry or Retry()
    except Hold:
        return Retry()


def _answer(unit: UnitOfWork, run: Run, call: CallState, outcome: Outcome, refusal: str | None) -> None:
    has_undo = run.checkpoint is not None and run.checkpoint.path in run.checkpoint.undo_at
    if refusal is not None and has_undo and call.doubt >= Doubt.OPEN and not outcome.by_fail:
        call.doubt = Doubt.UNSAFE  # `on_error: continue` would pass the step, and its undo would be lost
        _hold_in_doubt(unit, run, refusal, outcome.cause, "has an `undo`")
        return
    value = unit.tx.codec.share(outcome.value)
    raised = outcome.raised.encode() if outcome.raised else None
    call.status = (
        Answered(value) if refusal is None else Refused(refusal, value, outcome.cause, raised, outcome.by_fail)
    )
    unit.move(run, WAITING, ready=True)


def _hold_in_doubt(
    unit: UnitOfWork, run: Run, why: str, cause: str | None = None, risk: str = "is not safe to repeat"
) -> None:
    name = run_name(run.id)
    _hold(
        unit,
        run,
        f"{why} The call may have taken effect, and {risk}. Find out, and then `treadle retry {name}` "
        f"to make it again, or `treadle retry {name} --result JSON` to say what it returned.",
        cause,
    )


def _hold(unit: UnitOfWork, run: Run, reason: str, cause: str | None) -> None:
    assert run.checkpoint is not None
    path = run.checkpoint.stopped_at = run.checkpoint.path
    label = unit.deployment.outline(unit.tx, run.version)["steps"][path]["label"]
    endings.hold(unit, run, f"Step {step_number(path)} ({label}): {reason}", cause)
