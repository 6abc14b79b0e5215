"""Recurring work, and the values of `once_per` that have been used."""

from collections.abc import Collection
from typing import Any

from treadle.store.backends.dialect import listed
from treadle.store.codec import encode
from treadle.store.journal import Journal
from treadle.store.queue.jobs import UNFINISHED, within
from treadle.store.records import Schedule
from treadle.store.table import Columns, insert
from treadle.values.types import Value

TABLE = "treadle_schedule"

_COLUMNS = Columns(Schedule)
_SAVE = insert(TABLE, _COLUMNS.names, replacing=["workflow", "thing"])
_CLAIM = insert("treadle_once", ["workflow", "value", "job", "run"], replacing=["workflow", "value"])


class Schedules:
    def __init__(self, journal: Journal, now: int) -> None:
        self._journal, self._now = journal, now

    def save(self, schedule: Schedule, counted_from: int | None = None) -> None:
        schedule.counted_from = counted_from or self._now
        self._journal.write(TABLE, _SAVE, _COLUMNS.row(schedule))

    def remove(self, workflow: str, thing: str) -> None:
        self._journal.locks.acquire(TABLE)
        self._journal.write(TABLE, f"DELETE FROM {TABLE} WHERE workflow = ? AND thing = ?", (workflow, thing))

    def count(self, workflow: str) -> int:
        return int(self._journal.value(f"SELECT count(*) FROM {TABLE} WHERE workflow = ?", workflow))

    def find(self, workflow: str, thing: str) -> Schedule | None:
        self._journal.locks.acquire(TABLE)
        found = self._select("workflow = ? AND thing = ?", workflow, thing)
        return found[0] if found else None

    def crons(self) -> list[Schedule]:
        return self._select("thing = ''")

    def soonest(self, limit: int, until: int = 2**62) -> list[Schedule]:
        return self._select("wake <= ? ORDER BY wake LIMIT ?", until, limit)

    def upcoming(self, limit: int, workflow: str | None = None, since: int = 0, skip: int = 0) -> list[Schedule]:
        """Returns schedules in the order of their next ticks, from the time `since` on."""
        of, values = ("AND workflow = ?", [workflow]) if workflow else ("", [])
        return self._select(
            f"tick >= ? {of} ORDER BY tick, workflow, thing LIMIT ? OFFSET ?", since, *values, limit, skip
        )

    def refused(self, limit: int) -> list[Schedule]:
        """Returns schedules whose tick the database has refused, the oldest first."""
        return self._select("error IS NOT NULL ORDER BY tick LIMIT ?", limit)

    def recheck(self, job: int, now: int) -> None:
        """Has a tick that waits for this job looked at again."""
        sql = f"UPDATE {TABLE} SET wake = ? WHERE job = ? AND wake IS NULL AND tick IS NOT NULL"
        self._journal.write(TABLE, sql, (now, job))

    def recheck_all(self, now: int) -> None:
        self._journal.execute(f"UPDATE {TABLE} SET wake = ? WHERE wake IS NULL AND tick IS NOT NULL", now)

    def _select(self, where: str, *values: Any) -> list[Schedule]:
        rows = self._journal.query(f"SELECT {_COLUMNS.list} FROM {TABLE} WHERE {where}", *values)
        return [Schedule(*row) for row in rows]


class Once:
    """The values of `once_per` that have been used, each with the run that used it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def find(self, workflow: str, value: str) -> tuple[int, int] | None:
        """Locks a value, and returns the job and the run that were started for it."""
        self._lock(workflow, [value])
        row = self._journal.one("SELECT job, run FROM treadle_once WHERE workflow = ? AND value = ?", workflow, value)
        return (row[0], row[1]) if row else None

    def find_all(self, workflow: str, values: Collection[str]) -> dict[str, tuple[int, int] | None]:
        """Does as `find` for many values, in one round trip."""
        self._lock(workflow, values)
        sql = (
            f"SELECT once.value, job, run FROM ({self._journal.dialect.values('TEXT')}) AS asked "
            "CROSS JOIN treadle_once once WHERE workflow = ? AND once.value = asked.value"
        )
        found = {value: (job, run) for value, job, run in self._journal.query(sql, listed(values), workflow)}
        return {value: found.get(value) for value in values}

    def claim(self, workflow: str, value: str, job: int, run: int) -> None:
        self._journal.write("treadle_once", _CLAIM, (workflow, value, job, run))

    def clear(self) -> None:
        self._journal.execute("DELETE FROM treadle_once")

    def result(self, workflow: str, value: str) -> str | None:
        """Returns, encoded, what a function returned for a value."""
        sql = "SELECT result FROM treadle_once WHERE workflow = ? AND value = ?"
        result: str | None = self._journal.value(sql, workflow, value)
        return result

    def set_result(self, workflow: str, job: int, run: int, result: Value) -> None:
        """Stores a function's result. Its work is done, so no cancel frees the value after this."""
        sql = "UPDATE treadle_once SET result = ? WHERE job = ? AND run = ? AND workflow = ? AND result IS NULL"
        self._journal.write("treadle_once", sql, (encode(result), job, run, workflow))

    def free(self, job: int, run: int, workflow: str | None = None, *, count: int = 1) -> None:
        sql = "DELETE FROM treadle_once WHERE job = ? AND run BETWEEN ? AND ? AND workflow = coalesce(?, workflow)"
        self._journal.write("treadle_once", f"{sql} AND result IS NULL", (job, run, run + count - 1, workflow))

    def free_unfinished(self, *jobs: int) -> None:
        """Frees the values of the starts that cancelling a job cuts short: its unfinished runs, and its own start."""
        nearest = "SELECT min(last) FROM treadle_queue WHERE last >= treadle_once.run"
        unfinished = f"SELECT 1 FROM treadle_queue WHERE last = ({nearest}) AND id <= treadle_once.run"
        own = (
            "SELECT 1 FROM treadle_job WHERE id = treadle_once.job AND first_run = treadle_once.run "
            f"AND items IS NULL AND {UNFINISHED}"
        )
        self._journal.execute(
            f"DELETE FROM treadle_once WHERE job IN ({within(jobs)}) AND result IS NULL "
            f"AND (EXISTS ({unfinished}) OR EXISTS ({own}))"
        )

    def _lock(self, workflow: str, values: Collection[str]) -> None:
        self._journal.locks.values(f"once per {workflow}: {value}" for value in values)
