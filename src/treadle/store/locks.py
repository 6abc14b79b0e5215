"""How writers that overlap get the same result as if they went one at a time.

A transaction locks what it touches when it first does, and holds it to the end: a type, single things of it (see
`data/type_locks.py`), a root job with everything in it, or a shared part of the engine such as the limiters.

It waits for a lock only while it holds none. Otherwise it only tries, and on failure it retries, this time
waiting for all that it had and wanted (see `wants.py`), in one fixed order: types and named locks, things, jobs. So
there are no deadlocks, and every retry gets further.

An import keeps a type for seconds, and an application's transaction may keep a job for as long, so they also reserve
those locks. Nobody waits for a reserved lock inside a transaction of Treadle's: they do other work, and come back.

A `key` or a `once_per` value has a lock of its own. One that is not free within a moment counts as reserved.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import groupby
from typing import NamedTuple, NoReturn

from treadle.store.backends.base import FIRST_NAME, READ, WRITE, LockKey, Mode, Row, Statements, StoredType
from treadle.store.backends.dialect import Fixed, listed
from treadle.store.backends.errors import Conflict, Reserved


class OutcomesOf(NamedTuple):
    """The work of recording how a root job's calls have ended."""

    root: int


Things = dict[StoredType, dict[str, int]]  # each one's mode


class Wanted(NamedTuple):
    """Locks with their modes. Those of the things' types are among `locks`."""

    locks: Mapping[LockKey, int]
    things: Things


NOTHING = Wanted({}, {})

Work = int | str | OutcomesOf  # an int is a root job, and a str the workflow of a tick
Reservation = LockKey | frozenset[int]  # a lock, or values of which at least one is taken
PutOff = dict[Reservation, set[Work]]  # the work that needs each

LIMITERS = "gates"  # the lock of all limiters
OWN_TABLES = "the application's tables"
LOOK_AGAIN = 0.1  # seconds between tries for a reserved lock
VALUE_PATIENCE = 50  # milliseconds, which outlast a worker's batch
MOST_RESERVED_JOBS = 64  # by one start or cancel; for any others, a worker waits a second before it goes on

# A row can go once every snapshot sees it: until then it tells an older one that it has missed something.
_SWEEP = (
    "DELETE FROM treadle_lock WHERE number IN (SELECT number FROM treadle_lock WHERE age(xmin) > (SELECT "
    "max(age(backend_xmin)) FROM pg_stat_activity WHERE datname = current_database()) FOR UPDATE SKIP LOCKED)"
)


