"""Finished runs, and listings over them and the queue together."""

import heapq
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from treadle.store.backends.base import Row
from treadle.store.codec import Codec, encode
from treadle.store.journal import Journal
from treadle.store.queue import runs
from treadle.store.queue.jobs import WITHIN, within
from treadle.store.records import CANCELLED, DONE, FanOut, Job, Run
from treadle.store.table import insert

TABLE = "treadle_history"
FAILED_STEPS = "failed_steps > 0"  # as its index has it

_ALWAYS = "last job root workflow version due depth workload started seconds arguments trace".split()  # noqa: SIM905
_SELDOM = "state count item items spread error wake failed_steps".split()  # noqa: SIM905
_ADD_DONE = insert(TABLE, _ALWAYS)  # binding fewer columns makes a loop a tenth faster
_ADD = insert(TABLE, _ALWAYS + _SELDOM)
_SELECT = f"SELECT {', '.join(_ALWAYS + _SELDOM)} FROM {TABLE}"


class History:
    def __init__(self, journal: Journal, codec: Codec) -> None:
        self._journal, self._codec = journal, codec

    def add(self, run: Run) -> None:
        row = (
            run.id + run.count - 1, run.job, run.root, run.workflow, run.version, run.due, run.depth, run.workload,
            run.started, run.seconds, encode(run.arguments), encode(run.trace),
        )  # fmt: skip
        # A later `wake` tells retention that it was retried.
        if run.state == DONE and run.wake == run.due and not run.failed_steps:
            self._journal.write(TABLE, _ADD_DONE, row)
        else:
            fan_out = run.fan_out and encode(run.fan_out)
            seldom = (run.state, run.count, run.item, run.items, fan_out, run.error, run.wake, run.failed_steps)
            self._journal.write(TABLE, _ADD, row + seldom)

    def cancel_within(self, *jobs: int) -> list[str]:
        """Moves here, as cancelled, every unfinished run of jobs and their child jobs. Returns the limits they held."""
        rows = f"FROM {runs.TABLE} WHERE job IN ({within(jobs)})"
        held = self._journal.query(f"SELECT DISTINCT holds, service {rows}")
        columns = ", ".join(name for name in _ALWAYS + _SELDOM if name != "state")
        self._journal.execute(f"INSERT INTO {TABLE} (state, {columns}) SELECT 'cancelled', {columns} {rows}")
        self._journal.execute(f"DELETE {rows}")
        return [name for names in held for name in names if name]

    def cancelled_items(self, job: Job) -> list[int]:
        """The places in a job's list whose work was cut short, in the job itself or in a child job."""
        rows = self._journal.query(
            f"SELECT item FROM {TABLE} WHERE root = ? AND job = ? AND state = 'cancelled' AND items > 0 "
            "UNION SELECT item FROM treadle_job WHERE parent = ? AND cut_short AND item IS NOT NULL",
            *(job.root, job.id, job.id),
        )
        return [item for (item,) in rows]

    def clear(self) -> None:
        self._journal.execute(f"DELETE FROM {TABLE}")

    def find(self, number: int) -> Run | None:
        row = self._journal.one(f"{_SELECT} WHERE last >= ? ORDER BY last LIMIT 1", number)
        run = row and self._run(row)
        return run if run and run.id <= number else None

    def listing(self, job: Job | None, state: str | None, *, failed_steps: bool = False) -> Iterator[Run]:
        """Finished and unfinished runs, oldest first, without their arguments and traces."""
        tests = [FAILED_STEPS] if failed_steps else []
        values: list[Any] = []
        if state is not None:
            tests.append("state = ?")
            values.append(state)

        def rows(table: str, columns: str, own: str, *own_values: Any) -> Iterator[Row]:
            where = " AND ".join([own, *tests])
            return self._journal.stream(
                f"SELECT last, count, job, root, workflow, version, due, depth, state, error, item, items, spread, "
                f"failed_steps, {columns} FROM {table} WHERE {where} ORDER BY last",
                *own_values,
                *values,
            )

        own, own_values = (f"job IN ({WITHIN})", [job.id]) if job else ("TRUE", [])
        sources = [rows(runs.TABLE, "wake, gate", own, *own_values)]
        if state in (None, DONE, CANCELLED):
            if job:
                own, own_values = f"root = ? AND {own}", [job.root, *own_values]
            sources.append(rows(TABLE, "due, NULL", own, *own_values))
        return heapq.merge(*(map(self._listed, source) for source in sources), key=attrgetter("id"))

    def _listed(self, row: Row) -> Run:
        last, count, job, root, workflow, version, due, depth, state, error, item, items, fan_out, *rest = row
        failed_steps, wake, limiter = rest
        return Run(
            last - count + 1, job, root, workflow, version, {}, due, wake, depth, item=item, items=items, count=count,
            fan_out=self._fan_out(fan_out), state=state, error=error, limiter=limiter, failed_steps=failed_steps,
        )  # fmt: skip

    def _run(self, row: Row) -> Run:
        fields = dict(zip(_ALWAYS + _SELDOM, row, strict=True))
        for name in ("arguments", "trace"):
            fields[name] = self._codec.decode(fields[name])
        fields["fan_out"] = self._fan_out(fields.pop("spread"))
        fields["wake"] = fields["due"]
        return Run(id=fields.pop("last") - fields["count"] + 1, **fields)

    def _fan_out(self, text: str | None) -> FanOut | None:
        return FanOut(**self._codec.decode(text)) if text else None
