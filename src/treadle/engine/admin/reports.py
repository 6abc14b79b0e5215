"""Jobs and runs as people and programs see them."""

import heapq
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from treadle.definition.lanes import DEFAULT_LANE, DEFAULT_QUEUE, split_lane
from treadle.engine.admin import steps
from treadle.engine.execute import limits
from treadle.engine.lifecycle.recurring import type_of_thing
from treadle.engine.state.deployment import step_number
from treadle.engine.state.guards import own_key
from treadle.engine.state.redaction import redact
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.codec import Sample, sampled
from treadle.store.queue.flow_steps import WAIT, FlowStep
from treadle.store.records import (
    CANCELLED,
    DONE,
    FAILED,
    HELD,
    UNFINISHED,
    WAITING,
    FlowPlace,
    Job,
    Run,
    Schedule,
    Wait,
    job_name,
    run_name,
)
from treadle.store.trace import ROLLED_BACK, Inputs, TraceEntry
from treadle.values.convert import to_json
from treadle.values.dates import from_millis, iso
from treadle.values.signals import signals_text
from treadle.values.types import Value

ACTIVE, PAUSED = "active", "paused"
LATEST_STEPS = 200  # of a flow, that a run's detail has


class Report:
    """A record that commands and the API show as JSON."""

    __slots__ = ()

    def to_json(self) -> dict[str, Any]:
        return {each.name: _json(getattr(self, each.name)) for each in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True, slots=True)
class JobReport(Report):
    job: str
    state: str
    workflow: str
    runs: dict[str, int]
    total: int | None  # the items of its lists and the runs of its proven loops
    progress: int  # how many of those are done
    workload: float
    result: Value
    reason: str | None  # why the whole job is held
    parent: str | None
    user: str | None
    created: datetime
    ended: datetime | None
    next_due: datetime | None
    failed_steps: int  # those that `on_error: continue` passed
    queue: str  # this and the priority are those that its first run was started with
    priority: int
    undoes: str | None = None  # for an undo job, the run whose steps it undoes
    undone: int = 0  # how many of its failed runs are past a retry, since their undoing has started

    @property
    def title(self) -> str:
        return f"undo of {self.workflow}" if self.undoes else self.workflow

    @property
    def is_unfinished(self) -> bool:
        return sum(self.runs[state] for state in UNFINISHED) > self.undone

    @property
    def given_up(self) -> int:
        """How many runs of a job that is done were cancelled, which its state alone would hide."""
        return self.runs[CANCELLED] if self.state == DONE else 0


@dataclass(frozen=True, slots=True)
class RunReport(Report):
    run: str
    job: str
    workflow: str
    state: str
    due: datetime
    depth: int
    version: str
    error: str | None
    waiting_for: str | None
    failed_steps: int
    queue: str
    priority: int
    progress: int | None  # this and the total are as its call last said
    total: int | None
    undo_job: str | None  # once its undoing has started

    @property
    def progress_text(self) -> str | None:
        if self.progress is None:
            return None
        return f"{self.progress:,}" if self.total is None else f"{self.progress:,} of {self.total:,}"


@dataclass(frozen=True, slots=True)
class StepReport(Report):
    step: str  # its number; "" for the run as a whole
    label: str
    outcome: str  # as `store/trace.py` and `steps.py` name them, or the state of a run that stands at this call
    result: Value  # a long list is a Sample
    note: str | None  # the condition that did not hold, or the error
    seconds: float | None = None
    workload: float | None = None
    inputs: dict[str, Value] = field(default_factory=dict)  # as recorded: where it stopped, or as its call went out
    input_things: dict[str, str] = field(default_factory=dict)  # the type's name for each input that holds things
    began: datetime | None = None
    ended: datetime | None = None

    @property
    def has_void_result(self) -> bool:
        """Whether its result names things or runs that a rollback has taken back."""
        return self.outcome == ROLLED_BACK and self.label.partition(" ")[0] in ("create", "copy", "schedule")


