"""Runs and workload by workflow, for each minute and each day, so that a chart never reads history."""

import os
import threading
from collections import defaultdict
from typing import NamedTuple

from treadle.store.journal import Journal

TABLE = "treadle_tally"
MINUTE, DAY = 60_000, 86_400_000
KEEP_MINUTES = 2 * DAY
WRITERS = 64  # writers mostly have rows of their own, so that they do not wait for each other

_ADD = (
    f"INSERT INTO {TABLE} (span, start, workflow, writer, done, failed, workload) VALUES (?, ?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (span, start, workflow, writer) DO UPDATE SET "
    + ", ".join(f"{name} = {TABLE}.{name} + excluded.{name}" for name in ("done", "failed", "workload"))
)


class Tally(NamedTuple):
    start: int
    workflow: str
    done: int
    failed: int
    workload: float


class Tallies:
    def __init__(self, journal: Journal, now: int) -> None:
        self._journal, self._now = journal, now
        self.done: dict[str, int] = defaultdict(int)
        self.failed: dict[str, int] = defaultdict(int)
        self.workload: dict[str, float] = defaultdict(float)

    def write(self) -> None:
        writer = hash((os.getpid(), threading.get_ident())) % WRITERS if self._journal.locks.needed else 0
        for name in sorted({*self.done, *self.failed, *self.workload}):
            for span in MINUTE, DAY:
                counts = self.done[name], self.failed[name], self.workload[name]
                self._journal.write(TABLE, _ADD, (span, self._now - self._now % span, name, writer, *counts))

    def sweep(self) -> None:
        self._journal.execute(f"DELETE FROM {TABLE} WHERE span = ? AND start < ?", MINUTE, self._now - KEEP_MINUTES)

    def since(self, span: int, since: int) -> list[Tally]:
        """Returns the tallies of each MINUTE, or of each whole DAY in UTC."""
        rows = self._journal.query(
            f"SELECT start, workflow, sum(done), sum(failed), sum(workload) FROM {TABLE} "
            "WHERE span = ? AND start >= ? GROUP BY start, workflow ORDER BY start, workflow",
            *(span, since - since % span),
        )
        return [Tally(start, name, int(done), int(failed), workload) for start, name, done, failed, workload in rows]
