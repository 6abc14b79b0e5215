"""Finds staged rows without ids that would create a thing which is there already."""

from treadle.store.staging.tables import StagedType, among, cell
from treadle.values.types import CREATOR, ID, MODIFIED


def count_duplicates(staged: StagedType, lines: range) -> int:
    """Counts those of these rows that have no id, and the values of a thing or of an earlier file's row.

    Lists are not compared.
    """
    layout, journal = staged.layout, staged.journal
    columns = [it for it in staged.given.values() if not it.many and it.field not in (MODIFIED, CREATOR)]
    if not (columns and staged.lacks_ids):
        return 0
    cells = ", ".join(map(cell, columns))
    stored = f"SELECT {', '.join(f'{it.sql} AS {cell(it)}' for it in columns)} FROM {layout.table}"
    others = f"({stored} UNION ALL SELECT {cells} FROM {staged.table} WHERE line < {lines.start}) others"
    own = f"{staged.table} s WHERE {among(lines)} AND NOT ({staged.gives(layout.columns[ID])})"
    if not journal.one(f"SELECT 1 FROM {others} LIMIT 1"):
        return 0
    # Only GROUP BY takes two empty cells as equal. It sorts, so IN first narrows the things by the other columns.
    [(rows, *counts)] = journal.query(
        f"SELECT count(*), {', '.join(f'count({cell(it)})' for it in columns)} FROM {own}"
    )
    if filled := ", ".join(cell(it) for it, count in zip(columns, counts, strict=True) if count == rows):
        others += f" WHERE ({filled}) IN (SELECT {filled} FROM {own})"
    if not journal.one(f"SELECT 1 FROM {others} LIMIT 1"):
        return 0
    both = f"SELECT 1 AS own, {cells} FROM {own} UNION ALL SELECT 0, {cells} FROM {others}"
    groups = f"SELECT sum(own) AS n FROM ({both}) every GROUP BY {cells} HAVING min(own) = 0"
    return int(journal.value(f"SELECT sum(n) FROM ({groups}) matched") or 0)
