"""The contract behind which the two databases differ. No other part of Treadle asks which one it has.

A `Backend` stands for one database. Its methods work on any `Statements`, so also in an application's own transaction.
It opens a `Connection` for what only Treadle's own can do: to begin and commit, to listen, and to serve a worker.
"""

# ruff: noqa: B027 (the empty methods are defaults)
from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from treadle.store.backends.dialect import Dialect

if TYPE_CHECKING:
    import sqlalchemy

    from treadle.store.backends.shared_connection import SharedConnection

LEASE = 10_000  # milliseconds without a heartbeat, after which a worker's runs are taken from it
# A lock's modes. Each includes those whose bits it has, so READ and ADD together are WRITE. Only types have all four.
BY_ID = 0b001  # to read things that it locks singly; it excludes only WRITE
READ = 0b011  # beside other readers
ADD = 0b101  # to create things, and to change those that it locks singly, beside others that do so
WRITE = 0b111  # alone
FIRST_NAME = 2**30  # the numbers of named locks begin here, and those below are types'

Row = tuple[Any, ...]
OpenFile = Callable[[Path], Any]
OnRows = Callable[[list[Row]], object]
LockKey = tuple[bool, int]  # whether it is a job; its id, a type's number, or the hash of a name


class StoredType(NamedTuple):
    """A type, as its locks know it."""

    number: int  # that of its `unique id` field
    table: str
    id: str  # the column

    @property
    def key(self) -> LockKey:
        return False, self.number


class Mode(Enum):
    """What a transaction may do, and who may write beside it."""

    READ = auto()
    SOLE = auto()  # no other writer is at work meanwhile
    RENAMING = auto()  # as SOLE, but it first waits for the open transactions that have made plain starts
    SHORT = auto()  # where writers overlap it locks only what it touches, and may end in a Conflict
    WORKER = auto()  # as SHORT, but it yields to other writers, and lasts only while its worker's heartbeat does

    @property
    def is_sole(self) -> bool:
        return self in (Mode.SOLE, Mode.RENAMING)


class Liveness(NamedTuple):
    """What a worker's heartbeat shows."""

    seen: int
    dead: bool
    missing: bool = False  # its connections are gone, and it still has time to connect again


USUAL: Row = (None, None, None, "", None, None)


@dataclass(slots=True)
class NewStart:
    """A start that has yet to get its ids and its times."""

    after: int  # milliseconds
    at: int  # 0 without a date
    cells: Row  # those of a `Start` from its workflow to its workload
    seldom: Row = USUAL  # and from there to its traceparent

    def times(self, now: int) -> tuple[int, int, bool]:
        """Returns when it was created, when it is due, and whether that is a chosen date."""
        due = now + self.after
        return now, due if due > self.at else self.at, self.at > now


class Location(NamedTuple):
    """Where a connection's statements go."""

    identity: str  # of the database, which no copy of it has
    schema: str = ""  # in which it finds Treadle's tables, if the database has schemas and it finds them


class Backend(ABC):
    """One database. A method that is not abstract does nothing, unless the database needs it to."""

    dialect: Dialect
    is_remote: bool  # every statement costs a round trip
    known_location: Location | None = None  # if the address alone tells

    @abstractmethod
    def connect(self, *, durable: bool, shared_file: bool, open_file: OpenFile | None = None) -> Connection:
        """Opens a connection. `shared_file` says that an application writes to the same SQLite file.

        `open_file` opens an SQLite file in autocommit, with what an application's own queries need of a connection.
        """

    def add_functions(self, raw: Any) -> None:
        """Gives a driver's connection the functions that the store's SQL calls."""

    @abstractmethod
    def locate(self, connection: Statements) -> Location:
        """Returns where a connection's statements go. It changes nothing, and works on any database of this kind."""

    def in_schema(self, connection: Statements, schema: str) -> AbstractContextManager[None]:
        """Has an application's connection find Treadle's tables in this schema, for a block."""
        return nullcontext()

    @abstractmethod
    def join(self, connection: Statements) -> bool:
        """Makes an application's transaction a writer. Returns False if its snapshot is older than a rename."""
        return True

    def close_starts(self, connection: Statements) -> bool:
        """Has plain starts wait for a sole write too. Returns False if an open transaction has made one."""
        return True

    def open_writers(self, connection: Statements) -> set[str]:
        """Returns names for the transactions that write beside this one, other than plain starts."""
        return set()

    def as_one(self, sql: str, rows: Sequence[Sequence[Any]]) -> tuple[str, Sequence[Any]] | None:
        """Returns one statement, with its values, that does as `sql` does for each row; None where that is no gain."""
        return None

    def notify(self, connection: Statements) -> None:
        """Has idle workers woken when an application commits its transaction."""

    def locker(self, connection: Statements, mode: Mode) -> Locker | None:
        """Returns what takes a transaction's locks, or None where no other writer can overlap it."""
        return None

    def add_type_lock(self, connection: Statements, number: int) -> None:
        """Makes what a type's lock is taken on."""

    def drop_type_lock(self, connection: Statements, number: int) -> None:
        """Undoes `add_type_lock`."""

    @abstractmethod
    def ids(self, connection: Statements, series: Literal["run", "job"]) -> Ids:
        """Returns the source of one transaction's run ids, or of its job ids."""

    @abstractmethod
    def start_statement(
        self, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart
    ) -> tuple[str, Sequence[Any]]:
        """Returns a statement, with its values, that adds a start and returns its job and its run.

        It adds nothing unless this app and this migration are current. Without a `clock` it takes the server's.
        """

    def start_statement_at(
        self, location: Location, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart
    ) -> tuple[str, Sequence[Any]]:
        """Does as `start_statement` for an application's connection, which may find other tables or none."""
        return self.start_statement(app, revision, clock, start)

    @abstractmethod
    def liveness(self, connection: Statements, now: int) -> dict[str, Liveness]:
        """Returns the state of every registered worker, by its id."""

    @abstractmethod
    def has_heartbeat(self, connection: Statements, worker: str) -> bool:
        """Returns whether a worker's heartbeat is still open, registered or not."""

    def remove_heartbeat(self, worker: str) -> None:
        """Removes what a dead worker's heartbeat has left outside the tables."""

    def rewind_heartbeats(self, connection: Statements, now: int) -> None:
        """Moves to `now` the later heartbeats that are kept outside the tables."""

    def begin_backup(self, connection: Statements, tables: Collection[str]) -> None:
        """Keeps these tables, and the order of their rows, as they are until the transaction ends."""

    def drop_tables(self, connection: Statements, tables: Collection[str]) -> None:
        """Drops all that migrations make. What an application has built on it stops this, and is not lost."""
        for name in tables:
            connection.execute(f"DROP TABLE {name}")

    def finish_restore(self, connection: Statements, tables: Collection[str], numbered: Collection[str]) -> None:
        """Makes freshly filled tables ready for use. Those in `numbered` have a serial column, `seq`."""


