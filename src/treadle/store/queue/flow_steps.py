"""The steps of flows: what each asked for, and how it ended. They belong to whoever has the flow's root job."""

from dataclasses import dataclass, replace
from operator import attrgetter

from treadle.store.backends.dialect import Fixed
from treadle.store.journal import Journal
from treadle.store.records import WAITING, Run
from treadle.store.table import Columns, insert

TABLE = "treadle_flow_step"

DO, WAIT, SLEEP = "do", "wait", "sleep"
# A step's states, besides those of a run: waiting, done, failed and cancelled.
TIMED_OUT, DROPPED = "timed out", "dropped"  # the second has lost a `first`, or waited beside a step that failed


@dataclass(slots=True)
class FlowStep:
    run: int
    number: int  # from 1, in the order that the steps began
    await_from: int  # the number of the first step that was awaited together with it
    stamp: int  # random, so that a step which was rolled back differs from the one that takes its place
    kind: str
    name: str
    occurrence: int  # from 1, among the run's steps of this kind and name
    arguments: str  # JSON, with a digest in place of each long one
    in_first: bool
    began: int
    job: int | None = None  # of a `do`
    key: str | None = None  # of a `wait`
    until: int | None = None
    dated: bool = False  # that is a chosen date, which stays if the clock is put back
    state: str = WAITING
    ended: int | None = None
    result: str | None = None  # encoded; for a `wait`, its signal's JSON
    error: str | None = None
    by_fail: bool = False  # it failed on purpose, by `fail` or `Fail`
    fields: str | None = None  # of a `wait`: those of its data, as `python/types/form_fields.py` writes them
    renames: str | None = None  # of a `wait`: as a signal has them

    def copy(self) -> "FlowStep":
        return FlowStep(*_cells(self))

    def reopened(self) -> "FlowStep":
        return replace(self, state=WAITING, ended=None, error=None, by_fail=False)


COLUMNS = Columns(FlowStep)
ENCODED = ["result"]

_cells = attrgetter(*COLUMNS.names)
_SAVE = insert(TABLE, COLUMNS.names, replacing=["run", "number"])
_FROM = Fixed(f"SELECT {COLUMNS.list} FROM {TABLE} WHERE run = ? AND number >= ? ORDER BY number LIMIT ?")


class FlowSteps:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def save(self, step: FlowStep) -> None:
        self._journal.write(TABLE, _SAVE, _cells(step))

    def latest(self, run: int, most: int) -> list[FlowStep]:
        """Returns the last of a run's steps, in order."""
        sql = f"SELECT {COLUMNS.list} FROM {TABLE} WHERE run = ? ORDER BY number DESC LIMIT ?"
        return [FlowStep(*row) for row in reversed(self._journal.query(sql, run, most))]

    def of_run(self, run: int, start: int = 1, limit: int = 2**62) -> list[FlowStep]:
        """Returns a run's steps in order, from the one with this number on."""
        return [FlowStep(*row) for row in self._journal.query(_FROM, run, start, limit)]

    def awaited_jobs(self, run: Run) -> list[int]:
        """Returns the jobs of the steps that a run awaits. Those of its earlier steps have ended."""
        place = run.position and run.position.flow
        return [step.job for step in self.of_run(run.id, place.await_from) if step.job is not None] if place else []
