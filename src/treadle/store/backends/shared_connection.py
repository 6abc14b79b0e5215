"""Shares the store's open transaction with SQLAlchemy, which may use it but not end it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import ref

from sqlalchemy import Connection, PoolProxiedConnection, StaticPool, create_engine, event

from treadle.errors import RunFailure
from treadle.store.backends.errors import StoreError

Execute = Callable[[str, Sequence[Any]], list[Any]]
Settings = Mapping[str, Any]

_ENDS = re.compile(r"\s*(COMMIT|END|ABORT|BEGIN|ROLLBACK(?!\s+(?:TRANSACTION\s+)?TO\b))\b", re.IGNORECASE)


class SessionState(ABC):
    """Keeps what a function sets on the run's connection to that run's own statements.

    It swaps the run's settings with the store's whenever the other of the two sends a statement.
    """

    def __init__(self, execute: Execute) -> None:
        self.execute = execute
        self.own: dict[str, Any] = {}  # the store's settings
        self.set_aside: Settings = {}  # the run's, where they differ, while the store's are in force
        self.is_used = False  # by the current run
        self.is_active = False  # the last statement was the run's

    @abstractmethod
    def begin(self, patience: int) -> None:
        """Notes the store's settings, when a run asks for the connection.

        Unless `patience` is 0, the run's statements raise Blocked after so many milliseconds of waiting for a lock.
        """

    def resume(self) -> None:
        """Puts the run's settings in force, before a statement of the run."""
        self.is_active = True
        if settings := self.set_aside:
            self.set_aside = {}
            self.write(settings)

    def note_statement(self, statement: str) -> None:  # noqa: B027
        """Takes note of the run's next statement, where its text is known."""

    def suspend(self) -> None:
        """Puts the store's settings in force, while `is_active`."""
        self.is_active = False
        self.set_aside = {name: value for name, value in self.read().items() if value != self.own[name]}
        if self.set_aside:
            self.write({name: self.own[name] for name in self.set_aside})

    def reset(self) -> None:
        """Removes all that the run has set."""
        self.clear()
        self.set_aside, self.is_used, self.is_active = {}, False, False

    def has_failed(self) -> bool:
        """Returns whether a statement has failed, so that the database takes nothing but a rollback."""
        return False

    @abstractmethod
    def end_transaction(self) -> None:
        """Removes what could not be removed inside the transaction, or what its rollback has left."""

    @abstractmethod
    def read(self) -> Settings:
        """Returns the settings that may have changed."""

    @abstractmethod
    def write(self, settings: Settings) -> None: ...

    @abstractmethod
    def clear(self) -> None: ...


