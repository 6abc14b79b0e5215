"""A connection to an SQLite file, and the way that processes take turns at its write lock.

SQLite's lock has no queue, so a busy worker, which takes it again within microseconds, would starve every other writer.
The writer lock, on a side file, makes one: a writer holds it until it has SQLite's own lock, and nobody tries for that
without passing it. Workers hold it only after a wait, so that they take turns less often.

An application's own writers do not pass that lock, so they need gaps to get in by. In a file that it shares, all
workers rest after each one's commit. The side file holds the time until which they do.

SQLite up to 3.51.2 can lose a commit that is made while a checkpoint starts (sqlite.org/wal.html#walresetbug). So its
automatic checkpoints are off, and a writer makes them while it holds the write lock.
"""

from __future__ import annotations

import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, compress, cycle
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treadle.store.backends.base import Backend, Connection, Heartbeat, Mode, NewStart, OpenFile, Row
from treadle.store.backends.errors import Busy, Rejected, StoreError
from treadle.store.backends.sqlite.heartbeat import FileHeartbeat, workers_folder
from treadle.store.backends.sqlite.notifier import Notifier
from treadle.store.backends.sqlite.starts import StartStatement
from treadle.store.table import Write

if TYPE_CHECKING:
    from treadle.store.backends.shared_connection import SharedConnection

OLDEST_SQLITE = (3, 35, 5)  # 3.35.0 added RETURNING and DROP COLUMN, which could corrupt a file until this one
CHECKPOINT_PAGES = 1000  # in the write-ahead log, as is SQLite's default
LOOK_AROUND = 16  # once in so many starts, for a long log or a writer that waits
EXTEND_AFTER = 128  # starts, whose appends to the log have by then cost as much as extending it does
RETRY = 0.0005  # seconds between tries for a lock
WORKER_PATIENCE = 0.03
WRITER_LOCK_PATIENCE = 0.1  # the writer lock only orders writers, so a frozen holder may be passed
LONGEST_REST = 0.1
BUSY_MILLIS = 10_000
MOST_ROWS, MOST_VALUES = 64, 4096  # in one statement

_REJECTIONS = (
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_TOOBIG,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_LOCKED,
)
_LITERALS = {None: "NULL", False: "0"}
_ADD_START = StartStatement(around_run="noted")  # RETURNING would add a twentieth to a start


class _Noted:
    """The last value that a statement has passed through the SQL function `noted`."""

    value: Any = None

    def note(self, value: Any) -> Any:
        self.value = value
        return value


