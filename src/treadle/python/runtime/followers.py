"""Bounds how many threads work on a job in `app.run` at once, since each is a worker with its own connections."""

import threading
import time
from collections import defaultdict

from treadle.app import Engine
from treadle.definition.lanes import Queues
from treadle.engine.admin.reports import ACTIVE
from treadle.python.runtime.calls import nesting

AT_ONCE = 8
TURN = 1.0  # seconds, after which a thread with no call open gives way to one that waits
POLL_EVERY = 0.25  # seconds; another worker may do the job meanwhile


class Followers:
    """The threads that are in `app.run`, which take turns at being a worker."""

    def __init__(self) -> None:
        # A call that uses `app.run` must not wait for the thread that waits for it, so each depth has its own count.
        self._permits: dict[int, threading.Semaphore] = defaultdict(lambda: threading.Semaphore(AT_ONCE))
        self._waiting: list[threading.Semaphore] = []

    def follow(self, engine: Engine, job: str, queues: Queues) -> None:
        """Works on the job until it is no longer active."""
        permits = self._permits[nesting.get()]
        while self._take_turn(engine, job, queues, permits) == ACTIVE:
            time.sleep(0.001)  # or this thread would take the permit back at once

    def _take_turn(self, engine: Engine, job: str, queues: Queues, permits: threading.Semaphore) -> str:
        """Works on the job for one turn, if a permit comes free. Returns the job's state."""
        self._waiting.append(permits)
        try:
            if not permits.acquire(timeout=POLL_EVERY):
                return engine.job(job).state
        finally:
            self._waiting.remove(permits)
        try:
            until = time.monotonic() + TURN
            follower = engine.follower(job, queues=queues)
            return follower.run(gives_way=lambda: permits in self._waiting and time.monotonic() > until).state
        finally:
            permits.release()
