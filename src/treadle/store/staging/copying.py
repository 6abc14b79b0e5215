"""Writes staged rows to the things' own tables, in a few statements for any number of rows."""

from collections.abc import Callable, Iterator, Sequence

from treadle.store.backends.dialect import listed
from treadle.store.data.layout import Column, Fields
from treadle.store.data.list_fields import read_together
from treadle.store.page_size import batch_lengths
from treadle.store.staging.references import MISSING, is_dangling
from treadle.store.staging.tables import StagedType, Staging, among, cell, differ, items_table, same_as
from treadle.store.staging.uniques import is_taken, release
from treadle.store.transaction import Transaction
from treadle.values.types import CREATED, ID, MODIFIED, Kind


def compare_lists(staged: StagedType) -> None:
    """Notes which staged lists have the same items as the stored ones. It needs no lock, since it goes by stamps."""
    layout = staged.layout
    for column in (column for column in staged.with_items.values() if column.many):
        same, new = same_as(column), cell(column)
        staged.journal.execute(f"UPDATE {staged.table} SET {same} = {new} WHERE {differ(same, new)}")
        pairs = f"{staged.table} s CROSS JOIN {layout.table} t"
        both = f"t.{layout.id} = s.{staged.id} AND t.{column.sql} IS NOT NULL AND s.{new} IS NOT NULL"
        numbered = f"SELECT s.line, row_number() OVER (PARTITION BY s.line ORDER BY i.place) AS n, i.item FROM {pairs}"
        staged.journal.execute(f"""
            UPDATE {staged.table} AS own SET {same} = found.stamp FROM (
                SELECT s.line, t.{column.sql} AS stamp FROM {pairs} WHERE {both}
                EXCEPT SELECT s.line, t.{column.sql} FROM (
                    SELECT line FROM (
                        {numbered} CROSS JOIN {column.items_table} i WHERE {both} AND i.owner = s.{staged.id}
                        UNION ALL {numbered} CROSS JOIN {items_table(column)} i
                        WHERE {both} AND i.line = s.line AND NOT ({MISSING})
                    ) items GROUP BY line, n, item HAVING count(*) = 1
                ) unequal CROSS JOIN {pairs} WHERE s.line = unequal.line AND {both}
            ) found WHERE found.line = own.line
        """)


def is_out_of_date(staging: Staging) -> bool:
    """Returns whether, since the rows were checked, a unique value has been taken or a needed thing deleted."""
    return any(
        any(is_taken(staged, column) for column in staged.uniques)
        or any(
            staging.journal.one(f"SELECT 1 FROM {items_table(column)} i WHERE {is_dangling(staging, column)} LIMIT 1")
            for column in staged.references
        )
        for staged in staging.types.values()
    )


