"""Finished runs, and listings over them and the queue together."""

import heapq
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import Any

from treadle.store.backends.dialect import Fixed, listed
from treadle.store.codec import Codec, encode
from treadle.store.journal import Journal
from treadle.store.queue import runs
from treadle.store.queue.jobs import WITHIN, within
from treadle.store.queue.signals import WAITS
from treadle.store.records import CANCELLED, DONE, FAILED, Job, Run
from treadle.store.table import insert
from treadle.values.types import Value

TABLE = "treadle_history"
UNDONE = "state = 'failed'"  # a failed run is here once its undoing has started. As its index has it
FAILED_STEPS = "failed_steps > 0"  # as its index has it
_PAGE = 5000  # results read at once

_ALWAYS = "last job root workflow version due depth workload started seconds arguments trace".split()  # noqa: SIM905
_SELDOM = "state count item items spread error wake failed_steps lane progress".split()  # noqa: SIM905
_ADD_DONE = insert(TABLE, _ALWAYS)  # binding fewer columns saves 4% of a list's instructions
ADD_DONE_IN_LANE = insert(TABLE, [*_ALWAYS, "lane"])
_ADD = insert(TABLE, [*_ALWAYS, *_SELDOM, "result"])
_ADD_WITH_RESULT = insert(TABLE, [*_ALWAYS, "result"])
_WHOLE = [name for name in _ALWAYS + _SELDOM if name not in ("last", "wake")] + ["undo_job"]
_LISTED = (  # noqa: SIM905
    "count job root workflow version due depth state error item items spread failed_steps lane progress"
).split()

ENCODED = [name for name in runs.COLUMNS.encoded if name in _WHOLE] + ["result"]


