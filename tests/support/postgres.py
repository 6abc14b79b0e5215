"""A throwaway PostgreSQL server on loopback."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

_NOBODY = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # servers refuse to run as root
AS_A_SERVER = {"user": _NOBODY.pw_uid, "group": _NOBODY.pw_gid, "extra_groups": []} if _NOBODY else {}


def programs():
    """The folder with the server's programs, or None. POSTGRES_PROGRAMS names one; Debian keeps them off the PATH."""
    if named := os.environ.get("POSTGRES_PROGRAMS"):
        return Path(named)
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = packaged[-1] if packaged else shutil.which("initdb")
    return found and Path(found).resolve().parent


def server_folder():
    folder = Path(tempfile.mkdtemp(prefix="treadle-postgres-"))
    if _NOBODY:
        os.chown(folder, _NOBODY.pw_uid, _NOBODY.pw_gid)
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, *, durable=False, following=None):
        """With `following` it is a streaming replica of that server."""
        self._folder = server_folder()
        self._names = (f"app_{number}" for number in itertools.count(1))
        if following:
            self._names = following._names
            self._run("pg_basebackup", "-D", "data", "-d", following.url(), "-R", "--checkpoint=fast", "--no-sync")
        else:
            # A locale that sorts by language, so that tests show that the server's order does not leak through.
            order = ["--locale-provider=icu", "--icu-locale=en"] if self._has_icu() else []
            self._run("initdb", "-D", "data", "-U", "treadle", "-A", "trust", "-E", "UTF8", "--locale=C", "-N", *order)
        self.port = free_port()
        with (self._folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
            settings.write("wal_retrieve_retry_interval = 50\nwal_keep_size = 128\n")
            settings.write("" if durable else "fsync = off\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-w")

    def stop(self):
        """As in a crash: the next start has to recover."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate", "-w")

    def promote(self):
        self._run("pg_ctl", "promote", "-D", "data", "-w")

    def url(self, name="postgres"):
        return f"postgresql://treadle@127.0.0.1:{self.port}/{name}"

    def create(self, template="template1"):
        name = next(self._names)
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def drop(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def execute(self, sql, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def _has_icu(self):
        return "--icu-locale" in self._run("initdb", "--help")

    def _run(self, program, *words):
        done = subprocess.run(
            [programs() / program, *words], cwd=self._folder, capture_output=True, text=True, **AS_A_SERVER
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
