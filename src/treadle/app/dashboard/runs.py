"""Runs as the dashboard shows them: as rows of a table, and one with its steps."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from treadle.app.dashboard import written
from treadle.app.dashboard.log_search import LogSearch
from treadle.app.dashboard.signals import is_held_for_data
from treadle.app.view import View
from treadle.definition.model import Source
from treadle.engine.admin.control import find
from treadle.engine.admin.reports import (
    RunDetail,
    RunReport,
    StepReport,
    arguments_in_order,
    run_detail,
    run_summary,
)
from treadle.engine.state.deployment import Hold, parameters_of, step_number, steps_by_path
from treadle.engine.state.redaction import redact
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.codec import Sample
from treadle.store.queries.listings import Listings, RunFilter
from treadle.store.queries.paging import Key, Page
from treadle.store.queries.stopped import Stopped
from treadle.store.records import WAITING, Run
from treadle.store.trace import LOGGED, ROLLED_BACK
from treadle.values.dates import from_millis
from treadle.values.types import TEXT, Kind, Value, ValueType, list_of, record, thing

MOST_STEPS = 500  # a Python function can log without end


@dataclass(frozen=True, slots=True)
class RunLine(RunReport):
    """A run as a row. With a `count` over 1 it stands for the rest of a list, and has the arguments of the first."""

    last: int  # the number of the last run that it stands for
    count: int
    outdated: bool
    time: datetime  # when it started, or else when it is due
    seconds: float | None  # None until it has started
    workload: float
    arguments: dict[str, Value]
    types: dict[str, ValueType]
    user: str | None


class Typed(NamedTuple):
    value: Value
    type: ValueType | None


@dataclass(frozen=True, slots=True)
class StepLine:
    """A step of a run, with its text in the app file and what it was given."""

    report: StepReport
    written: str
    condition: str | None
    inputs: dict[str, Typed]
    result: Typed | None


class RunView(View):
    """Queries about runs and their versions. Times are milliseconds since 1970."""

    def runs(
        self, wanted: RunFilter, job: int | None, limit: int, after: Key | None = None, text: str | None = None
    ) -> Page[RunLine]:
        """Returns finished and unfinished runs, newest first. `job` keeps those in a job and its child jobs."""
        unit = self._unit
        read = partial(Listings(unit.tx).runs, wanted, unit.job(job) if job else None)
        if not text:
            return self._lines(read(limit, after))
        return self._lines(LogSearch(unit, text, cache(partial(argument_types, unit))).page(read, limit, after))

    def runs_of_group(self, name: str, limit: int, after: Key | None) -> Page[RunLine]:
        """Returns the runs of the group with this id, oldest first."""
        unit, target = self._unit, find(self._unit.tx, name)
        return self._lines(
            Stopped(unit.tx).runs(unit.job(target.job), target.group, limit, after) if target.group else Page([])
        )

    def run_with_steps(
        self, number: int, *, whole: bool = False
    ) -> tuple[RunDetail, list[StepLine], dict[str, ValueType], str | None] | None:
        """Returns a run with its steps, the types of its arguments and its user; or None if there is no such run."""
        unit = self._unit
        if not (stored := unit.tx.queue.find(number) or unit.tx.history.find(number)):
            return None
        run, types = run_detail(unit, number), argument_types(unit, stored.version)
        return run, list(_step_lines(unit, run, None if whole else MOST_STEPS)), types, unit.job(stored.job).user_id

    def stop_of(self, number: int) -> str | None:
        """Returns where a failed or held run stopped: at a `call`, a `signal` or another `step`; or None."""
        run = self._unit.tx.queue.find(number, lock=False)
        if not (run and run.checkpoint and run.checkpoint.stopped_at):
            return None
        if is_held_for_data(run):
            return "signal"
        return "call" if run.checkpoint.stopped_at == run.checkpoint.path else "step"

    def versions(self, workflow: str) -> list[str]:
        return Listings(self._unit.tx).versions(workflow)

    def source(self, version: str) -> Source | None:
        """Returns a version as it was written, or None if there is no such version."""
        stored = self._unit.tx.versions.find(version)
        return stored.source if stored else None

    def _lines(self, page: Page[Run]) -> Page[RunLine]:
        return Page([_run_line(self._unit, run) for run in page.items], page.next, page.window)


def _run_line(unit: UnitOfWork, run: Run) -> RunLine:
    first = run
    if run.fan_out:
        first = replace(run).split(1)
        first.take_item()
    current, is_waiting = unit.deployment.definition.workflows.get(run.workflow), run.state == WAITING
    return RunLine(
        *run_summary(unit, run, run.id, run.due, commands=False),
        last=run.last,
        count=run.count,
        outdated=current is None or current.version != run.version,
        time=from_millis(run.due if is_waiting or run.started is None else run.started),
        seconds=run.seconds if run.started else None,
        workload=run.workload,
        arguments=redact(unit.scrubber, arguments_in_order(unit, first)),
        types=argument_types(unit, run.version),
        user=unit.job(run.job).user_id if is_waiting else None,
    )


def argument_types(unit: UnitOfWork, version: str) -> dict[str, ValueType]:
    try:
        return {name: each.type for name, each in parameters_of(unit.deployment.workflow(unit.tx, version)).items()}
    except Hold:  # its version no longer fits the app
        return {}


def _step_lines(unit: UnitOfWork, run: RunDetail, most: int | None) -> Iterator[StepLine]:
    version = unit.tx.versions.find(run.version)
    source: Source = version.source if version else {"name": "", "workflows": {}}
    types: dict[str, ValueType | None] = {}
    with suppress(Hold):  # a version that no longer fits the app can still be read
        workflow = unit.deployment.workflow(unit.tx, run.version)
        types = {step_number(path): step.result for path, step in steps_by_path(workflow)}
    unkept: dict[str, str] = {}
    for report in run.all_steps[:most]:
        own = written.written_step(source, report.step) if report.step and report.outcome != LOGGED else {}
        condition, result_type = own.pop("only_when", None), types.get(report.step)
        if report.outcome == ROLLED_BACK and own.keys().isdisjoint(("change", "let", "use", "return")):
            unkept |= _never_stored(unit, report.result, result_type)
        inputs = {
            name: _typed(value, _thing_type(report.input_things.get(name), value), unkept)
            for name, value in report.inputs.items()
        }
        result = None if report.result is None else _typed(report.result, result_type, unkept)
        yield StepLine(report, "\n".join(written.lines(own)), condition, inputs, result)


def _thing_type(name: str | None, value: Value) -> ValueType | None:
    if name is None:
        return None
    return list_of(thing(name)) if isinstance(value, tuple | Sample) else thing(name)


def _items(value: Value) -> tuple[Value, ...]:
    return value.first if isinstance(value, Sample) else value if isinstance(value, tuple) else (value,)


def _never_stored(unit: UnitOfWork, result: Value, type_: ValueType | None) -> dict[str, str]:
    """Returns words for each thing that an undone step made. With `match` it may have found one instead."""
    if type_ is None or type_.single.kind is not Kind.THING:
        return {}
    things = unit.tx.things(name := type_.single.name)
    return {each: f"new {name} (not kept)" for each in _items(result) if each and not things.exists(each)}


def _typed(value: Value, type_: ValueType | None, unkept: Mapping[str, str]) -> Typed:
    """Returns a value to show. A thing that was never stored is put in words, or it would pass for a deleted one."""
    if isinstance(value, dict) and type_ and type_.fields:
        parts = {name: _typed(value.get(name), each, unkept) for name, each in type_.fields}
        types = {name: part.type or TEXT for name, part in parts.items()}
        return Typed(value | {name: part.value for name, part in parts.items() if name in value}, record(types))
    if not (type_ and type_.single.kind is Kind.THING and any(each in unkept for each in _items(value))):
        return Typed(value, type_)
    words = tuple(unkept.get(each, each) for each in _items(value))
    return Typed(Sample(value.count, words) if isinstance(value, Sample) else words if type_.item else words[0], None)
