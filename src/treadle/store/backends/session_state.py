"""What a function sets on the run's connection. It holds for that run's own statements, and for no others."""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from treadle.store.backends.base import Rejected, Row

Execute = Callable[[str, Sequence[Any]], list[Row]]
Settings = Mapping[str, Any]


class SessionState(ABC):
    """Swaps the run's settings with the store's whenever the other of the two sends a statement."""

    def __init__(self, execute: Execute) -> None:
        self._execute = execute
        self._own: dict[str, Any] = {}  # the store's settings
        self._set_aside: Settings = {}  # the run's, where they differ, while the store's are in force
        self.is_used = False  # by the present run
        self.is_active = False  # the last statement was the run's

    def begin(self) -> None:
        """Is called when a run asks for the connection."""
        self._own = self._own or self._read_own()
        self.is_used = True

    def resume(self, statement: str = "") -> None:
        """Is called before a statement of the run."""
        settings, self._set_aside, self.is_active = self._set_aside, {}, True
        if settings:
            self._write(settings)

    def suspend(self) -> None:
        """Is called before a statement of the store, while `is_active`."""
        self.is_active = False
        self._set_aside = {name: value for name, value in self._read().items() if value != self._own[name]}
        if self._set_aside:
            self._write({name: self._own[name] for name in self._set_aside})

    def reset(self) -> None:
        """Removes all that the run has set."""
        self._reset()
        self._set_aside, self.is_used, self.is_active = {}, False, False

    def has_failed(self) -> bool:
        """Returns whether a statement has failed, so that the database takes nothing but a rollback."""
        return False

    @abstractmethod
    def end_transaction(self) -> None:
        """Removes what could not be removed inside the transaction, or what its rollback has left."""

    @abstractmethod
    def _read_own(self) -> dict[str, Any]: ...

    @abstractmethod
    def _read(self) -> Settings:
        """Returns the settings that may have changed."""

    @abstractmethod
    def _write(self, settings: Settings) -> None: ...

    @abstractmethod
    def _reset(self) -> None: ...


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
        """`settings` is the SQL that sets a new connection up."""
        super().__init__(execute)
        self._raw, self._settings = raw, settings
        self._restore = ""

    def resume(self, statement: str = "") -> None:
        super().resume()
        for name in _CUSTOM.findall(statement):
            if name not in self._own and not self.has_failed():
                self._own[name] = self._current([name])[name]

    def has_failed(self) -> bool:
        return bool(self._raw.info.transaction_status.name == "INERROR")

    def end_transaction(self) -> None:
        is_used, self.is_used, self.is_active, self._own, self._set_aside = self.is_used, False, False, {}, {}
        if is_used:
            self._execute(_KEPT_BY_ROLLBACK, ())

    def _read_own(self) -> dict[str, Any]:
        own = self._current(_PARAMETERS)
        # No command gives constraints their declared modes back, so all are deferred and the exceptions are named.
        [(name, constraints)] = self._execute(
            f"SELECT quote_literal(?), ({_CHECKED_AT_ONCE})", [own["application_name"]]
        )
        self._restore = (
            f"{self._settings}; SET application_name = {name}; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{own['idle_in_transaction_session_timeout']}'; "
            f"SET CONSTRAINTS ALL DEFERRED; {constraints or ''}"
        )
        return own

    def _read(self) -> Settings:
        # After a failure only a rollback can follow, to a savepoint that was made under the store's settings.
        return {} if self.has_failed() else self._current(list(self._own))

    def _current(self, names: Sequence[str]) -> dict[str, Any]:
        [values] = self._execute("SELECT " + ", ".join(f"current_setting('{name}', true)" for name in names), ())
        return {name: value or "" for name, value in zip(names, values, strict=True)}

    def _write(self, settings: Settings) -> None:
        # The store's user has the most rights, so it comes first and the run's last.
        names = sorted(settings, key=lambda name: self.is_active and name in _USER)
        calls = ", ".join(f"set_config('{name}', ?, true)" for name in names)
        self._execute(f"SELECT {calls}", [settings[name] for name in names])

    def _reset(self) -> None:
        """Deferred constraints are checked first, under the run's settings, as its own commit would check them."""
        self.resume()
        self._execute(
            "SET CONSTRAINTS ALL IMMEDIATE; RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; CLOSE ALL; "
            f"DISCARD TEMP; {_KEPT_BY_ROLLBACK}; {self._restore}",
            (),
        )


_PRAGMAS = """
    query_only analysis_limit automatic_index busy_timeout cache_size cache_spill cell_size_check checkpoint_fullfsync
    count_changes defer_foreign_keys full_column_names fullfsync ignore_check_constraints journal_size_limit
    legacy_alter_table locking_mode max_page_count mmap_size read_uncommitted recursive_triggers
    reverse_unordered_selects secure_delete short_column_names temp_store threads trusted_schema wal_autocheckpoint
    writable_schema
""".split()  # noqa: SIM905
_READ_PRAGMA = {name: f"PRAGMA {name}" for name in _PRAGMAS} | {"case_sensitive_like": "SELECT 'a' NOT LIKE 'A'"}
_ATTACHED = "SELECT name FROM pragma_database_list WHERE name NOT IN ('main', 'temp')"
_TEMPORARY = "SELECT type, name FROM temp.sqlite_master WHERE name NOT GLOB 'sqlite_*' ORDER BY rowid DESC"


class SqliteState(SessionState):
    def __init__(self, execute: Execute, raw: sqlite3.Connection) -> None:
        super().__init__(execute)
        self._is_changed = False  # by the present run; most change nothing, and cost nothing
        self._needs_commit = False
        raw.set_authorizer(self._notice)

    def begin(self) -> None:
        if self._needs_commit:  # the runs then go again in separate transactions
            raise Rejected("SQLite", "an earlier run's ATTACH lasts until the commit")
        super().begin()

    def end_transaction(self) -> None:
        if self.is_used:
            self.reset()
        if self._needs_commit:
            self._needs_commit = False
            for (name,) in self._execute(_ATTACHED, ()):
                self._execute("DETACH ?", [name])

    def _notice(self, action: int, first: str | None, second: str | None, database: str | None, _: str | None) -> int:
        if self.is_active and (action in (sqlite3.SQLITE_PRAGMA, sqlite3.SQLITE_ATTACH) or database == "temp"):
            self._is_changed = True
        return sqlite3.SQLITE_OK

    def _read_own(self) -> dict[str, Any]:
        return {name: row[0] for name, sql in _READ_PRAGMA.items() for row in self._execute(sql, ())}

    def _read(self) -> Settings:
        return self._read_own() if self._is_changed else {}

    def _write(self, settings: Settings) -> None:
        for name, value in settings.items():
            self._execute(f"PRAGMA {name} = {value}", ())

    def _reset(self) -> None:
        if self.is_active:
            self.suspend()
        if self._is_changed:
            self._is_changed = False
            self._needs_commit = bool(self._execute(_ATTACHED, ()))
            for kind, name in self._execute(_TEMPORARY, ()):
                quoted = name.replace('"', '""')
                self._execute(f'DROP {kind} IF EXISTS temp."{quoted}"', ())
