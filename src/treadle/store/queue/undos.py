"""The undos of runs, a row each. `engine/lifecycle/undoing.py` says how they are used.

A row's number rises within its root job. It is guarded by that root's lock until an undo job takes it.
"""

from collections.abc import Collection, Iterable, Iterator

from treadle.store.backends.dialect import listed
from treadle.store.codec import Codec, encode
from treadle.store.journal import Journal
from treadle.store.records import Then
from treadle.store.table import insert

TABLE = "treadle_undo"

_ADD = insert(TABLE, ["root", "number", "run", "pending", "job", "start"])
_SUCCEED = f"UPDATE {TABLE} SET pending = pending - ?, result = ? WHERE root = ? AND number = ?"
_FORGET = f"DELETE FROM {TABLE} WHERE run = ? AND job IS NULL"
_DROP = f"DELETE FROM {TABLE} WHERE job = ? AND number >= ?"


class Undos:
    def __init__(self, journal: Journal, codec: Codec) -> None:
        self._journal, self._codec = journal, codec

    def add(self, root: int, number: int, run: int, start: Then, pending: int, job: int | None) -> None:
        """Adds an undo, which is due only once `pending` runs have succeeded."""
        self._journal.write(TABLE, _ADD, (root, number, run, pending, job, encode(start)))

    def count_success(self, root: int, number: int, count: int = 1, result: str | None = None) -> None:
        """Counts a run that an undo depends on. `result` is what that returned, encoded, where the undo may take it."""
        self._journal.write(TABLE, _SUCCEED, (count, result, root, number))

    def forget(self, run: int) -> None:
        """Deletes those of a run's undos that no job has taken."""
        self._journal.write(TABLE, _FORGET, (run,))

    def any_due(self, run: int) -> bool:
        sql = f"SELECT 1 FROM {TABLE} WHERE run = ? AND job IS NULL AND pending = 0 LIMIT 1"
        return bool(self._journal.value(sql, run))

    def take(self, job: int, runs: Collection[int], root: int, ranges: Iterable[range]) -> list[int]:
        """Gives a job the undos of these runs, and those with these numbers. Returns what each has pending."""
        journal, taken = self._journal, list[int]()
        sql = f"UPDATE {TABLE} SET job = ? WHERE job IS NULL AND {{}} RETURNING pending"
        if runs:
            taken += journal.column(sql.format(f"run {journal.dialect.among_ids}"), job, listed(runs))
        for each in ranges:
            taken += journal.column(
                sql.format("root = ? AND number >= ? AND number < ?"), job, root, each.start, each.stop
            )
        return taken

    def count_due(self, job: int) -> int:
        return int(self._journal.value(f"SELECT count(*) FROM {TABLE} WHERE job = ? AND pending = 0", job))

    def pop(self, job: int) -> tuple[Then | None, str | None]:
        """Removes a job's newest undo that is due, and the newer ones, whose steps never succeeded.

        Returns it with its step's result.
        """
        sql = f"SELECT number, start, result FROM {TABLE} WHERE job = ? AND pending = 0 ORDER BY number DESC LIMIT 1"
        number, start, result = self._journal.one(sql, job) or (0, None, None)
        self._journal.write(TABLE, _DROP, (job, number))
        return self._codec.decode(start, Then), result

    def all(self) -> Iterator[tuple[int, int, Then]]:
        """Yields each undo with its run, and its undo job or else that run's root."""
        for run, job, start in self._journal.stream(
            f"SELECT run, coalesce(job, root), start FROM {TABLE} ORDER BY run"
        ):
            yield run, job, self._codec.decode(start, Then)

    def drop(self, job: int) -> None:
        self._journal.write(TABLE, _DROP, (job, 0))
