"""Runs the store's SQL on a connection of `sqlite3` or psycopg that an application has set up in its own way."""

import itertools
import re
import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from treadle.store.backends.base import Row


def run_on_driver(raw: Any, sql: str, values: Sequence[Any]) -> list[Row]:
    """Returns the rows of the last statement. Raises the driver's errors."""
    if isinstance(raw, sqlite3.Connection):
        return raw.execute(sql, values).fetchall()
    from psycopg import RawCursor
    from psycopg.rows import tuple_row

    with RawCursor(raw, row_factory=tuple_row) as cursor:
        cursor.execute(numbered(sql), values or None)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.rownumber is not None else []


@lru_cache(maxsize=1024)
def numbered(sql: str) -> str:
    """Returns the SQL with PostgreSQL's placeholders."""
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