@dataclass(frozen=True, slots=True)
class FlowStepReport(Report):
    number: int  # from 1, in the order that the steps began
    kind: str  # "do", "wait" or "sleep"
    name: str
    occurrence: int
    together: int  # the number of the first step that was awaited together with it
    in_first: bool
    state: str  # a job's state, or "waiting", "timed out" or "dropped"
    began: datetime
    ended: datetime | None
    job: str | None
    key: str | None
    until: datetime | None
    arguments: dict[str, Value]  # a long one is cut short
    result: Value  # a long list is a Sample
    error: str | None


@dataclass(frozen=True, slots=True)
class RunDetail(RunReport):
    arguments: dict[str, Value]
    steps: tuple[StepReport, ...]
    started: datetime | None
    seconds: float
    workload: float
    key: str | None
    outdated: bool  # its version is not the current one
    steps_left: tuple[StepReport, ...]  # those that have not run, or not to their end
    flow_steps: tuple[FlowStepReport, ...] = ()  # the latest of a flow's; the first's number tells of any before

    @property
    def all_steps(self) -> list[StepReport]:
        return list(heapq.merge(self.steps, self.steps_left, key=lambda each: steps.order(each.step)))


@dataclass(frozen=True, slots=True)
class ThenReport:
    """How far a job's `then` has come."""

    job: JobReport
    is_ahead: bool  # it has not been started, nor dropped
    run: RunReport | None = None  # None also once history has let it go
    result: Value = None


@dataclass(frozen=True, slots=True)
class AwaitedReport:
    run: str
    signals: str  # that it waits for, in words


@dataclass(frozen=True, slots=True)
class RecurringReport(Report):
    workflow: str
    thing: str | None
    rule: str
    next: datetime
    waiting_for: str | None


RunSummary = tuple[
    str, str, str, str, datetime, int, str, str | None, str | None, int, str, int, int | None, int | None, str | None
]


def job_report(unit: UnitOfWork, number: int) -> JobReport:
    job = unit.job(number)
    state, reason = job_state(unit, job)
    wake, runs = unit.tx.jobs.next_due(job), run_counts(job)
    return JobReport(
        job_name(job.id), state, job.workflow, runs, job.total, job.progress, round(job.workload, 6),
        job.result, reason, None if job.parent is None else job_name(job.parent), job.user_id,
        from_millis(job.created), _date(job.ended), _date(wake if state == ACTIVE else None), job.failed_steps,
        *split_lane(job.routing.first if job.routing else DEFAULT_LANE), run_name(job.undoes) if job.undoes else None,
        job.undone,
    )  # fmt: skip


def awaited_in(unit: UnitOfWork, job: int) -> AwaitedReport | None:
    """Returns one of the runs of a job or its child jobs that wait for signals, if any does."""
    found = unit.tx.signals.awaited_within(job)
    return AwaitedReport(run_name(found[0]), redact(unit.scrubber, signals_text(found[1]))) if found else None


def then_report(unit: UnitOfWork, number: int) -> ThenReport:
    job = unit.job(number)
    if job.then_run is None:
        return ThenReport(job_report(unit, number), job.then is not None)
    run = unit.tx.queue.find(job.then_run) or unit.tx.history.find(job.then_run)
    result = next(unit.tx.history.results(job.then_run, 1), (0, None))[1]
    summary = RunReport(*run_summary(unit, run, run.id, run.due)) if run else None
    return ThenReport(job_report(unit, number), False, summary, result)


def run_reports(
    unit: UnitOfWork, job: int | None, state: str | None, after: int | None, *, failed_steps: bool = False
) -> Iterator[RunReport]:
    for row in unit.tx.history.listing(None if job is None else unit.job(job), state, failed_steps=failed_steps):
        gap = row.fan_out.gap if row.fan_out else 0
        for place in range(row.count):
            due = row.due + place * gap
            if after is None or due > after:
                yield RunReport(*run_summary(unit, row, row.id + place, due))


def arguments_in_order(unit: UnitOfWork, run: Run) -> dict[str, Value]:
    """Returns a run's arguments in the order of its parameters. They are stored as they were given."""
    parameters = unit.deployment.outline(unit.tx, run.version)["parameters"]
    return {name: run.arguments[name] for name in (*parameters, *run.arguments) if name in run.arguments}


