"""What a worker does about the locks that functions meet in the application's own tables.

A run that cannot get one within a moment is *blocked*. It is undone alone and tries again later, so a deadlock is
never waited out. The moment grows with its tries, until it outlasts the transactions on a row that is always busy.
"""

import random
import time
from dataclasses import dataclass
from math import inf

from treadle.engine.state.routing import LONGEST_REST
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.records import WAITING, Checkpoint, Run

# In milliseconds.
LEAST_PATIENCE, FIRST_PATIENCE = 2, 25
MOST_PATIENCE = 900  # a run gives way before PostgreSQL looks for a deadlock, which could end a web request
FIRST_DELAY, LONGEST_DELAY = 50, 2000

GROWTH = 1.4  # of the patience and the delay, with each try
MOST_TRIES = 20  # that are counted; both have stopped growing by then
IMPATIENT_FOR = 20  # times as long as a wait in vain, so that such waits take a twentieth of a worker's time
MOST_IN_A_ROW = 3  # blocked runs of a workflow, after which their job rests
RESTS_FOR = 4  # times as long as the last of them took
MOST_LOST = 0.1  # seconds that a workflow's blocked runs may cost, beyond those that its other runs have worked
BATCH_COST = 0.005  # seconds that each loses besides its own, since it cuts its batch short
FIRST_TURNS, LONGEST_TURNS = 2.0, 16.0  # seconds for which its runs then take turns; doubled if it soon happens again


@dataclass(slots=True)
class _Record:
    """How a workflow has fared since one of its runs was blocked."""

    in_a_row: int = 0
    lost: float = 0.0
    takes_turns_for: float = 0.0
    takes_turns_until: float = -inf  # by time.monotonic

    @property
    def takes_turns(self) -> bool:
        return time.monotonic() < self.takes_turns_until

    def note_blocked(self, lost: float) -> None:
        self.in_a_row += 1
        if self.takes_turns:  # so the lock is the application's, and taking turns is no help
            self.takes_turns_until = -inf
        elif self.lost + lost > MOST_LOST:
            is_again = (now := time.monotonic()) < self.takes_turns_until + LONGEST_TURNS
            self.takes_turns_for = min(2 * self.takes_turns_for, LONGEST_TURNS) if is_again else FIRST_TURNS
            self.takes_turns_until, self.lost = now + self.takes_turns_for, 0.0
        else:
            self.lost += lost


class Contention:
    def __init__(self, *, may_wait: bool = True) -> None:
        self._patient_from = 0.0 if may_wait else inf  # by time.monotonic
        self._patience = 0  # that the last run was given
        self._records: dict[str, _Record] = {}  # by workflow
        self.last_wake = 0  # of the runs that it has put off

    def give_patience(self, run: Run) -> int:
        """Returns how many milliseconds a run may wait for a lock."""
        tries, may_wait = run.checkpoint.blocked if run.checkpoint else 0, time.monotonic() >= self._patient_from
        self._patience = min(int(FIRST_PATIENCE * GROWTH**tries), MOST_PATIENCE) if may_wait else LEAST_PATIENCE
        return self._patience

    def may_overlap(self, run: Run) -> bool:
        """Returns False while a workflow's runs block each other more than they work, and so should take turns."""
        return not ((record := self._records.get(run.workflow)) and record.takes_turns)

    def note_unblocked(self, run: Run, seconds: float) -> None:
        """Takes note of a segment that has ended in any other way."""
        if record := self._records.get(run.workflow):
            record.in_a_row, record.lost = 0, max(0.0, record.lost - seconds)
        if run.checkpoint and run.checkpoint.blocked:
            run.checkpoint.blocked, run.error = 0, None

    def put_off(self, unit: UnitOfWork, run: Run, why: str, seconds: float) -> None:
        """Has a run wait that was blocked after `seconds`, and its job too if little else gets through."""
        now = unit.tx.micros() // 1000
        checkpoint = run.checkpoint = run.checkpoint or Checkpoint()
        record = self._records.setdefault(run.workflow, _Record())
        if self._patience > LEAST_PATIENCE:
            self._patient_from = time.monotonic() + IMPATIENT_FOR * self._patience / 1000
        # No sooner than its try took, or two slow runs could block each other in turn for ever.
        delay = max(min(FIRST_DELAY * GROWTH**checkpoint.blocked, LONGEST_DELAY), 1000 * seconds)
        run.wake = now + int(delay * random.uniform(1, 1.5))
        # One that stays blocked says nothing of the others.
        record.note_blocked(0.0 if checkpoint.blocked else seconds + BATCH_COST)
        checkpoint.blocked = min(checkpoint.blocked + 1, MOST_TRIES)
        unit.move(run, WAITING, f"{why} The run tries again later.")
        job = unit.job(run.job)
        if record.in_a_row > MOST_IN_A_ROW:
            job.note_turn(unit.lane, now + min(int(RESTS_FOR * 1000 * seconds), LONGEST_REST))
        self.last_wake = max(self.last_wake, run.wake, job.served_in(unit.lane))
