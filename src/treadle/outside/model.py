"""A call to the outside world, and the ways that it can end."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, auto
from typing import NamedTuple, Protocol

from treadle.causes import cause_of_text
from treadle.errors import RunFailure
from treadle.expression.fields import file_name
from treadle.outside.raised import Raised
from treadle.values.doubt import Doubt
from treadle.values.types import Value

LONGEST_WAIT = timedelta(days=1)  # whatever a Retry-After says


class Ending(Enum):
    ANSWERED = auto()
    NOT_SENT = auto()  # it missed its slot under a `rate`, or got no mail connection: this was no attempt
    NOT_DONE = auto()  # it surely did nothing, so it can always be retried
    OVER_QUOTA = auto()  # as NOT_DONE, but it waits however many attempts that takes
    IN_DOUBT = auto()  # it may have taken effect
    REFUSED = auto()  # a retry would not help: the step fails
    LOST = auto()  # its answer cannot be kept: the step fails if it is safe to repeat, and else the run is held
    NOT_SET_UP = auto()  # a person must fix the settings: the run is held


@dataclass(slots=True)
class Outcome:
    ending: Ending
    value: Value = None  # the step's result; also what `on_error: continue` leaves for later steps
    reason: str = ""  # the cause and the fix, unless it was answered
    retry_after: timedelta | None = None
    too_fast: bool = False  # over a rate limit: the whole service should pause
    pauses_siblings: bool = False  # `Retry(after=)`: the runs that share the function's limit should pause
    workload: float = 0.0  # units for the bytes sent and received
    traceback: str = ""  # of a Python call that raised
    cause: str | None = None  # as `causes` makes them; with None, `reason` says all that is known
    raised: Raised | None = field(default=None, compare=False)  # by a Python call
    by_fail: bool = False  # it has raised `Fail`
    doubt: Doubt = Doubt.NONE  # that remains although the ending is not IN_DOUBT or LOST


@dataclass(frozen=True, slots=True)
class File:
    """A file to send. One with an address has no data until it is fetched."""

    name: str
    address: str = ""
    data: bytes = field(default=b"", repr=False)
    served_as: str = ""  # the Content-Type that it was fetched with

    @classmethod
    def at(cls, address: str) -> File:
        """Returns the file that a value names. Bubble writes addresses without a scheme."""
        if not re.match(r"(https?:)?//", address := address.strip(), re.IGNORECASE):
            raise RunFailure("The address of a file must start with https://, http:// or //. Check the data.")
        return cls(file_name(address) or "file", f"https:{address}" if address.startswith("//") else address)

    @property
    def media_type(self) -> str:
        """The type that its server named, or else the one that its name suggests."""
        from mimetypes import guess_type

        served = self.served_as.partition(";")[0].strip().lower()
        if re.fullmatch(r"[a-z]+/[\w.+-]+", served, re.ASCII) and not served.endswith("/octet-stream"):
            return served
        guessed, compression = guess_type(f"file.{self.name.rpartition('.')[2]}")
        return guessed if guessed and not compression else "application/octet-stream"


class Progress(NamedTuple):
    done: int | None
    total: int | None


@dataclass(slots=True)
class CallStatus:
    """What a running body and its worker tell each other. Each field has one writer, so it needs no lock."""

    progress: Progress | None = None
    cancelled: bool = False


class Permit(Protocol):
    """What a call under a `rate` asks just before it is sent. See `permits.py`."""

    def ask(self) -> float:
        """Returns 0 and counts the call as sent, or returns the seconds after which to ask again. Raises Refused."""


class BodyCall(ABC):
    """A call that runs a user's code. That may never end, so whoever makes the call keeps its time-out."""

    timeout: float  # seconds
    status: CallStatus
    in_process = False  # it has one of the worker's processes
    permit: Permit | None = None  # which it asks just before the body begins

    @abstractmethod
    def begin(self, report: Callable[[Outcome], None]) -> None:
        """Starts the body and returns at once. `report` is called when the body ends, in any thread."""

    @abstractmethod
    def time_out(self) -> bool:
        """Asks the body to stop, since its time is up. Returns False if it cannot be asked."""

    @abstractmethod
    def cancel(self, *, repeatable: bool) -> None:
        """Tells the body that its run is cancelled, and stops it where that is allowed."""

    @abstractmethod
    def timed_out(self) -> Outcome:
        """Returns the outcome for a body that has passed its time-out."""


# Everything that a call needs is worked out before it is made, so it touches no database.
BlockingCall = Callable[[], Outcome]  # made in any thread; it keeps its own time-out
Call = BlockingCall | BodyCall


class Failure(Exception):
    """Ends a call without an answer. It never leaves this package: the call returns an Outcome."""

    def __init__(
        self, ending: Ending, reason: str, cause: str | None = None, *, retry_after: timedelta | None = None
    ) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.ending, self.reason, self.cause = ending, reason, cause or cause_of_text(reason)
