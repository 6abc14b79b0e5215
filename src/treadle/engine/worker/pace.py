"""Keeps a batch short enough for a rate to lose no slots. Beside its database, a batch is short enough anyway."""

from math import inf

from treadle.engine.worker.timer import SlotTimer
from treadle.store import Transaction

LONGEST = 0.012  # seconds past a slot of a rate, and while calls wait for theirs. A later batch would lose slots
COMMIT = 2000  # microseconds from the end of a batch's work to the lines of the next, about the least


class Pace:
    """What the rates ask of one batch."""

    def __init__(self, tx: Transaction, timer: SlotTimer) -> None:
        self._tx, self._is_far = tx, tx.is_remote and tx.is_real_time
        self._timer = timer if timer.waiting else None
        self.limiter_wake: int | None = None  # the first among the limiters that were not due when the batch began
        self.is_at_lines = False  # the batch is serving the limiters' lines

    @property
    def seconds_left(self) -> float:
        """How much longer the batch may go on."""
        return max(self._until_slot(), LONGEST) if self._is_far else inf

    @property
    def is_tight(self) -> bool:
        """Whether a slot leaves it time for only a few runs."""
        return self._is_far and self._until_slot() <= LONGEST

    @property
    def is_late(self) -> bool:
        """Whether it has gone past a slot, which the round trips to the next batch would lose."""
        return self._is_far and self._until_slot() < 0

    @property
    def has_due_line(self) -> bool:
        """Whether a line that the batch has seen is due by the next."""
        wake = self._tx.limiters.next_slot() if self._is_far else None
        return wake is not None and wake * 1000 <= self._tx.micros() + COMMIT

    def give_way(self) -> None:
        """Lets the calls go whose slots have come."""
        if self._timer:
            self._timer.give_way()

    def _until_slot(self) -> float:
        """Returns the seconds until a rate needs the next batch. A line that it is serving needs none."""
        if self._timer and self._timer.waiting > 1:
            return 0
        wakes = self.limiter_wake, None if self.is_at_lines else self._tx.limiters.next_slot()
        return min((wake / 1e3 - self._tx.micros() / 1e6 for wake in wakes if wake is not None), default=inf)
