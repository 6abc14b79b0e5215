"""An application's own SQLAlchemy connection, in whose transaction the store writes, whatever its driver."""

import asyncio
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NoReturn

from sqlalchemy import Connection, TextClause, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util import await_only

from treadle.errors import TreadleError
from treadle.store.backends.address import Address, backend_for
from treadle.store.backends.base import Row, Statements
from treadle.store.backends.errors import StoreError
from treadle.store.data.layout import Layouts

_MIGRATED_IN = "the transaction in which Treadle migrated"


class HostConnection(Statements):
    def __init__(self, connection: Connection, address: Address) -> None:
        super().__init__(backend_for(address), "The connection that was passed")
        self._sqlalchemy, self._checked = connection, ("treadle's tables are current", address)
        self._address = address
        if self._checked not in connection.info and not (
            connection.dialect.name == self.dialect.name and self.backend.is_reached_by(self)
        ):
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

    def has_tables(self, are_current: Callable[[Statements], bool]) -> bool:
        """Returns whether Treadle's tables are current. Once they are for good, the connection is not asked again."""
        info, migration = self._sqlalchemy.info, self._sqlalchemy.info.get(_MIGRATED_IN)
        if self._checked not in info and not (migration and migration.is_active) and are_current(self):
            info[self._checked] = True
        return self._checked in info

    @property
    def sees_commits(self) -> bool:
        """Whether other connections can write meanwhile, and its next statement sees what they have committed."""
        return self.backend.is_remote and self._sqlalchemy.get_isolation_level() == "READ COMMITTED"

    @property
    def layouts(self) -> Layouts:
        """The things' tables, as this connection last read them."""
        layouts: Layouts = self._sqlalchemy.info.setdefault((Layouts, self._address), Layouts())
        return layouts

    def wait_for(self, work: Callable[[], None]) -> None:
        """Does blocking work, in a thread if the connection is an event loop's."""
        if self._sqlalchemy.dialect.is_async:
            await_only(asyncio.to_thread(work))
        else:
            work()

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
