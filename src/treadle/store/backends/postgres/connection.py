"""A connection to PostgreSQL. Round trips are the cost there, so writes wait, and go with the next query."""

from __future__ import annotations

import itertools
import re
import select
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.pq import ExecStatus, TransactionStatus

from treadle.errors import RunFailure, TreadleError
from treadle.store.backends.base import LEASE, Backend, Connection, Heartbeat, Mode, NewStart, OnRows, Row
from treadle.store.backends.dialect import Fixed
from treadle.store.backends.errors import SPOILT, Busy, Conflict, Disconnected, Rejected, StoreError
from treadle.store.backends.postgres.locks import NOW, app_lock
from treadle.store.backends.postgres.pipeline import Pipeline, Statement
from treadle.store.backends.postgres.scope import SCOPE
from treadle.store.backends.postgres.url import advice, read_url
from treadle.store.table import Write

if TYPE_CHECKING:
    from treadle.store.backends.shared_connection import SharedConnection

OLDEST_SERVER = 140000
PAGE = 10_000
COPY_FROM = 200  # rows. COPY takes less of the processor than JSON, and round trips of its own
MOST_QUEUEING = 8  # seconds for which a sole write stands in front of other writers

# A server that has gone silent is given up on in about a lease.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# A lock is waited for a second at a time, so that a waiter can look round for frozen workers and for a stop.
_SETTINGS = """
    SET lock_timeout = '1s'; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET idle_session_timeout = 0; SET jit = off; SET extra_float_digits = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {}"
_BEGIN = {
    Mode.READ: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    Mode.SHORT: f"{_WRITE.format(LEASE)}; {app_lock(sole=False)}",
    Mode.WORKER: f"{_WRITE.format(0)}; {app_lock(sole=False)}",
    Mode.SOLE: f"{_WRITE.format(12 * LEASE)}; SET LOCAL lock_timeout = '{{seconds}}s'; {app_lock(sole=True)}; "
    f"SET LOCAL lock_timeout = {12 * LEASE}",  # a new column waits for readers
}
_CONFLICTS = ("55P03", "40P01", "40001")  # a lock's time-out, a deadlock, a serialization failure
# The classes of error that tell of the server's state. A trigger can raise any other, so the rest is not listed.
_OF_THE_SERVER = ("25", "28", "3D", "53", "57", "58", "72", "F0", "XX")
_OF_A_SETTING = ("25006", "57014")  # read-only, and a statement's time-out


class PostgresConnection(Connection):
    def __init__(self, backend: Backend, url: str, name: str = "treadle") -> None:
        self._options = _DEFAULTS | read_url(url) | {"client_encoding": "utf8"}
        super().__init__(backend, f"PostgreSQL database `{self._options.get('dbname', '')}`")
        self._url, self._name = url, name
        self.is_pooled = False  # it goes through a pooler, so each transaction may get another process of the server
        self._has_tables, self._scope = False, 0
        self._settled_at = 0.0  # by time.monotonic
        self._listening, self._notices = False, 0
        self._cursors = itertools.count()
        self._process: Row | None = None  # its process on the server, and when that began
        # Of a deferred statement. Those after it were dropped, so no savepoint can be trusted until the rollback.
        self._refusal: StoreError | None = None
        self._connect()

    def send(self, sql: str, values: Sequence[Any]) -> list[Row]:
        if self._refusal:
            raise self._refusal
        # A pipeline takes only single statements.
        if isinstance(sql, Fixed) or (self._pipeline.waiting and (values or ";" not in sql)):
            rows: list[Row] = []
            self._add(sql, values, rows.extend)
            self._send_pipeline(asked=self._pipeline.waiting[-1])
            return rows
        self.send_deferred()
        try:
            self._cursor.execute(_numbered(sql), values or None)
            while self._cursor.nextset():  # of several statements, the last one's rows
                pass
            return self._cursor.fetchall() if self._cursor.rownumber is not None else []
        except psycopg.Error as error:
            raise self._explain(error) from error

    def defer(self, sql: str, values: Sequence[Any] = (), then: OnRows | None = None) -> None:
        if self.shared and self.shared.state.is_used:  # the run's own statements would overtake it
            super().defer(sql, values, then)
        else:
            self._add(sql, values, then)
            if self._pipeline.is_full:
                self._send_pipeline()

    def send_deferred(self) -> None:
        if self._pipeline.waiting:
            self._send_pipeline()

    def push(self) -> None:
        if self._pipeline.waiting:
            try:
                self._pipeline.push()
            except psycopg.Error as error:
                raise self._explain(error) from error

    def stream(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Row]:
        return itertools.chain.from_iterable(self.pages(sql, itertools.repeat(PAGE), values))

    def pages(self, sql: str, lengths: Iterator[int], values: Sequence[Any] = ()) -> Iterator[list[Row]]:
        name = f"treadle_{next(self._cursors)}"
        self.defer(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", values)
        for length in lengths:
            if len(page := self.query(f"FETCH {length} FROM {name}")) < length:
                break
            yield page
        self.defer(f"CLOSE {name}")
        if page:
            yield page

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if len(rows) >= COPY_FROM and isinstance(sql, Write) and not sql.key:
            self._copy(sql, rows)
        else:
            super().execute_many(sql, rows)

    def begin(self, mode: Mode, wait: float, first: str = "SELECT 1") -> list[Row]:
        until, may_be_stale, seconds = time.monotonic() + wait, True, 1
        while True:
            try:
                self.reconnect()
                if mode is Mode.SOLE:
                    self._outwait_writers(until)
                for statement in _BEGIN[mode].format(seconds=seconds).split("; "):
                    self.defer(statement)
                return self.query(first)
            except Disconnected:
                if not may_be_stale:
                    raise
                may_be_stale = False  # nothing has been done yet, so a connection that died while idle costs nothing
            except Conflict:
                self.roll_back()
                self.evict_frozen()
                seconds = min(2 * seconds, MOST_QUEUEING)
                if time.monotonic() >= until:
                    raise Busy(
                        f"{self.place}: another process has been writing for over {wait:g} s, so nothing was done. "
                        "Wait for its import, its step or its transaction to end."
                    ) from None

    def commit(self, *, wrote: bool) -> None:
        try:
            if wrote:
                self.defer(f"NOTIFY treadle_{self._scope}")
            self.execute("COMMIT")
        except Disconnected:
            raise self._in_doubt() from None

    def add_start(self, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart) -> Row | None:
        # A connection that has died while idle is readable. Finding that out by writing would leave the write in doubt.
        if self.raw.closed or self._input.poll(0):
            return None
        try:
            return next(iter(self.query(*self.backend.start_statement(app, revision, clock, start))), None)
        except Conflict:
            return None
        except Disconnected:
            raise self._in_doubt() from None

    def roll_back(self) -> None:
        self._pipeline.clear()
        self._refusal = None
        if not self.raw.closed and self.raw.info.transaction_status is not TransactionStatus.IDLE:
            try:
                self.raw.execute("ROLLBACK")
            except psycopg.Error:
                self.raw.close()  # which rolls back too
        if self.shared:
            self.shared.end_transaction()

    def changes_by_others(self) -> int:
        with suppress(psycopg.Error, StoreError):  # the next transaction finds out, and says so
            if not self._listening:
                self._listening = True
                self.execute(f"LISTEN treadle_{self._scope}")
            pgconn = self.raw.pgconn
            pgconn.consume_input()
            while notice := pgconn.notifies():
                self._notices += notice.be_pid != pgconn.backend_pid
        return self._notices

    def change_socket(self) -> int | None:
        return None if self.raw.closed else self.raw.fileno()

    def evict_frozen(self) -> None:
        self._has_tables = self._has_tables or bool(self.query(self.dialect.has_table, ["treadle_worker"]))
        if self._has_tables:
            self.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name ~ ? "
                "AND datname = current_database() AND usename = current_user AND xact_start IS NOT NULL "
                "AND pid <> pg_backend_pid() AND NOT EXISTS (SELECT 1 FROM treadle_worker "
                f"WHERE application_name = ? || id AND beat >= {NOW} - ?) "
                "AND (xact_start < clock_timestamp() - interval '1 second')",
                [f"^treadle {self._scope} [0-9]+-", f"treadle {self._scope} ", LEASE],
            )

    def start_heartbeat(self, worker: str, host: str, now: int) -> Heartbeat:
        second = PostgresConnection(self.backend, self._url, f"treadle heartbeat {worker}")
        heartbeat = ServerHeartbeat(second, worker, host, now)
        heartbeat.beat(now)
        self._name = f"treadle {self._scope} {worker}"
        self.execute("SELECT set_config('application_name', ?, false)", [self._name])
        return heartbeat

    def is_settled(self) -> bool:
        self.reconnect()
        return time.monotonic() >= self._settled_at

    def reconnect(self) -> None:
        """Connects again if the connection is closed."""
        if self.raw.closed:
            self._connect()
            self._settled_at = time.monotonic() + LEASE / 2000
            self._notices += 1  # some may have been missed

    def share(self) -> SharedConnection:
        self.send_deferred()
        if self.shared is None:  # SQLAlchemy is slow to import
            from treadle.store.backends.postgres.session_state import PostgresState
            from treadle.store.backends.shared_connection import SharedConnection

            state = PostgresState(self.send, self.raw, _SETTINGS)
            self.shared = SharedConnection(
                self.raw, "postgresql+psycopg://", self._ends_transaction, state, use_native_hstore=False
            )
        return self.shared

    def close(self) -> None:
        self.raw.close()

    def _outwait_writers(self, until: float) -> None:
        """Waits for the writers that are at work now, outside the lock's queue, where all others would wait behind it.

        An application may keep its transaction open for long. Raises Conflict when the time is up.
        """
        writers, pause = self.backend.open_writers(self), 0.002
        while writers:
            if time.monotonic() >= until:
                raise Conflict(f"{self.place}: another transaction is still open.")
            time.sleep(pause)
            if (pause := min(2 * pause, 0.1)) == 0.1:
                self.evict_frozen()
            writers &= self.backend.open_writers(self)

    def _add(self, sql: str, values: Sequence[Any], then: OnRows | None) -> None:
        # A function that has had the connection may have changed what names mean, and its end deallocates all.
        prepare = isinstance(sql, Fixed) and not (self.is_pooled or self.shared)
        try:
            self._pipeline.add(_numbered(sql), values, then, prepare=prepare)
        except psycopg.Error as error:
            raise self._explain(error) from error

    def _send_pipeline(self, asked: Statement | None = None) -> None:
        """Sends the deferred statements. Only the one `asked` for is sure to be the current run's, and can fail it."""
        try:
            results = self._pipeline.send()
        except psycopg.Error as error:
            raise self._explain(error) from error
        for statement, result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                explained = self._explain(psycopg.errors.error_from_result(result))
                if statement is asked:
                    raise explained
                self._refusal = explained if isinstance(explained, StoreError) else Rejected(self.place, str(explained))
                raise self._refusal
            if statement.then:
                statement.then(self._pipeline.rows(result))

    def _copy(self, sql: Write, rows: Sequence[Sequence[Any]]) -> None:
        if self.shared:
            self.shared.suspend()
        self.send_deferred()
        try:
            with self._cursor.copy(f"COPY {sql.table} ({', '.join(sql.columns)}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:
            raise self._explain(error) from error

    def _in_doubt(self) -> Disconnected:
        return Disconnected(
            f"{self.place}: the connection broke during the commit, so this may or may not have been done. "
            "Look before you repeat it."
        )

    def _explain(self, error: psycopg.Error) -> TreadleError:
        code, text = error.sqlstate or "", " ".join((error.diag.message_primary or str(error)).split())
        if self.raw.closed or code.startswith(("08", "57P")):
            self.raw.close()
            return Disconnected(f"{self.place}: the connection broke ({text}). Nothing of this transaction was kept.")
        if code in _CONFLICTS:
            return Conflict(f"{self.place}: {text}.")
        if code == "25P02" and self.shared and self.shared.is_open:  # a function went on after a failed statement
            return RunFailure(SPOILT)
        if code == "22003" and not error.diag.context:  # with one, it comes from a trigger
            return RunFailure("The result is too large for a number.")
        if not code.startswith(_OF_THE_SERVER) or (code in _OF_A_SETTING and self.shared and self.shared.state.is_used):
            return Rejected(self.place, text)
        fix = "Free some space and go on: all that was committed is whole." if code == "53100" else "Nothing was kept."
        return StoreError(f"{self.place}: {text}. {fix}")

    def _ends_transaction(self, error: BaseException) -> StoreError | None:
        """Returns the error of a user's statement as the store's, unless it is the run's to deal with."""
        explained = self._explain(error) if isinstance(error, psycopg.Error) else None
        return explained if isinstance(explained, Conflict | Disconnected) else None

    def _connect(self) -> None:
        try:
            options: dict[str, Any] = self._options | {"application_name": self._name}
            self.raw = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        except psycopg.Error as error:
            text = " ".join(str(error).split()).rstrip(".")
            raise Disconnected(f"{self.place} cannot be reached: {text}. {advice(text, options)}") from None
        self._cursor, self._pipeline, self.shared = psycopg.RawCursor(self.raw), Pipeline(self.raw), None
        self._refusal, self._input = None, select.poll()
        self._input.register(self.raw.fileno(), select.POLLIN)
        info = self.raw.info
        if info.server_version < OLDEST_SERVER or info.parameter_status("server_encoding") != "UTF8":
            self.raw.close()
            raise StoreError(f"{self.place}: Treadle needs PostgreSQL 14 or later, and a database in UTF8.")
        own = info.backend_pid

        def count(notice: psycopg.Notify) -> None:
            self._notices += notice.pid != own

        self.raw.add_notify_handler(count)
        listen = f"LISTEN treadle_{self._scope};" if self._listening else ""
        process = f"SELECT pid, backend_start, {SCOPE} FROM pg_stat_activity WHERE pid = pg_backend_pid()"
        [(pid, began, self._scope)] = self.query(f"{listen}{_SETTINGS}; {process}")
        self.is_pooled = pid != own  # a pooler makes up the pid that it greets a client with
        self._end_former_process()
        self._process = pid, began

    def _end_former_process(self) -> None:
        """Ends the last connection on the server, which may not know that it is gone, and could still commit."""
        former = "FROM pg_stat_activity WHERE pid = ? AND backend_start = ?"
        if self._process:
            self.execute(f"SELECT pg_terminate_backend(pid, 2000) {former}", self._process)
            if self.query(f"SELECT 1 {former}", self._process):
                self.raw.close()
                raise Disconnected(f"{self.place}: the last connection has not ended yet.")


class ServerHeartbeat(Heartbeat):
    """A heartbeat on a connection of its own, under a name that others can see for as long as it lasts."""

    def __init__(self, connection: PostgresConnection, worker: str, host: str, now: int) -> None:
        self.worker, self._row = worker, (worker, host, now)
        self._connection, self._lock = connection, threading.Lock()
        self._stopped = False

    def beat(self, now: int) -> None:
        with self._lock:
            for _ in range(0 if self._stopped else 2):  # the first try may only find that the connection has died
                with suppress(StoreError):
                    self._connection.reconnect()
                    self._connection.execute(
                        f"INSERT INTO treadle_worker (id, host, started, seen, beat) VALUES (?, ?, ?, ?, {NOW}) "
                        "ON CONFLICT (id) DO UPDATE SET seen = excluded.seen, beat = excluded.beat",
                        (*self._row, now),
                    )
                    return

    def stop(self) -> None:
        with self._lock:
            self._stopped = True

    def close(self) -> None:
        self.stop()
        self._connection.close()


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
