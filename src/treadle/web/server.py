"""One process: the site on uvicorn, a worker beside it, and a watch on the app's files."""

import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NoReturn

import uvicorn
from starlette.applications import Starlette
from starlette.types import ASGIApp

from treadle.app import Worker
from treadle.errors import TreadleError
from treadle.web import api, dashboard, editor
from treadle.web.backend import Backend
from treadle.web.reloading import Reloader

LOOK_EVERY = 0.3  # seconds, for changed files
GRACE = 10  # for replies to end in, on being told to stop
BACKLOG = 2048

_INHERITED = "TREADLE_INHERITED_SOCKET"

log = logging.getLogger("treadle")


def listen(host: str, port: int) -> socket.socket:
    if inherited := os.environ.pop(_INHERITED, None):
        listener = socket.socket(fileno=int(inherited))
        listener.set_inheritable(False)
        return listener
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=BACKLOG
        )
    except (OSError, TypeError) as error:  # the second for a name that is not even well formed
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "No such host"
        raise TreadleError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def restart(listener: socket.socket) -> NoReturn:
    """Replaces this process by the same command. The socket stays open, so callers wait and none is refused."""
    listener.set_inheritable(True)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, _INHERITED: str(listener.fileno())})


def create_site(backend: Backend) -> Starlette:
    """Returns every route as one application. It can be mounted under any path, and needs no lifespan events."""
    pages = dashboard.routes(backend, more=editor.endpoints if backend.edits else None)
    return Starlette(routes=[*api.routes(backend), *pages])


def configure(site: ASGIApp) -> uvicorn.Config:
    """Returns uvicorn's settings, with no access log, since an address can hold a token."""
    return uvicorn.Config(
        site,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_graceful_shutdown=GRACE,
    )


class Server(uvicorn.Server):
    """Serves the site, with the worker and the reloader in threads beside it."""

    def __init__(self, backend: Backend, worker: Worker | None, reloader: Reloader | None) -> None:
        super().__init__(configure(create_site(backend)))
        self._backend, self._worker, self._reloader = backend, worker, reloader
        self._ended = threading.Event()
        self._told_to_stop = self._has_new_code = False

    def stop(self, *, soon: bool = False) -> None:
        """Stops the server, also from a signal handler. Only the first call lets replies and calls end."""
        self.force_exit, self._told_to_stop = self._told_to_stop, True
        self._end(soon=soon)

    def serve_on(self, listener: socket.socket) -> bool:
        """Serves until it is stopped, or its worker meets an error. Returns whether the process should restart."""
        with ThreadPoolExecutor(1, "treadle-work") as thread:
            working = thread.submit(self._worker.run) if self._worker else None
            try:
                if working:
                    working.add_done_callback(self._on_worker_end)
                if self._reloader:
                    threading.Thread(target=self._watch_files, args=[self._reloader], daemon=True).start()
                self.run([listener.dup()])
            finally:
                self._ended.set()
                if not self.should_exit:
                    self._end(soon=True)
                if self._told_to_stop:
                    listener.close()  # or callers would wait unanswered for as long as the worker's calls take
        if working:
            working.result()
        return self._has_new_code and not self._told_to_stop

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the caller's, who passes them on to `stop`

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._backend.stop_waiting()
        await super().shutdown(sockets)

    def _end(self, *, soon: bool) -> None:
        self.should_exit = True
        if self._worker:
            self._worker.stop(soon=soon)

    def _on_worker_end(self, working: "Future[None]") -> None:
        self.should_exit = True

    def _watch_files(self, reloader: Reloader) -> None:
        while not self._ended.wait(LOOK_EVERY) and not self.should_exit:
            has_new_code = reloader.look()
            self._backend.findings = reloader.findings
            if has_new_code:
                log.info("Its Python code or .env has changed, so the server starts anew.")
                self._has_new_code = True
                self._end(soon=True)
