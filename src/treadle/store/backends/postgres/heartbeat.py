"""A worker's heartbeat on PostgreSQL."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from treadle.store.backends.base import Heartbeat
from treadle.store.backends.errors import StoreError
from treadle.store.backends.postgres.locks import NOW

_BEAT = (
    f"INSERT INTO treadle_worker (id, host, started, seen, pooled, beat) VALUES (?, ?, ?, ?, ?, {NOW}) "
    "ON CONFLICT (id) DO UPDATE SET seen = excluded.seen, pooled = excluded.pooled, beat = excluded.beat"
)


class _Connection(Protocol):
    is_pooled: bool

    def reconnect(self) -> None: ...

    def execute(self, sql: str, values: Sequence[Any]) -> None: ...

    def close(self) -> None: ...


class ServerHeartbeat(Heartbeat):
    """A heartbeat on a connection of its own, whose name others can see unless it is pooled."""

    def __init__(self, connection: _Connection, worker: str, host: str, now: int) -> None:
        self.worker, self._row = worker, (worker, host, now)
        self._connection, self._lock = connection, threading.Lock()
        self._stopped = False

    def beat(self, now: int) -> None:
        with self._lock:
            for _ in range(0 if self._stopped else 2):  # the first try may only find that the connection has died
                with suppress(StoreError):
                    self._connection.reconnect()
                    self._connection.execute(_BEAT, (*self._row, now, self._connection.is_pooled))
                    return

    def stop(self) -> None:
        with self._lock:
            self._stopped = True

    def close(self) -> None:
        self.stop()
        self._connection.close()
