"""Finds the run whose data the database refuses, among the many that share a transaction.

Writes are sent late and some constraints wait for the commit, so the error does not say whose it is. The batch is
rolled back and is retried with half as many runs, until one is refused alone. That one fails, and batches grow again.
"""

import logging
import sys
from collections.abc import Callable
from typing import TypeVar

from treadle.errors import RunFailure, TreadleError
from treadle.store import Rejected

Result = TypeVar("Result")

# Python's own are those of a value that cannot be encoded.
DATA_ERRORS = (Rejected, RunFailure, TypeError, ValueError, OverflowError, RecursionError)

log = logging.getLogger("treadle")


def reason_of(error: Exception) -> str:
    """Returns the error's message as part of a sentence, in characters that can be stored."""
    cause = error.cause if isinstance(error, Rejected) else str(error).rstrip(".")
    return cause.encode(errors="backslashreplace").decode().replace("\0", "")


class Bisection:
    def __init__(self) -> None:
        self.most = sys.maxsize  # runs in a batch
        self.tried: list[int] = []  # the runs that the current batch has performed
        self.failures: dict[int, str] = {}  # a run that must fail in place of being performed, and why

    def commit(self, attempt: Callable[[], Result]) -> Result:
        """Calls `attempt` until it commits. Raises an error that no run is the cause of."""
        while True:
            self.tried.clear()
            try:
                result = attempt()
            except DATA_ERRORS as error:
                if not self.tried or (self.most == 1 and self.tried[0] in self.failures):
                    raise
                if self.most == 1:
                    if not isinstance(error, TreadleError):  # it may be a fault in Treadle
                        log.exception("A run's data could not be encoded")
                    self.failures[self.tried[0]] = (
                        f"What the run wrote cannot be stored: {reason_of(error)}. Fix the cause, and retry the run."
                    )
                self.most = max(1, min(self.most, len(self.tried)) // 2)
            else:
                self.most = min(2 * self.most, sys.maxsize)
                self.failures.clear()
                return result
