"""The run's PostgreSQL connection as Django would have opened it. Treadle's own statements keep psycopg's defaults."""

from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap


class WithDjangosAdapters:
    """Stands in for the driver's connection, with Django's adapters and kind of cursor."""

    autocommit = False  # or Django would declare cursors that outlast the transaction

    def __init__(self, driver: Any, parameters: dict[str, Any]) -> None:
        self._driver, self._cursor_class = driver, parameters["cursor_factory"]
        self.adapters, self.pgconn = AdaptersMap(parameters["context"]), driver.pgconn

    def __getattr__(self, name: str) -> Any:
        return getattr(self._driver, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return psycopg.Connection  # libraries that register types ask for one

    @property
    def connection(self) -> Any:
        return self

    def cursor(self, name: str = "", **options: Any) -> Any:
        return psycopg.ServerCursor(self.connection, name, **options) if name else self._cursor_class(self, **options)

    def execute(self, *arguments: Any, **options: Any) -> Any:
        return self.cursor().execute(*arguments, **options)
