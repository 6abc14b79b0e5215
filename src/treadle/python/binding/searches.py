"""Finds things by the values of their fields.

The database compares what is stored. Where that is a text that does not compare as its value does, such as a Decimal's,
the things that pass the other conditions are compared here.
"""

import operator
from collections.abc import Callable, Mapping, Sequence, Set
from enum import Enum
from functools import partial
from typing import Any

from treadle.engine.state.reader import Reader
from treadle.engine.state.writes import slugify
from treadle.errors import BadValue, suggest
from treadle.expression.model import Search, Test
from treadle.python.binding.tables import Table, agrees
from treadle.python.types.annotations import has_own_order
from treadle.python.types.converters import Converter, dump_items, optional
from treadle.values.types import SLUG, TEXT, Value

_ORDERINGS = ("lt", "lte", "gt", "gte")
# Each comparison as the database makes it, and as Python makes it of a field's value and the given one.
_TESTS: Mapping[str, tuple[Test, Callable[[Any, Any], bool]]] = {
    "eq": (Test.EQUAL, operator.eq),
    "ne": (Test.NOT_EQUAL, operator.ne),
    "lt": (Test.LESS, operator.lt),
    "lte": (Test.AT_MOST, operator.le),
    "gt": (Test.GREATER, operator.gt),
    "gte": (Test.AT_LEAST, operator.ge),
    "in": (Test.IN, lambda value, given: value in given),
    "not_in": (Test.NOT_IN, lambda value, given: value not in given),
    "contains": (Test.CONTAINS, operator.contains),
}


class Query:
    """The things of a type that pass the conditions in `where`. Raises BadValue."""

    def __init__(self, reader: Reader, table: Table, where: Mapping[str, Any]) -> None:
        self._reader, self._table = reader, table
        self._constraints: list[tuple[str, Test]] = []
        self._values: list[Value] = []
        self._filters: list[Callable[[str], bool]] = []
        for written, value in where.items():
            self._add(written, value)

    def count(self) -> int:
        if self._filters:
            return len(self.ids())
        return int(self._reader.aggregate(Search(self._table.name, tuple(self._constraints)), self._values, "count"))

    def ids(self, order_by: Sequence[str] = (), skip: int = 0, limit: int | None = None) -> Sequence[Value]:
        table, order = self._table, [(name.removeprefix("-"), name.startswith("-")) for name in order_by]
        keys = tuple((table.single(name, "order_by"), descending) for name, descending in order)
        sorts = all(table.column(name)[1].sorts_as_stored for name, _ in order)
        search = Search(table.name, tuple(self._constraints), keys if sorts else ())
        if sorts and not self._filters:
            return self._reader.search(search, self._values, skip, limit)
        found = [id for id in self._reader.search(search, self._values) if all(test(id) for test in self._filters)]
        for name, descending in () if sorts else reversed(order):
            try:
                found.sort(key=partial(self._sort_key, name), reverse=descending)
            except TypeError:
                raise self._unordered(name) from None
        return tuple(found[skip:][:limit])

    def _add(self, written: str, value: Any) -> None:
        name, _, suffix = written.rpartition("__") if "__" in written else (written, "", "eq")
        if suffix not in _TESTS:
            raise BadValue(f"`__{suffix}` is not a comparison. {suggest(suffix, _TESTS)}")
        key, converter = self._table.column(name)
        test, single = _TESTS[suffix][0], optional(converter.item or converter)
        is_among = test in (Test.IN, Test.NOT_IN)
        try:
            if converter.item and test is not Test.CONTAINS:
                raise BadValue("A list field is searched with `__contains`.")
            if test is Test.CONTAINS and not (converter.item or (agrees(TEXT, single.type) and single.sorts_as_stored)):
                raise BadValue("`__contains` is for text and lists.")
            stored = dump_items(single, value) if is_among else single.dump(value)
        except BadValue as error:
            raise BadValue(f"{self._table.name}'s `{written}`: {error}") from None
        if stored is None or (single.sorts_as_stored if suffix in _ORDERINGS else single.equals_as_stored):
            self._constraints.append((key, test))
            self._values.append(stored)
        else:
            given = [single.load(each) for each in stored] if is_among else single.load(stored)
            self._filters.append(partial(self._passes, name, suffix, given))

    def _passes(self, name: str, suffix: str, given: Any, id: str) -> bool:
        value, compare = self._value(name, id), _TESTS[suffix][1]
        if suffix not in _ORDERINGS:
            return compare(value, given)
        try:
            return value is not None and compare(_sortable(value), _sortable(given))
        except TypeError:
            raise self._unordered(name) from None

    def _sort_key(self, name: str, id: str) -> tuple[Any, ...]:
        """Returns a key by which an empty field is lowest, as it is in the database."""
        key, converter = self._table.column(name)
        value = self._reader.field(self._table.name, id, key) if converter.sorts_as_stored else self._value(name, id)
        return () if value is None else (_sortable(value),)

    def _value(self, name: str, id: str) -> Any:
        table = self._table
        is_empty = self._reader.field(table.name, id, table.column(name)[0]) is None
        return None if is_empty else table.read(self._reader, id, name)

    def _unordered(self, name: str) -> BadValue:
        return BadValue(
            f"{self._table.name}'s `{name}` holds values of `{self._table.column(name)[1].label}` that have no order. "
            "Keep what you want to sort or compare by in a field of its own."
        )


def _sortable(value: Any) -> Any:
    """Returns what a value is ordered by. Raises TypeError for a set, whose `<` is no order."""
    if isinstance(value, Set):
        raise TypeError
    return value.value if isinstance(value, Enum) and not has_own_order(type(value)) else value


def as_matched(reader: Reader, table: Table, match: Mapping[str, Any]) -> dict[str, Value]:
    """Returns the fields of `match` as the one thing that has their values stores them, such as 9.50 for 9.5."""
    keys = [key for key, converter in map(table.column, match) if not (converter.item or converter.equals_as_stored)]
    where = {f"{name}__eq": slugify(each) if table.column(name)[0] == SLUG else each for name, each in match.items()}
    found = Query(reader, table, where).ids(limit=2) if keys else ()
    if len(found) > 1:
        raise BadValue(
            f"More than one {table.name} matches on {', '.join(f'`{name}`' for name in match)}: {found[0]} and "
            f"{found[1]}. Delete all but one, or match on more fields."
        )
    return {key: reader.field(table.name, id, key) for id in found for key in keys}


def as_listed(
    reader: Reader, table: Table, ids: Sequence[str], values: dict[str, Value], names: Sequence[str]
) -> list[tuple[Sequence[str], dict[str, Value]]]:
    """Returns things, each with the items to add to its lists or remove, written as those lists store them."""
    items = {key: each.item for key, each in map(table.column, names) if each.item and not each.item.equals_as_stored}
    if not items:
        return [(ids, values)]
    return [
        ((id,), values | {key: _as_held(values[key], reader.field(table.name, id, key), items[key]) for key in items})
        for id in ids
    ]


def _as_held(given: Sequence[Value], held: Sequence[Value], item: Converter) -> Value:
    """Returns the held texts that have the given values, and one text for each value that is not held."""
    texts, wanted = [(item.load(text), text) for text in held], list(map(item.load, given))
    for value, text in zip(wanted, given, strict=True):
        if all(value != other for other, _ in texts):
            texts.append((value, text))
    return tuple(text for value, text in texts if value in wanted)
