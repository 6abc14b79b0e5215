"""An application's own connection, in whose transaction the store writes, whatever library it comes from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from treadle.errors import TreadleError
from treadle.store.backends.base import Row
from treadle.store.backends.errors import StoreError

if TYPE_CHECKING:
    import sqlalchemy

Result = TypeVar("Result")

PLACE = "The connection that was passed"


class HostTransaction(Protocol):
    @property
    def is_active(self) -> bool: ...


class Host(ABC):
    """Stands for a connection during one start or cancel. Making one sends nothing."""

    dialect: str  # a `Dialect`'s name
    info: MutableMapping[Any, Any]  # what the store has found out about it so far
    is_checked = False  # it is known to be on Treadle's own SQLite file, whose tables are current

    @abstractmethod
    def query(self, sql: str, values: Sequence[Any]) -> list[Row]:
        """Runs SQL with `?` placeholders. Raises StoreError."""

    @abstractmethod
    def transaction(self) -> HostTransaction:
        """Returns an object that is the same throughout its open transaction."""

    def require_transaction(self) -> None:
        """Raises if its statements would commit by themselves."""
        return

    def must_begin(self) -> bool:
        """Returns whether it is SQLite's driver, and has yet to begin: that would do so only at the first write."""
        return False

    def wait_for(self, work: Callable[[], Result]) -> Result:
        """Does blocking work, in a thread if the connection is an event loop's."""
        return work()

    def for_migration(self) -> sqlalchemy.Connection:
        raise StoreError(f"{PLACE} cannot make Treadle's tables.")


def in_autocommit() -> TreadleError:
    return TreadleError(f"{PLACE} is in autocommit, so it has no transaction to join. Leave it out.")


def failed(error: object) -> StoreError:
    return StoreError(f"{PLACE}: {error}. Roll the transaction back.")
