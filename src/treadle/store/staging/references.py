"""Finds the things that staged rows refer to, by id or else by name."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.data.layout import Column
from treadle.store.staging.tables import StagedType, Staging, among, cell, differ, items_table, paged
from treadle.store.table import insert
from treadle.values.types import CREATOR

MISSING = "written IS NOT NULL AND item IS NULL"  # a test of a staged item

_SPACING = 1000  # characters by which a name may be longer than a reference to it
_NOBODY = ""  # in place of an id


class Directory:
    """The things of one type, as they will be once the staged rows are written."""

    def __init__(self, staging: Staging, type_name: str, fields: Sequence[str], name_key: Callable[[str], str]) -> None:
        """`fields` are those that hold a thing's names."""
        self._staging, self._journal, self._layout = staging, staging.journal, staging.layouts[type_name]
        self._staged, self._name_key = staging.types.get(type_name), name_key
        self._columns = [self._layout.columns[name] for name in fields]
        self._table = f"treadle_staged_names_{self._columns[0].id}"

    def resolve(self, columns: Sequence[Column], lost: Iterable[str]) -> Iterator[Row]:
        """Sets the references in these fields. `lost` has the keys of the names of rows that have been discarded.

        Yields each that is not found: its row's line, its field, its text, and whether it names several things.
        """
        journal, longest = self._journal, {}
        for column in columns:
            table = items_table(column)
            journal.execute(f"UPDATE {table} AS i SET item = NULL WHERE {is_dangling(self._staging, column)}")
            if length := journal.value(f"SELECT max(length(written)) FROM {table} WHERE {MISSING}"):
                longest[column] = length
        if longest:
            self._list_names(max(longest.values()) + _SPACING, lost)
        named = f"FROM {self._table} WHERE name = i.name"
        first, last = f"(SELECT min(thing) {named})", f"(SELECT max(thing) {named})"
        for column in longest:
            table = items_table(column)
            found = f"CASE WHEN {first} = {last} THEN nullif({first}, '{_NOBODY}') END"
            journal.execute(f"UPDATE {table} AS i SET item = {found} WHERE {MISSING}")
            _follow_items(self._staging.types[column.type_name], column)
            rows = paged(journal, ["line", "place"], ["written", f"{first} <> {last}"], f"{table} i WHERE {MISSING}")
            yield from ((line, column, written, is_shared) for line, _, written, is_shared in rows)

    def _list_names(self, longest: int, lost: Iterable[str]) -> None:
        journal, table, text = self._journal, self._table, self._journal.dialect.text
        journal.execute(f"DROP TABLE IF EXISTS {table}")
        journal.execute(f"CREATE TEMP TABLE {table} (name {text}, thing {text})")
        sql = insert(table, ("name", "thing"))
        for _, thing, *names in chain(self._stored_names(longest), self._staged_names(longest)):
            for name in filter(None, names):
                journal.write(table, sql, (self._name_key(name), thing))
        for name in lost:  # a reference that meant such a row must not fall to another thing of the same name
            journal.write(table, sql, (name, _NOBODY))
        journal.execute(f"CREATE INDEX {table}_name ON {table} (name, thing)")
        journal.execute(f"ANALYZE {table}")

    def _stored_names(self, longest: int) -> Iterator[Row]:
        layout, staged, names = self._layout, self._staged, []
        for column in self._columns:
            test = f"length(t.{column.sql}) <= {longest}"
            if staged and column.field in staged.given:
                row = f"SELECT 1 FROM {staged.table} s WHERE s.{staged.id} = t.{layout.id}"
                test += f" AND NOT EXISTS ({row} AND {staged.gives(column)})"
            names.append(f"CASE WHEN {test} THEN t.{column.sql} END")
        return paged(self._journal, ["t.seq"], [f"t.{layout.id}", *names], f"{layout.table} t WHERE TRUE")

    def _staged_names(self, longest: int) -> Iterator[Row]:
        if (staged := self._staged) is None:
            return iter(())
        is_new = f"NOT EXISTS (SELECT 1 FROM {self._layout.table} t WHERE t.{self._layout.id} = s.{staged.id})"
        names = [
            f"CASE WHEN length({cell(column)}) <= {longest} AND ({staged.gives(column)} OR {is_new}) "
            f"THEN {cell(column)} END"
            for column in self._columns
        ]
        return paged(self._journal, ["line"], [staged.id, *names], f"{staged.table} s WHERE TRUE")


