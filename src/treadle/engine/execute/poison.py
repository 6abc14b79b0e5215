"""Finds a run that keeps killing its worker, and keeps it away from other work.

A death counts against every run that the worker had leased. Calls are always leased, so one that is open at two deaths
is a suspect: it goes only beside other suspects, after three deaths alone, and after five it is held.

Database work is not leased, and a death undoes all trace of it. So after two deaths workers isolate their runs: they
commit a lease on one run, and only then perform it. A death during that makes the run go alone from then on.
"""

from collections import Counter
from enum import IntEnum

from treadle.store import Transaction
from treadle.store.records import Run

SUSPECT_AFTER, ALONE_AFTER, HELD_AFTER = 2, 3, 5  # deaths
ISOLATED_RUNS = 1000  # of one job: as many as a batch holds, so this reaches the run at fault
MOST_ISOLATED_RUNS = 10_000  # of all jobs
FORGET_AFTER = 600_000  # milliseconds without a death

REASON = (
    "It keeps killing its worker: workers died again and again on it, also with no other call open. It may need more "
    "memory than there is. Fix the workflow or its arguments and retry the run, or cancel it."
)


class Suspicion(IntEnum):
    """Whose calls a run may go beside: only those with the same suspicion, and with ALONE none."""

    NONE, SUSPECT, ALONE = range(3)

    @classmethod
    def of(cls, run: Run) -> "Suspicion":
        return cls((run.deaths >= SUSPECT_AFTER) + (run.deaths >= ALONE_AFTER))


def count_death(run: Run) -> bool:
    """Counts a death against a leased run, and returns whether the run must be held."""
    run.deaths = max(run.deaths + 1, ALONE_AFTER if run.alone else 0)
    return run.deaths >= HELD_AFTER


class PoisonGuard:
    """Decides when one worker isolates its runs."""

    def __init__(self) -> None:
        self._missing = 0  # workers whose connections are gone, and that do not count as dead yet
        self._deaths = 0  # as last seen, with those
        self._changed = 0  # when that count last did
        self._isolated: Counter[int] = Counter()  # runs of each job, since the last death

    def look(self, tx: Transaction) -> None:
        """Counts the missing workers, and forgets old deaths."""
        self._missing = sum(worker.missing for worker in tx.workers.as_last_read())
        if tx.state.deaths + self._missing == self._deaths and tx.millis - self._changed > FORGET_AFTER:
            tx.state.deaths = 0

    def is_isolating(self, tx: Transaction) -> bool:
        if (deaths := tx.state.deaths + self._missing) != self._deaths:
            if deaths > self._deaths:
                self._isolated.clear()
            self._deaths, self._changed = deaths, tx.millis
        if deaths < SUSPECT_AFTER:
            return False
        if self._isolated.total() < MOST_ISOLATED_RUNS and max(self._isolated.values(), default=0) < ISOLATED_RUNS:
            return True
        tx.state.deaths = min(tx.state.deaths, SUSPECT_AFTER - 1)  # for all workers; one more death starts it again
        return False

    def count(self, job: int) -> None:
        """Notes that a run of this job was isolated."""
        self._isolated[job] += 1
