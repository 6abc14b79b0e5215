"""The store's statements on an application's own connection, and what the store remembers about that connection."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from treadle.errors import TreadleError
from treadle.store.backends.address import Address
from treadle.store.backends.base import Backend, Location, Row, Statements
from treadle.store.backends.errors import StoreError
from treadle.store.backends.hosts import PLACE, Host
from treadle.store.data.layout import Layouts

if TYPE_CHECKING:
    import sqlalchemy

_MIGRATED_IN = "the transaction in which Treadle migrated"


class HostConnection(Statements):
    def __init__(self, host: Host, backend: Backend, address: Address) -> None:
        """Sends nothing."""
        super().__init__(backend, PLACE)
        self._host, self._address, self._checked = host, address, ("treadle's tables are current", address)
        self.wait_for, self.transaction = host.wait_for, host.transaction
        if host.dialect != self.dialect.name:
            raise self.is_elsewhere()
        host.require_transaction()

    @property
    def location(self) -> Location | None:
        """Where Treadle's tables were when this connection was last seen to reach their database."""
        return self._known_location or self._host.info.get((Location, self._address))

    @location.setter
    def location(self, location: Location) -> None:
        self._host.info[Location, self._address] = location

    def locate(self) -> Location:
        """Returns where its statements go."""
        return self._known_location or self.backend.locate(self)

    def is_elsewhere(self) -> TreadleError:
        return TreadleError(
            f"{self.place} is to another database than Treadle's, so no worker would see the job. A copy or a replica "
            "counts as another. Nothing was done. Give `App(database_url=...)` the application's own URL."
        )

    def begin(self) -> None:
        if self._host.must_begin():
            self.execute("BEGIN IMMEDIATE")

    def has_tables(self, are_current: Callable[[Statements], bool]) -> bool:
        """Returns whether Treadle's tables are current. Once they are for good, the connection is not asked again."""
        if self._host.is_checked:
            return True
        info, migration = self._host.info, self._host.info.get(_MIGRATED_IN)
        if self._checked not in info and not (migration and migration.is_active) and are_current(self):
            info[self._checked] = True
        return self._checked in info

    @property
    def layouts(self) -> Layouts:
        """The things' tables, as this connection last read them."""
        layouts: Layouts = self._host.info.setdefault((Layouts, self._address), Layouts())
        return layouts

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._host.query(sql, values)

    def share(self) -> NoReturn:
        raise StoreError(f"{self.place} is the application's own, and no run is performed on it.")

    @contextmanager
    def for_migration(self) -> Iterator[sqlalchemy.Connection]:
        self._host.info[_MIGRATED_IN] = self._host.transaction()  # which may yet roll back
        yield self._host.for_migration()

    @property
    def _known_location(self) -> Location | None:
        return self.backend.known_location if self._host.is_checked else None
