"""How writers that overlap get the same result as if they went one at a time.

A transaction locks what it touches when it first does, and holds it to the end: a type's things (to read, to add to, or
both, which is also to change), a root job with everything in it, or a shared part of the engine such as the limiters.

It waits for a lock only while it holds none. Otherwise it only tries, and on failure it retries, this time
waiting for all that it had and wanted, in one fixed order. So there are no deadlocks, and every retry gets further.
"""

import zlib
from collections.abc import Callable, Mapping

from treadle.store.backends.base import WRITE, LockKey, Mode, Statements
from treadle.store.backends.errors import Conflict

Wanted = Mapping[LockKey, int]


class Locks:
    """One transaction's locks. Where it is the only writer, none is `needed` and none is taken."""

    def __init__(self, connection: Statements, mode: Mode, *, can_restart: bool = True) -> None:
        self._connection, self._can_restart = connection, can_restart
        self._locker = connection.backend.locker(connection, mode)
        self.needed = self._locker is not None
        self.held: dict[LockKey, int] = {}
        self.refused = False  # `held` then also has the lock that it did not get
        self.taken = 0  # how many times it has got one
        self.on_time: Callable[[int], None] = lambda millis: None  # told the server's time whenever it does
        self.avoid: list[int] = []  # jobs not to claim
        self._own_jobs: set[int] = set()

    def take_all(self, wanted: Wanted) -> None:
        for key in sorted(wanted):
            self._take(key, wanted[key], wait=True)

    def acquire(self, name: str, mode: int = WRITE) -> None:
        """Takes a named lock until the transaction ends, or raises Conflict."""
        if self.needed:
            key = (False, zlib.crc32(name.encode()) >> 1)
            if (held := self.held.get(key, 0)) & mode != mode:
                self._take(key, held | mode, wait=not (self.held and self._can_restart))

    def job(self, root: int) -> bool:
        """Locks a root job. Returns True if the lock is new, so that what was read before may be out of date."""
        if not self.needed or root in self._own_jobs or (True, root) in self.held:
            return False
        self._take((True, root), WRITE, wait=not (self.held and self._can_restart))
        return True

    def claimed(self, roots: list[int]) -> None:
        """Notes the root jobs that a query has locked."""
        if self.needed and roots:
            if any(not is_job for is_job, _ in self.held):
                self.on_time(self._connection.query(f"SELECT {self._connection.dialect.now}")[0][0])
            self.held.update({(True, root): WRITE for root in roots if root not in self._own_jobs})

    def created(self, job: int) -> None:
        """Notes a new job, which needs no lock since nobody else can see it."""
        if self.needed:
            self._own_jobs.add(job)

    def conflict(self) -> Conflict:
        self.refused = True
        return Conflict(f"{self._connection.place}: another transaction has what this one needs.")

    def _take(self, key: LockKey, mode: int, *, wait: bool) -> None:
        assert self._locker
        millis = self._locker(key, mode, wait)
        self.held[key] = mode
        if not millis:
            raise self.conflict()
        self.taken += 1
        self.on_time(millis)
