"""An application's own SQLAlchemy connection, in whose transaction the store writes, whatever its driver."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, TextClause, make_url, text
from sqlalchemy.exc import DBAPIError

from treadle.errors import TreadleError
from treadle.store.backends.address import Address
from treadle.store.backends.base import Row, Statements, StoreError
from treadle.store.backends.dialect import POSTGRESQL, SQLITE

if TYPE_CHECKING:
    from treadle.store.backends.shared_connection import SharedConnection


class HostConnection(Statements):
    place = "The connection that was passed"

    def __init__(self, connection: Connection, address: Address) -> None:
        self.sqlalchemy = connection
        self.dialect = SQLITE if isinstance(address, Path) else POSTGRESQL
        if connection.dialect.name != self.dialect.name or not self._is_at(address):
            raise TreadleError(
                f"{self.place} is to another database than Treadle's, so no worker would see the job. "
                "Give `App(database_url=...)` the application's own URL."
            )
        driver: Any = connection.connection.driver_connection
        if not getattr(driver, "in_transaction", False):
            if connection.dialect.detect_autocommit_setting(connection.connection.dbapi_connection):  # type: ignore[arg-type]
                raise TreadleError(f"{self.place} is in autocommit, so it has no transaction to join. Leave it out.")
            if self.dialect is SQLITE:  # Python's driver would begin only at the first write
                self.execute("BEGIN IMMEDIATE")

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        try:
            result = self.sqlalchemy.execute(_named(sql), {f"p{place}": value for place, value in enumerate(values)})
            return [tuple(row) for row in result] if result.returns_rows else []
        except DBAPIError as error:
            raise StoreError(f"{self.place}: {error.orig}. Roll the transaction back.") from error

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        for row in rows:
            self.execute(sql, row)

    def lend(self) -> SharedConnection:
        raise StoreError(f"{self.place} is the application's own, and no run is performed on it.")

    def _is_at(self, address: Address) -> bool:
        if isinstance(address, Path):
            return Path(self.query("PRAGMA database_list")[0][2]).resolve() == address.resolve()
        return make_url(address).database in (None, "", self.query("SELECT CAST(current_database() AS TEXT)")[0][0])


@lru_cache(maxsize=256)
def _named(sql: str) -> TextClause:
    places = itertools.count()
    return text(re.sub(r"\?", lambda _: f":p{next(places)}", sql))
