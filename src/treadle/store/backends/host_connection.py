"""An application's own SQLAlchemy connection, in whose transaction the store writes, whatever its driver."""

import asyncio
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NoReturn, TypeVar

from sqlalchemy import Connection, TextClause, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util import await_only

from treadle.errors import TreadleError
from treadle.store.backends.address import Address
from treadle.store.backends.base import Backend, Location, Row, Statements
from treadle.store.backends.errors import StoreError
from treadle.store.data.layout import Layouts

Result = TypeVar("Result")

_MIGRATED_IN = "the transaction in which Treadle migrated"


class HostConnection(Statements):
    def __init__(self, connection: Connection, backend: Backend, address: Address) -> None:
        """Sends nothing."""
        super().__init__(backend, "The connection that was passed")
        self._sqlalchemy, self._checked = connection, ("treadle's tables are current", address)
        self._address = address
        if connection.dialect.name != self.dialect.name:
            raise self.is_elsewhere()
        pooled: Any = connection.connection
        self._has_begun = getattr(pooled.driver_connection, "in_transaction", False)
        if not self._has_begun and connection.dialect.detect_autocommit_setting(pooled.dbapi_connection):
            raise TreadleError(f"{self.place} is in autocommit, so it has no transaction to join. Leave it out.")

    @property
    def location(self) -> Location | None:
        """Where Treadle's tables were when this connection was last seen to reach their database."""
        return self._sqlalchemy.info.get((Location, self._address))

    @location.setter
    def location(self, location: Location) -> None:
        self._sqlalchemy.info[Location, self._address] = location

    def is_elsewhere(self) -> TreadleError:
        return TreadleError(
            f"{self.place} is to another database than Treadle's, so no worker would see the job. A copy or a replica "
            "counts as another. Nothing was done. Give `App(database_url=...)` the application's own URL."
        )

    def begin(self) -> None:
        if not (self._has_begun or self.backend.is_remote):  # Python's driver would begin only at the first write
            self.execute("BEGIN IMMEDIATE")

    def has_tables(self, are_current: Callable[[Statements], bool]) -> bool:
        """Returns whether Treadle's tables are current. Once they are for good, the connection is not asked again."""
        info, migration = self._sqlalchemy.info, self._sqlalchemy.info.get(_MIGRATED_IN)
        if self._checked not in info and not (migration and migration.is_active) and are_current(self):
            info[self._checked] = True
        return self._checked in info

    @property
    def layouts(self) -> Layouts:
        """The things' tables, as this connection last read them."""
        layouts: Layouts = self._sqlalchemy.info.setdefault((Layouts, self._address), Layouts())
        return layouts

    def wait_for(self, work: Callable[[], Result]) -> Result:
        """Does blocking work, in a thread if the connection is an event loop's."""
        return await_only(asyncio.to_thread(work)) if self._sqlalchemy.dialect.is_async else work()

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
        self._sqlalchemy.info[_MIGRATED_IN] = self._sqlalchemy.get_transaction()  # which may yet roll back
        yield self._sqlalchemy


@lru_cache(maxsize=256)
def _named(sql: str) -> TextClause:
    places = itertools.count()
    return text(re.sub(r"\?", lambda _: f":p{next(places)}", sql))
