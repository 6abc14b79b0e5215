"""Shares out a rate's slots, so that the rate is reached although commits take time, and is never passed.

Slots are a little further apart than the rate says, which leaves some milliseconds to spare in every second. So
whatever happens within that time of its slot keeps the rate, on any worker. A call is booked a moment ahead and sent at
its slot, or not at all. Database runs cannot wait inside their transaction, so those whose slots have just gone by go
together. Where that is further back than there is time to spare, the gaps of the next second make up the difference.

On a virtual clock nothing takes time, so slots have no margin and nothing is booked. Times here are in microseconds.
"""

from dataclasses import dataclass, field
from math import ceil, inf
from time import perf_counter

from treadle.store import Transaction
from treadle.store.queue.limiters import Limiter

SECOND = 1_000_000
MARGIN = 2  # percent of a gap, up to a second
DATABASE_MARGIN = 1.5  # for runs that make no call, which have no way to go, and can make up for being late
AHEAD = 100_000  # how long before its slot a call may be booked
EARLY = 27_000  # and a run may start that does other work before its call
LEEWAY = 13_000  # how long after its slot a database run may start, with no debt
LATEST = 100_000  # and how long after it at most
READING = 10_000  # about how long it takes to read and perform the front of a line, across a network


@dataclass(slots=True)
class Slot:
    """When a call may be sent. `Rates.close` sets `booked`, `earliest` and `latest`, by `perf_counter`."""

    time: int
    limiters: list[Limiter] = field(default_factory=list)
    booked: float = 0.0
    earliest: float = 0.0
    latest: float = inf
    is_shared: bool = False  # other workers may have the slots around it
    interval: Limiter | None = None  # whose gap must have passed since the worker's last call under it


class Rates:
    """Takes slots for one batch."""

    def __init__(self, tx: Transaction) -> None:
        self._tx, self._is_real = tx, tx.is_real_time
        self._taken: dict[int, Slot] = {}  # by run
        self._booked: list[Slot] = []
        self._awaited: set[str] = set()  # the limiters that have had a line

    def gap(self, least: int, *, may_call: bool) -> int:
        """Returns the time between the slots of a rate that allows one in `least`."""
        margin = MARGIN if may_call else DATABASE_MARGIN
        return least + min(ceil(least * margin / 100), SECOND) if self._is_real else least

    def ahead(self, limiter: Limiter, *, may_call: bool) -> int:
        """Returns how long before its slot a run may pass."""
        if not (self._is_real and limiter.gap and may_call):
            return 0
        return AHEAD if limiter.for_calls else EARLY

    def free(self, limiter: Limiter) -> int:
        """Returns about how many slots can be taken once the runs for them have been read."""
        now, ahead = self._tx.micros(), self.ahead(limiter, may_call=limiter.for_calls)
        reading = READING if self._is_real and self._tx.is_remote else 0
        return (now + reading + ahead - self._first(limiter, now, ahead)) // limiter.gap + 1

    def take(self, run: int, limiter: Limiter, ahead: int) -> None:
        now = self._tx.micros()
        limiter.passed = self._first(limiter, now, ahead)
        if limiter.debt or now - limiter.passed > LEEWAY:
            _repay(limiter, now - limiter.passed - LEEWAY)
        if ahead:
            slot = self._taken.setdefault(run, Slot(0))
            slot.time = limiter.passed = max(slot.time, limiter.passed)
            slot.limiters.append(limiter)

    def book(self, run: int) -> Slot | None:
        """Returns the slot of a run's call, if it has passed a rate in this batch."""
        if slot := self._taken.pop(run, None):
            self._booked.append(slot)
        return slot

    def close(self, commit_seconds: float) -> None:
        """Puts off the slots that will have gone by before the commit, and those after them."""
        now, began = self._tx.micros(), perf_counter()
        committed, following = now + round(commit_seconds * SECOND), dict[str, int]()
        for slot in self._booked:
            slot.time = max(slot.time, committed, *(following.get(each.name, 0) for each in slot.limiters))
            for limiter in slot.limiters:
                following[limiter.name], limiter.passed = slot.time + limiter.gap, max(limiter.passed, slot.time)
                self._tx.limiters.save(limiter)
            slot.booked, slot.earliest = began, began + (slot.time - now) / SECOND
            slot.is_shared = self._tx.workers.are_several
            # The other half is for the way to the service.
            slot.latest = slot.earliest + min(map(_to_spare, slot.limiters)) / 2 / SECOND

    def _first(self, limiter: Limiter, now: int, ahead: int) -> int:
        """Returns the first slot that is neither taken nor lost."""
        late = now - limiter.opens
        if not self._is_real:
            return limiter.opens if late < 1000 else now  # that clock counts in milliseconds
        if self._tx.limiters.has_line(limiter):
            self._awaited.add(limiter.name)
        # Nothing is saved up while the limiter is idle, or during an outage.
        if ahead or late > (SECOND if limiter.name in self._awaited else LEEWAY):
            return max(limiter.opens, now)
        return max(limiter.opens, now - LATEST)


def _repay(limiter: Limiter, late: int) -> None:
    """Adds a share of the debt to this gap. The debt is such that one second's shares come to at least `late`."""
    share = min(limiter.gap / SECOND, 1)
    debt = max(limiter.debt, ceil(late / (1 - (1 - share) ** ceil(1 / share))))
    limiter.passed += (part := ceil(debt * share))
    limiter.debt = debt - part


def _to_spare(limiter: Limiter) -> int:
    return min(max(limiter.gap * MARGIN // (100 + MARGIN), SECOND * MARGIN // 100), SECOND)
