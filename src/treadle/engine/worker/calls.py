"""Makes a worker's calls while it goes on with database work, and keeps the time-outs of Python bodies."""

import logging
import os
import random
import threading
from collections import deque
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from math import inf
from queue import SimpleQueue
from time import monotonic, perf_counter
from typing import cast

from treadle.definition.model import Retry
from treadle.engine.execute.poison import Suspicion
from treadle.engine.execute.runner import Lease
from treadle.engine.worker.throttle import Throttle
from treadle.engine.worker.timer import SlotTimer
from treadle.engine.worker.wakeup import Wakeup
from treadle.outside import Call, Ending, Outcome, permits
from treadle.outside.model import BlockingCall, BodyCall, Permit, Progress
from treadle.store.queue.alerts import Alert
from treadle.store.records import run_name

CANCEL_WAIT = 0.1  # seconds for a cancelled body to end in, before it counts as still running
CROWDED = 0.75  # of the calls that a worker may have in flight
CALM_AFTER = 1.0  # seconds since it had that many, after which booked calls need no room
BOOKED = 2  # times as many calls as may be in flight. They must last through two batches on a distant database
QUICK = 0.005  # seconds within which all of a batch's calls must have ended, for the next to lease ahead
MOST_WAIT = 0.1  # seconds for which a call that was leased ahead waits for room
LONG = 0.25  # seconds after which a body is told of a cancel, and its progress is stored
# One for each core that this process may use.
PROCESSES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
NOT_SENT = Outcome(Ending.NOT_SENT)

# A lease beyond the worker's room, and what prepares its call. To prepare it early costs more garbage collection.
Ahead = tuple[Lease, Callable[[], Call]]

log = logging.getLogger("treadle")


@dataclass(slots=True)
class Ended:
    """A call that has ended, and whose outcome is not committed yet."""

    purpose: Lease | Alert
    outcome: Outcome
    seconds: float
    overruns: bool = False  # its body goes on past its time-out
    progress: Progress | None = None


@dataclass(slots=True, eq=False)
class _Running:
    purpose: Lease | Alert
    call: Call
    began: float
    deadline: float = inf
    late: Outcome | None = None  # once it has passed its time-out
    overruns: bool = False  # and that has become its outcome


