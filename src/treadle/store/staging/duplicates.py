"""Finds staged rows without ids that would create a thing which is there already."""

from collections.abc import Sequence

from treadle.store.data.layout import Column
from treadle.store.staging.tables import StagedType, among, cell
from treadle.values.types import CREATOR, ID, MODIFIED

_PROBES = 5  # rows
_PROBED_FIELDS = 50


def count_duplicates(staged: StagedType, lines: range) -> int:
    """Counts those of these rows that have no id, and the values of a thing or of an earlier file's row.

    Lists are not compared. Counting sorts all the things, so it is done only if one of a few rows has a match.
    """
    layout, journal = staged.layout, staged.journal
    columns = [it for it in staged.given.values() if not it.many and it.field not in (MODIFIED, CREATOR)]
    if not (columns and staged.lacks_ids):
        return 0
    cells = ", ".join(map(cell, columns))
    stored = f"SELECT {', '.join(f'{it.sql} AS {cell(it)}' for it in columns)} FROM {layout.table}"
    others = f"({stored} UNION ALL SELECT {cells} FROM {staged.table} WHERE line < {lines.start}) others"
    own = f"{staged.table} s WHERE {among(lines)} AND NOT ({staged.gives(layout.columns[ID])})"
    if not journal.one(f"SELECT 1 FROM {others} LIMIT 1") or not _has_match(staged, columns, own, others):
        return 0
    both = f"SELECT 1 AS own, {cells} FROM {own} UNION ALL SELECT 0, {cells} FROM {others}"
    groups = f"SELECT sum(own) AS n FROM ({both}) every GROUP BY {cells} HAVING min(own) = 0"
    return int(journal.value(f"SELECT sum(n) FROM ({groups}) matched") or 0)


def _has_match(staged: StagedType, columns: Sequence[Column], own: str, others: str) -> bool:
    journal, names = staged.journal, [cell(column) for column in columns[:_PROBED_FIELDS]]
    if not (first := journal.one(f"SELECT line FROM {own} ORDER BY line LIMIT 1")):
        return False
    span = journal.value(f"SELECT line FROM {own} ORDER BY line DESC LIMIT 1") - first[0]
    tests, values = [], []
    for line in {first[0] + span * number // (_PROBES - 1) for number in range(_PROBES)}:
        [row] = journal.query(f"SELECT {', '.join(names)} FROM {own} AND line >= {line} ORDER BY line LIMIT 1")
        same = (f"{name} {'IS NULL' if value is None else '= ?'}" for name, value in zip(names, row, strict=True))
        tests.append(" AND ".join(same))
        values += [value for value in row if value is not None]
    return bool(journal.one(f"SELECT 1 FROM {others} WHERE {' OR '.join(tests)} LIMIT 1", *values))
