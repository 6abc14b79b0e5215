"""The steps that write things. They evaluate their expressions, and pass the values to `writes`."""

from collections.abc import Iterable, Iterator

from treadle.definition import model
from treadle.engine.state import writes
from treadle.engine.state.reader import Reader
from treadle.expression.model import THIS, Expression
from treadle.store.data.things import Fields, Things
from treadle.values.types import BUILT_IN_FIELDS, Kind, Value


def create(reader: Reader, action: model.Create) -> Value:
    things = reader.tx.things(action.type)
    if action.for_each is None:
        return writes.create(reader, things, evaluate(reader, action.set), action.match)
    items = each_as_this(reader, action.for_each.evaluate(reader))
    return tuple(writes.create(reader, things, evaluate(reader, action.set), action.match) for _ in items)


def change(reader: Reader, action: model.Change) -> Value:
    things, target = reader.tx.things(action.target.type.single.name), action.target.evaluate(reader)
    for thing in each_as_this(reader, _existing(things, action.target, target)):
        values = evaluate(reader, action.set)
        writes.change(reader, things, thing, values, _items(reader, action.add), _items(reader, action.remove))
    return target


def delete(reader: Reader, action: model.Delete) -> Value:
    things = reader.tx.things(action.target.type.single.name)
    for thing in _existing(things, action.target, action.target.evaluate(reader)):
        writes.delete(reader, things, thing)


def copy(reader: Reader, action: model.Copy) -> Value:
    things = reader.tx.things(action.target.type.single.name)
    declared = reader.tx.catalog.schema.types[things.type_name].declared
    copies = []
    for thing in _existing(things, action.target, action.target.evaluate(reader)):
        values = {name: things.get(thing, name) for name in declared if name not in BUILT_IN_FIELDS}
        copies.append(writes.create(reader, things, values))
    if action.target.type.kind is Kind.LIST:
        return tuple(copies)
    return copies[0] if copies else None


def evaluate(reader: Reader, expressions: model.Expressions) -> Fields:
    values = {}
    for name, expression in expressions.items():  # a comprehension is one more call on Python 3.11
        values[name] = expression.evaluate(reader)
    return values


def each_as_this(reader: Reader, items: Iterable[Value]) -> Iterator[Value]:
    """Yields each item, with expressions reading it as `this`."""
    for item in items:
        reader.values[THIS] = item
        yield item
    reader.values.pop(THIS, None)


def _items(reader: Reader, fields: model.Expressions) -> Fields:
    return {
        name: value.evaluate(reader) if value.type.kind is Kind.LIST else (value.evaluate(reader),)
        for name, value in fields.items()
    }


def _existing(things: Things, expression: Expression, target: Value) -> Iterator[str]:
    return writes.existing(things, target if expression.type.kind is Kind.LIST else (target,))
