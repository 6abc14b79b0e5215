"""An application's SQLAlchemy connection, whatever its driver."""

import asyncio
import itertools
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, TextClause, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util import await_only

from treadle.store.backends.base import Row
from treadle.store.backends.hosts import Host, HostTransaction, Result, failed, in_autocommit


class SqlAlchemyHost(Host):
    def __init__(self, connection: Connection) -> None:
        self._connection, self.dialect, self.info = connection, connection.dialect.name, connection.info

    def query(self, sql: str, values: Sequence[Any]) -> list[Row]:
        try:
            result = self._connection.execute(_named(sql), {f"p{place}": value for place, value in enumerate(values)})
            return [tuple(row) for row in result] if result.returns_rows else []
        except DBAPIError as error:
            raise failed(error.orig) from error

    def transaction(self) -> HostTransaction:
        transaction = self._connection.get_transaction()
        assert transaction is not None
        return transaction

    def require_transaction(self) -> None:
        pooled: Any = self._connection.connection
        if not self._has_begun() and self._connection.dialect.detect_autocommit_setting(pooled.dbapi_connection):
            raise in_autocommit()

    def must_begin(self) -> bool:
        return self.dialect == "sqlite" and not self._has_begun()

    def wait_for(self, work: Callable[[], Result]) -> Result:
        return await_only(asyncio.to_thread(work)) if self._connection.dialect.is_async else work()

    def for_migration(self) -> Connection:
        return self._connection

    def _has_begun(self) -> bool:
        return getattr(self._connection.connection.driver_connection, "in_transaction", False)


@lru_cache(maxsize=256)
def _named(sql: str) -> TextClause:
    places = itertools.count()
    return text(re.sub(r"\?", lambda _: f":p{next(places)}", sql))
