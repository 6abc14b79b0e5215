"""What becomes of a flow's steps when it goes on without them, and of the result of its last hop."""

from treadle.engine.lifecycle import undoing
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.codec import encode
from treadle.store.queue.flow_steps import DROPPED, FlowStep
from treadle.store.records import CANCELLED, FAILED, Job, Run
from treadle.values.types import Value


def leave_behind(unit: UnitOfWork, run: Run, step: FlowStep) -> None:
    """Cancels what is left of a step's job, so that the flow's job keeps nothing failed or waiting of it."""
    assert step.job is not None
    job = unit.job(step.job)
    if step.state == FAILED:
        unit.count_failed_step(run, run.position.path if run.position else "", f"`{step.name}`: {step.error}")
    for above in job.ancestors[1:]:
        above.undone -= job.undone
        above.runs[CANCELLED] += job.undone
    undoing.end_step(unit, job, undo=step.state == DROPPED)
    unit.step_jobs.note(job)


def note_hop(unit: UnitOfWork, run: Run) -> None:
    """Has the undo of the step that a flow is wait for the flow's last hop, where its first run would count."""
    job = unit.job(run.job)
    if run.items or run.id == job.first_run:
        _count_success(unit, run, job, -1)


def hand_back(unit: UnitOfWork, run: Run, result: Value) -> None:
    """Makes the success and the result of a flow's last hop those of its job, or of its item in a list."""
    job = unit.job(run.job)
    if job.workflow != run.workflow or job.first_run is None or run.items or (job.items and run.item is None):
        return
    result = unit.tx.codec.share(result)
    _count_success(unit, run, job, 1, encode(result) if job.keeps_results else None)
    if job.items is None:
        job.result = result
    if job.keeps_results:
        unit.tx.history.set_result(job.first_run + (0 if job.items is None else run.item or 0), encode(result))


def _count_success(unit: UnitOfWork, run: Run, job: Job, count: int, result: str | None = None) -> None:
    if (number := undoing.undo_of_item(run, job)) is not None:
        unit.tx.undos.count_success(run.root, number, count, result)
