"""Jobs in short form. A plain start writes one narrow row, which takes no lock that another writer could want.

If the job is a single Python call, its lease goes in that row too. Whoever needs to change the job in any other way
takes the row, and goes on with a `Job` and a `Run` like any others. Until then readers see the rows that it stands for.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from treadle.store.backends.base import Ids, NewStart
from treadle.store.backends.dialect import listed
from treadle.store.codec import Codec
from treadle.store.journal import Journal
from treadle.store.queries.tallies import Tallies
from treadle.store.queue import jobs, runs
from treadle.store.queue.clock import ClockRecord
from treadle.store.records import RUNNING, WAITING, CallState, Checkpoint, Frame, InFlight, Job, Position, Run
from treadle.store.table import delete, insert

TABLE = "treadle_start"
NEWEST = f"(SELECT created FROM {TABLE} ORDER BY job DESC LIMIT 1)"
AT_A_TIME = 1000
# Not `IS NULL`, which PostgreSQL takes to be rare until it has statistics. It would then read and sort the whole table.
NOT_LEASED = "CASE WHEN worker IS NULL THEN TRUE END"
ONLY_STEP = "#1"

Key = Literal["job", "run", "worker"]


class Start(NamedTuple):
    """A job of one run, which has not begun or is making its only call."""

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
    worker: str | None = None  # this and the rest are those of its call
    lease: int | None = None
    started: int | None = None
    repeatable: bool | None = None
    spent: float | None = None  # its run's part of the workload

    def leased(self, worker: str, lease: int, now: int, workload: float, *, repeatable: bool) -> "Start":
        """Returns the start as it is once its call has begun."""
        return Start(*self[:8], self.workload + workload, *self[9:12], worker, lease, now, repeatable, workload)

    @property
    def token(self) -> str:
        """The key of its call, for all attempts."""
        return f"{self.lease:016x}{self.run:016x}"

    def records(self, arguments: Any) -> tuple[Job, Run]:
        """Returns its job and its run, without a checkpoint. It only copies, so columns' names can stand in."""
        job = Job(self.job, self.job, None, self.workflow, None, self.created, self.run)
        job.workload, job.total, job.budget, job.budget_of = self[8:12]
        run = Run(self.run, self.job, self.job, self.workflow, self.version, arguments, self.due, self.due)
        run.runs_left, run.dated, run.counted_from, run.stored_wake = self.runs_left, self.dated, self.created, self.due
        if self.started is None:
            job.runs[WAITING] = 1
            job.wake = job.root_wake = self.due
        else:
            job.runs[RUNNING] = job.turns = job.root_turns = 1
            job.served = job.root_served = run.started = self.started
            run.state, run.worker, run.lease, run.workload = RUNNING, self.worker, self.lease, self.spent or 0
        return job, run

    def add_checkpoint(self, run: Run) -> None:
        """Gives the run of a start that is making its call the checkpoint that its first segment would have left."""
        call = CallState(self.token, status=InFlight(bool(self.repeatable)))
        run.checkpoint = Checkpoint(Position(ONLY_STEP, call, (Frame(0, dict(run.arguments)),)))


_NAMES = list(Start.__annotations__)
_LIST = ", ".join(_NAMES)
_ADD, _REMOVE = insert(TABLE, _NAMES[: _NAMES.index("worker")]), delete(TABLE, "job")


