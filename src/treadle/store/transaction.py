"""One transaction, and the parts of the store as it sees them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from treadle.errors import RunFailure
from treadle.store.backends.base import READ, WRITE, Row, Statements
from treadle.store.backends.dialect import Fixed
from treadle.store.backends.errors import SPOILT, Blocked
from treadle.store.codec import Codec
from treadle.store.data.catalog import Catalog
from treadle.store.data.layout import Layouts
from treadle.store.data.list_fields import ListCache
from treadle.store.data.things import ThingTables
from treadle.store.journal import Journal
from treadle.store.locks import OWN_TABLES, Locks
from treadle.store.migrations import VERSION_TABLE, refuse_newer
from treadle.store.queries.tallies import Tallies
from treadle.store.queue.alerts import Alerts
from treadle.store.queue.clock import LATEST, ClockRecord
from treadle.store.queue.flow_steps import FlowSteps
from treadle.store.queue.history import History
from treadle.store.queue.jobs import Jobs
from treadle.store.queue.limiters import LimiterTable
from treadle.store.queue.parts import Part, StoredPart
from treadle.store.queue.runs import Queue
from treadle.store.queue.schedules import Once, Schedules
from treadle.store.queue.signals import Signals
from treadle.store.queue.starts import NEWEST, Key, Starts, tables_with_starts
from treadle.store.queue.undos import Undos
from treadle.store.queue.workers import Workers
from treadle.store.records import Job, Run
from treadle.store.versions import Versions
from treadle.values.dates import from_millis

if TYPE_CHECKING:
    import sqlalchemy

    from treadle.store.backends.shared_connection import SessionState, SharedConnection

Clock = Callable[[], int]  # milliseconds since 1970


def system_clock() -> int:
    return time.time_ns() // 1_000_000


@dataclass(slots=True)
class State:
    """The database's one row of settings and counters. What has changed in it is written at the commit."""

    app: str | None  # the digest of the current app
    layout: int  # moves whenever the things' tables change, and with a rename
    paused: bool
    restored: int | None  # when the backup was taken, while its restore keeps work paused
    deaths: int  # of workers, since work last went well
    redefined: int | None  # the current app's `Deploys.last_redefined`


_STATE = State.__slots__
LAYOUT = _STATE.index("layout")  # in the row of `state_query`
_WORK = {f"treadle_{name}" for name in "start job turn queue gate schedule alert failure delivery".split()}  # noqa: SIM905


def start_clock(connection: Statements, clock: Clock) -> Clock | None:
    """Returns the clock for a start's statement, or None where the server's stands in for it."""
    return None if clock is system_clock and connection.backend.is_remote else clock


def state_query(connection: Statements, clock: Clock) -> str:
    """Returns the query that every transaction begins with."""
    now = connection.dialect.now if clock is system_clock else "NULL"
    workers = "(SELECT count(*) FROM treadle_worker)" if connection.backend.is_remote else "0"
    columns = f"{', '.join(_STATE)}, {LATEST}, {NEWEST}, {now}, {workers}, version_num"
    return Fixed(f"SELECT {columns} FROM treadle_state, {VERSION_TABLE}")


