"""Serves the lines of runs that wait at limiters."""

from collections import deque
from typing import Protocol

from treadle.engine.execute.limits import SUSPECTS, Limiters
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.queue.limiters import Limiter
from treadle.store.records import Job, Run

AT_A_TIME = 64  # limiters read at once
SMALL = 4


class Performer(Protocol):
    """The batch that the runs are performed in."""

    did_something: bool

    def may_perform(self, run: Run) -> bool: ...
    def perform(self, run: Run, job: Job) -> None: ...
    def is_over(self) -> bool: ...
    def must_end(self) -> bool: ...


class Lines:
    def __init__(
        self, batch: Performer, unit: UnitOfWork, limiters: Limiters, root: int | None, *, isolating: bool
    ) -> None:
        """`root` confines it to one job."""
        self._batch, self._unit, self._tx, self._limiters = batch, unit, unit.tx, limiters
        self._root, self._isolating = root, isolating

    def serve(self) -> None:
        tx, limiters = self._tx, self._limiters
        soonest = tx.limiters.soonest(self._root, limiters.room > 0, AT_A_TIME)
        names = deque(limiter.name for limiter in soonest if limiter.wake is not None and limiter.wake <= tx.millis)
        if SUSPECTS in names:
            names.remove(SUSPECTS)
            self._admit_suspects()
        self._batch.did_something |= bool(names)
        while names and not self._batch.must_end():
            limiter = tx.limiters.find(names.popleft())
            if (
                limiter is None
                or limiter.wake is None
                or limiter.wake > tx.millis
                or (limiter.for_calls and limiters.room <= 0)
            ):
                continue
            most = 1 if limiter.gap or self._isolating else limiters.room if limiter.for_calls else SMALL
            line = tx.queue.at_limiter(limiter.name, limiter.last_root, self._root, most)
            if not line:
                if not tx.limiters.has_waiting(limiter.name):
                    limiter.wake = None
                    tx.limiters.save(limiter)
                continue
            if self._let_through(line, limiter, most):
                tx.limiters.served(limiter.name, line[0].root, tx.millis)
            names.append(limiter.name)
            if self._batch.is_over():
                break

    def _admit_suspects(self) -> None:
        """Lets runs that workers have died on go first. While one has to wait, so do the worker's other calls."""
        tx, limiters = self._tx, self._limiters
        limiter = tx.limiters.find(SUSPECTS)
        assert limiter is not None
        while line := tx.queue.at_limiter(SUSPECTS, 0, self._root, 1):
            if self._batch.must_end() or not limiters.admits(line[0]):
                limiters.holds_calls_back = True
                return
            self._batch.did_something = True
            self._let_through(line, limiter, 1)
        if not tx.limiters.has_waiting(SUSPECTS):
            limiter.wake = None
            tx.limiters.save(limiter)

    def _let_through(self, line: list[Run], limiter: Limiter, most: int) -> bool:
        """Tries the runs at the front of a limiter's line, until one must wait. Returns whether any passed."""
        unit, limiters, job = self._unit, self._limiters, self._unit.job(line[0].job)
        passed = 0
        unit.ready.extend(line)
        while unit.ready and passed < most and (limiters.room > 0 or not limiter.for_calls):
            if not self._batch.may_perform(unit.ready[0]):
                break
            run = unit.ready.popleft()
            if job.stopped or run.wake > self._tx.millis:
                run.limiter = None
                self._tx.queue.save(run)
            else:
                if run.count > 1:
                    unit.ready.appendleft(run)
                    run = run.split(1)
                run.limiter, limiters.granted = None, limiter.name
                self._batch.perform(run, job)
                limiters.granted = None
                if run.limiter == limiter.name:
                    break
            passed += 1
            if self._batch.is_over():
                break
        for rest in unit.ready:
            if rest.wake > self._tx.millis:  # the next item of a list with an `interval`
                rest.limiter = None
        if passed:
            job.ancestors[-1].last_at_limiter = job.id
        unit.flush()
        return bool(passed)