class History:
    def __init__(self, journal: Journal, codec: Codec) -> None:
        self._journal, self._codec = journal, codec

    def add(self, run: Run) -> None:
        # orjson takes the trace's copy, a plain list, with no call back into Python: 1% of a run's instructions.
        row = (
            run.id + run.count - 1, run.job, run.root, run.workflow, run.version, run.due, run.depth, run.workload,
            run.started, run.seconds, encode(run.arguments), encode(run.trace.copy()),
        )  # fmt: skip
        # A later `wake` tells retention that it was retried.
        if run.state == DONE and run.wake == run.due and not (run.failed_steps or run.lane or run.progress):
            if run.result is None:
                self._journal.write(TABLE, _ADD_DONE, row)
            else:
                self._journal.write(TABLE, _ADD_WITH_RESULT, (*row, run.result))
        else:
            fan_out = run.fan_out and encode(run.fan_out)
            seldom = (run.state, run.count, run.item, run.items, fan_out, run.error, run.wake, run.failed_steps)
            row_end = (run.lane, run.progress and encode(run.progress), run.result)
            self._journal.write(TABLE, _ADD, (*row, *seldom, *row_end))

    def results(self, first: int, count: int) -> Iterator[tuple[int, Value]]:
        """Yields what was kept of the results of these runs, in order, each with its place among them."""
        sql = f"SELECT last, result FROM {TABLE} WHERE last >= ? AND last < ? AND result IS NOT NULL ORDER BY last"
        for start in range(first, first + count, _PAGE):
            rows = self._journal.query(sql, start, min(start + _PAGE, first + count))
            values = self._codec.decode(f"[{','.join(text for _, text in rows)}]")
            yield from zip((number - first for number, _ in rows), values, strict=True)

    def cancel_within(self, *jobs: int) -> list[str]:
        """Moves here, as cancelled, every unfinished run of jobs and their child jobs. Returns the limits they held."""
        rows = f"FROM {runs.TABLE} WHERE job IN ({within(jobs)})"
        held = self._journal.query(f"SELECT DISTINCT holds, service {rows}")
        columns = ", ".join(name for name in _ALWAYS + _SELDOM if name != "state")
        self._journal.execute(f"INSERT INTO {TABLE} (state, {columns}) SELECT 'cancelled', {columns} {rows}")
        self._journal.connection.defer(
            f"DELETE FROM {WAITS} WHERE run {self._journal.dialect.among.format(f'SELECT last {rows}')}"
        )
        self._journal.execute(f"DELETE {rows}")
        return [name for names in held for name in names if name]

    def cancelled_among(self, numbers: Collection[int]) -> dict[int, Run]:
        """Returns, by id, those of these runs that are cancelled. Each must have had a row of its own."""
        where = f"last {self._journal.dialect.among_ids} AND state = 'cancelled'"
        sql = Fixed(f"SELECT last, {', '.join(_WHOLE)} FROM {TABLE} WHERE {where}")
        rows = self._journal.query(sql, listed(numbers)) if numbers else []
        return {row[0]: runs.partial_run(_WHOLE, row, self._codec) for row in rows}

    def set_result(self, number: int, result: str) -> None:
        self._journal.write(TABLE, f"UPDATE {TABLE} SET result = ? WHERE last = ?", (result, number))

    def set_trace(self, run: Run) -> None:
        self._journal.write(TABLE, f"UPDATE {TABLE} SET trace = ? WHERE last = ?", (encode(run.trace), run.last))

    def set_undo_job(self, run: int, job: int) -> None:
        self._journal.write(TABLE, f"UPDATE {TABLE} SET undo_job = ? WHERE last = ?", (job, run))

    def first_undone(self, job: Job) -> Run:
        """Returns the first failed run here of a job or its child jobs, which must have one."""
        where = f"root = ? AND {UNDONE} AND job IN ({WITHIN})"
        run = self.find(self._journal.value(f"SELECT min(last) FROM {TABLE} WHERE {where}", job.root, job.id))
        assert run is not None
        return run

    def undone_items(self, job: Job) -> list[int]:
        """Returns the indexes in a job's list that have a failed run here, in the job itself or in a child job."""
        return self._journal.column(
            f"SELECT item FROM {TABLE} WHERE root = ? AND {UNDONE} AND job = ? AND item IS NOT NULL "
            "UNION SELECT item FROM treadle_job WHERE parent = ? AND undone > 0 AND item IS NOT NULL",
            *(job.root, job.id, job.id),
        )

    def cancelled_items(self, job: Job) -> list[int]:
        """Returns the indexes in a job's list whose work was cut short, in the job itself or in a child job."""
        rows = self._journal.query(
            f"SELECT item, count FROM {TABLE} WHERE root = ? AND job = ? AND state = 'cancelled' AND items > 0 "
            "UNION SELECT item, 1 FROM treadle_job WHERE parent = ? AND cut_short AND item IS NOT NULL",
            *(job.root, job.id, job.id),
        )
        return [first + place for first, count in rows for place in range(count)]

    def clear(self) -> None:
        self._journal.execute(f"DELETE FROM {TABLE}")

    def find(self, number: int) -> Run | None:
        row = self._journal.one(
            f"SELECT last, {', '.join(_WHOLE)} FROM {TABLE} WHERE last >= ? ORDER BY last LIMIT 1", number
        )
        run = row and runs.partial_run(_WHOLE, row, self._codec)
        return run if run and run.id <= number else None

    def listing(self, job: Job | None, state: str | None, *, failed_steps: bool = False) -> Iterator[Run]:
        """Returns finished and unfinished runs, oldest first, without their arguments and traces."""
        tests = [FAILED_STEPS] if failed_steps else []
        values: list[Any] = []
        if state is not None:
            tests.append("state = ?")
            values.append(state)

        def read(table: str, columns: list[str], own: str, *own_values: Any) -> Iterator[Run]:
            sql = f"SELECT last, {', '.join(columns)} FROM {table} WHERE {' AND '.join([own, *tests])} ORDER BY last"
            rows = self._journal.stream(sql, *own_values, *values)
            return (runs.partial_run(columns, row, self._codec) for row in rows)

        own, own_values = (f"job IN ({WITHIN})", [job.id]) if job else ("TRUE", [])
        sources = [read(self._journal.source(runs.TABLE), [*_LISTED, "wake", "gate", "checkpoint"], own, *own_values)]
        if state in (None, DONE, CANCELLED, FAILED):
            if job:
                own, own_values = f"root = ? AND {own}", [job.root, *own_values]
            own += f" AND {UNDONE}" if state == FAILED else ""
            sources.append(read(TABLE, [*_LISTED, "undo_job"], own, *own_values))
        return heapq.merge(*sources, key=attrgetter("id"))
