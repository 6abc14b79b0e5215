"""A worker's heartbeat as a file that it keeps locked, whose time of change is its last beat."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from treadle.store.backends.base import Heartbeat


class FileHeartbeat(Heartbeat):
    def __init__(self, folder: Path, worker: str, now: int) -> None:
        folder.mkdir(exist_ok=True)
        self.worker, self._path = worker, folder / worker
        self._file = self._path.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self.beat(now)

    def beat(self, now: int) -> None:
        set_seen(self._path, now)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


def workers_folder(database: Path) -> Path:
    return Path(f"{os.path.realpath(database)}-workers")


def set_seen(path: Path, now: int) -> None:
    with suppress(OSError):
        os.utime(path, ns=(now * 1_000_000, now * 1_000_000))


def last_seen(path: Path) -> int | None:
    """Returns the time of the last beat, or None for a worker that has died."""
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return os.fstat(file.fileno()).st_mtime_ns // 1_000_000
    return None
