"""Django's own connection, as a connection of the store, for data that no other connection can see or write.

That is a transaction that a test never commits, a database in memory, or an SQLite file that the caller has locked.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from django.db import DatabaseError, Error, OperationalError

from treadle.django.calls import lending
from treadle.store.backends.base import Backend, Connection, Heartbeat, Mode, NewStart, Row
from treadle.store.backends.drivers import run_on_driver
from treadle.store.backends.errors import Rejected, StoreError

if TYPE_CHECKING:
    from treadle.store.backends.shared_connection import SharedConnection

PLACE = "Django's connection"


def is_in_transaction(connection: Any) -> bool:
    autocommit = connection.autocommit if connection.connection else connection.settings_dict["AUTOCOMMIT"]
    return bool(connection.in_atomic_block or not autocommit)


def send(connection: Any, sql: str, values: Sequence[Any]) -> list[Row]:
    """Runs a statement of the store's on Django's connection."""
    connection.validate_no_broken_transaction()
    try:
        with connection.wrap_database_errors:  # so that Django replaces a connection that has broken
            return run_on_driver(connection.connection, sql, values)
    except Error as error:
        text = str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, DatabaseError) and not isinstance(error, OperationalError):
            raise Rejected(PLACE, text) from error
        fix = "Roll the transaction back."
        if "database is locked" in text:
            fix = 'Put "transaction_mode": "IMMEDIATE" in the OPTIONS of DATABASES["default"], so that it waits.'
        raise StoreError(f"{PLACE}: {text}. {fix}") from error


def connect(connection: Any) -> None:
    """Connects as a query of Django's would, so a test that may not use the database is refused."""
    if not connection.in_atomic_block:
        connection.cursor().close()
    connection.validate_no_broken_transaction()


class BorrowedConnection(Connection):
    """Its transactions are savepoints, if Django has one open."""

    is_borrowed = True

    def __init__(self, backend: Backend, connection: Any) -> None:
        super().__init__(backend, PLACE)
        connect(connection)
        self.django, self.raw = connection, connection.connection
        self._commit: Sequence[str] = ()
        self._undo: Sequence[str] = ()
        self._looks = 0
        self._lending = ExitStack()  # to the calls of its worker
        backend.add_functions(self.raw)

    def send(self, sql: str, values: Sequence[Any]) -> list[Row]:
        return send(self.django, sql, values)

    def begin(self, mode: Mode, wait: float, first: str = "SELECT 1") -> list[Row]:
        if mode is not Mode.READ:
            if not is_in_transaction(self.django):
                self.execute("BEGIN")
                self._commit, self._undo = ["COMMIT"], ["ROLLBACK"]
            else:
                if isinstance(self.raw, sqlite3.Connection) and not self.raw.in_transaction:
                    self.execute("BEGIN IMMEDIATE")  # the driver would begin only at the first write
                self.execute("SAVEPOINT treadle")
                self._commit, self._undo = ["RELEASE treadle"], ["ROLLBACK TO treadle", "RELEASE treadle"]
        return self.query(first)

    def commit(self, *, wrote: bool) -> None:
        for statement in self._commit:
            self.execute(statement)
        self._commit = self._undo = ()

    def add_start(self, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart) -> Row | None:
        return next(iter(self.query(*self.backend.start_statement(app, revision, clock, start))), None)

    def roll_back(self) -> None:
        statements, self._commit, self._undo = self._undo, (), ()
        for statement in statements:
            self.execute(statement)
        if self.shared:
            self.shared.end_transaction()

    def changes_by_others(self) -> int:
        self._looks += 1  # it cannot tell, since Django writes on the same connection
        return self._looks

    def change_socket(self) -> None:
        return None

    def start_heartbeat(self, worker: str, host: str, now: int) -> Heartbeat:
        self._lending.enter_context(lending())
        return _NoHeartbeat(worker)

    def share(self) -> SharedConnection:
        if self.shared is None:  # SQLAlchemy is slow to import
            from treadle.django.unchanged import share_unchanged

            self.shared = share_unchanged(self.raw, self.send)
        return self.shared

    def close(self) -> None:
        """Leaves it open, since Django still uses it."""
        self._lending.close()


class _NoHeartbeat(Heartbeat):
    """For a worker that no other can see."""

    def __init__(self, worker: str) -> None:
        self.worker = worker

    def beat(self, now: int) -> None:
        pass

    def close(self) -> None:
        pass
