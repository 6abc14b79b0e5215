"""Questions about many runs or jobs at once, for a server."""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

from treadle.store.records import FAILED, HELD, RUNNING, WAITING
from treadle.store.transaction import Transaction

AT_A_TIME = 500

_UNFINISHED = "waiting + running + failed + held > 0"  # as in the index


class Overview:
    def __init__(self, tx: Transaction) -> None:
        self._journal = tx.data.journal

    def going(self, runs: Collection[int]) -> set[int]:
        """Those of these runs that are waiting or running, in a job at the top that is neither paused nor held."""
        found: set[int] = set()
        rest = iter(runs)
        while part := list(islice(rest, AT_A_TIME)):
            rows = self._journal.all(
                "SELECT queued.last FROM treadle_queue queued JOIN treadle_job job ON job.id = queued.root "
                f"WHERE queued.last IN ({_places(part)}) AND queued.state IN ('waiting', 'running') "
                "AND NOT job.paused AND job.hold IS NULL",
                *part,
            )
            found.update(number for (number,) in rows)
        return found

    def roots(self, limit: int, *, before: int | None, workflows: Sequence[str] | None, unfinished: bool) -> list[int]:
        """Jobs at the top, newest first."""
        tests = ["parent IS NULL", *([_UNFINISHED] if unfinished else [])]
        values: list[Any] = []
        if before is not None:
            tests.append("id < ?")
            values.append(before)
        if workflows is not None:
            tests.append(f"workflow IN ({_places(workflows)})" if workflows else "FALSE")
            values += workflows
        sql = f"SELECT id FROM treadle_job WHERE {' AND '.join(tests)} ORDER BY id DESC LIMIT ?"
        return [number for (number,) in self._journal.all(sql, *values, limit)]

    def unfinished_runs(self) -> dict[tuple[str, str], int]:
        """By the workflow that their job at the top began with, and by state."""
        states = (WAITING, RUNNING, FAILED, HELD)
        rows = self._journal.all(
            f"SELECT workflow, {', '.join(f'sum({state})' for state in states)} FROM treadle_job "
            f"WHERE parent IS NULL AND {_UNFINISHED} GROUP BY workflow"
        )
        return {(row[0], state): int(count) for row in rows for state, count in zip(states, row[1:], strict=True)}

    def workers(self) -> int:
        return int(self._journal.value("SELECT count(*) FROM treadle_worker"))


def _places(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))
