"""A connection to PostgreSQL. Round trips are the cost there, so writes wait, and go with the next query.

Behind a pooler each transaction may get another process of the server, which other clients use in between. So there
nothing is left on the session: every statement is in a transaction, and every transaction makes its own settings.
"""

from __future__ import annotations

import itertools
import math
import secrets
import select
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.pq import ExecStatus, TransactionStatus

from treadle.errors import RunFailure, TreadleError
from treadle.store.backends.base import LEASE, Backend, Connection, Heartbeat, Mode, NewStart, OnRows, Row
from treadle.store.backends.dialect import Fixed
from treadle.store.backends.drivers import numbered
from treadle.store.backends.errors import SPOILT, Busy, Conflict, Disconnected, Rejected, StoreError
from treadle.store.backends.postgres import eviction, opening
from treadle.store.backends.postgres.changes import ChangeCounter
from treadle.store.backends.postgres.heartbeat import ServerHeartbeat
from treadle.store.backends.postgres.lock_waits import LockWaits
from treadle.store.backends.postgres.locks import STARTS, app_lock
from treadle.store.backends.postgres.pipeline import Pipeline, Statement
from treadle.store.backends.postgres.renewal import Renewal
from treadle.store.backends.postgres.scope import SCOPE
from treadle.store.backends.postgres.settings import fixed_settings, reset_query, settings_query, startup_options
from treadle.store.backends.postgres.url import SCHEMA_BY_ROLE, asks_for_another_path
from treadle.store.backends.standby import Standby, waiting_for_promotion
from treadle.store.table import Write

if TYPE_CHECKING:
    from treadle.store.backends.shared_connection import SharedConnection

PAGE = 10_000
COPY_FROM = 200  # rows. COPY takes less of the processor than JSON, and round trips of its own
MOST_QUEUEING = 8  # seconds for which a sole write stands in front of other writers
FIRST_ANSWER = 10  # seconds. A pooler takes a connection at once, and then keeps it waiting for a free process

_FOR_STANDBYS = ("standby", "prefer-standby", "read-only")  # as `target_session_attrs`
_SERVER = "extract(epoch FROM pg_postmaster_start_time()), pg_is_in_recovery()"
_PLAIN_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_WRITE = f"{_PLAIN_BEGIN}; SET LOCAL idle_in_transaction_session_timeout = {{}}"
_SOLE = f"{_WRITE.format(12 * LEASE)}; SET LOCAL lock_timeout = '{{seconds}}s'"
_ALONE = f"{app_lock(sole=True)}; SET LOCAL lock_timeout = {12 * LEASE}"  # a new column waits for readers
_BEGIN = {
    Mode.READ: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    Mode.SHORT: f"{_WRITE.format(LEASE)}; {app_lock(sole=False)}",
    Mode.WORKER: f"{_WRITE.format(0)}; {app_lock(sole=False)}",
    Mode.SOLE: f"{_SOLE}; {_ALONE}",
    # In this order, since a transaction that has made a plain start may yet need the app's lock.
    Mode.RENAMING: f"{_SOLE}; SELECT pg_advisory_xact_lock({STARTS}, 0); {_ALONE}",
}
_UNLOCK = "SELECT pg_advisory_unlock_all()"  # not at a run's end, since its locks guard what it has yet to commit
_CONFLICTS = ("55P03", "40P01", "40001")  # a lock's time-out, a deadlock, a serialization failure
# The classes of error that tell of the server's state. A trigger can raise any other, so the rest is not listed.
_OF_THE_SERVER = ("25", "28", "3D", "53", "57", "58", "72", "F0", "XX")
_OF_A_SETTING = ("25006", "57014")  # read-only, and a statement's time-out


