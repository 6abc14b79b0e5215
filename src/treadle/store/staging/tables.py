"""The temporary tables that hold rows until they become things."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import length_hint

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.data.layout import Column, Layout
from treadle.store.data.list_fields import new_stamp
from treadle.store.journal import Journal
from treadle.store.page_size import BATCH_BYTES, BATCH_ROWS, lengths_for, size_of
from treadle.store.table import insert
from treadle.store.transaction import Transaction
from treadle.values.types import ID, Kind, Value

PAGE = 5000


class Staging:
    """The staged rows of all types. Each row has a number, `line`, which no other has and which orders them."""

    def __init__(self, tx: Transaction) -> None:
        """Takes its connection and its types from a read. Once that has ended, each statement commits by itself."""
        self.journal, self.layouts = Journal(tx.journal.connection, tx.locks), tx.catalog.layouts()
        self._new_id = tx.data.new_id
        self.types: dict[str, StagedType] = {}
        self.journal.connection.keep_session()
        for setting in self.journal.dialect.for_staging:
            self.journal.execute(setting)

    def of(self, type_name: str, name_key: Callable[[str], str]) -> "StagedType":
        """Returns a type's rows. `name_key` gives the form in which a reference is compared with things' names."""
        if type_name not in self.types:
            self.types[type_name] = StagedType(self.journal, self.layouts[type_name], self._new_id, name_key)
        return self.types[type_name]


class StagedType:
    """The staged rows of one type.

    A row has a cell for every field, which holds the default unless the row gives that field. A list's items, and
    each reference as it was written, are in a table of their own for each field.
    """

    def __init__(
        self, journal: Journal, layout: Layout, new_id: Callable[[], str], name_key: Callable[[str], str]
    ) -> None:
        self.journal, self.layout, self._new_id, self._name_key = journal, layout, new_id, lru_cache(1024)(name_key)
        self.table, self.id = f"treadle_staged_{layout.columns[ID].id}", cell(layout.columns[ID])
        self.given: dict[str, Column] = {}  # the fields that any row gives
        self.with_items: dict[str, Column] = {}  # the lists and references that any row has an item in
        self.lacks_ids = False  # whether any row has none
        self._places = {name: place for place, name in enumerate(layout.columns, 1)}
        self._itemized = [column for column in layout.columns.values() if column.many or column.kind is Kind.THING]
        self._flags = lru_cache(256)(self._note_given)
        self.stamp = new_stamp()  # plus its line, the stamp of a row's lists
        self._bytes_held = 0
        cells = {cell(column): "BIGINT" if column.many else column.sql_type for column in layout.columns.values()}
        cells |= {same_as(layout.columns[name]): "BIGINT" for name in layout.lists}
        declared = ", ".join(f"{name} {sql_type}" for name, sql_type in cells.items())
        journal.execute(f"CREATE TEMP TABLE {self.table} (line {journal.dialect.serial}, given TEXT, {declared})")
        self._insert = insert(self.table, [*cells, "line", "given"])

    @property
    def references(self) -> list[Column]:
        """The fields in which any row refers to a thing."""
        return [column for column in self.with_items.values() if column.kind is Kind.THING]

    @property
    def uniques(self) -> list[Column]:
        """The unique fields that any row may set."""
        blank = self.layout.blank
        return [it for it in self.layout.uniques if it.field in self.given or blank[it.field] is not None]

    def add(self, line: int, thing: str | None, values: Mapping[str, Value]) -> None:
        """Stages a row, which is to change the thing with this id or else create one. A reference may be a name."""
        layout = self.layout
        row = {**layout.blank, **values, ID: thing or self._new_id()}
        for column in self._itemized:
            if column.many:
                items = values.get(column.field, layout.defaults.get(column.field))
                row[column.field] = self.stamp + line if items else None
            else:
                items = row[column.field] and (row[column.field],)
            if items:
                self._add_items(line, column, items)
        cells = list(row.values())
        for place, column in layout.converted:
            cells[place] = column.to_cell(cells[place])
        cells += [*map(row.get, layout.lists), line, self._flags(tuple(values), not thing)]
        self.journal.write(self.table, self._insert, cells)
        self._count_bytes(cells)

    def close(self) -> None:
        """Makes the tables ready for queries, once they have all their rows."""
        self.journal.execute(f"CREATE INDEX {self.table}_id ON {self.table} ({self.id}, line)")
        for table in self._tables():
            self.journal.execute(f"ANALYZE {table}")

    def repeated_ids(self, lines: range) -> Iterator[Row]:
        """Yields each of these rows that has the id of an earlier one: its line, the id, and the first row's line."""
        first = f"(SELECT min(line) FROM {self.table} WHERE {self.id} = s.{self.id} AND line >= {lines.start})"
        repeated = f"SELECT 1 FROM {self.table} WHERE {among(lines)} GROUP BY {self.id} HAVING count(*) > 1 LIMIT 1"
        if self.journal.one(repeated):
            source = f"{self.table} s WHERE {among(lines)} AND {first} < line"
            yield from paged(self.journal, ["line"], [self.id, first], source)

    def discard(self, lines: Collection[int], fields: Sequence[str]) -> Iterator[str]:
        """Removes rows. Returns the texts that they had in these fields."""
        if not lines:
            return iter(())
        where, cells = f"line IN ({self.journal.dialect.values()})", [self.layout.columns[name] for name in fields]
        rows = self.journal.query(
            f"SELECT {', '.join(map(cell, cells))} FROM {self.table} WHERE {where}", listed(lines)
        )
        for table in self._tables():
            self.journal.execute(f"DELETE FROM {table} WHERE {where}", listed(lines))
        return (text for row in rows for text in row if text)

    def gives(self, column: Column, row: str = "s") -> str:
        """Returns a test of whether a staged row gives a field."""
        return f"substr({row}.given, {self._places[column.field]}, 1) = '1'"

    def take_back(self, column: Column, where: str) -> None:
        """Has some rows no longer give a field."""
        place = self._places[column.field]
        flags = f"substr(given, 1, {place - 1}) || '0' || substr(given, {place + 1})"
        self.journal.execute(f"UPDATE {self.table} AS s SET given = {flags} WHERE {self.gives(column)} AND {where}")

    def _tables(self) -> list[str]:
        return [self.table, *map(items_table, self.with_items.values())]

    def _note_given(self, fields: tuple[str, ...], lacks_id: bool) -> str:
        self.lacks_ids |= lacks_id
        self.given.update((name, self.layout.columns[name]) for name in fields)
        return "".join("1" if name in fields or (name == ID and not lacks_id) else "0" for name in self.layout.columns)

    def _add_items(self, line: int, column: Column, items: Sequence[Value]) -> None:
        table, journal = items_table(column), self.journal
        if column.field not in self.with_items:
            self.with_items[column.field], text = column, journal.dialect.text
            journal.execute(
                f"CREATE TEMP TABLE {table} (line BIGINT NOT NULL, place BIGINT NOT NULL, item {column.sql_type}, "
                f"written {text}, name {text}, PRIMARY KEY (line, place)) {journal.dialect.clustered}"
            )
        sql = _insert_item(table)
        for place, item in enumerate(items):
            written = (item, self._name_key(item)) if item and column.kind is Kind.THING else (None, None)
            journal.write(table, sql, (line, place, column.to_cell(item), *written))
        self._count_bytes(items)

    def _count_bytes(self, cells: Sequence[Value]) -> None:
        self._bytes_held += sum(map(length_hint, cells))
        if self._bytes_held > BATCH_BYTES:
            self.journal.flush()
            self._bytes_held = 0


