"""The ways that a run ends, and what each means for its job."""

from treadle.engine.ledger import Ledger
from treadle.engine.triggers import fire
from treadle.store.records import CANCELLED, DONE, FAILED, HELD, RUNNING, WAITING, Job, Run


def finish(ledger: Ledger, run: Run, job: Job) -> None:
    if run.items:
        ledger.advance(job, run.items)
    elif run.runs_left and run.item is None:
        # Runs that the loop has not passed on to a successor will never come.
        ledger.advance(job, 1, 1 - run.runs_left if run.runs_left > 1 else None)
    ledger.move(run, DONE)


def fail(ledger: Ledger, run: Run, error: str) -> None:
    """A failed item, or a run that nothing could have come after, does not keep `then` waiting. Any other does."""
    workflow = ledger.plans.definition.workflows.get(run.workflow)
    goes_on = workflow is None or bool(workflow.schedules) or run.id == ledger.job(run.job).first_run
    run.blocks = goes_on and not run.items
    _stop(ledger, run, FAILED, error)


def hold(ledger: Ledger, run: Run, reason: str) -> None:
    _stop(ledger, run, HELD, reason)


def cancel(ledger: Ledger, run: Run, *, replaced_in: int | None = None) -> None:
    """`replaced_in` is the job in which a run with the same key takes its place."""
    job = ledger.job(run.job)
    job.dropped += run.items
    carries_job = run.id == job.first_run or ledger.plans.leads_to(run.workflow, run.workflow)
    if carries_job and run.item is None and replaced_in != job.id:
        drop_afterwards(job)
    _stop(ledger, run, CANCELLED, run.error)
    if job.items and job.dropped == job.items:
        drop_afterwards(job)


def drop_afterwards(job: Job) -> None:
    """Work was cut short, so no `then` above it may run as if it were whole, up to the list that it is an item of."""
    for each in job.line:
        each.afterwards = None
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
    ledger.put_down()
    run = single_out(ledger, number)
    if run and run.id != by.id and run.state != RUNNING and not _has_begun(run):
        cancel(ledger, run)


def cancel_keyed(ledger: Ledger, key: str, by: Run | None, replaced_in: int | None = None) -> None:
    runs = [
        run
        for run in ledger.tx.queue.keyed(key)
        if run.state == WAITING and not _has_begun(run) and not (by and run.id == by.id)
    ]
    if runs:
        ledger.put_down()
    for run in runs:
        cancel(ledger, run, replaced_in=replaced_in)


def _has_begun(run: Run) -> bool:
    return bool(run.checkpoint and run.checkpoint.frames)


def _stop(ledger: Ledger, run: Run, state: str, error: str | None) -> None:
    if run.checkpoint and run.checkpoint.changes:  # they are committed, and the run may never go on
        changes, run.checkpoint.changes = run.checkpoint.changes, ()
        fire(ledger, changes, run)
    ledger.move(run, state, error)
