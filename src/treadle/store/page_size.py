"""How many rows to read at a time, so that a table of long texts takes no more memory than one of short ones."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from treadle.store.backends.base import Row, Statements
from treadle.store.backends.dialect import Dialect

BATCH_ROWS = 1000
BATCH_BYTES = 4_000_000


def batch_lengths(
    connection: Statements, texts: Iterable[str], source: str, values: Sequence[Any] = ()
) -> Iterator[int]:
    """Returns how many rows each batch of a query may have, without end. A row that is too large is a batch by itself.

    `texts` are the query's text columns, and `source` is the rest of it, from its FROM to its ORDER BY.
    """
    size = size_of(connection.dialect, texts)
    return lengths_for(connection.stream(f"SELECT {size} {source}", values) if size else ())


def size_of(dialect: Dialect, texts: Iterable[str]) -> str | None:
    """Returns the SQL for the size of a row's texts, if it has any."""
    sizes = [f"coalesce({dialect.length}({text}), 0)" for text in texts]
    return _sum(sizes) if sizes else None


def lengths_for(sizes: Iterable[Row]) -> Iterator[int]:
    """Does as `batch_lengths`, given each row's size."""
    lengths, rows, total = [], 0, 0
    for (size,) in sizes:
        if rows == BATCH_ROWS or (rows and total + size > BATCH_BYTES):
            lengths.append(rows)
            rows = total = 0
        rows, total = rows + 1, total + size
    return chain(lengths, repeat(BATCH_ROWS))


def _sum(terms: Sequence[str]) -> str:
    """Adds in halves, since SQLite refuses an expression that is 1,000 deep."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])} + {_sum(terms[half:])})" if half else terms[0]
