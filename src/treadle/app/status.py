"""Whether work is being done, for people and monitors."""

from dataclasses import dataclass
from datetime import datetime

from treadle.engine.admin.reports import Report
from treadle.engine.deploy.rollback import lacks_current_code
from treadle.engine.state.guards import HOUR
from treadle.engine.worker.pruning import DEFAULT_KEEP
from treadle.store import Transaction
from treadle.store.queries.health import Health
from treadle.store.queue.pruning import Pruner
from treadle.values.dates import from_millis, iso

_RESTORED = (
    ", since a backup was restored: whatever was done after the backup would be done again, emails and calls too. "
    "Cancel what must not be repeated."
)


@dataclass(frozen=True, slots=True)
class WorkerStatus(Report):
    worker: str
    host: str
    state: str  # alive, frozen (or cut off) or dead
    started: datetime
    seen: datetime


@dataclass(frozen=True, slots=True)
class Status(Report):
    workers: tuple[WorkerStatus, ...]
    paused: bool  # all work
    backlog: int  # runs that are due, and wait for a worker
    lag: float  # seconds that the work at the front of the queue has waited
    at_limits: int  # runs that wait for a `rate`, a `concurrency` or room for their call
    running: int
    held: int
    failed: int
    held_jobs: int
    paused_jobs: int
    at_least: bool  # counting stopped early, so there may be more
    restored: datetime | None  # when the backup was taken, while its restore keeps work paused
    lacks_current_code: bool  # workers are alive, and none has it
    keep_history: str  # as a worker last set it, or the default
    clock_put_back: float  # seconds, until a worker has corrected the stored times
    waiting_for_clock: dict[str, datetime]  # workflows whose next date was set while the clock ran ahead

    @property
    def alive(self) -> int:
        return sum(worker.state == "alive" for worker in self.workers)

    def problems(
        self, *, min_workers: int = 1, max_lag: float = 60, max_held: int = 0, max_failed: int = 0
    ) -> list[str]:
        """Returns what needs a person, by these thresholds. `max_lag` is in seconds; `max_held` counts jobs too."""
        waits = ", ".join(f"`{name}` until {iso(date)}" for name, date in self.waiting_for_clock.items())
        checks = [
            (
                self.clock_put_back > 0,
                f"The clock has been put back by {self.clock_put_back:,.0f}s, and work may wait for as long. "
                "Check the clock. A running worker corrects the stored times.",
            ),
            (
                bool(waits) and not self.clock_put_back,
                f"Some work waits for a date that was set while the clock ran ahead: {waits}. "
                "To do it sooner, start it with `treadle schedule`.",
            ),
            (
                self.paused,
                f"All work is paused{_RESTORED if self.restored else '.'} Go on with `treadle resume --all`.",
            ),
            (
                self.lacks_current_code,
                "No live worker has the current code. Restart the workers with the current files. To go back to "
                "their app, run `treadle deploy` in its folder.",
            ),
            (
                self.alive < min_workers,
                f"Workers alive: {self.alive}, under --min-workers {min_workers}. Start `treadle work`.",
            ),
            (
                self.lag > max_lag,
                f"Due work has waited {self.lag:,.0f}s, over --max-lag {max_lag:g}s. Look at the workers' logs.",
            ),
            (
                self.held + self.held_jobs > max_held,
                f"Held: {self.held + self.held_jobs:,}, over --max-held {max_held}. See `treadle jobs`.",
            ),
            (
                self.failed > max_failed,
                f"Failed runs: {self.failed:,}, over --max-failed {max_failed}. See `treadle runs --state failed`.",
            ),
        ]
        return [problem for is_so, problem in checks if is_so]


def status(tx: Transaction) -> Status:
    workers = tuple(
        WorkerStatus(
            each.id,
            each.host,
            "dead" if each.dead else "frozen" if each.frozen else "alive",
            from_millis(each.started),
            from_millis(each.seen),
        )
        for each in tx.workers.all()
    )
    health = Health(tx)
    soonest = health.soonest()
    lag = 0 if soonest is None or tx.state.paused else max(0, tx.millis - soonest)
    failed, held = health.failed_and_held_runs()
    paused_jobs, held_jobs = health.paused_and_held_jobs()
    restored = tx.state.restored
    return Status(
        workers, bool(tx.state.paused), health.due_runs(), lag / 1000, health.runs_at_limits(), health.running(), held,
        failed, held_jobs, paused_jobs, health.is_cut, from_millis(restored) if restored else None,
        lacks_current_code(tx), Pruner(tx).keep() or DEFAULT_KEEP,
        tx.clock.step_back / 1000, {name: from_millis(time) for name, time in health.set_ahead(HOUR)},
    )  # fmt: skip
