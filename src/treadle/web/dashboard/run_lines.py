"""A run as a row of a table."""

from dataclasses import dataclass, replace
from datetime import datetime

from treadle.engine.execute import limits
from treadle.engine.state.deployment import Hold, parameters_of
from treadle.engine.state.redaction import redact
from treadle.engine.state.unit_of_work import UnitOfWork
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


def run_line(unit: UnitOfWork, run: Run) -> RunLine:
    first = run
    if run.fan_out:
        first = replace(run).split(1)
        first.take_item()
    current, is_waiting = unit.deployment.definition.workflows.get(run.workflow), run.state == WAITING
    return RunLine(
        run,
        run_name(run.id),
        job_name(run.job),
        from_millis(run.due if is_waiting or run.started is None else run.started),
        redact(unit.scrubber, first.arguments),
        argument_types(unit, run.version),
        unit.job(run.job).user_id if is_waiting else None,
        current is None or current.version != run.version,
        redact(unit.scrubber, _waits_for(unit, run)) if is_waiting else None,
    )


def argument_types(unit: UnitOfWork, version: str) -> dict[str, ValueType]:
    try:
        return {name: each.type for name, each in parameters_of(unit.deployment.workflow(unit.tx, version)).items()}
    except Hold:  # its version no longer fits the app
        return {}


def stop_of(unit: UnitOfWork, number: int) -> str | None:
    """Where a failed or held run stopped: at a `call`, at another `step`, or before any."""
    run = unit.tx.queue.find(number, lock=False)
    if not (run and run.checkpoint and run.checkpoint.stopped_at):
        return None
    return "call" if run.checkpoint.stopped_at == run.checkpoint.path else "step"


def _waits_for(unit: UnitOfWork, run: Run) -> str:
    """In the words of a page, where a report's `waiting_for` names a command."""
    if unit.tx.state.paused:
        return "all work to be resumed"
    for job in unit.job(run.job).ancestors:
        if job.hold or job.paused:
            return f"{job_name(job.id)} to be {'retried' if job.hold else 'resumed'}"
    if run.due > unit.tx.millis:
        return "its due time"
    if run.limiter:
        return limits.reason(run.limiter)
    return "its next attempt" if run.wake > unit.tx.millis else "a worker"
