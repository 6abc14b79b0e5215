"""The real engine on a scratch copy of an app's database, with a clock that jumps and nothing sent."""

from bisect import insort
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from treadle.app.edited import deploy_edited
from treadle.app.engine import Engine
from treadle.definition.model import Definition
from treadle.engine.admin.causes import CauseReport, grouped
from treadle.engine.admin.reports import Report
from treadle.engine.deploy.following import DataChange
from treadle.engine.lifecycle.recurring import follow_crons
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker.worker import CALLS, Worker
from treadle.errors import TreadleError
from treadle.outside import FakeCaller
from treadle.store import Transaction
from treadle.store.records import FAILED, HELD, WAITING, job_name, run_name
from treadle.values.dates import from_millis, iso, to_millis
from treadle.values.signals import checked_data, checked_key
from treadle.values.types import ID, MODIFIED, Value

MOST_RUNS = 1_000_000
MOST_EXAMPLES = 5


class VirtualClock:
    def __init__(self, start: datetime) -> None:
        self.millis = to_millis(start)
        self._planned: list[tuple[int, Callable[[], object]]] = []

    def __call__(self) -> int:
        return self.millis

    def plan(self, time: datetime, action: Callable[[], object]) -> None:
        """Has `drive` stop at a time to do something, before the work that is due then."""
        insort(self._planned, (to_millis(time), action), key=itemgetter(0))

    def drive(
        self, worker: Worker, until: datetime, most_runs: int = MOST_RUNS, goes_on: Callable[[], bool] = lambda: True
    ) -> None:
        """Has a worker without threads do all that is due by then, jumping from one due time to the next."""
        end, limit = to_millis(until), worker.runs + most_runs
        while worker.runs <= limit:
            if not goes_on():
                return
            while self._planned and self._planned[0][0] <= self.millis:
                self._planned.pop(0)[1]()
            worker.step()
            if not worker.has_outcomes:
                wakes = [worker.wake, self._planned[0][0] if self._planned else None]
                if (wake := min((each for each in wakes if each is not None), default=end + 1)) > end:
                    self.millis = max(self.millis, end)
                    return
                self.millis = max(self.millis, wake)
        raise TreadleError(
            f"It took over {most_runs:,} runs to get to {iso(from_millis(self.millis))}, so a loop may have no end. "
            "If that is meant, raise --max-runs, or bring --until forward."
        )


@dataclass(frozen=True, slots=True)
class SimulatedRun(Report):
    run: str
    workflow: str
    at: datetime
    state: str
    error: str | None
    failed_steps: int
    reply: dict[str, Any] | None  # the `status` and `body` that a request would get from a `reply` step


@dataclass(frozen=True, slots=True)
class Changes(Report):
    """Of one type. An example is a thing's id with its fields that differ, each as its values before and after."""

    created: int
    changed: int
    deleted: int
    examples: tuple[dict[str, Value], ...]


@dataclass(frozen=True, slots=True)
class SimulationReport(Report):
    runs: tuple[SimulatedRun, ...]  # in the order that they were due
    later: int  # runs that are due after the end
    causes: tuple[CauseReport, ...]  # of the runs that failed or were held, the commonest first
    things: dict[str, Changes]
    emails: tuple[dict[str, Any], ...]
    unanswered: tuple[dict[str, str], ...]  # calls that the replies file has no reply for
    workload: float

    def groups(self) -> list[list[SimulatedRun]]:
        """Returns the runs, grouped by workflow and state."""
        groups: dict[tuple[str, str], list[SimulatedRun]] = {}
        for run in self.runs:
            groups.setdefault((run.workflow, run.state), []).append(run)
        return list(groups.values())


