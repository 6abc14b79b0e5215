"""The ways that a run ends, and what each means for its job."""

from collections.abc import Collection

from treadle.engine.lifecycle.triggers import fire_settled
from treadle.engine.state.guards import Parent
from treadle.engine.state.unit_of_work import Ledger
from treadle.store.records import CANCELLED, DONE, FAILED, HELD, WAITING, Job, Run


def finish(ledger: Ledger, run: Run, job: Job) -> None:
    if run.items:
        ledger.advance(job, run.items)
    elif run.runs_left and run.item is None:
        # Runs that the loop has not passed on to a successor will never come.
        ledger.advance(job, 1, 1 - run.runs_left if run.runs_left > 1 else None)
    ledger.tx.tallies.done[run.workflow] += 1
    ledger.move(run, DONE)


def fail(ledger: Ledger, run: Run, error: str) -> None:
    """A failed item, or a run that nothing could have come after, does not keep `then` waiting. Any other does."""
    run.blocks = (_goes_on(ledger, run) or run.id == ledger.job(run.job).first_run) and not run.items
    ledger.tx.tallies.failed[run.workflow] += 1
    _stop(ledger, run, FAILED, error)


def hold(ledger: Ledger, run: Run, reason: str) -> None:
    _stop(ledger, run, HELD, reason)


def cancel(ledger: Ledger, run: Run, spared: Collection[Job] = (), *, by_person: bool = False) -> None:
    """`spared` are the jobs in which a run with the same key takes its place, so that nothing is cut short there."""
    job = ledger.job(run.job)
    job.dropped += run.items
    is_loop = run.loops > 1 or ledger.plans.leads_to(run.workflow, run.workflow)
    # A step that cancels a reminder means the job to go on. A person who cancels a link of a chain has broken it.
    if (run.id == job.first_run or is_loop or (by_person and _goes_on(ledger, run))) and job not in spared:
        if run.item is None:
            drop_afterwards(job, spared)
        else:
            run.items = run.items or 1  # which tells history that its item was cut short
        if job.items is None and job.first_run is not None and run.workflow == job.workflow:
            ledger.tx.once.free(job.id, job.first_run)
    ledger.tx.once.free(job.id, run.id)
    _stop(ledger, run, CANCELLED, run.error)
    if job.items and job.dropped == job.items:
        drop_afterwards(job)


def drop_afterwards(job: Job, spared: Collection[Job] = ()) -> None:
    """Work was cut short, so no `then` above it may run as if it were whole, up to the list that it is an item of."""
    for each in job.line:
        if each in spared:
            return
        each.afterwards, each.cut_short = None, True
        if each.item is not None:
            return


def single_out(ledger: Ledger, number: int) -> Run | None:
    """The unfinished run with this id, in a row of its own."""
    queue = ledger.tx.queue
    run = queue.find(number)
    if run is None or run.spread is None:
        return run
    if number > run.id:
        queue.save(run.split(number - run.id))
    if run.count > 1:
        rest, run = run, run.split(1)
        queue.save(rest)
    run.unspread()
    queue.save(run)
    return run


def cancel_unstarted(ledger: Ledger, number: int, by: Run) -> None:
    """For the `cancel` step: a run that has begun is left to end, so that it is not cut between two steps."""
    ledger.put_all_down()
    run = single_out(ledger, number)
    if run and run.id != by.id and run.state == WAITING and not _has_begun(run):
        cancel(ledger, run)


def cancel_keyed(ledger: Ledger, key: str, by: Run | None, spared: Collection[Job] = ()) -> None:
    runs = [
        run
        for run in ledger.tx.queue.keyed(key)
        if run.state == WAITING and not _has_begun(run) and not (by and run.id == by.id)
    ]
    if runs:
        ledger.put_all_down()
    for run in runs:
        cancel(ledger, run, spared)


def _goes_on(ledger: Ledger, run: Run) -> bool:
    workflow = ledger.plans.definition.workflows.get(run.workflow)
    return workflow is None or bool(workflow.schedules) or workflow.schedules_unknown


def _has_begun(run: Run) -> bool:
    return bool(run.checkpoint and run.checkpoint.frames)


def _stop(ledger: Ledger, run: Run, state: str, error: str | None) -> None:
    if run.checkpoint and run.checkpoint.changes:  # they are committed, and the run may never go on
        fire_settled(ledger, run.checkpoint.changes, Parent(run, dict(run.checkpoint.hops or ())))
        run.checkpoint.changes = ()
    ledger.move(run, state, error)