class Starts:
    def __init__(
        self, journal: Journal, codec: Codec, tallies: Tallies, clock: ClockRecord, ids: Sequence[Ids]
    ) -> None:
        self._journal, self._codec, self._tallies, self._clock, self._ids = journal, codec, tallies, clock, ids

    def add(self, job: int, run: int, now: int, start: NewStart) -> None:
        self._journal.write(TABLE, _ADD, (job, run, *start.times(now), *start.cells))

    def has(self, job: int) -> bool:
        return bool(self._journal.value(f"SELECT 1 FROM {TABLE} WHERE job = ?", job))

    def waiting(self) -> Iterator[Run]:
        """Yields the runs of those that have not begun, which must not be saved."""
        sql = f"SELECT {_LIST} FROM {TABLE} WHERE job > ? AND {NOT_LEASED} ORDER BY job LIMIT {AT_A_TIME}"
        last = 0
        while starts := [Start(*row) for row in self._journal.query(sql, last)]:
            yield from (start.records(self._codec.decode(start.arguments))[1] for start in starts)
            last = starts[-1].job

    def claim(self, root: int | None, limit: int) -> list[Start]:
        """Locks and returns the oldest that have not begun, and that no other worker has."""
        where = "" if root is None else f"AND job = {root:d}"
        if avoid := self._journal.locks.avoid:
            where += f" AND job NOT IN ({', '.join(map(str, avoid))})"
        order = f"ORDER BY job LIMIT {limit} {self._journal.dialect.skip_locked}"
        sql = f"SELECT {', '.join(_ADD.columns)} FROM {TABLE} WHERE {NOT_LEASED} {where} {order}"
        if starts := [Start(*row) for row in self._journal.query(sql)]:
            self._journal.locks.claimed([start.job for start in starts])
            self._clock.note(max(start.created for start in starts))
        return starts

    def lease(self, starts: Sequence[Start]) -> None:
        """Stores the leases of claimed starts, which must be the same for all."""
        names = ["workload", *_NAMES[len(_ADD.columns) :]]
        columns = ", ".join(f"{name} = ?" for name in names)
        sql = f"UPDATE {TABLE} SET {columns} WHERE job {self._journal.dialect.among_ids}"
        self._journal.write(TABLE, sql, (*attrgetter(*names)(starts[0]), listed([start.job for start in starts])))

    def take(self, start: Start) -> tuple[Job, Run]:
        """Removes a claimed start. The caller must save its job and its run."""
        self._keep_ids()
        self._journal.write(TABLE, _REMOVE, (start.job,))
        return self._records(start)

    def take_leased(self, starts: Sequence[Start]) -> dict[int, tuple[Job, Run]]:
        """Removes those of a worker's leased starts that nobody else has taken. Their runs have no checkpoints yet."""
        self._keep_ids()
        dialect = self._journal.dialect
        # A restore may have given one of these ids to another start.
        where = f"job {dialect.among_ids} AND worker = ? AND {dialect.is_free_job}"
        values = listed([start.job for start in starts]), starts[0].worker
        kept = self._journal.column(f"DELETE FROM {TABLE} WHERE {where} RETURNING job", *values)
        self._journal.locks.claimed(kept)
        found = set(kept)
        return {start.job: self._records(start) for start in starts if start.job in found}

    def take_by(self, key: Key, value: int | str) -> Iterator[tuple[Job, Run]]:
        """Removes those with this job, run or worker. It waits for a worker that has one, or raises Reserved."""
        dialect = self._journal.dialect
        found = self._journal.query(f"SELECT job, {dialect.is_free_job} FROM {TABLE} WHERE {key} = ?", value)
        for job, is_free in found:
            if not is_free:
                self._journal.locks.met_reserved(job)
        if found:
            yield from self._take_where(f"job {dialect.among_ids}", listed([job for job, _ in found]))

    def take_all(self) -> Iterator[tuple[Job, Run]]:
        last = self._journal.value(f"SELECT max(job) FROM {TABLE}")  # on PostgreSQL, more may come all the time
        oldest = f"SELECT job FROM {TABLE} WHERE job <= ? ORDER BY job LIMIT {AT_A_TIME}"
        while taken := list(self._take_where(f"job IN ({oldest})", last)):
            yield from taken

    def _take_where(self, where: str, value: int | str) -> Iterator[tuple[Job, Run]]:
        self._keep_ids()
        rows = self._journal.query(f"DELETE FROM {TABLE} WHERE {where} RETURNING {_LIST}", value)
        self._journal.locks.claimed([row[0] for row in rows])
        self._clock.note(max((Start(*row).created for row in rows), default=0))
        for start in map(Start._make, sorted(rows)):
            job, run = self._records(start)
            if start.worker:
                start.add_checkpoint(run)
            yield job, run

    def _records(self, start: Start) -> tuple[Job, Run]:
        self._tallies.workload[start.workflow] += start.workload
        return start.records(self._codec.decode(start.arguments))

    def _keep_ids(self) -> None:
        for ids in self._ids:
            ids.keep()


class _Column(str):
    """The name of a column, in place of its value."""

    __slots__ = ()


@cache
def tables_with_starts() -> dict[str, str]:
    """Returns, for the tables of jobs and of runs, a subquery that has their rows and those of the starts."""
    leased = Start._make(map(_Column, _NAMES))
    forms = {"worker IS NULL": _as_sql(leased._replace(started=None)), "worker IS NOT NULL": _as_sql(leased)}
    tables = {}
    for table, columns in forms["worker IS NULL"].items():
        parts = [f"SELECT {', '.join(form[table].values())} FROM {TABLE} WHERE {test}" for test, form in forms.items()]
        tables[table] = f"(SELECT {', '.join(columns)} FROM {table} UNION ALL {' UNION ALL '.join(parts)})"
    return tables


def _as_sql(start: Start) -> dict[str, dict[str, str]]:
    job, run = start.records({})
    if run.state == RUNNING:  # a reader asks only where it stands
        start._replace(run=0, lease=0).add_checkpoint(run)
    counts = {name: f"CAST({count} AS BIGINT)" for name, count in zip(jobs.COUNTS, job.runs.values(), strict=True)}
    return {
        jobs.TABLE: jobs.COLUMNS.as_sql(job, _Column) | counts,
        runs.TABLE: runs.COLUMNS.as_sql(run, _Column) | {"last": "run", "arguments": "arguments"},
    }
