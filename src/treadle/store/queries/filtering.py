"""The dashboard's filters as SQL. Unlike the searches of expressions, they go by what a table of things shows.

A constraint's value is a text for a thing, which is its name or its id, and a list of periods for a date.
The `tests` are about a table that the query calls `seen`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from treadle.expression.model import Search, Test
from treadle.store.data.layout import Column
from treadle.store.queries.names import Names, either, reads_as
from treadle.store.queries.paging import Condition
from treadle.store.transaction import Transaction
from treadle.values.folding import sort_key
from treadle.values.local_dates import Period
from treadle.values.names import WORDS
from treadle.values.numbers import number_text
from treadle.values.types import CREATED, ID, Kind, Value

SORTED_LENGTH = 200  # characters of a text that decide its order

_OPPOSITES = {Test.NOT_EQUAL: Test.EQUAL, Test.NOT_CONTAINS: Test.CONTAINS, Test.NOT_EMPTY: Test.EMPTY}
_ORDERS = {Test.LESS: operator.lt, Test.AT_MOST: operator.le, Test.GREATER: operator.gt, Test.AT_LEAST: operator.ge}


class Comparison(NamedTuple):
    """A test of a text's order. It is made in Python, since the databases have no order in common but code points."""

    cell: Condition
    holds: Callable[[str | None], bool]


class Constraints:
    """A search's constraints: the `tests`, those that an index answers by their fields, and the `comparisons`."""

    def __init__(self, tx: Transaction, search: Search, values: Sequence[Value]) -> None:
        self._tx, self._columns = tx, tx.catalog.columns(search.type)
        self._id = f"seen.{self._columns[ID].sql}"
        self.tests: list[Condition] = []
        self.indexed: list[tuple[str, Condition]] = []
        self.comparisons: list[Comparison] = []
        for (field, test), value in zip(search.constraints, values, strict=True):
            self._add(self._columns[field], test, value)

    def shown(self, column: Column) -> Condition:
        """Returns SQL for what a column is sorted by: a thing's name, and a list's first item."""
        cell: Condition = (_outer(column),)
        if column.kind is Kind.THING:
            cell = Names(self._tx, column.target).name_of(cell[0])
        sql = f"substr({cell[0]}, 1, {SORTED_LENGTH})" if column.kind in WORDS else cell[0]
        if column.many:
            sql = f"(SELECT {sql} FROM {column.items_table} AS items WHERE owner = {self._id} ORDER BY place LIMIT 1)"
        return sql, *cell[1:]

    def _add(self, column: Column, test: Test, value: Value) -> None:
        if test in _ORDERS and column.kind in WORDS:
            compare, limit = _ORDERS[test], sort_key(value[:SORTED_LENGTH])
            self.comparisons.append(
                Comparison(self.shown(column), lambda text: text is not None and compare(sort_key(text), limit))
            )
            return
        condition, is_indexed = self._test(column, _OPPOSITES.get(test, test), value)
        if test in _OPPOSITES:
            self.tests.append((f"({condition[0]}) IS NOT TRUE", *condition[1:]))
        elif is_indexed:
            self.indexed.append((column.field, condition))
        else:
            self.tests.append(condition)

    def _test(self, column: Column, test: Test, value: Value) -> tuple[Condition, bool]:
        """Returns a condition, and whether the column's index answers it."""
        if test is Test.EMPTY or value is None:
            return (f"{column.sql} IS NULL",), False
        if column.kind in WORDS:
            condition, is_exact = self._words(column, value, whole=test is Test.EQUAL)
        else:
            condition, is_exact = self._amount(column, Test.EQUAL if column.many else test, value)
        if not column.many:
            return condition, is_exact and bool(column.index)
        items = f"SELECT 1 FROM {column.items_table} AS items WHERE owner = {self._id} AND ({condition[0]}) LIMIT 1"
        return (f"({items}) IS NOT NULL", *condition[1:]), False

    def _words(self, column: Column, text: str, *, whole: bool) -> tuple[Condition, bool]:
        """A whole text that some thing has means just that text. Any other is found in every spelling."""
        if column.field == ID and (end := text.removeprefix("…")) != text:  # as the table shows a long id
            return (f"substr({column.cell}, length({column.cell}) + {1 - len(end)}) = ?", end), False
        if column.kind is not Kind.THING:
            source = column.items_table if column.many else column.table
            sql = f"SELECT 1 FROM {source} WHERE {column.equals} LIMIT 1"
            if whole and (column.kind is Kind.OPTION or self._tx.journal.value(sql, *column.twice(text))):
                return (column.equals, *column.twice(text)), True
            return reads_as(column.dialect, column.cell, text, whole=whole), False
        names = Names(self._tx, column.target)
        thing = names.identified(text)
        found = [thing] if thing else names.where(names.exactly(text), 2) if whole else []
        if len(found) == 1:
            return (column.equals, found[0]), True
        return names.holds_for(_outer(column), names.exactly(text) if found else names.like(text, whole=whole)), False

    def _amount(self, column: Column, test: Test, value: Value) -> tuple[Condition, bool]:
        cell = column.cell
        if column.kind is Kind.DATE:
            return _within(cell, test, value), column.field == CREATED or test is Test.EQUAL
        if column.kind is Kind.YES_NO:  # its index takes empty for no
            return (f"{column.equals} AND {cell} IS NOT NULL", value), True
        low = high = value = column.to_cell(value)
        if column.kind is Kind.NUMBER:
            low, high = _shown_alike(value, -1), _shown_alike(value, 1)
        if test is not Test.EQUAL:
            return (f"{cell} {test.value} ?", low if test in (Test.LESS, Test.AT_LEAST) else high), False
        near = f"FROM {column.table} WHERE ({cell} >= ? AND {cell} < ?) OR ({cell} > ? AND {cell} <= ?)"
        if column.index and not self._tx.journal.value(f"SELECT 1 {near} LIMIT 1", low, value, value, high):
            return (column.equals, value), True  # for one value, the index also has the order of creation
        return (f"{cell} BETWEEN ? AND ?", low, high), True


def _outer(column: Column) -> str:
    """Returns a value's cell as a subquery names it."""
    return "items.item" if column.many else f"seen.{column.sql}"


def _within(cell: str, test: Test, periods: Sequence[Period]) -> Condition:
    if test is Test.EQUAL:
        return either((f"{cell} >= ? AND {cell} < ?", *period) for period in periods)
    edge = periods[0].start if test in (Test.LESS, Test.AT_LEAST) else periods[-1].stop
    return f"{cell} {'<' if test in (Test.LESS, Test.AT_MOST) else '>='} ?", edge


def _shown_alike(number: float, way: int) -> float:
    """Returns the furthest number, up or down, that is shown as this one is: 0.30000000000000004 is shown as 0.3."""
    text = number_text(number)
    while math.isfinite(beyond := math.nextafter(number, way * math.inf)) and number_text(beyond) == text:
        number = beyond
    return number
