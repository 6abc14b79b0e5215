"""Lists and counts jobs and runs, for the dashboard and the APIs."""

from collections.abc import Collection
from dataclasses import dataclass

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.codec import LIKE_WAIT
from treadle.store.queries.paging import Condition, Key, Page, scan, where
from treadle.store.queries.stopped import TROUBLED_RUN
from treadle.store.queue import history, jobs
from treadle.store.queue import runs as queue
from treadle.store.queue.jobs import UNFINISHED, WITHIN
from treadle.store.records import CANCELLED, DONE, FAILED, HELD, RUNNING, WAITING, Job, Run
from treadle.store.transaction import Transaction

MOST_LISTS = 1000  # that one page looks through
FEW = 200

_WAITING = "state = 'waiting'"  # as its index has it

_CANCELLED_JOB = "cancelled OR (cancelled_runs > 0 AND done = 0)"
_INDEXED_KINDS = {"unfinished": UNFINISHED}
_TESTED_KINDS = {
    "failed_steps": history.FAILED_STEPS,
    DONE: f"NOT ({UNFINISHED}) AND NOT ({_CANCELLED_JOB}) AND undone = 0",
    CANCELLED: f"NOT ({UNFINISHED}) AND ({_CANCELLED_JOB})",
}
JOB_KINDS = ("troubled", "paused", *_INDEXED_KINDS, *_TESTED_KINDS)

_RUN = (  # noqa: SIM905
    "count job root workflow version due depth state error item items started seconds workload arguments spread "
    "failed_steps lane progress"
).split()
_QUEUED = [*_RUN, "wake", "gate", "checkpoint"]


@dataclass(frozen=True, slots=True)
class RunFilter:
    workflow: str | None = None
    state: str | None = None
    since: int | None = None  # a run's time is when it started, or else when it is due
    until: int | None = None
    failed_steps: bool = False  # only those with any


