"""Starts calls at their slots, from a thread of its own, since the worker's may be in a batch."""

import heapq
import threading
from collections import deque
from collections.abc import Callable
from itertools import count
from statistics import median_low
from time import perf_counter

from treadle.engine.execute.rates import Slot

Action = Callable[[], None]


class SlotTimer:
    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, float, Action, Action]] = []  # a heap
        self._order = count()
        self._changed = threading.Condition()
        self._has_thread = self._is_closed = False
        self._commits = deque[float](maxlen=3)  # how long they took, from booking on
        self._booked = 0.0

    @property
    def commit_seconds(self) -> float:
        """How long a call that is booked now is likely to take to get here."""
        return median_low(self._commits or [0.0])

    @property
    def waiting(self) -> int:
        """How many calls wait for their slots."""
        return len(self._waiting)

    def add(self, slot: Slot, start: Action, miss: Action) -> None:
        """Calls `start` at the slot, or `miss` if that has gone by."""
        if slot.booked != self._booked:
            self._booked = slot.booked
            self._commits.append(perf_counter() - slot.booked)
        with self._changed:
            heapq.heappush(self._waiting, (slot.earliest, next(self._order), slot.latest, start, miss))
            self._changed.notify()
        if not self._has_thread:
            self._has_thread = True
            threading.Thread(target=self._run, name="treadle-slots", daemon=True).start()

    def close(self) -> None:
        """Has all that still waits miss its slot."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _run(self) -> None:
        while action := self._next():
            action()

    def _next(self) -> Action | None:
        with self._changed:
            while not self._is_closed:
                if self._waiting and (now := perf_counter()) >= self._waiting[0][0]:
                    *_, latest, start, miss = heapq.heappop(self._waiting)
                    return start if now <= latest else miss
                self._changed.wait(self._waiting[0][0] - now if self._waiting else None)
            return self._waiting.pop()[-1] if self._waiting else None
