"""How writers that overlap get the same result as if they went one at a time.

A transaction locks what it touches when it first does, and holds it to the end: a type's things (to read, to add to, or
both, which is also to change), a root job with everything in it, or a shared part of the engine such as the limiters.

It waits for a lock only while it holds none. Otherwise it only tries, and on failure it retries, this time
waiting for all that it had and wanted, in one fixed order. So there are no deadlocks, and every retry gets further.

An import keeps a type for seconds, so it also takes that lock's reservation, whose number is the lock's inverted.
Nobody waits for a reserved lock inside a transaction of Treadle's: they do other work, and come back.
"""

import time
import zlib
from collections.abc import Callable, Mapping, Set

from treadle.store.backends.base import READ, WRITE, LockKey, Mode, Statements
from treadle.store.backends.dialect import listed
from treadle.store.backends.errors import Conflict, Reserved

Wanted = Mapping[LockKey, int]
Work = int | str  # a root job, or the workflow of a tick
PutOff = dict[LockKey, set[Work]]  # by a reserved lock, the work that needs it

LOOK_AGAIN = 0.1  # seconds between tries for a reserved lock
LIMITERS = "gates"  # the lock of all limiters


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
        self.doing: Work | None = None  # what to put off if a lock turns out to be reserved
        self.put_off: set[Work] = set()
        self._put_off_by_lock: PutOff = {}
        self._own_jobs: set[int] = set()
        self._has_reserved = False

    def keep_putting_off(self, work: PutOff) -> None:
        """Avoids the work that needs a lock which is still reserved. `work` is kept up to date, for the next time."""
        assert self._locker
        for is_job, number in list(work):
            if self._locker((is_job, ~number), READ, False):
                del work[is_job, number]
        self._put_off_by_lock, self.put_off = work, set().union(*work.values())
        self.avoid = [*{*self.avoid, *(job for job in self.put_off if isinstance(job, int))}]

    def take_all(self, wanted: Wanted) -> None:
        for key in sorted(key for key in wanted if not key[0]):
            self._take(key, wanted[key], wait=True)
        self._wait_for_jobs([number for is_job, number in wanted if is_job])

    def acquire(self, name: str, mode: int = WRITE) -> None:
        """Takes a named lock until the transaction ends, or raises Conflict."""
        if self.needed:
            key = (False, _number(name))
            if (held := self.held.get(key, 0)) & mode != mode:
                self._take(key, held | mode, wait=self._may_wait)

    def reserve(self, name: str) -> None:
        """Takes a named lock for a long write. Starting again would be dear, so from now on it waits for every lock."""
        if self.needed:
            self._has_reserved = True
            self._take((False, ~_number(name)), WRITE, wait=True)
            self.acquire(name)

    def job(self, root: int) -> bool:
        """Locks a root job. Returns True if the lock is new, so that what was read before may be out of date."""
        if not self.needed or root in self._own_jobs or (True, root) in self.held:
            return False
        self._take((True, root), WRITE, wait=self._may_wait)
        return True

    def jobs(self, roots: Set[int]) -> bool:
        """Does as `job` for each of these roots, in one statement."""
        new = [root for root in roots if root not in self._own_jobs and (True, root) not in self.held]
        if not (self.needed and new):
            return False
        if self._may_wait:
            self._wait_for_jobs(new)
            return True
        got = [root for (root,) in self._connection.query(f"{self._lock_jobs} SKIP LOCKED", [listed(new)])]
        self.taken += 1
        self.claimed(got)
        for root in set(new).difference(got):  # another has it, or it is gone
            self.job(root)
        return True

    def claimed(self, roots: list[int]) -> None:
        """Notes the root jobs that a query has locked."""
        if self.needed and roots:
            # A type's lock brings the time up to date, so that is needed here only if one may be held already.
            if any(not is_job and number != _number(LIMITERS) for is_job, number in self.held):
                self.on_time(self._connection.query(f"SELECT {self._connection.dialect.now}")[0][0])
            self.held.update({(True, root): WRITE for root in roots if root not in self._own_jobs})

    def created(self, job: int) -> None:
        """Notes a new job, which needs no lock since nobody else can see it."""
        if self.needed:
            self._own_jobs.add(job)

    def conflict(self) -> Conflict:
        self.refused = True
        return Conflict(f"{self._connection.place}: another transaction has what this one needs.")

    @property
    def _lock_jobs(self) -> str:
        return f"SELECT id FROM treadle_job WHERE id {self._connection.dialect.among_ids} ORDER BY id FOR UPDATE"

    def _wait_for_jobs(self, roots: list[int]) -> None:
        if roots:
            self._connection.defer(self._lock_jobs, [listed(roots)])
            self.taken += 1
            self.claimed(roots)

    @property
    def _may_wait(self) -> bool:
        return self._has_reserved or not (self.held and self._can_restart)

    def _take(self, key: LockKey, mode: int, *, wait: bool) -> None:
        millis = self._ask(key, mode, wait)
        self.held[key] = mode
        if not millis:
            raise self.conflict()
        self.taken += 1
        self.on_time(millis)

    def _ask(self, key: LockKey, mode: int, wait: bool) -> int:
        assert self._locker
        while True:
            try:
                return self._locker(key, mode, wait)
            except Reserved:
                if self._can_restart:
                    self.refused = True
                    if self.doing is not None:
                        self._put_off_by_lock.setdefault(key, set()).add(self.doing)
                    raise
                time.sleep(LOOK_AGAIN)


def _number(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1