def run_detail(unit: UnitOfWork, number: int) -> RunDetail:
    tx, deployment = unit.tx, unit.deployment
    run = tx.queue.find(number) or tx.history.find(number)
    assert run is not None
    run = run.single(number)
    labels = {path: step["label"] for path, step in deployment.outline(tx, run.version)["steps"].items()}
    entries = steps.traced(run, labels)
    current = deployment.definition.workflows.get(run.workflow)
    return RunDetail(
        *run_summary(unit, run, run.id, run.due),
        arguments=redact(unit.scrubber, sampled(arguments_in_order(unit, run))),
        steps=tuple(_step(labels, entry) for entry in entries),
        started=_date(run.started),
        seconds=round(run.seconds, 6),
        workload=round(run.workload, 6),
        key=redact(unit.scrubber, own_key(run)),
        outdated=current is None or current.version != run.version,
        steps_left=tuple(_step(labels, entry) for entry in steps.left(run, labels, entries)),
        flow_steps=tuple(_flow_steps(unit, tx.flow_steps.latest(number, LATEST_STEPS))),
    )


def flow_step_reports(unit: UnitOfWork, run: int, start: int, limit: int) -> list[FlowStepReport]:
    return list(_flow_steps(unit, unit.tx.flow_steps.of_run(run, start, limit)))


def _flow_steps(unit: UnitOfWork, rows: Sequence[FlowStep]) -> Iterator[FlowStepReport]:
    """Yields reports. A row is written when its flow goes on, so until then the step's job tells its state."""
    tx, is_open = unit.tx, any(row.state == WAITING for row in rows)
    run = tx.queue.find(rows[0].run) if is_open else None
    for row in rows:
        state, ended, result = row.state, row.ended, None
        if state == WAITING and row.job is not None and (job := tx.jobs.find(row.job)):
            state, ended, result = job_state(unit, unit.open(job))[0], job.ended, job.result
        elif state == WAITING and run is None:
            state = CANCELLED
        elif row.result is not None:
            result = _as_value(json.loads(row.result)) if row.kind == WAIT else tx.codec.decode(row.result)
        yield FlowStepReport(
            row.number, row.kind, row.name, row.occurrence, row.await_from, bool(row.in_first), state,
            from_millis(row.began), _date(ended), None if row.job is None else job_name(row.job),
            redact(unit.scrubber, row.key), _date(row.until),
            redact(unit.scrubber, sampled(tx.codec.decode(row.arguments))), redact(unit.scrubber, sampled(result)),
            row.error,
        )  # fmt: skip


def _as_value(data: Any) -> Value:
    if isinstance(data, dict):
        return {name: _as_value(each) for name, each in data.items()}
    return tuple(map(_as_value, data)) if isinstance(data, list) else data


def recurring_reports(unit: UnitOfWork) -> list[RecurringReport]:
    reports = (recurring_report(unit, schedule) for schedule in unit.tx.schedules.upcoming(2**62))
    return list(filter(None, reports))


def recurring_report(unit: UnitOfWork, schedule: Schedule) -> RecurringReport | None:
    """Returns None for a recurrence whose thing was deleted, which ends at its next tick."""
    type_name = type_of_thing(unit, schedule) if schedule.thing else None
    if schedule.thing and type_name is None:
        return None
    waiting_for = None
    if schedule.workflow not in unit.deployment.definition.workflows:
        waiting_for = "its workflow to be put back in the app"
    elif type_name and type_name not in unit.deployment.definition.schema.types:
        waiting_for = f"the type {type_name} to be put back in the app"
    elif schedule.error is not None:
        waiting_for = f"the database to accept its tick: {redact(unit.scrubber, schedule.error)}"
    elif schedule.wake is None and schedule.job is not None:
        waiting_for = f"the last tick's {job_name(schedule.job)}"
    next_tick = from_millis(schedule.tick or 0)
    return RecurringReport(schedule.workflow, schedule.thing or None, schedule.rule, next_tick, waiting_for)


