"""The engine on DATABASES["default"]: when it uses Django's connection, and how it opens its own."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.signals import connection_created

from treadle.app import Engine
from treadle.app.database import Database
from treadle.app.pool import Opened, Pool
from treadle.django.borrowed import BorrowedConnection, connect, is_in_transaction
from treadle.django.configuration import is_in_memory, is_under_test
from treadle.engine.state.deployment import Deployment
from treadle.errors import TreadleError
from treadle.store import Store
from treadle.store.backends.address import backend_for
from treadle.store.backends.base import Connection
from treadle.store.backup import snapshot
from treadle.store.migrations import is_current

NOT_MIGRATED = "Treadle's tables are missing or out of date, so nothing was done. Run `manage.py migrate`."


class DjangoDatabase(Database):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.migrates = not self._durable  # a scratch file is Treadle's own
        self._deployments = threading.local()
        if self._durable:
            self.pool = _DjangoPool(self._open, self._borrow)

    def _connect(self) -> Connection:
        backend, connection = backend_for(self.address), connections[DEFAULT_DB_ALIAS]
        if is_under_test() and self._durable:
            connect(connection)
        open_file = partial(_open_file, connection) if connection.vendor == "sqlite" else None
        return self._checked(backend.connect(durable=self._durable, shared_file=self._shared_file, open_file=open_file))

    def _borrow(self, connection: Any) -> Opened:
        """Returns a new store each time, since a rollback of Django's would outdate what one has kept."""
        borrowed = self._checked(BorrowedConnection(backend_for(self.address), connection))
        store = Store(self.address, self._clock, read_later=self._read_chunk, connect=lambda: borrowed)
        if not hasattr(self._deployments, "own"):
            self._deployments.own = Deployment(self._environment)
        return store, self._deployments.own

    def _checked(self, connection: Connection) -> Connection:
        try:
            if not (self.migrates or is_current(connection)):
                raise TreadleError(NOT_MIGRATED)
        except BaseException:
            connection.close()
            raise
        return connection

    def _exists(self) -> bool:
        return self._durable or super()._exists()  # without the file, it is `migrate` that is missing


class DjangoEngine(Engine):
    database_class = DjangoDatabase
    database: DjangoDatabase

    def migrate(self) -> None:
        """Makes or upgrades Treadle's tables, and loads the app."""
        self.database.migrates = True
        try:
            with self.database.snapshot():  # first, so that a mistake in the app leaves the tables usable
                pass
            if is_under_test():  # a test database that was kept may have had any app
                self.database.deploy()
            else:
                self.load()
        finally:
            self.database.migrates = False

    def empty(self) -> None:
        """Deletes all but the app."""
        with self.database.write(load=False) as unit:
            snapshot.delete_data(unit.tx)


class _DjangoPool(Pool):
    """Lends Django's own connection, where one of Treadle's would not see the caller's data or would wait for it."""

    def __init__(self, open_store: Any, borrow_store: Any) -> None:
        super().__init__(open_store)
        self._borrow_store = borrow_store

    def borrow(self, *, write: bool) -> AbstractContextManager[Opened]:
        connection = connections[DEFAULT_DB_ALIAS]
        if must_borrow(connection):
            return self._for_one_use(self._borrow_store(connection))
        if is_under_test():  # an idle connection would keep the test database from being copied or dropped
            return self._for_one_use(self._open())
        return super().borrow(write=write)

    def dedicate(self) -> Opened:
        connection = connections[DEFAULT_DB_ALIAS]
        return self._borrow_store(connection) if must_borrow(connection) else super().dedicate()

    @contextmanager
    def _for_one_use(self, opened: Opened) -> Iterator[Opened]:
        with closing(opened[0]):
            yield opened


def must_borrow(connection: Any) -> bool:
    return is_in_transaction(connection) or is_in_memory(connection)


def _open_file(like: Any, path: Path) -> sqlite3.Connection:
    """Opens an SQLite file as Django does, with its functions, converters and pragmas, for the ORM in runs."""
    connection = type(like)({**like.settings_dict, "NAME": path}, DEFAULT_DB_ALIAS)
    parameters = connection.get_connection_params() | {"isolation_level": None, "cached_statements": 512}
    raw: sqlite3.Connection = connection.get_new_connection(parameters)
    connection.connection, connection.autocommit = raw, True
    connection_created.send(sender=type(connection), connection=connection)
    return raw
