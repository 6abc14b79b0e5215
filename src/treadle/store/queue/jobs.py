"""Jobs' rows, and whose turn it is."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from treadle.definition.lanes import DEFAULT_LANE
from treadle.store.backends.base import Row
from treadle.store.backends.dialect import Dialect, Fixed, listed
from treadle.store.codec import Codec
from treadle.store.journal import Journal
from treadle.store.queue.lanes import IN_LINE, TURNS, walk
from treadle.store.records import STATES, HttpReply, Job, Routing, Then, short_key
from treadle.store.table import Columns, insert

TABLE = "treadle_job"
COLUMNS = Columns(
    Job, until="runs", multiplying=None, result=None, reply=HttpReply, routing=Routing, then=Then, undos=None
)

_WITHIN = (
    "WITH RECURSIVE below(id) AS ({} "
    f"UNION ALL SELECT child.id FROM {TABLE} child JOIN below ON child.parent = below.id) SELECT id FROM below"
)
WITHIN = _WITHIN.format("SELECT CAST(? AS BIGINT)")  # the ids of a job and of all the jobs below it

UNFINISHED = "waiting + running + failed + held > 0"
TROUBLED = "failed + held > 0 OR hold IS NOT NULL"  # as its index has it
STOPPED = "(paused OR hold IS NOT NULL)"  # likewise
COUNTS = [state if state != "cancelled" else "cancelled_runs" for state in STATES]
_SAVE = insert(TABLE, [*COLUMNS.names, *COUNTS], replacing=["id"])
_ADD = insert(TABLE, _SAVE.columns)
_LIST = f"{COLUMNS.list}, {', '.join(COUNTS)}"
SELECT = f"SELECT {_LIST} FROM"
_FIND = Fixed(f"{SELECT} {TABLE} WHERE id = ?")


_PLACE = insert(TURNS, ["id", "lane", "root", "wake", "turns", "root_wake", "root_turns"], replacing=["id", "lane"])
_LEAVE = Fixed(f"DELETE FROM {TURNS} WHERE id = ? AND lane = ?")


def places_in(lane: str) -> tuple[str, tuple[str, ...]]:
    """Returns the rows that hold jobs' places in a lane, as a table with its WHERE clause, and that clause's values."""
    return (f"{TURNS} WHERE lane = ?", (lane,)) if lane else (f"{TABLE} WHERE TRUE", ())


def within(jobs: Iterable[int]) -> str:
    """Returns a query for the ids of these jobs and of all the jobs below them."""
    return _WITHIN.format(f"SELECT id FROM {TABLE} WHERE id IN ({', '.join(map(str, jobs))})")


def latest_first(journal: Journal) -> str:
    """Returns the order of one parent's jobs. PostgreSQL's indexes need `parent` in it, and SQLite's starts do not."""
    return "parent DESC, id DESC" if journal.connection.backend.is_remote else "id DESC"


def cells(job: Job) -> dict[str, Any]:
    """Returns a job's row, by column."""
    return dict(zip(_ADD.columns, (*COLUMNS.row(job), *job.runs.values()), strict=True))


def _calls_of(root: int) -> str:
    return f"calls of job {root}"


def in_parts(dialect: Dialect) -> str:
    """Returns the condition for the runs in workers' parts. It names the workers, so that it needs no statistics."""
    return f"worker {dialect.among.format('SELECT id FROM treadle_worker')} AND state = 'waiting'"


