"""Jobs in short form. A plain start writes one narrow row, which takes no lock that another writer could want.

Whoever first needs to change such a job takes the row, and goes on with a `Job` and a `Run` like any others. Until then
readers see the two rows that it stands for.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from treadle.store.backends.base import Ids, NewStart
from treadle.store.codec import Codec
from treadle.store.journal import Journal
from treadle.store.queries.tallies import Tallies
from treadle.store.queue import jobs, runs
from treadle.store.queue.clock import ClockRecord
from treadle.store.records import WAITING, Job, Run
from treadle.store.table import insert

TABLE = "treadle_start"
NEWEST = f"(SELECT created FROM {TABLE} ORDER BY job DESC LIMIT 1)"
AT_A_TIME = 1000


class Start(NamedTuple):
    """A job of one run that has not begun."""

    job: int
    run: int
    created: int
    due: int
    dated: bool
    workflow: str
    version: str
    arguments: str  # encoded
    workload: float
    runs_left: int | None
    budget: float | None
    budget_of: str | None

    def records(self, arguments: Any) -> tuple[Job, Run]:
        """Returns its job and its run. It only copies fields, so the names of columns can stand in for them."""
        number, first, created, due, dated, workflow, version, _, workload, runs_left, budget, budget_of = self
        job = Job(number, number, None, workflow, None, created, first)
        job.workload, job.total, job.budget, job.budget_of = workload, runs_left, budget, budget_of
        job.wake = job.root_wake = due
        job.runs[WAITING] = 1
        run = Run(first, number, number, workflow, version, arguments, due, due, 1, 1, runs_left)
        run.dated, run.counted_from, run.stored_wake = dated, created, due
        return job, run


_NAMES = list(Start.__annotations__)
_ADD = insert(TABLE, _NAMES)


class Starts:
    def __init__(
        self, journal: Journal, codec: Codec, tallies: Tallies, clock: ClockRecord, ids: Sequence[Ids]
    ) -> None:
        self._ids = ids
        self._journal, self._codec, self._tallies, self._clock = journal, codec, tallies, clock

    def add(self, job: int, run: int, now: int, start: NewStart) -> None:
        self._journal.write(TABLE, _ADD, (job, run, *start.times(now), *start.cells))

    def claim(self, limit: int, before: tuple[int, int, int] | None) -> list[tuple[Job, Run]]:
        """Takes the oldest that no other worker has, if they are `before` a root in line. The caller saves them."""
        where = f"WHERE job NOT IN ({', '.join(map(str, avoid))})" if (avoid := self._journal.locks.avoid) else ""
        oldest = f"SELECT job FROM {TABLE} {where} ORDER BY job LIMIT {limit} {self._journal.dialect.skip_locked}"
        if before is None:
            return self._take(f"job IN ({oldest})")
        return self._take(f"job IN ({oldest}) AND (created, 0, job) < (?, ?, ?)", *before)

    def take(self, column: Literal["job", "run"], number: int) -> list[tuple[Job, Run]]:
        """Takes the one with this `job` or `run`. Where a worker has it, that waits for the worker's commit."""
        return self._take(f"{column} = ?", number)

    def take_all(self) -> Iterator[tuple[Job, Run]]:
        last = self._journal.value(f"SELECT max(job) FROM {TABLE}")  # on PostgreSQL, more may come all the time
        oldest = f"SELECT job FROM {TABLE} WHERE job <= ? ORDER BY job LIMIT {AT_A_TIME}"
        while taken := self._take(f"job IN ({oldest})", last):
            yield from taken

    def _take(self, where: str, *values: int) -> list[tuple[Job, Run]]:
        for ids in self._ids:
            ids.keep()
        rows = self._journal.query(f"DELETE FROM {TABLE} WHERE {where} RETURNING {', '.join(_NAMES)}", *values)
        taken = []
        for start in map(Start._make, sorted(rows)):
            self._tallies.workload[start.workflow] += start.workload
            taken.append(start.records(self._codec.decode(start.arguments)))
        if taken:
            self._journal.locks.claimed([job.id for job, _ in taken])
            self._clock.note(max(job.created for job, _ in taken))
        return taken


class _Column(str):
    """The name of a column, in place of its value."""

    __slots__ = ()


@cache
def tables_with_starts() -> dict[str, str]:
    """Returns, for the tables of jobs and of runs, a subquery that has their rows and those of the starts."""
    job, run = Start._make(map(_Column, _NAMES)).records(None)
    job_cells = jobs.COLUMNS.as_sql(job, _Column) | dict(zip(jobs.COUNTS, map(_number, job.runs.values()), strict=True))
    run_cells = runs.COLUMNS.as_sql(run, _Column) | {"last": "run", "arguments": "arguments"}
    return {
        table: f"(SELECT {', '.join(cells)} FROM {table} UNION ALL SELECT {', '.join(cells.values())} FROM {TABLE})"
        for table, cells in ((jobs.TABLE, job_cells), (runs.TABLE, run_cells))
    }


def _number(count: int) -> str:
    return f"CAST({count} AS BIGINT)"
