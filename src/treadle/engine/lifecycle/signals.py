"""Sends signals, and starts and ends the waits of runs. `store/queue/signals.py` says why no signal is missed."""

from collections.abc import Collection
from dataclasses import replace

from treadle import fault_points
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.records import NEVER, WAITING, Run, Wait
from treadle.values.signals import checked_data, checked_key

AT_A_TIME = 200  # deliveries in a batch, and the runs that they wake


def send(tx: Transaction, key: str, data: str, renames: str | None = None) -> bool:
    """Stores a signal with its JSON. Returns False, and changes nothing, if its key has one. Raises BadValue."""
    is_first = tx.signals.add(checked_key(key), checked_data(data), renames)
    fault_points.reach(fault_points.after_signal, key)
    return is_first


def start_waiting(unit: UnitOfWork, run: Run, wait: Wait) -> None:
    """Stores a suspended run until one of the signals comes, or the time."""
    assert run.position is not None
    unit.lock_root()
    run.position.call.status = replace(wait, since=unit.tx.millis)
    run.wake = NEVER if wait.until is None else max(wait.until, unit.tx.millis)
    run.dated, run.stored_wake = wait.dated or wait.until is None, None
    unit.route(run, unit.job(run.job))
    unit.move(run, WAITING)
    unit.tx.signals.wait(run.id, dict.fromkeys(wait.keys))


def stop_waiting(unit: UnitOfWork, run: Run) -> None:
    """Ends a run's wait, if it has one. The caller performs the run, or saves it in another state or as due."""
    if (wait := run.wait) is None:
        return
    assert run.checkpoint and run.position and wait.since is not None
    run.position.call.status, run.wake = replace(wait, since=None), min(run.wake, unit.tx.millis)
    run.checkpoint.waited += max(0, run.wake - wait.since)
    if wait.dated and wait.until == run.wake:  # `scheduled date/time + hours:1` is a little under an hour away
        run.checkpoint.waited = max(run.checkpoint.waited, run.wake - run.due)
    if wait.keys:
        unit.lock_root()  # a cancel deletes the same rows
        unit.tx.signals.stop_waiting(run.id)


def wake(unit: UnitOfWork, runs: Collection[int]) -> None:
    """Makes runs that are in a wait due now, to look at it again. Their roots must be locked."""
    unit.requeue_all()
    for run in runs:
        unit.tx.signals.stop_waiting(run)
    unit.read_jobs(jobs := unit.tx.queue.nudge(runs))
    if unit.tx.is_remote:
        unit.tx.journal.flush()
    for job in jobs:  # being in the unit of work puts it in line
        unit.job(job)


def deliver(unit: UnitOfWork) -> bool:
    """Wakes some of the runs whose signals have come. Returns False if others have all that is left to do."""
    tx = unit.tx
    deliveries, has_ended_any = tx.signals.claim(AT_A_TIME)
    if not deliveries:
        return has_ended_any
    pages = tx.signals.waiters(deliveries, most := AT_A_TIME // len(deliveries) + 1)
    roots = {waiter.root for page in pages.values() for waiter in page if waiter.root}
    mine = {None, *(unit.open(job).id for job in (tx.jobs.claim_among(roots) if roots else ()))}
    woken = {waiter.run for page in pages.values() for waiter in page if waiter.root in mine}
    ended = []
    for delivery in deliveries:
        page = pages[delivery.key]
        if len(page) == most:
            tx.signals.go_on(delivery, page[-1].run)
        elif delivery.last_run or any(waiter.run not in woken for waiter in page):  # it may have passed some
            tx.signals.go_on(delivery, 0)
        else:
            ended.append(delivery.id)
    tx.signals.end(ended)
    if woken:
        wake(unit, woken)
    unit.flush()
    fault_points.reach(fault_points.after_delivery)
    return bool(has_ended_any or ended or woken)
