"""The workers that have registered, and which of them are still there."""

from collections.abc import Collection
from dataclasses import astuple, dataclass

from treadle.definition.lanes import Queues, read_queues
from treadle.store.backends.base import LEASE, Row
from treadle.store.journal import Journal


@dataclass(frozen=True, slots=True)
class WorkerCode:
    """The app that a worker started with."""

    app: str  # its digest
    folder: str  # host:path
    functions: str  # the digest of its Python functions' signatures


@dataclass(frozen=True, slots=True)
class Registered:
    """A worker, as the others see it."""

    id: str
    host: str
    started: int
    seen: int
    dead: bool
    frozen: bool  # or cut off: it is there, and its leases have run out
    code: WorkerCode | None  # None for one that only follows a job
    missing: bool = False  # its connections are gone, and it still has time to connect again
    queues: Queues = None


class Workers:
    def __init__(self, journal: Journal, now: int, count: int) -> None:
        self._journal, self._now, self._backend = journal, now, journal.connection.backend
        self.count = count  # as the transaction began; 0 on a database that has one writer
        self._read: list[Registered] | None = None

    @property
    def are_several(self) -> bool:
        return (self.count or len(self.all())) > 1

    def register(self, worker: str, host: str) -> None:
        self._journal.execute(
            "INSERT INTO treadle_worker (id, host, started, seen, beat) VALUES (?, ?, ?, ?, 0) ON CONFLICT DO NOTHING",
            *(worker, host, self._now, self._now),
        )

    def set_code(self, worker: str, code: WorkerCode) -> None:
        """Stores a worker's code if its row has none: at its start, and after others have taken it for dead."""
        sql = "UPDATE treadle_worker SET app = ?, folder = ?, functions = ? WHERE id = ? AND app IS NULL"
        self._journal.write("treadle_worker", sql, (*astuple(code), worker))

    def set_queues(self, worker: str, queues: Collection[str]) -> None:
        """Stores the queues of a worker that does not take all, as `set_code` stores its code."""
        sql = "UPDATE treadle_worker SET queues = ? WHERE id = ? AND queues IS NULL"
        self._journal.write("treadle_worker", sql, (",".join(sorted(queues)), worker))

    def correct_heartbeats(self) -> None:
        """Moves the heartbeats in the future to now, so that a worker that has died or frozen is noticed."""
        self._backend.rewind_heartbeats(self._journal.connection, self._now)
        for column in ("started", "seen", "beat"):
            self._journal.execute(f"UPDATE treadle_worker SET {column} = ? WHERE {column} > ?", self._now, self._now)

    def lock(self) -> None:
        self._journal.locks.acquire("workers")

    def leave(self, worker: str) -> bool:
        """Removes a worker. Returns False where another has already done so."""
        self._backend.remove_heartbeat(worker)
        self._read = None
        return bool(self._journal.query("DELETE FROM treadle_worker WHERE id = ? RETURNING id", worker))

    def is_present(self, worker: str) -> bool:
        """Returns whether its heartbeat is open. It can be after the worker has left, while a call's body runs."""
        return self._backend.has_heartbeat(self._journal.connection, worker)

    def all(self) -> list[Registered]:
        columns = "id, host, started, pooled, beat, queues, app, folder, functions"
        sql = f"SELECT {columns} FROM treadle_worker ORDER BY started, id"
        rows, workers = list[Row](), []
        self._journal.defer(sql, (), rows.extend)
        liveness = self._backend.liveness(self._journal.connection, self._now)
        for worker, host, started, is_pooled, beat, queues, *stored in rows:
            if worker in liveness:  # or it has left between the two queries
                seen, dead, missing = liveness[worker]
                if is_pooled:  # its connections show nothing, and a beat may have waited long for one
                    seen = max(seen, beat)
                    dead, missing = self._now - seen >= LEASE, False
                frozen, code = not dead and self._now - seen >= LEASE, WorkerCode(*stored) if stored[0] else None
                workers.append(
                    Registered(worker, host, started, seen, dead, frozen, code, missing, read_queues(queues))
                )
        self._read = workers
        return workers

    def as_last_read(self) -> list[Registered]:
        """Returns what `all` last did in this transaction, and reads them only if that is out of date."""
        return self.all() if self._read is None else self._read
