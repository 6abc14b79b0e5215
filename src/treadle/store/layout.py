"""Where a type's things are stored, and how their values become cells."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from treadle.store.table import insert
from treadle.values.dates import from_millis, to_millis
from treadle.values.types import CREATED, ID, Field, Kind, Schema, Value, ValueType

_MILLISECOND = timedelta(milliseconds=1)
_CELLS: dict[Kind, tuple[str, Callable[[Value], Any] | None, Callable[[Any], Value] | None]] = {
    Kind.NUMBER: ("DOUBLE PRECISION", None, None),
    Kind.DATE: ("BIGINT", to_millis, from_millis),
    Kind.INTERVAL: ("DOUBLE PRECISION", lambda value: value / _MILLISECOND, lambda cell: cell * _MILLISECOND),
    Kind.YES_NO: ("BOOLEAN", None, bool),
}


@dataclass(frozen=True)
class Column:
    """A stored field, which may have left the app since. A list's items have a table of their own."""

    id: int
    type_name: str
    field: str
    table: str
    name: str
    kind: Kind  # of its value, or of its items
    target: str  # the type or the option set
    many: bool
    index: str | None  # "plain", "sparse" (leaves out empty values) or "unique"

    @cached_property
    def type(self) -> ValueType:
        single = ValueType(self.kind, self.target)
        return ValueType(Kind.LIST, item=single) if self.many else single

    @cached_property
    def sql(self) -> str:
        return f'"{self.name}"'

    @cached_property
    def key(self) -> str:
        """What its index holds. An empty yes/no counts as no, and one index finds both."""
        return f"coalesce({self.sql}, FALSE)" if self.kind is Kind.YES_NO else self.sql

    @cached_property
    def items_table(self) -> str:
        return f"treadle_items_{self.id}"

    @property
    def sql_type(self) -> str:
        return self._cell[0]

    @cached_property
    def converts(self) -> bool:
        return self._cell[2] is not None

    def to_cell(self, value: Value) -> Any:
        return value if value is None or self._cell[1] is None else self._cell[1](value)

    def from_cell(self, cell: Any) -> Value:
        return cell if cell is None or self._cell[2] is None else self._cell[2](cell)

    @cached_property
    def _cell(self) -> tuple[str, Callable[[Value], Any] | None, Callable[[Any], Value] | None]:
        return _CELLS.get(self.kind, ("TEXT", None, None))


class Layout:
    """A type's table, with what every read and write of it needs worked out once."""

    def __init__(self, name: str, columns: Mapping[str, Column], fields: Mapping[str, Field]) -> None:
        self.name, self.columns = name, columns
        self.table = columns[ID].table
        self.referrers: list[Column] = []  # the fields, in any type, that refer to this one
        every = list(columns.values())
        self.blank = {name: None if column.many else _default(fields, name) for name, column in columns.items()}
        self.list_defaults = {
            column.field: items for column in every if column.many and (items := _default(fields, column.field))
        }
        self.lists = [column.field for column in every if column.many]
        self.references = [column for column in every if column.kind is Kind.THING and not column.many]
        self.uniques = [column for column in every if column.index == "unique" and column.field != ID]
        self.converted = [(place, column) for place, column in enumerate(every) if column.converts and not column.many]
        self.id = columns[ID].sql
        self.creation_order = (columns[CREATED].sql, "seq")
        self.insert = insert(self.table, [column.sql for column in every])
        self.select = f"SELECT {', '.join(column.sql for column in every)} FROM {self.table} WHERE {self.id} = ?"
        self._updates: dict[tuple[str, ...], str] = {}

    def update(self, fields: tuple[str, ...]) -> str:
        if (sql := self._updates.get(fields)) is None:
            changes = ", ".join(f"{self.columns[name].sql} = ?" for name in fields)
            sql = self._updates[fields] = f"UPDATE {self.table} SET {changes} WHERE {self.id} = ?"
        return sql


def _default(fields: Mapping[str, Field], name: str) -> Value:
    return fields[name].default if name in fields else None


class Layouts(dict[str, Layout]):
    """Every stored type's layout, kept from one transaction to the next."""

    stamp: int | None = None  # the database's `layout` that they were read at
    schema = Schema()
