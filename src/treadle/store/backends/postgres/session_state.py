"""The parameters, role and deferred constraints that a function sets on the run's connection."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from psycopg.pq import TransactionStatus
from psycopg.sql import Literal

from treadle.store.backends.base import OnRows, Row
from treadle.store.backends.errors import Conflict, Rejected
from treadle.store.backends.postgres.lock_waits import LockWaits
from treadle.store.backends.shared_connection import SessionState, Settings

_USER = ("session_authorization", "role")
# Those that bear on the store's statements, beginning with the user.
_PARAMETERS = """
    session_authorization role search_path application_name client_encoding standard_conforming_strings TimeZone
    DateStyle IntervalStyle extra_float_digits array_nulls transform_null_equals row_security session_replication_role
    statement_timeout lock_timeout idle_in_transaction_session_timeout synchronous_commit
""".split()  # noqa: SIM905
# The time-outs, and an application's own parameters such as `app.tenant`, of which the server has no list.
_SETS = re.compile(
    r"""\bSET(?:\s+(?:LOCAL\s+|SESSION\s+)?"?|_config\s*\(\s*')(\w+\.[\w.]+|(?:lock|statement)_timeout\b)""", re.I
)
_CHECKED_AT_ONCE = """
    SELECT 'SET CONSTRAINTS ' || string_agg(format('%s.%I', connamespace::regnamespace, conname), ', ') || ' IMMEDIATE'
    FROM pg_constraint WHERE condeferrable AND NOT condeferred AND has_schema_privilege(connamespace, 'USAGE')
    AND NOT pg_is_other_temp_schema(connamespace)
"""
_OF_A_POOLER = ("role", "search_path")  # it may have set them for the session, and does not set them again


class _Connection(Protocol):
    raw: Any
    is_pooled: bool
    has_settings_as_defaults: bool

    def send(self, sql: str, values: Sequence[Any]) -> list[Row]: ...
    def defer(self, sql: str, values: Sequence[Any], then: OnRows) -> None: ...
    def begin_run(self, patience: int) -> None: ...
    def end_run(self, script: str) -> None: ...


class PostgresState(SessionState):
    def __init__(self, connection: _Connection, settings: Mapping[str, str], waits: LockWaits) -> None:
        super().__init__(connection.send)
        self._connection, self._raw, self._waits = connection, connection.raw, waits
        self._settings = settings  # the store's fixed ones
        self._reset = ""

    def begin(self, patience: int) -> None:
        if self.is_used:  # the run has its time-out, and may have changed it
            return
        if not self.own:
            self._connection.defer(f"{_reading(_PARAMETERS)}, ({_CHECKED_AT_ONCE})", (), self._note_own)
        self._connection.begin_run(patience)
        if patience:
            self.own["lock_timeout"] = f"{patience}ms"
        self.is_used = True

    def note_statement(self, statement: str) -> None:
        set_by_run = self._waits.set_by_run
        if "lock_timeout" in set_by_run and self.read().get("lock_timeout") == f"{self._waits.millis}ms":
            set_by_run.remove("lock_timeout")  # it has put that back
        for name in _SETS.findall(statement):
            if "." not in name:
                set_by_run.add(name.lower())
            elif name not in self.own and not self.has_failed():
                self.own[name] = self._current([name])[name]

    def has_failed(self) -> bool:
        return bool(self._raw.pgconn.transaction_status == TransactionStatus.INERROR)

    def end_transaction(self) -> None:
        self.is_used, self.is_active, self.own, self.set_aside = False, False, {}, {}
        self._waits.set_by_run.clear()

    def _note_own(self, rows: list[Row]) -> None:
        [(*values, constraints)] = rows
        self.own = _by_name(_PARAMETERS, values)
        found = {name: Literal(self.own[name]).as_string() for name in _OF_A_POOLER if self._connection.is_pooled}
        again = "".join(
            f"SELECT set_config('{name}', {value}, false) WHERE current_setting('{name}') <> {value}; "
            for name, value in found.items()
        )
        # These cost the server less than a query that calls `set_config`.
        command = "SET LOCAL" if self._connection.is_pooled else "SET"
        settings = {**self._settings, "synchronous_commit": self.own["synchronous_commit"]}
        lost = {} if self._connection.has_settings_as_defaults else settings  # by RESET ALL
        sets = "".join(f"{command} {name} = '{value}'; " for name, value in lost.items())
        # No command restores the declared modes of constraints, so all are deferred and the exceptions are named.
        idle = self.own["idle_in_transaction_session_timeout"]
        sets += "" if idle == "0" else f"SET LOCAL idle_in_transaction_session_timeout = '{idle}'; "
        self._reset = (
            "SET CONSTRAINTS ALL IMMEDIATE; RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; CLOSE ALL; "
            f"DISCARD TEMP; DEALLOCATE ALL; {sets}{again}SET CONSTRAINTS ALL DEFERRED; {constraints or ''}"
        )

    def read(self) -> Settings:
        # After a failure only a rollback can follow, to a savepoint that was made under the store's settings.
        return {} if self.has_failed() else self._current(list(self.own))

    def _current(self, names: Sequence[str]) -> dict[str, Any]:
        return _by_name(names, self.execute(_reading(names), ())[0])

    def write(self, settings: Settings) -> None:
        # The store's user has the most rights, so it comes first and the run's last.
        names = sorted(settings, key=lambda name: self.is_active and name in _USER)
        calls = ", ".join(f"set_config('{name}', ?, true)" for name in names)
        self.execute(f"SELECT {calls}", [settings[name] for name in names])

    def clear(self) -> None:
        """Checks deferred constraints under the run's settings, as its own commit would, and then resets."""
        self.resume()
        self._waits.sent = time.monotonic()
        try:
            self._connection.end_run(self._reset)
        except (Conflict, Rejected) as error:
            if blocked := self._waits.explain(error.__cause__):
                raise blocked from error
            if isinstance(error, Conflict):  # by a time-out of the function's own
                raise Rejected("PostgreSQL", str(error.__cause__).partition("\n")[0]) from error
            raise
        self._waits.set_by_run.clear()


def _reading(names: Sequence[str]) -> str:
    return "SELECT " + ", ".join(f"current_setting('{name}', true)" for name in names)


def _by_name(names: Sequence[str], values: Sequence[str | None]) -> dict[str, Any]:
    return {name: value or "" for name, value in zip(names, values, strict=True)}