class SqliteConnection(Connection):
    def __init__(
        self, backend: Backend, path: Path, *, durable: bool, shared_file: bool, open_file: OpenFile | None = None
    ) -> None:
        super().__init__(backend, str(path))
        _check_version()
        path = Path(os.path.realpath(path))  # the side files must be the same by whichever link it is reached
        self.path, self._wal = path, f"{path}-wal"
        self._durable = durable
        self._checkpointer: sqlite3.Connection | None = None
        self._shared_file = shared_file
        self._notifier = Notifier(workers_folder(path))
        self._began: float | None = None  # of a transaction after which workers rest
        self._busy_timeout, self._starts, self._noted = BUSY_MILLIS, 0, _Noted()
        try:
            if not path.parent.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not shared_file:
                    (path.parent / ".gitignore").write_text("*\n")
            writer_lock = Path(f"{path}-gate")
            _check_name(path, writer_lock)
            self._writer_lock = os.fdopen(os.open(writer_lock, os.O_RDWR | os.O_CREAT, 0o666), "r+b")
        except OSError as error:
            raise StoreError(f"{path}: {error.strerror}. Treadle needs to write in that folder.") from None
        with self._explained():
            self.raw = self._connect(open_file)
            if self.raw.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
                # Two processes that change the mode at once fail without waiting.
                fcntl.flock(self._writer_lock, fcntl.LOCK_EX)
                self.raw.execute("PRAGMA journal_mode = WAL")
                fcntl.flock(self._writer_lock, fcntl.LOCK_UN)
            self.raw.execute("PRAGMA cache_size = -12288")  # KiB. More costs each connection memory, and gains no speed
            # The log is cut to this size when it starts over, so a longer file is one that needs a checkpoint.
            self._wal_limit: int = CHECKPOINT_PAGES * self.raw.execute("PRAGMA page_size").fetchone()[0]
            self.raw.execute(f"PRAGMA journal_size_limit = {self._wal_limit}")
            add_functions(self.raw)
            self.raw.create_function("noted", 1, self._noted.note)
            self.raw.execute("PRAGMA analysis_limit = 1000")

    def send(self, sql: str, values: Sequence[Any]) -> list[Row]:
        try:
            return self.raw.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        end = time.monotonic() + seconds
        self.raw.set_progress_handler(lambda: time.monotonic() > end, 10_000)  # instructions between looks
        try:
            yield
        finally:
            self.raw.set_progress_handler(None, 0)

    def stream(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Row]:
        if self.shared:
            self.shared.suspend()
        with self._explained():
            yield from self.raw.execute(sql, values)

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if self.shared:
            self.shared.suspend()
        with self._explained():
            if isinstance(sql, Write) and sql.on_conflict is not None and len(rows) >= 4:
                self._insert_together(sql, rows)
            else:
                self.raw.executemany(sql, rows)

    def begin(self, mode: Mode, wait: float, first: str = "SELECT 1") -> list[Row]:
        if mode is Mode.READ:
            self._set_busy_timeout(BUSY_MILLIS)
            self.execute("BEGIN")
            return self.query(first)
        while mode is Mode.WORKER and self._rest_left():  # which may yet be cut short
            time.sleep(RETRY)
        self._lock(wait, worker=mode is Mode.WORKER)
        if self._checkpoint():
            self.roll_back()  # only a transaction that begins after a checkpoint starts the log over
            self._lock(wait, worker=False)
        self._began = time.monotonic() if self._shared_file and mode is Mode.WORKER else None
        return self.query(first)

    def commit(self, *, wrote: bool) -> None:
        began, self._began = self._began, None
        if began is not None:  # or a worker that waits would get in before the rest has been set
            self._rest(LONGEST_REST)
        self.execute("COMMIT")
        if began is not None:
            self._rest(min((time.monotonic() - began) / 4, LONGEST_REST))
        if wrote:
            self._notifier.notify()

    def add_start(self, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart) -> Row | None:
        if self._starts % LOOK_AROUND == 0 and (self._is_log_long() or self._has_waiter()):
            return None
        self._starts += 1
        if self._busy_timeout:
            self._set_busy_timeout(0)
        if self.shared:
            self.shared.suspend()
        if self._starts == EXTEND_AFTER:
            self._extend_log()
        try:
            sql, values = _ADD_START.of(app, revision, clock, start)
            cursor = self.raw.execute(sql, values)
        except sqlite3.Error as error:
            if isinstance(explained := self._explain(error), Busy):
                return None
            raise explained from error
        if not cursor.rowcount:
            return None
        self._notifier.notify()
        return cursor.lastrowid, self._noted.value

    def may_keep_others_waiting(self) -> bool:
        return self._shared_file or self._has_waiter()

    def share(self) -> SharedConnection:
        if self.shared is None:  # SQLAlchemy is slow to import
            from treadle.store.backends.shared_connection import SharedConnection
            from treadle.store.backends.sqlite.session_state import SqliteState

            state = SqliteState(self.send, self.raw)
            self.shared = SharedConnection(self.raw, "sqlite://", self._ends_transaction, state)
        return self.shared

    def roll_back(self) -> None:
        if self.raw.in_transaction:  # a full disk ends the transaction by itself
            self.execute("ROLLBACK")
        if self.shared:
            self.shared.end_transaction()

    def changes_by_others(self) -> int:
        self._notifier.drain()
        self._set_busy_timeout(BUSY_MILLIS)
        return int(self.query("PRAGMA data_version")[0][0])

    def change_socket(self) -> int | None:
        return None if self._shared_file else self._notifier.listen()  # an application's own commits notify nobody

    def start_heartbeat(self, worker: str, host: str, now: int) -> Heartbeat:
        return FileHeartbeat(workers_folder(self.path), worker, now)

    def copy_to(self, other: Connection, check: Callable[[], None]) -> bool:
        if not isinstance(other, SqliteConnection):
            return False
        with self._explained():
            other.raw.execute("PRAGMA journal_mode = MEMORY")  # with a log, it could not take 0.1.0's size of page
            self.raw.backup(other.raw, pages=4096, progress=lambda *_: check())  # 50 times as fast as by the row
            other.raw.execute("PRAGMA journal_mode = WAL")
        return True

    def close(self) -> None:
        if self._checkpointer:
            self._checkpointer.close()
        self.raw.close()
        self._writer_lock.close()
        self._notifier.close()

    def _connect(self, open_file: OpenFile | None = None) -> sqlite3.Connection:
        raw: sqlite3.Connection = (open_file or _open_file)(self.path)
        raw.execute(f"PRAGMA busy_timeout = {BUSY_MILLIS}")
        raw.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
        raw.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync leaves the data in the drive's cache
        raw.execute("PRAGMA wal_autocheckpoint = 0")
        return raw

    def _is_log_long(self) -> bool:
        try:
            return os.stat(self._wal).st_size > self._wal_limit  # noqa: PTH116 (a Path takes twice as long)
        except OSError:
            return False

    def _extend_log(self) -> None:
        """Fills the log to its limit with zeros, which SQLite takes for unused space, unless another is writing.

        A commit that makes the file longer must sync the file's size too, and takes nearly twice as long.
        """
        with suppress(Busy, OSError):
            self.execute("BEGIN IMMEDIATE")
            try:
                with open(self._wal, "ab") as log:  # noqa: PTH123
                    log.write(bytes(max(0, self._wal_limit - log.tell())))
            finally:
                self.execute("ROLLBACK")

    def _checkpoint(self) -> bool:
        """Copies a long log into the file, and returns whether all of it was copied. Needs the write lock."""
        with suppress(sqlite3.Error):  # as on a full disk, where the log keeps all that was committed
            if self._is_log_long():
                self._checkpointer = self._checkpointer or self._connect()  # one in a transaction cannot make it
                [(busy, pages, copied)] = self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)")
                return not busy and pages == copied
        return False

    def _insert_together(self, sql: Write, rows: Sequence[Sequence[Any]]) -> None:
        """Inserts many rows in each statement, which saves 13% of a list's instructions.

        A third of that comes from writing None and False into the SQL, since the driver is slow to bind them.
        """
        cells = tuple(
            _LITERALS[first]
            if (first is None or first is False) and set(map(itemgetter(place), rows)) == {first}
            else "?"
            for place, first in enumerate(rows[0])
        )
        values = list(compress(chain.from_iterable(rows), cycle([cell == "?" for cell in cells])))
        width = cells.count("?")
        most, sent = max(1, min(MOST_ROWS, MOST_VALUES // width)), 0
        while left := min(len(rows) - sent, most):
            count = 1 << (left.bit_length() - 1)  # few sizes, so that the statements stay prepared
            self.raw.execute(_of_rows(sql, cells, count), values[sent * width : (sent + count) * width])
            sent += count

    def _ends_transaction(self, error: BaseException) -> StoreError | None:
        return self._explain(error) if isinstance(error, sqlite3.Error) and not self.raw.in_transaction else None

    def _lock(self, wait: float, *, worker: bool) -> None:
        began = time.monotonic()
        self._set_busy_timeout(0)
        try:
            while True:
                waited = time.monotonic() - began
                if (self._take_writer_lock() or waited > WRITER_LOCK_PATIENCE) and not (worker and self._rest_left()):
                    with suppress(Busy):
                        self.execute("BEGIN IMMEDIATE")
                        return
                if waited > wait:
                    raise Busy(
                        f"{self.path}: another process has been writing for over {wait:g} s, so nothing was done. "
                        "Wait for its import or step to end, or end it if it is frozen."
                    )
                if worker and waited < WORKER_PATIENCE:
                    fcntl.flock(self._writer_lock, fcntl.LOCK_UN)
                time.sleep(RETRY if waited < WRITER_LOCK_PATIENCE else 10 * RETRY)
        finally:
            fcntl.flock(self._writer_lock, fcntl.LOCK_UN)
            self._set_busy_timeout(BUSY_MILLIS)

    def _rest(self, seconds: float) -> None:
        with suppress(OSError):  # as on a full disk, which the commit reports
            os.pwrite(self._writer_lock.fileno(), (time.monotonic_ns() + int(seconds * 1e9)).to_bytes(8), 0)

    def _rest_left(self) -> float:
        if not self._shared_file:
            return 0
        left = (int.from_bytes(os.pread(self._writer_lock.fileno(), 8, 0)) - time.monotonic_ns()) / 1e9
        return left if 0 < left <= LONGEST_REST else 0  # a later time is from before the machine was started

    def _set_busy_timeout(self, millis: int) -> None:
        if millis != self._busy_timeout:
            self.execute(f"PRAGMA busy_timeout = {millis}")
            self._busy_timeout = millis

    def _has_waiter(self) -> bool:
        if is_free := self._take_writer_lock():
            fcntl.flock(self._writer_lock, fcntl.LOCK_UN)
        return not is_free

    def _take_writer_lock(self) -> bool:
        """Returns whether it has the lock, which it may have had already."""
        try:
            fcntl.flock(self._writer_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return Busy(f"{self.path}: another process has it locked. Try again.")
        if code in _REJECTIONS:
            return Rejected(self.place, str(error))
        fix = {
            sqlite3.SQLITE_FULL: "Free some space and go on: all that was committed is whole.",
            sqlite3.SQLITE_IOERR: "Check the disk and its free space: all that was committed is whole.",
            sqlite3.SQLITE_NOTADB: "Put back a copy of the file, or move it away to start empty.",
            sqlite3.SQLITE_CORRUPT: "Put back a copy of the file.",
            sqlite3.SQLITE_READONLY: "Run Treadle as the user who owns the file.",
            sqlite3.SQLITE_CANTOPEN: "Run Treadle as the user who owns the file.",
        }.get(code, "Nothing of this transaction was kept.")
        return StoreError(f"{self.path}: {error}. {fix}")


def add_functions(raw: sqlite3.Connection) -> None:
    with suppress(sqlite3.OperationalError):  # it has them already, and they cannot be replaced while a result is open
        raw.create_function("exact_number", 1, float, deterministic=True)
        raw.create_function("regexp", 2, _matches, deterministic=True)


def _open_file(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False, cached_statements=512)


def _check_version() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Treadle needs {'.'.join(map(str, OLDEST_SQLITE))} "
            "or later. Use a Python with a newer SQLite, or use PostgreSQL by setting TREADLE_DATABASE_URL."
        )


def _check_name(path: Path, writer_lock: Path) -> None:
    """Refuses a hard link to a database: SQLite keeps a log for each name, so using two would corrupt the file.

    The writer lock holds the name that is in use, so that a backup made of hard links does not lock Treadle out.
    """
    name, known = bytes(path), writer_lock.read_bytes() if writer_lock.exists() else None
    if known not in (b"", name) and path.is_file() and path.stat().st_nlink > 1:
        raise StoreError(
            f"{path} is a hard link to a file with another name, and SQLite would corrupt it. "
            "Use the name that Treadle has used so far, a symbolic link to that, or a copy."
        )
    if known != name:
        with suppress(OSError):  # a full disk must not keep readers out
            writer_lock.write_bytes(name)


def _matches(pattern: str | None, text: object) -> bool | None:
    return None if pattern is None or text is None else re.search(pattern, str(text)) is not None


@lru_cache(maxsize=256)
def _of_rows(sql: Write, cells: tuple[str, ...], count: int) -> str:
    row = f"({', '.join(cells)})"
    return f"INSERT INTO {sql.table} ({', '.join(sql.columns)}) VALUES {', '.join([row] * count)}{sql.on_conflict}"
