"""What a person does to jobs and runs: cancel, pause, resume, retry and upgrade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from treadle.definition import model
from treadle.engine.admin.causes import group_in
from treadle.engine.admin.upgrades import move_to_current
from treadle.engine.execute.steps import python, signals
from treadle.engine.lifecycle import cancelling, endings, undoing
from treadle.engine.state import guards
from treadle.engine.state.deployment import steps_by_path
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError
from treadle.outside.reply import as_given
from treadle.store import Transaction
from treadle.store.codec import sampled
from treadle.store.queries.stopped import Group, Stopped
from treadle.store.records import (
    FAILED,
    HELD,
    UNFINISHED,
    WAITING,
    Answered,
    Job,
    Refused,
    Run,
    Wait,
    job_name,
    number_in,
    run_name,
)
from treadle.store.trace import SETTLED
from treadle.values.doubt import Doubt
from treadle.values.signals import checked_data, written
from treadle.values.types import Value
from treadle.values.words import counted

MOST_NOTES = 10
AT_A_TIME = 500  # jobs that are cancelled by the same statements


@dataclass(slots=True)
class ControlResult:
    """How many runs and jobs a command changed, and what to tell the person."""

    runs: int = 0
    jobs: int = 0
    notes: list[str] = field(default_factory=list)
    held: int = 0  # runs that moved to a version which their arguments do not fit, and are not among `runs`

    def summary(self, done: str | None, nothing: str) -> str:
        """Returns what was `done`, with any runs that were held; or `nothing`, if there is neither."""
        held = f"Held {counted(self.held, 'run')} whose arguments do not fit the current version." if self.held else ""
        return f"{done or ''} {held}".strip() or nothing

    def note(self, text: str) -> None:
        if len(self.notes) < MOST_NOTES:
            self.notes.append(text)
        else:
            self.notes[MOST_NOTES:] = ["There are more like these."]


@dataclass(frozen=True, slots=True)
class Target:
    """A job, one run in it, or a group of its runs that have one cause."""

    job: int
    run: int | None = None
    group: Group | None = None

    @property
    def is_job(self) -> bool:
        return self.run is None and self.group is None


@dataclass(frozen=True, slots=True)
class ManualResult:
    """What a person says that a call returned."""

    data: Any


def find(tx: Transaction, name: str) -> Target:
    """Returns the job, the run or the group with this id. A writer also locks its job."""
    job, group = group_in(name)
    if (number := number_in(job, "job")) is not None:
        tx.expand_start("job", number)
        if tx.jobs.find(number):
            return Target(number, group=group)
    if (number := number_in(name, "run")) is not None:
        tx.expand_start("run", number)
        if run := tx.queue.find(number) or tx.history.find(number):
            return Target(run.job, number)
    raise TreadleError(f"There is no job or run `{name}`. Ids look like job-12 and run-345: see `treadle jobs`.")


def find_job(unit: UnitOfWork, name: str) -> int:
    """Returns the job of what `find` does, for a reader that goes on to read it."""
    number = number_in(name, "job")
    return number if number is not None and unit.has_job(number) else find(unit.tx, name).job


def cancel(unit: UnitOfWork, target: Target, effect: ControlResult, *, descendants: bool = False) -> None:
    """Cancels a run or a job. `descendants` takes in the detached jobs that descend from the job."""
    unit.tx.jobs.lock_with_calls(target.job, descendants=descendants and target.is_job)
    if not target.is_job:
        if descendants:
            what = "That group" if target.run is None else run_name(target.run)
            raise TreadleError(f"`--descendants` takes jobs. {what} is in {job_name(target.job)}.")
        for run in _runs(unit, target, UNFINISHED, effect, "has already ended"):
            _note_undoing(endings.cancel(unit, run), effect)
            cancelling.end_anew(unit.job(run.job).ancestors)
            effect.runs += run.count
        return
    name, detached = job_name(target.job), unit.tx.jobs.unfinished_detached(target.job)
    if any(unit.job(target.job).runs[state] for state in UNFINISHED):
        cancel_jobs(unit, [target.job], effect)
    elif not detached:
        effect.note(f"{name} has already ended.")
    if descendants:
        cancel_jobs(unit, detached, effect)
    elif detached:
        effect.note(
            f"{name} led to {counted(len(detached), 'unfinished detached job')}, which this did not cancel. "
            f"To stop all that descends from it: `treadle cancel {name} --descendants`."
        )


def cancel_jobs(unit: UnitOfWork, numbers: Sequence[int], effect: ControlResult) -> None:
    """Cancels unfinished jobs, with their child jobs. None of them may be within another."""
    for start in range(0, len(numbers), AT_A_TIME):
        jobs = [unit.job(number) for number in numbers[start : start + AT_A_TIME]]
        effect.jobs += len(jobs)
        effect.runs += sum(job.runs[state] for job in jobs for state in UNFINISHED)
        for job in jobs:
            if job.undoes:
                effect.note(f"{job_name(job.id)} was undoing {run_name(job.undoes)}. What is left will not be undone.")
        _note_undoing(undoing.start(unit, cancelling.cancel_jobs(unit, jobs)), effect)
        unit.flush()


def _note_undoing(jobs: Sequence[Job], effect: ControlResult) -> None:
    for job in jobs:
        effect.note(f"{job_name(job.id)} will undo the steps of {run_name(job.undoes or 0)}.")


def pause(unit: UnitOfWork, target: Target, effect: ControlResult) -> None:
    job = unit.job(target.job)
    if not any(job.runs[state] for state in UNFINISHED):
        effect.note(f"{job_name(job.id)} has already ended.")
    elif not job.paused:
        job.paused = True
        effect.jobs += 1


def resume(unit: UnitOfWork, target: Target, effect: ControlResult) -> None:
    job = unit.job(target.job)
    for each in _wake(unit, job):
        effect.jobs += each.paused
        each.paused = False
    if unit.tx.state.paused:
        effect.note("All work is paused, so nothing runs until `treadle resume --all`.")
    elif above := next((each for each in job.ancestors if each.paused), None):
        effect.note(f"{job_name(job.id)} is part of {job_name(above.id)}, which is paused. Resume that.")


def upgrade(unit: UnitOfWork, target: Target, effect: ControlResult) -> None:
    for run in _runs(unit, target, (WAITING,), effect, "is not waiting"):
        upgrade_run(unit, run, effect)


def upgrade_run(unit: UnitOfWork, run: Run, effect: ControlResult) -> None:
    before = run.version
    if why := move_to_current(unit, run):
        effect.note(f"{run_name(run.id)} {why}")
        effect.held += run.count if run.state == HELD else 0
    # Being in the unit of work has the job's place in line worked out again.
    if run.state == WAITING and (unit.route(run, unit.job(run.job)) or run.version != before):
        effect.runs += run.count
        unit.tx.queue.save(run)


def retry(
    unit: UnitOfWork, target: Target, effect: ControlResult, *, skip_step: bool, result: ManualResult | None
) -> None:
    _refuse_undone(unit, target, effect)
    if target.is_job and not skip_step and result is None:
        for job in (unit.job(target.job), *_wake(unit, unit.job(target.job))):
            if job.hold or job.detached_waiting:
                _release(unit, job, effect)
    if above := next((each for each in unit.job(target.job).ancestors if each.hold), None):
        effect.note(f"The whole of {job_name(above.id)} is held. To go on, use `treadle retry {job_name(above.id)}`.")
    failed_steps: list[int] = []
    for run in _runs(unit, target, (FAILED, HELD), effect, "is not failed or held"):
        if run.position and run.position.flow:
            if skip_step or (result is not None and not isinstance(run.position.call.status, Wait)):
                raise TreadleError(
                    f"{run_name(run.id)} is a flow, so it takes no `--skip-step` or `--result`. Name its step's run."
                )
            failed_steps += unit.tx.flow_steps.awaited_jobs(run) if run.state == FAILED else ()
        if result is not None and effect.runs:
            raise TreadleError("`--result` settles one call, and more than one run is failed or held. Name the run.")
        said = None if result is None else _settle(unit, run, result)
        if guards.forks_in_loop(run):  # the workflow may have been fixed
            for origin in unit.origins(unit.job(run.job)):
                origin.multiplying = None
        _reset(run, skip_step=skip_step)
        if result is not None and run.position:
            run.trace.add(run.position.path, SETTLED, result=said)
            run.kept += 1
        run.wake = max(run.due, unit.tx.millis) if run.fan_out is None else run.due
        unit.move(run, WAITING)
        if why := move_to_current(unit, run):
            effect.note(f"{run_name(run.id)} {why}")
        unit.route(run, unit.job(run.job))
        unit.tx.queue.save(run)
        effect.runs += run.count if run.state == WAITING else 0
        effect.held += run.count if run.state == HELD else 0
    for number in failed_steps:  # with which a flow has failed
        if unit.job(number).runs[FAILED]:
            retry(unit, Target(number), effect, skip_step=False, result=None)


def _refuse_undone(unit: UnitOfWork, target: Target, effect: ControlResult) -> None:
    """Raises TreadleError for a run whose undoing has started, and says so of a job that has such runs."""
    run = None if target.run is None else unit.tx.history.find(target.run)
    if run and (run.undo_job or run.state == FAILED):
        see = f" See its undo job with `treadle jobs {job_name(run.undo_job)}`." if run.undo_job else ""
        raise TreadleError(f"{run_name(run.id)} cannot be retried, since its undoing has started. Start it anew.{see}")
    if target.is_job and (undone := unit.job(target.job).undone):
        runs = counted(undone, "failed run")
        effect.note(f"{job_name(target.job)} has {runs} that cannot be retried, since undoing has started.")


def _release(unit: UnitOfWork, job: Job, effect: ControlResult) -> None:
    """Lifts the hold on a job. The detached jobs of a loop share their guards, so they go on together."""
    first = unit.job(job.loop or job.id)
    jobs = {job, first, *map(unit.job, unit.tx.jobs.held_in_loop(first.id))}
    if held := [each for each in jobs if each.hold]:
        effect.jobs += len(held)
        for each in jobs:
            if current := unit.deployment.definition.workflows.get(each.budget_of or ""):
                each.budget = current.budget
            guards.allow_again(each)
            _wake(unit, each)


def _runs(
    unit: UnitOfWork, target: Target, states: tuple[str, ...], effect: ControlResult, otherwise: str
) -> Iterator[Run]:
    if target.group:
        job, stopped = unit.job(target.job), Stopped(unit.tx)
        if not stopped.runs(job, target.group, 1).items:
            effect.note(f"Those runs have been retried or cancelled since they were shown. See {job_name(job.id)}.")
        yield from (run for run in stopped.all_runs(job, target.group) if run.state in states)
    elif target.run is None:
        yield from unit.tx.queue.within(target.job, states)
    elif (run := cancelling.single_out(unit, target.run)) and run.state in states:
        yield run
    else:
        effect.note(f"{run_name(target.run)} {otherwise}.")


def _wake(unit: UnitOfWork, job: Job) -> list[Job]:
    """Returns a job and those below it. Being in the unit of work puts each back in line."""
    return [unit.job(number) for number in unit.tx.jobs.unfinished_within(job.id)]


def _settle(unit: UnitOfWork, run: Run, result: ManualResult) -> Value:
    """Stores what a person says that the run's call returned, as its answer. Returns what history shows of a reply."""
    position = run.position
    if not (run.checkpoint and position and run.checkpoint.stopped_at == position.path):
        raise TreadleError(f"{run_name(run.id)} did not stop at a call, so it takes no `--result`. Retry it without.")
    action = dict(steps_by_path(unit.deployment.workflow(unit.tx, run.version)))[position.path].action
    if isinstance(wait := position.call.status, Wait):
        if len(wait.keys) != 1:
            raise TreadleError(f"{run_name(run.id)} did not stop at a signal, so it takes no `--result`.")
        if isinstance(action, model.Wait):
            signals.result_of(unit.deployment.definition, action, result.data)
        position.call.status = replace(wait, given=checked_data(written(result.data)), renames=None)
        return None
    answer = python.given_answer(unit.deployment.definition, action, position, result.data)
    position.call.status = Answered(unit.tx.codec.share(answer))
    return sampled(as_given(answer, result.data)) if isinstance(action, model.Http) else None


