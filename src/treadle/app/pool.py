"""A bounded pool of open stores, which threads borrow for one transaction at a time."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from queue import Empty, SimpleQueue

from treadle.engine.state.deployment import Deployment
from treadle.store import Busy, Store
from treadle.store.store import WRITE_WAIT

READERS = WRITERS = 5  # counted apart, so that writers who wait for a lock cannot keep its holder from reading

Opened = tuple[Store, Deployment]


class Pool:
    """Lends stores. It takes no lock, since the garbage collector can return one any time, by closing a generator."""

    def __init__(self, open_store: Callable[[], Opened]) -> None:
        self._open = open_store
        self._idle: deque[Opened] = deque()
        self._borrowers: list[int] = []  # a thread's id, for each store that it has
        self._reading, self._writing = _permits(READERS), _permits(WRITERS)
        self._dedicated: set[Store] = set()
        self._closings = 0
        _pools.add(self)

    @property
    def is_in_use(self) -> bool:
        return bool(self._borrowers or self._idle or self._dedicated)

    def borrow(self, *, write: bool) -> AbstractContextManager[Opened]:
        """Lends a store for a block, once one is free. A thread that has one does not wait, as that could deadlock."""
        return _Loan(self, self._writing if write else self._reading)

    def dedicate(self) -> Opened:
        """Returns a store outside the bound, for a worker, which closes it."""
        store, deployment = self._open()
        self._dedicated.add(store)
        store.on_close = lambda: self._dedicated.discard(store)
        return store, deployment

    def close(self) -> None:
        """Closes every store: a borrowed one when it comes back. The next use opens another."""
        self._closings += 1
        self.close_idle()
        for store in self._dedicated.copy():
            store.close()

    def close_idle(self) -> None:
        while opened := self._take_idle():
            opened[0].close()

    def _take_idle(self) -> Opened | None:
        try:
            return self._idle.pop()  # the latest, whose caches are warm
        except IndexError:
            return None


class _Loan:
    """One borrowing. A generator in its place would add a twentieth to a start."""

    __slots__ = ("_closings", "_opened", "_permits", "_pool", "_thread")

    def __init__(self, pool: Pool, permits: SimpleQueue[None]) -> None:
        self._pool, self._thread, self._closings = pool, threading.get_ident(), pool._closings
        self._permits = None if self._thread in pool._borrowers else permits

    def __enter__(self) -> Opened:
        pool = self._pool
        try:
            if self._permits:
                self._permits.get(True, WRITE_WAIT)
        except Empty:
            raise Busy(
                f"Other threads have used all of this process's database connections for {WRITE_WAIT:g} s, so nothing "
                "was done. Try again."
            ) from None
        pool._borrowers.append(self._thread)
        try:
            self._opened = pool._take_idle() or pool._open()
        except BaseException:
            self._end()
            raise
        return self._opened

    def __exit__(self, *exception: object) -> None:
        pool = self._pool
        try:
            if self._closings == pool._closings and len(pool._idle) < READERS + WRITERS:
                pool._idle.append(self._opened)
            else:
                self._opened[0].close()
        finally:
            self._end()

    def _end(self) -> None:
        self._pool._borrowers.remove(self._thread)
        if self._permits:
            self._permits.put(None)


def _permits(count: int) -> SimpleQueue[None]:
    permits: SimpleQueue[None] = SimpleQueue()
    for _ in range(count):
        permits.put(None)
    return permits


def _before_fork() -> None:
    """Two processes cannot share a connection, and SQLite's locks fail in a child that inherits an open one."""
    for pool in list(_pools):
        pool.close_idle()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
os.register_at_fork(before=_before_fork)