def _step(labels: steps.Labels, entry: TraceEntry) -> StepReport:
    number, label, inputs = step_number(entry.path), labels.get(entry.path, ""), entry.inputs or Inputs({}, {})
    return StepReport(
        number, label, entry.outcome, entry.result, entry.note, entry.seconds, entry.workload, *inputs,
        _date(entry.began), _date(entry.ended),
    )  # fmt: skip


def run_counts(job: Job) -> dict[str, int]:
    """Returns how many runs a job has in each state. Those that were undone after a `fail` count as failed."""
    return job.runs | {FAILED: job.runs[FAILED] + job.undone}


def job_state(unit: UnitOfWork, job: Job) -> tuple[str, str | None]:
    if job.cancelled:
        return CANCELLED, None
    if not job.live:
        for state in (HELD, FAILED):
            if job.runs[state]:
                return state, None
        if job.undone:
            return FAILED, None
        return CANCELLED if job.runs[CANCELLED] and not job.runs[DONE] else DONE, None
    stopped = [each for each in job.ancestors if each.paused or each.hold]
    if not stopped and not unit.tx.state.paused:
        below = [each for each in map(unit.job, unit.tx.jobs.stopped(job.root)) if job in each.ancestors]
        stopped = [each for each in below if not each.ancestors[1].stopped]
        going = job.live - sum(each.live for each in stopped)
        may_be_stuck = going and job.has_children and (stopped or job.runs[HELD])
        if going and not (may_be_stuck and unit.tx.queue.only_await_steps(job.id, [each.id for each in stopped])):
            return ACTIVE, None
        if going and job.runs[HELD]:
            return HELD, None
    reason = next((each.hold for each in stopped if each.hold), None)
    return HELD if reason else PAUSED, reason


def run_summary(unit: UnitOfWork, run: Run, number: int, due: int, *, commands: bool = True) -> RunSummary:
    """Returns the fields of a `RunReport`. Without `commands`, `waiting_for` is in words that name none."""
    waiting_for = _waiting_for(unit, run, due, commands) if run.state == WAITING else None
    progress, total = run.progress or (None, None)
    return (
        run_name(number), job_name(run.job), run.workflow, run.state, from_millis(due), run.depth, run.version,
        run.error, redact(unit.scrubber, waiting_for), run.failed_steps, *split_lane(run.lane),
        progress, total, job_name(run.undo_job) if run.undo_job else None,
    )  # fmt: skip


def _waiting_for(unit: UnitOfWork, run: Run, due: int, commands: bool) -> str:
    if unit.tx.state.paused:
        return "`treadle resume --all`" if commands else "all work to be resumed"
    for job in unit.job(run.job).ancestors:
        if job.hold or job.paused:
            command, outcome = ("retry", "retried") if job.hold else ("resume", "resumed")
            return f"`treadle {command} {job_name(job.id)}`" if commands else f"{job_name(job.id)} to be {outcome}"
    if due > unit.tx.millis:
        return "its due time"
    if run.limiter:
        return limits.reason(run.limiter)
    if run.wake > unit.tx.millis:
        return _wait_text(run.wait, run.position.flow if run.position else None) if run.wait else "its next attempt"
    queue, _ = split_lane(run.lane)
    return "a worker" if queue == DEFAULT_QUEUE else f"a worker that takes the queue `{queue}`"


def _wait_text(wait: Wait, place: FlowPlace | None) -> str:
    if place and place.step:
        name, job = place.step
        step = f"its step `{name}` ({job_name(job)})" if name else f"{place.left:,} of its steps"
        return f"{step}, and {_wait_text(wait, None)}" if wait.keys or wait.until else step
    until = None if wait.until is None else iso(from_millis(wait.until))
    if not wait.keys:
        return f"the end of its wait, at {until}"
    return signals_text(wait.keys) + (f", until {until}" if until else "")


def _date(millis: float | None) -> datetime | None:
    return None if millis is None else from_millis(millis)


def _json(value: Value) -> Any:
    match value:
        case Report():
            return value.to_json()
        case Sample():
            return {"count": value.count, "first": _json(value.first)}
        case dict():
            return {name: _json(each) for name, each in value.items()}
        case tuple():
            return [_json(each) for each in value]
        case int():
            return value
    return to_json(value)
