"""A run as a row of a table."""

from dataclasses import dataclass, replace
from datetime import datetime

from treadle.engine.execute import limits
from treadle.engine.state.deployment import Hold, parameters_of
from treadle.engine.state.redaction import redact
from treadle.engine.state.unit_of_work import Ledger
from treadle.store.records import WAITING, Run, job_name, run_name
from treadle.values.dates import from_millis
from treadle.values.types import Value, ValueType


@dataclass(frozen=True, slots=True)
class RunLine:
    """Where `run.count` is more than 1, it stands for the rest of a list, and the arguments are those of the first."""

    run: Run
    name: str
    job: str
    time: datetime  # when it started, or else when it is due
    arguments: dict[str, Value]
    types: dict[str, ValueType]
    user: str | None
    outdated: bool
    waits_for: str | None


def run_line(ledger: Ledger, run: Run) -> RunLine:
    first = run
    if run.spread:
        first = replace(run).split(1)
        first.unspread()
    today, is_waiting = ledger.plans.definition.workflows.get(run.workflow), run.state == WAITING
    return RunLine(
        run,
        run_name(run.id),
        job_name(run.job),
        from_millis(run.due if is_waiting or run.started is None else run.started),
        redact(ledger.scrubber, first.arguments),
        argument_types(ledger, run.version),
        ledger.job(run.job).user_id if is_waiting else None,
        today is None or today.version != run.version,
        redact(ledger.scrubber, _waits_for(ledger, run)) if is_waiting else None,
    )


def argument_types(ledger: Ledger, version: str) -> dict[str, ValueType]:
    try:
        return {name: each.type for name, each in parameters_of(ledger.plans.workflow(ledger.tx, version)).items()}
    except Hold:  # its version no longer fits the app
        return {}


def stop_of(ledger: Ledger, number: int) -> str | None:
    """Where a failed or held run stopped: at a `call`, at another `step`, or before any."""
    run = ledger.tx.queue.find(number, lock=False)
    if not (run and run.checkpoint and run.checkpoint.stopped_at):
        return None
    return "call" if run.checkpoint.stopped_at == run.checkpoint.path else "step"


def _waits_for(ledger: Ledger, run: Run) -> str:
    """In the words of a page, where a report's `waiting_for` names a command."""
    if ledger.tx.state.paused:
        return "all work to be resumed"
    for job in ledger.job(run.job).line:
        if job.hold or job.paused:
            return f"{job_name(job.id)} to be {'retried' if job.hold else 'resumed'}"
    if run.due > ledger.tx.millis:
        return "its due time"
    if run.gate:
        return limits.reason(run.gate)
    return "its next attempt" if run.wake > ledger.tx.millis else "a worker"
