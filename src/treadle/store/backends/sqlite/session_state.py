"""The pragmas, attached files and temporary tables that a function sets on the run's connection."""

import sqlite3
from typing import Any

from treadle.store.backends.errors import Rejected
from treadle.store.backends.shared_connection import Execute, SessionState, Settings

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
        self._is_changed = False  # by the current run; most change nothing, and cost nothing
        self._needs_commit = False
        raw.set_authorizer(self._notice)

    def begin(self, patience: int) -> None:
        if self._needs_commit:  # the runs are then retried in separate transactions
            raise Rejected("SQLite", "an earlier run's ATTACH lasts until the commit")
        self.own, self.is_used = self.own or self._read_all(), True

    def end_transaction(self) -> None:
        if self.is_used:
            self.reset()
        if self._needs_commit:
            self._needs_commit = False
            for (name,) in self.execute(_ATTACHED, ()):
                self.execute("DETACH ?", [name])

    def _notice(self, action: int, first: str | None, second: str | None, database: str | None, _: str | None) -> int:
        if self.is_active and (action in (sqlite3.SQLITE_PRAGMA, sqlite3.SQLITE_ATTACH) or database == "temp"):
            self._is_changed = True
        return sqlite3.SQLITE_OK

    def _read_all(self) -> dict[str, Any]:
        return {name: row[0] for name, sql in _READ_PRAGMA.items() for row in self.execute(sql, ())}

    def read(self) -> Settings:
        return self._read_all() if self._is_changed else {}

    def write(self, settings: Settings) -> None:
        for name, value in settings.items():
            self.execute(f"PRAGMA {name} = {value}", ())

    def clear(self) -> None:
        if self.is_active:
            self.suspend()
        if self._is_changed:
            self._is_changed = False
            self._needs_commit = bool(self.execute(_ATTACHED, ()))
            for kind, name in self.execute(_TEMPORARY, ()):
                quoted = name.replace('"', '""')
                self.execute(f'DROP {kind} IF EXISTS temp."{quoted}"', ())
