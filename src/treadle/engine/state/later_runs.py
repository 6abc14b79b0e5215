"""The runs that start once a job has nothing left to do: its `then`, or an undo job's next undo."""

from dataclasses import replace

from treadle import fault_points
from treadle.definition.model import JOB, RESULTS
from treadle.engine.state import guards, results
from treadle.store import Transaction
from treadle.store.records import FAILED, HELD, UNFINISHED, Job, PythonOrigin, Then
from treadle.values.types import Value

_NO_RESULT = (
    "This undo takes its step's result, and the step was stopped part way, before it had one. Undo it by hand, and "
    "then cancel this run to go on with the other undos."
)


def take_then(tx: Transaction, job: Job) -> Then | None:
    """Takes the `then` off a job with no live run, unless a held or failed one blocks it. It has the job's counts."""
    if (then := job.then) is None or job.runs[HELD] or (job.runs[FAILED] and tx.queue.is_blocked(job.id)):
        return None
    done, failed = results.count_done(tx, job)
    outcome: dict[str, Value] = {"done": float(done), "failed": float(failed)}
    if job.keeps_results:
        outcome[RESULTS] = tx.codec.share(tuple(each for _, each in results.read_results(tx, job)))
    job.then, job.keeps_results = None, False
    depth = then.late_depth if tx.millis - job.created >= guards.HOUR else then.depth
    return replace(then, origin=replace(then.origin, values=then.origin.values | {JOB: outcome}), depth=depth)


def take_undo(tx: Transaction, job: Job) -> Then | None:
    """Takes an undo job's newest undo, once the one before it has ended, and counts that as progress."""
    if job.ended is not None or any(map(job.runs.get, UNFINISHED)):
        return None
    if job.cancelled:
        tx.undos.drop(job.id)
        return None
    if job.total is None:
        job.total = tx.undos.count_due(job.id)
    else:
        job.progress += 1
    undo, result = tx.undos.pop(job.id)
    if undo is None:
        return None
    fault_points.reach(fault_points.after_taking_undo)
    origin = undo.origin
    assert isinstance(origin, PythonOrigin)
    if not origin.counts:
        return undo
    if result is None:
        given = {name: type_name for name, type_name in origin.given.items() if name not in origin.counts}
        return replace(undo, origin=replace(origin, given=given, counts={}), hold=_NO_RESULT)
    arguments = origin.arguments | dict.fromkeys(origin.counts, tx.codec.decode(result))
    return replace(undo, origin=replace(origin, arguments=arguments, counts={}))
