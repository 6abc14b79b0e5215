"""Makes a worker's calls, in threads, while it goes on with database work."""

import logging
import random
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from treadle.definition.model import Retry
from treadle.engine.execute.poison import Suspicion
from treadle.engine.execute.runner import Lease
from treadle.engine.worker.wakeup import Wakeup
from treadle.outside import Call, Ending, Outcome
from treadle.store.queue.alerts import Alert
from treadle.store.records import run_name

log = logging.getLogger("treadle")


@dataclass(frozen=True, slots=True)
class Ended:
    """A call that has ended, and whose outcome is not committed yet."""

    purpose: Lease | Alert
    outcome: Outcome
    seconds: float


class Calls:
    def __init__(self, most: int, wakeup: Wakeup, *, in_threads: bool = True) -> None:
        """Without threads each call is made on the spot, so that a virtual clock cannot run ahead of it."""
        self._most, self._wakeup, self._in_threads = most, wakeup, in_threads
        self._waiting: SimpleQueue[tuple[Lease | Alert, Call] | None] = SimpleQueue()
        self._threads = 0
        self.open: list[Lease | Alert] = []  # from `start` until the outcome is committed
        self.ended: deque[Ended] = deque()
        self._overruns: dict[Lease, Future[Any]] = {}  # bodies that go on after their time-out has been committed

    @property
    def room(self) -> int:
        return self._most - len(self.open) - len(self._overruns)

    @property
    def suspicion(self) -> Suspicion | None:
        """The suspicion of the runs whose calls are open, or None without any."""
        return max((purpose.suspicion for purpose in self.open if isinstance(purpose, Lease)), default=None)

    @property
    def leases(self) -> list[Lease]:
        """The leases of the calls that are open or still running."""
        return [*(purpose for purpose in self.open if isinstance(purpose, Lease)), *self._overruns]

    def start(self, purpose: Lease | Alert, call: Call) -> None:
        self.open.append(purpose)
        if not self._in_threads:
            self._make(purpose, call)
            return
        if self._threads < len(self.open):
            # Not an executor's threads: those would keep the process from ending while a call hangs.
            threading.Thread(target=self._serve, name="treadle-call", daemon=True).start()
            self._threads += 1
        self._waiting.put((purpose, call))

    def forget(self, count: int) -> None:
        """Forgets the first `count` outcomes, which have been committed."""
        for _ in range(count):
            ended = self.ended.popleft()
            self.open.remove(ended.purpose)
            if isinstance(lease := ended.purpose, Lease) and (body := ended.outcome.overrun):
                log.warning("%s: %s It keeps its place until it ends.", run_name(lease.run), ended.outcome.reason)
                self._overruns[lease] = body
                body.add_done_callback(lambda _: self._wakeup.set())

    def forget_overruns(self) -> bool:
        """Forgets the bodies that have ended at last, and returns whether there were any."""
        count = len(self._overruns)
        self._overruns = {lease: body for lease, body in self._overruns.items() if not body.done()}
        return len(self._overruns) < count

    def close(self, then: Callable[[], None]) -> None:
        """Calls `then` once no body with a place in a `concurrency` is running: at once, or later in a thread."""
        for _ in range(self._threads):
            self._waiting.put(None)

        def wait() -> None:
            while self._uses_places():
                self._wakeup.wait(60)
                self._wakeup.clear()
            then()

        if self._uses_places():
            threading.Thread(target=wait, name="treadle-overrun", daemon=True).start()
        else:
            then()

    def _uses_places(self) -> bool:
        self.forget(len(self.ended))
        self.forget_overruns()
        return any(lease.limiters for lease in self.leases)

    def _serve(self) -> None:
        while work := self._waiting.get():
            self._make(*work)

    def _make(self, purpose: Lease | Alert, call: Call) -> None:
        began = perf_counter()
        try:
            outcome = call()
        except Exception as error:  # else its lease would stay open for ever; the error's text could hold a secret
            outcome = Outcome(Ending.IN_DOUBT, reason=f"The call met a fault in Treadle ({type(error).__name__}).")
        self.ended.append(Ended(purpose, outcome, perf_counter() - began))
        self._wakeup.set()


def back_off(retry: Retry, attempts: int) -> int:
    """Returns the milliseconds until the next attempt, with jitter so that failed calls do not retry together."""
    wait = min(retry.backoff.total_seconds() * 2 ** min(attempts - 1, 40), retry.max_backoff.total_seconds())
    return round(wait * random.uniform(1000, 1100))
