"""Whole things, read and written one by one from outside any run, inside a transaction that the caller holds."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from treadle.engine.execute.steps.data import free_slug
from treadle.engine.lifecycle.triggers import Watch, fire
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import RunFailure, TreadleError
from treadle.expression.model import Search
from treadle.values.dates import quoted
from treadle.values.exact import Exact
from treadle.values.types import SLUG, Kind, Value, ValueType


class NoSuchThing(TreadleError):
    def __init__(self, type_name: str, thing: str, place: str | None = None) -> None:
        """`place` is the field or parameter that refers to it."""
        super().__init__(f"No {type_name} has the id {quoted(thing)}.")
        self.type_name, self.thing, self.place = type_name, thing, place


class Whole(dict[str, Value]):
    """A thing with all its fields. References are ids."""


@dataclass(frozen=True, slots=True)
class Page:
    things: list[Whole]
    remaining: int


def read(unit: UnitOfWork, type_name: str, thing: str | None) -> Whole | None:
    row = unit.tx.things(type_name).read(thing) if thing else None
    if row is None:
        return None
    fields = unit.deployment.definition.schema.types[type_name].fields  # the row also has fields that left the app
    return Whole({name: tuple(row[name]) if field.type.item else row[name] for name, field in fields.items()})


def find(
    unit: UnitOfWork, search: Search, values: Sequence[Value], skip: int, limit: int, *, count: bool = True
) -> Page:
    """Without `count`, `remaining` is 1 where there are any more."""
    things = unit.tx.things(search.type)
    found = things.search(search, values, skip, limit + 1)
    remaining = len(found[limit:])
    if remaining and count:
        remaining = int(things.aggregate(search, values, "count")) - skip - limit
    return Page([whole for thing in found[:limit] if (whole := read(unit, search.type, thing))], remaining)


def expand(unit: UnitOfWork, value: Value, value_type: ValueType) -> Value:
    """The same value with each thing in it whole, and nothing in it left to be read later."""
    if value is None or type(value) is Exact:
        return value
    if value_type.kind is Kind.LIST:
        return tuple(expand(unit, item, value_type.single) for item in value)
    if value_type.kind is Kind.SHAPE:
        fields = unit.deployment.definition.schema.shape_fields(value_type)
        return {name: expand(unit, value[name], field) for name, field in fields.items() if name in value}
    return read(unit, value_type.name, value) if value_type.kind is Kind.THING else value


def require_things(unit: UnitOfWork, value: Value, value_type: ValueType, place: str) -> None:
    """Refuses an id, anywhere in a value, that is not that of a thing of its type."""
    if value is None or type(value) is Exact or value_type.single.kind not in (Kind.THING, Kind.SHAPE):
        return
    if value_type.kind is Kind.LIST:
        for item in value:
            require_things(unit, item, value_type.single, place)
    elif value_type.kind is Kind.SHAPE:
        for name, field in unit.deployment.definition.schema.shape_fields(value_type).items():
            require_things(unit, value.get(name), field, place)
    elif not unit.tx.things(value_type.name).exists(value):
        raise NoSuchThing(value_type.name, value, place)


class Writer:
    """Each write happens whole or raises a TreadleError and leaves nothing. Get one from `writing`."""

    def __init__(self, unit: UnitOfWork, type_name: str) -> None:
        self._unit, self._things = unit, unit.tx.things(type_name)
        self._type = unit.deployment.definition.schema.types[type_name]
        self.job: int | None = None  # of the triggers that were fired, once `writing` has ended

    def create(self, values: Mapping[str, Value]) -> str:
        with self._whole():
            return self._things.create(self._checked(values, None))

    def change(self, thing: str, values: Mapping[str, Value]) -> None:
        with self._whole():
            self._require(thing)
            self._things.change(thing, self._checked(values, thing))

    def replace(self, thing: str, values: Mapping[str, Value]) -> None:
        """The app's other fields go back to their defaults."""
        self.change(thing, {**{name: field.default for name, field in self._type.declared.items()}, **values})

    def delete(self, thing: str) -> None:
        with self._whole():
            self._require(thing)
            self._things.delete(thing)

    def _require(self, thing: str) -> None:
        if not self._things.exists(thing):
            raise NoSuchThing(self._type.name, thing)

    def _checked(self, values: Mapping[str, Value], thing: str | None) -> Mapping[str, Value]:
        for name, value in values.items():
            require_things(self._unit, value, self._things.type_of(name), name)
        return {**values, SLUG: free_slug(self._things, values[SLUG], thing)} if SLUG in values else values

    @contextmanager
    def _whole(self) -> Iterator[None]:
        tx = self._unit.tx
        mark = tx.savepoint()
        try:
            yield
        except (NoSuchThing, RunFailure):
            tx.rollback_to(mark)
            raise
        tx.release(mark)


@contextmanager
def writing(unit: UnitOfWork, type_name: str, user: str | None = None) -> Iterator[Writer]:
    """At the end it fires the triggers of all that was written, as one job."""
    watch, writer = Watch(unit.tx, unit.deployment.triggers), Writer(unit, type_name)
    try:
        yield writer
    finally:
        watch.stop()
    if job := fire(unit, watch.changes(), None, user):
        writer.job = job.id