class Locker(ABC):
    """Takes one transaction's locks, where writers overlap. `store/locks.py` says when."""

    @abstractmethod
    def take(self, key: LockKey, mode: int, then: Callable[[int | None], None], *, wait: bool) -> None:
        """Takes a lock no later than the next query.

        `then` is given the server's time once it has the lock, 0 if it was refused, or None if the lock is reserved.
        """

    @abstractmethod
    def try_things(
        self, stored: StoredType, things: Sequence[str], mode: int, then: Callable[[list[str], int], None], onward: int
    ) -> None:
        """Locks the things that are free, no later than the next query. `then` is given those, and the server's time.

        With `onward` it tries that many things, in the order in which they were stored, from the first of `things`.
        """

    @abstractmethod
    def wait_for_things(self, stored: StoredType, things: Collection[str], mode: int) -> None:
        """Locks things in the order of their ids, no later than the next query."""

    @abstractmethod
    def is_reserved(self, key: LockKey) -> bool: ...

    @abstractmethod
    def wait_for_jobs(self, roots: Collection[int], if_reserved: Callable[[int], None] | None) -> None:
        """Locks root jobs no later than the next query. Given `if_reserved`, it locks none if one is reserved."""

    @abstractmethod
    def reserve_jobs(self, roots: Collection[int]) -> None:
        """Shows others that the locks which it has on these root jobs may last."""

    @abstractmethod
    def take_values(self, numbers: Collection[int], patience: int | None, if_refused: Callable[[], object]) -> None:
        """Locks values no later than the next query. Without `patience` in milliseconds, it waits as for any lock."""


class Ids(ABC):
    """New ids for one transaction. What is scheduled later always has a later id."""

    @abstractmethod
    def take(self, count: int) -> int:
        """Returns the first of `count` new ids in a row."""

    @abstractmethod
    def finish(self) -> None:
        """Stores how far the ids have come. Call it before the commit."""

    def keep(self) -> None:
        """Keeps the ids of the starts that are about to be deleted from being taken again."""

    @abstractmethod
    def last(self) -> int:
        """Returns the last id that is stored as taken."""

    @abstractmethod
    def set_last(self, last: int) -> None:
        """Has the ids continue after this one."""


class Heartbeat(ABC):
    """Shows others that a worker lives, and renews all its leases.

    It holds something that the system releases when the process dies, and its beats show that it is not frozen. It
    needs no transaction, so it continues through a long step, its own or another's.
    """

    worker: str

    @abstractmethod
    def beat(self, now: int) -> None:
        """Records that the worker is running. Safe in any thread, and never raises: a failed beat is only missed."""

    def stop(self) -> None:
        """Ignores later beats, which could register a worker again after it has left."""

    @abstractmethod
    def close(self) -> None: ...


def savepoint_sql(number: int) -> str:
    return f"SAVEPOINT savepoint_{number}"


def release_sql(number: int) -> str:
    return f"RELEASE {savepoint_sql(number)}"


