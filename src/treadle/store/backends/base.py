"""What the store needs of a connection, whichever database and driver are behind it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from treadle.errors import TreadleError

if TYPE_CHECKING:
    from treadle.store.backends.dialect import Dialect
    from treadle.store.backends.shared_connection import SharedConnection

Row = tuple[Any, ...]

SPOILT = (
    "The run's connection was rolled back, or a statement on it failed, so nothing of the run can be kept. "
    "To go on after a statement that may fail, put it in `with run.connection.begin_nested():`."
)


class StoreError(TreadleError):
    """The database cannot be read or written. It ends the transaction."""


class Rejected(StoreError):
    """The database is in order, and refuses a statement or a commit for what is in it. Nothing was committed."""

    def __init__(self, place: str, cause: str) -> None:
        self.cause = cause.rstrip(".")
        super().__init__(f"{place}: {self.cause}. Nothing was kept.")


class Busy(StoreError):
    """Another process kept a lock for longer than this one would wait."""


class Conflict(Busy):
    """The transaction met another, and must start again. Nobody sees this: it is retried."""


class Disconnected(StoreError):
    """The server cannot be reached. The next transaction connects again."""


class Mode(Enum):
    READ = auto()
    SOLE = auto()  # no other writer is at work meanwhile
    SHORT = auto()  # on PostgreSQL it locks only what it touches, and may end in a Conflict
    WORKER = auto()  # as SHORT, but it gives way to other writers, and its worker's heartbeat vouches for it


class Statements(ABC):
    """Runs SQL with `?` placeholders, inside a transaction that someone else begins and ends."""

    dialect: Dialect
    place: str  # for messages; holds no password

    @abstractmethod
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Runs a statement and returns its rows."""

    def execute(self, sql: str, values: Sequence[Any] = ()) -> None:
        """Runs a statement for its effect."""
        self.query(sql, values)

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None: ...

    def stream(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Row]:
        return iter(self.query(sql, values))

    @abstractmethod
    def lend(self) -> SharedConnection:
        """The same transaction, for SQLAlchemy."""


class Connection(Statements):
    @abstractmethod
    def begin(self, mode: Mode, wait: float) -> None:
        """Raises Busy after `wait` seconds."""

    @abstractmethod
    def commit(self, *, wrote: bool) -> None: ...

    @abstractmethod
    def roll_back(self) -> None:
        """Ends every transaction, also one that has been committed."""

    @abstractmethod
    def changes_by_others(self) -> int:
        """A number that moves when another connection has committed. It is cheap enough to ask every millisecond."""

    @abstractmethod
    def change_socket(self) -> int | None:
        """What becomes readable when `changes_by_others` may have moved; None where that has to be polled."""

    @abstractmethod
    def close(self) -> None: ...
