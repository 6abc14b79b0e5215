"""The keys that requests, and starts inside calls, have used: by their hashes, each with what came of it."""

from typing import Any

import orjson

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
        return self._read(digest)

    def find_alone(self, digest: str) -> Any:
        """Does as `find`, and locks only this key, since the transaction may be an application's long one."""
        self._journal.locks.values([f"start in a call: {digest}"])
        return self._read(digest)

    def _read(self, digest: str) -> Any:
        outcome = self._journal.value(f"SELECT outcome FROM {TABLE} WHERE digest = ?", digest)
        return outcome and orjson.loads(outcome)

    def add(self, digest: str, outcome: Any, job: int | None, now: int) -> None:
        """Stores a key. It lasts as long as the history of `job`, or without one as long as history is kept."""
        self._journal.write(TABLE, _ADD, (digest, orjson.dumps(outcome).decode(), job, now))
