"""Fires the triggers of an import as `fire` would, but makes their runs before the import takes its locks.

Left for the write are the rows that are late, and whatever depends on the database or on the time: such an `only_when`,
and whether a value of `once_per` is taken.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NoReturn, cast

from treadle.definition.model import Workflow
from treadle.engine.lifecycle.once_per import once_value
from treadle.engine.lifecycle.triggers import trigger_arguments
from treadle.engine.state import prices
from treadle.engine.state.deployment import Deployment
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import RunFailure
from treadle.expression.model import Context
from treadle.store import Transaction
from treadle.store.codec import Snapshot
from treadle.store.journal import Journal
from treadle.store.records import WAITING, Job, short_key
from treadle.store.staging.changes import RowChange, StagedChanges
from treadle.store.staging.runs import NOW, StagedRuns
from treadle.store.staging.tables import StagedType
from treadle.values.types import Schema, Value


class ImportTriggers:
    def __init__(self, types: Iterable[StagedType], deployment: Deployment) -> None:
        """Stages the runs, and takes no lock."""
        schema, triggers = deployment.definition.schema, deployment.triggers
        self._types = [_Watched(it, triggers[it.layout.name], schema) for it in types if it.layout.name in triggers]
        self._checked_again = False

    def before_copy(self, tx: Transaction, *, checked_again: bool) -> None:
        self._checked_again = checked_again
        for watched in self._types:
            watched.changes.catch_up(tx.journal, checked_again=checked_again)

    def fire(self, unit: UnitOfWork) -> Job | None:
        """Starts the runs once the rows have been copied, and returns their one job."""
        tx, reader = unit.tx, Reader(unit.tx, {})
        job: Job | None = None
        number = 0
        for watched in self._types:
            workflows, things = watched.workflows, watched.stage_late(tx, self._checked_again)
            reader.workload += prices.TRIGGER * len(workflows) * things
            staged, undecided = watched.runs.count(tx.journal)
            if not staged:
                continue
            number, first = number or tx.new_job(), tx.new_runs(staged)
            if undecided:
                watched.decide(reader, number, first)
            for place, count in watched.runs.count_by_place(tx.journal):
                workflow = workflows[place]
                job = job or unit.open(Job(number, number, None, workflow.name, None, tx.millis, first))
                job.runs[WAITING] += count
                unit.take_budget(job, workflow)
            if job:
                watched.runs.enqueue(tx, [unit.new_run(first, job, it.name, {}, tx.millis, 1) for it in workflows])
        if job:
            unit.spend(job, job.workflow, reader.workload)
        return job


class _Watched:
    """A staged type that has triggers."""

    def __init__(self, staged: StagedType, workflows: Sequence[Workflow], schema: Schema) -> None:
        self._name, self.workflows, self._ahead = staged.layout.name, workflows, _Ahead(schema)
        self.changes, self.runs = StagedChanges(staged), StagedRuns(staged, len(workflows))
        self._stage(staged.journal, self.changes.expected(NOW), lambda arguments: arguments)
        staged.journal.flush()

    def stage_late(self, tx: Transaction, checked_again: bool) -> int:
        """Stages the runs of the late rows anew. Returns how many things the import has written."""
        journal = tx.journal
        self.runs.drop_lines(journal, self.changes.late)
        if checked_again:
            self.runs.drop_unwritten(journal)
        late = self._stage(journal, self.changes.of_late_rows(journal), tx.codec.share)
        return late + self.changes.count_expected(journal)

    def decide(self, reader: Reader, job: int, run: int) -> None:
        """Removes the undecided runs that `only_when` or `once_per` rules out. The rest have ids from `run` on."""
        tx, workflows = reader.tx, self.workflows
        for page in self.runs.pages(tx):
            kept, dropped = [], []
            for number, place, inputs in page:
                workflow, value = workflows[place], inputs
                if type(inputs) is dict:
                    reader.values, value = inputs, None
                    if not reader.may_hold(workflow.only_when):
                        dropped.append(number)
                        continue
                    if workflow.once_per:
                        with suppress(RunFailure):  # its run meets the same error, and shows it
                            value = once_value(reader, workflow, inputs, tx.millis)
                kept.append((number, workflow.name, value))
            taken = {
                name: tx.once.find_all(name, {value for _, own, value in kept if own == name and value})
                for name in {name for _, name, value in kept if value}
            }
            for number, name, value in kept:
                if value and taken[name][value]:
                    dropped.append(number)
                    continue
                if value:
                    taken[name][value] = job, run
                    tx.once.claim(name, value, job, run)
                run += 1
            self.runs.drop(tx.journal, dropped)

    def _stage(self, journal: Journal, changes: Iterable[RowChange], share: Callable[[Value], Value]) -> int:
        count = 0
        for line, thing, before, after in changes:
            count += 1
            for place, workflow in enumerate(self.workflows):
                arguments = trigger_arguments((self._name, thing, before, after), workflow)
                try:
                    starts, value = self._ahead.decide(workflow, arguments)
                except _NotYetKnown:
                    arguments = share(arguments)
                    self.runs.add(journal, line, place, arguments, self._inputs(workflow, arguments))
                else:
                    if starts:
                        self.runs.add(journal, line, place, share(arguments), value)
        return count

    def _inputs(self, workflow: Workflow, arguments: dict[str, Value]) -> dict[str, Value]:
        """Returns the arguments with only the fields that the workflow's expressions read."""
        names = [name for type_name, name in workflow.fields_read if type_name == self._name]
        return {key: it and Snapshot.of(it, {name: it.fields[name] for name in names}) for key, it in arguments.items()}


class _NotYetKnown(Exception):
    pass


class _Ahead:
    """The `Context` of a trigger's expressions before the write, which has only the trigger's two things."""

    user = None

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.values: dict[str, Value] = {}

    def decide(self, workflow: Workflow, arguments: dict[str, Value]) -> tuple[bool, str | None]:
        """Returns whether the condition may hold, and any value of `once_per`. Raises _NotYetKnown."""
        self.values, context = arguments, cast(Context, self)
        with suppress(RunFailure):  # the run meets the same error, and shows it
            if workflow.only_when and not workflow.only_when.evaluate(context):
                return False, None
        with suppress(RunFailure):
            value = workflow.once_per.evaluate(context) if workflow.once_per else None
            return True, value and short_key(value)
        return True, None

    def exists(self, type_name: str, thing: str) -> bool:
        return type(thing) is Snapshot or self._unknown()

    def field(self, type_name: str, thing: str | None, name: str) -> Value:
        if thing is None:
            return self._schema.types[type_name].fields[name].type.empty
        if type(thing) is not Snapshot or thing.fields[name] is NOW:
            raise _NotYetKnown
        return thing.fields[name]

    def _unknown(self, *arguments: object) -> NoReturn:
        raise _NotYetKnown

    search = aggregate = env = _unknown
    now = scheduled = property(_unknown)
