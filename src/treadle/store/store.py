"""An open database. One thread uses it at a time."""

from __future__ import annotations

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, TypeVar

from treadle import fault_points
from treadle.store.backends.address import Address, connect
from treadle.store.backends.base import Busy, Conflict, Mode, Statements
from treadle.store.backends.heartbeat import LEASE, FileHeartbeat, Heartbeat, ServerHeartbeat
from treadle.store.backends.locks import Locks, Wanted, app_lock
from treadle.store.backends.sqlite import SqliteConnection
from treadle.store.backup import snapshot
from treadle.store.codec import Codec, ReadChunk
from treadle.store.data.layout import Layouts
from treadle.store.data.list_fields import ListCache
from treadle.store.migrations import is_current, migrate
from treadle.store.queue import history
from treadle.store.transaction import Clock, Transaction

if TYPE_CHECKING:
    import sqlalchemy

    from treadle.store.backends.postgres import PostgresConnection

__all__ = ["Clock", "Store", "join", "system_clock"]

Result = TypeVar("Result")

WRITE_WAIT = 120.0  # seconds
AVOID = 3.0  # seconds that a worker leaves alone a job whose locks it could not get
KEEP_WANTING = 8  # after a conflict, this many transactions take the same locks up front


def system_clock() -> int:
    return time.time_ns() // 1_000_000


class Store:
    def __init__(
        self,
        address: Address,
        clock: Clock = system_clock,
        *,
        durable: bool = True,
        shared_file: bool = False,
        read_later: ReadChunk | None = None,
    ) -> None:
        """`shared_file` says that an application writes to the same SQLite file, without the writer lock."""
        self._connection = connect(address, durable=durable, shared_file=shared_file)
        self.dialect, self.place = self._connection.dialect, self._connection.place
        self._own_clock = clock
        self._server_time = clock is system_clock and self.dialect.concurrent
        self._ahead = 0  # of this machine's clock, the server's is
        self._codec = Codec(self._connection, read_later)
        self._layouts = Layouts()
        self._lists = ListCache()
        self._wanted: Wanted = {}
        self._wanting = 0
        self._avoid: tuple[float, list[int]] = (0.0, [])  # until when, and which jobs
        self.on_close: Callable[[], None] = lambda: None
        self.change_socket = self._connection.change_socket
        self.changes_by_others = self._connection.changes_by_others
        try:
            if not is_current(self._connection):
                fault_points.reach(fault_points.before_migrating)
                self._connection.begin(Mode.SOLE, WRITE_WAIT)
                migrate(self._connection)
                self._connection.commit(wrote=False)
        except BaseException:
            self.close()
            raise

    def clock(self) -> int:
        """The database's time, without asking it."""
        return self._own_clock() + self._ahead

    def read(self) -> AbstractContextManager[Transaction]:
        """Sees one moment of the database, and holds up no writer."""
        return self._transaction(Mode.READ, WRITE_WAIT, keep=False)

    def write(self, *, wait: float = WRITE_WAIT, mode: Mode = Mode.SOLE) -> AbstractContextManager[Transaction]:
        """Commits at the end, or on an exception keeps nothing. Raises Busy after `wait` seconds without a lock."""
        return self._transaction(mode, wait, keep=True)

    def rehearse(self) -> AbstractContextManager[Transaction]:
        """May write, and keeps nothing."""
        return self._transaction(Mode.SOLE, WRITE_WAIT, keep=False)

    def transact(self, work: Callable[[Transaction], Result]) -> Result:
        """A short write beside other writers. `work` is called again after a conflict."""
        began = time.monotonic()
        while time.monotonic() - began < WRITE_WAIT:
            try:
                with self.write(mode=Mode.SHORT) as tx:
                    return work(tx)
            except Conflict:
                if not self._wanted:  # a wait ran out
                    self._server.evict_frozen()
        raise Busy(f"{self._connection.place}: others have kept what this needs for {WRITE_WAIT:g} s. Try again.")

    def enter(self) -> Heartbeat:
        """Makes this store a worker's."""
        worker, host, connection = f"{os.getpid()}-{secrets.token_hex(4)}", socket.gethostname(), self._connection
        if isinstance(connection, SqliteConnection):
            heartbeat: Heartbeat = FileHeartbeat(connection.workers_folder, worker, self.clock())
        else:
            second = type(self._server)(self._server.url, f"treadle heartbeat {worker}")
            heartbeat = ServerHeartbeat(second, worker, host, self.clock())
            heartbeat.beat(self.clock())
            self._server.rename(f"treadle {worker}")
        self.transact(lambda tx: tx.workers.register(worker, host))
        return heartbeat

    def may_judge_workers(self) -> bool:
        """Frees the locks of frozen workers. False just after an outage, since others may not be back yet."""
        if isinstance(self._connection, SqliteConnection):
            return True
        self._server.reconnect()
        if (since := self._server.reconnected) and time.monotonic() - since < LEASE / 2000:
            return False
        self._server.evict_frozen()
        return True

    def copy_to(self, other: Store) -> None:
        """For a simulation, so history may be left out."""
        if isinstance(self._connection, SqliteConnection) and isinstance(other._connection, SqliteConnection):
            self._connection.copy_to(other._connection)  # by the page, which is many times as fast
        else:
            with self.read() as tx, other.restoring(*snapshot.take(tx, without=[history.TABLE])):
                pass

    @contextmanager
    def restoring(
        self,
        header: snapshot.Header,
        pages: Iterable[snapshot.Page],
        check: Callable[[Transaction], None] = lambda tx: None,
    ) -> Iterator[Transaction]:
        """One transaction, in which `check` sees the old data and may refuse, and the caller sees the new."""
        with self.write() as old:
            check(old)
            snapshot.put(self._connection, header, pages)
            clock = None if self._server_time else self._own_clock
            tx = Transaction(self._connection, old.locks, self._codec, self._layouts, self._lists, clock)
            tx.catalog.refresh(tx.state.layout)
            snapshot.Indexer(tx.journal, self._layouts, tx.data).index_all()
            yield tx
            tx.finish()

    def close(self) -> None:
        self._connection.close()
        self.on_close()

    @property
    def _server(self) -> PostgresConnection:
        return self._connection  # type: ignore[return-value]

    @contextmanager
    def _transaction(self, mode: Mode, wait: float, *, keep: bool) -> Iterator[Transaction]:
        connection, tx = self._connection, None
        wanted: Wanted = {}
        locks = Locks(connection, needed=self.dialect.concurrent and mode in (Mode.SHORT, Mode.WORKER))
        try:
            connection.begin(mode, wait)
            self._codec.met.clear()
            self._codec.thread = threading.get_ident()
            if locks.needed:
                locks.avoid = self._avoid[1] if time.monotonic() < self._avoid[0] else []
                locks.take_all(wanted := self._next_wanted())
            clock = None if self._server_time else self._own_clock
            tx = Transaction(connection, locks, self._codec, self._layouts, self._lists, clock)
            if self._server_time:
                self._ahead = tx.millis - self._own_clock()
            tx.catalog.refresh(tx.state.layout)
            yield tx
            if keep:
                wrote = tx.finish()
                self._codec.unmark_met()
                connection.commit(wrote=wrote or mode is Mode.SOLE)
                tx.catalog.changed = False
        except Conflict:
            # A wait that timed out is not repeated blindly: there may be other work that does not need that lock.
            self._wanted, self._wanting = locks.held if locks.refused else {}, KEEP_WANTING
            if not locks.refused:
                self._avoid = (time.monotonic() + AVOID, [*locks.avoid, *(job for is_job, job in wanted if is_job)])
            raise
        finally:
            self._codec.thread = None
            connection.roll_back()
            if tx is not None and tx.catalog.changed:
                self._layouts.stamp = None  # they describe tables that were rolled back

    def _next_wanted(self) -> Wanted:
        wanted, self._wanting = self._wanted, self._wanting - 1
        self._wanted = {key: mode for key, mode in wanted.items() if not key[0] and self._wanting > 0}
        return wanted