class Calls:
    """Only the worker's thread uses it. Others begin booked calls, and add to `_reports`.

    While calls end fast enough, some may wait for their slots without using room. Should they slow down, a call that
    then finds `most` in flight is not sent. Calls in short form may likewise be leased ahead. Those begin as others
    end, and are not sent if that takes over MOST_WAIT.
    """

    def __init__(self, most: int, wakeup: Wakeup, *, in_threads: bool = True) -> None:
        """Without threads each call is made on the spot, so that a virtual clock cannot run ahead of it."""
        self.most, self._wakeup, self._in_threads = most, wakeup, in_threads
        self._blocking: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = self._threads_in_use = 0
        self._running: set[_Running] = set()
        self._in_flight: set[_Running] = set()  # those of runs that have begun, and have not reported
        self._ahead: deque[Ahead] = deque()  # open, and waiting for room
        self._ahead_until = inf
        self._beginning = threading.Lock()
        self._calm_from = inf  # until a call has shown how long it takes
        self._reports: deque[tuple[_Running, Outcome, float]] = deque()
        self._next_deadline = inf  # or an earlier one, of a call that has ended since
        self._overruns = 0
        self._in_processes: dict[_Running, BodyCall] = {}
        self.timer, self._throttle = SlotTimer(), Throttle()
        self.has_freed_place = False  # a body has ended after its time-out
        self.open: dict[int, Lease | Alert] = {}  # by their identity, from `start` until the outcome is committed
        self.alert: Alert | None = None  # the one among them
        self.ended: list[Ended] = []
        self._put_off: list[Ended] = []
        self.overrun_outcomes: list[tuple[Lease, Outcome]] = []  # of bodies that have ended after their time-out

    @property
    def room(self) -> int:
        return self.rooms[0]

    @property
    def rooms(self) -> tuple[int, int]:
        """How many more calls it may lease, and how many more it may book besides."""
        is_calm = perf_counter() >= self._calm_from and len(self._in_flight) <= CROWDED * self.most
        spare = BOOKED * self.most if is_calm and self._in_threads else 0
        booked = min(self.timer.waiting, spare)
        return self.most - len(self.open) - self._overruns + booked, spare - booked

    def room_ahead(self, ended: Sequence[Ended]) -> int:
        """Returns how many calls the batch that records these outcomes may lease beyond its room."""
        is_whole = self._in_threads and len(ended) == len(self.open) >= self.most
        return BOOKED * self.most if is_whole and all(map(_was_quick, ended)) else 0

    @property
    def free_processes(self) -> int | None:
        return PROCESSES - len(self._in_processes) if self._in_threads else None

    @property
    def suspicion(self) -> Suspicion | None:
        """The suspicion of the runs whose calls are open, or None without any."""
        # Calls go only beside their like, so any one stands for them all.
        return next((purpose.suspicion for purpose in self.open.values() if isinstance(purpose, Lease)), None)

    @property
    def leases(self) -> set[Lease]:
        """The leases of the calls that are open or still running."""
        purposes = *self.open.values(), *(running.purpose for running in self._running)
        return {purpose for purpose in purposes if isinstance(purpose, Lease)}

    @property
    def seconds_left(self) -> float:
        """How long it is until `collect` has something to do, unless a call ends."""
        until = min(self._next_deadline, self._ahead_until) if self._ahead else self._next_deadline
        return 0 if self._reports else until - perf_counter()

    @property
    def unrepeatable(self) -> tuple[bool, bool]:
        """Whether a call that is not safe to repeat is open, and whether such a one has yet to end or to time out."""
        leases = {each for each in self.open.values() if isinstance(each, Lease) and not each.repeatable}
        return bool(leases), bool(
            leases - {each.purpose for each in self._put_off + self.ended if isinstance(each.purpose, Lease)}
        )

    def long_bodies(self) -> list[tuple[Lease, BodyCall]]:
        """Returns the bodies that have been running for a while, and do not know of a cancel."""
        bodies = [each for each in self._running if isinstance(each.call, BodyCall) and not each.call.status.cancelled]
        since = perf_counter() - LONG if bodies else 0
        return [(cast(Lease, each.purpose), cast(BodyCall, each.call)) for each in bodies if each.began <= since]

    def start(self, purpose: Lease | Alert, call: Call) -> None:
        self.open[id(purpose)] = purpose
        if isinstance(purpose, Alert):
            self.alert = purpose
        slot = purpose.slot if isinstance(purpose, Lease) and self._in_threads else None
        self._running.add(running := _Running(purpose, call, slot.earliest if slot else perf_counter()))
        if isinstance(call, BodyCall):
            running.deadline = running.began + call.timeout
            self._next_deadline = min(self._next_deadline, running.deadline)
            if call.in_process:
                self._in_processes[running] = call
        elif self._in_threads:
            self._reserve_thread()
        if slot:
            self.timer.add(slot, partial(self._begin, running), partial(self._report, running, NOT_SENT))
        else:
            self._begin(running)
        while not self._in_threads and running in self._running and not running.overruns:
            self.wait(1)

    def start_later(self, ahead: Sequence[Ahead]) -> None:
        """Takes calls that were leased ahead. `collect` starts them as there is room."""
        if ahead:
            self.open.update((id(lease), lease) for lease, _ in ahead)
            self._ahead.extend(ahead)
            self._ahead_until = perf_counter() + MOST_WAIT

    def wait(self, seconds: float) -> None:
        """Waits up to that long for a call to end, and collects."""
        self._wakeup.wait(max(0, min(seconds, self.seconds_left)))
        self.collect()

    def wait_for_room(self) -> None:
        """Waits until each call that was leased ahead has begun, or is not to be sent."""
        while self._ahead:
            self.wait(MOST_WAIT)

    def wait_for_ends(self, count: int, seconds: float) -> None:
        """Waits up to `seconds` until `count` calls have ended."""
        until = monotonic() + seconds
        while len(self.ended) < count and (left := until - monotonic()) > 0:
            self.wait(left)

    def collect(self) -> None:
        """Adds to `ended` the calls that have reported or passed their time-out. Starts those that now have room."""
        self._wakeup.clear()
        while self._reports:
            running, outcome, at = self._reports.popleft()
            self._running.remove(running)
            self._in_processes.pop(running, None)
            if isinstance(running.call, BodyCall):
                progress = running.call.status.progress
            else:
                progress = None
                self._threads_in_use -= self._in_threads
            del running.call  # which refers back to it, so that only the garbage collector could free them
            if not running.overruns:
                self.ended.append(Ended(running.purpose, running.late or outcome, at - running.began, False, progress))
            else:
                self._end_overrun(running, outcome)
        if (now := perf_counter()) >= self._next_deadline:
            for running in self._running:
                if running.deadline <= now:
                    self._time_out(running, now)
            self._next_deadline = min((running.deadline for running in self._running), default=inf)
        while self._ahead and (now >= self._ahead_until or len(self._in_flight) < self.most):
            lease, prepare = self._ahead.popleft()
            if now < self._ahead_until:
                self.start(lease, prepare())
            else:
                self.ended.append(Ended(lease, NOT_SENT, 0))

    def put_off(self, roots: Set[int]) -> None:
        """Leaves the outcomes of these root jobs out of `ended`, and puts back any that were left out before."""
        if roots or self._put_off:
            every, self._put_off, self.ended = self._put_off + self.ended, [], []
            for ended in every:
                is_put_off = isinstance(ended.purpose, Lease) and ended.purpose.root in roots
                (self._put_off if is_put_off else self.ended).append(ended)

    def forget(self, count: int) -> None:
        """Forgets the first `count` outcomes, which have been committed."""
        for ended in self.ended[:count]:
            if self.open.pop(id(ended.purpose)) is self.alert:
                self.alert = None
            if ended.overruns and isinstance(lease := ended.purpose, Lease):
                log.warning("%s: %s It keeps its place until it ends.", run_name(lease.run), ended.outcome.reason)
                self._overruns += 1
        del self.ended[:count]

    def close(self, then: Callable[[], None]) -> None:
        """Calls `then` once no body with a place in a `concurrency` is running: at once, or later in a thread."""
        self.timer.close()
        self._ahead.clear()
        for call in self._in_processes.values():  # their runs have been handed back
            call.cancel(repeatable=True)
        for _ in range(self._threads):
            self._blocking.put(None)

        def wait() -> None:
            while self._uses_places():
                self.wait(60)
            then()

        self.collect()
        if self._uses_places():
            threading.Thread(target=wait, name="treadle-overrun", daemon=True).start()
        else:
            then()

    def _uses_places(self) -> bool:
        return any(isinstance(running.purpose, Lease) and running.purpose.limiters for running in self._running)

    def _time_out(self, running: _Running, now: float) -> None:
        assert isinstance(running.call, BodyCall)
        may_stop = running.late is None and running.call.time_out()
        running.late = running.late or running.call.timed_out()
        running.deadline, running.overruns = now + CANCEL_WAIT if may_stop else inf, not may_stop
        if running.overruns:
            self.ended.append(Ended(running.purpose, running.late, now - running.began, overruns=True))

    def _end_overrun(self, running: _Running, outcome: Outcome) -> None:
        if outcome != running.late:
            self.overrun_outcomes.append((cast(Lease, running.purpose), outcome))
        if uncommitted := next(
            (ended for ended in self._put_off + self.ended if ended.purpose is running.purpose), None
        ):
            uncommitted.overruns = False
        else:
            self._overruns, self.has_freed_place = self._overruns - 1, True

    def _begin(self, running: _Running) -> None:
        call, permit = running.call, None
        if isinstance(lease := running.purpose, Lease):
            with self._beginning:
                if has_room := len(self._in_flight) < self.most:
                    self._in_flight.add(running)
            if not has_room:
                self._report(running, NOT_SENT)
                return
            if lease.slot and lease.slot.limiters and self._in_threads:
                longest_wait = call.timeout / 10 if isinstance(call, BodyCall) else inf  # whose time is running
                permit = self._throttle.permit(lease.run, lease.slot, longest_wait)
        if isinstance(call, BodyCall):
            call.permit = permit
            call.begin(partial(self._report, running))
        elif self._in_threads:
            self._blocking.put(partial(self._make, running, call, permit))
        else:
            self._make(running, call, permit)

    def _reserve_thread(self) -> None:
        self._threads_in_use += 1
        if self._threads < self._threads_in_use:
            # Not an executor's threads: those would keep the process from ending while a call hangs.
            threading.Thread(target=self._serve, name="treadle-call", daemon=True).start()
            self._threads += 1

    def _serve(self) -> None:
        while work := self._blocking.get():
            work()

    def _make(self, running: _Running, call: BlockingCall, permit: Permit | None) -> None:
        permits.current.set(permit)
        try:
            outcome = call()
        except Exception as error:  # else its lease would stay open for ever; the error's text could hold a secret
            outcome = Outcome(Ending.IN_DOUBT, reason=f"The call met a fault in Treadle ({type(error).__name__}).")
        self._report(running, outcome)

    def _report(self, running: _Running, outcome: Outcome) -> None:
        now = perf_counter()
        if len(self._in_flight) > CROWDED * self.most:
            self._calm_from = now + CALM_AFTER
        elif self._calm_from == inf:
            self._calm_from = now
        self._in_flight.discard(running)
        self._reports.append((running, outcome, now))
        self._wakeup.set()


def _was_quick(ended: Ended) -> bool:
    is_like = isinstance(lease := ended.purpose, Lease) and lease.start is not None and lease.repeatable
    return is_like and ended.outcome.ending is Ending.ANSWERED and ended.seconds < QUICK


def back_off(retry: Retry, attempts: int) -> int:
    """Returns the milliseconds until the next attempt, with jitter so that failed calls do not retry together."""
    wait = min(retry.backoff.total_seconds() * 2 ** min(attempts - 1, 40), retry.max_backoff.total_seconds())
    return round(wait * random.uniform(1000, 1100))
