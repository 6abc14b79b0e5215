"""A worker: takes slices of work, makes their calls, and clears up after workers that died.

A run that kills its worker takes its whole slice with it, and leaves no trace of which run it was. So after repeated
deaths workers turn careful for a while: they commit a marker (a lease) on one run, and only then perform it.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from treadle.engine import alerts, outcomes, slice
from treadle.engine.calls import Calls
from treadle.engine.ledger import Ledger
from treadle.engine.plans import Plans
from treadle.engine.runner import LEASE, Lease
from treadle.outside import Caller
from treadle.store import Busy, Store
from treadle.store.alerts import Alert

CALLS = 50
CHORES_EVERY = 1000  # milliseconds
POLL = 0.001  # seconds
LOCK_WAIT = 1.0  # and then it looks whether it should stop
GRACE = 10.0  # for calls to end in, on being told to stop
CAREFUL_AFTER = 2  # deaths
CAREFUL_SECONDS = 5.0

log = logging.getLogger("treadle")


class Worker:
    def __init__(
        self,
        store: Store,
        plans: Plans,
        caller: Caller,
        *,
        root: int | None = None,
        calls: int = CALLS,
        in_threads: bool = True,
    ) -> None:
        """`root` confines it to one job and its child jobs."""
        self._store, self._plans, self._caller, self._root = store, plans, caller, root
        self._signal = threading.Event()
        self._calls = Calls(calls, self._signal, in_threads=in_threads)
        self._stops = 0
        self._chores_at = 0
        self._marked: tuple[Lease, str | None] | None = None
        self._careful: tuple[float, int] | None = None  # since when, and `runs` then
        self._seen = -1  # the other connections' commits that it knows of
        self.runs = 0  # stretches performed
        self.wake: int | None = 0  # when it may next have something to do
        self.is_idle = False  # nothing is due or running

    def stop(self) -> None:
        """Safe in a signal handler. The first time it lets calls end; the second time it does not."""
        self._stops += 1

    @contextmanager
    def present(self) -> Iterator[None]:
        with self._store.read() as tx:
            self._plans.follow(tx)
        self._caller.warm_up(self._plans.definition)
        with self._store.write() as tx:
            self._presence = tx.workers.enter(tx.millis)
        try:
            yield
            self._leave()  # not after an exception: that is a death, and other workers must see it as one
        finally:
            self._calls.close()
            self._presence.close()

    def run(self, until: Callable[[], bool] = lambda: False) -> None:
        """Works until `until` or `stop` says so. `until` is asked between slices."""
        with self.present():
            while not self._stops:
                with suppress(Busy):
                    self.step()
                if until():
                    break
                self._wait()

    def step(self) -> None:
        """One slice, after whatever has to be recorded first."""
        self._record()
        self._seen = self._store.changes_by_others()
        calls = self._calls
        with self._write() as ledger:
            tx = ledger.tx
            careful = self._is_careful(ledger)
            work = slice.Slice(
                ledger, self._caller, self._presence.worker, root=self._root, room=calls.room, careful=careful
            )
            waits = careful and bool(calls.open)
            if self._marked:
                work.redeem(*self._marked)
            elif not waits:
                work.work()
            wake = work.close(self._store.clock())
            alert = tx.alerts.first(self._root)
            send = alert and alert.wake <= tx.millis and alerts.take(ledger, self._caller, alert)
            wakes = [time for time in (wake, alert.wake if alert else None) if time is not None]
            self.wake = 0 if work.marked else None if waits else min(wakes, default=None)
            self.is_idle = not (
                calls.open or work.calls or send or (self.wake is not None and self.wake <= tx.millis)
            ) and not (tx.queue.any_running() or (not tx.state.paused and tx.gates.any_due()))
        self._marked = work.marked
        self.runs += work.runs
        for lease, call in work.calls:
            calls.start(lease, call)
        if alert and send:
            calls.start(alert, send)

    @property
    def is_busy(self) -> bool:
        """Whether it has something to do at once."""
        return self.has_outcomes or (self.wake is not None and self.wake <= self._store.clock())

    @property
    def has_outcomes(self) -> bool:
        return bool(self._calls.ended)

    @contextmanager
    def _write(self) -> Iterator[Ledger]:
        with self._store.write(wait=LOCK_WAIT, worker=True) as tx:
            self._plans.follow(tx)
            ledger = Ledger(tx, self._plans)
            yield ledger
            ledger.settle()

    def _record(self) -> None:
        """In a transaction of its own, so that no run's fault or length can lose what a call has answered."""
        self._signal.clear()
        ended, chores = list(self._calls.ended.copy()), self._store.clock() >= self._chores_at
        if not ended and not chores:
            return
        with self._write() as ledger:
            if chores:
                self._do_chores(ledger)
            for each in ended:
                if isinstance(each.purpose, Alert):
                    alerts.record(ledger.tx, each.purpose, each.outcome)
                else:
                    outcomes.record(ledger, each.purpose, each.outcome, each.seconds)
        self._calls.forget(len(ended))

    def _do_chores(self, ledger: Ledger) -> None:
        tx = ledger.tx
        self._chores_at = tx.millis + CHORES_EVERY
        tx.queue.renew(self._presence.worker, tx.millis + LEASE)
        for purpose in self._calls.open:
            if isinstance(purpose, Alert):
                alerts.keep(tx, purpose)
        for worker in tx.workers.dead():
            log.warning("Worker %s died. Its work goes on here.", worker)
            tx.state.deaths += 1
            tx.workers.leave(worker)
            for run in tx.queue.leased_to(worker):
                outcomes.take_back(ledger, run, "Its worker died during the call.", died=True)
        for run in tx.queue.lapsed(tx.millis):
            outcomes.take_back(ledger, run, "Its worker stopped answering during the call.", died=False)
        tx.gates.sweep(tx.millis)

    def _is_careful(self, ledger: Ledger) -> bool:
        """It stays careful for as many runs as a slice can hold, which is sure to reach the one at fault."""
        if ledger.tx.state.deaths >= CAREFUL_AFTER and self._careful is None:
            self._careful = (time.monotonic(), self.runs)
        elif self._careful and not self._marked and not self._calls.open:
            since, runs = self._careful
            if self.is_idle or self.runs - runs >= slice.MOST_RUNS or time.monotonic() - since > CAREFUL_SECONDS:
                self._careful, ledger.tx.state.deaths = None, 0
        return self._careful is not None

    def _wait(self) -> None:
        wake = self._chores_at if self.wake is None else min(self.wake, self._chores_at)
        while self._store.clock() < wake and not self._stops and self._store.changes_by_others() == self._seen:
            if self._signal.wait(POLL):
                return

    def _leave(self) -> None:
        began = time.monotonic()
        while self._calls.open and self._stops < 2 and not (self._stops and time.monotonic() - began > GRACE):
            self._signal.wait(0.05)
            with suppress(Busy):
                self._record()
        with suppress(Busy), self._write() as ledger:  # if the lock is not to be had, the next worker clears up
            for run in ledger.tx.queue.leased_to(self._presence.worker):
                outcomes.take_back(ledger, run, "Its worker was stopped during the call.", died=False)
            ledger.tx.workers.leave(self._presence.worker)
