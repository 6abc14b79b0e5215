"""Keeps a rate among the calls that wait after their slots, for a connection, a file, a token, a thread or a process.

A worker spaces what it really sends, so a call that is too close to the last one waits a moment or goes back in line.
It cannot see what other workers send. So beside them, a call that is much later than usual goes back in line too.
"""

from collections import OrderedDict, deque
from dataclasses import dataclass, field
from math import inf
from threading import Lock
from time import perf_counter

from treadle.engine.execute.rates import SECOND, Slot
from treadle.outside.permits import Refused

MOMENT = 0.1  # seconds that a call may be later than usual, or wait for the calls before it
LONGEST_WAIT = 1.0  # where a gap is longer than that. It holds a connection, which the server might close
RECENT = 16  # calls that show how late is usual
REMEMBERED = 10_000  # limiters, since `per` makes one for every key; and runs


@dataclass(slots=True)
class _Record:
    """What this worker has sent under one limiter. Times are by `perf_counter`."""

    opens: float = -inf  # when the next call would go, if they were evenly spaced
    promised: float = -inf  # when the next that has to wait may ask again
    delays: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT))  # from their slots until they were ready


class Throttle:
    """Gives a worker's calls their permits, which any thread may ask."""

    def __init__(self) -> None:
        self.lock = Lock()
        self._records = OrderedDict[str, _Record]()
        self.sent_back = deque[int](maxlen=REMEMBERED)  # runs that were late. Being so again is usual for them

    def permit(self, run: int, slot: Slot, longest_wait: float = inf) -> "SlotPermit":
        with self.lock:
            gaps = [(self._record(limiter.name), limiter.gap / SECOND) for limiter in slot.limiters]
            usual = max(max(record.delays, default=0) for record, _ in gaps) if slot.is_shared else inf
        longest_wait = min(longest_wait, max(MOMENT, *(gap for _, gap in gaps)), LONGEST_WAIT)
        return SlotPermit(self, run, slot, gaps, 2 * usual + max(MOMENT, slot.latest - slot.earliest), longest_wait)

    def _record(self, name: str) -> _Record:
        record = self._records[name] = self._records.pop(name, _Record())
        if len(self._records) > REMEMBERED:
            self._records.popitem(last=False)
        return record


@dataclass(slots=True)
class SlotPermit:
    throttle: Throttle
    run: int
    slot: Slot
    gaps: list[tuple[_Record, float]]
    longest_delay: float
    longest_wait: float
    ready: float | None = None  # when it first asked

    def ask(self) -> float:
        with self.throttle.lock:
            now = perf_counter()
            if self.ready is None:
                self.ready = now
                self._note_delay(now - self.slot.earliest)
            # Calls that are within their slots are never held.
            opens = max(record.opens for record, _ in self.gaps) - (self.slot.latest - self.slot.earliest)
            if now >= opens:
                self.ready = None  # it may be sent again
                for record, gap in self.gaps:
                    record.opens = max(record.opens, now) + gap
                return 0
            again = max(opens, *(record.promised for record, _ in self.gaps))
            if again > self.ready + self.longest_wait:
                raise Refused
            for record, gap in self.gaps:
                record.promised = again + gap
            return again - now

    def _note_delay(self, delay: float) -> None:
        for record, _ in self.gaps:
            record.delays.append(delay)
        if delay > self.longest_delay and self.run not in self.throttle.sent_back:
            self.throttle.sent_back.append(self.run)
            raise Refused
