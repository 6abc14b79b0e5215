"""The Idempotency-Keys that requests have used, by their hashes, each with what its request came to."""

from typing import Any

import orjson

from treadle.store.backends.dialect import listed
from treadle.store.journal import Journal
from treadle.store.table import insert

TABLE = "treadle_idempotency_key"

_ADD = insert(TABLE, ["digest", "outcome", "job", "created"])


class IdempotencyKeys:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def find(self, digest: str) -> Any:
        """Returns the outcome, or None. No other transaction can add a key until this one ends."""
        self._journal.locks.acquire(TABLE)
        outcome = self._journal.value(f"SELECT outcome FROM {TABLE} WHERE digest = ?", digest)
        return outcome and orjson.loads(outcome)

    def add(self, digest: str, outcome: Any, job: int | None, now: int) -> None:
        """Stores a key. It lasts as long as the history of `job`, or without one as long as history is kept."""
        self._journal.write(TABLE, _ADD, (digest, orjson.dumps(outcome).decode(), job, now))

    def remove_of_jobs(self, jobs: list[int]) -> None:
        self._journal.locks.acquire(TABLE)
        self._journal.execute(f"DELETE FROM {TABLE} WHERE job IN ({self._journal.dialect.values()})", listed(jobs))

    def remove_older(self, cutoff: int, limit: int) -> bool:
        """Removes some of the keys without a job. Returns True if there were any."""
        oldest = f"SELECT created FROM {TABLE} WHERE job IS NULL AND created < ? ORDER BY job, created LIMIT {limit}"
        if (until := self._journal.value(f"SELECT max(created) FROM ({oldest}) AS oldest", cutoff)) is None:
            return False
        self._journal.locks.acquire(TABLE)
        # By time and not by count, so that the two rows of a key go together.
        self._journal.execute(f"DELETE FROM {TABLE} WHERE job IS NULL AND created <= ?", until)
        return True
