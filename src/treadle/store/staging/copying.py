"""Writes staged rows to the things' own tables, in a few statements for any number of rows."""

from treadle.store.data.layout import Column
from treadle.store.staging.references import MISSING, is_dangling
from treadle.store.staging.tables import StagedType, Staging, among, any_of, cell, differ, items_table, same_as
from treadle.store.staging.uniques import is_taken, release
from treadle.store.transaction import Transaction
from treadle.values.types import CREATED, MODIFIED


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

    def __init__(self, tx: Transaction, staged: StagedType) -> None:
        self._tx, self._journal, self._staged, self._layout = tx, tx.journal, staged, staged.layout
        self._written = written_table(staged)
        self._journal.execute(f"CREATE TEMP TABLE {self._written} (line {tx.journal.dialect.serial}, seq BIGINT)")

    def copy(self, lines: range) -> tuple[int, int]:
        """Writes some rows, no two with the same id. Returns how many things they created, and how many changed."""
        staged, layout, journal = self._staged, self._layout, self._journal
        journal.execute(
            f"INSERT INTO {self._written} SELECT s.line, t.seq FROM {staged.table} s LEFT JOIN {layout.table} t "
            f"ON t.{layout.id} = s.{staged.id} WHERE {among(lines, 's.line')} AND {is_written(staged)}"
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

    def _change(self, rows: str, where: str) -> None:
        staged, layout, journal = self._staged, self._layout, self._journal
        pairs, paired, cells = f"{rows} CROSS JOIN {layout.table} t", f"{where} AND t.seq = w.seq", {}
        for column in staged.given.values():
            if column.many:
                changes = f"{paired} AND {_differs(staged, column)}"
                owners = f"SELECT s.{staged.id} FROM {pairs} WHERE {changes}"
                journal.execute(f"DELETE FROM {column.items_table} WHERE owner IN ({owners})")
                self._add_items(column, pairs, changes)
            cells[column.field] = changed_cell(staged, column)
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


def written_table(staged: StagedType) -> str:
    """Returns the table of the rows that have made a difference, with the `seq` of their things."""
    return f"{staged.table}_written"


def is_written(staged: StagedType) -> str:
    """Returns a test of whether the row `s` creates a thing, or changes the thing `t`."""
    return any_of(["t.seq IS NULL", *(_differs(staged, column) for column in staged.given.values())])


def changed_cell(staged: StagedType, column: Column) -> str:
    """Returns what the row `s` leaves in a field of the thing `t`."""
    return f"CASE WHEN {_differs(staged, column)} THEN s.{cell(column)} ELSE t.{column.sql} END"


def _differs(staged: StagedType, column: Column) -> str:
    new = same_as(column) if column.many else cell(column)
    return f"({staged.gives(column)} AND {differ(f't.{column.sql}', f's.{new}')})"
