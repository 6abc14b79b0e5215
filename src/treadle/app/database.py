"""An app's way into its database: a connection for each thread, and transactions that know the current app."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from treadle.definition.model import Definition
from treadle.engine.deploy import deploy
from treadle.engine.ledger import Ledger
from treadle.engine.plans import Plans
from treadle.engine.worker import Worker
from treadle.errors import TreadleError
from treadle.outside import Caller, Environment
from treadle.store import Store, Transaction
from treadle.store.store import Clock

log = logging.getLogger("treadle")


class Database:
    def __init__(
        self,
        folder: Path,
        environment: Environment,
        clock: Clock,
        scratch: Path | None,
        definition: Callable[[], Definition],
    ) -> None:
        self._folder, self._environment, self._clock, self._scratch = folder, environment, clock, scratch
        self._path = scratch or folder / ".treadle" / "treadle.db"
        self.definition = definition
        self._loaded: Definition | None = None
        self._local = threading.local()
        self._opened: list[Store] = []

    def close(self) -> None:
        while self._opened:
            self._opened.pop().close()
        self._local = threading.local()

    def load(self) -> None:
        """Only once: a process that has loaded an app does not put it back over one that another has loaded since."""
        if self._loaded is None:
            with self.write(load=True):
                pass

    @contextmanager
    def write(self, *, load: bool) -> Iterator[Ledger]:
        """With `load`, the app's files become the current app first, in the same transaction."""
        definition = self.definition() if load and self._loaded is None else None
        if not load and not self._path.exists():
            self._require_app()
        store, plans = self._own()
        with store.write() as tx:
            plans.follow(tx, definition or self._loaded)
            notes = deploy(tx, definition) if definition else []
            plans.follow(tx, definition)
            ledger = Ledger(tx, plans)
            yield ledger
            ledger.settle()
        self._loaded = definition or self._loaded
        for note in notes:
            log.warning(note)

    @contextmanager
    def read(self, *, apart: bool = False) -> Iterator[Ledger]:
        """Changes nothing. `apart` takes a connection of its own, for a caller that goes on working as it reads."""
        with self._reading(apart=apart) as (store, plans), store.read() as tx:
            plans.follow(tx, self._loaded)
            yield Ledger(tx, plans)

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
        store, plans = self._open(), Plans(self._environment)
        self._opened.append(store)
        with store.read() as tx:
            plans.follow(tx, self._loaded)
        return Worker(store, plans, caller, root=root, calls=calls, in_threads=in_threads)

    def copy_to(self, path: Path) -> None:
        with self._reading(apart=False) as (store, _), closing(Store(path, durable=False)) as copy:
            store.copy_to(copy)

    @contextmanager
    def _reading(self, *, apart: bool) -> Iterator[tuple[Store, Plans]]:
        if not self._path.exists():  # an empty stand-in, so that looking leaves nothing behind
            self._require_app()
            with TemporaryDirectory() as folder, closing(Store(Path(folder, "empty.db"), durable=False)) as store:
                yield store, Plans(self._environment)
        elif apart:
            with closing(self._open()) as store:
                yield store, Plans(self._environment)
        else:
            yield self._own()

    def _own(self) -> tuple[Store, Plans]:
        if not hasattr(self._local, "store"):
            self._local.store, self._local.plans = self._open(), Plans(self._environment)
            self._opened.append(self._local.store)
        return self._local.store, self._local.plans

    def _open(self) -> Store:
        if self._environment.get("TREADLE_DATABASE_URL") and not self._scratch:
            raise TreadleError("TREADLE_DATABASE_URL is set, and this Treadle keeps its data only in SQLite. Unset it.")
        return Store(self._path, self._clock, durable=self._scratch is None)

    def _require_app(self) -> None:
        """In a folder with no database, a wrong --app must not look like an app with nothing in it."""
        self.definition()
