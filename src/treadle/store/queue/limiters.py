"""The state of limits, which all workers share. A run that a limit holds back waits at that limit's limiter."""

from collections.abc import Iterable
from dataclasses import dataclass

from treadle.store.journal import Journal
from treadle.store.records import run_name
from treadle.store.table import Columns, insert

TABLE, PLACES, HOLDERS = "treadle_gate", "treadle_place", "treadle_holder"
LOCK = "gates"
_WAITING = f"SELECT 1 FROM treadle_queue WHERE gate = {TABLE}.name"


@dataclass(slots=True)
class Limiter:
    """One limit's state: its rate, its pause, and whose turn it is."""

    name: str
    for_calls: bool  # what waits here also needs room for a call in its worker
    passed: int = 0  # when it last let a run through, if it has a rate
    gap: int = 0
    paused_until: int = 0  # after a 429
    wake: int | None = None  # when to try the next run; None where nobody waits or only an ending run can help
    last_root: int = 0  # whose turn it was
    concurrency: int | None = None

    @property
    def opens(self) -> int:
        return max(self.passed + self.gap, self.paused_until)


@dataclass(frozen=True, slots=True)
class Place:
    """A call's place in a workflow's `concurrency`. It lasts until the body ends, whatever becomes of the run."""

    lease: int
    limiter: str
    run: int
    worker: str


def end_limiter(run: int) -> str:
    """Returns the limiter at which runs wait for this one to end."""
    return run_name(run)


_HOLDING = f"SELECT last AS run FROM treadle_queue WHERE holds = ? UNION ALL SELECT run FROM {HOLDERS} WHERE gate = ?"
_HOLD = insert(HOLDERS, ["run", "gate"])
_COLUMNS, _PLACE = Columns(Limiter), Columns(Place)
_TAKE_PLACE = insert(PLACES, _PLACE.names)
_SAVE = insert(TABLE, _COLUMNS.names, replacing=["name"])


class LimiterTable:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.has_rechecked = False

    def find(self, name: str) -> Limiter | None:
        self._journal.locks.acquire(LOCK)
        row = self._journal.one(f"SELECT {_COLUMNS.list} FROM {TABLE} WHERE name = ?", name)
        return Limiter(*row) if row else None

    def get(self, name: str, *, for_calls: bool = False) -> Limiter:
        """Returns the stored limiter, or else a new one."""
        return self.find(name) or Limiter(name, for_calls)

    def save(self, limiter: Limiter) -> None:
        self._journal.write(TABLE, _SAVE, _COLUMNS.row(limiter))

    def recheck(self, name: str, now: int) -> None:
        """Has the waiting runs looked at again, as when a run frees its place."""
        self._journal.locks.acquire(LOCK)
        self.has_rechecked = True
        self._journal.write(TABLE, f"UPDATE {TABLE} SET wake = ? WHERE name = ? AND wake IS NULL", (now, name))

    def recheck_all(self, now: int) -> None:
        self._journal.execute(f"UPDATE {TABLE} SET wake = ?", now)

    def open_all(self, now: int) -> None:
        """Forgets every wait, for a copy of the database whose clock starts somewhere else."""
        self._journal.execute(f"UPDATE {TABLE} SET wake = ?, passed = 0, paused_until = 0", now)

    def served(self, name: str, root: int, now: int) -> None:
        """Notes whose turn it was, and puts the limiter behind the others that are open."""
        later = "CASE WHEN wake < ? THEN ? ELSE wake END"
        self._journal.write(
            TABLE, f"UPDATE {TABLE} SET last_root = ?, wake = {later} WHERE name = ?", (root, now, now, name)
        )

    def any_due(self) -> bool:
        """Returns whether a run waits for nothing but a limiter's time, or for a call's body to end."""
        opens = f"wake IS NOT NULL OR EXISTS (SELECT 1 FROM {PLACES} WHERE gate = {TABLE}.name)"
        return bool(self._journal.value(f"SELECT 1 FROM {TABLE} WHERE ({opens}) AND EXISTS ({_WAITING}) LIMIT 1"))

    def has_waiting(self, name: str) -> bool:
        return bool(self._journal.value("SELECT 1 FROM treadle_queue WHERE gate = ? LIMIT 1", name))

    def holders(self, name: str, *, of_service: bool) -> int:
        """Returns how much of a `concurrency` is in use. A run and its call's place count as one."""
        if of_service:
            return int(self._journal.value("SELECT count(*) FROM treadle_queue WHERE service = ?", name))
        runs = f"({_HOLDING}) AS holding WHERE run NOT IN (SELECT run FROM {PLACES} WHERE gate = ?)"
        both = f"SELECT (SELECT count(*) FROM {runs}) + (SELECT count(*) FROM {PLACES} WHERE gate = ?)"
        return int(self._journal.value(both, name, name, name, name))

    def set_holder(self, run: int, names: Iterable[str]) -> None:
        """Stores the limits that a run holds besides its own workflow's."""
        self._journal.write(HOLDERS, f"DELETE FROM {HOLDERS} WHERE run = ?", (run,))
        for name in names:
            self._journal.write(HOLDERS, _HOLD, (run, name))

    def is_deadlock(self, name: str, run: int) -> bool:
        """Returns whether a limiter is full of runs that all wait, through others, for this run's places."""
        waits = f"SELECT last, gate FROM treadle_queue WHERE last IN ({_HOLDING})"
        names = [name]
        for each in names:
            limiter, holders = self.find(each), self._journal.query(waits, each, each)
            others = {waits_at for holder, waits_at in holders if holder != run}
            if limiter is None or limiter.concurrency is None or len(holders) < limiter.concurrency or None in others:
                return False
            names += others.difference(names)
        return True

    def places(self) -> list[Place]:
        return [Place(*row) for row in self._journal.query(f"SELECT {_PLACE.list} FROM {PLACES}")]

    def places_of(self, run: int) -> list[str]:
        """Returns the limiters at which a call of this run is still running."""
        return self._journal.column(f"SELECT gate FROM {PLACES} WHERE run = ?", run)

    def take_place(self, place: Place) -> None:
        self._journal.write(PLACES, _TAKE_PLACE, _PLACE.row(place))

    def free_place(self, lease: int) -> None:
        self._journal.write(PLACES, f"DELETE FROM {PLACES} WHERE lease = ?", (lease,))

    def soonest(self, root: int | None, room_for_calls: bool, limit: int) -> list[Limiter]:
        where, values = (f"AND EXISTS ({_WAITING} AND root = ?)", [root]) if root is not None else ("", [])
        if not room_for_calls:
            where += " AND NOT for_calls"
        sql = f"SELECT {_COLUMNS.list} FROM {TABLE} WHERE wake IS NOT NULL {where} ORDER BY wake LIMIT ?"
        return [Limiter(*row) for row in self._journal.query(sql, *values, limit)]

    def sweep(self, now: int) -> None:
        """Forgets the limiters that hold nothing back, since `per` makes one for every key."""
        idle = f"FROM {TABLE} WHERE passed + gap <= ? AND paused_until <= ? AND NOT EXISTS ({_WAITING})"
        if self._journal.value(f"SELECT 1 {idle} LIMIT 1", now, now):
            self._journal.locks.acquire(LOCK)
            self._journal.execute(f"DELETE {idle}", now, now)
