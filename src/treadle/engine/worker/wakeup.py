"""Wakes a waiting worker, from a thread or a signal handler, without its having to poll."""

import os
import select
import weakref
from contextlib import suppress


class Wakeup:
    def __init__(self) -> None:
        self._read, self._write = os.pipe()
        for end in self._read, self._write:
            os.set_blocking(end, False)
            # No sooner, and not at exit: a call that was given up on may still end, and set it.
            weakref.finalize(self, os.close, end).atexit = False

    def set(self) -> None:
        with suppress(BlockingIOError):  # the pipe is full, so it is set
            os.write(self._write, b".")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._read, 65536)

    def wait(self, seconds: float, or_readable: int | None = None) -> bool:
        """Waits until it is set or the descriptor is readable. Returns whether it is set."""
        waiting = select.poll()  # `select` fails in a process with over a thousand connections
        for descriptor in (self._read,) if or_readable is None else (self._read, or_readable):
            waiting.register(descriptor, select.POLLIN)
        return any(descriptor == self._read for descriptor, _ in waiting.poll(seconds * 1000))