class ScratchCopy:
    """An app on a copy of its data, as `app`, with no history and no worker at work."""

    def __init__(
        self,
        original: Engine,
        start: datetime,
        caller: FakeCaller,
        *,
        alone: bool,
        draft: tuple[Definition, Sequence[DataChange]] | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """With `alone`, the work that is waiting or recurring already stands still.

        `draft` is an app to load in place of the files, with its changes to stored data. `check` raises to give up.
        """
        self._clock, self._caller = VirtualClock(start), caller
        with ExitStack() as self._closing:
            self._folder = self._closing.enter_context(TemporaryDirectory(prefix="treadle-"))
            self.app = self._copy(original, "after", draft[0] if draft else None, check)
            if draft:
                deploy_edited(self.app.database, *draft, check)
            else:
                self.app.database.deploy()
            with self.app.database.write(load=False) as unit:
                _clear(unit)
                self._others = set(map(job_name, _stop_all(unit, check))) if alone else set()
            self._closing = self._closing.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def _worker(self) -> Worker:
        return self.app.database.worker(self._caller, calls=CALLS, in_threads=False)

    def _copy(
        self, app: Engine, name: str, definition: Definition | None = None, check: Callable[[], None] = lambda: None
    ) -> Engine:
        path = Path(self._folder, name, "treadle.db")
        app.database.copy_to(path, check)
        return self._closing.enter_context(app.on_scratch(path, self._clock, self._caller, definition))


class Simulation(ScratchCopy):
    """Schedule on `app`, which is the copy, and then call `run`."""

    def __init__(self, original: Engine, start: datetime, replies: Path | None = None, *, alone: bool = False) -> None:
        """With `alone`, the work that is waiting or recurring already stands still, and is not reported."""
        super().__init__(original, start, FakeCaller(original.environment, replies), alone=alone)
        with self.app.database.read() as unit:
            stuck = unit.tx.queue.within(None, (FAILED, HELD))
            self._stuck = {run_name(run.id + n) for run in stuck for n in range(run.count)}
        self._workload = self._spent()
        self._before = self._copy(self.app, "before")

    def signal(self, key: str, data: str, at: datetime) -> None:
        """Has `run` send a signal, with its JSON, when it comes to that time."""
        with self.app.database.read() as unit:
            if unit.tx.signals.find([checked_key(key)]):
                raise TreadleError(
                    f"The signal `{key}` has been sent already, and the first with a key stands. "
                    "Leave it out, or try another key."
                )
        self._clock.plan(at, partial(self.app.signal, key, checked_data(data)))

    def run(self, until: datetime, most_runs: int = MOST_RUNS) -> SimulationReport:
        if to_millis(until) < self._clock.millis:
            raise TreadleError("--until is before --start. Give a later date.")
        worker = self._worker()
        with worker.present():
            self._clock.drive(worker, until, most_runs)
        runs, later, replies = [], 0, self._replies()
        for run in self.app.runs():
            if run.job in self._others:
                continue
            if run.due > until:
                later += run.state == WAITING
            elif run.run not in self._stuck:
                outcome = run.state, run.error, run.failed_steps, replies.get(run.run)
                runs.append(SimulatedRun(run.run, run.workflow, run.due, *outcome))
        with self._before.database.preview() as (before, _), self.app.database.preview() as (after, _):
            things = {
                name: changes
                for name, thing_type in self.app.definition.schema.types.items()
                if (changes := _compare(before, after, name, [*thing_type.fields])).examples
            }
        return SimulationReport(
            tuple(sorted(runs, key=lambda run: run.at)),
            later,
            self._causes({run.run for run in runs if run.state in (FAILED, HELD)}),
            things,
            tuple(self._caller.emails),
            tuple(self._caller.unanswered),
            round(self._spent() - self._workload, 6),
        )

    def _causes(self, names: set[str]) -> tuple[CauseReport, ...]:
        with self.app.database.read() as unit:
            undone = (run for run in unit.tx.history.listing(None, FAILED) if run.undo_job)
            runs = chain(unit.tx.queue.within(None, (FAILED, HELD)), undone)
            return grouped(run for run in runs if run_name(run.id) in names)

    def _replies(self) -> dict[str, dict[str, Any]]:
        with self.app.database.read() as unit:
            return {
                run_name(job.first_run): {"status": job.reply.status, "body": job.reply.body}
                for job in unit.tx.jobs.replied()
                if job.reply and job.first_run
            }

    def _spent(self) -> float:
        with self.app.database.read() as unit:
            return unit.tx.jobs.workload()


def _clear(unit: UnitOfWork) -> None:
    """Takes from a copy what belongs to the original's workers and to its past."""
    tx = unit.tx
    tx.expand_starts()
    for run in tx.queue.leased():
        run.end_attempt()
        unit.move(run, WAITING)
    for worker in tx.workers.all():
        tx.workers.leave(worker.id)
    tx.limiters.open_all()
    tx.state.paused, tx.state.deaths = False, 0
    tx.history.clear()
    tx.clock.forget()  # an earlier --start is no clock that was put back
    follow_crons(tx, unit.deployment.definition, afresh=True)


def _stop_all(unit: UnitOfWork, check: Callable[[], None]) -> list[int]:
    """Pauses every job, and ends all recurring work. Returns the unfinished jobs."""
    tx = unit.tx
    for schedule in tx.schedules.upcoming(2**62):
        tx.schedules.remove(schedule.workflow, schedule.thing)
    roots = tx.jobs.unfinished_roots()
    for root in roots:
        check()
        unit.job(root).paused = True
    return [job for root in roots for job in tx.jobs.unfinished_within(root)]


def _compare(before: Transaction, after: Transaction, type_name: str, fields: list[str]) -> Changes:
    fields = [ID, *(name for name in fields if name not in (ID, MODIFIED))]
    old, new = before.things(type_name), after.things(type_name)
    counts: Counter[str] = Counter()
    examples: list[dict[str, Value]] = []

    def note(what: str, thing: str, differences: dict[str, tuple[Value, Value]]) -> None:
        counts[what] += 1
        if len(examples) < MOST_EXAMPLES:
            examples.append({"thing": thing, "was": what, "fields": differences})

    for thing, *values in new.scan(fields):
        was = old.read(thing)
        differences = {
            name: (was[name] if was else None, value)
            for name, value in zip(fields[1:], values, strict=True)
            if (was[name] != value if was else value not in (None, ()))
        }
        if differences:
            note("changed" if was else "created", thing, differences)
    for (thing,) in old.scan([ID]):
        if not new.exists(thing):
            note("deleted", thing, {})
    return Changes(counts["created"], counts["changed"], counts["deleted"], tuple(examples))
