"""Where a type's things are stored, and how their values become cells."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from treadle.store.backends.base import StoredType
from treadle.store.backends.dialect import Dialect
from treadle.store.table import insert, update
from treadle.values.dates import MILLISECOND, from_millis, to_millis
from treadle.values.types import CREATED, ID, SLUG, Field, Kind, Schema, Value, ValueType

Fields = dict[str, Value]

LONG = 10_000  # bytes. Where many things are read in case they are needed, a longer text is left out
LONG_TEXT = ""  # and this stands for it

_CELLS: dict[Kind, tuple[str, Callable[[Value], Any] | None, Callable[[Any], Value] | None]] = {
    Kind.NUMBER: ("DOUBLE PRECISION", None, None),
    Kind.DATE: ("BIGINT", to_millis, from_millis),
    Kind.INTERVAL: ("DOUBLE PRECISION", lambda value: value / MILLISECOND, lambda cell: cell * MILLISECOND),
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
    dialect: Dialect

    @cached_property
    def type(self) -> ValueType:
        single = ValueType(self.kind, self.target)
        return ValueType(Kind.LIST, item=single) if self.many else single

    @cached_property
    def sql(self) -> str:
        return f'"{self.name}"'

    @cached_property
    def cell(self) -> str:
        """The column of one value, which for a list is in its items' table."""
        return "item" if self.many else self.sql

    @cached_property
    def brief(self) -> str:
        """The column, with LONG_TEXT in place of a long text."""
        if self.many or self.kind not in (Kind.TEXT, Kind.FILE):
            return self.sql
        return f"CASE WHEN {self.dialect.length}({self.sql}) > {LONG} THEN '{LONG_TEXT}' ELSE {self.sql} END"

    @cached_property
    def is_cut(self) -> bool:
        """Whether its index holds only the start of each value."""
        may_be_long = self.kind in (Kind.TEXT, Kind.FILE) and self.field not in (ID, SLUG)
        return may_be_long and self.dialect.indexed_length is not None

    def key(self, of: str) -> str:
        """Returns what an index holds of a value. An empty yes/no counts as no, and one index finds both."""
        if self.kind is Kind.YES_NO and not self.many:
            return f"coalesce({of}, FALSE)"
        return f"left({of}, {self.dialect.indexed_length})" if self.is_cut else of

    @cached_property
    def equals(self) -> str:
        """A test that can use the index. It takes the cells that `twice` returns."""
        if self.is_cut:
            return f"({self.key(self.cell)} = {self.key('?')} AND {self.cell} = ?)"
        return f"{self.key(self.cell)} = ?"

    def twice(self, value: Value) -> tuple[Any, ...]:
        return (value, value) if self.is_cut else (self.to_cell(value),)

    @cached_property
    def items_table(self) -> str:
        return f"treadle_items_{self.id}"

    @property
    def sql_type(self) -> str:
        return self._cell[0] or self.dialect.text

    @cached_property
    def converts(self) -> bool:
        return self._cell[2] is not None

    def to_cell(self, value: Value) -> Any:
        return value if value is None or self._cell[1] is None else self._cell[1](value)

    def from_cell(self, cell: Any) -> Value:
        return cell if cell is None or self._cell[2] is None else self._cell[2](cell)

    @cached_property
    def _cell(self) -> tuple[str, Callable[[Value], Any] | None, Callable[[Any], Value] | None]:
        return _CELLS.get(self.kind, ("", None, None))


class Layout:
    """A type's table, with what every read and write of it needs worked out once."""

    def __init__(self, name: str, columns: Mapping[str, Column], fields: Mapping[str, Field]) -> None:
        self.name, self.columns = name, columns
        self.table = columns[ID].table
        self.referrers: list[Column] = []  # the fields, in any type, that refer to this one
        every = list(columns.values())
        self.defaults = {name: field.default for name, field in fields.items()}
        self.blank = {name: None if column.many else self.defaults.get(name) for name, column in columns.items()}
        self.lists = [column.field for column in every if column.many]
        self.references = [column for column in every if column.kind is Kind.THING and not column.many]
        self.uniques = [column for column in every if column.index == "unique" and column.field != ID]
        self.converted = [(place, column) for place, column in enumerate(every) if column.converts and not column.many]
        self.id = columns[ID].sql
        self.stored = StoredType(columns[ID].id, self.table, self.id)
        self.creation_order = (columns[CREATED].sql, "seq")
        self.insert = insert(self.table, [column.sql for column in every])
        select = f"SELECT seq, {', '.join(column.sql for column in every)} FROM {self.table}"
        self.select = f"{select} WHERE {self.id} = ?"
        self.select_onward = (
            f"{select} WHERE seq >= (SELECT seq FROM {self.table} WHERE {self.id} = ?) ORDER BY seq LIMIT ?"
        )
        # An ORDER BY would take a cell that had its column's name for that column.
        self.brief = ", ".join(f"{column.brief} AS _{place}" for place, column in enumerate(every))
        self.select_many = f"SELECT {self.brief} FROM {self.table} WHERE {self.id} {every[0].dialect.among_texts}"
        self.searches_at_once = 32  # when reading ahead
        self.look_again_at = 1000  # the size at which its statistics are out of date
        self.read_ahead = 1  # how many things to read at once
        self.read_from = self.read_to = -100  # the first and last of those that were last read
        self.read_by: int | None = None  # the job of the loop that read them, if they were locked singly
        self.changed_sources: set[str] = set()  # whose things were changed once they had been read
        self._updates: dict[tuple[str, ...], str] = {}

    def fields(self, cells: Sequence[Any]) -> Fields:
        row = dict(zip(self.columns, cells, strict=True))
        for _, column in self.converted:
            row[column.field] = column.from_cell(row[column.field])
        return row

    def update(self, fields: tuple[str, ...]) -> str:
        if (sql := self._updates.get(fields)) is None:
            sql = update(self.table, [self.columns[name].sql for name in fields], self.id)
            if any(column.field in fields for column in self.uniques):
                sql = str(sql)  # not a Write, whose rows change in any order: one may take the value that another frees
            self._updates[fields] = sql
        return sql


class Layouts(dict[str, Layout]):
    """Every stored type's layout, kept from one transaction to the next."""

    stamp: int | None = None  # the database's `layout` that they were read at
    server: object = None  # and where, since a failover may lose a `layout` and give its number to another
    schema = Schema()
