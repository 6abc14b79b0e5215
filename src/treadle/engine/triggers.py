"""Notes which things a run or a command wrote, and starts the workflows that watch their types."""

from collections.abc import Iterable, Sequence

from treadle.definition.model import THING_BEFORE, THING_NOW, Workflow
from treadle.engine import prices
from treadle.engine.launch import Launch, is_repeat, launch
from treadle.engine.ledger import Ledger
from treadle.engine.reading import Reader
from treadle.errors import RunFailure
from treadle.store import Transaction
from treadle.store.codec import Snapshot
from treadle.store.records import Job, Run
from treadle.store.things import Fields, Things
from treadle.values.lists import ListView
from treadle.values.types import MODIFIED, Value

Change = tuple[str, str, Fields | None, Fields | None]  # a type, a thing, and its fields before and after


class Watch:
    """From now until `changes`, keeps each written thing of these types as it was before its first write."""

    def __init__(self, tx: Transaction, types: Iterable[str]) -> None:
        self._tx = tx
        self._before: dict[tuple[str, str], Fields | None] = {}
        tx.data.watchers = dict.fromkeys(types, self._note)

    def changes(self, earlier: Sequence[Change] = ()) -> tuple[Change, ...]:
        """One change for each thing, with those of the same run's earlier stretches folded in."""
        self.stop()
        merged = {(change[0], change[1]): change for change in earlier}
        for (type_name, thing), before in self._before.items():
            after = self._tx.things(type_name).read(thing)
            if _differ(before, after):
                first = merged[type_name, thing][2] if (type_name, thing) in merged else before
                merged[type_name, thing] = (type_name, thing, first, after)
        return tuple(change for change in merged.values() if _differ(change[2], change[3]))

    def stop(self) -> None:
        self._tx.data.watchers = {}

    def _note(self, things: Things, thing: str) -> None:
        if (things.type_name, thing) not in self._before:
            self._before[things.type_name, str(thing)] = things.read(thing)


def fire(ledger: Ledger, changes: Iterable[Change], parent: Run | None, user: str | None = None) -> Job | None:
    """The runs join the parent's job. Without a parent they share a new one, which is given back."""
    tx, job = ledger.tx, ledger.job(parent.job) if parent else None
    reader = Reader(tx, {}, job.user_id if job else user)
    for type_name, thing, before, after in changes:
        for workflow in ledger.plans.triggers.get(type_name, ()):
            reader.workload += prices.TRIGGER
            reader.values = {
                THING_BEFORE: before and Snapshot.of(thing, before),
                THING_NOW: after and Snapshot.of(thing, after),
            }
            if _is_wanted(reader, workflow, job.id if job else tx.state.last_job + 1):
                start = Launch(tx.new_runs(), workflow.name, reader.values, tx.millis)
                start.job = None if job else tx.new_job()
                job = launch(ledger, start, parent, user, into=job)
    if job:
        ledger.spend(job, reader.workload)
    return job


def _is_wanted(reader: Reader, workflow: Workflow, job: int) -> bool:
    try:
        if workflow.only_when and not workflow.only_when.evaluate(reader):
            return False
        return not is_repeat(reader, workflow, reader.values, job, reader.tx.state.last_run + 1)
    except RunFailure:
        return True  # the writer is not at fault: the trigger's own run meets the error, and can be retried


def _differ(before: Fields | None, after: Fields | None) -> bool:
    if before is None or after is None:
        return before is not after
    return any(_whole(before.get(name)) != _whole(value) for name, value in after.items() if name != MODIFIED)


def _whole(value: Value) -> Value:
    return tuple(value) if isinstance(value, ListView) else value
