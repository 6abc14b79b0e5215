"""A worker in a thread of the host's process."""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import Self

from treadle.engine.worker.worker import Worker
from treadle.errors import TreadleError
from treadle.python.runtime.calls import Loop

RESTART_AFTER = 1.0  # seconds

log = logging.getLogger("treadle")


class HostedWorker:
    """A worker for `with`, or `start` and `stop`. Under `async with`, async calls run on the host's event loop."""

    def __init__(self, make: Callable[[], Worker], loop: Loop) -> None:
        self._make, self._loop = make, loop
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Starts the worker. That loads the app, so a mistake in the app is raised here."""
        if self._thread is not None:
            raise TreadleError("This worker has been started already. `app.worker()` makes another.")
        self._worker = self._make()
        self._thread = threading.Thread(target=self._work, name="treadle-worker", daemon=True)
        self._thread.start()

    def stop(self, *, soon: bool = False) -> None:
        """Stops the worker as SIGTERM does, or with `soon` as Ctrl-C does. Returns once it has stopped."""
        self._stopping.set()
        if self._thread is not None:
            self._worker.stop(soon=soon)
            self._thread.join()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self.stop(soon=kind is KeyboardInterrupt)

    async def __aenter__(self) -> Self:
        self._loop.host = asyncio.get_running_loop()
        try:
            await asyncio.to_thread(self.start)
        except BaseException:
            self._loop.host = None
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        try:
            # Under `asyncio.run`, Ctrl-C comes as a cancellation.
            await asyncio.to_thread(self.stop, soon=kind in (KeyboardInterrupt, asyncio.CancelledError))
        finally:
            self._loop.host = None

    def _work(self) -> None:
        """Runs the worker, and restarts it after an error, since nobody would notice a thread that had died."""
        worker: Worker | None = self._worker  # run even if it is stopped already, since that closes its connection
        while True:
            try:
                self._worker = worker or self._make()
                self._worker.run(self._stopping.is_set)
                return
            except Exception:
                log.exception("The worker stopped, and starts again in %g s.", RESTART_AFTER)
                worker = None
            if self._stopping.wait(RESTART_AFTER):
                return
