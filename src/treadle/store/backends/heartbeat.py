"""How others know that a worker lives.

It holds a lock that the system lets go of when the process dies, and its heartbeat shows that it is not frozen. The
heartbeat renews all its leases. It needs no transaction, so it goes on through a long step, its own or another's.
"""

from __future__ import annotations

import fcntl
import os
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.store.backends.base import StoreError
from treadle.store.backends.locks import NOW

if TYPE_CHECKING:
    from treadle.store.backends.postgres import PostgresConnection

LEASE = 10_000  # milliseconds without a heartbeat, after which a worker's runs are taken from it


class Heartbeat(ABC):
    worker: str
    _hushed = False

    @abstractmethod
    def beat(self, now: int) -> None:
        """Safe in any thread. It never raises: a beat that fails is only one that is missed."""

    def hush(self) -> None:
        """Before the worker leaves: a late beat would register it again."""
        self._hushed = True

    @abstractmethod
    def close(self) -> None: ...


class FileHeartbeat(Heartbeat):
    def __init__(self, folder: Path, worker: str, now: int) -> None:
        folder.mkdir(exist_ok=True)
        self.worker, self._path = worker, folder / worker
        self._file = self._path.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self.beat(now)

    def beat(self, now: int) -> None:
        self.set_seen(self._path, now)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()

    @staticmethod
    def set_seen(path: Path, now: int) -> None:
        with suppress(OSError):
            os.utime(path, ns=(now * 1_000_000, now * 1_000_000))

    @staticmethod
    def last_seen(folder: Path, worker: str) -> int | None:
        """None for a worker that has died."""
        with suppress(FileNotFoundError), (folder / worker).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return os.fstat(file.fileno()).st_mtime_ns // 1_000_000
        return None


class ServerHeartbeat(Heartbeat):
    """A connection of its own, under a name that others can see for as long as it lasts."""

    def __init__(self, connection: PostgresConnection, worker: str, host: str, now: int) -> None:
        self.worker, self._row = worker, (worker, host, now)
        self._connection, self._lock = connection, threading.Lock()

    def beat(self, now: int) -> None:
        with self._lock:
            for _ in range(0 if self._hushed else 2):  # the first try may only find that the connection has died
                with suppress(StoreError):
                    self._connection.reconnect()
                    self._connection.execute(
                        f"INSERT INTO treadle_worker (id, host, started, seen, beat) VALUES (?, ?, ?, ?, {NOW}) "
                        "ON CONFLICT (id) DO UPDATE SET seen = excluded.seen, beat = excluded.beat",
                        (*self._row, now),
                    )
                    return

    def hush(self) -> None:
        with self._lock:
            super().hush()

    def close(self) -> None:
        self.hush()
        self._connection.close()