class Locks:
    """One transaction's locks. Where it is the only writer, none is `needed` and none is taken."""

    def __init__(self, connection: Statements, mode: Mode, *, joined: bool = False) -> None:
        """`joined` says that it is an application's transaction, which cannot start again and may stay open."""
        self._connection = connection
        self._locker = connection.backend.locker(connection, mode)
        self.needed = self._locker is not None
        self.may_last = joined and self.needed
        self.held: dict[LockKey, int] = {}
        self.by_thing = False  # whether things may be locked singly
        self.loop: int | None = None  # the job of the run in hand, if that is in a loop and in no list
        self.things: Things = {}
        self.met_writer: Things = {}  # the thing that it could not read
        self.met_readers: LockKey | None = None  # the type of the thing that it could read, and not change
        self.lasting: set[LockKey | int] = set()  # the jobs and values that it has, if they `may_last`
        self.refused = False  # `held` then also has the lock that it did not get
        self.met: Reservation | None = None  # for which it raised Reserved
        self.taken = 0  # how many times it has got one
        self.on_time: Callable[[int], None] = lambda millis: None  # told the server's time whenever it does
        self.avoid: list[int] = []  # jobs not to claim
        self.doing: Work | None = None  # what to put off if a lock turns out to be reserved
        self.put_off: set[Work] = set()
        self._put_off_by_lock: PutOff = {}
        self._own_jobs: set[int] = set()
        self._always_waits = joined
        self._reserved_jobs = 0
        self._postponed: tuple[int, Callable[[], None]] | None = None  # a root job, and what to do once it is locked

    def keep_putting_off(self, work: PutOff) -> None:
        """Avoids the work that needs a lock which is still reserved. `work` is kept up to date, for the next time."""
        for reservation in list(work):
            if not self._is_reserved(reservation):
                del work[reservation]
        self._put_off_by_lock, self.put_off = work, set().union(*work.values())
        self.avoid = [*{*self.avoid, *(job for job in self.put_off if isinstance(job, int))}]

    def take_all(self, wanted: Wanted) -> None:
        """Waits for locks in their fixed order, no later than the next query."""
        for key in sorted(key for key in wanted.locks if not key[0]):
            self._take(key, wanted.locks[key], wait=True)
        for stored, modes in sorted(wanted.things.items()):
            assert self._locker
            self.things[stored] = dict(modes)
            for mode, things in groupby(sorted(modes), modes.__getitem__):
                self._locker.wait_for_things(stored, list(things), mode)
        self._wait_for_jobs([number for is_job, number in wanted.locks if is_job])

    def note_workers(self, count: int) -> None:
        """Has things locked singly if there are several workers. For one, whole types cost less."""
        self.by_thing = self.needed and count > 1 and not self._always_waits

    def acquire(self, name: str, mode: int = WRITE, *, later: bool = False) -> None:
        """Takes a named lock until the transaction ends, or raises Conflict. With `later`, the next query does so."""
        self._acquire(key_of(name), mode, later=later)

    def has_alone(self, name: str) -> bool:
        return self.held.get(key_of(name), 0) & WRITE == WRITE

    def type(self, stored: StoredType, mode: int, *, later: bool) -> None:
        """Does as `acquire` for a type.

        An application's transaction reads things without a lock: its start counts as made when it read them.
        """
        if not (self.may_last and mode == READ):
            self._acquire(stored.key, mode, later=later)

    def try_things(self, stored: StoredType, things: Sequence[str], mode: int, onward: int = 0) -> None:
        """Locks those that are free no later than the next query, and adds them to `things`. See `Locker`."""
        assert self._locker
        held = self.things[stored]

        def note(locked: list[str], millis: int) -> None:
            held.update({thing: held.get(thing, 0) | mode for thing in locked})
            self.on_time(millis)

        self.taken += 1
        self._locker.try_things(stored, things, mode, note, onward)

    def settle(self) -> None:
        """Takes now the locks that were left to the next query."""
        self._connection.send_deferred()

    def refuse_thing(self, stored: StoredType, thing: str, mode: int) -> Conflict:
        self.things[stored][thing], self.met_writer = mode, {stored: {thing: mode}}
        return self.conflict()

    def refuse_change(self, stored: StoredType) -> Conflict:
        self.met_readers = stored.key
        return self.conflict()

    def share(self, name: str) -> None:
        """Takes a named lock beside the others that share it, in any kind of transaction."""
        self.acquire(name, READ)

    def reserve(self, stored: StoredType) -> None:
        """Takes a type for a long write. Starting again would be dear, so from now on it waits for every lock."""
        if self.needed:
            self._always_waits, self.by_thing = True, False
            self._take((False, ~stored.number), WRITE, wait=True)  # the reservation's number is the lock's, inverted
            self._acquire(stored.key, WRITE)

    def values(self, names: Iterable[str]) -> None:
        """Locks keys or values no later than the next query, which may raise Reserved. A rollback releases them."""
        if self._locker and (numbers := frozenset(map(_long_number, names))):
            if numbers in self._put_off_by_lock:
                self._give_way(numbers)
            patience = None if self._always_waits else VALUE_PATIENCE
            self._locker.take_values(numbers, patience, partial(self._give_way, numbers))
            if self.may_last:
                self.lasting |= numbers

    def sweep(self) -> None:
        """Deletes what the locks on values have left."""
        if self.needed:
            self._connection.defer(_SWEEP)

    def postpone(self, root: int, when_locked: Callable[[], None]) -> None:
        """Lets work on a root job begin without its lock. Whatever takes that later, `when_locked` is called.

        Until then it only tries for other locks, so that any wait comes before the work, where it can be measured.
        """
        self._postponed = root, when_locked

    @property
    def is_postponing(self) -> bool:
        return self._postponed is not None

    def lock_postponed(self) -> None:
        """Locks the postponed root no later than the next query. Jobs come last in the order, so it may wait."""
        if self._postponed and self._locker:
            (root, when_locked), self._postponed = self._postponed, None
            if (True, root) not in self.held:
                if any(is_job for is_job, _ in self.held):
                    self._take((True, root), WRITE, wait=False)
                else:
                    self._locker.wait_for_jobs([root], lambda root: self._give_way((True, root)))
                    self.held[True, root] = WRITE
            when_locked()
            self.taken += 1  # so that no open savepoint can undo what that has written

    def job(self, root: int) -> bool:
        """Locks a root job. Returns True if the lock is new, so that what was read before may be out of date."""
        if self._postponed and self._postponed[0] == root:
            return self.jobs({root})
        if not self.needed or root in self._own_jobs or (True, root) in self.held:
            return False
        if self.may_last:
            self._wait_for_jobs([root])
        else:
            self._take((True, root), WRITE, wait=self._may_wait)
        return True

    def jobs(self, roots: Set[int], *, later: bool = False) -> bool:
        """Does as `job` for each of these roots, in one statement. With `later`, the next query may do so."""
        if has_postponed := self._postponed is not None and self._postponed[0] in roots:
            self.lock_postponed()
            self._connection.send_deferred()
        new = [root for root in roots if root not in self._own_jobs and (True, root) not in self.held]
        if not (self.needed and new):
            return has_postponed
        if self._may_wait:
            self._wait_for_jobs(new)
            return True
        dialect = self._connection.dialect
        sql = Fixed(f"SELECT id, {dialect.now} FROM treadle_job WHERE id {dialect.among_ids} FOR UPDATE SKIP LOCKED")
        self.taken += 1

        def note(rows: list[Row]) -> None:
            self.claimed([root for root, _ in rows], rows[-1][1] if rows else None)
            if later and len(rows) < len(new):  # what follows has been read without their locks
                self.held.update({(True, root): WRITE for root in new})
                raise self.conflict()

        self._connection.defer(sql, [listed(new)], note)
        if not later:
            self.settle()
            for root in new:  # another may have it, or it may be gone
                self.job(root)
        return True

    def claimed(self, roots: Collection[int], millis: int | None = None) -> None:
        """Notes the root jobs that a query has locked. `millis` is the server's time then, if the query gave it."""
        if self.needed and roots:
            # A type's lock brings the time up to date, so that is needed here only if one may be held already.
            if any(not is_job and number != _number(LIMITERS) for is_job, number in self.held):
                self.on_time(millis or self._connection.query(f"SELECT {self._connection.dialect.now}")[0][0])
            self.held.update({(True, root): WRITE for root in roots if root not in self._own_jobs})
            self._reserve_jobs(roots)
            if self._postponed and self._postponed[0] in roots:
                self.jobs({self._postponed[0]})

    def met_reserved(self, root: int) -> None:
        """Raises Reserved for a root job that a query has found reserved, unless this transaction may wait for it."""
        if not self.may_last:
            self._give_way((True, root))

    def created(self, job: int) -> None:
        """Notes a new job, which needs no lock since nobody else can see it."""
        if self.needed:
            self._own_jobs.add(job)

    def forget(self) -> None:
        """Lets a rollback release every lock, where nothing that was read under them is used again."""
        self.refused, self.taken = False, 0

    def conflict(self) -> Conflict:
        self.refused = True
        return Conflict(f"{self._connection.place}: another transaction has what this one needs.")

    @property
    def _may_wait(self) -> bool:
        return self._always_waits or not (self.held or self._postponed)

    def _acquire(self, key: LockKey, mode: int, *, later: bool = False) -> None:
        if self.needed and (held := self.held.get(key, 0)) & mode != mode:
            self._take(key, held | mode, wait=self._may_wait, later=later)

    def _wait_for_jobs(self, roots: list[int]) -> None:
        if self._locker and roots:
            self._locker.wait_for_jobs(roots, None if self.may_last else lambda root: self._give_way((True, root)))
            self.taken += 1
            self.claimed(roots)

    def _reserve_jobs(self, roots: Collection[int]) -> None:
        if self._locker and self.may_last:
            self.lasting.update((True, root) for root in roots)
            if some := list(roots)[: MOST_RESERVED_JOBS - self._reserved_jobs]:
                self._locker.reserve_jobs(some)
                self._reserved_jobs += len(some)

    def _take(self, key: LockKey, mode: int, *, wait: bool, later: bool = False) -> None:
        def check(millis: int | None) -> None:
            if millis is None:
                self._give_way(key)
            if not millis:
                raise self.conflict()
            self.on_time(millis)

        assert self._locker
        self.held[key], self.taken = mode, self.taken + 1
        self._locker.take(key, mode, check, wait=wait)
        if not later:
            self.settle()

    def _is_reserved(self, reservation: Reservation) -> bool:
        assert self._locker
        if not isinstance(reservation, frozenset):
            return self._locker.is_reserved(reservation)
        refusals: list[bool] = []
        self._locker.take_values(reservation, 1, partial(refusals.append, True))
        self._connection.send_deferred()
        return bool(refusals)

    def _give_way(self, reservation: Reservation) -> NoReturn:
        """Puts off the work in hand until a lock is free, and raises Reserved."""
        self.refused, self.met = True, reservation
        work = self._put_off_by_lock.setdefault(reservation, set())
        if self.doing is not None:
            work.add(self.doing)
        if isinstance(reservation, frozenset):
            why = "an open transaction has the same `key` or `once_per` value"
        elif reservation[0]:
            work.add(reservation[1])
            why = f"an application's open transaction has changed job-{reservation[1]}"
        else:
            why = "an import is writing a type that this needs"
        raise Reserved(f"{self._connection.place}: {why}. Try again when it has ended.")


@lru_cache(maxsize=64)
def key_of(name: str) -> LockKey:
    return False, _number(name)


def _number(name: str) -> int:
    return FIRST_NAME + (zlib.crc32(name.encode()) >> 2)


def _long_number(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), "big", signed=True)