class Statements(ABC):
    """Runs SQL with `?` placeholders, inside a transaction that someone else begins and ends."""

    worth_pushing = range(0)  # the numbers of held-back writes for which a `push` saves time
    server: object = None  # changes with a restart or a failover, after which the last commits may be missing

    def __init__(self, backend: Backend, place: str) -> None:
        self.backend, self.dialect, self.place = backend, backend.dialect, place  # `place` is for messages: no password

    @abstractmethod
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Runs a statement and returns its rows."""

    def execute(self, sql: str, values: Sequence[Any] = ()) -> None:
        """Runs a statement for its effect."""
        self.query(sql, values)

    def defer(self, sql: str, values: Sequence[Any] = (), then: OnRows | None = None) -> None:
        """Runs one statement no later than the next query, in whose round trip it goes. `then` is given its rows.

        If it fails, that query may raise the error in its place, as a StoreError.
        """
        rows = self.query(sql, values)
        if then:
            then(rows)

    def send_deferred(self) -> None:
        """Runs the deferred statements now."""

    def savepoint(self, number: int) -> None:
        """Sets a savepoint, as `defer` would. `number` is how many are open."""
        self.defer(savepoint_sql(number))

    def release(self, number: int) -> None:
        """Releases a savepoint and those inside it, as `defer` would."""
        self.defer(release_sql(number))

    def rollback_to(self, number: int) -> None:
        self.execute(f"ROLLBACK TO {savepoint_sql(number)}")

    def time_limit(self, seconds: float) -> AbstractContextManager[None]:
        """Has a statement in the block fail with a StoreError if it takes longer. The transaction must end with it."""
        return nullcontext()

    def push(self) -> None:
        """Lets the server begin on the deferred statements. Their results still come with the next query's."""

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Runs a statement for each row of values. They may be deferred."""
        if together := self.backend.as_one(sql, rows):
            self.defer(*together)
        else:
            for row in rows:
                self.defer(sql, row)

    def stream(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Row]:
        """Returns a query's rows, without holding all of them in memory where the driver can."""
        return iter(self.query(sql, values))

    def pages(self, sql: str, lengths: Iterator[int], values: Sequence[Any] = ()) -> Iterator[list[Row]]:
        """Returns a query's rows in pages of these lengths."""
        rows = self.stream(sql, values)
        return iter(lambda: list(islice(rows, next(lengths))), [])

    def may_keep_others_waiting(self) -> bool:
        """Returns False if it is sure that no other writer waits for the open transaction."""
        return True

    def keep_session(self) -> None:
        """Keeps temporary tables from the end of the open transaction until the connection is closed."""

    @abstractmethod
    def share(self) -> SharedConnection:
        """Returns the same transaction, for SQLAlchemy."""

    @contextmanager
    def for_migration(self) -> Iterator[sqlalchemy.Connection]:
        """Yields the same transaction, for Alembic."""
        shared = self.share()
        try:
            yield shared.connection()
        finally:
            shared.end()


class Connection(Statements):
    """A connection of Treadle's own."""

    shared: SharedConnection | None = None
    is_borrowed = False  # it is an application's after all, which lends it together with any open transaction

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        if self.shared:
            self.shared.suspend()
        return self.send(sql, values)

    @abstractmethod
    def send(self, sql: str, values: Sequence[Any]) -> list[Row]:
        """Runs a statement under whichever settings are in force, the store's or a run's."""

    @abstractmethod
    def begin(self, mode: Mode, wait: float, first: str = "SELECT 1") -> list[Row]:
        """Begins a transaction, and returns the rows of its `first` query. Raises Busy after `wait` seconds."""

    @abstractmethod
    def commit(self, *, wrote: bool) -> None:
        """Commits, and with `wrote` wakes idle workers."""

    @abstractmethod
    def add_start(self, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart) -> Row | None:
        """Commits a start as `Backend.start_statement` has it, and returns its job and its run.

        Where it cannot do that at once, it does nothing and returns None.
        """

    @abstractmethod
    def roll_back(self) -> None:
        """Ends every transaction, also one that has been committed."""

    @abstractmethod
    def changes_by_others(self) -> int:
        """Returns a number that moves when another connection commits. It is cheap enough to ask every millisecond."""

    @abstractmethod
    def change_socket(self) -> int | None:
        """Returns what becomes readable when `changes_by_others` may have moved; None where that has to be polled."""

    @abstractmethod
    def start_heartbeat(self, worker: str, host: str, now: int) -> Heartbeat:
        """Makes this a worker's connection, and returns its heartbeat."""

    def evict_frozen(self) -> None:
        """Ends the transactions of workers whose heartbeat has stopped, where that can be done, to free their locks."""

    def is_settled(self) -> bool:
        """Returns False just after an outage, when other workers may not have connected again yet."""
        return True

    def copy_to(self, other: Connection, check: Callable[[], None]) -> bool:
        """Copies the whole database, if there is a faster way than row by row. Returns True if it did."""
        return False

    @abstractmethod
    def close(self) -> None: ...
