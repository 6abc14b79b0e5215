"""The ways that a run ends, and what each means for its job."""

from collections.abc import Collection

from treadle.engine.lifecycle.triggers import fire_settled
from treadle.engine.state.guards import Parent
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.records import CANCELLED, DONE, FAILED, HELD, WAITING, Job, Run


def finish(unit: UnitOfWork, run: Run, job: Job) -> None:
    if run.items:
        unit.advance(job, run.items)
    elif run.runs_left and run.item is None:
        # Runs that the loop has not passed on to a successor will never come.
        unit.advance(job, 1, 1 - run.runs_left if run.runs_left > 1 else None)
    unit.tx.tallies.done[run.workflow] += 1
    unit.move(run, DONE)


def fail(unit: UnitOfWork, run: Run, error: str) -> None:
    """A failed item, or a run that nothing could have come after, does not keep `then` waiting. Any other does."""
    run.blocks = (_goes_on(unit, run) or run.id == unit.job(run.job).first_run) and not run.items
    unit.tx.tallies.failed[run.workflow] += 1
    _stop(unit, run, FAILED, error)


def hold(unit: UnitOfWork, run: Run, reason: str) -> None:
    _stop(unit, run, HELD, reason)


def cancel(unit: UnitOfWork, run: Run, spared: Collection[Job] = (), *, by_person: bool = False) -> None:
    """`spared` are the jobs in which a run with the same key takes its place, so that nothing is cut short there."""
    job = unit.job(run.job)
    job.dropped += run.items
    is_loop = run.loops > 1 or unit.deployment.leads_to(run.workflow, run.workflow)
    # A step that cancels a reminder means the job to go on. A person who cancels a link of a chain has broken it.
    if (run.id == job.first_run or is_loop or (by_person and _goes_on(unit, run))) and job not in spared:
        if run.item is None:
            drop_then(job, spared)
        else:
            run.items = run.items or 1  # which tells history that its item was cut short
        if job.items is None and job.first_run is not None and run.workflow == job.workflow:
            unit.tx.once.free(job.id, job.first_run)
    unit.tx.once.free(job.id, run.id)
    _stop(unit, run, CANCELLED, run.error)
    if job.items and job.dropped == job.items:
        drop_then(job)


def drop_then(job: Job, spared: Collection[Job] = ()) -> None:
    """Work was cut short, so no `then` above it may run as if it were whole, up to the list that it is an item of."""
    for each in job.ancestors:
        if each in spared:
            return
        each.then, each.cut_short = None, True
        if each.item is not None:
            return


def single_out(unit: UnitOfWork, number: int) -> Run | None:
    """The unfinished run with this id, in a row of its own."""
    queue = unit.tx.queue
    run = queue.find(number)
    if run is None or run.fan_out is None:
        return run
    if number > run.id:
        queue.save(run.split(number - run.id))
    if run.count > 1:
        rest, run = run, run.split(1)
        queue.save(rest)
    run.take_item()
    queue.save(run)
    return run


def cancel_unstarted(unit: UnitOfWork, number: int, by: Run) -> None:
    """For the `cancel` step: a run that has begun is left to end, so that it is not cut between two steps."""
    unit.requeue_all()
    run = single_out(unit, number)
    if run and run.id != by.id and run.state == WAITING and not _has_begun(run):
        cancel(unit, run)


def cancel_keyed(unit: UnitOfWork, key: str, by: Run | None, spared: Collection[Job] = ()) -> None:
    runs = [
        run
        for run in unit.tx.queue.keyed(key)
        if run.state == WAITING and not _has_begun(run) and not (by and run.id == by.id)
    ]
    if runs:
        unit.requeue_all()
    for run in runs:
        cancel(unit, run, spared)


def _goes_on(unit: UnitOfWork, run: Run) -> bool:
    workflow = unit.deployment.definition.workflows.get(run.workflow)
    return workflow is None or bool(workflow.schedules) or workflow.schedules_unknown


def _has_begun(run: Run) -> bool:
    return bool(run.checkpoint and run.checkpoint.frames)


def _stop(unit: UnitOfWork, run: Run, state: str, error: str | None) -> None:
    if run.checkpoint and run.checkpoint.changes:  # they are committed, and the run may never go on
        fire_settled(unit, run.checkpoint.changes, Parent(run, dict(run.checkpoint.hops or ())))
        run.checkpoint.changes = ()
    unit.move(run, state, error)
