"""Reads ahead for the runs of a list, by probing the steps that only read and write things."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from time import perf_counter

from treadle.definition import model
from treadle.definition.model import Workflow
from treadle.engine.execute.steps import data
from treadle.engine.state.deployment import Hold
from treadle.engine.state.read_ahead import ReadAhead
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.outside import Caller
from treadle.outside.bodies import Body
from treadle.store import Transaction
from treadle.store.data.probes import Unread
from treadle.store.records import Job, Run
from treadle.values.dates import from_millis
from treadle.values.types import Kind, Value

MOST_LISTS = 256


class ListReader:
    """A worker's `ReadAhead` for each list that it has lately worked on."""

    def __init__(self, caller: Caller) -> None:
        self._bodies = caller.bodies
        self._lists: dict[int, ReadAhead] = {}  # by job
        self._begun: set[int] = set()  # in this batch
        self._expected: dict[int, range] = {}  # by job, the items whose things this batch expects

    def next_batch(self) -> None:
        for job in self._begun:
            self._lists[job].next_transaction()
        self._begun.clear()
        self._expected.clear()
        if len(self._lists) > MOST_LISTS:
            self._lists.clear()

    def before(self, unit: UnitOfWork, run: Run, job: Job, most: int) -> float:
        """Reads ahead if it is time to, for at most `most` runs from this fan-out of one on. Returns the seconds."""
        assert run.item is not None
        if job.id not in self._begun:
            self._begun.add(job.id)
            self._lists.setdefault(job.id, ReadAhead(between_runs=True))
        if unit.tx.locks.by_thing and run.item not in self._expected.get(job.id, ()):
            self._expected[job.id] = places = range(run.item, run.item + most)
            with suppress(Hold):
                _expect_items(unit.tx, unit.deployment.workflow(unit.tx, run.version), run, places)
        if not (ahead := self._lists[job.id]).is_due(unit.tx, run.item):
            return 0
        began, runs = perf_counter(), -(-(job.items or 0) // job.batch)
        with suppress(Hold):
            probe = _RunProbe(unit.deployment.workflow(unit.tx, run.version), unit, self._bodies, run, job)
            ahead.read(unit.tx, probe, range(run.item, runs)[:most])
        return perf_counter() - began


def _expect_items(tx: Transaction, workflow: Workflow, run: Run, places: range) -> None:
    """Has the things among these runs' arguments locked and read together, once the first is needed."""
    assert run.fan_out
    for name, values in run.fan_out.each.items():
        wanted, each = workflow.parameters[name].type, 1
        if name in run.fan_out.batched:
            wanted, each = wanted.single, run.fan_out.batch
        if wanted.kind is Kind.THING and wanted.name in tx.data.layouts:
            things = values[places.start * each : places.stop * each]
            tx.things(wanted.name).cache.expect(things, f"{workflow.name}'s {name}")


class _RunProbe:
    def __init__(self, workflow: Workflow, unit: UnitOfWork, bodies: Mapping[str, Body], run: Run, job: Job) -> None:
        self._workflow, self._job, self._fan_out = workflow, job, run.fan_out
        self._run, self._due = replace(run, items=job.batch), from_millis(run.due)
        self._function = cache(lambda name: bodies[name].for_probes(unit.deployment.definition))

    def __call__(self, tx: Transaction, item: int) -> None:
        self._run.item, self._run.fan_out = item, self._fan_out
        self._run.take_item()
        self._steps(Reader(tx, self._run.arguments, self._job.user_id, self._due), self._workflow)

    def _steps(self, reader: Reader, workflow: Workflow) -> Value:
        if workflow.only_when and not workflow.only_when.evaluate(reader):
            return None
        for step in workflow.steps:
            if step.only_when and not step.only_when.evaluate(reader):
                reader.values[step.key] = step.result and step.result.empty
            elif isinstance(step.action, model.Return | model.Stop):
                return data.evaluate(reader, step.action.values) if isinstance(step.action, model.Return) else None
            else:
                reader.values[step.key] = self._step(reader, step.action)
        return None

    def _step(self, reader: Reader, action: model.Action) -> Value:
        if perform := data.ACTIONS.get(type(action)):
            return perform(reader, action)
        match action:
            case model.Use(workflow=used):
                given = data.evaluate(reader, action.arguments)
                with reader.seeing(_with_defaults(used.parameters, given), reader.scheduled):
                    return self._steps(reader, used)
            case model.Python(function=function) if not function.is_call:
                given = reader.values if action.arguments is None else data.evaluate(reader, action.arguments)
                return self._function(function.name)(reader, _with_defaults(function.parameters, given))
            case model.Schedule(for_each=None):
                data.evaluate(reader, action.start.arguments)
            case model.Fail() | model.Email() | model.Http() | model.Python():
                raise Unread  # the segment ends here
        return None


def _with_defaults(parameters: Mapping[str, model.Parameter], given: dict[str, Value]) -> dict[str, Value]:
    return {name: parameter.default for name, parameter in parameters.items()} | given
