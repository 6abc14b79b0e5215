"""A type's things a page at a time, filtered and sorted."""

from collections.abc import Sequence
from dataclasses import replace

from treadle.errors import TreadleError
from treadle.expression.model import Search, Test
from treadle.store.data.layout import Column, Layout
from treadle.store.data.search import where_clause
from treadle.store.queries import paging
from treadle.store.queries.paging import Condition, Key, Page, scan
from treadle.store.transaction import Transaction
from treadle.values.types import CREATED, SLUG, Value

Fields = dict[str, Value]


class Browser:
    """Pages through a search with one sort key. Things that are equal in it go by creation, in the same direction."""

    def __init__(self, tx: Transaction, search: Search, values: Sequence[Value]) -> None:
        self._journal, self._layout = tx.journal, Layout(search.type, tx.catalog.columns(search.type), {})
        [(name, self._descending)] = search.order
        self._by = self._layout.columns[name]
        self._indexed: list[Condition] = []
        self._tests: list[Condition] = []
        for (field, test), value in zip(search.constraints, values, strict=True):
            sql, cells = where_clause(self._layout, replace(search, constraints=((field, test),)), [value])
            is_quick = test is Test.EQUAL and self._layout.columns[field].index and name in (CREATED, field)
            (self._indexed if is_quick else self._tests).append((sql.removeprefix("WHERE "), *cells))

    def sorts_some(self) -> int | None:
        """Returns how many of the newest things a page sorts, where there are many and no index has the order."""
        beyond = f"SELECT 1 FROM {self._layout.table} LIMIT 1 OFFSET {paging.WINDOW}"
        return paging.WINDOW if not _has_order(self._by) and self._journal.value(beyond) else None

    def page(self, limit: int, after: Key | None, *, newest: int | None = None) -> Page[Fields]:
        """Returns the page after a key. With `newest`, it looks at only that many of the things."""
        table, indexed, tests = self._layout.table, self._indexed, self._tests
        if newest:
            order = ", ".join(f"{key} DESC" for key in self._layout.creation_order)
            table = f"(SELECT * FROM {table} ORDER BY {order} LIMIT {newest}) AS newest"
        if not _has_order(self._by):  # every row is read for the sorting anyway
            indexed, tests = indexed + tests, []
        things: list[Fields] = []
        columns = [column.sql for column in self._layout.columns.values()]
        for conditions, order in self._stages(after):
            page = scan(
                self._journal, table, key=["seq"], columns=columns, order=order, indexed=indexed + conditions,
                tests=tests, limit=limit,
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
        created = ", ".join(self._layout.creation_order)
        by_creation = ", ".join(f"{key} {way}" for key in self._layout.creation_order)
        key = self._by.key(self._by.sql)
        place = after and self._journal.one(
            f"SELECT {key}, {created} FROM {self._layout.table} WHERE seq = ?", after[0]
        )
        if after and not place:
            raise TreadleError("The thing that this page goes on from has been deleted. Start from the first page.")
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


def _has_order(column: Column) -> bool:
    return column.index in ("plain", "unique") and column.field != SLUG
