"""A search as SQL. Users' values are always bound, never written into the statement."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from treadle.expression.model import Search, Test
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
# A number as a count of hundredths, or NULL where it is not exactly one. The bound keeps a sum of them within 64 bits.
_HUNDREDTHS = (
    "CASE WHEN abs({0}) >= 1e8 THEN NULL WHEN round({0} * 100) / 100 = {0} THEN CAST(round({0} * 100) AS BIGINT) END"
)


def select(layout: Layout, search: Search, values: Sequence[Value], skip: int, limit: int) -> tuple[str, list[Any]]:
    where, cells = where_clause(layout, search, values)
    keys = [key for name, down in search.order for key in _order(layout.columns[name], down != search.backward)]
    order = ", ".join([*keys, *(f"{key} DESC" if search.backward else key for key in layout.creation_order)])
    picked = layout.columns[search.pick or ID].sql
    return f"SELECT {picked} FROM {layout.table} {where} ORDER BY {order} LIMIT ? OFFSET ?", [*cells, limit, skip]


def aggregate(journal: Journal, layout: Layout, search: Search, values: Sequence[Value], function: str) -> Value:
    """Returns the count, min, max, sum or average of what a search picks."""
    where, cells = where_clause(layout, search, values)
    picked, source = layout.columns[search.pick or ID], f"FROM {layout.table} {where}"
    if function == "count":
        return float(journal.value(f"SELECT count(*) {source}", *cells))
    if function in ("min", "max"):
        return picked.from_cell(journal.value(f"SELECT {function}({picked.sql}) {source}", *cells))
    total, count = _sum_and_count(journal, picked.sql, source, cells)
    if not count:
        return None
    return from_decimal(total) if function == "sum" else quotient(total, Decimal(count))


def _sum_and_count(journal: Journal, picked: str, source: str, cells: list[Any]) -> tuple[Decimal, int]:
    """Returns the exact sum of the picked numbers, and how many there are.

    SQL's own sum of doubles gathers rounding errors. So the database adds up the usual amounts as whole hundredths,
    and only the other numbers are fetched. That is three times as fast as fetching them all.
    """
    rows = f"(SELECT {picked} AS amount, {_HUNDREDTHS.format(picked)} AS hundredths {source}) AS v"
    [(count, added, hundredths)] = journal.query(
        f"SELECT count(amount), count(hundredths), coalesce(sum(hundredths), 0) FROM {rows}", *cells
    )
    total = DECIMALS.scaleb(hundredths, -2)
    if added < count:
        rest = journal.stream(f"SELECT amount FROM {rows} WHERE amount IS NOT NULL AND hundredths IS NULL", *cells)
        total = DECIMALS.add(total, exact_sum(amount for (amount,) in rest))
    return total, count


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
