"""Questions about many runs or jobs at once, for a server."""

from collections.abc import Collection

from treadle.store.backends.dialect import listed
from treadle.store.queries.paging import Condition, where
from treadle.store.queue.jobs import UNFINISHED
from treadle.store.records import FAILED, HELD, RUNNING, WAITING
from treadle.store.transaction import Transaction


class Overview:
    def __init__(self, tx: Transaction) -> None:
        self._journal = tx.journal

    def active(self, runs: Collection[int]) -> set[int]:
        """Returns those of these runs that are waiting or running, in a root job that is neither paused nor held."""
        rows = self._journal.query(
            "SELECT queued.last FROM treadle_queue queued JOIN treadle_job job ON job.id = queued.root "
            f"WHERE queued.last IN ({self._journal.dialect.values()}) AND queued.state IN ('waiting', 'running') "
            "AND NOT job.paused AND job.hold IS NULL",
            listed(runs),
        )
        return {number for (number,) in rows}

    def roots(
        self, limit: int, *, before: int | None, token: str | None, workflow: str | None, unfinished: bool
    ) -> list[int]:
        """Returns root jobs, newest first. With `token`, only those that it started."""
        # Only root jobs have a token, and asking for both would let the database choose the wrong index.
        tests: list[Condition] = [("parent IS NULL",) if token is None else ("token = ?", token)]
        tests += [(sql, value) for sql, value in (("id < ?", before), ("workflow = ?", workflow)) if value is not None]
        narrowed, values = where([*tests, (UNFINISHED,)] if unfinished else tests)
        sql = f"SELECT id FROM treadle_job {narrowed} ORDER BY id DESC LIMIT ?"
        return self._journal.column(sql, *values, limit)

    def unfinished_runs(self) -> dict[tuple[str, str], int]:
        """Counts the unfinished runs by the workflow that their root job began with, and by state."""
        states = (WAITING, RUNNING, FAILED, HELD)
        rows = self._journal.query(
            f"SELECT workflow, {', '.join(f'sum({state})' for state in states)} FROM treadle_job "
            f"WHERE parent IS NULL AND {UNFINISHED} GROUP BY workflow"
        )
        return {(row[0], state): int(count) for row in rows for state, count in zip(states, row[1:], strict=True)}
