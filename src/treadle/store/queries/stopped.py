"""Finds what has stopped: failed and held runs by their cause, and held and paused jobs wherever they are nested."""

from collections.abc import Iterator
from typing import NamedTuple

from treadle.store.queries.paging import Condition, Key, Page, scan, where
from treadle.store.queue import jobs
from treadle.store.queue import runs as queue
from treadle.store.queue.jobs import STOPPED, TROUBLED, UNFINISHED, WITHIN
from treadle.store.records import Job, Run
from treadle.store.transaction import Transaction

AT_A_TIME = 200

TROUBLED_RUN = "state IN ('failed', 'held')"  # as its indexes have it


class Group(NamedTuple):
    """The runs of a job that have one cause, and that had stopped when its root's `stops` was `stop`."""

    cause: str
    stop: int


class Stopped:
    def __init__(self, tx: Transaction) -> None:
        self._tx, self._journal = tx, tx.journal

    def groups(self, job: Job, only: Group | None = None) -> list[tuple[Group, int]]:
        """Returns the groups in a job and its child jobs, each with its count of runs, the largest first."""
        narrowed, values = where(_runs_of(job, only))
        rows = self._journal.query(
            f"SELECT cause, max(stop), sum(count) FROM {queue.TABLE} {narrowed} "
            "GROUP BY cause ORDER BY sum(count) DESC, min(last)",
            *values,
        )
        return [(Group(cause, stop), int(count)) for cause, stop, count in rows]

    def errors(self, job: Job, group: Group, limit: int) -> list[tuple[int, int, str, str, str]]:
        """Returns the first id, count, workflow, state and error of a group's first rows."""
        narrowed, values = where(_runs_of(job, group))
        sql = f"SELECT id, count, workflow, state, error FROM {queue.TABLE} {narrowed} ORDER BY cause, last LIMIT ?"
        return self._journal.query(sql, *values, limit)

    def runs(self, job: Job, group: Group, limit: int, after: Key | None = None) -> Page[Run]:
        """Returns a group's runs, oldest first."""
        narrowed, values = where([*_runs_of(job, group), ("last > ?", after[0] if after else 0)])
        sql = f"SELECT last FROM {queue.TABLE} {narrowed} ORDER BY cause, last LIMIT ?"
        rows = self._journal.column(sql, *values, limit + 1)
        found = self._tx.queue.numbered(rows[:limit])
        return Page([found[last] for last in rows[:limit]], (rows[limit - 1],) if len(rows) > limit else None)

    def all_runs(self, job: Job, group: Group) -> Iterator[Run]:
        """Yields a group's runs. The caller may change them."""
        after: Key | None = (0,)
        while after:
            page = self.runs(job, group, AT_A_TIME, after)
            yield from page.items
            after = page.next

    def troubled(self, limit: int, after: Key | None, parent: int | None, workflow: str | None) -> Page[int]:
        """Returns the root jobs, or a job's children, that have a failed or held run or a held job. Newest first."""
        return self._either(TROUBLED, "hold IS NOT NULL", limit, after, parent, workflow)

    def paused(self, limit: int, after: Key | None, parent: Job | None, workflow: str | None) -> Page[int]:
        """Returns the root jobs, or a job's children, that are paused in whole or in part. Newest first."""
        all_are = self._tx.state.paused or (parent and any(each.paused for each in parent.ancestors))
        own = f"{UNFINISHED} AND waiting + running > 0" if all_are else None
        return self._either(own, "paused", limit, after, parent.id if parent else None, workflow)

    def _either(
        self, own: str | None, within: str, limit: int, after: Key | None, parent: int | None, workflow: str | None
    ) -> Page[int]:
        """Returns the jobs that pass `own`, or that are or contain a paused or held job which passes `within`."""
        level: list[Condition] = [("parent IS NULL",) if parent is None else ("parent = ?", parent)]
        tests: list[Condition] = [("workflow = ?", workflow)] if workflow else []
        before = after[0] if after else 2**62
        stopped = f"FROM {jobs.TABLE} WHERE {STOPPED} AND {within}"
        if parent is None:
            named = f"AND (SELECT top.workflow FROM {jobs.TABLE} top WHERE top.id = {jobs.TABLE}.root) = ?"
            sql = f"SELECT DISTINCT root {stopped} AND root < ? {named if workflow else ''} ORDER BY root DESC LIMIT ?"
            found = self._journal.column(sql, before, *filter(None, [workflow]), limit + 1)
        else:
            narrowed, values = where([*level, *tests, ("id < ?", before)])
            found = self._journal.column(
                f"WITH RECURSIVE above(id, parent, workflow) AS (SELECT id, parent, workflow {stopped} "
                f"AND root = (SELECT root FROM {jobs.TABLE} WHERE id = ?) UNION SELECT up.id, up.parent, up.workflow "
                f"FROM above JOIN {jobs.TABLE} up ON up.id = above.parent) "
                f"SELECT id FROM above {narrowed} ORDER BY id DESC LIMIT ?",
                *(parent, *values, limit + 1),
            )
        page: Page[tuple[int, ...]] = Page([])
        if own:
            (level if parent is None else tests).append((own,))
            page = scan(
                self._journal, jobs.TABLE, key=["id"], columns=["parent"], order=jobs.latest_first(self._journal),
                indexed=[*level, ("id < ?", before)], tests=tests, limit=limit,
            )  # fmt: skip
        # Past the point where that page ended, the others would leave gaps.
        merged = sorted({row[0] for row in page.items} | {n for n in found if (n,) >= (page.next or ())}, reverse=True)
        if len(merged) > limit:
            return Page(merged[:limit], (merged[limit - 1],))
        return Page(merged, page.next, page.window)


def _runs_of(job: Job, group: Group | None) -> list[Condition]:
    conditions: list[Condition] = [(TROUBLED_RUN,), ("root = ?", job.root)]
    if group:
        conditions += [("cause = ?", group.cause), ("stop <= ?", group.stop)]
    return conditions if job.parent is None else [*conditions, (f"job IN ({WITHIN})", job.id)]
