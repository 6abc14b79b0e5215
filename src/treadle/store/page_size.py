"""How many rows to read at a time, so that a table of long texts takes no more memory than one of short ones."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from treadle.store.backends.base import Statements

BATCH_ROWS = 1000
BATCH_BYTES = 4_000_000


def batch_lengths(
    connection: Statements, texts: Iterable[str], source: str, values: Sequence[Any] = ()
) -> Iterator[int]:
    """Returns how many rows each batch of a query may have, without end. A row that is too large is a batch by itself.

    `texts` are the query's text columns, and `source` is the rest of it, from its FROM to its ORDER BY.
    """
    sizes = [f"coalesce({connection.dialect.length}({text}), 0)" for text in texts]
    lengths, rows, total = [], 0, 0
    for (size,) in connection.stream(f"SELECT {_sum(sizes)} {source}", values) if sizes else ():
        if rows == BATCH_ROWS or (rows and total + size > BATCH_BYTES):
            lengths.append(rows)
            rows = total = 0
        rows, total = rows + 1, total + size
    return chain(lengths, repeat(BATCH_ROWS))


def _sum(terms: Sequence[str]) -> str:
    """Adds in halves, since SQLite refuses an expression that is 1,000 deep."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])} + {_sum(terms[half:])})" if half else terms[0]
