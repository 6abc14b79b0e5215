"""Notes which things a run or a command wrote, and starts the workflows that watch their types."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile
from operator import eq

from treadle.definition import model
from treadle.definition.model import THING_BEFORE, THING_NOW, Workflow
from treadle.engine.lifecycle.enqueue import Enqueued, admit, count_hops, enqueue
from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state import prices
from treadle.engine.state.deployment import steps_by_path
from treadle.engine.state.guards import Parent
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.codec import Snapshot, sampled
from treadle.store.data.layout import Fields
from treadle.store.data.things import Things
from treadle.store.records import Job
from treadle.values.lists import ListView
from treadle.values.types import MODIFIED, Value

Change = tuple[str, str, Fields | None, Fields | None]  # a type, a thing, and its fields before and after


class Watch:
    """Keeps each written thing of these types as it was before its first write, from now until `changes`."""

    def __init__(self, tx: Transaction, types: Iterable[str]) -> None:
        self._tx = tx
        self._before: dict[tuple[str, str], Fields | None] = {}
        tx.data.watchers = dict.fromkeys(types, self._note)

    def changes(self, earlier: Sequence[Change] = ()) -> tuple[Change, ...]:
        """Returns one change for each thing, with those of the same run's earlier segments folded in."""
        self.stop()
        changes: list[Change] = list(earlier)
        places = {(change[0], change[1]): place for place, change in enumerate(changes)}
        for (type_name, thing), before in self._before.items():
            after, place = self._tx.things(type_name).view(thing), places.get((type_name, thing))
            if place is not None and not _differ(changes[place][3], before):  # else another run has written between
                changes[place] = (type_name, thing, changes[place][2], after)
            else:
                changes.append((type_name, thing, before, after))
        return tuple(change for change in changes if _differ(change[2], change[3]))

    def stop(self) -> None:
        self._tx.data.watchers = {}

    def _note(self, things: Things, thing: str) -> None:
        if (things.type_name, thing) not in self._before:
            self._before[things.type_name, str(thing)] = things.view(thing)


def fire_settled(
    unit: UnitOfWork, changes: Sequence[Change], by: Parent, workflow: Workflow | None = None, at: str | None = None
) -> tuple[Change, ...]:
    """Fires once for each thing in a run. Returns the changes that steps from the path `at` on may still add to."""
    later = _written_from(workflow, at) if workflow and at is not None else set()
    kept = tuple(change for change in changes if later is None or change[0] in later)
    ready = [change for change in changes if later is not None and change[0] not in later]
    if by.run.checkpoint and by.run.checkpoint.changes:
        # They have waited through a call. The last trigger for a thing must not show it older than another did.
        last = {(change[0], change[1]): place for place, change in enumerate(ready)}
        for (type_name, thing), place in last.items():
            ready[place] = (type_name, thing, ready[place][2], unit.tx.things(type_name).view(thing))
    fire(unit, [change for change in ready if change[2] or change[3]], by)
    return kept


def _written_from(workflow: Workflow, at: str) -> set[str] | None:
    """Returns the types that the steps from a path on can write; None where that is not known."""
    types: set[str] = set()
    for _, step in dropwhile(lambda each: bool(at) and each[0] != at, steps_by_path(workflow)):
        match step.action:
            case model.Create(type=name):
                types.add(name)
            case model.Change(target=target) | model.Delete(target=target) | model.Copy(target=target):
                types.add(target.type.single.name)
            case model.Python():
                return None
    return types


def fire(unit: UnitOfWork, changes: Iterable[Change], parent: Parent | None, user: str | None = None) -> Job | None:
    """Starts the triggers of these changes, and returns their job: the parent's, or else a new one, as `user`."""
    tx, job = unit.tx, unit.job(parent.run.job) if parent else None
    reader = Reader(tx, {}, job.user_id if job else user)
    starts: list[Enqueued] = []
    for change in changes:
        for workflow in unit.deployment.triggers.get(change[0], ()):
            reader.workload += prices.TRIGGER
            reader.values = trigger_arguments(change, workflow)
            if reader.may_hold(workflow.only_when):
                request = StartRequest(workflow.name, reader.values, automatic=True, into=job.id if job else None)
                start = enqueue(unit, request, reader, parent.run if parent else None)
                if not start.is_repeat:
                    job = unit.job(start.job)
                    starts.append(start)
    if parent:  # else they have been admitted
        count_hops(parent, starts)  # all of them, before any is given its depth
        for start in starts:
            admit(unit, start, parent)
    if job:
        unit.spend(job, parent.run.workflow if parent else job.workflow, reader.workload)
    return job


def trigger_arguments(change: Change, workflow: Workflow) -> dict[str, Value]:
    type_name, thing, before, after = change
    return {
        THING_BEFORE: before and Snapshot.of(thing, _needed(type_name, before, workflow)),
        THING_NOW: after and Snapshot.of(thing, _needed(type_name, after, workflow)),
    }


def _needed(type_name: str, fields: Fields, workflow: Workflow) -> Fields:
    """Returns the fields with only a sample of each long list that the workflow cannot read.

    Otherwise a loop that adds to such a list would store it anew at each turn.
    """
    if workflow.schedules_unknown:  # it runs Python, which may read any field
        return fields
    return {
        name: value if (type_name, name) in workflow.fields_read else sampled(value) for name, value in fields.items()
    }


def _differ(before: Fields | None, after: Fields | None) -> bool:
    if before is None or after is None:
        return before is not after
    return not all(_is_same(before.get(name), value) for name, value in after.items() if name != MODIFIED)


def _is_same(one: Value, other: Value) -> bool:
    if one is other or ListView not in (type(one), type(other)):
        return bool(one == other)
    return one is not None and len(one) == len(other) and all(map(eq, one, other))
