"""The servers and databases that the benchmarks run on. Each is a context manager, and leaves nothing behind.

All have a `version` and the `variables` by which an engine's script finds them. Treadle's also have `fresh` and `size`.
"""

import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent


class Sqlite(ExitStack):
    name = "SQLite"
    version = f"SQLite {sqlite3.sqlite_version}"

    def __init__(self):
        super().__init__()
        self.variables = {}

    @contextmanager
    def fresh(self):
        """Yields the variables that point an app at an empty database."""
        yield {}

    def size(self, folder, environ):
        """In bytes, once the log has been written back."""
        with closing(sqlite3.connect(folder / ".treadle" / "treadle.db")) as connection:
            return connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]


class Postgres(ExitStack):
    """A server of its own on loopback, which the peers use too."""

    name = "PostgreSQL"

    def __init__(self):
        super().__init__()
        sys.path.append(str(HERE.parent / "tests"))
        from support import postgres

        if not postgres.programs():
            sys.exit("PostgreSQL's server is not installed. On Debian: apt install postgresql")
        self._server = self.enter_context(postgres.Postgres(durable=True))
        self.version = f"PostgreSQL {self._server.execute('SHOW server_version')[0][0]}"
        self.variables = {"DATABASE_URL": self._server.url()}

    @contextmanager
    def fresh(self):
        url = self._server.create()
        try:
            yield {"TREADLE_DATABASE_URL": url}
        finally:
            self._server.drop(url)

    def proxy(self, environ, delay):
        """Returns a proxy for that app's database, which counts round trips and adds `delay` seconds to each."""
        from support.proxy import Proxy

        return Proxy(environ["TREADLE_DATABASE_URL"], delay)

    def size(self, folder, environ):
        return self._server.execute("SELECT pg_database_size(current_database())", environ["TREADLE_DATABASE_URL"])[0][
            0
        ]


class Redis(ExitStack):
    """A server of its own on loopback, which syncs every write."""

    def __init__(self):
        super().__init__()
        if not (program := shutil.which("redis-server")):
            sys.exit("Celery needs `redis-server`, which is not installed. On Debian: apt install redis-server")
        self.version = "Redis " + subprocess.check_output([program, "--version"], text=True).split()[2][2:]
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.variables = {"REDIS_URL": f"redis://127.0.0.1:{port}/0"}
        folder = self.enter_context(TemporaryDirectory(prefix="treadle-redis-"))
        log = Path(folder, "log")
        log.touch()
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        command = [program, "--bind", "127.0.0.1", "--port", str(port), "--logfile", log, *durable]
        server = self.enter_context(subprocess.Popen(command, cwd=folder))
        self.callback(server.terminate)
        while "Ready to accept connections" not in log.read_text():
            if server.poll() is not None:
                sys.exit(f"Redis did not start:\n{log.read_text()}")
            time.sleep(0.02)


DATABASES = {"sqlite": Sqlite, "postgres": Postgres}
