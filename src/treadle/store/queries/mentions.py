"""Finds a text in what runs have recorded."""

from collections.abc import Collection

import orjson

from treadle.store.backends.dialect import listed
from treadle.store.queries.names import either, reads_as
from treadle.store.queue import history, runs
from treadle.store.transaction import Transaction


def mentioning(tx: Transaction, text: str, among: Collection[int]) -> set[int]:
    """Returns those of some runs whose steps' results or error have the text. A fan-out goes by its last run."""
    dialect, as_json = tx.journal.dialect, orjson.dumps(text).decode()[1:-1]
    test, *values = either(reads_as(dialect, *each, whole=False) for each in (("trace", as_json), ("error", text)))
    return {
        last
        for table in (runs.TABLE, history.TABLE)
        for last in tx.journal.column(
            f"SELECT last FROM {tx.journal.source(table)} WHERE last IN ({dialect.values()}) AND ({test})",
            listed(among),
            *values,
        )
    }