def _reset(run: Run, *, skip_step: bool) -> None:
    run.depth, run.loops, run.lineage = 1, 1, None
    run.deaths, run.blocks = 0, False
    checkpoint = run.checkpoint
    is_past_call = bool(checkpoint and run.position and checkpoint.stopped_at not in (checkpoint.path, None))
    # Steps that were undone will be traced again. Only the error is worth keeping, and when the call before it ended.
    del run.trace[run.kept + (is_past_call and run.trace.is_resumed_at(run.kept)) :]
    run.note("", run.state, run.error)
    if skip_step:
        if not (checkpoint and checkpoint.stopped_at):
            raise TreadleError(
                f"{run_name(run.id)} did not stop at a step, so there is none to skip. Retry it without `--skip-step`."
            )
        checkpoint.skip += (checkpoint.stopped_at,)
    if checkpoint:
        if run.position and not is_past_call:  # else `on_error` has moved past it
            call = run.position.call
            call.attempts, call.status = 0, None if isinstance(call.status, Refused) else call.status
            call.renew_key()
            if call.doubt is Doubt.UNSAFE and not run.stand_in:
                call.doubt = Doubt.FAILED  # whoever makes such a call again has found out that it did nothing
        checkpoint.stopped_at, checkpoint.by_fail = None, False
