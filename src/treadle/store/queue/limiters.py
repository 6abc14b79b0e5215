"""The state of limits, which all workers share. A run that a limit holds back waits at that limit's limiter.

A transaction that has the lock reads each limiter once, keeps it in memory, and writes the changed ones together. No
savepoint undoes such a change: a run that passes a rate and then fails has still used its slot.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from treadle.definition.lanes import DEFAULT_LANE, Queues
from treadle.store.backends.base import Row
from treadle.store.backends.dialect import Fixed, listed
from treadle.store.journal import Journal
from treadle.store.locks import LIMITERS
from treadle.store.queue.lanes import exists
from treadle.store.records import run_name
from treadle.store.table import Columns, insert

TABLE, PLACES, HOLDERS = "treadle_gate", "treadle_place", "treadle_holder"
RECHECKS = "treadle_recheck"
_LINE = f"treadle_queue WHERE gate = {TABLE}.name"
_WAITING, _LAST_LANE = f"SELECT 1 FROM {_LINE}", f"(SELECT max(lane) FROM {_LINE})"


@dataclass(slots=True)
class Limiter:
    """One limit's state: its rate, its pause, and whose turn it is."""

    name: str
    for_calls: bool  # what waits here also needs room for a call in its worker
    passed: int = 0  # the last slot that was taken, in microseconds, if it has a rate
    gap: int = 0  # microseconds
    paused_until: int = 0  # after a 429
    wake: int | None = None  # when to try the next run; None where nobody waits or only an ending run can help
    last_root: int = 0  # whose turn it was
    concurrency: int | None = None
    debt: int = 0  # microseconds to add to its next gaps, for runs that started long after their slots
    round_end: int = 0  # the newest root when this round of turns began. Newer ones wait, or it might never end

    @property
    def opens(self) -> int:
        """Its next slot, in microseconds."""
        return max(self.passed + self.gap, self.paused_until * 1000)


@dataclass(frozen=True, slots=True)
class Place:
    """A call's place in a workflow's `concurrency`. It lasts until the body ends, whatever becomes of the run."""

    lease: int
    limiter: str
    run: int
    worker: str


class Upkeep(NamedTuple):
    """What a worker looks at once a second."""

    places: list[Place]
    rechecks: list[str]  # the limiters at which applications' transactions have freed something


@dataclass(slots=True)
class _Use:
    """Who is in one `concurrency`."""

    holders: set[int] = field(default_factory=set)  # runs
    places: dict[int, int] = field(default_factory=dict)  # runs, by the lease of their call


def end_limiter(run: int) -> str:
    """Returns the limiter at which runs wait for this one to end."""
    return run_name(run)


def is_served_in(lane: str, root: int | None, as_sql: str) -> str:
    """Returns a test for the limiters whose lines have runs of a lane, which is written `as_sql`, and of any one root.

    A line that has emptied counts as the default lane's, so that a worker comes to end it.
    """
    of_root = "" if root is None else f"AND root = {root:d}"
    own = f"({_WAITING} AND lane = {as_sql} {of_root} ORDER BY root, job, last LIMIT 1) IS NOT NULL"
    return own if lane or root else f"(coalesce({_LAST_LANE}, '') = '' OR {own})"


