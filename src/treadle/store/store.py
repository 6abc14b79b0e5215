"""An open database. One thread uses it at a time."""

from __future__ import annotations

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import TypeVar

from treadle import fault_points
from treadle.store import own_transaction
from treadle.store.backends.address import Address, backend_for
from treadle.store.backends.base import Connection, Heartbeat, Mode, NewStart, Row
from treadle.store.backends.errors import Busy, Conflict, Reserved, StartsOpen
from treadle.store.backup import snapshot
from treadle.store.codec import Codec, ReadChunk
from treadle.store.data.layout import Layouts
from treadle.store.data.list_fields import ListCache
from treadle.store.locks import LOOK_AGAIN, NOTHING, Locks, OutcomesOf, PutOff, Work
from treadle.store.migrations import HEAD, is_current, migrate
from treadle.store.queue import history
from treadle.store.transaction import LAYOUT, Clock, Transaction, start_clock, state_query, system_clock
from treadle.store.wants import Wants

__all__ = ["Clock", "Store", "system_clock", "waiting_for_reserved", "waiting_for_starts"]

Result = TypeVar("Result")

WRITE_WAIT = 120.0  # seconds
AVOID = 3.0  # seconds that a worker leaves alone a job whose locks it could not get


class Store:
    def __init__(
        self,
        address: Address,
        clock: Clock = system_clock,
        *,
        durable: bool = True,
        shared_file: bool = False,
        read_later: ReadChunk | None = None,
        connect: Callable[[], Connection] | None = None,
    ) -> None:
        """Opens a database and migrates it. `shared_file` says that an application writes to its SQLite file too.

        `connect` takes the place of the backend's own way to connect.
        """
        self._connection = (
            connect() if connect else backend_for(address).connect(durable=durable, shared_file=shared_file)
        )
        self.is_borrowed = self._connection.is_borrowed
        self._address, self.place = address, self._connection.place
        self._own_clock, self._start_clock = clock, start_clock(self._connection, clock)
        self._state_query = state_query(self._connection, clock)
        self._ahead = 0  # of this machine's clock, the server's is
        self._codec = Codec(self._connection, read_later)
        self._layouts = Layouts()
        self._lists = ListCache()
        self._wants = Wants()
        self._avoid: tuple[float, list[int]] = (0.0, [])  # until when, and which jobs
        self._put_off: PutOff = {}
        self.on_close: Callable[[], None] = lambda: None
        self.change_socket = self._connection.change_socket
        self.changes_by_others = self._connection.changes_by_others
        try:
            if not is_current(self._connection):
                fault_points.reach(fault_points.before_migrating)
                own_transaction.refuse_to_wait(address, sole=True)
                self._connection.begin(Mode.SOLE, WRITE_WAIT)
                migrate(self._connection)
                self._connection.commit(wrote=False)
        except BaseException:
            self.close()
            raise

    def clock(self) -> int:
        """Returns the database's time, without asking it."""
        return self._own_clock() + self._ahead

    def read(self) -> AbstractContextManager[Transaction]:
        """Opens a transaction that sees one moment of the database, and holds up no writer."""
        return self._transaction(Mode.READ, WRITE_WAIT, keep=False)

    def write(self, *, wait: float = WRITE_WAIT, mode: Mode = Mode.SOLE) -> AbstractContextManager[Transaction]:
        """Opens a transaction that commits unless it raises. Raises Busy after `wait` seconds without a lock."""
        return self._transaction(mode, wait, keep=True)

    def dry_run(self) -> AbstractContextManager[Transaction]:
        """Opens a transaction that may write, and is rolled back."""
        return self._transaction(Mode.SOLE, WRITE_WAIT, keep=False)

    def transact(self, work: Callable[[Transaction], Result]) -> Result:
        """Runs `work` as a short write beside other writers, and retries it after a conflict, but not Reserved."""
        began = time.monotonic()
        while time.monotonic() - began < WRITE_WAIT:
            try:
                with self.write(mode=Mode.SHORT) as tx:
                    return work(tx)
            except Reserved:
                self._connection.evict_frozen()  # a frozen worker may have the `key`
                raise
            except Conflict:
                if self._wants.is_empty:  # a wait ran out
                    self._connection.evict_frozen()
        raise Busy(f"{self.place}: others have kept what this needs for {WRITE_WAIT:g} s. Try again.")

    def start(self, app: str, start: NewStart) -> Row | None:
        """Commits a start in one statement, and returns its job and run. Returns None if it must take a transaction."""
        return self._connection.add_start(app, HEAD, self._start_clock, start)

    def register_worker(self) -> Heartbeat:
        """Registers a worker on this store, and returns its heartbeat."""
        worker, host = f"{os.getpid()}-{secrets.token_hex(4)}", socket.gethostname()
        heartbeat = self._connection.start_heartbeat(worker, host, self.clock())
        self.transact(lambda tx: tx.workers.register(worker, host))
        return heartbeat

    def wait_for_job(self, root: int) -> None:
        """Has the next write begin by waiting for a root job's lock, where a claim would pass the job over."""
        self._wants.add_job(root)

    @property
    def outcomes_put_off(self) -> set[int]:
        """The root jobs whose outcomes need a reserved lock, as far as this worker has found."""
        jobs = {lock[1] for lock in self._put_off if isinstance(lock, tuple) and lock[0]}
        return jobs | {each.root for work in self._put_off.values() for each in work if isinstance(each, OutcomesOf)}

    def may_judge_workers(self) -> bool:
        """Frees the locks of frozen workers. Returns False just after an outage, since others may not be back yet."""
        if is_settled := self._connection.is_settled():
            self._connection.evict_frozen()
        return is_settled

    def copy_to(self, other: Store, check: Callable[[], None] = lambda: None) -> None:
        """Copies the database for a simulation, so history may be left out. `check` may raise between its parts."""

        def checked(pages: Iterable[snapshot.TableRows]) -> Iterator[snapshot.TableRows]:
            for page in pages:
                check()
                yield page

        with self.read() as tx:  # or each commit by another would have SQLite begin again
            if not self._connection.copy_to(other._connection, check):
                header, pages = snapshot.take(tx, without=[history.TABLE])
                with closing(pages), other.restoring(header, checked(pages)):
                    pass

    @contextmanager
    def restoring(
        self,
        header: snapshot.Header,
        pages: Iterable[snapshot.TableRows],
        check: Callable[[Transaction], None] = lambda tx: None,
    ) -> Iterator[Transaction]:
        """Replaces all data in one transaction: `check` sees the old and may refuse, and the caller sees the new."""
        with self.write() as old:
            check(old)
            snapshot.put(self._connection, header, pages)
            tx = self._open(old.locks)
            tx.catalog.index_all()
            tx.expand_starts()
            yield tx
            tx.finish()

    def close(self) -> None:
        self._connection.close()
        self.on_close()

    def _open(self, locks: Locks, state: list[Row] | None = None, asked: int = 0) -> Transaction:
        """`asked` is this machine's time before the transaction began."""
        tx = Transaction(self._connection, locks, self._codec, self._layouts, self._lists, self._own_clock, state)
        # A late reply makes the server's clock seem behind, which would shift a batch's slots under a rate.
        if asked and tx.ahead < self._ahead <= tx.millis - asked:
            tx.ahead = self._ahead
        self._ahead = tx.ahead
        return tx

    @contextmanager
    def _transaction(self, mode: Mode, wait: float, *, keep: bool) -> Iterator[Transaction]:
        connection, tx = self._connection, None
        wanted = NOTHING
        locks = Locks(connection, mode)
        if mode is not Mode.READ and not self.is_borrowed:
            own_transaction.refuse_to_wait(self._address, sole=mode.is_sole)
        try:
            asked = self._own_clock()
            state = connection.begin(mode, wait, self._state_query)
            self._codec.met.clear()
            self._codec.thread = threading.get_ident()
            if locks.needed:
                locks.avoid = self._avoid[1] if time.monotonic() < self._avoid[0] else []
                if mode is Mode.WORKER:
                    locks.keep_putting_off(self._put_off)
                if state[0][LAYOUT] != self._layouts.stamp:  # a type may be gone
                    self._wants.clear()
                locks.take_all(wanted := self._wants.take_next())
            tx = self._open(locks, None if wanted.locks else state, asked)  # it may have changed during a wait
            if mode is Mode.READ or mode.is_sole:
                tx.show_starts(is_reader=mode is Mode.READ)
            yield tx
            if keep:
                wrote = tx.finish()
                self._codec.unmark_met()
                connection.commit(wrote=wrote or mode.is_sole)
                tx.catalog.changed = False
                self._wants.committed()
        except Reserved:
            self._wants.clear()
            own_transaction.refuse_to_wait(self._address, needed=locks.met)
            raise
        except Conflict:
            # A wait that timed out is not repeated blindly: there may be other work that does not need that lock.
            if locks.refused:
                self._wants.refused(locks)
            else:
                self._wants.clear()
                jobs: list[Work | None] = [job for is_job, job in wanted.locks if is_job] or [locks.doing]
                self._avoid = (time.monotonic() + AVOID, [*locks.avoid, *(job for job in jobs if isinstance(job, int))])
            raise
        finally:
            self._codec.thread = None
            locks.on_time = lambda millis: None  # or only the garbage collector could free the transaction
            connection.roll_back()
            if tx is not None and tx.catalog.changed:
                self._layouts.stamp = None  # they describe tables that were rolled back
        if keep:
            tx.journal.run_hooks()


def waiting_for_starts(write: Callable[[Mode], Result]) -> Result:
    """Calls `write`, which loads an app, with the mode to write in. Only one that renames waits for plain starts."""
    try:
        return write(Mode.SOLE)
    except StartsOpen:
        return write(Mode.RENAMING)


def waiting_for_reserved(write: Callable[[], Result]) -> Result:
    """Calls `write` until it no longer needs a lock that is reserved. It holds no connection in between."""
    until = time.monotonic() + WRITE_WAIT
    while time.monotonic() < until:
        with suppress(Reserved):
            return write()
        time.sleep(LOOK_AGAIN)
    return write()
