"""The steps that write things."""

import unicodedata
from collections.abc import Iterable, Sequence

import regex

from treadle.definition import actions
from treadle.engine.state import prices
from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.expression.model import THIS, Expression, Search, Test
from treadle.store.data.things import Fields, Things
from treadle.values.types import BUILT_IN_FIELDS, CREATOR, SLUG, Kind, Value

LONGEST_SLUG = 240  # Bubble's 250, less room for the number that tells clashes apart


def create(reader: Reader, action: actions.Create) -> Value:
    things = reader.tx.things(action.type)
    if action.for_each is None:
        return _create(reader, things, action)
    return tuple(_create(reader, things, action) for _ in _each(reader, action.for_each.evaluate(reader)))


def change(reader: Reader, action: actions.Change) -> Value:
    things, target = reader.tx.things(action.target.type.single.name), action.target.evaluate(reader)
    for thing in _each(reader, _existing(things, action.target, target)):
        values = _evaluate(reader, things, action.set, thing)
        add, remove = _items(reader, action.add), _items(reader, action.remove)
        if things.change(thing, values, add, remove):
            reader.workload += prices.THING_WRITTEN
    return target


def delete(reader: Reader, action: actions.Delete) -> Value:
    things = reader.tx.things(action.target.type.single.name)
    for thing in _existing(things, action.target, action.target.evaluate(reader)):
        things.delete(thing)
        reader.workload += prices.THING_DELETED


def copy(reader: Reader, action: actions.Copy) -> Value:
    things = reader.tx.things(action.target.type.single.name)
    declared = reader.tx.catalog.schema.types[things.type_name].declared
    copies = []
    for thing in _existing(things, action.target, action.target.evaluate(reader)):
        values = {name: things.get(thing, name) for name in declared if name not in BUILT_IN_FIELDS}
        copies.append(insert(reader, things, values))
    if action.target.type.kind is Kind.LIST:
        return tuple(copies)
    return copies[0] if copies else None


def _create(reader: Reader, things: Things, action: actions.Create) -> str:
    values = {name: value.evaluate(reader) for name, value in action.set.items()}
    thing = _match(reader, action, values) if action.match else None
    if SLUG in values:
        values[SLUG] = free_slug(things, values[SLUG], thing)
    if thing is None:
        return insert(reader, things, values)
    if things.change(thing, values):
        reader.workload += prices.THING_WRITTEN
    return thing


def insert(reader: Reader, things: Things, values: Fields) -> str:
    values[CREATOR] = reader.user
    reader.workload += prices.THING_WRITTEN
    return things.create(values)


def _match(reader: Reader, action: actions.Create, values: Fields) -> str | None:
    wanted = [_slug(values[name]) if name == SLUG else values[name] for name in action.match]
    names = ", ".join(f"`{name}`" for name in action.match)
    if all(value is None for value in wanted):
        raise RunFailure(
            f"`match` has nothing to go by, since {names} is empty here, and it would overwrite another {action.type} "
            "that has none. Leave such items out with `only_when` or `:filtered`."
        )
    found = reader.search(Search(action.type, tuple((name, Test.EQUAL) for name in action.match)), wanted, limit=2)
    if len(found) > 1:
        raise RunFailure(
            f"More than one {action.type} matches on {names}: {found[0]} and {found[1]}. "
            "Delete all but one, or match on more fields."
        )
    return found[0] if found else None


def _evaluate(reader: Reader, things: Things, fields: actions.Expressions, thing: str) -> Fields:
    values = {name: value.evaluate(reader) for name, value in fields.items()}
    if SLUG in values:
        values[SLUG] = free_slug(things, values[SLUG], thing)
    return values


def _items(reader: Reader, fields: actions.Expressions) -> dict[str, Sequence[Value]]:
    return {
        name: value.evaluate(reader) if value.type.kind is Kind.LIST else (value.evaluate(reader),)
        for name, value in fields.items()
    }


def _existing(things: Things, expression: Expression, target: Value) -> Iterable[str]:
    for thing in target if expression.type.kind is Kind.LIST else (target,):
        if thing is not None and things.exists(thing):
            yield str(thing)  # of `thing now` too, `this` is the thing as it is, not as it was


def _each(reader: Reader, items: Iterable[Value]) -> Iterable[Value]:
    for item in items:
        reader.values[THIS] = item
        yield item
    reader.values.pop(THIS, None)


def _slug(text: str | None) -> str | None:
    plain = regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFKD", text or ""))
    words = regex.sub(r"[^\p{L}\p{M}\p{N}]+", "-", unicodedata.normalize("NFC", plain).lower())
    return words[:LONGEST_SLUG].strip("-") or None


def free_slug(things: Things, text: str | None, thing: str | None) -> str | None:
    """As in Bubble, a slug that is taken gets -1, -2 and so on."""
    slug = _slug(text)
    if slug is None or things.holder(SLUG, slug) in (None, thing):
        return slug
    own = things.get(thing, SLUG)
    if own and regex.fullmatch(rf"{regex.escape(slug)}-[0-9]+", own):
        return str(own)
    # By doubling and then halving, so that the thousandth clash does not take a thousand tries.
    taken, free = 0, 1
    while things.holder(SLUG, f"{slug}-{free}"):
        taken, free = free, free * 2
    while free - taken > 1:
        middle = (taken + free) // 2
        taken, free = (middle, free) if things.holder(SLUG, f"{slug}-{middle}") else (taken, middle)
    return f"{slug}-{free}"
