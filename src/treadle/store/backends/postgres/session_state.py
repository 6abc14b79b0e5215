"""The parameters, role and deferred constraints that a function sets on the run's connection."""

import re
from collections.abc import Sequence
from typing import Any

from treadle.store.backends.shared_connection import Execute, SessionState, Settings

_USER = ("session_authorization", "role")
# Those that bear on the store's statements, beginning with the user.
_PARAMETERS = """
    session_authorization role search_path application_name client_encoding standard_conforming_strings TimeZone
    DateStyle IntervalStyle extra_float_digits array_nulls transform_null_equals row_security session_replication_role
    statement_timeout lock_timeout idle_in_transaction_session_timeout
""".split()  # noqa: SIM905
# The server has no list of an application's own parameters, such as `app.tenant`.
_CUSTOM = re.compile(r"""(?:\bSET\s+(?:LOCAL\s+|SESSION\s+)?"?|\bset_config\s*\(\s*')(\w+\.[\w.]+)""", re.IGNORECASE)
_CHECKED_AT_ONCE = """
    SELECT 'SET CONSTRAINTS ' || string_agg(format('%s.%I', connamespace::regnamespace, conname), ', ') || ' IMMEDIATE'
    FROM pg_constraint WHERE condeferrable AND NOT condeferred AND has_schema_privilege(connamespace, 'USAGE')
    AND NOT pg_is_other_temp_schema(connamespace)
"""
_KEPT_BY_ROLLBACK = "DEALLOCATE ALL; SELECT pg_advisory_unlock_all()"


class PostgresState(SessionState):
    def __init__(self, execute: Execute, raw: Any, settings: str) -> None:
        super().__init__(execute)
        self._raw, self._settings = raw, settings  # the SQL that sets a new connection up
        self._restore = ""

    def resume(self, statement: str = "") -> None:
        super().resume()
        for name in _CUSTOM.findall(statement):
            if name not in self.own and not self.has_failed():
                self.own[name] = self._current([name])[name]

    def has_failed(self) -> bool:
        return bool(self._raw.info.transaction_status.name == "INERROR")

    def end_transaction(self) -> None:
        is_used, self.is_used, self.is_active, self.own, self.set_aside = self.is_used, False, False, {}, {}
        if is_used:
            self.execute(_KEPT_BY_ROLLBACK, ())

    def read_own(self) -> dict[str, Any]:
        own = self._current(_PARAMETERS)
        # No command restores the declared modes of constraints, so all are deferred and the exceptions are named.
        [(name, constraints)] = self.execute(
            f"SELECT quote_literal(?), ({_CHECKED_AT_ONCE})", [own["application_name"]]
        )
        self._restore = (
            f"{self._settings}; SET application_name = {name}; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{own['idle_in_transaction_session_timeout']}'; "
            f"SET CONSTRAINTS ALL DEFERRED; {constraints or ''}"
        )
        return own

    def read(self) -> Settings:
        # After a failure only a rollback can follow, to a savepoint that was made under the store's settings.
        return {} if self.has_failed() else self._current(list(self.own))

    def _current(self, names: Sequence[str]) -> dict[str, Any]:
        [values] = self.execute("SELECT " + ", ".join(f"current_setting('{name}', true)" for name in names), ())
        return {name: value or "" for name, value in zip(names, values, strict=True)}

    def write(self, settings: Settings) -> None:
        # The store's user has the most rights, so it comes first and the run's last.
        names = sorted(settings, key=lambda name: self.is_active and name in _USER)
        calls = ", ".join(f"set_config('{name}', ?, true)" for name in names)
        self.execute(f"SELECT {calls}", [settings[name] for name in names])

    def clear(self) -> None:
        """Checks deferred constraints under the run's settings, as its own commit would, and then resets."""
        self.resume()
        self.execute(
            "SET CONSTRAINTS ALL IMMEDIATE; RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; CLOSE ALL; "
            f"DISCARD TEMP; {_KEPT_BY_ROLLBACK}; {self._restore}",
            (),
        )
