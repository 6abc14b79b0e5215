"""Clears up after workers that died, froze or lost the database, and finds a run that keeps killing them."""

import logging
import time
from collections.abc import Collection

from treadle.engine import slice
from treadle.engine.ledger import Ledger
from treadle.engine.outcomes import take_back
from treadle.engine.runner import Lease
from treadle.store import Transaction
from treadle.store.records import WAITING

CAREFUL_AFTER = 2  # deaths
CAREFUL_SECONDS = 5.0
FORGET_AFTER = 600_000  # milliseconds without a death

log = logging.getLogger("treadle")


def clear_up(ledger: Ledger, own: str) -> None:
    tx = ledger.tx
    if not _absent(tx, own):
        return
    # Judged again once all is locked, since a worker may have thawed and taken new leases meanwhile.
    tx.workers.lock()
    for worker in _absent(tx, own):
        tx.queue.leased_to(worker)
    for worker, dead in _absent(tx, own).items():
        why = "Its worker died during the call." if dead else "Its worker stopped answering during the call."
        _take_back_all(ledger, worker, why, died=dead)
        if dead and tx.workers.leave(worker):
            log.warning("Worker %s died. Its work goes on here.", worker)
            tx.state.deaths += 1


def hand_back(ledger: Ledger, own: str) -> None:
    _take_back_all(ledger, own, "Its worker was stopped during the call.", died=False)
    ledger.tx.workers.leave(own)


def release_unmade(ledger: Ledger, own: str, known: Collection[Lease]) -> None:
    """A commit whose reply was lost may have given this worker leases that it never made the calls for."""
    for run in ledger.tx.queue.leased_to(own):
        if Lease(run.id, run.lease or 0) not in known:
            if run.checkpoint:
                run.checkpoint.repeatable = None
            ledger.move(run, WAITING, run.error)


def _absent(tx: Transaction, own: str) -> dict[str, bool]:
    """The workers to clear up after, and whether each has died."""
    absent = dict.fromkeys(tx.queue.lease_holders(), False)  # read first, since a worker registers before it leases
    for worker in tx.workers.all():
        if worker.dead:
            absent[worker.id] = True
        elif not worker.frozen:
            absent.pop(worker.id, None)
    absent.pop(own, None)
    return absent


def _take_back_all(ledger: Ledger, worker: str, why: str, *, died: bool) -> None:
    for run in ledger.tx.queue.leased_to(worker):
        take_back(ledger, run, why, died=died)


class Care:
    """A run that kills its worker takes its whole slice with it, and leaves no trace of which run it was.

    So after repeated deaths a worker turns careful: it commits a marker (a lease) on one run, only then performs it,
    and does nothing else until its call has ended. It stays so for as many runs as a slice can hold, which is sure to
    reach the one at fault, or for a few seconds, which grow with the deaths, so that a slow call cannot stall it.
    """

    def __init__(self) -> None:
        self._since: tuple[float, int] | None = None  # the time, and how many runs the worker had performed
        self._excused = 0  # the deaths that it has already been careful about
        self._deaths = (0, 0)  # their count, and when it first saw that count

    def is_needed(self, ledger: Ledger, own: str, runs: int, is_idle: bool, in_call: bool) -> bool:
        state = ledger.tx.state
        if self._since is None:
            if state.deaths >= CAREFUL_AFTER and state.deaths != self._excused:
                self._since = (time.monotonic(), runs)
            return self._since is not None
        too_long = time.monotonic() - self._since[0] > CAREFUL_SECONDS * max(1, state.deaths - 1)
        if in_call and too_long:
            for run in ledger.tx.queue.leased_to(own):
                run.alone = False
                ledger.tx.queue.save(run)
            self._since, self._excused = None, state.deaths
        elif not in_call and (is_idle or too_long or runs - self._since[1] >= slice.MOST_RUNS):
            self._since, self._excused, state.deaths = None, 0, 0
        return self._since is not None

    def forget_old_deaths(self, tx: Transaction) -> None:
        if tx.state.deaths != self._deaths[0]:
            self._deaths = (tx.state.deaths, tx.millis)
        elif tx.millis - self._deaths[1] > FORGET_AFTER:
            tx.state.deaths = self._excused = 0
