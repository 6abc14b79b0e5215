"""The runs that are not finished: waiting, running, failed or held. Finished ones move to history."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from treadle.definition.lanes import DEFAULT_LANE, Queues
from treadle.store.backends.base import Row
from treadle.store.backends.dialect import Fixed, listed
from treadle.store.codec import Codec
from treadle.store.journal import Journal
from treadle.store.page_size import batch_lengths
from treadle.store.queue.jobs import WITHIN, in_parts, within
from treadle.store.queue.lanes import ranges
from treadle.store.queue.signals import WAITS
from treadle.store.records import NEVER, Checkpoint, FanOut, Run, short_key
from treadle.store.table import Columns, delete, insert
from treadle.store.trace import Trace

TABLE = "treadle_queue"
COLUMNS = Columns(
    Run,
    until="stored",
    arguments=None,
    fan_out=FanOut,
    checkpoint=Checkpoint,
    trace=Trace,
    lineage=None,
    also_holds=None,
    progress=None,
)

# A row goes by its last run, which stays the same while runs are taken off the front of a fan-out.
_SAVE = insert(TABLE, ["last", *COLUMNS.names], replacing=["last"])
_REMOVE = delete(TABLE, "last")
_LEASED_STARTS = "SELECT worker FROM treadle_start WHERE worker IS NOT NULL"
_LEASED = f"SELECT worker FROM {TABLE} WHERE worker IS NOT NULL UNION ALL {_LEASED_STARTS}"
_FREE = "state = 'waiting' AND gate IS NULL AND worker IS NULL"
_DUE = f"lane = ? AND {_FREE} AND wake <= ? ORDER BY wake, last"
_NO_END = 2**62


def partial_run(columns: Sequence[str], row: Row, codec: Codec) -> Run:
    """Returns a run from a row of the queue or of history that has `last`, and then some or all of these columns."""
    cells = dict(zip(columns, row[1:], strict=False))
    undo_job = cells.pop("undo_job", None)
    fields = COLUMNS.fields(cells.items(), codec) | {"undo_job": undo_job}
    return Run(id=row[0] - fields["count"] + 1, **{"arguments": {}, "wake": fields["due"], **fields})


class Turns(NamedTuple):
    """The front of a limiter's line."""

    roots: list[int]  # in the order of their turns
    newest: int  # of all the roots in the line


def _rows(count: int, numbers: int) -> str:
    """Returns a table of parameters: in each row a text and then some numbers, called `column1` and so on."""
    row = f"(CAST(? AS TEXT){', CAST(? AS BIGINT)' * numbers})"
    return f"(VALUES {', '.join([row] * count)}) AS given"


