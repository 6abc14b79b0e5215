"""A call under a `rate` asks its permit at the last moment before it is sent, when it has all else that it needs."""

import time
from contextvars import ContextVar

from treadle.outside.model import Ending, Failure, Permit


class Refused(Failure):
    """The call must go back in line for another slot."""

    def __init__(self) -> None:
        super().__init__(Ending.NOT_SENT, "was not sent, since its time under the `rate` has passed.")


current: ContextVar[Permit | None] = ContextVar("the permit of the blocking call that is being made", default=None)


def wait_for(permit: Permit | None) -> float:
    """Waits until the call may be sent, and returns the seconds that this took. Raises Refused."""
    began = time.monotonic()
    while permit and (seconds := permit.ask()):
        time.sleep(seconds)
    return time.monotonic() - began
