"""The things that were counted for a bulk action, kept while a person decides. A form could not carry a million ids."""

import hashlib
from collections.abc import Sequence

import orjson

from treadle.store.journal import Journal
from treadle.store.table import insert

TABLE = "treadle_selection"
CHUNK = 10_000  # ids
KEPT = 3_600_000  # milliseconds

_ADD = insert(TABLE, ["id", "chunk", "created", "things"])


class Selections:
    def __init__(self, journal: Journal, now: int) -> None:
        self._journal, self._now = journal, now

    def add(self, things: Sequence[str]) -> str:
        """Stores the ids, and deletes old selections. Returns a name that is the same for the same ids."""
        chunks = [orjson.dumps(things[start : start + CHUNK]) for start in range(0, len(things), CHUNK)]
        name = hashlib.sha256(b"".join(chunks)).hexdigest()
        self._journal.locks.acquire(TABLE)
        self._journal.execute(f"DELETE FROM {TABLE} WHERE id = ? OR created < ?", name, self._now - KEPT)
        for number, chunk in enumerate(chunks):
            self._journal.write(TABLE, _ADD, (name, number, self._now, chunk.decode()))
        return name

    def find(self, name: str) -> list[str]:
        """Returns the ids, or none if they are no longer kept."""
        sql = f"SELECT things FROM {TABLE} WHERE id = ? AND created >= ? ORDER BY chunk"
        return [thing for text in self._journal.column(sql, name, self._now - KEPT) for thing in orjson.loads(text)]
