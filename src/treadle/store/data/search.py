"""A search as SQL. Users' values are always bound, never written into the statement."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from treadle.expression.model import Search, Test
from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.data.layout import Column, Layout
from treadle.store.journal import Journal
from treadle.values.arithmetic import DECIMALS, exact_sum, from_decimal, quotient
from treadle.values.types import CREATED, ID, Kind, Value

_OPPOSITES = {
    Test.NOT_EQUAL: Test.EQUAL,
    Test.NOT_EMPTY: Test.EMPTY,
    Test.NOT_MATCHES: Test.MATCHES,
    Test.NOT_IN: Test.IN,
    Test.NOT_CONTAINS: Test.CONTAINS,
}
_SUMS = ("sum", "average")
# A number as a count of hundredths, or NULL where it is not exactly one. The bound keeps a sum of them within 64 bits.
_HUNDREDTHS = (
    "CASE WHEN abs({0}) >= 1e8 THEN NULL WHEN round({0} * 100) / 100 = {0} THEN CAST(round({0} * 100) AS BIGINT) END"
)


def select(
    layout: Layout, search: Search, values: Sequence[Value], skip: int, limit: int, *, whole: bool = False
) -> tuple[str, list[Any]]:
    """Returns the statement for a search. With `whole`, things come as rows of `Layout.brief` and not as ids."""
    where, cells = where_clause(layout, search, values)
    start, end = _around_where(layout, search, whole)
    return f"{start} {where} {end}", [*cells, limit, skip]


@lru_cache(maxsize=1024)
def _around_where(layout: Layout, search: Search, whole: bool) -> tuple[str, str]:
    keys = [key for name, down in search.order for key in _order(layout.columns[name], down != search.backward)]
    order = ", ".join([*keys, *(f"{key} DESC" if search.backward else key for key in layout.creation_order)])
    picked = layout.brief if whole and not search.pick else layout.columns[search.pick or ID].sql
    return f"SELECT {picked} FROM {layout.table}", f"ORDER BY {order} LIMIT ? OFFSET ?"


def look_up(
    layout: Layout, columns: Sequence[Column], keys: Iterable[Sequence[Any]], limit: int
) -> tuple[str, list[Any]]:
    """Returns the statement for the things that have any of these rows of cells, as rows of `Layout.brief`."""
    held, given = [], []
    for place, column in enumerate(columns):
        cell = f"CAST(value ->> {place} AS {column.sql_type.split(' COLLATE')[0]})"
        held += [column.key(column.sql), column.sql] if column.is_cut else [column.key(column.sql)]
        given += [column.key(cell), cell] if column.is_cut else [cell]
    among = f"({', '.join(held)}) IN (SELECT {', '.join(given)} FROM ({columns[0].dialect.values('JSON')}) AS v)"
    found = f"(SELECT * FROM {layout.table} WHERE {among} LIMIT ?) AS found"
    return f"SELECT {layout.brief} FROM {found} ORDER BY {', '.join(layout.creation_order)}", [listed(keys), limit]


def spellings(journal: Journal, column: Column, text: str) -> Iterator[str]:
    """Yields the column's values that differ from the text only in case.

    It tries the starts of the text's spellings in the index's order. One look-up rules out all before what it finds.
    """
    key = column.key(column.sql)
    sql = f"SELECT {key} FROM {column.table} WHERE {key} >= ? ORDER BY {key} {column.dialect.index_order} LIMIT 1"
    starts, found = [""], ""
    while starts:
        start = starts.pop()
        if found < start and (found := journal.value(sql, start)) is None:
            return
        if len(start) < len(text) and found.startswith(start):
            letter = text[len(start)]
            cases = {letter, letter.lower(), letter.upper(), letter.upper().lower()}
            starts += sorted((start + each for each in cases if len(each) == 1), reverse=True)
        elif found == start:
            yield found


def aggregate(
    journal: Journal, layout: Layout, search: Search, values: Sequence[Value], function: str, expect_fractions: bool
) -> tuple[Value, bool]:
    """Returns the count, min, max, sum or average of what a search picks, and whether it `needs_fractions`.

    Where they are expected, they are asked for in the same round trip.
    """
    sql, cells = totals(layout, search, values, function)
    rows: list[Row] = []
    if expect_fractions and function in _SUMS:
        journal.defer(sql, cells, rows.extend)
    elif not needs_fractions(function, (rows := journal.query(sql, *cells))[0]):
        return from_totals(layout, search, function, rows[0]), False
    amounts, cells = _amounts(layout, search, values)
    fractions = journal.stream(f"SELECT amount FROM {amounts} WHERE amount IS NOT NULL AND hundredths IS NULL", *cells)
    rest = exact_sum(amount for (amount,) in fractions)
    return from_totals(layout, search, function, rows[0], rest), needs_fractions(function, rows[0])


def totals(layout: Layout, search: Search, values: Sequence[Value], function: str) -> tuple[str, list[Any]]:
    """Returns the statement for an aggregate's one row.

    SQL's own sum of doubles gathers rounding errors. So the database adds up the usual amounts as whole hundredths,
    and only the other numbers are fetched. That is three times as fast as fetching them all.
    """
    if function in _SUMS:
        amounts, cells = _amounts(layout, search, values)
        return f"SELECT count(amount), count(hundredths), coalesce(sum(hundredths), 0) FROM {amounts}", cells
    where, cells = where_clause(layout, search, values)
    picked = "*" if function == "count" else layout.columns[search.pick or ID].sql
    return f"SELECT {function}({picked}) FROM {layout.table} {where}", cells


def needs_fractions(function: str, row: Row) -> bool:
    """Returns whether a row of `totals` leaves out numbers that are not whole hundredths."""
    return function in _SUMS and bool(row[1] < row[0])


def from_totals(layout: Layout, search: Search, function: str, row: Row, fractions: Decimal = Decimal(0)) -> Value:
    if function not in _SUMS:
        return float(row[0]) if function == "count" else layout.columns[search.pick or ID].from_cell(row[0])
    count, _, hundredths = row
    if not count:
        return None
    total = DECIMALS.add(DECIMALS.scaleb(hundredths, -2), fractions)
    return from_decimal(total) if function == "sum" else quotient(total, Decimal(count))


def _amounts(layout: Layout, search: Search, values: Sequence[Value]) -> tuple[str, list[Any]]:
    where, cells = where_clause(layout, search, values)
    picked = layout.columns[search.pick or ID].sql
    return (
        f"(SELECT {picked} AS amount, {_HUNDREDTHS.format(picked)} AS hundredths FROM {layout.table} {where}) AS v",
        cells,
    )


def _order(column: Column, descending: bool) -> list[str]:
    """Returns the sort keys. Empty is lowest, and the start of a text comes first where its index holds that."""
    way = "DESC" if descending else "ASC"
    if column.field not in (ID, CREATED):
        way += " NULLS LAST" if descending else " NULLS FIRST"
    keys = [column.key(column.sql), column.sql] if column.is_cut and column.index else [column.sql]
    return [f"{key} {way}" for key in keys]


def where_clause(layout: Layout, search: Search, values: Sequence[Value]) -> tuple[str, list[Any]]:
    cells: list[Any] = []
    tests = [
        _test(layout, layout.columns[name], test, value, cells)
        for (name, test), value in zip(search.constraints, values, strict=True)
    ]
    return ("WHERE " + " AND ".join(tests) if tests else ""), cells


def _test(layout: Layout, column: Column, test: Test, value: Value, cells: list[Any]) -> str:
    if test is Test.NOT_EMPTY:
        return f"{column.sql} IS NOT NULL"
    if test in _OPPOSITES:
        return f"({_test(layout, column, _OPPOSITES[test], value, cells)}) IS NOT TRUE"
    if test is Test.EMPTY or (value is None and test in (Test.EQUAL, Test.CONTAINS, Test.MATCHES)):
        is_flag = column.kind is Kind.YES_NO and not column.many
        return f"({column.key(column.sql)} = FALSE AND {column.sql} IS NULL)" if is_flag else f"{column.sql} IS NULL"
    if test is Test.IN:
        return _among(column, value or (), cells)
    if test is Test.EQUAL or (test is Test.CONTAINS and column.many):
        cells += column.twice(value)
        owners = f"SELECT owner FROM {column.items_table} WHERE {column.equals}"
        return f"{layout.id} IN ({owners})" if column.many else column.equals
    cells.append(column.to_cell(value))
    if test is Test.MATCHES:
        return f"{column.sql} {column.dialect.matches} ?"
    if test is Test.CONTAINS:
        return f"{column.dialect.find_text}({column.sql}, ?) > 0"
    return f"{column.dialect.selective if column.index else ''}({column.sql} {test.value} ?)"


def _among(column: Column, items: Sequence[Value], cells: list[Any]) -> str:
    present = [column.to_cell(item) for item in items if item is not None]
    cells.append(listed(present))
    values = column.dialect.values(column.sql_type.split(" COLLATE")[0])
    if column.is_cut:
        among = (
            f"({column.key(column.sql)}, {column.sql}) IN (SELECT {column.key('value')}, value FROM ({values}) AS v)"
        )
    else:
        among = f"{column.key(column.sql)} IN ({values})"
    return f"({among} OR {column.sql} IS NULL)" if len(present) < len(items) else among
