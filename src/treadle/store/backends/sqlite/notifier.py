"""Tells idle workers on this machine of a commit to an SQLite file, so that they need not poll it."""

import errno
import os
import secrets
from contextlib import suppress
from pathlib import Path


class Notifier:
    """Each listener has a named pipe in the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._own = folder, f"{secrets.token_hex(8)}.bell"
        self._pipe: int | None = None
        self._tried = False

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
        with suppress(OSError):
            for name in os.listdir(self._folder):  # noqa: PTH208 (3 µs on every commit, where `glob` takes 9)
                if name.endswith(".bell") and name != self._own:
                    self._wake(f"{self._folder}/{name}")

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
                Path(path).unlink(missing_ok=True)
            return
        with suppress(OSError):
            os.write(pipe, b".")
        os.close(pipe)
