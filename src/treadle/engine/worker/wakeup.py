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
        self._is_set = False  # so that many calls which end together cost one write

    def set(self) -> None:
        if not self._is_set:
            self._is_set = True
            os.write(self._write, b".")

    def clear(self) -> None:
        """Clears it. Look for what it stood for afterwards, and not before."""
        with suppress(BlockingIOError):
            os.read(self._read, 65536)
        self._is_set = False

    def wait(self, seconds: float, or_readable: int | None = None) -> bool:
        """Waits until it is set or the descriptor is readable. Returns whether it is set."""
        waiting = select.poll()  # `select` fails in a process with over a thousand connections
        for descriptor in (self._read,) if or_readable is None else (self._read, or_readable):
            waiting.register(descriptor, select.POLLIN)
        return any(descriptor == self._read for descriptor, _ in waiting.poll(seconds * 1000))
