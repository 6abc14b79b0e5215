"""An application's psycopg connection, plain or async."""

import asyncio
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from treadle.errors import TreadleError
from treadle.store.backends.base import Row
from treadle.store.backends.drivers import numbered, run_on_driver
from treadle.store.backends.hosts import PLACE, Host, HostTransaction, Result, failed, in_autocommit

_known: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


class _Transaction:
    """psycopg has no object for one, so this also passes for the next if Treadle did not see the first end."""

    def __init__(self, connection: Any) -> None:
        self._connection = weakref.ref(connection)

    @property
    def is_active(self) -> bool:
        connection = self._connection()
        return connection is not None and connection.pgconn.transaction_status == TransactionStatus.INTRANS


class PsycopgHost(Host):
    dialect = "postgresql"

    def __init__(self, connection: Any) -> None:
        self._connection, self.info = connection, _known.setdefault(connection, {})
        if connection.pgconn.transaction_status == TransactionStatus.IDLE:
            self.info.pop(_Transaction, None)

    def query(self, sql: str, values: Sequence[Any]) -> list[Row]:
        try:
            return self._run(sql, values)
        except psycopg.Error as error:
            raise failed(error) from error

    def transaction(self) -> HostTransaction:
        transaction: HostTransaction = self.info.setdefault(_Transaction, _Transaction(self._connection))
        return transaction

    def require_transaction(self) -> None:
        connection = self._connection
        if connection.closed:
            raise TreadleError(f"{PLACE} is closed.")
        if connection.pgconn.pipeline_status:
            raise TreadleError(f"{PLACE} is in a pipeline, and Treadle needs its answers at once. Leave the pipeline.")
        if connection.autocommit and connection.pgconn.transaction_status == TransactionStatus.IDLE:
            raise in_autocommit()

    def _run(self, sql: str, values: Sequence[Any]) -> list[Row]:
        return run_on_driver(self._connection, sql, values)


class AsyncPsycopgHost(PsycopgHost):
    """Works inside SQLAlchemy's `greenlet_spawn`, which lets plain code wait for the loop."""

    def wait_for(self, work: Callable[[], Result]) -> Result:
        from sqlalchemy.util import await_only

        return await_only(asyncio.to_thread(work))

    def _run(self, sql: str, values: Sequence[Any]) -> list[Row]:
        from sqlalchemy.util import await_only

        return await_only(self._ask(sql, values))

    async def _ask(self, sql: str, values: Sequence[Any]) -> list[Row]:
        async with psycopg.AsyncRawCursor(self._connection, row_factory=tuple_row) as cursor:
            await cursor.execute(numbered(sql), values or None)
            while cursor.nextset():
                pass
            return await cursor.fetchall() if cursor.rownumber is not None else []
