"""Decides in which order a worker serves the lanes that have due work.

A higher priority goes first, and lanes of one priority take turns. Work that is passed over competes for something: for
turns, for room for a call, or for one limiter. Once nine of those have gone to newer work, the oldest gets the tenth.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

from treadle.definition.lanes import priority_of
from treadle.engine.execute.limits import ROOM, SUSPECTS
from treadle.store.queue.agenda import Front
from treadle.store.records import RUNNING, Run

TURN = "a turn"  # of a job, of a run at a limiter, or one call
MOST_AHEAD = 9
MOST_CUT_SHORT = 3  # batches in a row. Where every run schedules urgent work, each would otherwise have its own commit
MOST_COUNTS = 10_000  # since `per` makes a limiter for every key


@dataclass(slots=True)
class Pass:
    """One visit to a lane, in which a batch may use so much of what lanes compete for: TURN, ROOM or a limiter."""

    lane: str
    allowed: dict[str, int] = field(default_factory=dict)
    only: Front | None = None
    closed: Collection[str] = ()  # the limiters at which a higher priority waits
    used: Counter[str] = field(default_factory=Counter)
    stopped_at: set[str] = field(default_factory=set)  # the limiters that let no more of its runs through
    has_joined_line: bool = False
    is_spent: bool = False

    def use(self, what: str, times: int = 1) -> None:
        self.used[what] += times
        if self.allowed and self.left(what, 1) <= 0:
            self.is_spent = True

    def note_run(self, run: Run) -> None:
        """Counts what a run has come to in the segment that was just performed."""
        if run.state == RUNNING:
            self.use_room(1)
        elif run.limiter and run.limiter != ROOM:
            self.has_joined_line = True

    def use_room(self, calls: int) -> None:
        self.use(ROOM, calls)
        self.use(TURN, calls)

    def end_turn(self, before: int) -> None:
        """Counts a turn that began when that many were used, unless its calls have been counted for it."""
        if self.used[TURN] == before:
            self.use(TURN)

    def left(self, what: str, most: int) -> int:
        return min(most, self.allowed[what] - self.used[what]) if what in self.allowed else most


class Server(Protocol):
    """The batch that the lanes are served in."""

    def serve(self, visit: Pass) -> None: ...
    def must_end(self) -> bool: ...
    def is_out_of_time(self) -> bool: ...


class Precedence:
    def __init__(self) -> None:
        self._ahead: Counter[tuple[str, str]] = Counter()  # how much of something has gone to others ahead of a lane
        self._visits, self._last_visit = count(1), dict[str, int]()
        self._was_out_of_time = False
        self._cut_short = 0

    @property
    def may_cut_short(self) -> bool:
        """Whether a batch may end because it has made work of a higher priority due."""
        return self._cut_short < MOST_CUT_SHORT

    def note_batch(self, *, was_cut_short: bool) -> None:
        self._cut_short = self._cut_short + 1 if was_cut_short else 0

    def serve(self, batch: Server, lanes: Collection[str], due: Sequence[Front], later: Sequence[Front]) -> None:
        """Serves lanes until the batch ends. `later` has their fronts that are not due."""
        order = sorted(lanes, key=lambda lane: (-priority_of(lane), self._last_visit.get(lane, 0), lane))
        waiting = [(priority_of(front.lane), front.limiter) for front in later if front.limiter]
        passed_over = sorted(due, key=lambda front: front.since)
        for front in due:
            if front.limiter == SUSPECTS:  # whose runs keep all other calls back
                batch.serve(Pass(front.lane, only=front))
        while order and not (batch.must_end() or batch.is_out_of_time()):
            lane, priority = order[0], priority_of(order[0])
            since = min((front.since for front in due if front.lane == lane), default=-1)
            older = [each for each in passed_over if priority_of(each.lane) < priority and each.since <= since]
            oldest = {what: front for front in reversed(older) for what in self._competes_for(front)}
            allowed = {what: MOST_AHEAD - self._ahead[what, front.lane] for what, front in oldest.items()}
            if owed := next((oldest[what] for what, left in allowed.items() if left <= 0), None):
                if not self._visit(batch, Pass(owed.lane, {TURN: 1}, owed)).used:
                    passed_over.remove(owed)
                continue
            visit = self._visit(batch, Pass(lane, allowed, closed={name for high, name in waiting if high > priority}))
            self._ahead.update({(what, front.lane): visit.used[what] for what, front in oldest.items()})
            waiting += ((priority, name) for name in visit.stopped_at)
            if not visit.is_spent:
                del order[0]
        self._was_out_of_time = batch.is_out_of_time()
        if len(self._ahead) > MOST_COUNTS:
            self._ahead.clear()

    def _visit(self, batch: Server, visit: Pass) -> Pass:
        batch.serve(visit)
        if visit.used:
            self._last_visit[visit.lane] = next(self._visits)
        for what in visit.used:
            self._ahead.pop((what, visit.lane), None)
        if visit.only and visit.used:
            for what in self._competes_for(visit.only):
                self._ahead.pop((what, visit.lane), None)
        return visit

    def _competes_for(self, front: Front) -> list[str]:
        if front.limiter is None:
            return [TURN]
        return [front.limiter, *[ROOM] * front.for_calls, *[TURN] * self._was_out_of_time]