def is_dangling(staging: Staging, column: Column) -> str:
    """Returns a test of whether the staged item `i` is the id of neither a thing nor a staged row."""
    layout, staged = staging.layouts[column.target], staging.types.get(column.target)
    test = f"i.item IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {layout.table} t WHERE t.{layout.id} = i.item)"
    return test + (f" AND NOT EXISTS (SELECT 1 FROM {staged.table} s WHERE s.{staged.id} = i.item)" if staged else "")


def has_thing(staging: Staging, type_name: str, thing: str) -> bool:
    layout = staging.layouts[type_name]
    return bool(staging.journal.one(f"SELECT 1 FROM {layout.table} WHERE {layout.id} = ?", thing))


def stored_names(staging: Staging, type_name: str, fields: Sequence[str]) -> Iterator[Row]:
    """Yields each thing's id, and its texts in these fields."""
    layout = staging.layouts[type_name]
    columns = [layout.id, *(layout.columns[name].sql for name in fields)]
    return (row[1:] for row in paged(staging.journal, ["seq"], columns, f"{layout.table} WHERE TRUE"))


def count_missing(staging: Staging, column: Column, lines: range, written: str | None) -> tuple[int, int, str] | None:
    """Counts these rows' references that were not found, or only those so written. Adds the first's line and text."""
    values = () if written is None else (written,)
    source = f"FROM {items_table(column)} WHERE {among(lines)} AND {MISSING}" + " AND written = ?" * len(values)
    if first := staging.journal.one(f"SELECT line, written {source} ORDER BY line, place LIMIT 1", *values):
        return staging.journal.value(f"SELECT count(*) {source}", *values), first[0], first[1]
    return None


def dependents(staging: Staging, links: Sequence[Column], lines: Collection[int]) -> list[Row]:
    """Returns the rows that need the things which these rows would create, directly or through one another.

    Each is its line, and that of a row which it refers to. `links` are the fields that refer to staged types.
    """
    journal, table = staging.journal, "treadle_staged_needs"
    journal.execute(f"DROP TABLE IF EXISTS {table}")
    journal.execute(f"CREATE TEMP TABLE {table} (line BIGINT, needed BIGINT)")
    for column in links:
        target = staging.types[column.target]
        journal.execute(
            f"INSERT INTO {table} SELECT i.line, s.line FROM {items_table(column)} i CROSS JOIN {target.table} s "
            f"WHERE s.{target.id} = i.item "
            f"AND NOT EXISTS (SELECT 1 FROM {target.layout.table} t WHERE t.{target.layout.id} = i.item)"
        )
    journal.execute(f"CREATE INDEX {table}_needed ON {table} (needed)")
    journal.execute(f"ANALYZE {table}")
    return journal.query(
        f"WITH RECURSIVE lost(line, needed, cause) AS (SELECT line, needed, needed FROM {table} "
        f"WHERE needed IN ({journal.dialect.values()}) "
        f"UNION SELECT n.line, n.needed, NULL FROM lost CROSS JOIN {table} n WHERE n.needed = lost.line) "
        "SELECT line, coalesce(min(cause), min(needed)) FROM lost WHERE line <> needed GROUP BY line",
        listed(lines),
    )


def _follow_items(staged: StagedType, column: Column) -> None:
    """Puts what has become of a field's references into the rows' own cells."""
    table, name = items_table(column), cell(column)
    if column.many:
        is_filled = f"EXISTS (SELECT 1 FROM {table} i WHERE i.line = s.line AND NOT ({MISSING}))"
        stamp = f"CASE WHEN {name} IS NULL THEN {staged.stamp} + line END"
        staged.journal.execute(f"UPDATE {staged.table} AS s SET {name} = {stamp} WHERE ({name} IS NULL) = {is_filled}")
        return
    staged.journal.execute(
        f"UPDATE {staged.table} AS s SET {name} = i.item FROM {table} i "
        f"WHERE i.line = s.line AND {differ(f's.{name}', 'i.item')}"
    )
    if column.field == CREATOR:  # one that is known is not given up for one that is not
        staged.take_back(column, f"EXISTS (SELECT 1 FROM {table} i WHERE i.line = s.line AND {MISSING})")
