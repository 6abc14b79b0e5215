"""The backend contract on SQLite. A writer has the whole file, so it takes no other lock."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from treadle.store.backends.base import Backend, Connection, Ids, Liveness, Location, NewStart, OpenFile, Statements
from treadle.store.backends.dialect import Dialect
from treadle.store.backends.sqlite.connection import SqliteConnection, add_functions
from treadle.store.backends.sqlite.heartbeat import last_seen, set_seen, workers_folder
from treadle.store.backends.sqlite.starts import LAST_ID, StartStatement

_ADD_START = StartStatement(end="RETURNING job, run")


class SqliteBackend(Backend):
    is_remote = False
    dialect = Dialect(
        name="sqlite",
        serial="INTEGER PRIMARY KEY",
        text="TEXT",
        clustered="WITHOUT ROWID",
        find_text="instr",
        matches="REGEXP",
        length="length",
        has_table="SELECT 1 FROM sqlite_master WHERE name = ?",
        columns="SELECT tables.name, columns.name, columns.type FROM sqlite_master tables, pragma_table_info("
        "tables.name) columns WHERE tables.type = 'table' AND tables.name GLOB 'treadle_*' ORDER BY tables.name, cid",
        list_items="SELECT value AS value FROM json_each(?)",
        list_floats="SELECT exact_number(value) AS value FROM json_each(?)",  # its own reading can be off by a bit
        selective="unlikely",
        for_staging=("PRAGMA cache_size = -131072", "PRAGMA temp.cache_size = -32768"),
        has_booleans=False,
        indexes_all_starts=False,
        keeps_statistics=False,
    )

    def __init__(self, path: Path) -> None:
        self._path, self._workers = path, workers_folder(path)
        self.known_location = Location(os.path.realpath(path))

    def connect(self, *, durable: bool, shared_file: bool, open_file: OpenFile | None = None) -> Connection:
        return SqliteConnection(self, self._path, durable=durable, shared_file=shared_file, open_file=open_file)

    def add_functions(self, raw: Any) -> None:
        add_functions(raw)

    def locate(self, connection: Statements) -> Location:
        return Location(os.path.realpath(connection.query("PRAGMA database_list")[0][2]))

    def join(self, connection: Statements) -> bool:
        connection.execute("UPDATE treadle_state SET paused = paused")  # takes the write lock before any read
        return True

    def ids(self, connection: Statements, series: str) -> Ids:
        return CounterIds(connection, series)

    def start_statement(
        self, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart
    ) -> tuple[str, Sequence[Any]]:
        return _ADD_START.of(app, revision, clock, start)

    def liveness(self, connection: Statements, now: int) -> dict[str, Liveness]:
        rows = connection.query("SELECT id, seen FROM treadle_worker")
        beats = {worker: last_seen(self._workers / worker) for worker, _ in rows}
        return {worker: Liveness(beats[worker] or seen, beats[worker] is None) for worker, seen in rows}

    def has_heartbeat(self, connection: Statements, worker: str) -> bool:
        return last_seen(self._workers / worker) is not None

    def remove_heartbeat(self, worker: str) -> None:
        if last_seen(self._workers / worker) is None:
            (self._workers / worker).unlink(missing_ok=True)

    def rewind_heartbeats(self, connection: Statements, now: int) -> None:
        for worker, state in self.liveness(connection, now).items():
            if state.seen > now:
                set_seen(self._workers / worker, now)


class CounterIds(Ids):
    """Counts on from a column of the state's row."""

    def __init__(self, connection: Statements, series: str) -> None:
        self._connection, self._series = connection, series
        self._taken = 0  # the last one

    def take(self, count: int) -> int:
        self._taken = (self._taken or self.last()) + count
        return self._taken - count + 1

    def finish(self) -> None:
        if self._taken:
            self.set_last(self._taken)

    def keep(self) -> None:
        self._taken = self._taken or self.last()

    def last(self) -> int:
        return int(self._connection.query(f"SELECT {LAST_ID.format(self._series)} FROM treadle_state")[0][0])

    def set_last(self, last: int) -> None:
        self._connection.execute(f"UPDATE treadle_state SET last_{self._series} = ?", [last])
