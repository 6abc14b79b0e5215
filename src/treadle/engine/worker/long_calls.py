"""Stores what calls say apart from a run's next state: their progress, and outcomes that came too late to count."""

import json
from collections.abc import Sequence

from treadle.engine.execute.runner import Lease
from treadle.engine.state.redaction import scrub
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.outside import Ending, Outcome
from treadle.outside.model import Progress
from treadle.store.codec import sampled
from treadle.store.records import HELD, Run
from treadle.store.trace import CUT_OFF, DONE, FAILED, LOGGED
from treadle.values.continuation import Continuation
from treadle.values.convert import to_json
from treadle.values.types import Value

AFTER_CANCEL = "It ended after the run was cancelled."
LONGEST_RESULT = 500  # characters, in a note


def store_progress(unit: UnitOfWork, reported: Sequence[tuple[Lease, Progress]]) -> None:
    """Stores the progress of those calls whose leases still stand."""
    tx = unit.tx
    for lease, _ in reported:
        if lease.start:
            tx.expand_start("job", lease.job)
    tx.locks.jobs({lease.root for lease, _ in reported})
    runs = tx.queue.numbered([lease.run for lease, _ in reported])
    for lease, progress in reported:
        if (run := runs.get(lease.run)) and run.lease == lease.token:
            set_progress(unit, run, progress)
            tx.queue.save(run)


def set_progress(unit: UnitOfWork, run: Run, progress: Progress) -> None:
    run.progress = progress.done or 0, progress.total
    if run.item is None:  # a list's progress is its items
        unit.set_progress(unit.job(run.job), *progress)


def keep_overrun(unit: UnitOfWork, lease: Lease, outcome: Outcome) -> None:
    """Notes how a body ended after its time-out, for the person who settles its run."""
    if (run := unit.tx.queue.find(lease.run)) is None:
        if cancelled := unit.tx.history.cancelled_among([lease.run]):
            keep_cancelled(unit, cancelled[lease.run], lease, outcome)
    elif run.state == HELD and run.checkpoint and run.checkpoint.stopped_at == lease.path:
        returned = json.dumps(to_json(_result(outcome)), ensure_ascii=False, default=str)
        shown = returned if len(returned) <= LONGEST_RESULT else "a long result"
        said = f"It returned {shown}." if outcome.ending is Ending.ANSWERED else outcome.reason
        run.note("", LOGGED, _scrubbed(unit, f"The call ended after its time-out. {said}"))
        unit.tx.queue.save(run)


def keep_cancelled(unit: UnitOfWork, run: Run, lease: Lease, outcome: Outcome) -> int | None:
    """Adds a call's outcome to the history of its run, which was cancelled. Returns that run's undo job."""
    if outcome.ending is Ending.ANSWERED:
        following = outcome.value.next if isinstance(outcome.value, Continuation) else None
        note = f"{AFTER_CANCEL} It returned `{following.function}`, which was not run." if following else AFTER_CANCEL
        run.trace.add(lease.path, DONE, note, _scrubbed(unit, sampled(_result(outcome))))
    elif outcome.ending is Ending.NOT_SENT:
        run.trace.add(lease.path, CUT_OFF, "It was not sent.")
    else:
        is_unknown = outcome.ending in (Ending.IN_DOUBT, Ending.LOST) and not outcome.traceback
        note = f"{AFTER_CANCEL} {outcome.reason}\n{outcome.traceback}".rstrip()
        run.trace.add(lease.path, CUT_OFF if is_unknown else FAILED, _scrubbed(unit, note))
    unit.tx.history.set_trace(run)
    return run.undo_job


def _result(outcome: Outcome) -> Value:
    return outcome.value.result if isinstance(outcome.value, Continuation) else outcome.value


def _scrubbed(unit: UnitOfWork, value: Value) -> Value:
    return value if unit.scrubber is None else scrub(unit.scrubber, value)
