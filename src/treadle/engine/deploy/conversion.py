"""Converts a stored value to another type, by way of its text."""

from collections.abc import Callable
from contextlib import suppress

from treadle.definition.model import Definition
from treadle.errors import BadValue
from treadle.values.convert import from_text, to_json
from treadle.values.numbers import exact_text
from treadle.values.types import Kind, Value, ValueType


def as_text(value: Value) -> str:
    """Returns numbers and dates in full, which the text that people read is not."""
    if isinstance(value, tuple):
        return ", ".join(map(as_text, value))
    plain = exact_text(value) if isinstance(value, float) else to_json(value)
    return ("yes" if plain else "no") if isinstance(plain, bool) else "" if plain is None else str(plain)


def converter(
    held: ValueType,
    wanted: ValueType,
    definition: Definition,
    exists: Callable[[str], bool],
    *,
    clear_bad: bool = False,
) -> Callable[[Value], Value]:
    """Returns a function that raises BadValue, or with `clear_bad` empties. `exists` knows the wanted things' ids."""
    single = wanted.single

    def one(value: Value) -> Value:
        if value is None or held.single == single:
            return value
        new = from_text(as_text(value), single, definition.schema, definition.settings.zone)
        if single.kind is Kind.THING and new and not exists(new):
            raise BadValue(f"`{new}` is not the id of a {single.name}.")
        return new

    def one_or_none(value: Value) -> Value:
        with suppress(BadValue):
            return one(value)
        return None

    def convert(value: Value) -> Value:
        try:
            items = tuple(map(one_or_none if clear_bad else one, value if held.kind is Kind.LIST else (value,)))
            if wanted.kind is not Kind.LIST and len(items) > 1:
                raise BadValue(f"its list has {len(items)} items, and the field is to hold one.")
        except BadValue as error:
            if clear_bad:
                return wanted.empty
            raise BadValue(f"{error} Fix such values under the old type, or empty them with --clear-bad.") from None
        return items if wanted.kind is Kind.LIST else items[0]

    return convert
