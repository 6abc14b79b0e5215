"""What these tests do to a worker's process before it starts: see support.processes."""

import sys
import threading
from dataclasses import replace

from support.processes import FORKS, short_leases, wait_until
from support.web import PATIENCE

from treadle.engine.execute import poison
from treadle.engine.execute.runner import Lease, Runner
from treadle.engine.worker import batch, outcomes
from treadle.engine.worker.worker import Worker
from treadle.store import Conflict, Mode, store
from treadle.store.backends import postgres
from treadle.store.backends.locks import Locks
from treadle.store.queue import workers
from treadle.store.queue.schedules import Schedules

AT_WORK = "At work."


def without_locks():
    """The locks on types, keys, limiters and the like. Jobs are still claimed, so each run has one worker."""
    Locks.name = lambda *arguments: None


def without_job_locks():
    postgres._BEGIN[Mode.WORKER] = "BEGIN"
    postgres.PostgresConnection.dialect = replace(postgres.POSTGRESQL, skip_locked="")


def without_fence():
    """Takes a call's outcome from any worker, whoever holds the lease."""
    inner = outcomes.record_all

    def record_all(unit, ended):
        for each in ended:
            run = unit.tx.queue.find(each.purpose.run)
            inner(unit, [replace(each, purpose=Lease(run.id, run.lease))] if run and run.lease else [each])

    outcomes.record_all = record_all


def slices_of(runs):
    """However slow the machine is."""
    batch.MOST_RUNS, batch.SECONDS = runs, 1000


def hurried():
    """Short leases, and the other waits of recovery to match."""
    short_leases()
    workers.RECONNECT, poison.ISOLATED_RUNS = 500, 20


def say_at_work():
    _after_first(Worker, "step", lambda: print(AT_WORK, file=sys.stderr, flush=True), also_failed=False)


def meet_after_a_run(barrier):
    """Its first transaction stays open until another worker has also performed a run, or been refused a lock."""
    _after_first(Runner, "perform", lambda: barrier.wait(PATIENCE))


def meet_at_a_tick(barrier):
    _after_first(Schedules, "find", lambda: barrier.wait(PATIENCE))


def meet_before_migrating(barrier):
    """So that each has seen an empty database."""
    _after_first(store, "is_current", lambda: barrier.wait(PATIENCE))


class Stop:
    """A place in a worker at which it waits for the test. It has no lock that a killed worker could keep."""

    def __init__(self):
        self._reached, self._released = FORKS.RawValue("b"), FORKS.RawValue("b")

    def stay(self):
        self._reached.value = True
        wait_until(lambda: self._released.value, 10 * PATIENCE)

    def wait(self):
        wait_until(lambda: self._reached.value)

    def release(self):
        self._released.value = True


def stop_after_a_run(stop):
    """In the middle of the transaction, with its locks held and its heartbeat going."""
    _after_first(Runner, "perform", stop.stay)


def stop_before_a_run(stop):
    inner = Runner.perform

    def perform(*arguments):
        stop.stay()
        inner(*arguments)

    Runner.perform = perform


def note_conflicts():
    """Writes a line for each transaction that has to start again."""
    inner = Worker._retrying

    def retrying(self, work):
        def noted(unit):
            try:
                return work(unit)
            except Conflict as conflict:
                print("Conflict:", conflict, file=sys.stderr, flush=True)
                raise

        return inner(self, noted)

    Worker._retrying = retrying


def _after_first(owner, name, action, *, also_failed=True):
    inner, done = getattr(owner, name), threading.Event()

    def act():
        if not done.is_set():
            done.set()
            action()

    def wrapped(*arguments):
        try:
            result = inner(*arguments)
        except Conflict:
            if also_failed:
                act()
            raise
        act()
        return result

    setattr(owner, name, wrapped)
