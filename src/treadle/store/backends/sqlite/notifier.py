"""Tells idle workers on this machine of a commit to an SQLite file, so that they need not poll it."""

import errno
import os
import secrets
import time
from contextlib import suppress
from math import inf
from pathlib import Path

LIST_EVERY = 0.002  # seconds; listing the folder for each of many starts would add a tenth to their time


class Notifier:
    """Each listener has a named pipe in the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._own = folder, f"{secrets.token_hex(8)}.bell"
        self._pipe: int | None = None
        self._tried = False
        self._others: list[str] = []
        self._listed = -inf

    def listen(self) -> int | None:
        """Returns what becomes readable when another notifies; None on a file system that has no pipes."""
        if not self._tried:
            self._tried, new = True, self._folder / f"{self._own}.new"
            with suppress(OSError):
                self._folder.mkdir(exist_ok=True)
                os.mkfifo(new, 0o600)
                self._pipe = os.open(new, os.O_RDWR | os.O_NONBLOCK)
                new.rename(self._folder / self._own)  # only now, or a notifier would take it for a dead listener's
        return self._pipe

    def drain(self) -> None:
        if self._pipe is not None:
            with suppress(BlockingIOError):
                os.read(self._pipe, 65536)

    def notify(self) -> None:
        """Wakes the other listeners. A lost notice costs only time, since they also poll."""
        if (now := time.monotonic()) > self._listed + LIST_EVERY:
            self._listed, self._others = now, []
            with suppress(OSError):
                names = os.listdir(self._folder)  # noqa: PTH208 (`glob` takes three times as long)
                self._others = [f"{self._folder}/{it}" for it in names if it.endswith(".bell") and it != self._own]
        for path in self._others:
            self._wake(path)

    def close(self) -> None:
        if self._pipe is not None:
            (self._folder / self._own).unlink(missing_ok=True)
            os.close(self._pipe)
            self._pipe = None

    def _wake(self, path: str) -> None:
        try:
            pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:  # its listener has died
                with suppress(OSError):
                    Path(path).unlink()
            return
        with suppress(OSError):
            os.write(pipe, b".")
        os.close(pipe)
