"""An app's way into its database: a pool of connections, and transactions that know the current app."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeVar

from treadle.app.pool import Opened, Pool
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
        self.pool = Pool(self._open)

    def close(self) -> None:
        self.pool.close()

    def load(self) -> None:
        """Only once: a process that has loaded an app does not put it back over one that another has loaded since."""
        if self._loaded is None:
            definition = self.definition()
            with self.pool.borrow(write=False) as (store, _), store.read() as tx:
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
        with self.pool.borrow(write=True) as (store, plans), store.write() as tx:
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

        def attempt(tx: Transaction) -> tuple[Result, Ledger]:
            plans.follow(tx, self._loaded)
            ledger = (LoggingLedger if self.logs else Ledger)(tx, plans)
            return settled(ledger), ledger

        with self.pool.borrow(write=True) as (store, plans):
            result, ledger = store.transact(attempt)
        if isinstance(ledger, LoggingLedger):
            ledger.log()
        return result

    @contextmanager
    def read(self) -> Iterator[Ledger]:
        """Yields one moment of the database, and changes nothing."""
        with self._reading() as (store, plans), store.read() as tx:
            yield self._begin(tx, plans, None)[0]

    @contextmanager
    def preview(self) -> Iterator[Transaction]:
        """The things as the app's files describe them, without making those files the current app."""
        definition = self.definition()
        with self._reading() as (store, _):
            with store.read() as tx:
                if tx.catalog.fits(definition.schema):
                    yield tx
                    return
            with store.rehearse() as tx:
                deploy(tx, definition)
                yield tx

    def worker(self, caller: Caller, *, calls: int, root: int | None = None, in_threads: bool = True) -> Worker:
        keep = keep_for(self._environment) if root is None and self._durable else None
        store, plans = self.pool.dedicate()
        try:
            with store.read() as tx:
                plans.follow(tx, self._loaded)
        except BaseException:
            store.close()
            raise
        retention = None if keep is None else Retention(store, plans, keep)
        return Worker(store, plans, caller, root=root, calls=calls, in_threads=in_threads, retention=retention)

    @property
    def place(self) -> str:
        if isinstance(self.address, Path):
            return str(self.address)
        with self._reading() as (store, _):
            return store.place

    @contextmanager
    def snapshot(self) -> Iterator[Transaction]:
        """As `read`, without compiling the stored app, so that a backup depends on nothing but the tables."""
        with self._reading() as (store, _), store.read() as tx:
            yield tx

    @contextmanager
    def restoring(
        self, header: Header, pages: Iterable[Page], check: Callable[[Transaction], None]
    ) -> Iterator[Ledger]:
        if not self._exists():
            self._require_app()
        self._loaded = None
        with self.pool.borrow(write=True) as (store, _), store.restoring(header, pages, check) as tx:
            yield (ledger := self._begin(tx, Plans(self._environment), None)[0])
            ledger.settle()

    def copy_to(self, path: Path) -> None:
        with self._reading() as (store, _), closing(Store(path, durable=False)) as copy:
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
    def _reading(self) -> Iterator[Opened]:
        if not self._exists():  # an empty stand-in, so that looking leaves nothing behind
            self._require_app()
            with TemporaryDirectory() as folder, closing(Store(Path(folder, "empty.db"), durable=False)) as store:
                yield store, Plans(self._environment)
        else:
            with self.pool.borrow(write=False) as opened:
                yield opened

    def _open(self) -> Opened:
        store = Store(
            self.address, self._clock, durable=self._durable, shared_file=self._shared_file, read_later=self._read_chunk
        )
        return store, Plans(self._environment)

    def _read_chunk(self, list_id: int, chunk: int) -> Sequence[Value]:
        with self.pool.borrow(write=False) as (store, _), store.read() as tx:
            return tx.codec.read(list_id, chunk)

    def _exists(self) -> bool:
        return not isinstance(self.address, Path) or self.address.exists()

    def _require_app(self) -> None:
        """In a folder with no database, a wrong --app must not look like an app with nothing in it."""
        self.definition()
