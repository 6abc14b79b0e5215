"""One transaction, and the parts of the store as it sees them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from treadle.errors import RunFailure
from treadle.store.backends.base import SPOILT, Statements
from treadle.store.backends.ids import Ids
from treadle.store.backends.locks import NOW, Locks
from treadle.store.backends.session_state import SessionState
from treadle.store.codec import Codec
from treadle.store.data.catalog import Catalog
from treadle.store.data.layout import Layouts
from treadle.store.data.list_fields import ListCache
from treadle.store.data.things import Data
from treadle.store.journal import Journal
from treadle.store.migrations import VERSION_TABLE, refuse_newer
from treadle.store.queries.tallies import Tallies
from treadle.store.queue.alerts import Alerts
from treadle.store.queue.clock import LATEST, ClockRecord
from treadle.store.queue.history import History
from treadle.store.queue.jobs import Jobs
from treadle.store.queue.limiters import LimiterTable
from treadle.store.queue.runs import Queue
from treadle.store.queue.schedules import Once, Schedules
from treadle.store.queue.workers import Workers
from treadle.store.versions import Versions
from treadle.values.dates import from_millis

if TYPE_CHECKING:
    import sqlalchemy

    from treadle.store.backends.shared_connection import SharedConnection

Clock = Callable[[], int]  # milliseconds since 1970


@dataclass(slots=True)
class State:
    """The database's one row of settings and counters. What has changed in it is written at the commit."""

    app: str | None  # the digest of the current app
    layout: int  # moves whenever the things' tables change
    paused: bool
    restored: int | None  # when the backup was taken, while its restore keeps work paused
    deaths: int  # of workers, since work last went well
    last_run: int  # these two on SQLite only
    last_job: int


_STATE = State.__slots__
_WORK = ("treadle_queue", "treadle_gate", "treadle_schedule", "treadle_alert", "treadle_failure")


class Transaction:
    def __init__(
        self,
        connection: Statements,
        locks: Locks,
        codec: Codec,
        layouts: Layouts,
        lists: ListCache,
        clock: Clock | None,
    ) -> None:
        """Without a clock, the time is the server's."""
        journal = self.journal = Journal(connection, locks)
        [(*self._state_read, latest, millis, revision)] = connection.query(
            f"SELECT {', '.join(_STATE)}, {LATEST}, {0 if clock else NOW}, version_num "
            f"FROM treadle_state, {VERSION_TABLE}"
        )
        refuse_newer(connection, revision)  # which may have migrated it since it was opened
        self.state = State(*self._state_read)
        self.millis: int = clock() if clock else millis
        self.now, self.codec, self.locks = from_millis(self.millis), codec, locks
        self.data = Data(journal, layouts, lists, self.now)
        if clock is None and locks.needed:
            locks.on_time = self.data.catch_up
        self.catalog = Catalog(journal, layouts, self.data)
        self.things = self.data.things
        self.queue = Queue(journal, codec, self.millis)
        self.history = History(journal, codec)
        self.jobs = Jobs(journal, codec)
        self.versions = Versions(journal)
        self.workers = Workers(journal, self.millis)
        self.alerts = Alerts(journal)
        self.limiters = LimiterTable(journal)
        self.schedules = Schedules(journal, self.millis)
        self.tallies = Tallies(journal, self.millis)
        self.once = Once(journal)
        self.clock = ClockRecord(journal, self.millis, latest)
        self.savepoint = journal.savepoint
        self.release = journal.release
        self._shared: SharedConnection | None = None
        self._session: SessionState | None = None  # once the present run has had the connection
        self._runs = self._jobs = None
        if connection.dialect.concurrent:
            self._runs, self._jobs = Ids(connection, "treadle_run_id"), Ids(connection, "treadle_job_id")

    def rollback_to(self, mark: int) -> None:
        self._end_sharing()
        self.journal.rollback_to(mark)
        self.data.forget()

    def new_runs(self, count: int = 1) -> int:
        """The first of `count` new run ids in a row."""
        if self._runs:
            return self._runs.take(count)
        self.state.last_run += count
        return self.state.last_run - count + 1

    def new_job(self) -> int:
        if self._jobs:
            self.locks.created(job := self._jobs.take(1))
            return job
        self.state.last_job += 1
        return self.state.last_job

    def sqlalchemy(self) -> sqlalchemy.Connection:
        """For a user's own tables, until `take_back`. What is written is undone with the marks that are open now."""
        self.locks.name("the application's tables")
        self.journal.flush()
        self._shared = self.journal.connection.lend()
        self._session = self._shared.state
        return self._shared.connection()

    def take_back(self) -> None:
        if not self._end_sharing():
            raise RunFailure(SPOILT)

    def end_run(self) -> None:
        """Removes all that the run has set on the connection, and checks the constraints that it has deferred."""
        if self._session:
            self.journal.flush()
            self._session.reset()
            self._session = None

    def finish(self) -> bool:
        """Sends all that is still to be written. Returns whether others should be told that there may be work."""
        if self.locks.refused:  # and a user's `except` swallowed it
            raise self.locks.conflict()
        self.tallies.write()
        self.journal.flush()
        for ids in (self._runs, self._jobs):
            if ids:
                ids.give_back()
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
        return not self.journal.written.isdisjoint(_WORK) or not changes.keys() <= {"last_run", "last_job"}

    def _end_sharing(self) -> bool:
        shared, self._shared = self._shared, None
        return shared is None or shared.end()
