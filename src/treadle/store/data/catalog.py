"""Keeps the things' tables in step with the app. It adds by itself, and drops only when it is told to."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from treadle.errors import TreadleError
from treadle.store.data.layout import Column, Layout, Layouts
from treadle.store.data.things import ThingTables
from treadle.store.journal import Journal
from treadle.values.types import BUILT_IN_FIELDS, CREATED, ID, SLUG, Field, Kind, Schema, Value

_RESERVED = ("seq", "true", "false", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_FIELDS = "id, type_name, field, table_name, column_name, kind, target, many, index_kind"


class Catalog:
    def __init__(self, journal: Journal, layouts: Layouts, data: ThingTables) -> None:
        self._journal, self._layouts, self._data = journal, layouts, data
        self._backend = journal.connection.backend
        self.changed = False

    def refresh(self, stamp: int) -> None:
        server = self._journal.connection.server
        if self._layouts.stamp != stamp or self._layouts.server != server:
            self._read()
            self._layouts.stamp, self._layouts.server = stamp, server

    def use(self, schema: Schema) -> None:
        """Takes the defaults from a schema that the tables already follow."""
        if self._layouts.schema is not schema:
            self._layouts.schema = schema
            self._read()

    @property
    def schema(self) -> Schema:
        return self._layouts.schema

    def columns(self, type_name: str) -> dict[str, Column]:
        return dict(self._layouts[type_name].columns) if type_name in self._layouts else {}

    def layouts(self) -> dict[str, Layout]:
        return dict(self._layouts)

    def types(self) -> list[str]:
        return list(self._layouts)

    def fits(self, schema: Schema) -> bool:
        """Returns whether every field can be read as it is."""
        return all(
            (column := self.columns(name).get(field.name)) is not None and column.type == field.type
            for name, thing_type in schema.types.items()
            for field in thing_type.fields.values()
        )

    def retyped(self, schema: Schema) -> list[Column]:
        """Returns the fields that hold data of another type than the app now declares."""
        return [
            column
            for name, thing_type in schema.types.items()
            for field in thing_type.fields.values()
            if (column := self.columns(name).get(field.name)) and column.type != field.type and self.has_data(column)
        ]

    def follow(self, schema: Schema) -> None:
        """Adds what the schema needs. A retyped field must hold no data."""
        for name, thing_type in schema.types.items():
            columns = self.columns(name)
            table = columns[ID].table if columns else self._add_table(name)
            for field in thing_type.fields.values():
                if field.name in columns and columns[field.name].type != field.type:
                    assert not self.has_data(columns[field.name])
                    self._drop_column(columns.pop(field.name))
                if field.name not in columns:
                    columns[field.name] = self._add_column(name, table, field, columns.values())
            for column in columns.values():
                self._index(column, _index_kind(column, thing_type.fields.get(column.field)), columns[CREATED])
        self._layouts.schema = schema
        self._read()

    def index_all(self) -> None:
        """Makes the indexes that restored things' stored fields name, whether or not the app still has those."""
        for layout in self._layouts.values():
            self._backend.add_type_lock(self._journal.connection, layout.stored.number)
            for column in layout.columns.values():
                if column.many:
                    self._index_items(column)
                self._index(replace(column, index=None), column.index, layout.columns[CREATED])

    def has_data(self, column: Column) -> bool:
        return bool(self._journal.value(f"SELECT 1 FROM {column.table} WHERE {column.sql} IS NOT NULL LIMIT 1"))

    def count(self, column: Column) -> int:
        """Returns how many things have a value."""
        return int(self._journal.value(f"SELECT count({column.sql}) FROM {column.table}"))

    def repeat(self, column: Column) -> tuple[Value, int] | None:
        """Returns a value that several things have, and how many."""
        row = self._journal.one(
            f"SELECT {column.sql}, count(*) FROM {column.table} WHERE {column.sql} IS NOT NULL "
            f"GROUP BY {column.sql} HAVING count(*) > 1 LIMIT 1"
        )
        return (column.from_cell(row[0]), row[1]) if row else None

    def keep_statistics(self) -> None:
        """Analyses the tables that have grown, where a search has a choice of indexes and the database would guess."""
        for layout in () if self._journal.dialect.keeps_statistics else self._layouts.values():
            if sum(bool(column.index) for name, column in layout.columns.items() if name not in BUILT_IN_FIELDS) > 1:
                size = self._journal.value(f"SELECT max(seq) FROM {layout.table}") or 0
                if size >= layout.look_again_at:
                    self._journal.execute(f"ANALYZE {layout.table}")
                    layout.look_again_at = 2 * size

    def rename_field(self, column: Column, name: str) -> None:
        self._change("UPDATE treadle_field SET field = ? WHERE id = ?", name, column.id)
        self._read()

    def drop_field(self, column: Column) -> None:
        self._drop_column(column)
        self._read()

    def rename_type(self, old: str, new: str) -> None:
        """Renames a type or, if none is stored under the name, an option set."""
        kind = (Kind.THING if old in self._layouts else Kind.OPTION).value
        self._change("UPDATE treadle_field SET type_name = ? WHERE type_name = ?", new, old)
        self._change("UPDATE treadle_field SET target = ? WHERE target = ? AND kind = ?", new, old, kind)
        self._read()

    def drop_type(self, name: str) -> None:
        layout = self._layouts[name]
        for field in layout.lists:
            self._change(f"DROP TABLE {layout.columns[field].items_table}")
        self._change(f"DROP TABLE {layout.table}")
        self._backend.drop_type_lock(self._journal.connection, layout.stored.number)
        self._change("DELETE FROM treadle_field WHERE type_name = ?", name)
        self._read()

    def referrers(self, name: str) -> list[Column]:
        return [column for column in self._layouts[name].referrers if column.type_name != name]

    def _read(self) -> None:
        types: dict[str, dict[str, Column]] = defaultdict(dict)
        for number, type_name, field, table, name, kind, target, many, index in self._journal.query(
            f"SELECT {_FIELDS} FROM treadle_field ORDER BY id"
        ):
            types[type_name][field] = Column(
                number, type_name, field, table, name, Kind(kind), target, bool(many), index, self._journal.dialect
            )
        declared = self.schema.types
        self._layouts.clear()
        for name, columns in types.items():
            self._layouts[name] = Layout(name, columns, declared[name].fields if name in declared else {})
        for columns in types.values():
            for column in columns.values():
                if column.kind is Kind.THING and column.target in self._layouts:
                    self._layouts[column.target].referrers.append(column)
        self._data.reset()

    def _change(self, sql: str, *values: object) -> None:
        self.changed = True
        self._journal.execute(sql, *values)

    def _add_table(self, type_name: str) -> str:
        taken = self._journal.column("SELECT DISTINCT table_name FROM treadle_field")
        table = _identifier(f"treadle_thing_{type_name}", taken)
        self._change(f"CREATE TABLE {table} (seq {self._journal.dialect.serial})")
        return table

    def _add_column(self, type_name: str, table: str, field: Field, others: Collection[Column]) -> Column:
        number = self._journal.value("SELECT coalesce(max(id), 0) + 1 FROM treadle_field")
        name = _identifier(field.name, {*_RESERVED, *(column.name for column in others)})
        single, many = field.type.single, field.type.kind is Kind.LIST
        column = Column(
            number, type_name, field.name, table, name, single.kind, single.name, many, None, self._journal.dialect
        )
        self._change(
            f"INSERT INTO treadle_field ({_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            *(number, type_name, field.name, table, name, single.kind.value, single.name, many),
        )
        self._change(f"ALTER TABLE {table} ADD COLUMN {column.sql} {'BIGINT' if many else column.sql_type}")
        if many:
            self._change(
                f"CREATE TABLE {column.items_table} (owner {column.dialect.text} NOT NULL, place BIGINT NOT NULL, "
                f"item {column.sql_type}, PRIMARY KEY (owner, place)) {column.dialect.clustered}"
            )
            self._index_items(column)
        if field.name == ID:
            self._backend.add_type_lock(self._journal.connection, number)
        return column

    def _index_items(self, column: Column) -> None:
        self._change(f"CREATE INDEX {column.items_table}_item ON {column.items_table} ({column.key('item')}, owner)")

    def _drop_column(self, column: Column) -> None:
        self._change(f"DROP INDEX IF EXISTS treadle_index_{column.id}")
        self._change(f"DROP TABLE IF EXISTS {column.items_table}")
        self._change(f"ALTER TABLE {column.table} DROP COLUMN {column.sql}")
        self._change("DELETE FROM treadle_field WHERE id = ?", column.id)

    def _index(self, column: Column, wanted: str | None, created: Column) -> None:
        if wanted == column.index:
            return
        name = f"treadle_index_{column.id}"
        self._change(f"DROP INDEX IF EXISTS {name}")
        sparse = f"WHERE {column.sql} IS NOT NULL" if wanted == "sparse" or column.field == SLUG else ""
        if wanted == "unique":
            self._refuse_repeats(column)
        if wanted:
            # Writers check uniqueness themselves, under a lock, so an index on the start of a text is enough.
            unique = "UNIQUE" if wanted == "unique" and not column.is_cut and column.kind is not Kind.YES_NO else ""
            keys = column.key(column.sql)
            if column.field not in (ID, CREATED):
                keys += f" {column.dialect.index_order}" + ("" if unique else f", {created.sql}")
            end = "" if unique else column.dialect.index_end
            self._change(f"CREATE {unique} INDEX {name} ON {column.table} ({keys}{end}) {sparse}")
        self._change("UPDATE treadle_field SET index_kind = ? WHERE id = ?", wanted, column.id)

    def _refuse_repeats(self, column: Column) -> None:
        if repeat := self.repeat(column):
            raise TreadleError(
                f"{column.type_name}'s `{column.field}` cannot be unique: {repeat[1]} things have the value "
                f"`{repeat[0]}`. Take out `unique: yes`, change those things, and put it back."
            )


def _index_kind(column: Column, field: Field | None) -> str | None:
    if column.many:
        return None
    if field and field.unique:
        return "unique"
    if field and field.index:
        return "plain"
    return "sparse" if column.kind is Kind.THING else None  # a deletion must find what refers to it


def _identifier(name: str, taken: Collection[str]) -> str:
    """Returns a name that is readable, safe in SQL, and short enough for any database."""
    stem = re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:50] or "field"
    candidates = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)
