"""A search as SQL. Users' values are always bound, never written into the statement."""

from collections.abc import Sequence
from typing import Any

import orjson

from treadle.expression.model import Search, Test
from treadle.store.layout import Column, Layout
from treadle.values.types import ID, Kind, Value

_OPPOSITES = {
    Test.NOT_EQUAL: Test.EQUAL,
    Test.NOT_EMPTY: Test.EMPTY,
    Test.NOT_IN: Test.IN,
    Test.NOT_CONTAINS: Test.CONTAINS,
}
_FUNCTIONS = {"sum": "sum", "average": "avg", "min": "min", "max": "max"}


def select(layout: Layout, search: Search, values: Sequence[Value], skip: int, limit: int) -> tuple[str, list[Any]]:
    where, cells = _where(layout, search, values)
    keys = [(layout.columns[name].sql, descending) for name, descending in search.order]
    keys += [(key, False) for key in layout.creation_order]
    order = ", ".join(f"{key} {'DESC' if descending != search.backward else 'ASC'}" for key, descending in keys)
    picked = layout.columns[search.pick or ID].sql
    return f"SELECT {picked} FROM {layout.table} {where} ORDER BY {order} LIMIT ? OFFSET ?", [*cells, limit, skip]


def aggregate(layout: Layout, search: Search, values: Sequence[Value], function: str) -> tuple[str, list[Any]]:
    where, cells = _where(layout, search, values)
    what = "count(*)" if function == "count" else f"{_FUNCTIONS[function]}({layout.columns[search.pick or ID].sql})"
    return f"SELECT {what} FROM {layout.table} {where}", cells


def _where(layout: Layout, search: Search, values: Sequence[Value]) -> tuple[str, list[Any]]:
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
    if test is Test.EMPTY or (value is None and test in (Test.EQUAL, Test.CONTAINS)):
        return f"{column.sql} IS NULL"
    if test is Test.IN:
        return _among(column, value or (), cells)
    cells.append(column.to_cell(value))
    if test is not Test.CONTAINS:
        return f"{column.key if test is Test.EQUAL else column.sql} {test.value} ?"
    if column.many:
        return f"{layout.id} IN (SELECT owner FROM {column.items_table} WHERE item = ?)"
    return f"instr({column.sql}, ?) > 0"


def _among(column: Column, items: Sequence[Value], cells: list[Any]) -> str:
    present = [column.to_cell(item) for item in items if item is not None]
    is_number = column.kind in (Kind.NUMBER, Kind.INTERVAL)
    cells.append(orjson.dumps([repr(cell) for cell in present] if is_number else present).decode())
    among = f"{column.key} IN (SELECT {'exact_number(value)' if is_number else 'value'} FROM json_each(?))"
    return f"({among} OR {column.sql} IS NULL)" if len(present) < len(items) else among
