"""Whole things, read and written one by one from outside any run, inside a transaction that the caller holds."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from treadle.engine.lifecycle.triggers import Watch, fire
from treadle.engine.state import writes
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import BadValue, quoted
from treadle.store import Transaction
from treadle.values.exact import Exact
from treadle.values.types import SLUG, Kind, Schema, Value, ValueType

T = TypeVar("T")


class NoSuchThing(BadValue):
    """An id that is not that of a thing. `place` is the field or parameter that holds it."""

    def __init__(self, type_name: str, thing: str, place: str | None = None) -> None:
        super().__init__(f"No {type_name} has the id {quoted(thing)}.")
        self.type_name, self.thing, self.place = type_name, thing, place


class Whole(dict[str, Value]):
    """A thing with all its fields. References are ids."""


def read(tx: Transaction, schema: Schema, type_name: str, thing: str | None) -> Whole | None:
    row = tx.things(type_name).read(thing) if thing else None
    if row is None:
        return None
    fields = schema.types[type_name].fields  # the row also has fields that left the app
    return Whole({name: row[name] for name in fields})


def expand(tx: Transaction, schema: Schema, value: Value, value_type: ValueType) -> Value:
    """Returns the value with each thing in it whole, and nothing in it left to be read later."""
    if value is None or type(value) is Exact:
        return value
    if value_type.kind is Kind.LIST:
        return tuple(expand(tx, schema, item, value_type.single) for item in value)
    if value_type.kind is Kind.SHAPE:
        fields = schema.shape_fields(value_type)
        return {name: expand(tx, schema, value[name], field) for name, field in fields.items() if name in value}
    return read(tx, schema, value_type.name, value) if value_type.kind is Kind.THING else value


def require_things(
    tx: Transaction, schema: Schema, value: Value, value_type: ValueType, place: str | None = None
) -> None:
    """Refuses an id, anywhere in a value, that is not that of a thing of its type."""
    if value is None or type(value) is Exact or value_type.single.kind not in (Kind.THING, Kind.SHAPE):
        return
    if value_type.kind is Kind.LIST:
        for item in value:
            require_things(tx, schema, item, value_type.single, place)
    elif value_type.kind is Kind.SHAPE:
        for name, field in schema.shape_fields(value_type).items():
            require_things(tx, schema, value.get(name), field, place)
    elif not tx.things(value_type.name).exists(value):
        raise NoSuchThing(value_type.name, value, place)


class Writer:
    """Writes things of one type. A write that is refused leaves nothing. `write` makes one."""

    def __init__(self, unit: UnitOfWork, type_name: str, user: str | None = None) -> None:
        self._tx, self._reader, self._things = unit.tx, Reader(unit.tx, {}, user), unit.tx.things(type_name)
        self._schema = unit.deployment.definition.schema
        self._type = self._schema.types[type_name]

    def create(self, values: Mapping[str, Value]) -> str:
        with writes.all_or_nothing(self._tx):
            return writes.create(self._reader, self._things, self._checked(values))

    def expect(self, coming: Sequence[Mapping[str, Value]]) -> None:
        """Says which values will be written next, so that what they are checked against is read for all at once."""
        for name, value in coming[0].items():
            field = self._type.fields[name]
            given = (each for values in coming if (each := values.get(name)) is not None)
            if field.type.kind is Kind.THING:
                self._tx.things(field.type.name).cache.expect(list(given))
            elif field.unique and value is not None:
                self._things.expect_holders(name, map(writes.slugify, given) if name == SLUG else given)

    def change(self, thing: str, values: Mapping[str, Value]) -> None:
        with writes.all_or_nothing(self._tx):
            self._require(thing)
            writes.change(self._reader, self._things, thing, self._checked(values))

    def replace(self, thing: str, values: Mapping[str, Value]) -> None:
        """Sets these fields, and resets the app's other fields to their defaults."""
        self.change(thing, {**{name: field.default for name, field in self._type.declared.items()}, **values})

    def delete(self, *things: str) -> None:
        for thing in things:
            with writes.all_or_nothing(self._tx):
                self._require(thing)
                writes.delete(self._reader, self._things, thing)

    def require_free_slug(self, text: str | None, thing: str | None) -> str | None:
        """Returns the slug that a text becomes. Refuses one that a write would have to number or leave out."""
        slug = writes.slugify(text)
        if text and text.strip() and not slug:
            raise BadValue(f"`{SLUG}`: {quoted(text)} has no letter or digit. Choose another, or leave it empty.")
        if slug and self._things.holder(SLUG, slug) not in (None, thing):
            raise BadValue(f"`{SLUG}`: Another {self._type.name} has {quoted(slug)}. Choose another.")
        return slug

    def _require(self, thing: str) -> None:
        if not self._things.exists(thing):
            raise NoSuchThing(self._type.name, thing)

    def _checked(self, values: Mapping[str, Value]) -> dict[str, Value]:
        for name, value in values.items():
            require_things(self._tx, self._schema, value, self._things.type_of(name), name)
        return dict(values)


def write(
    unit: UnitOfWork, type_name: str, work: Callable[[Writer], T], user: str | None = None
) -> tuple[T, int | None]:
    """Calls `work`, and then fires the triggers of all that it wrote, as one job. Returns its result and that job."""
    watch = Watch(unit.tx, unit.deployment.triggers)
    try:
        result = work(Writer(unit, type_name, user))
    finally:
        watch.stop()
    job = fire(unit, watch.changes(), None, user)
    return result, job.id if job else None