class Listings:
    def __init__(self, tx: Transaction) -> None:
        self._journal, self._codec, self._jobs = tx.journal, tx.codec, tx.jobs

    def jobs(
        self,
        limit: int,
        after: Key | None = None,
        *,
        parent: int | None = None,
        kind: str | None = None,
        workflow: str | None = None,
    ) -> Page[int]:
        """Returns the root jobs, or the children of one job, newest first."""
        indexed: list[Condition] = [("parent IS NULL",) if parent is None else ("parent = ?", parent)]
        tests: list[Condition] = [("workflow = ?", workflow)] if workflow else []
        if kind in _INDEXED_KINDS:
            (indexed if parent is None else tests).append((_INDEXED_KINDS[kind],))
        elif kind:
            tests.append((_TESTED_KINDS[kind],))
        if after:
            indexed.append(("id < ?", after[0]))
        page = scan(
            self._journal, jobs.TABLE, key=["id"], columns=["parent"], order=jobs.latest_first(self._journal),
            indexed=indexed, tests=tests, limit=limit,
        )  # fmt: skip
        return Page([number for number, _ in page.items], page.next, page.window)

    def active(self, runs: Collection[int]) -> set[int]:
        """Returns those of these runs that are on their way to a reply: not at a wait, nor in a paused or held root."""
        source = self._journal.source
        numbers = self._journal.column(
            f"SELECT queued.last FROM {source(queue.TABLE, 'queued')} "
            f"JOIN {source(jobs.TABLE, 'job')} ON job.id = queued.root "
            f"WHERE queued.last IN ({self._journal.dialect.values()}) AND queued.state IN ('waiting', 'running') "
            "AND (job.reply IS NULL OR job.first_run <> queued.last) "
            "AND NOT job.paused AND job.hold IS NULL AND coalesce(queued.checkpoint, '') NOT LIKE ?",
            listed(runs),
            LIKE_WAIT,
        )
        return set(numbers)

    def roots(
        self, limit: int, *, before: int | None, token: str | None, workflow: str | None, unfinished: bool
    ) -> list[int]:
        """Returns root jobs, newest first. With `token`, only those that it started."""
        # Only root jobs have a token, and asking for both would let the database choose the wrong index.
        tests: list[Condition] = [("parent IS NULL",) if token is None else ("token = ?", token)]
        tests += [(sql, value) for sql, value in (("id < ?", before), ("workflow = ?", workflow)) if value is not None]
        narrowed, values = where([*tests, (UNFINISHED,)] if unfinished else tests)
        sql = f"SELECT id FROM {self._journal.source(jobs.TABLE)} {narrowed} ORDER BY id DESC LIMIT ?"
        return self._journal.column(sql, *values, limit)

    def unfinished_runs(self) -> dict[tuple[str, str], int]:
        """Counts the unfinished runs by the workflow that their root job began with, and by state."""
        states = (WAITING, RUNNING, FAILED, HELD)
        rows = self._journal.query(
            f"SELECT workflow, {', '.join(f'sum({state})' for state in states)} "
            f"FROM {self._journal.source(jobs.TABLE)} WHERE parent IS NULL AND {UNFINISHED} GROUP BY workflow"
        )
        return {(row[0], state): int(count) for row in rows for state, count in zip(states, row[1:], strict=True)}

    def busy_jobs(self, limit: int) -> set[int]:
        """Returns some root jobs: those whose turn is next, that are making calls, or that wait at a limit."""
        numbers = self._journal.column(
            " UNION ".join(
                f"SELECT {job} FROM (SELECT {job}, {by} FROM {table} WHERE {by} IS NOT NULL "
                f"ORDER BY {by} LIMIT {limit}) AS {by}s"
                for job, table, by in [
                    ("id", self._journal.source(jobs.TABLE), "root_wake"),
                    ("root", self._journal.source(queue.TABLE), "worker"),
                    ("root", queue.TABLE, "gate"),
                ]
            )
        )
        return {*numbers, *self._jobs.next_in_other_lanes(limit)}

    def runs(self, wanted: RunFilter, job: Job | None, limit: int, after: Key | None = None) -> Page[Run]:
        """Returns finished and unfinished runs, newest first, without their traces."""
        pages = []
        if wanted.state not in (DONE, CANCELLED):
            pages.append(self._runs(queue.TABLE, wanted, job, limit, after))
        if wanted.state in (None, DONE, CANCELLED, FAILED):
            pages.append(self._runs(history.TABLE, wanted, job, limit, after))
        # Past the point where one table's page ended, the other's rows would leave gaps.
        edge = max(pages, key=lambda page: page.next or ())
        rows = [row for page in pages for row in page.items if (row[0],) >= (edge.next or ())]
        runs = [self._run(row) for row in sorted(rows, reverse=True, key=lambda row: row[0])[: limit + 1]]
        return Page(runs[:limit], (runs[limit - 1].last,)) if len(runs) > limit else Page(runs, edge.next, edge.window)

    def waiting(self, since: int | None, workflow: str | None, limit: int, after: Key | None = None) -> Page[Run]:
        """Returns the runs due after `since`, soonest first.

        The later parts of lists that begin before then come first, on pages whose key is just a run's number.
        """
        lists: Page[Run] = Page([])
        tests: list[Condition] = [("workflow = ?", workflow)] if workflow else []
        if since is not None and len(after or ()) < 2:
            lists, after = self._lists_across(since, tests, limit, after), None
            if lists.next:
                return lists
        indexed: list[Condition] = [(_WAITING,)]
        if after:
            indexed.append(("(due, last) > (?, ?)", after[0], after[-1]))
        elif since is not None:
            indexed.append(("due > ?", since))
        page = scan(
            self._journal, queue.TABLE, key=["due", "last"], columns=_QUEUED, order="due, last", indexed=indexed,
            tests=tests, limit=limit - len(lists.items),
        )  # fmt: skip
        return Page(lists.items + [self._run(row[1:]) for row in page.items], page.next, page.window)

    def waiting_by_id(self, job: int | None, workflow: str | None, limit: int, after: Key | None) -> Page[Run]:
        """Returns the rows of waiting runs with ids after a key, oldest first. `job` takes in its child jobs."""
        indexed: list[Condition] = [("last > ?", after[0] if after else 0)]
        tests: list[Condition] = [("workflow = ?", workflow)] if workflow else []
        if job:
            indexed += [(f"job IN ({WITHIN})", job), (_WAITING,)]
        else:
            tests.append((_WAITING,))
        page = scan(
            self._journal, queue.TABLE, key=["last"], columns=_QUEUED, order="last", indexed=indexed, tests=tests,
            limit=limit,
        )  # fmt: skip
        return Page([self._run(row) for row in page.items], page.next, page.window)

    def versions(self, workflow: str) -> list[str]:
        return self._journal.column("SELECT id FROM treadle_version WHERE workflow = ? ORDER BY id", workflow)

    def _lists_across(self, since: int, tests: list[Condition], limit: int, after: Key | None) -> Page[Run]:
        page = scan(
            self._journal, queue.TABLE, key=["last"], columns=_QUEUED, order="last", limit=MOST_LISTS,
            indexed=[("count > 1",), ("last > ?", after[0] if after else 0)],
            tests=[(_WAITING,), ("due <= ?", since), *tests],
        )  # fmt: skip
        runs = []
        for run in map(self._run, page.items):
            if run.fan_out and run.fan_out.gap and (earlier := (since - run.due) // run.fan_out.gap + 1) < run.count:
                run.split(earlier)
                runs.append(run)
        if len(runs) >= limit:
            return Page(runs[:limit], (runs[limit - 1].last,))
        return Page(runs, page.next, (page.window or MOST_LISTS) if page.next else None)

    def _runs(self, table: str, wanted: RunFilter, job: Job | None, limit: int, after: Key | None) -> Page[Row]:
        indexed: list[Condition] = [("last < ?", after[0])] if after else []
        given = {
            "workflow = ?": wanted.workflow,
            "state = ?": wanted.state,
            "coalesce(started, due) >= ?": wanted.since,
            "coalesce(started, due) <= ?": wanted.until,
        }
        tests: list[Condition] = [(sql, value) for sql, value in given.items() if value is not None]
        if troubled := wanted.state in (FAILED, HELD):
            indexed.append((history.UNDONE if table == history.TABLE else TROUBLED_RUN,))
        elif wanted.state == RUNNING:
            indexed.append((f"last IN (SELECT last FROM {self._journal.source(table)} WHERE worker IS NOT NULL)",))
        if wanted.failed_steps:
            (indexed if job and table == history.TABLE else tests).append((history.FAILED_STEPS,))
        if job:
            if troubled or table == history.TABLE:
                indexed.append(("root = ?", job.root))
            elif (few := self._few_unfinished(job.root)) is not None:
                indexed.append((f"last IN ({self._journal.dialect.values()})", listed(few)))
            else:
                tests.append(("root = ?", job.root))
            tests += _inside(job)
        columns = _QUEUED if table == queue.TABLE else _RUN
        return scan(
            self._journal, table, key=["last"], columns=columns, order="last DESC", indexed=indexed, tests=tests,
            limit=limit,
        )  # fmt: skip

    def _few_unfinished(self, root: int) -> list[int] | None:
        """Returns a root's rows in the queue, which has no index by root; None where it has many rows or jobs."""
        sql = f"SELECT id FROM {jobs.TABLE} WHERE root = ? AND parent IS NOT NULL LIMIT {FEW}"
        within = [root, *self._journal.column(sql, root)]
        source = self._journal.source(queue.TABLE)
        sql = f"SELECT last FROM {source} WHERE job IN ({', '.join('?' * len(within))}) LIMIT {FEW + 1}"
        rows = self._journal.column(sql, *within)
        return rows if max(len(within), len(rows)) <= FEW else None

    def _run(self, row: Row) -> Run:
        return queue.partial_run(_QUEUED, row, self._codec)


def _inside(job: Job) -> list[Condition]:
    """Returns what narrows a root's runs to those of one job in it."""
    return [] if job.parent is None else [(f"job IN ({WITHIN})", job.id)]
