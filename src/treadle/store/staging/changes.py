"""What staged rows do to their things, for triggers. It is worked out before any lock is taken, as far as it can be.

A row is *late* if that must wait for the write: another writer has changed its thing or what it refers to, another file
has the same thing, or it has a long list, which only a transaction can store.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.codec import INLINE
from treadle.store.data.layout import Column, Fields
from treadle.store.data.list_fields import read_together
from treadle.store.journal import Journal
from treadle.store.staging.copying import changed_cell, is_written, written_table
from treadle.store.staging.references import MISSING
from treadle.store.staging.tables import StagedType, any_of, cell, differ, items_table, sized_pages
from treadle.values.types import CREATED, ID, MODIFIED, Kind, Value

RowChange = tuple[int, str, Fields | None, Fields]  # a line, its thing, and that thing's fields before and after


class StagedChanges:
    """The changes to the things of one type. A method that takes a journal belongs in the import's write."""

    def __init__(self, staged: StagedType) -> None:
        """Copies the things that the rows are for, and the rows' items, as they are now."""
        self._staged, self._layout, journal = staged, staged.layout, staged.journal
        self._lists = [staged.layout.columns[name] for name in staged.layout.lists]
        self._stored = {self._layout.table: self._layout.id} | {column.items_table: "owner" for column in self._lists}
        self.late = f"{staged.table}_late"
        journal.execute(f"CREATE TEMP TABLE {self.late} (line {journal.dialect.serial})")
        for table, key in self._stored.items():
            _copy(journal, table, key, f"SELECT * FROM {table} WHERE {key} IN (SELECT {staged.id} FROM {staged.table})")
        for column in staged.with_items.values():
            source = f"{items_table(column)} i CROSS JOIN {staged.table} s WHERE s.line = i.line AND NOT ({MISSING})"
            items = f"SELECT i.line, place, item, s.{staged.id} AS owner FROM {source}"
            _copy(journal, items_table(column), "owner", items)
        owners = [f"SELECT {staged.id} FROM {staged.table} GROUP BY {staged.id} HAVING count(*) > 1"]
        for column in self._lists:
            tables = [column.items_table, *([items_table(column)] if column.field in staged.with_items else [])]
            owners += [f"SELECT owner FROM {_old(table)} GROUP BY owner HAVING count(*) > {INLINE}" for table in tables]
        for each in owners:
            self._make_late(journal, f"{staged.table} WHERE {staged.id} IN ({each})")

    def expected(self, now: Value) -> Iterator[RowChange]:
        """Yields the changes of the rows that are not late. `now` stands for the time of the write."""
        staged, layout, journal = self._staged, self._layout, self._staged.journal
        source = (
            f"{staged.table} s LEFT JOIN {_old(layout.table)} t ON t.{layout.id} = s.{staged.id} "
            f"WHERE {is_written(staged)} AND NOT EXISTS (SELECT 1 FROM {self.late} WHERE line = s.line)"
        )
        cells = [self._expected_cell(column) for column in layout.columns.values()]
        texts = [*self._texts(), *(f"s.{cell(column)}" for column in layout.columns.values() if _is_text(column))]
        for page in sized_pages(journal, "s.line", cells, texts, source):
            rows = {row[0]: layout.fields(row[1:]) for row in page}
            before = self._before(journal, [row[ID] for row in rows.values()])
            for column in self._lists:
                name = column.field
                given = {row[ID] for line, row in rows.items() if row[name] == staged.stamp + line}
                table = _old(items_table(column))
                read = read_together(journal, column, table, list(given))
                for row in rows.values():
                    row[name] = read(row[ID]) if row[ID] in given else before[row[ID]][name] if row[name] else ()
            for line, row in rows.items():
                row[CREATED], row[MODIFIED] = row[CREATED] or now, row[MODIFIED] or now
                yield line, row[ID], before.get(row[ID]), row

    def catch_up(self, journal: Journal, *, checked_again: bool) -> None:
        """Finds the rows that other writers have made late, and copies their things anew. Call it before the copy."""
        staged, layout = self._staged, self._layout
        is_stale = any_of([differ(f"t.{column.sql}", f"old.{column.sql}") for column in layout.columns.values()])
        self._make_late(
            journal,
            f"{staged.table} s LEFT JOIN {layout.table} t ON t.{layout.id} = s.{staged.id} "
            f"LEFT JOIN {_old(layout.table)} old ON old.{layout.id} = s.{staged.id} WHERE {is_stale}",
        )
        for table in map(items_table, staged.references if checked_again else ()):
            items = "SELECT line, place, item FROM"
            both = f"{items} {table} WHERE NOT ({MISSING}) UNION ALL {items} {_old(table)}"
            self._make_late(journal, f"({both}) items GROUP BY line, place, item HAVING count(*) = 1")
        journal.execute(f"ANALYZE {self.late}")
        ids = f"SELECT s.{staged.id} FROM {self.late} late CROSS JOIN {staged.table} s WHERE s.line = late.line"
        for table, key in self._stored.items():
            journal.execute(f"DELETE FROM {_old(table)} WHERE {key} IN ({ids})")
            journal.execute(f"INSERT INTO {_old(table)} SELECT * FROM {table} WHERE {key} IN ({ids})")

    def of_late_rows(self, journal: Journal) -> Iterator[RowChange]:
        """Yields the changes that the late rows have made, one for each thing."""
        staged, layout, written = self._staged, self._layout, written_table(self._staged)
        earlier = f"{staged.table} e CROSS JOIN {written} ew WHERE ew.line = e.line AND e.line < s.line"
        source = (
            f"{self.late} late CROSS JOIN {written} w CROSS JOIN {staged.table} s CROSS JOIN {layout.table} t "
            f"WHERE w.line = late.line AND s.line = late.line AND t.{layout.id} = s.{staged.id} "
            f"AND NOT EXISTS (SELECT 1 FROM {earlier} AND e.{staged.id} = s.{staged.id})"
        )
        cells = [f"t.{column.sql}" for column in layout.columns.values()]
        for page in sized_pages(journal, "late.line", cells, self._texts(), source):
            after = self._fields(journal, [row[1:] for row in page], is_old=False)
            before = self._before(journal, list(after))
            for row, (thing, fields) in zip(page, after.items(), strict=True):
                yield row[0], thing, before.get(thing), fields

    def count_expected(self, journal: Journal) -> int:
        """Returns how many rows have been written that are not late."""
        written = f"SELECT count(*) FROM {written_table(self._staged)}"
        return int(journal.value(f"SELECT ({written}) - ({written} WHERE line IN (SELECT line FROM {self.late}))"))

    def _make_late(self, journal: Journal, source: str) -> None:
        lines = f"SELECT line FROM (SELECT line FROM {source}) found WHERE TRUE"
        journal.execute(f"INSERT INTO {self.late} {lines} ON CONFLICT DO NOTHING")

    def _expected_cell(self, column: Column) -> str:
        if column.field == MODIFIED:
            return f"s.{cell(column)}"
        kept = changed_cell(self._staged, column) if column.field in self._staged.given else f"t.{column.sql}"
        return f"CASE WHEN t.seq IS NULL THEN s.{cell(column)} ELSE {kept} END"

    def _texts(self) -> list[str]:
        return [f"t.{column.sql}" for column in self._layout.columns.values() if _is_text(column)]

    def _before(self, journal: Journal, ids: Sequence[str]) -> dict[str, Fields]:
        layout = self._layout
        names = ", ".join(column.sql for column in layout.columns.values())
        sql = f"SELECT {names} FROM {_old(layout.table)} WHERE {layout.id} IN ({journal.dialect.values('TEXT')})"
        return self._fields(journal, journal.query(sql, listed(ids)), is_old=True)

    def _fields(self, journal: Journal, rows: Sequence[Row], *, is_old: bool) -> dict[str, Fields]:
        things: dict[str, dict[str, Any]] = {row[ID]: row for row in map(self._layout.fields, rows)}
        for column in self._lists:
            owners = [thing for thing, row in things.items() if row[column.field]]
            read = read_together(journal, column, _old(column.items_table) if is_old else column.items_table, owners)
            for thing, row in things.items():
                row[column.field] = read(thing) if row[column.field] else ()
        return things


def _copy(journal: Journal, table: str, key: str, query: str) -> None:
    journal.execute(f"CREATE TEMP TABLE {_old(table)} AS {query}")
    journal.execute(f"CREATE INDEX key_{_old(table)} ON {_old(table)} ({key})")
    journal.execute(f"ANALYZE {_old(table)}")


def _old(table: str) -> str:
    return f"old_{table.removeprefix('treadle_')}"


def _is_text(column: Column) -> bool:
    return column.kind in (Kind.TEXT, Kind.FILE) and not column.many
