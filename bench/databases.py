"""The databases that Treadle is measured on, each with the engines that it is measured against there.

A database is a context manager with a `version`, `peers`, `fresh` and `size`. A peer is a script in peers/ that takes
a workload and a size, and prints one line of JSON.
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Peer:
    name: str
    targets: dict[str, float]  # for each workload, how many times as fast Treadle should be
    environ: dict[str, str] = field(default_factory=dict)

    def rate(self, workload, size):
        command = [sys.executable, HERE / "peers" / f"peer_{self.name}.py", workload, str(size)]
        done = subprocess.run(command, env=os.environ | self.environ, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{self.name} failed:\n{done.stderr}")
        result = json.loads(done.stdout)
        if not result["rows"] == result["distinct"] == size:
            sys.exit(f"{self.name} did not write each of {size:,} rows once: {result}")
        return result["per_second"]


class Sqlite(ExitStack):
    version = f"SQLite {sqlite3.sqlite_version}"
    peers = (Peer("huey", {"chain": 8, "list": 6}),)

    @contextmanager
    def fresh(self):
        """Gives the variables that give an app an empty database."""
        yield {}

    def size(self, folder, environ):
        """In bytes, once the log has been written back."""
        with closing(sqlite3.connect(folder / ".treadle" / "treadle.db")) as connection:
            return connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]


class Postgres(ExitStack):
    """A server of its own on loopback, which the peer uses too."""

    def __init__(self):
        super().__init__()
        sys.path.append(str(HERE.parent / "tests"))
        from support import postgres

        if not postgres.programs():
            sys.exit("PostgreSQL's server is not installed. Install it, or leave out --database.")
        self._server = self.enter_context(postgres.Postgres(durable=True))
        self.version = f"PostgreSQL {self._server.execute('SHOW server_version')[0][0]}"
        self.peers = (Peer("pgqueuer", {"chain": 20, "list": 3}, {"DATABASE_URL": self._server.url()}),)

    @contextmanager
    def fresh(self):
        url = self._server.create()
        try:
            yield {"TREADLE_DATABASE_URL": url}
        finally:
            self._server.drop(url)

    def size(self, folder, environ):
        return self._server.execute("SELECT pg_database_size(current_database())", environ["TREADLE_DATABASE_URL"])[0][
            0
        ]


DATABASES = {"sqlite": Sqlite, "postgres": Postgres}