class PostgresConnection(Connection):
    worth_pushing = range(COPY_FROM * 3 // 4, COPY_FROM)

    def __init__(self, backend: Backend, url: str, name: str = "treadle") -> None:
        self._options = opening.options_of(url)
        super().__init__(backend, f"PostgreSQL database `{self._options.get('dbname', '')}`")
        self._url, self._name = url, name
        self.is_pooled = False  # it goes through a pooler, so each transaction may get another process of the server
        self._has_tables, self._scope, self._is_workers = False, 0, False
        self._has_begun = False  # a transaction of the caller's
        self._is_pinned = False  # to one process behind the pooler, by a transaction that is open between the caller's
        self._settled_at = 0.0  # by time.monotonic
        self._changes = ChangeCounter(self.query)
        self._cursors, self._waits, self._renewal = itertools.count(), LockWaits(), Renewal()
        self._process: Row | None = None  # its process on the server, and when that began
        # Of a deferred statement. Those after it were dropped, so no savepoint can be trusted until the rollback.
        self._refusal: StoreError | None = None
        self._connect()

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        if self.shared:
            self.shared.suspend()
            self._take_back()
        return self.send(sql, values)

    def send(self, sql: str, values: Sequence[Any]) -> list[Row]:
        if self._refusal:
            raise self._refusal
        if self.is_pooled and not self._has_begun:
            return self._send_alone(sql, values)
        # A pipeline takes only single statements.
        if isinstance(sql, Fixed) or (self._pipeline.waiting and (values or ";" not in sql)):
            rows: list[Row] = []
            self._add(sql, values, rows.extend)
            self._send_pipeline(asked=self._pipeline.waiting[-1])
            return rows
        self.send_deferred()
        try:
            self._cursor.execute(numbered(sql), values or None)
            while self._cursor.nextset():  # of several statements, the last one's rows
                pass
            return self._cursor.fetchall() if self._cursor.rownumber is not None else []
        except psycopg.Error as error:
            raise self._explain(error) from error

    def defer(self, sql: str, values: Sequence[Any] = (), then: OnRows | None = None) -> None:
        if self.shared and self.shared.state.is_used:  # the run's own statements would overtake it
            super().defer(sql, values, then)
        else:
            self._take_back()
            self._add(sql, values, then)
            if self._pipeline.is_full:
                self._send_pipeline()

    def send_deferred(self) -> None:
        if self._pipeline.waiting:
            self._send_pipeline()

    def savepoint(self, number: int) -> None:
        if not self._renewal.take(number):
            super().savepoint(number)

    def release(self, number: int) -> None:
        if not self._renewal.release(number):
            super().release(number)

    def push(self) -> None:
        if self._pipeline.waiting:
            try:
                self._pipeline.push()
            except psycopg.Error as error:
                raise self._explain(error) from error

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        self.defer(f"SET LOCAL statement_timeout = {math.ceil(seconds * 1000)}")
        yield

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
        # A worker has its calls to look after, so it does its own waiting.
        return waiting_for_promotion(lambda: self._begin_on_primary(mode, wait, first), 0 if self._is_workers else wait)

    def _begin_on_primary(self, mode: Mode, wait: float, first: str) -> list[Row]:
        until, may_be_stale, seconds = time.monotonic() + wait, True, 1
        while True:
            try:
                self.reconnect()
                if mode.is_sole:
                    self._outwait_writers(until)
                self._begin(*_BEGIN[mode].format(seconds=seconds).split("; "))
                return self.query(first)
            except Disconnected as error:
                if isinstance(error, Standby) or not may_be_stale:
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
        self._take_back()
        was_shared, self._waits.millis = self.shared and self.shared.state.own, 0
        try:
            if wrote:
                self.defer(f"NOTIFY treadle_{self._scope}")
            if self._refusal:
                raise self._refusal
            if self._is_pinned or was_shared:
                self._add("SET CONSTRAINTS ALL IMMEDIATE", (), None)  # a commit that failed would skip what follows it
                self._defer_commit()
                if was_shared:
                    self._add(_UNLOCK, (), None)
                    if self.is_pooled:
                        self._add(reset_query(self._version), (), None)
                self.send_deferred()
            else:
                self.execute("COMMIT")
        except Disconnected:
            raise self._in_doubt() from None
        self._has_begun = False

    def add_start(self, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart) -> Row | None:
        # A connection that has died while idle is readable. Finding that out by writing would leave the write in doubt.
        if self.raw.closed or self._input.poll(0):
            return None
        sql, values = self.backend.start_statement(app, revision, clock, start)
        try:
            return next(iter(self.query(Fixed(sql), values)), None)
        except (Conflict, Standby):
            return None
        except Disconnected:
            raise self._in_doubt() from None

    def roll_back(self) -> None:
        self._pipeline.clear()
        self._refusal, self._has_begun, self._renewal = None, False, Renewal()
        self._waits.millis, self._waits.is_in_force = 0, False
        if not self.raw.closed and self.raw.info.transaction_status is not TransactionStatus.IDLE:
            try:  # in one message, so that a pooler gives all of it to the same process
                left = "; DEALLOCATE ALL" if self.shared and self.shared.state.is_used else ""
                left += f"; {_UNLOCK}" if self.shared and self.shared.state.own else ""
                pin = f"; {_PLAIN_BEGIN}; {self._settings()}" if self._is_pinned else ""
                self.raw.execute(f"ROLLBACK{left}{pin}")
            except psycopg.Error:
                self.raw.close()  # which rolls back too
        if self.shared:
            self.shared.end_transaction()

    def keep_session(self) -> None:
        self._is_pinned = self.is_pooled

    def changes_by_others(self) -> int:
        with suppress(psycopg.Error, StoreError):  # the next transaction finds out, and says so
            if self.is_pooled:
                self._changes.poll()
            else:
                self._changes.listen(f"treadle_{self._scope}")
            self._changes.receive(self.raw)
        return self._changes.count

    def change_socket(self) -> int | None:
        return None if self.raw.closed else self.raw.fileno()

    def evict_frozen(self) -> None:
        self._has_tables = self._has_tables or bool(self.query(self.dialect.has_table, ["treadle_worker"]))
        if self._has_tables:
            eviction.end_frozen(self, self._scope, self._name, LEASE)

    def start_heartbeat(self, worker: str, host: str, now: int) -> Heartbeat:
        name = "treadle" if self.is_pooled else f"treadle heartbeat {worker}"
        heartbeat = ServerHeartbeat(PostgresConnection(self.backend, self._url, name), worker, host, now)
        heartbeat.beat(now)
        self._name, self._is_workers, self.shared = eviction.worker_name(self._scope, worker), True, None
        self.execute(self._settings())
        self._make_settings_defaults()
        return heartbeat

    def is_settled(self) -> bool:
        self.reconnect()
        return time.monotonic() >= self._settled_at

    def reconnect(self) -> None:
        """Connects again if the connection is closed."""
        if self.raw.closed:
            self._connect()
            self._note_outage()
            if self._is_workers:
                self._make_settings_defaults()

    def begin_run(self, patience: int) -> None:
        """Sends the deferred statements, and leaves the run's lock time-out in force, in milliseconds."""
        before, self._waits.millis = self._waits.millis, patience
        if not before:  # the transaction's first run, which must find the session as the later ones do
            self._add("DEALLOCATE ALL", (), None)
        if self._pipeline.waiting or patience != before or not self._waits.is_in_force:
            try:
                self._send_pipeline()
            finally:
                self._pipeline.forget_prepared()

    def end_run(self, script: str) -> None:
        """Runs the statements that end a run. It goes round psycopg, which takes long over their many results."""
        if self._pipeline.waiting:
            self._send_pipeline()
        # The renewal is last: after an error behind it, a rollback to the savepoint would keep the run's writes.
        statements = f"{script}; {self._waits.statement}; {self._renewal.renew()}"
        try:
            if (result := self.raw.pgconn.exec_(statements.encode())).status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
        except psycopg.Error as error:
            raise self._explain(error) from error
        self._waits.is_in_force = bool(self._waits.millis)

    def share(self) -> SharedConnection:
        if self.shared is None:  # SQLAlchemy is slow to import
            from treadle.store.backends.postgres.session_state import PostgresState
            from treadle.store.backends.shared_connection import SharedConnection

            state = PostgresState(self, fixed_settings(self._version, self._name, local=self.is_pooled), self._waits)
            self.shared = SharedConnection(
                self.raw, "postgresql+psycopg://", self._ends_transaction, state, use_native_hstore=False
            )
            self._waits.watch(self.raw, self._note_error)
        return self.shared

    def close(self) -> None:
        if self._is_pinned:
            self._pipeline.clear()
            with suppress(psycopg.Error):
                self.raw.execute("ROLLBACK; DISCARD TEMP")
        self.raw.close()

    def _settings(self) -> str:
        return settings_query(self._version, self._name, local=self.is_pooled)

    def _begin(self, begin: str, *statements: str) -> None:
        """Defers the first statements of a transaction."""
        if self._is_pinned:
            self._add("COMMIT", (), None)
        self._defer_begin(begin)
        self._has_begun = True
        for statement in statements:
            self._add(Fixed(statement), (), None)

    def _defer_begin(self, begin: str = _PLAIN_BEGIN) -> None:
        self._add(begin, (), None)
        if self.is_pooled:  # which may have gone over to another server, and kept this connection
            self._add(f"{self._settings()}, {_SERVER}", (), lambda rows: self._note_server(*rows[0][-2:]))

    def _defer_commit(self) -> None:
        self._add("COMMIT", (), None)
        if self._is_pinned:
            self._defer_begin()

    def _send_alone(self, sql: str, values: Sequence[Any]) -> list[Row]:
        """Sends a statement through a pooler in a transaction of its own, in one round trip."""
        rows: list[Row] = []
        try:
            if not self._is_pinned:
                self._defer_begin()
            self._add(sql, values, rows.extend)
            asked = self._pipeline.waiting[-1]
            self._defer_commit()
            self._send_pipeline(asked)
        except TreadleError:
            self.roll_back()
            raise
        return rows

    def _note_server(self, started: object, is_standby: bool) -> None:
        if is_standby and self._options.get("target_session_attrs") not in _FOR_STANDBYS:
            self.raw.close()
            raise Standby(
                f"{self.place} is on a standby server, which takes no writes. "
                "Wait until it has been promoted, or give the primary's address in the URL."
            )
        if self.server not in (None, started):
            self._note_outage()
        self.server = started

    def _note_outage(self) -> None:
        self._settled_at = time.monotonic() + LEASE / 2000
        self._changes.count += 1  # some may have been missed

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

    def _take_back(self) -> None:
        """Lifts the runs' short lock time-out until the end of the next round trip, and drops a spare savepoint."""
        if release := self._renewal.give_up():
            self._add(release, (), None)
        if self._waits.is_in_force and self.raw.pgconn.transaction_status != TransactionStatus.INERROR:
            self._waits.is_in_force = False
            self._add("SET LOCAL lock_timeout = '1s'", (), None)

    def _add(self, sql: str, values: Sequence[Any], then: OnRows | None) -> None:
        is_shared = self.shared and (self._waits.millis or self.shared.state.is_used)  # each run's end deallocates all
        prepare = isinstance(sql, Fixed) and not (self.is_pooled or is_shared)
        try:
            self._pipeline.add(numbered(sql), values, then, prepare=prepare)
        except psycopg.Error as error:
            raise self._explain(error) from error

    def _send_pipeline(self, asked: Statement | None = None, patience: float | None = None) -> None:
        """Sends the deferred statements. Only the one `asked` for is sure to be the current run's, and can fail it."""
        if self._waits.millis:
            self._waits.is_in_force = True
            self._add(self._waits.statement, (), None)
        try:
            results = self._pipeline.send(patience)
        except psycopg.Error as error:
            raise self._explain(error) from error
        except TimeoutError:
            raise Disconnected(
                f"{self.place} took the connection, and did not answer for {patience} s. If a pooler stands before "
                "it, check that the server is up, and that the pool has a free connection."
            ) from None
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
        self._take_back()
        millis, self._waits.millis = self._waits.millis, 0
        self.send_deferred()
        self._waits.millis = millis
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
        if self._waits.millis and not isinstance(explained, Disconnected):
            return self._waits.explain(error)
        return explained if isinstance(explained, Conflict | Disconnected) else None

    def _note_error(self, error: BaseException) -> None:
        if self.shared and self.shared.is_open and self.shared.state.is_active:
            self.shared.note_error(error)

    def _connect(self) -> None:
        name = "treadle" if self._is_workers or self.is_pooled else self._name  # a pooler leaves it on its processes
        self._use(opening.connect(self._options | {"application_name": name}, self.place))

    def _make_settings_defaults(self) -> None:
        """Connects again with the settings as the session's defaults, so that no run's reset need repeat them.

        A pooler would refuse those, so only a connection that is known to be direct can be replaced.
        """
        if self.is_pooled:
            return
        [(durability,)] = self.query("SHOW synchronous_commit")
        options = f"{self.raw.info.options} {startup_options(self._version, durability)}"
        try:
            raw = opening.connect(self._options | {"application_name": self._name, "options": options}, self.place)
        except Disconnected:  # as where no connection is free. The first one works too
            return
        self.raw.close()
        self._process = None  # it has no transaction that could still commit
        self._changes.count += 1
        self._use(raw)
        self.has_settings_as_defaults = not self.is_pooled

    def _use(self, raw: psycopg.Connection[Any]) -> None:
        self.raw, self.has_settings_as_defaults = raw, False
        self._cursor, self._pipeline, self.shared = psycopg.RawCursor(self.raw), Pipeline(self.raw), None
        self._refusal, self._input = None, select.poll()
        self._has_begun = self._is_pinned = False
        self._input.register(self.raw.fileno(), select.POLLIN)
        self._version: int = self.raw.info.server_version
        self._changes.watch(self.raw)
        try:
            self._set_up(self.raw.info.backend_pid)
        except BaseException:
            self.raw.close()
            raise

    def _set_up(self, own: int) -> None:
        """Finds out what it has connected to, and makes the session's settings if the session is its own."""
        rows: list[Row] = []
        process = f"pid, extract(epoch FROM backend_start), {SCOPE}, current_setting('search_path'), {_SERVER}"
        self._add(_PLAIN_BEGIN, (), None)
        # A pooler makes up the pid that it greets a client with.
        self._add(f"{settings_query(self._version, self._name, local=False)} WHERE pg_backend_pid() = {own}", (), None)
        self._add(f"SELECT {process} FROM pg_stat_activity WHERE pid = pg_backend_pid()", (), rows.extend)
        self._add("COMMIT", (), None)
        self._send_pipeline(patience=FIRST_ANSWER)
        [(pid, began, self._scope, search_path, *server)] = rows
        if pid != own and asks_for_another_path(str(self._options.get("options", "")), search_path):
            raise StoreError(f"{self.place}: a pooler has dropped the schema that the URL names. {SCHEMA_BY_ROLE}")
        self._note_server(*server)
        was_pooled, self.is_pooled = self.is_pooled, pid != own
        # The server may not know that the last connection is gone, and could still commit what that has sent.
        if self._process and not (
            eviction.end_transaction_of(self, self._name) if was_pooled else eviction.end_process(self, self._process)
        ):
            self.is_pooled = was_pooled
            raise Disconnected(f"{self.place}: the last connection has not ended yet.")
        self._process = pid, began
        if self.is_pooled and self._name == "treadle":
            self._name = f"treadle connection {secrets.token_hex(8)}"
