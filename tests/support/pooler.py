"""A throwaway PgBouncer on loopback, in front of every database of a test's own server."""

import shutil
import signal
import socket
import subprocess
from urllib.parse import urlsplit

from support.postgres import AS_A_SERVER, free_port, server_folder
from support.processes import wait_until

SETTINGS = """
[databases]
* = host=127.0.0.1 port={server} user=treadle {database}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
default_pool_size = {size}
max_client_conn = 500
server_login_retry = 0.1
server_round_robin = 1
ignore_startup_parameters = {ignored}
"""


def program():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class Pooler:
    """In transaction mode it hands its backends out in turn, so what relies on getting the same one soon fails."""

    def __init__(self, url, mode, size, database="", ignored=""):
        """`url` is the direct one. `database` is added to the line that describes the databases.

        `ignored` names the startup parameters that it drops, and would otherwise refuse.
        """
        self._folder, self.port = server_folder(), free_port()
        self._settings = {"port": self.port, "mode": mode, "size": size, "database": database, "ignored": ignored}
        self._write(port := urlsplit(url).port)
        self.url = url.replace(f":{port}/", f":{self.port}/")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        self._process = subprocess.Popen([program(), "-q", "pgbouncer.ini"], cwd=self._folder, **AS_A_SERVER)
        wait_until(self._is_listening)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def lead_to(self, port):
        """Changes the server, and keeps the clients' connections."""
        self._write(port)
        self._process.send_signal(signal.SIGHUP)

    def _write(self, port):
        (path := self._folder / "pgbouncer.ini").write_text(SETTINGS.format(server=port, **self._settings))
        path.chmod(0o644)

    def _is_listening(self):
        assert self._process.poll() is None, "PgBouncer has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
