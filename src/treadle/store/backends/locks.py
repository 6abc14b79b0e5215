"""How writers that overlap, on PostgreSQL, get the same result as if they went one at a time.

A transaction locks what it touches when it first does, and holds it to the end: a type's things (to read, to add to, or
both, which is also to change), a root job with everything in it, or a shared part of the engine such as the limiters.

It waits for a lock only while it holds none. Otherwise it only tries, and on failure it starts again, this time
waiting for all that it had and wanted, in one fixed order. So there are no deadlocks, and every new start gets further.
"""

import random
import zlib
from collections.abc import Callable, Mapping

from treadle.store.backends.base import Conflict, Statements

READ, ADD, WRITE = 1, 2, 3

# Readers share with readers and adders with adders, which one advisory lock cannot say. Several can: a reader shares
# them all, and an adder takes any one for itself.
STRIPES = 8
SPACE = 0x7472_0000  # Treadle's advisory locks have this, plus the stripe, as their first key

NOW = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)"

Key = tuple[bool, int]  # whether it is a job; its id, or the hash of a name
Wanted = Mapping[Key, int]


def app_lock(*, sole: bool) -> str:
    """Every writer shares this lock, except one that must be alone."""
    return f"SELECT pg_advisory_xact_lock{'' if sole else '_shared'}({SPACE - 1}, 0)"


class Locks:
    def __init__(self, connection: Statements, *, needed: bool, can_restart: bool = True) -> None:
        self._connection, self.needed, self._can_restart = connection, needed, can_restart
        self.held: dict[Key, int] = {}
        self.refused = False  # `held` then also has the lock that it did not get
        self.taken = 0  # how many times it has got one
        self.on_time: Callable[[int], None] = lambda millis: None  # told the server's time whenever it does
        self.avoid: list[int] = []  # jobs not to claim
        self._own_jobs: set[int] = set()

    def take_all(self, wanted: Wanted) -> None:
        for key in sorted(wanted):
            self._take(key, wanted[key], wait=True)

    def name(self, name: str, mode: int = WRITE) -> None:
        if self.needed:
            key = (False, zlib.crc32(name.encode()) >> 1)
            if (held := self.held.get(key, 0)) & mode != mode:
                self._take(key, held | mode, wait=not (self.held and self._can_restart))

    def job(self, root: int) -> bool:
        """Whether the lock is new, so that what was read of the job before may be out of date."""
        if not self.needed or root in self._own_jobs or (True, root) in self.held:
            return False
        self._take((True, root), WRITE, wait=not (self.held and self._can_restart))
        return True

    def claimed(self, roots: list[int]) -> None:
        if self.needed and roots:
            if any(not is_job for is_job, _ in self.held):
                self.on_time(self._connection.query(f"SELECT {NOW}")[0][0])
            self.held.update({(True, root): WRITE for root in roots if root not in self._own_jobs})

    def created(self, job: int) -> None:
        if self.needed:
            self._own_jobs.add(job)

    def conflict(self) -> Conflict:
        self.refused = True
        return Conflict(f"{self._connection.place}: another transaction has what this one needs.")

    def _take(self, key: Key, mode: int, *, wait: bool) -> None:
        is_job, number = key
        if is_job:
            row = f"SELECT 1 FROM treadle_job WHERE id = {number}"
            got = f"EXISTS ({row} FOR UPDATE{'' if wait else ' SKIP LOCKED'}) OR NOT EXISTS ({row})"
        else:
            first = SPACE + random.randrange(STRIPES) if mode == ADD else SPACE
            stripes = f"generate_series({first}, {first if mode == ADD else SPACE + STRIPES - 1}) AS stripe"
            lock = f"advisory_xact_lock{'_shared' if mode == READ else ''}(stripe, {number})"
            got = f"(SELECT {f'count(pg_{lock}) > 0' if wait else f'bool_and(pg_try_{lock})'} FROM {stripes})"
        [(millis,)] = self._connection.query(f"SELECT CASE WHEN {got} THEN {NOW} ELSE 0 END")
        self.held[key] = mode
        if not millis:
            raise self.conflict()
        self.taken += 1
        self.on_time(millis)