class Queue:
    def __init__(self, journal: Journal, codec: Codec, now: int) -> None:
        self._journal, self._codec, self._now = journal, codec, now

    def save(self, run: Run) -> None:
        if run.wake != run.stored_wake or run.wake <= self._now:
            run.dated = run.dated and run.stored_wake is None and run.wake > self._now
            run.counted_from, run.stored_wake = self._now, run.wake
        self._journal.write(TABLE, _SAVE, (run.last, *COLUMNS.row(run)))
        run.stored, run.unsaved = True, False

    def remove(self, run: Run) -> None:
        self._journal.write(TABLE, _REMOVE, (run.last,))
        run.stored = False

    def nudge(self, numbers: Collection[int]) -> set[int]:
        """Makes those of these runs that wait for a later time due now, and returns their jobs."""
        now, among = self._now, self._journal.dialect.among_ids
        changes = "wake = ?, counted_from = ?, dated = FALSE"
        sql = Fixed(f"UPDATE {TABLE} SET {changes} WHERE last {among} AND wake > ? RETURNING job")
        return set(self._journal.column(sql, now, now, listed(numbers), now))

    def find(self, number: int, *, lock: bool = True) -> Run | None:
        """Returns the run with this id, or the fan-out that it is still part of."""
        nearest = f"SELECT min(last) FROM {TABLE} WHERE last >= ?"
        found = self._select(f"WHERE last = ({nearest}) AND id <= ?", number, number, lock=lock)
        if not found and self._journal.finds_starts:
            found = self._select("WHERE last = ?", number, with_starts=True)
        return found[0] if found else None

    def numbered(self, numbers: Collection[int]) -> dict[int, Run]:
        """Returns, by id, those of these runs that have a row of their own."""
        runs = self._select(f"WHERE last {self._journal.dialect.among_ids}", listed(numbers)) if numbers else []
        return {run.last: run for run in runs}

    def keyed(self, key: str) -> list[Run]:
        """Returns the waiting runs with a key, which the caller has locked."""
        return self._select("WHERE key = ? AND state = 'waiting'", short_key(key))

    def has_key_outside(self, key: str, root: int) -> bool:
        """Returns whether a waiting or running run of another root job has this key. It locks nothing."""
        sql = f"SELECT 1 FROM {TABLE} WHERE key = ? AND root <> ? AND state IN ('waiting', 'running') LIMIT 1"
        return bool(self._journal.value(sql, key, root))

    def due(self, job: int, now: int, limit: int, lane: str = DEFAULT_LANE) -> list[Run]:
        return self._select(f"WHERE job = ? AND {_DUE} LIMIT ?", job, lane, now, limit)

    def all_due(self, jobs: Collection[int], now: int, lane: str) -> list[Run]:
        among = self._journal.dialect.among_ids
        return self._select(f"WHERE job {among} AND {_DUE}", listed(jobs), lane, now)

    def next_wakes(self, jobs: Collection[int], lane: str = DEFAULT_LANE) -> dict[int, int | None]:
        soonest = f"SELECT min(wake) FROM {TABLE} WHERE job = value AND lane = ? AND {_FREE} AND wake < {NEVER}"
        sql = f"SELECT value, ({soonest}) FROM ({self._journal.dialect.values()}) AS jobs"
        return dict(self._journal.query(Fixed(sql), lane, listed(jobs))) if jobs else {}

    def roots_at_limiters(
        self, wanted: Sequence[tuple[str, int, int, int]], lane: str = DEFAULT_LANE
    ) -> dict[str, Turns]:
        """Returns whose turn it is at some limiters, given each one's name, last root and round's end, and how many."""
        avoid = self._journal.locks.avoid
        others = f"AND root NOT IN ({', '.join(map(str, avoid))})" if avoid else ""
        # Three walks along the index for each: the rest of this round, and the next round on either side of that.
        walks = [
            (name, part, *ends, most)
            for name, last, end, most in wanted
            for part, ends in enumerate(((last, end), (0, last), (max(last, end), _NO_END)), 1)
        ]
        line = f"FROM {TABLE} WHERE gate = name AND lane = ?"
        following = f"SELECT min(root) {line} AND root > turn AND root <= until {others}"
        sql = Fixed(
            "WITH RECURSIVE walk(name, part, turn, until, most, step) AS "
            f"(SELECT *, 0 FROM {_rows(len(walks), 4)} UNION ALL "
            f"SELECT name, part, ({following}), until, most, step + 1 FROM walk "
            "WHERE step < most AND turn IS NOT NULL) "
            "SELECT part, turn, name FROM walk WHERE step > 0 AND turn IS NOT NULL UNION ALL "
            f"SELECT 0, coalesce((SELECT max(root) {line}), 0), name FROM walk WHERE step = 0 AND part = 1"
        )
        rows = self._journal.query(sql, *chain.from_iterable(walks), lane, lane)
        roots, newest = defaultdict(list), {}
        for part, root, name in sorted(rows):
            if part:
                roots[name].append(root)
            else:
                newest[name] = root
        return {name: Turns(roots[name][:most], newest[name]) for name, *_, most in wanted if name in roots}

    def at_limiters(self, turns: Sequence[tuple[str, int, int]], lane: str = DEFAULT_LANE) -> list[Run]:
        """Returns waiting runs, given limiters, locked roots, and how many. The jobs in a root take turns."""
        journal, rows = self._journal, list[Row]()
        line = f"FROM {TABLE} WHERE gate = column1 AND lane = ? AND root = column2"
        next_job = f"SELECT min(job) {line} AND job > (SELECT last_at_gate FROM treadle_job WHERE id = column2)"
        for most, same in groupby(sorted(turns, key=itemgetter(2)), itemgetter(2)):  # SQLite's LIMIT takes no column
            pairs = [turn[:2] for turn in same]
            front = f"SELECT last {line} AND job >= coalesce(({next_job}), 0) ORDER BY job, last LIMIT {most}"
            source = f"{_rows(len(pairs), 1)} CROSS JOIN {TABLE} WHERE last {journal.dialect.among.format(front)}"
            values = [*chain.from_iterable(pairs), lane, lane]
            journal.defer(Fixed(f"SELECT {COLUMNS.list} FROM {source}"), values, rows.extend)
        if turns:
            journal.flush()
        order = {turn[:2]: place for place, turn in enumerate(turns)}
        return sorted(map(self.record, rows), key=lambda run: (order[run.limiter or "", run.root], run.job, run.id))

    def within(self, job: int | None, states: Collection[str], workflows: Collection[str] = ()) -> Iterator[Run]:
        """Yields the runs in some states of a job and its child jobs, or of all jobs. The caller may change them.

        It leaves out the starts and, given `workflows`, the runs of any other.
        """
        values: list[Any]
        where, values = (f"job IN ({WITHIN}) AND", [job]) if job is not None else ("", [])
        if workflows:
            where, values = f"{where} workflow {self._journal.dialect.among_texts} AND", [*values, listed(workflows)]
        where += f" state IN ({', '.join('?' * len(states))})"
        source = f"FROM {TABLE} WHERE {where} ORDER BY last"
        rows = iter(self._journal.column(f"SELECT last {source}", *values, *states))
        texts = ("arguments", "trace", "checkpoint")
        lengths = batch_lengths(self._journal.connection, texts, source, [*values, *states])
        while page := list(islice(rows, next(lengths))):
            yield from self._select(f"WHERE last IN ({', '.join('?' * len(page))}) ORDER BY id", *page)

    def is_blocked(self, job: int) -> bool:
        sql = f"SELECT 1 FROM {TABLE} WHERE job IN ({WITHIN}) AND state = 'failed' AND blocks LIMIT 1"
        return bool(self._journal.value(sql, job))

    def failed_items(self, job: int) -> list[int]:
        """Returns the indexes in a job's list that have a failed run, in the job itself or in a child job."""
        return self._journal.column(
            f"SELECT item FROM {TABLE} WHERE job = ? AND state = 'failed' AND item IS NOT NULL "
            "UNION SELECT item FROM treadle_job WHERE parent = ? AND failed > 0 AND item IS NOT NULL",
            *(job, job),
        )

    def has_work_by(self, job: int, time: int) -> bool:
        """Returns whether a job or its child jobs, unless held, have a run that is running or is due by then."""
        free = (
            "WITH RECURSIVE free(id) AS (SELECT id FROM treadle_job WHERE id = ? AND hold IS NULL UNION ALL SELECT "
            "child.id FROM treadle_job child JOIN free ON child.parent = free.id WHERE hold IS NULL) "
            "SELECT id FROM free"
        )
        sql = f"SELECT 1 FROM {TABLE} WHERE job IN ({free}) AND state IN ('waiting', 'running') AND wake <= ? LIMIT 1"
        return bool(self._journal.value(sql, job, time))

    def only_await_steps(self, job: int, but: Collection[int]) -> bool:
        """Returns whether each live run within a job, `but` for some jobs, is a flow that waits only for jobs."""
        others = f"AND job NOT IN ({within(but)})" if but else ""
        goes_on = f"state = 'running' OR wake < {NEVER} OR EXISTS (SELECT 1 FROM {WAITS} WHERE run = last)"
        live = f"job IN ({WITHIN}) {others} AND state IN ('waiting', 'running')"
        return not self._journal.value(f"SELECT 1 FROM {TABLE} WHERE {live} AND ({goes_on}) LIMIT 1", job)

    def holding_places(self, job: int) -> list[Run]:
        holding = "(holds IS NOT NULL OR also_holds IS NOT NULL)"
        return self._select(f"WHERE {holding} AND state = 'waiting' AND job IN ({WITHIN})", job)

    def with_ties(self, *jobs: int) -> list[Run]:
        """Returns the runs of jobs and their child jobs that are awaited, hold a function's limit, or have undos."""
        tied = "awaited OR also_holds IS NOT NULL OR undos IS NOT NULL"
        return self._select(f"WHERE ({tied}) AND job IN ({within(jobs)})")

    def with_lease(self, job: int, token: int) -> Run | None:
        return next(iter(self._select("WHERE worker IS NOT NULL AND job = ? AND lease = ?", job, token)), None)

    def any_running(self, queues: Queues = None) -> bool:
        first = f"WHERE worker IS NOT NULL AND ({' OR '.join(ranges(queues))}) ORDER BY worker LIMIT 1"
        sql = f"SELECT coalesce((SELECT worker FROM {TABLE} {first}), (SELECT worker FROM treadle_start {first}))"
        return bool(self._journal.value(Fixed(sql)))

    def shared_roots(self, now: int, queues: Queues) -> list[int]:
        """Returns the roots of the lists that have both a leased part and free runs that are due. It locks nothing."""
        free = f"SELECT 1 FROM {TABLE} WHERE job = part.job AND lane = part.lane AND {_FREE} AND wake <= ?"
        leased = f"{in_parts(self._journal.dialect)} AND ({' OR '.join(ranges(queues))})"
        sql = f"SELECT DISTINCT root FROM {TABLE} AS part WHERE {leased} AND ({free} LIMIT 1) IS NOT NULL"
        return self._journal.column(Fixed(sql), now)

    def leased(self) -> list[Run]:
        """Returns the runs that are running, and those that wait in a worker's part of a list."""
        return self._select("WHERE worker IS NOT NULL")

    def leased_to(self, worker: str) -> list[Run]:
        return self._select("WHERE worker = ?", worker)

    def ask_for_lease_holders(self, then: Callable[[list[str]], None]) -> None:
        """Gives `then` the workers that have leases, no later than the next query."""
        self._journal.defer(_LEASED, (), lambda rows: then(sorted({worker for (worker,) in rows})))

    def _select(self, rest: str, *values: Any, lock: bool = True, with_starts: bool = False) -> list[Run]:
        """Returns runs. A row belongs to whoever has its root job, so it is read again once that is locked."""
        locks = self._journal.locks
        sql = f"SELECT {COLUMNS.list} FROM {self._journal.source(TABLE) if with_starts else TABLE} {rest}"
        while True:
            was_postponing = locks.is_postponing
            runs = [self.record(row) for row in self._journal.query(Fixed(sql), *values)]
            if was_postponing and not locks.is_postponing:  # locked in this round trip, so a part's ends came later
                continue
            if not (lock and locks.needed and locks.jobs({run.root for run in runs})):
                return runs

    def record(self, row: Row) -> Run:
        run = COLUMNS.record(row, self._codec)
        run.stored, run.stored_wake = True, run.wake
        return run
