"""How a database can fail, whichever it is."""

from treadle.errors import TreadleError

SPOILT = (
    "The run's connection was rolled back, or a statement on it failed, so nothing of the run can be kept. "
    "To go on after a statement that may fail, put it in `with run.connection.begin_nested():`."
)


class StoreError(TreadleError):
    """The database cannot be read or written. It ends the transaction."""


class Rejected(StoreError):
    """The database is in order, and refuses a statement or a commit for what is in it. Nothing was committed."""

    def __init__(self, place: str, cause: str) -> None:
        self.cause = cause.rstrip(".")
        super().__init__(f"{place}: {self.cause}. Nothing was kept.")


class Busy(StoreError):
    """Another process kept a lock for longer than this one would wait."""


class StartsOpen(Busy):
    """A rename has met a start that is not committed. It must begin again, as a write that waits for those."""


class Conflict(Busy):
    """The transaction met another, and must start again. Nobody sees this: it is retried."""


class Blocked(Conflict):
    """A function's statement met another transaction. It is enough to undo that run, and to try it again later."""


class Reserved(Conflict):
    """An import or an application's transaction has what this one needs. Other work can be done meanwhile."""


class Disconnected(StoreError):
    """The server cannot be reached. The next transaction connects again."""