class Transaction:
    """The store's tables at one time, `millis`. In place of the system's clock it takes the server's, if any."""

    def __init__(
        self,
        connection: Statements,
        locks: Locks,
        codec: Codec,
        layouts: Layouts,
        lists: ListCache,
        clock: Clock,
        state: list[Row] | None = None,
    ) -> None:
        """`state` is the answer to `state_query`, if the caller has it."""
        journal = self.journal = Journal(connection, locks)
        state = state or connection.query(state_query(connection, clock))
        [(*self._state_read, latest, newest_start, server_time, workers, revision)] = state
        refuse_newer(connection, revision)  # which may have migrated it since it was opened
        self.state = State(*self._state_read)
        self.millis: int = server_time or clock()
        self.ahead: int = server_time - clock() if server_time else 0  # of this machine's clock, the server's is
        self.is_real_time = clock is system_clock
        self.is_remote = connection.backend.is_remote
        self.now, self.codec, self.locks = from_millis(self.millis), codec, locks
        self.workers = Workers(journal, self.millis, workers)
        locks.note_workers(self.workers.count)
        self.data = ThingTables(journal, layouts, lists, self.now)
        if server_time:
            locks.on_time = self.data.catch_up
        self.catalog = Catalog(journal, layouts, self.data)
        self.catalog.refresh(self.state.layout)
        self.things = self.data.things
        self.queue = Queue(journal, codec, self.millis)
        self.history = History(journal, codec)
        self.jobs = Jobs(journal, codec)
        self.undos = Undos(journal, codec)
        self.versions = Versions(journal)
        self.alerts = Alerts(journal)
        self.limiters = LimiterTable(journal, self.millis)
        self.schedules = Schedules(journal, self.millis)
        self.tallies = Tallies(journal, self.millis)
        self.flow_steps = FlowSteps(journal)
        self.once = Once(journal)
        self.signals = Signals(journal, self.millis, is_real_time=self.is_real_time)
        self.clock = ClockRecord(journal, self.millis, latest, newest_start)
        self.savepoint = journal.savepoint
        self.release = journal.release
        self._shared: SharedConnection | None = None
        self._session: SessionState | None = None  # once the current run has had the connection
        self._runs, self._jobs = connection.backend.ids(connection, "run"), connection.backend.ids(connection, "job")
        self.starts = Starts(journal, codec, self.tallies, self.clock, (self._runs, self._jobs))
        self.has_starts = newest_start is not None  # when it began

    def micros(self) -> int:
        """Returns the database's time at this very moment, in microseconds."""
        began = self.millis * 1000
        return max(began, time.time_ns() // 1000 + self.ahead * 1000) if self.is_real_time else began

    def catch_up(self) -> None:
        """Moves its time forward to this very moment."""
        self.millis = self.micros() // 1000
        self.now = from_millis(self.millis)
        self.data.catch_up(self.millis)

    def rollback_to(self, savepoint: int) -> None:
        self._close_shared()
        self.undo_to(savepoint)

    def undo_to(self, savepoint: int) -> None:
        """Does as `rollback_to` for a function that goes on, and keeps the connection that it has."""
        self.journal.rollback_to(savepoint)
        self.data.roll_back()

    def new_runs(self, count: int = 1) -> int:
        """Returns the first of `count` new run ids in a row."""
        return self._runs.take(count)

    def new_job(self) -> int:
        self.locks.created(job := self._jobs.take(1))
        return job

    def show_starts(self, *, is_reader: bool) -> None:
        """Has listings include the starts."""
        if self.has_starts:
            self.journal.sources, self.journal.finds_starts = tables_with_starts(), is_reader

    def expand_starts(self) -> None:
        """Turns every start into a job and a run, for a sole write that changes them all."""
        if self.has_starts:
            self.journal.sources = {}
            self._expand(self.starts.take_all())

    def expand_start(self, key: Key, value: int | str) -> None:
        """Turns the starts with this job, run or worker into jobs and runs, unless this is a reader."""
        if self.has_starts and not self.journal.finds_starts:
            self._expand(self.starts.take_by(key, value))

    def sqlalchemy(self, patience: int = 0, *, parallel: bool = False) -> sqlalchemy.Connection:
        """Returns a connection for a user's own tables, until `end_sharing`. Open savepoints cover its writes.

        With `patience`, its statements raise Blocked after waiting so many milliseconds for a lock.
        """
        self.locks.acquire(OWN_TABLES, READ if parallel else WRITE, later=True)
        self.journal.hand_over()
        self.data.stop_keeping_answers()
        self._shared = self.journal.connection.share()
        self._session = self._shared.state
        return self._shared.connection(patience)

    def end_sharing(self) -> None:
        """Ends the use of `sqlalchemy`, and fails the run if its writes cannot be kept."""
        if not self._close_shared():
            raise RunFailure(SPOILT)

    def undo_run(self, savepoint: int) -> Blocked | None:
        """Rolls a run back, and ends it. Returns what blocked it, if its function has caught or wrapped that."""
        blocked = None
        try:
            self._close_shared()
        except Blocked as error:
            blocked = error
        self.rollback_to(savepoint)
        self.end_run()
        return blocked

    def end_run(self) -> None:
        """Removes all that the run has set on the connection, and checks the constraints that it has deferred."""
        if self._session:
            self.journal.flush()
            self._session.reset()
            self._session = None

    def finish(self) -> bool:
        """Hands over all that is to be written. Returns whether others should be told that there may be work."""
        if self.locks.refused:  # and a user's `except` swallowed it
            raise self.locks.conflict()
        self.data.finish()
        self.limiters.write()
        self.tallies.write()
        self.journal.hand_over()  # they go with the commit
        self._runs.finish()
        self._jobs.finish()
        self.state.layout += self.catalog.changed
        changes = {
            name: value
            for name, read in zip(_STATE, self._state_read, strict=True)
            if (value := getattr(self.state, name)) != read
        }
        if changes or self.journal.written:
            self.clock.record()
        if changes:
            self.journal.execute(
                f"UPDATE treadle_state SET {', '.join(f'{name} = ?' for name in changes)}", *changes.values()
            )
        return not self.journal.written.isdisjoint(_WORK) or bool(changes)

    def part(self, part: Part) -> StoredPart:
        """Reads a part of a list, and locks nothing."""
        return StoredPart(self.journal, self.jobs, self.queue, part)

    def leased_to(self, worker: str) -> list[Run]:
        """Returns a worker's leased runs, in whichever form they were."""
        self._expand(self.starts.take_by("worker", worker))
        return self.queue.leased_to(worker)

    def _expand(self, starts: Iterable[tuple[Job, Run]]) -> None:
        for job, run in starts:
            if run.lane and run.worker is None:
                self.jobs.place_in(run.lane, job, run.wake, run.wake)
            self.jobs.save(job)
            self.queue.save(run)

    def _close_shared(self) -> bool:
        shared, self._shared = self._shared, None
        return shared is None or shared.end()
