"""Shares a borrowed connection with a run or a migration, and leaves it as Django has set it up."""

import sqlite3
from typing import Any

from treadle.store.backends.shared_connection import Execute, SessionState, Settings, SharedConnection


def share_unchanged(raw: Any, execute: Execute) -> SharedConnection:
    state = _DjangosState(execute, raw)
    if isinstance(raw, sqlite3.Connection):
        return SharedConnection(raw, "sqlite://", lambda error: None, state)
    return SharedConnection(raw, "postgresql+psycopg://", lambda error: None, state, use_native_hstore=False)


class _DjangosState(SessionState):
    """The settings are Django's, so none is swapped or reset."""

    def __init__(self, execute: Execute, raw: Any) -> None:
        super().__init__(execute)
        self._raw = raw

    def has_failed(self) -> bool:
        return not isinstance(self._raw, sqlite3.Connection) and self._raw.info.transaction_status.name == "INERROR"

    def end_transaction(self) -> None:
        self.reset()

    def begin(self, patience: int) -> None:
        self.is_used = True

    def read(self) -> Settings:
        return {}

    def write(self, settings: Settings) -> None:
        pass

    def clear(self) -> None:
        pass
