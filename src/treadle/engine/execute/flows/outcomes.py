"""Works out which of the steps that a flow awaits have ended, and how."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from treadle.engine.execute import waiting
from treadle.engine.execute.context import RunContext
from treadle.engine.execute.waiting import NoSignal
from treadle.engine.state import results
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.codec import encode
from treadle.store.queue.flow_steps import DO, DROPPED, SLEEP, TIMED_OUT, FlowStep
from treadle.store.records import CANCELLED, DONE, FAILED, HELD, WAITING, Job, job_name, run_name


def look_at(context: RunContext, steps: Sequence[FlowStep]) -> list[FlowStep]:
    """Returns the steps as they stand now, with a copy for each that has changed. It stores nothing."""
    unit, now = context.unit, context.tx.millis
    if len(steps) == 1:
        return [_look_at(context, steps[0]) if steps[0].state == WAITING else steps[0]]
    left = [step for step in steps if step.state == WAITING]
    unit.read_jobs({step.job for step in left if step.job is not None})
    if keys := [step.key for step in left if step.key is not None]:
        unit.tx.signals.find(keys, lock=any(step.until is not None and step.until <= now for step in left))
    found = [_look_at(context, step) if step.state == WAITING else step for step in steps]
    ended = [step for step in found if step.state not in (WAITING, DROPPED)]
    if left and ended and steps[0].in_first:
        winner = min(ended, key=lambda step: (step.ended, step.number))
        return [each if each is winner else _dropped(step, winner) for step, each in zip(steps, found, strict=True)]
    if any(map(has_failed, ended)) and not any((step.kind, step.state) == (DO, WAITING) for step in found):
        last = max(ended, key=lambda step: step.ended or 0)
        return [_dropped(step, last) if step.state == WAITING else step for step in found]
    return found


def has_failed(step: FlowStep) -> bool:
    return step.state in (FAILED, CANCELLED)


def _dropped(step: FlowStep, by: FlowStep) -> FlowStep:
    return replace(step, state=DROPPED, ended=max(step.began, by.ended or 0))


def _look_at(context: RunContext, step: FlowStep) -> FlowStep:
    if step.job is not None:
        return _of_job(context.unit, step, context.unit.job(step.job))
    if step.kind == SLEEP:
        return replace(step, state=DONE, ended=step.until) if (step.until or 0) <= context.tx.millis else step
    found = waiting.look_up(context, step.key or "", step.until)
    if isinstance(found, NoSignal):
        return step if found is NoSignal.YET else replace(step, state=TIMED_OUT, ended=step.until)
    return replace(step, state=DONE, ended=found.stored, result=found.data, renames=found.renames)


def _of_job(unit: UnitOfWork, step: FlowStep, job: Job) -> FlowStep:
    # Only a flush starts the `then` of a job below it, and so knows that it has ended.
    if job.live or job.runs[HELD] or (job.has_children and job.ended is None):
        return step
    unit.step_jobs.note(job)
    step = step.copy()
    step.ended = job.ended or unit.tx.millis
    if job.runs[FAILED] or job.undone:
        step.state = FAILED
        step.error, step.by_fail = _failure(unit, job)
    elif job.cancelled or job.cut_short or job.dropped or (job.items and any(results.lost_items(unit.tx, job))):
        step.state, step.error = CANCELLED, f"{job_name(job.id)}, or a part of it, was cancelled."
    elif job.items is None:
        step.state, step.result = DONE, encode(job.result)
    else:
        found = dict(results.read_results(unit.tx, job)) if job.keeps_results else {}
        in_order = tuple(map(found.get, range(ceil(job.items / job.batch))))
        step.state, step.result = DONE, encode(unit.tx.codec.share(in_order))
    return step


def _failure(unit: UnitOfWork, job: Job) -> tuple[str, bool]:
    """Returns the error of a job's first failed run, and whether all that failed did so on purpose."""
    failed = list(unit.tx.queue.within(job.id, (FAILED,)))
    first, count = failed[0] if failed else unit.tx.history.first_undone(job), job.runs[FAILED] + job.undone
    error = (first.error or "").removeprefix(f"Step 1 (python {first.workflow}): ")
    if count > 1:
        error = f"{count:,} runs have failed. The first is {run_name(first.id)}: {error}"
    return error, all(run.checkpoint and run.checkpoint.by_fail for run in failed)
