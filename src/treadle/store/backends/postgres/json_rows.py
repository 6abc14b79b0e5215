"""Writes many rows with one statement, which takes them as JSON."""

from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import orjson

from treadle.store.backends.dialect import Fixed
from treadle.store.table import Write


@lru_cache(maxsize=256)
def from_json(sql: Write, most: int) -> str:
    """Returns the statement that does as `sql` for all the rows that `as_json` gives it, which are `most` or fewer."""
    common = f"json_populate_record(CAST(NULL AS {sql.table}), CAST(? AS json))"
    rows = f"json_populate_recordset({common}, CAST(? AS json)) AS new"
    if sql.on_conflict is not None:
        columns = ", ".join(sql.columns)
        return Fixed(f"INSERT INTO {sql.table} ({columns}) SELECT {columns} FROM {rows}{sql.on_conflict}")
    changes = ", ".join(f"{name} = new.{name}" for name in sql.columns if name not in sql.key)
    same = " AND ".join(f"{sql.table}.{name} = new.{name}" for name in sql.key)
    # The planner expects 100 rows unless it is told, and would then scan a table of thousands to change a few.
    return Fixed(f"UPDATE {sql.table} SET {changes} FROM (SELECT * FROM {rows} LIMIT {most}) AS new WHERE {same}")


def as_json(sql: Write, rows: Sequence[Sequence[Any]]) -> tuple[str, str]:
    """Returns as JSON the cells that all rows share, and each row's others. Most of a job's are shared."""
    if key := [sql.columns.index(name) for name in sql.key]:  # one statement can write a row only once
        rows = list(dict(zip(map(itemgetter(*key), rows), rows, strict=True)).values())
    columns = dict(zip((name.strip('"') for name in sql.columns), zip(*rows, strict=True), strict=True))
    # Floats are left out, since 0.0 equals -0.0.
    shared = {name: it[0] for name, it in columns.items() if it.count(it[0]) == len(it) and type(it[0]) is not float}
    names = [name for name in columns if name not in shared]
    others = [dict(zip(names, row, strict=True)) for row in zip(*(columns[name] for name in names), strict=True)]
    return orjson.dumps(shared).decode(), orjson.dumps(others or [{}] * len(rows)).decode()
