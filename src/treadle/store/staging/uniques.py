"""Finds the staged rows that would repeat a value in a unique field."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from treadle.store.data.layout import Column
from treadle.store.staging.tables import StagedType, among, cell
from treadle.values.types import Value


class Clash(NamedTuple):
    line: int
    field: str
    value: Value
    holder: str | int  # a thing's id, or the line of the row that has given it the value


def clashes(staged: StagedType, columns: Sequence[Column]) -> Iterator[Clash]:
    """Yields the rows that would be refused if all were written one at a time, in order.

    The database picks out the values that more than one thing has or is given. Only their rows are gone through here.
    """
    holders: dict[tuple[str, Any], tuple[str, int | None]] = {}  # by field and cell: a thing, and the row that gave it
    held: dict[tuple[str, str], Any] = {}  # by field and thing
    rows: defaultdict[tuple[int, str], dict[str, Any]] = defaultdict(dict)  # by line and thing, then by field
    for column in columns:
        for line, thing, value in staged.journal.query(_contested(staged, column)):
            if line is None:
                holders[column.field, value], held[column.field, thing] = (thing, None), value
            else:
                rows[line, thing][column.field] = value
    for (line, thing), values in sorted(rows.items()):
        for field, value in values.items():
            if (holder := holders.get((field, value))) and holder[0] != thing:
                yield Clash(line, field, staged.layout.columns[field].from_cell(value), holder[1] or holder[0])
                break
        else:
            for field, value in values.items():
                if held.get((field, thing)) != value:
                    holders.pop((field, held.get((field, thing))), None)
                    held[field, thing] = value
                    if value is not None:
                        holders[field, value] = thing, line


def is_taken(staged: StagedType, column: Column) -> bool:
    """Returns whether a row gives a value that another thing has, and would keep."""
    changed = f"SELECT 1 FROM {staged.table} own WHERE own.{staged.id} = t.{staged.layout.id}"
    kept = f"NOT EXISTS ({changed} AND {staged.gives(column, 'own')})"
    return bool(staged.journal.one(f"SELECT 1 FROM {_against_stored(staged, column)} AND {kept} LIMIT 1"))


def release(staged: StagedType, column: Column, lines: range) -> None:
    """Takes the values that these rows give from the things that have them, since one statement has no order."""
    holders = f"SELECT t.seq FROM {_against_stored(staged, column)} AND {among(lines, 's.line')}"
    staged.journal.execute(f"UPDATE {staged.layout.table} SET {column.sql} = NULL WHERE seq IN ({holders})")


def _contested(staged: StagedType, column: Column) -> str:
    """Returns a query for the things that have a contested value, with no line, and for all rows of the contestants."""
    layout, name, sets = staged.layout, cell(column), _sets(staged, column)
    return f"""
        WITH contested(value) AS (
            SELECT {name} FROM {staged.table} s WHERE {name} IS NOT NULL AND {sets} GROUP BY {name} HAVING count(*) > 1
            UNION SELECT s.{name} FROM {_against_stored(staged, column)}
        ), holders(thing, value) AS (
            SELECT t.{layout.id}, t.{column.sql} FROM contested CROSS JOIN {layout.table} t
            WHERE {_has(column, "contested.value")}
        ), contestants(thing) AS (
            SELECT thing FROM holders
            UNION SELECT {staged.id} FROM {staged.table} WHERE {name} IN (SELECT value FROM contested)
        )
        SELECT CAST(NULL AS BIGINT), thing, value FROM holders
        UNION ALL SELECT line, thing, {name} FROM contestants CROSS JOIN {staged.table} s
        WHERE s.{staged.id} = thing AND {sets}
    """


def _against_stored(staged: StagedType, column: Column) -> str:
    """Returns the tables and the WHERE that pair a row `s` with another thing `t` that has its value."""
    return (
        f"{staged.table} s CROSS JOIN {staged.layout.table} t WHERE {_has(column, f's.{cell(column)}')} "
        f"AND t.{staged.layout.id} <> s.{staged.id} AND {_sets(staged, column)}"
    )


def _sets(staged: StagedType, column: Column) -> str:
    """Returns a test of whether the row `s` sets a field: by giving it, or to its default by creating a thing."""
    layout = staged.layout
    if layout.blank[column.field] is None:
        return staged.gives(column)
    stored = f"SELECT 1 FROM {layout.table} old WHERE old.{layout.id} = s.{staged.id}"
    return f"({staged.gives(column)} OR NOT EXISTS ({stored}))"


def _has(column: Column, value: str) -> str:
    """Returns a test of whether the thing `t` has a value, which can use the index."""
    stored = f"t.{column.sql}"
    test = f"{stored} = {value}"
    return test if column.key(stored) == stored else f"{column.key(stored)} = {column.key(value)} AND {test}"