_HOLDING = f"SELECT last AS run FROM treadle_queue WHERE holds = ? UNION ALL SELECT run FROM {HOLDERS} WHERE gate = ?"
_RECHECK = insert(RECHECKS, ["gate"])
_HOLD = insert(HOLDERS, ["run", "gate"])
_COLUMNS, _PLACE = Columns(Limiter), Columns(Place)
_TAKE_PLACE = insert(PLACES, _PLACE.names)
_SAVE = insert(TABLE, _COLUMNS.names, replacing=["name"])
_ROOT = f"(SELECT {{}}(root) FROM treadle_queue WHERE gate = {TABLE}.name AND lane = '')"
_SELECT = f"SELECT {_COLUMNS.list}, {_LAST_LANE}, {_ROOT.format('min')}, {_ROOT.format('max')} FROM {TABLE}"
# Not `NOT EXISTS`, for which PostgreSQL reads the whole queue until it has statistics.
_OVERRUNS = Fixed(
    f"SELECT gate, run FROM {PLACES} WHERE lease <> coalesce((SELECT lease FROM treadle_queue WHERE last = run), -1)"
)
_USE = (
    "WITH given(name) AS ({0}) SELECT name, CAST(NULL AS BIGINT), CAST(NULL AS BIGINT) FROM given "
    "UNION ALL SELECT holds, last, NULL FROM treadle_queue WHERE holds {1} "
    "UNION ALL SELECT service, last, NULL FROM treadle_queue WHERE service {1} "
    f"UNION ALL SELECT gate, run, NULL FROM {HOLDERS} WHERE gate {{1}} "
    f"UNION ALL SELECT gate, run, lease FROM {PLACES} WHERE gate {{1}}"
)