class Copier:
    """Writes the rows of one type, in a transaction on their connection that has locked that type."""

    def __init__(self, tx: Transaction, staged: StagedType, *, keep_old: bool) -> None:
        """`keep_old` copies the things as they are, for `changes`."""
        self._tx, self._journal, self._staged, self._layout = tx, tx.journal, staged, staged.layout
        self._written = f"{staged.table}_written"  # the rows that make a difference, with the `seq` of their things
        self._journal.execute(f"CREATE TEMP TABLE {self._written} (line {tx.journal.dialect.serial}, seq BIGINT)")
        if keep_old:
            self._keep_old(self._layout.table, self._layout.id)
            for name in self._layout.lists:
                self._keep_old(self._layout.columns[name].items_table, "owner")

    def copy(self, lines: range) -> tuple[int, int]:
        """Writes some rows, no two with the same id. Returns how many things they created, and how many changed."""
        staged, layout, journal = self._staged, self._layout, self._journal
        differs = _any([self._differs(column) for column in staged.given.values()] or ["FALSE"])
        journal.execute(
            f"INSERT INTO {self._written} SELECT s.line, t.seq FROM {staged.table} s LEFT JOIN {layout.table} t "
            f"ON t.{layout.id} = s.{staged.id} WHERE {among(lines, 's.line')} AND (t.seq IS NULL OR {differs})"
        )
        journal.execute(f"ANALYZE {self._written}")
        [(written, changed)] = journal.query(f"SELECT count(*), count(seq) FROM {self._written} WHERE {among(lines)}")
        rows = f"{self._written} w CROSS JOIN {staged.table} s"
        where = f"s.line = w.line AND {among(lines, 'w.line')}"
        if changed:
            for column in staged.uniques:
                release(staged, column, lines)
            self._change(rows, where)
        if written > changed:
            self._create(rows, f"{where} AND w.seq IS NULL")
        journal.written.add(layout.table)
        self._tx.things(layout.name).cache.forget()
        return written - changed, changed

    def changes(self) -> Iterator[tuple[str, Fields | None, Fields]]:
        """Yields each thing that has been written, once: its id, and its fields before and after."""
        staged, layout, journal = self._staged, self._layout, self._journal
        rows = f"FROM {self._written} w CROSS JOIN {staged.table} s"
        earlier = f"{staged.table} e CROSS JOIN {self._written} ew WHERE ew.line = e.line AND e.line < s.line"
        where = f"s.line = w.line AND NOT EXISTS (SELECT 1 FROM {earlier} AND e.{staged.id} = s.{staged.id})"
        texts = [f"t.{it.sql}" for it in layout.columns.values() if it.kind in (Kind.TEXT, Kind.FILE) and not it.many]
        things = f"{rows} CROSS JOIN {layout.table} t WHERE {where} AND t.{layout.id} = s.{staged.id} ORDER BY w.line"
        sql = f"SELECT w.line, s.{staged.id}, w.seq {rows} WHERE {where} AND w.line > ? ORDER BY w.line LIMIT ?"
        last = -1
        for length in batch_lengths(journal.connection, texts, things):
            if not (page := journal.query(sql, last, length)):
                return
            last = page[-1][0]
            after = self._read([thing for _, thing, _ in page], lambda table: table)
            before = self._read([thing for _, thing, seq in page if seq is not None], _old)
            yield from ((thing, before.get(thing), after[thing]) for _, thing, _ in page)

    def _differs(self, column: Column) -> str:
        """Returns a test of whether the row `s` changes a field of the thing `t`."""
        new = same_as(column) if column.many else cell(column)
        return f"({self._staged.gives(column)} AND {differ(f't.{column.sql}', f's.{new}')})"

    def _change(self, rows: str, where: str) -> None:
        staged, layout, journal = self._staged, self._layout, self._journal
        pairs, paired, cells = f"{rows} CROSS JOIN {layout.table} t", f"{where} AND t.seq = w.seq", {}
        for column in staged.given.values():
            if column.many:
                changes = f"{paired} AND {self._differs(column)}"
                owners = f"SELECT s.{staged.id} FROM {pairs} WHERE {changes}"
                journal.execute(f"DELETE FROM {column.items_table} WHERE owner IN ({owners})")
                self._add_items(column, pairs, changes)
            cells[column.field] = f"CASE WHEN {self._differs(column)} THEN s.{cell(column)} ELSE t.{column.sql} END"
        cells[MODIFIED] = self._date(MODIFIED)
        changed = ", ".join(f"{layout.columns[name].sql} = {value}" for name, value in cells.items())
        journal.execute(f"UPDATE {layout.table} AS t SET {changed} FROM {rows} WHERE {paired}")

    def _create(self, rows: str, where: str) -> None:
        columns = self._layout.columns
        for name in self._layout.lists:
            self._add_items(columns[name], rows, where)
        cells = [self._date(name) if name in (CREATED, MODIFIED) else f"s.{cell(it)}" for name, it in columns.items()]
        self._journal.execute(
            f"INSERT INTO {self._layout.table} ({', '.join(column.sql for column in columns.values())}) "
            f"SELECT {', '.join(cells)} FROM {rows} WHERE {where} ORDER BY w.line"
        )

    def _add_items(self, column: Column, rows: str, where: str) -> None:
        if column.field in self._staged.with_items:
            self._journal.execute(
                f"INSERT INTO {column.items_table} (owner, place, item) SELECT s.{self._staged.id}, i.place, i.item "
                f"FROM {rows} CROSS JOIN {items_table(column)} i WHERE {where} AND i.line = s.line AND NOT ({MISSING})"
            )

    def _date(self, field: str) -> str:
        return f"coalesce(s.{cell(self._layout.columns[field])}, {self._tx.data.millis})"

    def _keep_old(self, table: str, key: str) -> None:
        ids = f"SELECT {self._staged.id} FROM {self._staged.table}"
        self._journal.execute(f"CREATE TEMP TABLE {_old(table)} AS SELECT * FROM {table} WHERE {key} IN ({ids})")
        self._journal.execute(f"CREATE INDEX key_{_old(table)} ON {_old(table)} ({key})")
        self._journal.execute(f"ANALYZE {_old(table)}")

    def _read(self, ids: Sequence[str], source: Callable[[str], str]) -> dict[str, Fields]:
        layout, journal, things = self._layout, self._journal, {}
        names = ", ".join(column.sql for column in layout.columns.values())
        sql = f"SELECT {names} FROM {source(layout.table)} WHERE {layout.id} IN ({journal.dialect.values('TEXT')})"
        for cells in journal.query(sql, listed(ids)) if ids else ():
            row = dict(zip(layout.columns, cells, strict=True))
            for _, column in layout.converted:
                row[column.field] = column.from_cell(row[column.field])
            things[row[ID]] = row
        for column in (layout.columns[name] for name in layout.lists):
            owners = [thing for thing, row in things.items() if row[column.field]]
            read = read_together(journal, column, source(column.items_table), owners)
            for thing, row in things.items():
                row[column.field] = read(thing) if row[column.field] else ()
        return things


def _old(table: str) -> str:
    return f"old_{table.removeprefix('treadle_')}"


def _any(tests: Sequence[str]) -> str:
    """Joins in halves, since SQLite refuses an expression that is 1,000 deep."""
    half = len(tests) // 2
    return f"({_any(tests[:half])} OR {_any(tests[half:])})" if half else tests[0]
