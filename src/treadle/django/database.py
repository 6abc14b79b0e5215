"""The engine on DATABASES["default"]: when it uses Django's connection, and how it opens its own."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from django.db import DEFAULT_DB_ALIAS, transaction
from django.db.backends.signals import connection_created

from treadle.app import Engine
from treadle.app.database import Database
from treadle.app.pool import Opened, Pool
from treadle.django.borrowed import BorrowedConnection, connect, is_in_transaction
from treadle.django.configuration import is_in_memory, is_under_test
from treadle.django.host import DjangoHost, transaction_of
from treadle.django.runs import own_connection
from treadle.engine.lifecycle.recurring import follow_crons
from treadle.engine.state.deployment import Deployment
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker.worker import Worker
from treadle.errors import TreadleError
from treadle.store import Store, StoreError
from treadle.store.backends.address import backend_for
from treadle.store.backends.base import Connection, Mode
from treadle.store.backends.hosts import Host
from treadle.store.backup import snapshot
from treadle.store.data.layout import Layouts
from treadle.store.migrations import is_current

NOT_MIGRATED = "Treadle's tables are missing or out of date, so nothing was done. Run `manage.py migrate`."


class DjangoDatabase(Database):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.migrates = not self._durable  # a scratch file is Treadle's own
        self._deployments = threading.local()
        self._has_tables = False
        self._of_hosts: dict[Any, Any] = {}  # what is known of all of Django's connections
        if self._durable:
            self.pool = _DjangoPool(self._open, self._borrow)

    def _host(self, through: Host | None) -> AbstractContextManager[Host | None]:
        connection = own_connection()
        if through or not (self._durable and is_in_transaction(connection)):
            return nullcontext(through)
        return self._in_atomic(connection)

    @contextmanager
    def _in_atomic(self, connection: Any) -> Iterator[Host]:
        self._require_tables(connection)
        host = DjangoHost(connection, self._of_hosts.copy())
        try:
            yield host
        except StoreError:
            host.note_failure()
            raise
        host.transaction().has_joined = True
        self._of_hosts |= {key: known for key, known in host.info.items() if not isinstance(known, Layouts)}

    def worker(self, *arguments: Any, **options: Any) -> Worker:
        own = self.loader.own
        functions = [each.function for each in own.workflows.values() if each.function] if own else []
        if is_under_test() and any(each.process for each in functions):
            options["in_threads"] = False  # and so in no other process, which would connect to the real database
        return super().worker(*arguments, **options)

    def load(self) -> None:
        super().load()
        self._doubt_load()

    @contextmanager
    def write(self, *, load: bool, mode: Mode = Mode.SOLE) -> Iterator[UnitOfWork]:
        connection = own_connection()
        if load and self.loader.own is None and is_in_transaction(connection) and must_borrow(connection, write=True):
            self._loading_in = transaction_of(connection)
        with super().write(load=load, mode=mode) as unit:
            yield unit
        self._doubt_load()

    def _doubt_load(self) -> None:
        """Does not count the app as loaded while Django may yet roll that back."""
        if self._loading_in and self._loading_in is transaction_of(own_connection()):
            self.loader.own = None

    def _require_tables(self, connection: Any) -> None:
        """Looks once, and not in Django's transaction: on SQLite one that has read cannot wait for the write lock."""
        if not self._has_tables:
            (self._borrow(connection)[0] if is_private(connection) else self._connect()).close()

    def _connect(self) -> Connection:
        backend, connection = backend_for(self.address), own_connection()
        if is_under_test() and self._durable:
            was_closed = connection.connection is None
            connect(connection)
            if was_closed:  # in a thread of Treadle's it would stay open, and the test database could not be dropped
                connection.close()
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
        self._has_tables = not self.migrates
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
            if not is_under_test():
                with self.database.snapshot():  # first, so that a mistake in the app leaves the tables usable
                    pass
                self.load()
                return
            # Treadle's own connection would give an SQLite file a write-ahead log, which Django's copies leave out.
            with transaction.atomic() if own_connection().vendor == "sqlite" else nullcontext():
                self.database.deploy()  # a test database that was kept may have had any app
        finally:
            self.database.migrates = False

    def empty(self) -> None:
        """Deletes all but the app."""
        with self.database.write(load=False) as unit:
            snapshot.delete_data(unit.tx)
            follow_crons(unit.tx, unit.deployment.definition)


class _DjangoPool(Pool):
    """Lends Django's own connection, where one of Treadle's would not see the caller's data or would wait for it."""

    def __init__(self, open_store: Any, borrow_store: Any) -> None:
        super().__init__(open_store)
        self._borrow_store = borrow_store

    def borrow(self, *, write: bool) -> AbstractContextManager[Opened]:
        connection = own_connection()
        if must_borrow(connection, write=write):
            return self._for_one_use(self._borrow_store(connection))
        if is_under_test():  # an idle connection would keep the test database from being copied or dropped
            return self._for_one_use(self._open())
        return super().borrow(write=write)

    def dedicate(self) -> Opened:
        connection = own_connection()
        return self._borrow_store(connection) if is_private(connection) else super().dedicate()

    @contextmanager
    def _for_one_use(self, opened: Opened) -> Iterator[Opened]:
        with closing(opened[0]):
            yield opened


def is_private(connection: Any) -> bool:
    """Returns whether no other connection will ever see what this one writes."""
    return is_in_memory(connection) or (is_under_test() and is_in_transaction(connection))


def must_borrow(connection: Any, *, write: bool) -> bool:
    if not is_in_transaction(connection):
        return is_in_memory(connection)
    if connection.vendor == "sqlite":  # it may have the file's one write lock
        return True
    return is_under_test() or (not write and transaction_of(connection).has_joined)


def _open_file(like: Any, path: Path) -> sqlite3.Connection:
    """Opens an SQLite file as Django does, with its functions, converters and pragmas, for the ORM in runs."""
    connection = type(like)({**like.settings_dict, "NAME": path}, DEFAULT_DB_ALIAS)
    parameters = connection.get_connection_params() | {"isolation_level": None, "cached_statements": 512}
    raw: sqlite3.Connection = connection.get_new_connection(parameters)
    connection.connection, connection.autocommit = raw, True
    connection_created.send(sender=type(connection), connection=connection)
    return raw
