"""A type's things a page at a time, filtered and sorted."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

from treadle.errors import TreadleError
from treadle.expression.model import Search
from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.data.layout import Layout
from treadle.store.queries import paging
from treadle.store.queries.filtering import Constraints
from treadle.store.queries.paging import Condition, Key, Page, scan, where
from treadle.store.transaction import Transaction
from treadle.values.folding import sort_key
from treadle.values.names import WORDS
from treadle.values.types import CREATED, Kind, Value

Fields = dict[str, Value]

_GONE = "The thing that this page goes on from has been deleted. Start from the first page."


class Browser:
    """Pages through a search with one sort key. Things that are equal in it go by creation, in the same direction.

    An index gives the order of numbers and dates. Every other order is made here, so that both databases agree on it.
    """

    def __init__(self, tx: Transaction, search: Search, values: Sequence[Value]) -> None:
        self._journal, self._layout = tx.journal, Layout(search.type, tx.catalog.columns(search.type), {})
        self._constraints = Constraints(tx, search, values)
        [(name, self._descending)] = search.order or [(CREATED, False)]
        self._by = self._layout.columns[name]
        self._columns = [column.sql for column in self._layout.columns.values()]
        self._created = ", ".join(self._layout.creation_order)
        self._indexed = [condition for _, condition in self._constraints.indexed]
        has_index = self._by.index in ("plain", "unique") and self._by.kind not in (*WORDS, Kind.YES_NO)
        self._has_order = has_index and not self._constraints.comparisons

    def sorts_some(self) -> int | None:
        """Returns how many of the newest things a page sorts, where there are many and no index has the order."""
        narrowed, values = where(self._indexed)
        beyond = f"SELECT 1 FROM {self._layout.table} {narrowed} LIMIT 1 OFFSET {paging.WINDOW}"
        return paging.WINDOW if not self._has_order and self._journal.value(beyond, *values) else None

    def page(self, limit: int, after: Key | None, *, newest: int | None = None) -> Page[Fields]:
        """Returns the page after a key. With `newest`, it looks at only that many of the things."""
        return self._by_index(limit, after) if self._has_order else self._sorted(limit, after, newest)

    def count(self) -> int:
        if self._constraints.comparisons:
            return sum(1 for _ in self._matches([("seq",)]))
        narrowed, values = where(self._indexed + self._constraints.tests)
        return int(self._journal.value(f"SELECT count(*) FROM {self._layout.table} AS seen {narrowed}", *values))

    def ids(self) -> list[str]:
        """Returns the ids of all the matches, in creation order."""
        cells = [(key,) for key in (*self._layout.creation_order, self._layout.id)]
        return [row[-1] for row in sorted(self._matches(cells))]

    def _matches(self, cells: list[Condition], newest: int | None = None) -> Iterator[Row]:
        """Yields some cells of each match, in no order."""
        comparisons = self._constraints.comparisons
        picked = [*cells, *(each.cell for each in comparisons)]
        (narrowed, values), (tested, test_values) = where(self._indexed), where(self._constraints.tests)
        if newest:
            narrowed += f" ORDER BY {', '.join(f'{key} DESC' for key in self._layout.creation_order)} LIMIT {newest}"
        rows = self._journal.stream(
            f"SELECT {', '.join(each[0] for each in picked)} "
            f"FROM (SELECT * FROM {self._layout.table} {narrowed}) AS seen {tested}",
            *(value for each in picked for value in each[1:]), *values, *test_values,
        )  # fmt: skip
        if not comparisons:
            return rows
        return (
            row[: len(cells)]
            for row in rows
            if all(each.holds(text) for each, text in zip(comparisons, row[len(cells) :], strict=True))
        )

    def _sorted(self, limit: int, after: Key | None, newest: int | None) -> Page[Fields]:
        table, shown = self._layout.table, self._constraints.shown(self._by)
        places: Iterator[tuple[Any, ...]]
        places = map(self._place, self._matches([shown, *((key,) for key in self._layout.creation_order)], newest))
        if after:
            sql = f"SELECT {shown[0]}, {self._created} FROM {table} AS seen WHERE seq = ?"
            if not (row := self._journal.one(sql, *shown[1:], after[0])):
                raise TreadleError(_GONE)
            places = filter(self._place(row).__gt__ if self._descending else self._place(row).__lt__, places)
        numbers = [place[-1] for place in (heapq.nlargest if self._descending else heapq.nsmallest)(limit + 1, places)]
        sql = f"SELECT seq, {', '.join(self._columns)} FROM {table} WHERE seq IN ({self._journal.dialect.values()})"
        things = {seq: self._fields(cells) for seq, *cells in self._journal.query(sql, listed(numbers[:limit]))}
        return Page([things[seq] for seq in numbers[:limit]], (numbers[limit - 1],) if len(numbers) > limit else None)

    def _place(self, row: Row) -> tuple[Any, ...]:
        """Returns the sort key for a value, a time of creation and a row's number. Empty is lowest."""
        value, created, seq = row
        return value is not None, sort_key(value) if type(value) is str else value, value, created, seq

    def _by_index(self, limit: int, after: Key | None) -> Page[Fields]:
        indexed, tests = list[Condition](), list(self._constraints.tests)
        for field, condition in self._constraints.indexed:
            (indexed if self._by.field in (CREATED, field) else tests).append(condition)
        things: list[Fields] = []
        for conditions, order in self._stages(after):
            page = scan(
                self._journal, self._layout.table, key=["seq"], columns=self._columns, order=order,
                indexed=indexed + conditions, tests=tests, limit=limit,
            )  # fmt: skip
            for seq, *cells in page.items:
                if len(things) == limit:
                    return Page(things, after)
                things.append(self._fields(cells))
                after = (seq,)
            if page.next:
                return Page(things, page.next, page.window)
        return Page(things)

    def _stages(self, after: Key | None) -> list[tuple[list[Condition], str]]:
        """Returns the conditions and order of each query. No comparison finds empty values, so those have their own."""
        way, beyond = ("DESC", "<") if self._descending else ("ASC", ">")
        by_creation = ", ".join(f"{key} {way}" for key in self._layout.creation_order)
        key, created = self._by.sql, self._created
        place = after and self._journal.one(
            f"SELECT {key}, {created} FROM {self._layout.table} WHERE seq = ?", after[0]
        )
        if after and not place:
            raise TreadleError(_GONE)
        later: list[Condition] = [(f"({created}) {beyond} (?, ?)", *place[1:])] if place else []
        if self._by.field == CREATED:
            return [(later, by_creation)]
        order = f"{key} {way} NULLS {'LAST' if self._descending else 'FIRST'}, {by_creation}"
        empty: list[Condition] = [(f"{key} IS NULL",)]
        filled: list[Condition] = [(f"{key} IS NOT NULL",)]
        stages = [filled, empty] if self._descending else [empty, filled]
        if place and place[0] is None:
            empty += later
            stages = stages[stages.index(empty) :]
        elif place:
            filled.append((f"({key}, {created}) {beyond} (?, ?, ?)", *place))
            stages = stages[stages.index(filled) :]
        return [(conditions, order) for conditions in stages]

    def _fields(self, cells: Sequence[Value]) -> Fields:
        """Returns a row's values, and of a list only whether it has items."""
        columns = zip(self._layout.columns.items(), cells, strict=True)
        return {name: cell is not None if column.many else column.from_cell(cell) for (name, column), cell in columns}


def count_up_to(tx: Transaction, type_name: str, most: int) -> int:
    table = tx.catalog.columns(type_name)[CREATED].table
    return int(tx.journal.value(f"SELECT count(*) FROM (SELECT 1 FROM {table} LIMIT {most}) AS counted"))


def list_start(tx: Transaction, type_name: str, thing: str, field: str, most: int) -> tuple[Value, ...]:
    """Returns the first items of a list field, without reading the rest."""
    column = tx.catalog.columns(type_name)[field]
    sql = f"SELECT item FROM {column.items_table} WHERE owner = ? ORDER BY place LIMIT ?"
    return tuple(map(column.from_cell, tx.journal.column(sql, thing, most)))
