"""Shares out a rate's slots, so that the rate is reached although commits take time, and is never passed.

Slots are a little further apart than the rate says, which leaves 30 ms to spare in every second. So whatever happens
within that time of its slot keeps the rate, on any worker. A call is booked a moment ahead and sent at its slot, or not
at all. Database runs cannot wait inside their transaction, so those whose slots have just gone by go together.

On a virtual clock nothing takes time, so slots have no margin and nothing is booked. Times here are in microseconds.
"""

from dataclasses import dataclass, field
from time import perf_counter

from treadle.store import Transaction
from treadle.store.queue.limiters import Limiter

SECOND = 1_000_000
MARGIN = 3  # percent of a gap, up to a second
AHEAD = 50_000  # how long before its slot a call may be booked
GROUP = 27_000  # how far from its slot a database run may start


@dataclass(slots=True)
class Slot:
    """When a call may be sent. `Rates.close` sets the last three, by `perf_counter`."""

    time: int
    limiters: list[Limiter] = field(default_factory=list)
    booked: float = 0.0
    earliest: float = 0.0
    latest: float = 0.0


class Rates:
    """Takes slots for one batch."""

    def __init__(self, tx: Transaction) -> None:
        self._tx, self._is_real = tx, tx.is_real_time
        self._taken: dict[int, Slot] = {}  # by run
        self._booked: list[Slot] = []

    def gap(self, least: int) -> int:
        """Returns the time between the slots of a rate that allows one in `least`."""
        return least + min(-(-least * MARGIN // 100), SECOND) if self._is_real else least

    def ahead(self, limiter: Limiter, *, may_call: bool) -> int:
        """Returns how long before its slot a run may pass."""
        if not (self._is_real and limiter.gap and may_call):
            return 0
        return AHEAD if limiter.for_calls else GROUP

    def free(self, limiter: Limiter) -> int:
        """Returns about how many slots can be taken now."""
        now, ahead = self._tx.micros(), self.ahead(limiter, may_call=limiter.for_calls)
        return (now + ahead - self._first(limiter, now, ahead)) // limiter.gap + 1

    def take(self, run: int, limiter: Limiter, ahead: int) -> None:
        limiter.passed = self._first(limiter, self._tx.micros(), ahead)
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
            # The other half is for the way to the service.
            slot.latest = slot.earliest + min(map(_to_spare, slot.limiters)) / 2 / SECOND

    def _first(self, limiter: Limiter, now: int, ahead: int) -> int:
        """Returns the first slot that is neither taken nor lost."""
        behind, idle = (0 if ahead else GROUP, SECOND) if self._is_real else (999, 1000)  # that clock counts in ms
        return max(limiter.opens, now - behind if now - limiter.opens < idle else now)


def _to_spare(limiter: Limiter) -> int:
    return min(max(limiter.gap * MARGIN // (100 + MARGIN), SECOND * MARGIN // 100), SECOND)
