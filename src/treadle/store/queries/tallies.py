"""Runs and workload by workflow, for each minute and each day, so that a chart never reads history."""

import os
import secrets
import threading
from collections import defaultdict
from typing import NamedTuple

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import Fixed
from treadle.store.journal import Journal
from treadle.store.table import insert

TABLE = "treadle_tally"
MINUTE, DAY = 60_000, 86_400_000
KEEP_MINUTES = 2 * DAY
WRITERS = 64  # writers mostly have rows of their own, so that they do not wait for each other

_ADD = Fixed(
    f"INSERT INTO {TABLE} (span, start, workflow, writer, done, failed, workload) VALUES (?, ?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (span, start, workflow, writer) DO UPDATE SET "
    + ", ".join(f"{name} = {TABLE}.{name} + excluded.{name}" for name in ("done", "failed", "workload"))
)
_ADD_SINGLE = insert(TABLE, ["span", "start", "workflow", "writer", "done", "failed", "workload"])
_TAKE_SINGLE = (
    f"WITH taken AS (DELETE FROM {TABLE} WHERE ctid = ANY(ARRAY(SELECT ctid FROM {TABLE} WHERE writer < 0 "
    "FOR UPDATE SKIP LOCKED)) RETURNING *) SELECT span, start, workflow, "
    "CAST(sum(done) AS BIGINT), CAST(sum(failed) AS BIGINT), sum(workload) FROM taken GROUP BY 1, 2, 3"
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
        self._folded: list[Row] = []

    def write(self) -> None:
        """Adds to this writer's rows. An application's transaction has rows of its own, since it may stay open."""
        locks, now = self._journal.locks, self._now
        rows = self._folded + [
            (span, now - now % span, name, self.done[name], self.failed[name], self.workload[name])
            for name in {*self.done, *self.failed, *self.workload}
            for span in (MINUTE, DAY)
        ]
        sql: str
        if locks.may_last:
            sql, writer = _ADD_SINGLE, ~secrets.randbits(62)
        else:
            sql, writer = _ADD, hash((os.getpid(), threading.get_ident())) % WRITERS if locks.needed else 0
        for row in sorted(rows):  # in one order, so that two writers cannot deadlock
            self._journal.write(TABLE, sql, (*row[:3], writer, *row[3:]))

    def sweep(self) -> None:
        """Deletes old minutes, and folds the rows of applications' transactions into this writer's."""
        if self._journal.locks.needed:
            self._folded += self._journal.query(_TAKE_SINGLE)
        old = f"DELETE FROM {TABLE} WHERE span = ? AND start < ?"
        self._journal.write(TABLE, old, (MINUTE, self._now - KEEP_MINUTES))

    def since(self, span: int, since: int) -> list[Tally]:
        """Returns the tallies of each MINUTE, or of each whole DAY in UTC."""
        rows = self._journal.query(
            f"SELECT start, workflow, sum(done), sum(failed), sum(workload) FROM {TABLE} "
            "WHERE span = ? AND start >= ? GROUP BY start, workflow ORDER BY start, workflow",
            *(span, since - since % span),
        )
        return [Tally(start, name, int(done), int(failed), workload) for start, name, done, failed, workload in rows]
