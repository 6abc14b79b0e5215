"""The workers that have registered, and which of them are still there."""

from dataclasses import astuple, dataclass

from treadle.store.backends.heartbeat import LEASE, FileHeartbeat
from treadle.store.backends.locks import NOW
from treadle.store.backends.sqlite import SqliteConnection
from treadle.store.journal import Journal

RECONNECT = 3000  # milliseconds that a worker has to connect again before it counts as dead
_CONNECTED = "SELECT 1000 * extract(epoch FROM backend_start) FROM pg_stat_activity WHERE pid = pg_backend_pid()"
_STARTED = "1000 * extract(epoch FROM pg_postmaster_start_time())"


@dataclass(frozen=True, slots=True)
class WorkerCode:
    """The app that a worker started with."""

    app: str  # its digest
    folder: str  # host:path
    functions: str  # the digest of its Python functions' signatures


@dataclass(frozen=True, slots=True)
class Registered:
    id: str
    host: str
    started: int
    seen: int
    dead: bool
    frozen: bool  # or cut off: it is there, and its leases have run out
    code: WorkerCode | None  # None for one that only follows a job
    missing: bool = False  # its connections are gone, and it still has time to connect again


class Workers:
    def __init__(self, journal: Journal, now: int) -> None:
        self._journal, self._now = journal, now

    def register(self, worker: str, host: str) -> None:
        self._journal.execute(
            "INSERT INTO treadle_worker (id, host, started, seen, beat) VALUES (?, ?, ?, ?, 0) ON CONFLICT DO NOTHING",
            *(worker, host, self._now, self._now),
        )

    def lacks_code(self, worker: str) -> bool:
        return bool(self._journal.value("SELECT 1 FROM treadle_worker WHERE id = ? AND app IS NULL", worker))

    def set_code(self, worker: str, code: WorkerCode) -> None:
        sql = "UPDATE treadle_worker SET app = ?, folder = ?, functions = ? WHERE id = ?"
        self._journal.execute(sql, *astuple(code), worker)

    def correct_heartbeats(self) -> None:
        """Moves those in the future to now, so that a worker that has died or frozen is noticed."""
        if isinstance(connection := self._journal.connection, SqliteConnection):
            for worker in self.all():
                if worker.seen > self._now:
                    FileHeartbeat.set_seen(connection.workers_folder / worker.id, self._now)
        for column in ("started", "seen", "beat"):
            self._journal.execute(f"UPDATE treadle_worker SET {column} = ? WHERE {column} > ?", self._now, self._now)

    def lock(self) -> None:
        self._journal.locks.name("workers")

    def leave(self, worker: str) -> bool:
        """False where another has already struck it off."""
        if isinstance(connection := self._journal.connection, SqliteConnection) and not self.is_present(worker):
            (connection.workers_folder / worker).unlink(missing_ok=True)
        return bool(self._journal.query("DELETE FROM treadle_worker WHERE id = ? RETURNING id", worker))

    def is_present(self, worker: str) -> bool:
        """Returns whether its presence lasts. It can after the worker has left, while a call's body goes on."""
        if isinstance(connection := self._journal.connection, SqliteConnection):
            return FileHeartbeat.last_seen(connection.workers_folder, worker) is not None
        name = f"treadle heartbeat {worker}"
        return bool(self._journal.value("SELECT 1 FROM pg_stat_activity WHERE application_name = ?", name))

    def all(self) -> list[Registered]:
        connection, workers = self._journal.connection, []
        present = outage = "FALSE"
        if connection.dialect.concurrent:
            present = "EXISTS (SELECT 1 FROM pg_stat_activity WHERE application_name = 'treadle heartbeat ' || id)"
            # Nobody could beat while the server was down, and it may have come up only just before we connected.
            outage = f"beat < {_STARTED} AND {NOW} - ({_CONNECTED}) < {RECONNECT}"
        for worker, host, started, seen, there, excused, *code in self._journal.query(
            f"SELECT id, host, started, seen, {present}, {outage}, app, folder, functions FROM treadle_worker "
            "ORDER BY started, id"
        ):
            if isinstance(connection, SqliteConnection):
                beat = FileHeartbeat.last_seen(connection.workers_folder, worker)
                dead, seen = beat is None, beat or seen
            else:
                seen = self._now if excused else seen
                dead = not there and self._now - seen > RECONNECT
            missing = connection.dialect.concurrent and not (there or dead or excused)
            frozen = not dead and self._now - seen >= LEASE
            workers.append(
                Registered(worker, host, started, seen, dead, frozen, WorkerCode(*code) if code[0] else None, missing)
            )
        return workers