class _DriverProxy:
    """Stands in for the driver's connection, and cannot end its transaction."""

    def __init__(self, raw: Any, resume: Callable[[], None]) -> None:
        self._raw, self._resume = raw, resume
        self._cursors: set[ref[Any]] = set()  # a WeakSet takes several calls of Python for each
        self.asked_to_roll_back = False

    def __getattr__(self, name: str) -> Any:
        if name in ("execute", "executemany"):
            return partial(self._open_cursor, getattr(self._raw, name))
        return getattr(self._raw, name)

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        return self._open_cursor(self._raw.cursor, *arguments, **options)

    def close_cursors(self) -> None:
        """Closes the open results. On SQLite, a half-read one would block the commit and every later write."""
        while self._cursors:
            with suppress(KeyError, self._raw.Error):  # the last one may just have been collected
                if (cursor := self._cursors.pop()()) is not None:
                    cursor.close()

    def _open_cursor(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._resume()
        cursor = method(*arguments, **options)
        self._cursors.add(ref(cursor, self._cursors.discard))
        return cursor

    def commit(self) -> None:
        """Does nothing: what was written commits with the rest of the transaction."""

    def rollback(self) -> None:
        self.asked_to_roll_back = True

    def close(self) -> None:
        """Does nothing: the store still uses it."""

    def create_function(self, name: str, *arguments: Any, **options: Any) -> None:
        with suppress(self._raw.OperationalError):
            if name in ("floor", "regexp"):  # SQLAlchemy would replace them with its own, which take fewer values
                self._raw.execute("SELECT floor(1)" if name == "floor" else "SELECT 'a' REGEXP 'a'").fetchall()
                return
        with suppress(self._raw.OperationalError):  # SQLite keeps its own of that name while a statement is open
            self._raw.create_function(name, *arguments, **options)


class _Checkout:
    """Stands in for the pool's connection, and stays checked out for all runs of a transaction. That saves time."""

    def __init__(self, pooled: PoolProxiedConnection) -> None:
        self.pooled, self.cursor, self.rollback = pooled, pooled.cursor, pooled.rollback

    @property
    def is_valid(self) -> bool:
        return self.pooled.is_valid

    def __getattr__(self, name: str) -> Any:
        return getattr(self.pooled, name)

    def close(self) -> None:
        """Does nothing: the next run gets it."""


class SharedConnection:
    """An SQLAlchemy connection over the store's own, for a run's function or a migration."""

    def __init__(
        self,
        raw: Any,
        url: str,
        ends_transaction: Callable[[BaseException], StoreError | None],
        state: SessionState,
        **options: Any,
    ) -> None:
        self._proxy, self._ends_transaction = _DriverProxy(raw, self._resume), ends_transaction
        self.state = state
        self._engine = create_engine(url, creator=lambda: self._proxy, poolclass=StaticPool, **options)
        # These are the dialect's events. With one of the engine's, each connection would set up all the others too.
        for name in ("do_execute", "do_execute_no_params", "do_executemany"):
            event.listen(self._engine, name, self._before_statement)
        event.listen(self._engine, "handle_error", lambda context: self.note_error(context.original_exception))
        self._checkout: Any = None
        self._connection: Connection | None = None
        self._fatal: StoreError | None = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def connection(self, patience: int = 0) -> Connection:
        if self._connection is None:
            self.state.begin(patience)
            if not (self._checkout and self._checkout.pooled.is_valid):  # a function may have closed it
                self._checkout = _Checkout(self._engine.raw_connection())
            self._connection = Connection(self._engine, self._checkout)
            self._connection.begin()  # so that an ORM session joins it, and does not take charge of it
            self._proxy.asked_to_roll_back = False
        return self._connection

    def end(self) -> bool:
        """Returns whether what was written can be kept. Raises what ends the transaction, even if it was caught."""
        connection, fatal, self._connection, self._fatal = self._connection, self._fatal, None, None
        spoilt = connection is not None and self._proxy.asked_to_roll_back
        if connection is not None:
            self._proxy.close_cursors()
            connection.rollback()  # which the driver's stand-in ignores. Without it, closing would end the checkout
            connection.close()
        if fatal:
            raise fatal
        return not spoilt and not self.state.has_failed()

    def note_error(self, error: BaseException) -> None:
        """Keeps the error of a function's statement, if it is one that the function cannot deal with."""
        self._fatal = self._fatal or self._ends_transaction(error)

    def suspend(self) -> None:
        """Puts the store's own settings in force, before a statement of its own."""
        if self.state.is_active:
            if self._fatal:  # the transaction is gone, so the statement would commit by itself
                raise self._fatal
            self.state.suspend()

    def end_transaction(self) -> None:
        """Leaves nothing of a run that the transaction's end has cut off."""
        with suppress(StoreError):  # that is why the transaction ended, or the next one finds out
            self.end()
        checkout, self._checkout = self._checkout, None
        if checkout and checkout.pooled.is_valid:
            checkout.pooled.close()
        with suppress(StoreError):
            self.state.end_transaction()

    def _resume(self) -> None:
        if self._fatal:
            raise self._fatal
        self.state.resume()

    def _before_statement(self, cursor: Any, statement: str, *rest: Any) -> None:
        self.before_statement(statement)

    def before_statement(self, statement: str) -> None:
        """Refuses a function's statement if it would end the transaction, and puts the run's settings in force."""
        if found := _ENDS.match(statement):
            raise RunFailure(
                f"`{found[1].upper()}` cannot be sent on the run's connection, which commits with the run. "
                "Do such work in an `@app.call`, on a connection of its own."
            )
        self._resume()
        self.state.note_statement(statement)
