"""Jobs' rows, and whose turn it is."""

from typing import Any

from treadle.store.codec import Codec
from treadle.store.connection import Row
from treadle.store.journal import Journal
from treadle.store.records import STATES, Afterwards, Job
from treadle.store.table import Columns, upsert

TABLE = "treadle_job"
COLUMNS = Columns(Job, until="runs", result=None, afterwards=Afterwards)

# The ids of a job and of all the jobs below it.
WITHIN = (
    f"WITH RECURSIVE below(id) AS (SELECT CAST(? AS BIGINT) "
    f"UNION ALL SELECT child.id FROM {TABLE} child JOIN below ON child.parent = below.id) SELECT id FROM below"
)

_UNFINISHED = "waiting + running + failed + held > 0"
_COUNTS = [state if state != "cancelled" else "cancelled_runs" for state in STATES]
_SAVE = upsert(TABLE, [*COLUMNS.names, *_COUNTS], ["id"])
_SELECT = f"SELECT {COLUMNS.list}, {', '.join(_COUNTS)} FROM {TABLE}"


class Jobs:
    def __init__(self, journal: Journal, codec: Codec) -> None:
        self._journal, self._codec = journal, codec

    def save(self, job: Job) -> None:
        self._journal.write(TABLE, _SAVE, (*COLUMNS.row(job), *job.runs.values()))

    def find(self, number: int) -> Job | None:
        row = self._journal.one(f"{_SELECT} WHERE id = ?", number)
        return self._job(row) if row else None

    def unfinished_within(self, job: int) -> list[int]:
        return self._ids(f"id IN ({WITHIN}) AND {_UNFINISHED}", job)

    def children(self, job: int, limit: int) -> list[int]:
        return self._ids("parent = ? ORDER BY id LIMIT ?", job, limit)

    def latest_roots(self, limit: int) -> list[int]:
        return self._ids("parent IS NULL ORDER BY id DESC LIMIT ?", limit)[::-1]

    def unfinished_roots(self) -> list[int]:
        return self._ids(f"parent IS NULL AND {_UNFINISHED} ORDER BY id")

    def stopped(self, root: int | None = None) -> list[int]:
        """The jobs that are themselves paused or held."""
        if root is None:
            return self._ids("(paused OR hold IS NOT NULL)")
        return self._ids("(paused OR hold IS NOT NULL) AND root = ?", root)

    def workload(self) -> float:
        return float(self._journal.value(f"SELECT coalesce(sum(workload), 0) FROM {TABLE} WHERE parent IS NULL"))

    def next_turn(self, now: int, root: int | None) -> int | None:
        """Roots take turns, and so do the jobs within one. After a turn, each goes to the back of its line."""
        if root is None:
            roots = self._ids("root_wake <= ? ORDER BY root_wake, turns LIMIT 1", now)
            if not roots:
                return None
            root = roots[0]
        jobs = self._ids("root = ? AND wake <= ? ORDER BY wake, turns LIMIT 1", root, now)
        return jobs[0] if jobs else None

    def next_wake(self, root: int | None) -> int | None:
        if root is None:
            wake = self._journal.value(f"SELECT min(root_wake) FROM {TABLE} WHERE root_wake IS NOT NULL")
        else:
            wake = self._journal.value(f"SELECT min(wake) FROM {TABLE} WHERE root = ? AND wake IS NOT NULL", root)
        return None if wake is None else int(wake)

    def set_root_wake(self, root: Job) -> None:
        self._journal.write(TABLE, f"UPDATE {TABLE} SET root_wake = ? WHERE id = ?", (root.root_wake, root.id))

    def _ids(self, where: str, *values: Any) -> list[int]:
        return [number for (number,) in self._journal.all(f"SELECT id FROM {TABLE} WHERE {where}", *values)]

    def _job(self, row: Row) -> Job:
        job = COLUMNS.record(row[: -len(STATES)], self._codec)
        job.runs = dict(zip(STATES, row[-len(STATES) :], strict=True))
        return job
