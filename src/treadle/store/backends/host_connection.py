"""An application's own SQLAlchemy connection, in whose transaction the store writes, whatever its driver."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NoReturn

from sqlalchemy import Connection, TextClause, text
from sqlalchemy.exc import DBAPIError

from treadle.errors import TreadleError
from treadle.store.backends.base import Backend, Row, Statements
from treadle.store.backends.errors import StoreError


class HostConnection(Statements):
    def __init__(self, connection: Connection, backend: Backend) -> None:
        super().__init__(backend, "The connection that was passed")
        self._sqlalchemy = connection
        if connection.dialect.name != self.dialect.name or not backend.is_reached_by(self):
            raise TreadleError(
                f"{self.place} is to another database than Treadle's, so no worker would see the job. "
                "Give `App(database_url=...)` the application's own URL."
            )
        driver: Any = connection.connection.driver_connection
        if not getattr(driver, "in_transaction", False):
            if connection.dialect.detect_autocommit_setting(connection.connection.dbapi_connection):  # type: ignore[arg-type]
                raise TreadleError(f"{self.place} is in autocommit, so it has no transaction to join. Leave it out.")
            if self.dialect.name == "sqlite":  # Python's driver would begin only at the first write
                self.execute("BEGIN IMMEDIATE")

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        try:
            result = self._sqlalchemy.execute(_named(sql), {f"p{place}": value for place, value in enumerate(values)})
            return [tuple(row) for row in result] if result.returns_rows else []
        except DBAPIError as error:
            raise StoreError(f"{self.place}: {error.orig}. Roll the transaction back.") from error

    def share(self) -> NoReturn:
        raise StoreError(f"{self.place} is the application's own, and no run is performed on it.")

    @contextmanager
    def for_migration(self) -> Iterator[Connection]:
        yield self._sqlalchemy


@lru_cache(maxsize=256)
def _named(sql: str) -> TextClause:
    places = itertools.count()
    return text(re.sub(r"\?", lambda _: f":p{next(places)}", sql))
