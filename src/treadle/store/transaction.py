"""One transaction, and the parts of the store as it sees them."""

from dataclasses import astuple, dataclass

from treadle.store.alerts import Alerts
from treadle.store.catalog import Catalog
from treadle.store.codec import Codec
from treadle.store.connection import Connection
from treadle.store.gates import Gates
from treadle.store.history import History
from treadle.store.jobs import Jobs
from treadle.store.journal import Journal
from treadle.store.layout import Layouts
from treadle.store.list_fields import ListCache
from treadle.store.queue import Queue
from treadle.store.schedules import Once, Schedules
from treadle.store.things import Data
from treadle.store.versions import Versions
from treadle.store.workers import Workers
from treadle.values.dates import from_millis


@dataclass(slots=True)
class State:
    """The database's one row of settings and counters. Changes to it are written at the commit."""

    app: str | None  # the digest of the current app
    layout: int  # moves whenever the things' tables change
    paused: bool
    deaths: int  # of workers, since work last went well
    last_run: int
    last_job: int


class Transaction:
    def __init__(self, connection: Connection, codec: Codec, layouts: Layouts, lists: ListCache, millis: int) -> None:
        self.millis, self.now = millis, from_millis(millis)
        self.codec = codec
        journal = self._journal = Journal(connection)
        [self._state_read] = journal.all("SELECT app, layout, paused, deaths, last_run, last_job FROM treadle_state")
        self.state = State(*self._state_read)
        self.data = Data(journal, layouts, lists, self.now)
        self.catalog = Catalog(journal, layouts, self.data)
        self.things = self.data.things
        self.queue = Queue(journal, codec)
        self.history = History(journal, codec)
        self.jobs = Jobs(journal, codec)
        self.versions = Versions(journal)
        self.workers = Workers(journal)
        self.alerts = Alerts(journal)
        self.gates = Gates(journal)
        self.schedules = Schedules(journal)
        self.once = Once(journal)
        self.mark = journal.mark
        self.keep = journal.keep

    def undo(self, mark: int) -> None:
        self._journal.undo(mark)
        self.data.forget()

    def new_runs(self, count: int = 1) -> int:
        """The first of `count` new run ids in a row."""
        self.state.last_run += count
        return self.state.last_run - count + 1

    def new_job(self) -> int:
        self.state.last_job += 1
        return self.state.last_job

    def commit(self) -> None:
        self.state.layout += self.catalog.changed
        if (state := astuple(self.state)) != self._state_read:
            self._journal.all(
                "UPDATE treadle_state SET app = ?, layout = ?, paused = ?, deaths = ?, last_run = ?, last_job = ?",
                *state,
            )
        self._journal.all("COMMIT")