def cell(column: Column) -> str:
    """Returns the name of a field's column among the staged rows. A list's holds a new stamp."""
    return f"field_{column.id}"


def same_as(column: Column) -> str:
    """Returns the name of the column that holds the stamp of a stored list with the same items, or else the new one."""
    return f"same_as_{column.id}"


def items_table(column: Column) -> str:
    return f"treadle_staged_items_{column.id}"


def among(lines: range, column: str = "line") -> str:
    return f"{column} >= {lines.start} AND {column} < {lines.stop}"


def differ(one: str, other: str) -> str:
    """Returns a test of whether two cells differ, either of which may be empty."""
    return f"({one} <> {other} OR ({one} IS NULL) <> ({other} IS NULL))"


def any_of(tests: Sequence[str]) -> str:
    """Joins in halves, since SQLite refuses an expression that is 1,000 deep."""
    half = len(tests) // 2
    return f"({any_of(tests[:half])} OR {any_of(tests[half:])})" if half else tests[0]


def paged(journal: Journal, key: Sequence[str], columns: Sequence[str], source: str) -> Iterator[Row]:
    """Yields rows in the order of a key, whose numbers come first. Unlike a stream, it needs no transaction.

    `source` is the query's tables and its WHERE.
    """
    order, after = ", ".join(key), [-1] * len(key)
    while True:
        rest = f"AND ({order}) > ({', '.join(map(str, after))}) ORDER BY {order} LIMIT {PAGE}"
        yield from (page := journal.query(f"SELECT {order}, {', '.join(columns)} FROM {source} {rest}"))
        if len(page) < PAGE:
            return
        after = list(page[-1][: len(key)])


def sized_pages(
    journal: Journal, key: str, columns: Sequence[str], texts: Sequence[str], source: str
) -> Iterator[list[Row]]:
    """Does as `paged` a page at a time, with fewer rows in a page where these texts are long."""
    size, rest, last = size_of(journal.dialect, texts), f"FROM {source} AND {key} > ? ORDER BY {key} LIMIT ?", -1
    while sizes := journal.query(f"SELECT {size} {rest}", last, BATCH_ROWS):
        lengths, left = lengths_for(sizes), len(sizes)
        while left:
            left -= (length := min(next(lengths), left))
            yield (page := journal.query(f"SELECT {key}, {', '.join(columns)} {rest}", last, length))
            last = page[-1][0]


@lru_cache(256)
def _insert_item(table: str) -> str:
    return insert(table, ("line", "place", "item", "written", "name"))
