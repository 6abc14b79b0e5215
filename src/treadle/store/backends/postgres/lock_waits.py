"""How long a function's statements wait for a lock, and which of their errors only mean that the run must try again."""

import re
import time
from collections.abc import Callable
from typing import Any

import psycopg

from treadle.store.backends.errors import Blocked

_TABLE = re.compile(r'relation "(.+?)"')


class LockWaits:
    """The runs' time-out. It is in force between the store's round trips, each of which lifts it and sets it again."""

    def __init__(self) -> None:
        self.millis = 0  # 0 until a run of this transaction has had the connection
        self.is_in_force = False
        self.set_by_run: set[str] = set()  # the time-outs that are the current run's own
        self.sent = 0.0  # when its last statement was, by time.monotonic

    @property
    def statement(self) -> str:
        """The SQL that puts it in force, if there is one."""
        return f"SET LOCAL lock_timeout = {self.millis}" if self.millis else ""

    def explain(self, error: BaseException | None) -> Blocked | None:
        """Returns the error of a run's statement as Blocked, unless it is the function's to deal with."""
        if not (isinstance(error, psycopg.Error) and self._is_blocked(error)):
            return None
        if error.sqlstate == "40001":
            return Blocked("Another transaction has changed what it works on.")
        table = _TABLE.search((error.diag.context or "").partition("\n")[0])
        what = f"a row of `{table[1]}`" if table else "a row or a table that it needs"
        return Blocked(f"Another transaction has locked {what}.")

    def _is_blocked(self, error: psycopg.Error) -> bool:
        match error.sqlstate:
            case "40001" | "40P01":  # a serialization failure, a deadlock
                return True
            case "55P03":  # NOWAIT has this code too, and comes from elsewhere
                return error.diag.source_function == "ProcessInterrupts" and "lock_timeout" not in self.set_by_run
            case "57014":  # if a time-out ends just as the lock comes free, the next wait reports it as a cancel
                late = time.monotonic() - self.sent - self.millis / 1000
                return 0 <= late < 1 and "statement_timeout" not in self.set_by_run
        return False

    def watch(self, raw: psycopg.Connection[Any], on_error: Callable[[BaseException], None]) -> None:
        """Times each statement on a connection and reports its error, also for cursors that SQLAlchemy does not see."""
        wait = raw.wait

        def wait_and_note(*arguments: Any, **options: Any) -> Any:
            self.sent = time.monotonic()
            try:
                return wait(*arguments, **options)
            except psycopg.Error as error:
                on_error(error)
                raise

        raw.wait = wait_and_note  # type: ignore[method-assign]  # every statement goes through it