@contextmanager
def join(connection: sqlalchemy.Connection, address: Address, clock: Clock, app: str) -> Iterator[Transaction]:
    """Writes in an application's own transaction, and leaves the commit to it. `app` is the digest that it may load."""
    from treadle.store.backends.host_connection import HostConnection

    borrowed = HostConnection(connection, address)
    if concurrent := borrowed.dialect.concurrent:
        _lock_app(borrowed, app)
    elif is_current(borrowed):
        borrowed.execute("UPDATE treadle_state SET paused = paused")  # takes the write lock before anything is read
    migrate(borrowed)
    locks = Locks(borrowed, needed=concurrent, can_restart=False)
    server_time = concurrent and clock is system_clock
    tx = Transaction(borrowed, locks, Codec(borrowed), Layouts(), ListCache(), None if server_time else clock)
    tx.catalog.refresh(tx.state.layout)
    mark = tx.savepoint()
    try:
        yield tx
    except Exception:
        tx.rollback_to(mark)
        raise
    tx.release(mark)
    tx.codec.unmark_met()
    if tx.finish() and concurrent:
        borrowed.execute("NOTIFY treadle")


def _lock_app(connection: Statements, app: str) -> None:
    """Shares the lock as every writer does, or has it alone where there are tables to make or an app to load."""
    connection.execute("SAVEPOINT treadle_join")
    connection.execute(app_lock(sole=False))
    if not is_current(connection) or (app and connection.query("SELECT app FROM treadle_state") != [(app,)]):
        connection.execute("ROLLBACK TO treadle_join")  # lets go first, or two of these would wait for each other
        connection.execute(app_lock(sole=True))
    connection.execute("RELEASE treadle_join")
