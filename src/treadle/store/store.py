"""An open database. One thread uses it at a time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from treadle.store.codec import Codec
from treadle.store.connection import Connection
from treadle.store.layout import Layouts
from treadle.store.list_fields import ListCache
from treadle.store.migrations import migrate
from treadle.store.transaction import Transaction

Clock = Callable[[], int]  # milliseconds since 1970

WRITE_WAIT = 120.0  # seconds
LONG_WRITE = 1000  # milliseconds


def system_clock() -> int:
    return time.time_ns() // 1_000_000


class Store:
    def __init__(self, path: Path, clock: Clock = system_clock, *, durable: bool = True) -> None:
        self.clock = clock
        self._connection = Connection(path, durable)
        self._codec = Codec(self._connection)
        self._layouts = Layouts()
        self._lists = ListCache()
        self.changes_by_others = self._connection.changes_by_others
        try:
            migrate(self._connection, WRITE_WAIT)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Sees one moment of the database, and holds up no writer."""
        self._connection.all("BEGIN")
        with self._transaction() as tx:
            yield tx

    @contextmanager
    def write(self, *, wait: float = WRITE_WAIT, worker: bool = False) -> Iterator[Transaction]:
        """Commits at the end, or on an exception keeps nothing. Raises Busy after `wait` seconds without the lock."""
        self._connection.begin_write(wait, worker)
        with self._transaction() as tx:
            yield tx
            if (took := self.clock() - tx.millis) > LONG_WRITE:
                tx.queue.extend_leases(took)  # nobody could renew one meanwhile
            tx.commit()
            tx.catalog.changed = False

    @contextmanager
    def rehearse(self) -> Iterator[Transaction]:
        """May write, and keeps nothing."""
        self._connection.begin_write(WRITE_WAIT, worker=False)
        with self._transaction() as tx:
            yield tx

    def copy_to(self, other: "Store") -> None:
        self._connection.copy_to(other._connection)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        tx = None
        try:
            tx = Transaction(self._connection, self._codec, self._layouts, self._lists, self.clock())
            tx.catalog.refresh(tx.state.layout)
            yield tx
        finally:
            self._connection.roll_back()
            if tx is not None and tx.catalog.changed:
                self._layouts.stamp = None  # they describe tables that were rolled back
