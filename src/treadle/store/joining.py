"""Writes in an application's own transaction, which it passed as `connection=`, and leaves the commit to it.

On a server, Treadle's own connection makes the tables and loads the app, and the application's must reach the same
database. A SQLite file has one writer, which the application may already be. So there its transaction does both, once
it is known to be on that very file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

from treadle.errors import TreadleError
from treadle.store import own_transaction
from treadle.store.backends.address import Address, backend_for
from treadle.store.backends.base import Location, Mode, NewStart, Row
from treadle.store.backends.host_connection import HostConnection
from treadle.store.backends.hosts import Host
from treadle.store.codec import Codec
from treadle.store.data.layout import Layouts
from treadle.store.data.list_fields import ListCache
from treadle.store.locks import Locks
from treadle.store.migrations import HEAD, is_current, migrate
from treadle.store.transaction import Clock, Transaction, start_clock

Result = TypeVar("Result")

_TOO_OLD = (
    "The connection that was passed has a snapshot from before the current app was loaded. Nothing was done. "
    "Roll back and try again. To avoid this, run `treadle deploy` before the application starts."
)
_BEFORE_RENAME = (
    "The connection that was passed has a snapshot from before a rename. Nothing was done. Roll back and try again."
)


class Joiner:
    """Joins an application's transactions on one database. `read` opens one of Treadle's own."""

    def __init__(self, address: Address, clock: Clock, read: Callable[[], AbstractContextManager[Transaction]]) -> None:
        self._address, self._backend, self._clock, self._read = address, backend_for(address), clock, read
        self._location = self._backend.known_location

    def load_beside(self, connection: Host, load: Callable[[], None]) -> None:
        """Calls `load`, which writes on Treadle's own connection, if the database takes two writers."""
        if self._backend.is_remote:
            self._host(connection).wait_for(own_transaction.for_caller(load))

    def start(self, connection: Host, app: str, start: NewStart) -> Row | None:
        """Does as `Store.start`."""
        host, backend = self._host(connection), self._backend
        if (location := host.location) is None or location != self._location:
            location = self._check(host)[0]
        host.begin()
        if not (backend.is_remote or host.has_tables(is_current)):
            return None
        rows = host.query(*backend.start_statement_at(location, app, HEAD, start_clock(host, self._clock), start))
        if not backend.is_remote:
            own_transaction.note(host.transaction(), self._address).is_sole = True
        return rows[0] if rows else None

    @contextmanager
    def join(self, connection: Host, app: str) -> Iterator[Transaction]:
        """Yields the application's transaction, and undoes its writes if they raise. `app` is the expected digest."""
        host = self._host(connection)
        location, found = self._check(host)
        host.begin()
        with nullcontext() if found == location else self._backend.in_schema(host, location.schema):
            tx = self._open(host)
            if tx.is_remote and tx.state.app != app and tx.state.app != self._ask(host, lambda own: own.state.app):
                raise TreadleError(_TOO_OLD)
            savepoint = tx.savepoint()
            try:
                yield tx
            except Exception:
                tx.locks.forget()
                tx.rollback_to(savepoint)
                raise
            tx.release(savepoint)
            tx.codec.unmark_met()
            if tx.finish():
                self._backend.notify(host)

    def _host(self, connection: Host) -> HostConnection:
        return HostConnection(connection, self._backend, self._address)

    def _check(self, host: HostConnection) -> tuple[Location, Location]:
        """Returns where Treadle's tables are, and where the host's statements go. Raises for another database."""
        location = self._location or self._locate(host)  # first, so that a snapshot taken next shows the tables
        found = host.locate()
        if found.identity != location.identity and found.identity != (location := self._locate(host)).identity:
            raise host.is_elsewhere()
        host.location, host.server = location, location.identity
        return location, found

    def _locate(self, host: HostConnection) -> Location:
        backend = self._backend
        self._location = backend.known_location or self._ask(host, lambda tx: backend.locate(tx.journal.connection))
        return self._location

    def _ask(self, host: HostConnection, question: Callable[[Transaction], Result]) -> Result:
        """Returns the answer that Treadle's own connection gives."""

        def ask() -> Result:
            with self._read() as tx:
                return question(tx)

        return host.wait_for(own_transaction.for_caller(ask))

    def _open(self, host: HostConnection) -> Transaction:
        is_sole, has_tables = not self._backend.is_remote, host.has_tables(is_current) or is_current(host)
        if not (has_tables or is_sole):
            raise TreadleError(_TOO_OLD)
        if not has_tables:
            migrate(host)
        elif not self._backend.join(host):
            raise TreadleError(_BEFORE_RENAME)
        own, locks = own_transaction.note(host.transaction(), self._address), Locks(host, Mode.SHORT, joined=True)
        own.is_writer, own.is_sole, locks.lasting = True, is_sole, own.locks
        layouts = Layouts() if is_sole else host.layouts  # what a load changes may yet be rolled back
        return Transaction(host, locks, Codec(host), layouts, ListCache(), self._clock)
