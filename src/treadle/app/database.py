"""An app's way into its database: a connection for each thread, and transactions that know the current app."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from treadle.definition.model import Definition
from treadle.engine.deploy import deploy
from treadle.engine.events import LoggingLedger
from treadle.engine.ledger import Ledger
from treadle.engine.plans import Plans
from treadle.engine.retention import Retention, keep_for
from treadle.engine.worker import Worker
from treadle.outside import Caller, Environment
from treadle.store import Store, Transaction
from treadle.store.address import Address, parse_address
from treadle.store.snapshot import Header, Page
from treadle.store.store import join
from treadle.store.transaction import Clock
from treadle.values.lists import ListView
from treadle.values.types import Value

if TYPE_CHECKING:
    import sqlalchemy

Result = TypeVar("Result")

URL = "TREADLE_DATABASE_URL"

log = logging.getLogger("treadle")


class Database:
    def __init__(
        self,
        folder: Path,
        environment: Environment,
        clock: Clock,
        scratch: Path | None,
        definition: Callable[[], Definition],
        database_url: str | None = None,
    ) -> None:
        """A scratch file comes before the environment's URL, and that before the one in code."""
        self._environment, self._clock, self._durable = environment, clock, scratch is None
        self.address: Address = scratch or folder / ".treadle" / "treadle.db"
        url = None if scratch else environment.get(URL) or database_url
        if url:
            self.address = parse_address(url, URL if environment.get(URL) else "`database_url`")
        self._folder, self._shared_file = folder, bool(url)
        self.definition = definition
        self.logs = False  # the runs and jobs that end in `transact`, as a server's first runs do
        self._loaded: Definition | None = None
        self._local = threading.local()
        self._opened: list[Store] = []
        self._shared: tuple[Store, Plans] | None = None
        self._shared_lock = threading.RLock()
        self._read_chunk = lru_cache(maxsize=32)(self._read_shared_chunk)

    def close(self) -> None:
        while self._opened:
            self._opened.pop().close()
        self._local, self._shared = threading.local(), None

    def load(self) -> None:
        """Only once: a process that has loaded an app does not put it back over one that another has loaded since."""
        if self._loaded is None:
            definition = self.definition()
            with self._own()[0].read() as tx:
                is_current = tx.state.app == definition.digest
            if is_current:
                self._loaded = definition
            else:
                with self.write(load=True):
                    pass

    @contextmanager
    def write(self, *, load: bool) -> Iterator[Ledger]:
        """Excludes every other writer. With `load`, the app's files become the current app first."""
        definition = self.definition() if load and self._loaded is None else None
        if not self._exists():
            self._require_app()
        store, plans = self._own()
        with store.write() as tx:
            ledger, notes = self._begin(tx, plans, definition)
            yield ledger
            ledger.settle()
        self._loaded = definition or self._loaded
        for note in notes:
            log.warning(note)

    def transact(
        self, work: Callable[[Ledger], Result], *, load: bool = True, through: sqlalchemy.Connection | None = None
    ) -> Result:
        """A short write beside other writers; after a conflict `work` is called again.

        `through` is an application's connection, whose transaction it joins and does not commit.
        """

        def settled(ledger: Ledger) -> Result:
            result = work(ledger)
            ledger.settle()
            return result

        if through is not None:
            definition = self.definition() if load and self._loaded is None else None
            with join(through, self.address, self._clock, definition.digest if definition else "") as tx:
                if definition and tx.state.app == definition.digest:
                    self._loaded = definition
                return settled(self._begin(tx, Plans(self._environment), definition)[0])
        if load:
            self.load()
        store, plans = self._own()

        def attempt(tx: Transaction) -> tuple[Result, Ledger]:
            plans.follow(tx, self._loaded)
            ledger = (LoggingLedger if self.logs else Ledger)(tx, plans)
            return settled(ledger), ledger

        result, ledger = store.transact(attempt)
        if isinstance(ledger, LoggingLedger):
            ledger.log()
        return result

    @contextmanager
    def read(self, *, apart: bool = False) -> Iterator[Ledger]:
        """Changes nothing. `apart` takes a connection of its own, for a caller that goes on working as it reads."""
        with self._reading(apart=apart) as (store, plans), store.read() as tx:
            yield self._begin(tx, plans, None)[0]

    @contextmanager
    def shared_read(self) -> Iterator[Ledger]:
        """As `read`, on one connection that all threads take turns at, so that 50 calls do not open 50."""
        with self._shared_lock:
            store, plans = self._shared_store()
            with store.read() as tx:
                yield self._begin(tx, plans, None)[0]

    def portable(self, value: Value) -> Value:
        """The same value, with its stored lists readable from any thread once they are committed."""
        if isinstance(value, ListView):
            return ListView(self._read_chunk, value.list_id, value.start, value.stop)
        if isinstance(value, dict):
            return {name: self.portable(each) for name, each in value.items()}
        return tuple(map(self.portable, value)) if type(value) is tuple else value

    @contextmanager
    def preview(self) -> Iterator[Transaction]:
        """The things as the app's files describe them, without making those files the current app."""
        definition = self.definition()
        with self._reading(apart=False) as (store, _):
            with store.read() as tx:
                if tx.catalog.fits(definition.schema):
                    yield tx
                    return
            with store.rehearse() as tx:
                deploy(tx, definition)
                yield tx

    def worker(self, caller: Caller, *, calls: int, root: int | None = None, in_threads: bool = True) -> Worker:
        store, plans = self._keep_open()
        with store.read() as tx:
            plans.follow(tx, self._loaded)
        keep = keep_for(self._environment) if root is None and self._durable else None
        retention = None if keep is None else Retention(store, plans, keep)
        return Worker(store, plans, caller, root=root, calls=calls, in_threads=in_threads, retention=retention)

    @property
    def place(self) -> str:
        return str(self.address) if isinstance(self.address, Path) else self._own()[0].place

    @contextmanager
    def snapshot(self) -> Iterator[Transaction]:
        """As `read`, without compiling the stored app, so that a backup depends on nothing but the tables."""
        with self._reading(apart=True) as (store, _), store.read() as tx:
            yield tx

    @contextmanager
    def restoring(
        self, header: Header, pages: Iterable[Page], check: Callable[[Transaction], None]
    ) -> Iterator[Ledger]:
        if not self._exists():
            self._require_app()
        store, self._loaded = self._own()[0], None
        with store.restoring(header, pages, check) as tx:
            yield (ledger := self._begin(tx, Plans(self._environment), None)[0])
            ledger.settle()

    def copy_to(self, path: Path) -> None:
        with self._reading(apart=False) as (store, _), closing(Store(path, durable=False)) as copy:
            store.copy_to(copy)

    def _begin(self, tx: Transaction, plans: Plans, load: Definition | None) -> tuple[Ledger, list[str]]:
        if tx.state.app is None and not any(self._folder.glob("app.*")):  # a broken app must not stop a `revoke`
            self._require_app()
        plans.follow(tx, load or self._loaded)
        notes = []
        if load:
            notes = deploy(tx, load)
            plans.follow(tx, load)
        return Ledger(tx, plans), notes

    @contextmanager
    def _reading(self, *, apart: bool) -> Iterator[tuple[Store, Plans]]:
        if not self._exists():  # an empty stand-in, so that looking leaves nothing behind
            self._require_app()
            with TemporaryDirectory() as folder, closing(Store(Path(folder, "empty.db"), durable=False)) as store:
                yield store, Plans(self._environment)
        elif apart:
            with closing(self._open()) as store:
                yield store, Plans(self._environment)
        else:
            yield self._own()

    def _own(self) -> tuple[Store, Plans]:
        if not hasattr(self._local, "opened"):
            self._local.opened = self._keep_open()
        opened: tuple[Store, Plans] = self._local.opened
        return opened

    def _shared_store(self) -> tuple[Store, Plans]:
        self._shared = self._shared or self._keep_open()
        return self._shared

    def _read_shared_chunk(self, list_id: int, chunk: int) -> Sequence[Any]:
        with self._shared_lock:
            return tuple(map(self.portable, self._shared_store()[0].read_chunk(list_id, chunk)))

    def _keep_open(self) -> tuple[Store, Plans]:
        store = self._open()
        self._opened.append(store)
        return store, Plans(self._environment)

    def _open(self) -> Store:
        return Store(self.address, self._clock, durable=self._durable, shared_file=self._shared_file)

    def _exists(self) -> bool:
        return not isinstance(self.address, Path) or self.address.exists()

    def _require_app(self) -> None:
        """In a folder with no database, a wrong --app must not look like an app with nothing in it."""
        self.definition()
