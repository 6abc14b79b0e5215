"""Clears up after workers that died, froze or lost the database."""

import logging
from collections.abc import Collection

from treadle.engine.execute.runner import Lease
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker.outcomes import take_back
from treadle.store import Transaction
from treadle.store.records import WAITING

log = logging.getLogger("treadle")


def clear_up(unit: UnitOfWork, own: str) -> None:
    tx = unit.tx
    if not _absent(tx, own):
        return
    # Judged again once all is locked, since a worker may have thawed and taken new leases meanwhile.
    tx.workers.lock()
    for worker in _absent(tx, own):
        tx.queue.leased_to(worker)
    for worker, dead in _absent(tx, own).items():
        why = "Its worker died during the call." if dead else "Its worker stopped answering during the call."
        _take_back_all(unit, worker, why, died=dead)
        if dead and tx.workers.leave(worker):
            log.warning("Worker %s died. Its work goes on here.", worker)
            tx.state.deaths += 1


def hand_back(unit: UnitOfWork, own: str) -> None:
    _take_back_all(unit, own, "Its worker was stopped during the call.", died=False)
    unit.tx.workers.leave(own)


def release_unmade(unit: UnitOfWork, own: str, known: Collection[Lease]) -> None:
    """A commit whose reply was lost may have given this worker leases that it never made the calls for."""
    for run in unit.tx.queue.leased_to(own):
        if Lease(run.id, run.lease or 0) not in known:
            if run.checkpoint:
                run.checkpoint.repeatable = None
            unit.move(run, WAITING, run.error)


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


def _take_back_all(unit: UnitOfWork, worker: str, why: str, *, died: bool) -> None:
    for run in unit.tx.queue.leased_to(worker):
        take_back(unit, run, why, died=died)
