"""Whether work is being done, for people and monitors."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from treadle.definition.lanes import priority_of, split_lane
from treadle.engine.admin.reports import Report
from treadle.engine.deploy.rollback import lacks_current_code
from treadle.engine.state.guards import HOUR
from treadle.engine.worker.pruning import DEFAULT_KEEP
from treadle.store import Transaction
from treadle.store.queries.health import Health
from treadle.store.queue.pruning import Pruner
from treadle.values.dates import from_millis, iso
from treadle.values.words import counted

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
    queues: tuple[str, ...] | None  # None where it takes all


@dataclass(frozen=True, slots=True)
class QueueStatus(Report):
    """The work of one priority in one queue. The figures are as in `Status`."""

    queue: str
    priority: int
    backlog: int
    lag: float
    at_limits: int
    workers: int  # that are alive, and take the queue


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
    queues: tuple[QueueStatus, ...]  # those of the app's workflows, and any other with waiting work

    @property
    def has_lanes(self) -> bool:
        """Whether there is any queue or priority but the default one."""
        return len(self.queues) > 1

    @property
    def untaken(self) -> Counter[str]:
        """The due runs in each queue that no live worker takes, although there are some."""
        counts = Counter[str]()
        for each in self.queues if self.alive else ():
            counts[each.queue] += 0 if each.workers else each.backlog + each.at_limits
        return +counts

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
            *(
                (
                    min_workers > 0,
                    f"No live worker takes the queue `{queue}`, which has {counted(count, 'due run')}. "
                    f"Start `treadle work --queues {queue}`.",
                )
                for queue, count in self.untaken.items()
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


def status(tx: Transaction, declared: Iterable[str] = ()) -> Status:
    """`declared` are the lanes of the app's workflows."""
    workers = tuple(
        WorkerStatus(
            each.id,
            each.host,
            "dead" if each.dead else "frozen" if each.frozen else "alive",
            from_millis(each.started),
            from_millis(each.seen),
            tuple(sorted(each.queues)) if each.queues else None,
        )
        for each in tx.workers.all()
    )
    health = Health(tx)
    lanes = sorted({*health.lanes(), *declared}, key=lambda lane: (split_lane(lane)[0], -priority_of(lane)))
    queues = tuple(_queue_status(tx, health, workers, lane) for lane in lanes)
    lag = max(_lag(tx, health.next_tick()), *(each.lag for each in queues))
    backlog, at_limits = sum(each.backlog for each in queues), sum(each.at_limits for each in queues)
    failed, held = health.failed_and_held_runs()
    paused_jobs, held_jobs = health.paused_and_held_jobs()
    restored = tx.state.restored
    return Status(
        workers, bool(tx.state.paused), backlog, lag, at_limits, health.running(), held,
        failed, held_jobs, paused_jobs, health.is_cut, from_millis(restored) if restored else None,
        lacks_current_code(tx), Pruner(tx).keep() or DEFAULT_KEEP,
        tx.clock.step_back / 1000, {name: from_millis(time) for name, time in health.set_ahead(HOUR)}, queues,
    )  # fmt: skip


def _queue_status(tx: Transaction, health: Health, workers: Iterable[WorkerStatus], lane: str) -> QueueStatus:
    queue, priority = split_lane(lane)
    taking = sum(each.state == "alive" and queue in (each.queues or [queue]) for each in workers)
    lag = _lag(tx, health.soonest(lane))
    return QueueStatus(queue, priority, health.due_runs(lane), lag, health.runs_at_limits(lane), taking)


def _lag(tx: Transaction, since: int | None) -> float:
    return 0.0 if since is None or tx.state.paused else max(0, tx.millis - since) / 1000
