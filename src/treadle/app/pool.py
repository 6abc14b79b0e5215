"""A bounded pool of open stores, which threads borrow for one transaction at a time."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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

    @contextmanager
    def borrow(self, *, write: bool) -> Iterator[Opened]:
        """Yields a store, once one is free. A thread that has one already does not wait, since that could deadlock."""
        thread, closings = threading.get_ident(), self._closings
        permits = None if thread in self._borrowers else self._writing if write else self._reading
        if permits:
            _acquire(permits)
        self._borrowers.append(thread)
        try:
            opened = self._take_idle() or self._open()
            try:
                yield opened
            finally:
                if closings == self._closings and len(self._idle) < READERS + WRITERS:
                    self._idle.append(opened)
                else:
                    opened[0].close()
        finally:
            self._borrowers.remove(thread)
            if permits:
                permits.put(None)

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
        with suppress(IndexError):
            return self._idle.pop()  # the latest, whose caches are warm
        return None


def _permits(count: int) -> SimpleQueue[None]:
    permits: SimpleQueue[None] = SimpleQueue()
    for _ in range(count):
        permits.put(None)
    return permits


def _acquire(permits: SimpleQueue[None]) -> None:
    try:
        permits.get(timeout=WRITE_WAIT)
    except Empty:
        raise Busy(
            f"Other threads have used all of this process's database connections for {WRITE_WAIT:g} s, so nothing "
            "was done. Try again."
        ) from None


def _before_fork() -> None:
    """Two processes cannot share a connection, and SQLite's locks fail in a child that inherits an open one."""
    for pool in list(_pools):
        pool.close_idle()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
os.register_at_fork(before=_before_fork)
