"""The steps that write things. They evaluate their expressions, and pass the values to `writes`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from treadle.definition import model
from treadle.engine.state import writes
from treadle.engine.state.read_ahead import SAMPLE, ReadAhead
from treadle.engine.state.reader import Reader
from treadle.expression.model import THIS, Expression
from treadle.store import Transaction
from treadle.store.data.layout import Fields
from treadle.store.data.things import Things
from treadle.values.types import BUILT_IN_FIELDS, Kind, Value


def create(reader: Reader, action: model.Create) -> Value:
    if action.for_each is None:
        return _create(reader, action)
    return tuple(_for_each(reader, action.for_each.evaluate(reader), _create, action))


def change(reader: Reader, action: model.Change) -> Value:
    target = action.target.evaluate(reader)
    if action.target.type.kind is Kind.LIST:
        reader.tx.things(action.target.type.single.name).cache.expect(target)
    _for_each(reader, target if action.target.type.kind is Kind.LIST else (target,), _change, action)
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


def let(reader: Reader, action: model.Let) -> Value:
    return action.value.evaluate(reader)


ACTIONS: dict[type, Callable[[Reader, Any], Value]] = {
    model.Create: create,
    model.Change: change,
    model.Delete: delete,
    model.Copy: copy,
    model.Let: let,
}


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


def _for_each(
    reader: Reader, items: Sequence[Value], perform: Callable[[Reader, Any], Value], action: Any
) -> list[Value]:
    """Performs an action with each item as `this`, and reads ahead where that saves round trips."""
    if len(items) <= SAMPLE or not reader.tx.is_remote:
        return [perform(reader, action) for _ in each_as_this(reader, items)]

    def probe(tx: Transaction, place: int) -> None:
        perform(Reader(tx, reader.values | {THIS: items[place]}, reader.user, reader.scheduled), action)

    ahead, results = ReadAhead(between_runs=False), []
    for place, _ in enumerate(each_as_this(reader, items)):
        if ahead.is_due(reader.tx, place):
            ahead.read(reader.tx, probe, range(place, len(items)))
        results.append(perform(reader, action))
    return results


def _create(reader: Reader, action: model.Create) -> str:
    return writes.create(reader, reader.tx.things(action.type), evaluate(reader, action.set), action.match)


def _change(reader: Reader, action: model.Change) -> None:
    things, thing = reader.tx.things(action.target.type.single.name), reader.values[THIS]
    if thing is not None and things.exists(thing):
        reader.values[THIS] = thing = str(thing)  # the thing itself, and not as a trigger saw it
        values = evaluate(reader, action.set)
        writes.change(reader, things, thing, values, _items(reader, action.add), _items(reader, action.remove))


def _items(reader: Reader, fields: model.Expressions) -> Fields:
    return {
        name: value.evaluate(reader) if value.type.kind is Kind.LIST else (value.evaluate(reader),)
        for name, value in fields.items()
    }


def _existing(things: Things, expression: Expression, target: Value) -> Iterator[str]:
    return writes.existing(things, target if expression.type.kind is Kind.LIST else (target,))
