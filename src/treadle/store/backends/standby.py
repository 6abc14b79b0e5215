"""A server that takes no writes yet, as is met during a failover."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from treadle.store.backends.errors import Disconnected

Result = TypeVar("Result")

LOOK_AGAIN = 0.2  # seconds

log = logging.getLogger("treadle")


class Standby(Disconnected):
    """The server only follows another, and takes no writes. Nothing was done."""


def waiting_for_promotion(attempt: Callable[[], Result], seconds: float) -> Result:
    """Calls `attempt` until it no longer meets a standby. Raises Standby after that many seconds."""
    until, has_warned = time.monotonic() + seconds, False
    while True:
        try:
            return attempt()
        except Standby as standby:
            if time.monotonic() >= until:
                raise
            if not has_warned:
                log.warning("%s This process keeps trying for %g s.", standby, seconds)
            has_warned = True
            time.sleep(LOOK_AGAIN)
