"""Ctrl-C and SIGTERM."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Protocol

from treadle.cli.logs import as_logged

_STDERR = 2
_CLEAR_LINE = "\r\x1b[K"


class Stop(Protocol):
    def __call__(self, *, soon: bool) -> None: ...


@contextmanager
def handled_by(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def stopping(stop: Stop) -> Iterator[list[int]]:
    """Passes each signal on to a worker's `stop`. Yields the list of those that have come."""
    received: list[int] = []

    def handle(number: int, frame: FrameType | None) -> None:
        stop(soon=number == signal.SIGINT)
        received.append(number)
        again = "Ctrl-C" if number == signal.SIGINT else "SIGTERM"
        message = f"Stopping. Any open calls may end first; another {again} cuts them off."
        if len(received) > 1:
            message = "Stopping now."
        with suppress(OSError):  # not through sys.stderr, whose own write the signal may have interrupted
            os.write(_STDERR, f"{_CLEAR_LINE if os.isatty(_STDERR) else ''}{as_logged(message)}\n".encode())

    with handled_by(handle):
        yield received