class Jobs:
    def __init__(self, journal: Journal, codec: Codec) -> None:
        self._journal, self._codec = journal, codec

    def save(self, job: Job) -> None:
        self._journal.write(TABLE, _SAVE if job.stored else _ADD, (*COLUMNS.row(job), *job.runs.values()))
        job.stored = True

    def find(self, number: int, *, lock: bool = True) -> Job | None:
        row = self._journal.one(_FIND, number)
        if row is None and self._journal.finds_starts:
            row = self._journal.one(f"{SELECT} {self._journal.source(TABLE)} WHERE id = ?", number)
        job = self.record(row) if row else None
        return self.find(number) if job and lock and self._journal.locks.job(job.root) else job

    def read_later(self, numbers: Collection[int], then: Callable[[dict[int, Job]], None]) -> None:
        """Gives `then` these jobs no later than the next query, in whose round trip that goes. It locks nothing."""
        if numbers:
            self._journal.defer(
                Fixed(f"{SELECT} {TABLE} WHERE id {self._journal.dialect.among_ids}"),
                [listed(numbers)],
                lambda rows: then({row[0]: self.record(row) for row in rows}),
            )

    def lock_key(self, key: str, into: dict[int, Job]) -> None:
        """Locks a key and, where they are free, the roots of its waiting runs. It reads those as `read_later` does."""
        locks, dialect = self._journal.locks, self._journal.dialect

        def note(rows: list[Row]) -> None:
            if new := {row[1]: self.record(row[1:]) for row in rows if (True, row[1]) not in locks.held}:
                into.update(new)
                locks.claimed(new, rows[0][0])

        if locks.needed:
            locks.values([f"key {short_key(key)}"])
            roots = "SELECT root FROM treadle_queue WHERE key = ? AND state = 'waiting'"
            sql = f"SELECT {dialect.now}, {_LIST} FROM {TABLE} WHERE id IN ({roots}) {dialect.skip_locked}"
            self._journal.defer(sql, [short_key(key)], note)

    def unfinished_within(self, *jobs: int) -> list[int]:
        return self._ids(f"id IN ({within(jobs)}) AND {UNFINISHED}")

    def unfinished_detached(self, job: int) -> list[int]:
        """Returns the detached jobs that descend from a job, at any distance, and have not finished."""
        return self._ids(f"id IN ({self._detached}) ORDER BY id", *[listed([job])] * 2)

    def lock_with_calls(self, job: int, *, descendants: bool) -> None:
        """Waits for the starts that a locked job's calls are making. `descendants` locks its detached jobs likewise.

        Those may go on detaching more, so it follows them until it has them all.
        """
        journal, locks = self._journal, self._journal.locks
        if not locks.needed:
            return
        locks.acquire(_calls_of(journal.value(f"SELECT root FROM {TABLE} WHERE id = ?", job)))
        among = f"WHERE id IN ({self._detached}) ORDER BY id FOR UPDATE"
        sql = f"SELECT id, running, {journal.dialect.now} FROM {TABLE} {among}"
        seen, latest = {job}, [job] if descendants else []
        while latest:
            # The second begins as soon as the first has waited out a batch, before a worker can claim what that began.
            rows: list[Row] = []
            for _ in range(2):
                journal.defer(sql, [listed(latest)] * 2, rows.extend)
            journal.connection.send_deferred()
            running = {root: count for root, count, _ in rows if root not in seen}
            seen.update(latest := list(running))
            locks.claimed(latest, rows[-1][2] if rows else None)
            for root in filter(running.get, latest):
                locks.acquire(_calls_of(root))

    def share_calls(self, root: int) -> None:
        """Has a cancel of a root job wait for this transaction, in which one of its calls starts a job."""
        self._journal.locks.share(_calls_of(root))

    def held_in_loop(self, job: int) -> list[int]:
        """Returns the held jobs that count toward this one's guards."""
        return self._ids("loop = ? AND hold IS NOT NULL", job)

    def children(self, job: int, limit: int) -> list[int]:
        return self._ids("parent = ? ORDER BY id LIMIT ?", job, limit)

    def latest_roots(self, limit: int) -> list[int]:
        return self._first("parent IS NULL", latest_first(self._journal), limit)[::-1]

    def notable_roots(self, limit: int) -> set[int]:
        """Returns up to `limit` each of the latest unfinished, failed or held, paused, and the next to run."""
        latest = latest_first(self._journal)
        return {
            *self._first(f"parent IS NULL AND {UNFINISHED}", latest, limit),
            *self._first(f"parent IS NULL AND ({TROUBLED})", latest, limit),
            *self._journal.column(
                f"SELECT DISTINCT root FROM {TABLE} WHERE {STOPPED} ORDER BY root DESC LIMIT ?", limit
            ),
            *self._first("root_wake IS NOT NULL", "root_wake", limit),
            *self.next_in_other_lanes(limit),
        }

    def unfinished_roots(self, *, with_paused: bool = True) -> list[int]:
        return self._first(f"parent IS NULL AND {UNFINISHED}{'' if with_paused else ' AND NOT paused'}", "id", 2**62)

    def stopped(self, root: int) -> list[int]:
        """Returns the jobs in a root that are themselves paused or held."""
        return self._ids(f"{STOPPED} AND root = ?", root)

    def replied(self) -> list[Job]:
        """Returns the jobs that have an HTTP reply."""
        return [self.record(row) for row in self._journal.query(f"{SELECT} {TABLE} WHERE reply IS NOT NULL")]

    def workload(self) -> float:
        sql = f"SELECT coalesce(sum(workload), 0) FROM {self._journal.source(TABLE)} WHERE parent IS NULL"
        return float(self._journal.value(sql))

    def claim(self, now: int, root: int | None, limit: int, *, skip_shared: bool = False) -> list[Job]:
        """Locks and returns the roots whose turn it is, and that no other worker has. After its turn each is last.

        `skip_shared` passes over those of which a worker has a part.
        """
        where, values = self._claimable(root, skip_shared)
        order = f"ORDER BY root_wake, root_turns, id LIMIT {limit} {self._journal.dialect.skip_locked}"
        rows = self._journal.query(Fixed(f"{SELECT} {TABLE} WHERE root_wake <= ? {where} {order}"), now, *values)
        roots = [self.record(row) for row in rows]
        self._journal.locks.claimed([job.id for job in roots])
        return roots

    def claim_in(
        self, lane: str, now: int, root: int | None, limit: int, *, skip_shared: bool = False
    ) -> dict[Job, int]:
        """Does as `claim` in any lane. Returns with each root the time from which it has waited there."""
        if not lane:
            return {job: job.root_wake or 0 for job in self.claim(now, root, limit, skip_shared=skip_shared)}
        where, values = self._claimable(root, skip_shared)
        line = (
            f"SELECT id AS job, root_wake AS since, root_turns AS turn FROM {TURNS} WHERE lane = ? AND root_wake <= ?"
        )
        locking = self._journal.dialect.skip_locked.replace("UPDATE", f"UPDATE OF {TABLE}")
        order = f"ORDER BY since, turn, job LIMIT {limit} {locking}"
        sql = f"SELECT since, {_LIST} FROM ({line} {where}) AS line CROSS JOIN {TABLE} WHERE id = job {order}"
        roots = {self.record(row[1:]): row[0] for row in self._journal.query(sql, lane, now, *values)}
        self._journal.locks.claimed([job.id for job in roots])
        return roots

    def _claimable(self, root: int | None, skip_shared: bool) -> tuple[str, list[int]]:
        """Returns a claim's further conditions on `id`, and their values."""
        where, values = ("AND id = ?", [root]) if root is not None else ("", [])
        if avoid := self._journal.locks.avoid:
            where += f" AND id NOT IN ({', '.join(map(str, avoid))})"
        if skip_shared:
            dialect = self._journal.dialect
            where += f" AND NOT id {dialect.among.format(f'SELECT root FROM treadle_queue WHERE {in_parts(dialect)}')}"
        return where, values

    def place_in(self, lane: str, job: Job, wake: int | None, root_wake: int | None) -> None:
        """Stores a job's places in line, in another lane than the default one."""
        if wake is not None or root_wake is not None:
            self._journal.write(TURNS, _PLACE, (job.id, lane, job.root, wake, job.turns, root_wake, job.root_turns))
        elif job.stored:
            self._journal.write(TURNS, _LEAVE, (job.id, lane))

    def next_due(self, job: Job) -> int | None:
        """Returns when a job or, for a root, any job in it next has a turn in some lane."""
        column, wakes = ("root_wake", [job.root_wake]) if job.parent is None else ("wake", [job.wake])
        if job.routing:
            wakes += self._journal.column(f"SELECT {column} FROM {TURNS} WHERE id = ?", job.id)
        return min((wake for wake in wakes if wake is not None), default=None)

    def next_in_other_lanes(self, limit: int) -> list[int]:
        """Returns up to `limit` roots whose turn is next in each lane but the default one."""
        front = f"SELECT id FROM {IN_LINE} AND lane = ? ORDER BY root_wake LIMIT ?"
        return [root for lane in self.other_lanes() for root in self._journal.column(front, lane, limit)]

    def other_lanes(self) -> list[str]:
        """Returns the lanes, but for the default one, that jobs are in line in."""
        return self._journal.column(f"WITH RECURSIVE {walk('lanes', IN_LINE)} SELECT * FROM lanes WHERE one > ''")

    def claim_among(self, roots: Collection[int]) -> list[Job]:
        """Locks and returns those of these roots that no other worker has, whether or not it is their turn."""
        dialect, wanted = self._journal.dialect, set(roots).difference(self._journal.locks.avoid)
        sql = f"{SELECT} {TABLE} WHERE id {dialect.among_ids} {dialect.skip_locked}"
        found = [self.record(row) for row in self._journal.query(sql, listed(wanted))]
        self._journal.locks.claimed([job.id for job in found])
        return found

    def ask_if_others_wait(
        self, job: int, root: int, lane: str, now: int, then: Callable[[bool], None], *, confined: bool
    ) -> None:
        """Tells `then` whether another job that no worker has is due. `confined` keeps to those of the same root."""
        places, values = places_in(lane)
        roots = f"SELECT 1 FROM {places} AND root_wake <= ? AND id <> ? AND {'FALSE' if confined else 'TRUE'}"
        locking = "" if lane else self._journal.dialect.skip_locked  # only a job's own row shows that a worker has it
        self._journal.defer(
            f"SELECT EXISTS (SELECT 1 FROM {places} AND root = ? AND wake <= ? AND id <> ?) "
            f"OR ({roots} ORDER BY root_wake LIMIT 1 {locking}) IS NOT NULL",
            (*values, root, now, job, *values, now, root),
            lambda rows: then(rows[0][0]),
        )

    def next_turn(self, root: int, now: int, lane: str = DEFAULT_LANE) -> int | None:
        """Returns the job within a root whose turn it is."""
        places, values = places_in(lane)
        sql = f"SELECT id FROM {places} AND root = ? AND wake <= ? ORDER BY wake, turns, id LIMIT 1"
        job: int | None = self._journal.value(sql, *values, root, now)
        return job

    def next_child_wake(self, root: int, lane: str = DEFAULT_LANE) -> int | None:
        places, values = places_in(lane)
        sql = f"SELECT wake FROM {places} AND root = ? AND wake IS NOT NULL AND id <> root ORDER BY wake LIMIT 1"
        wake: int | None = self._journal.value(sql, *values, root)
        return wake

    @property
    def _detached(self) -> str:
        """A query for the unfinished detached jobs that descend from those in a list, which it takes twice."""
        among = self._journal.dialect.values()
        below = (
            f"WITH RECURSIVE below(id) AS ({among} UNION SELECT next.id FROM below JOIN {TABLE} "
            "next ON next.parent = below.id OR next.started_by = below.id) SELECT id FROM below"
        )
        return (
            f"SELECT id FROM {TABLE} WHERE id IN ({below}) AND id NOT IN ({among}) AND parent IS NULL AND {UNFINISHED}"
        )

    def _first(self, where: str, order: str, limit: int) -> list[int]:
        """Returns ids, starts included. SQLite merges the two in order only by columns that are selected."""
        sql = f"SELECT id, parent, root_wake FROM {self._journal.source(TABLE)} WHERE {where} ORDER BY {order} LIMIT ?"
        return [row[0] for row in self._journal.query(sql, limit)]

    def _ids(self, where: str, *values: Any) -> list[int]:
        return self._journal.column(f"SELECT id FROM {TABLE} WHERE {where}", *values)

    def record(self, row: Row) -> Job:
        job = COLUMNS.record(row[: -len(STATES)], self._codec)
        job.runs = dict(zip(STATES, row[-len(STATES) :], strict=True))
        job.stored = True
        return job
