"""Pages that cost the same however large their table is.

A page goes on from a key, never from an offset. A test that no index answers is tried on one window of rows, and the
page then says that it stopped early, and where to go on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from treadle.store.backends.base import Row
from treadle.store.journal import Journal

WINDOW = 50_000

Item = TypeVar("Item")
Key: TypeAlias = tuple[int, ...]
Condition: TypeAlias = tuple[Any, ...]  # SQL, and then its values


@dataclass(frozen=True, slots=True)
class Page(Generic[Item]):
    items: list[Item]
    next: Key | None = None
    window: int | None = None  # how many rows it looked at, where it stopped before it was full


def where(conditions: Sequence[Condition]) -> tuple[str, list[Any]]:
    sql = " AND ".join(f"({condition[0]})" for condition in conditions)
    return sql and f"WHERE {sql}", [value for condition in conditions for value in condition[1:]]


def scan(
    journal: Journal,
    table: str,
    *,
    key: Sequence[str],
    columns: Sequence[str] = (),
    order: str,
    indexed: Sequence[Condition],
    tests: Sequence[Condition] = (),
    limit: int,
) -> Page[Row]:
    """Returns a page of rows, each its key and then its columns. One index must answer `indexed` and `order`."""
    (narrowed, values), (tested, test_values) = where(indexed), where(tests)
    source, picked = f"FROM {journal.source(table)} {narrowed} ORDER BY {order}", ", ".join([*key, *columns])
    if tests:
        # Both databases keep the window's order. Asking for it again would make SQLite read all of it first.
        sql = f"SELECT {picked} FROM (SELECT * {source} LIMIT {WINDOW}) AS seen {tested} LIMIT {limit + 1}"
    else:
        sql = f"SELECT {picked} {source} LIMIT {limit + 1}"
    rows = journal.query(sql, *values, *test_values)
    if len(rows) > limit:
        return Page(rows[:limit], tuple(rows[limit - 1][: len(key)]))
    edge = journal.query(f"SELECT {', '.join(key)} {source} LIMIT 2 OFFSET {WINDOW - 1}", *values) if tests else []
    return Page(rows, tuple(edge[0]), WINDOW) if len(edge) == 2 else Page(rows)
