"""Group commit: the writes that are waiting share one transaction, and each keeps its own result or error."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeVar

from treadle import tracing
from treadle.app.api.writer import ApiWriter
from treadle.app.database import Database
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError
from treadle.store import Busy, Rejected, Reserved, StoreError

T = TypeVar("T")

SECONDS = 0.02  # after which a batch takes in no more, so that workers get their turns
LOOK_EVERY = 0.1  # for writes whose patience has run out
PUT_OFF = 0.5  # seconds that a write stays out of the way, when a lock that it needs is reserved


@dataclass(slots=True, eq=False)
class _Pending:
    work: Callable[[ApiWriter], Any]
    future: "asyncio.Future[Any]"
    deadline: float
    traceparent: str | None  # of the request
    result: Any = None
    error: Exception | None = None


class Batcher:
    """Takes writes from the event loop, and commits them in batches on one thread."""

    def __init__(self, database: Database, thread: Executor) -> None:
        self._database, self._thread = database, thread
        self._waiting: deque[_Pending] = deque()
        self._lock = threading.Lock()  # for taking from `_waiting`
        self._draining: asyncio.Task[None] | None = None

    def submit(self, work: Callable[[ApiWriter], T], patience: float) -> "asyncio.Future[T]":
        """Returns the result once it is committed. Raises Busy, with nothing done, if it could not begin in time.

        `work` may be called more than once. It may raise a TreadleError until it has changed a job or a run.
        """
        write = _Pending(work, asyncio.get_running_loop().create_future(), monotonic() + patience, tracing.current())
        self._queue(write)
        return write.future

    def _queue(self, write: _Pending) -> None:
        self._waiting.append(write)
        if self._draining is None:
            self._draining = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await asyncio.sleep(0)  # requests that have already been read join this batch
                batch = asyncio.get_running_loop().run_in_executor(self._thread, self._commit_next)
                while not batch.done():
                    await asyncio.wait([batch], timeout=LOOK_EVERY)
                    self._give_up_late()
                for write in batch.result():
                    if isinstance(write.error, Reserved) and monotonic() < write.deadline:
                        asyncio.get_running_loop().call_later(PUT_OFF, self._queue, write)
                    else:
                        _deliver(write)
        finally:
            self._draining = None

    def _give_up_late(self) -> None:
        with self._lock:
            while self._waiting and self._waiting[0].deadline < monotonic():
                write = self._waiting.popleft()
                write.error = Busy("The database was busy with another write for too long, so nothing was done.")
                _deliver(write)

    def _take(self) -> _Pending | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    def _commit_next(self) -> list[_Pending]:
        batch: list[_Pending] = []
        self._commit(batch)
        return batch

    def _commit(self, batch: list[_Pending]) -> None:
        """Commits a batch. An empty one is filled once the transaction is open: until then writes can be given up."""
        may_be_committed = False

        def perform_all(unit: UnitOfWork) -> None:
            nonlocal may_be_committed
            may_be_committed, until = False, monotonic() + SECONDS
            for write in batch:
                _perform(unit, write)
            if not batch:  # after a conflict it takes in no more, or it might never get all its locks
                while monotonic() < until and (taken := self._take()):
                    batch.append(taken)
                    _perform(unit, taken)
            unit.flush()
            unit.tx.journal.flush()
            may_be_committed = True

        try:
            self._database.transact(perform_all, waits=False)
        except Exception as error:
            if len(batch) > 1 and (isinstance(error, Rejected) or not may_be_committed):  # one of them may be the cause
                for write in batch:
                    self._commit([write])
                return
            if not batch and (first := self._take()):
                batch.append(first)
            for write in batch:
                write.error = error


def _perform(unit: UnitOfWork, write: _Pending) -> None:
    mark = unit.tx.savepoint()
    try:
        if write.traceparent:
            with tracing.continuing(write.traceparent):
                write.result, write.error = write.work(ApiWriter(unit)), None
        else:
            write.result, write.error = write.work(ApiWriter(unit)), None
    except StoreError:
        raise
    except TreadleError as error:
        unit.tx.rollback_to(mark)
        write.error = error
    else:
        unit.tx.release(mark)


def _deliver(write: _Pending) -> None:
    if write.future.cancelled():
        return
    if write.error:
        write.future.set_exception(write.error)
    else:
        write.future.set_result(write.result)