class LimiterTable:
    def __init__(self, journal: Journal, now: int) -> None:
        self._journal, self._now = journal, now
        self.has_rechecked = False
        self._limiters: dict[str, Limiter | None] = {}  # None for a name that has no row
        self._with_line: set[str] = set()  # runs wait at these, or did when they were read
        self._with_lanes: set[str] = set()  # and some of those runs are outside the default lane
        self._only_roots: dict[str, int] = {}  # of the lines that had one root's runs in the default lane
        self._use: dict[str, _Use] = {}
        self._overruns: set[Row] | None = None
        self._changed: dict[str, Limiter] = {}
        self._to_recheck: set[str] = set()  # and not read

    def is_read(self, name: str) -> bool:
        return name in self._limiters

    def next_slot(self) -> int | None:
        """Returns when a line at a rate next moves, among the limiters that have been read."""
        paced = filter(None, map(self._limiters.get, self._with_line))
        return min((each.wake for each in paced if each.gap and each.wake is not None), default=None)

    def read(self, names: Collection[str], counted: Collection[str] = ()) -> None:
        """Reads limiters in one round trip, and who is in the `concurrency` of the `counted` ones."""
        journal, values = self._journal, self._journal.dialect.values("TEXT")
        unread = [name for name in names if name not in self._limiters]
        journal.locks.acquire(LIMITERS, later=bool(unread))
        if uncounted := [name for name in counted if name not in self._use]:
            self._count(values, [listed(uncounted)])
        if unread:
            sql = Fixed(f"{_SELECT} WHERE name {journal.dialect.among.format(values)}")
            self._keep(journal.query(sql, listed(unread)))
            self._limiters |= {name: None for name in unread if name not in self._limiters}
        elif uncounted:
            journal.flush()

    def due(
        self,
        now: int,
        root: int | None,
        room_for_calls: bool,
        limit: int,
        lane: str = DEFAULT_LANE,
        only: str | None = None,
    ) -> list[Limiter]:
        """Reads the limiters whose lines should be tried in a lane, the longest due first; or `only` one of them."""
        self._journal.locks.acquire(LIMITERS, later=True)
        self.write()
        where, values = f"AND {is_served_in(lane, root, '?')}", list[Any]([lane])
        if only is not None:
            where, values = f"{where} AND name = ?", [*values, only]
        if not room_for_calls:
            where += " AND NOT for_calls"
        rest, values = f"WHERE wake <= ? {where} ORDER BY wake LIMIT {limit}", [now, *values]
        self._count(
            f"SELECT name FROM (SELECT name, concurrency FROM {TABLE} {rest}) AS due WHERE concurrency > 0", values
        )
        self._ask_for_overruns()
        return self._keep(self._journal.query(Fixed(f"{_SELECT} {rest}"), *values))

    def find(self, name: str) -> Limiter | None:
        if name not in self._limiters:
            self.read([name])
        return self._limiters[name]

    def get(self, name: str, *, for_calls: bool = False) -> Limiter:
        """Returns the stored limiter, or else a new one."""
        return self.find(name) or Limiter(name, for_calls)

    def save(self, limiter: Limiter) -> None:
        self._limiters[limiter.name] = self._changed[limiter.name] = limiter

    def write(self) -> None:
        """Gives the changes to the journal. No savepoint may be open."""
        for limiter in self._changed.values():
            self._journal.write(TABLE, _SAVE, _COLUMNS.row(limiter))
        if self._to_recheck:
            among = self._journal.dialect.among.format(self._journal.dialect.values("TEXT"))
            sql = Fixed(f"UPDATE {TABLE} SET wake = ? WHERE name {among} AND wake IS NULL")
            self._journal.write(TABLE, sql, (self._now, listed(self._to_recheck)))
        self._changed, self._to_recheck = {}, set()

    def recheck(self, name: str) -> None:
        """Has the waiting runs looked at again, and the places counted again."""
        self._use.pop(name, None)
        self._nudge(name)

    def ask_for_upkeep(self) -> Callable[[], Upkeep]:
        """Reads the places and takes the rechecks, in the round trip of the next query. The function gives them."""
        journal, places, rechecks = self._journal, list[Row](), list[Row]()
        journal.defer(Fixed(f"SELECT {_PLACE.list} FROM {PLACES}"), (), places.extend)
        if journal.locks.needed:
            journal.defer(Fixed(f"DELETE FROM {RECHECKS} RETURNING gate"), (), rechecks.extend)

        def answer() -> Upkeep:
            journal.connection.send_deferred()
            return Upkeep([Place(*row) for row in places], [name for (name,) in rechecks])

        return answer

    def recheck_all(self) -> None:
        self._change_all(f"UPDATE {TABLE} SET wake = ?", self._now)

    def open_all(self) -> None:
        """Forgets every wait, for a copy of the database whose clock starts somewhere else."""
        self._change_all(f"UPDATE {TABLE} SET wake = ?, passed = 0, paused_until = 0", self._now)

    def any_due(self, queues: Queues = None) -> bool:
        """Returns whether a run waits for nothing but a limiter's time, or for a call's body to end."""
        opens = f"wake IS NOT NULL OR EXISTS (SELECT 1 FROM {PLACES} WHERE gate = {TABLE}.name)"
        has_line = exists(_LINE, queues, lowest=DEFAULT_LANE)
        return bool(self._journal.value(f"SELECT 1 FROM {TABLE} WHERE ({opens}) AND {has_line} LIMIT 1"))

    def has_line(self, limiter: Limiter) -> bool:
        return limiter.name in self._with_line

    def take_only_root(self, name: str) -> int | None:
        """Returns the root that had the line to itself when the limiter was read. It tells that only once."""
        return self._only_roots.pop(name, None)

    def join_line(self, name: str, lane: str) -> None:
        self._with_line.add(name)
        if lane:
            self._with_lanes.add(name)

    def has_other_lanes(self, name: str, lane: str) -> bool:
        """Returns whether runs wait at a limiter, given that none does in this lane."""
        may_have = bool(lane) or name in self._with_lanes
        return may_have and self._journal.value("SELECT max(lane) FROM treadle_queue WHERE gate = ?", name) is not None

    def end_line(self, limiter: Limiter) -> None:
        """Notes that no run waits at a limiter."""
        self._with_line.discard(limiter.name)
        limiter.wake = None
        self.save(limiter)

    def in_use(self, name: str) -> int:
        """Returns how much of a `concurrency` is in use. A run and its call's place count as one."""
        if name not in self._use:
            self.read([name], [name])
        use = self._use[name]
        return len(use.holders) + len(use.places) - len(use.holders.intersection(use.places.values()))

    def hold(self, name: str, run: int) -> None:
        """Counts a run toward a `concurrency`. The run's own row stores that."""
        if use := self._use.get(name):
            use.holders.add(run)

    def release(self, name: str, run: int) -> None:
        """Undoes `hold`, and has the waiting runs looked at again."""
        if use := self._use.get(name):
            use.holders.discard(run)
        self._nudge(name)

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

    def is_overrun(self, name: str, run: int) -> bool:
        """Returns whether an earlier call of this run is still running in a place of this limiter."""
        if self._overruns is None:
            self._ask_for_overruns()
            self._journal.flush()
        return (name, run) in (self._overruns or ())

    def take_place(self, place: Place) -> None:
        self._journal.write(PLACES, _TAKE_PLACE, _PLACE.row(place))
        if use := self._use.get(place.limiter):
            use.places[place.lease] = place.run

    def of_call(self, lease: int) -> list[str]:
        """Returns the limiters at which a call has its places."""
        return self._journal.column(f"SELECT gate FROM {PLACES} WHERE lease = ?", lease)

    def free_places(self, lease: int, names: Iterable[str]) -> None:
        """Frees all the places of a call, which are at these limiters."""
        self._journal.write(PLACES, f"DELETE FROM {PLACES} WHERE lease = ?", (lease,))
        for name in names:
            if use := self._use.get(name):
                use.places.pop(lease, None)

    def sweep(self) -> None:
        """Forgets the limiters that hold nothing back, since `per` makes one for every key."""
        idle = f"FROM {TABLE} WHERE passed + gap <= ? AND paused_until <= ? AND NOT EXISTS ({_WAITING})"
        self.write()
        if self._journal.value(f"SELECT 1 {idle} LIMIT 1", self._now * 1000, self._now):
            self._journal.locks.acquire(LIMITERS)
            self._change_all(f"DELETE {idle}", self._now * 1000, self._now)

    def _change_all(self, sql: str, *values: Any) -> None:
        self.write()
        self._journal.execute(sql, *values)
        self._limiters.clear()

    def _nudge(self, name: str) -> None:
        if self._journal.locks.may_last:  # with the lock, it would stop all limited work until the application commits
            self._journal.write(RECHECKS, _RECHECK, (name,))
            return
        self._journal.locks.acquire(LIMITERS)
        if name not in self._limiters:
            self._to_recheck.add(name)
            self.has_rechecked = True
        elif (limiter := self._limiters[name]) and limiter.wake is None and name in self._with_line:
            limiter.wake, self.has_rechecked = self._now, True
            self.save(limiter)

    def _keep(self, rows: list[Row]) -> list[Limiter]:
        """Returns the limiters of these rows: the ones in memory, if they have been read before."""
        limiters = []
        for *cells, last_lane, first_root, last_root in rows:
            name = cells[0]
            limiter = self._limiters[name] = self._limiters.get(name) or Limiter(*cells)
            limiters.append(limiter)
            if last_lane is not None:
                self.join_line(name, last_lane)
            if first_root is not None and first_root == last_root:
                self._only_roots[name] = first_root
            if name in self._to_recheck:
                self._to_recheck.remove(name)
                self._nudge(name)
        return limiters

    def _ask_for_overruns(self) -> None:
        """Reads the places of calls whose leases have ended, in the next round trip."""
        if self._overruns is None:
            self._overruns = set()
            self._journal.defer(_OVERRUNS, (), self._overruns.update)

    def _count(self, names: str, values: Sequence[Any]) -> None:
        """Reads who is in the `concurrency` of the limiters that a query names, in the next round trip."""

        def keep(rows: list[Row]) -> None:
            found = {name: _Use() for name, run, _ in rows if run is None}
            for name, run, lease in rows:
                if lease is not None:
                    found[name].places[lease] = run
                elif run is not None:
                    found[name].holders.add(run)
            self._use |= {name: use for name, use in found.items() if name not in self._use}

        among = self._journal.dialect.among.format("SELECT name FROM given")
        self._journal.defer(Fixed(_USE.format(names, among)), values, keep)
