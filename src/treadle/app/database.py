"""An app's way into its database: a pool of connections, and transactions that know the current app."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from treadle.app.idempotency import IdempotencyKey
from treadle.app.loader import PASSED_OVER, Loader
from treadle.app.pool import Opened, Pool
from treadle.app.view import View
from treadle.definition.lanes import Queues
from treadle.definition.model import Definition, Workflow
from treadle.engine.admin.log_events import BulkUnitOfWork, LoggingUnitOfWork, foreground_log
from treadle.engine.deploy import loading
from treadle.engine.deploy.apply import Unsettled, deploy
from treadle.engine.deploy.doubtful_names import find_doubt
from treadle.engine.deploy.earlier_apps import renamed_back_to, renamed_since, renames_since
from treadle.engine.deploy.held_runs import release_runs
from treadle.engine.deploy.loading import Decision
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.deploy.renames import renaming_unclear
from treadle.engine.deploy.rollback import Rollback
from treadle.engine.state.deployment import Deployment
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker.pruning import Retention, keep_setting
from treadle.engine.worker.worker import Worker
from treadle.outside import Caller, Environment
from treadle.store import Busy, Conflict, Store, Transaction
from treadle.store.backends.address import Address, backend_for, parse_address
from treadle.store.backends.base import Connection, Mode, NewStart, Row
from treadle.store.backends.hosts import Host
from treadle.store.backends.standby import waiting_for_promotion
from treadle.store.backup.snapshot import Header, TableRows
from treadle.store.deploys import Rename
from treadle.store.joining import Joiner
from treadle.store.store import WRITE_WAIT, waiting_for_reserved, waiting_for_starts
from treadle.store.transaction import Clock
from treadle.values.types import Value

Result = TypeVar("Result")
AnyView = TypeVar("AnyView", bound=View)

URL = "TREADLE_DATABASE_URL"

log = logging.getLogger("treadle")


class _Shared(threading.local):
    unit: UnitOfWork | None = None  # that all of this thread's writes go into, during `once`


class Database:
    """Opens transactions for `app`. The layers above it use only `view`."""

    def __init__(
        self,
        folder: Path,
        environment: Environment,
        clock: Clock,
        scratch: Path | None,
        definition: Callable[[], Definition],
        database_url: str | None = None,
    ) -> None:
        """Opens nothing yet. A scratch file comes before the environment's URL, and that before the one in code."""
        self._environment, self._clock, self._durable = environment, clock, scratch is None
        self.address: Address = scratch or folder / ".treadle" / "treadle.db"
        url = None if scratch else environment.get(URL) or database_url
        if url:
            self.address = parse_address(url, URL if environment.get(URL) else "`database_url`")
        self._folder, self._shared_file = folder, bool(url)
        self.definition = definition
        self.in_background = False  # nobody is watching the runs and jobs that end in `transact`, as in a server
        self.loader = Loader(folder, self.address)
        self._followed: Definition | None = None  # the current app, as `transact` last saw it
        self._alike: Definition | None = None  # the current app as a start last saw it, if its names are those of ours
        self._loading_in: object = None  # the application's SQLite transaction that loaded the app, and may roll back
        self._loading = threading.Lock()
        self._shared = _Shared()
        self._joiner = Joiner(self.address, clock, self.snapshot)
        self.pool = Pool(self._open)

    def close(self) -> None:
        self.pool.close()

    def load(self) -> None:
        """Makes the app's files the current app where that is allowed, at most once in a process."""
        if definition := self._to_load():
            with self.pool.borrow(write=False) as (store, _), store.read() as tx:
                decision = self.loader.check(tx, definition)
            if decision is Decision.CURRENT:
                self.loader.own = definition
            elif decision is Decision.LOAD:
                waiting_for_starts(self._load_alone)

    def _load_alone(self, mode: Mode) -> None:
        with self.write(load=True, mode=mode):
            pass

    def deploy(self, *, rename: bool | None = None) -> None:
        """Makes the app's files the current app, whatever was current before."""
        for note in self.change_app(partial(deploy, confirmed=True), force=True, rename=rename):
            log.warning(note)

    def change_app(
        self, apply: loading.Apply[Result], *, force: bool, rename: bool | None = None, given: Sequence[Rename] = ()
    ) -> Result:
        """Returns what `apply` does, which loads the app that it is given: the files, or else the current one again."""
        definition = self.definition()

        def change(mode: Mode) -> Result:
            with self.write(load=False, mode=mode) as unit:
                if not force and self.loader.check(unit.tx, definition) is not Decision.LOAD:
                    result = apply(unit.tx, unit.deployment.definition, unit.deployment.definition)
                    release_runs(unit, unit.deployment)
                    return result
                result = loading.load(unit, definition, self.loader.origin.folder, apply, rename=rename, given=given)
            self.loader.own = definition
            return result

        return waiting_for_starts(change)

    @contextmanager
    def replacing_app(self, definition: Definition, mode: Mode) -> Iterator[UnitOfWork]:
        """Yields a sole write for loading an app that is not in the files yet."""
        with self.pool.borrow(write=True) as (store, _), store.write(mode=mode) as tx:
            yield (unit := self._begin(tx, Deployment(self._environment), definition, BulkUnitOfWork))
            unit.flush()
        self._log(unit)

    @contextmanager
    def write(self, *, load: bool, mode: Mode = Mode.SOLE) -> Iterator[UnitOfWork]:
        """Yields a write that excludes every other writer. With `load`, it first does as `load` does."""
        if shared := self._shared.unit:
            yield shared
            shared.flush()
            return
        definition = self._to_load() if load else None
        if not self._exists():
            self._require_app()
        with self.pool.borrow(write=True) as (store, deployment), store.write(mode=mode) as tx:
            unit, notes = self._begin(tx, deployment, definition, BulkUnitOfWork), []
            if definition and self.loader.check(tx, definition) is Decision.LOAD:
                notes = loading.load(unit, definition, self.loader.origin.folder, deploy)
            yield unit
            unit.flush()
        self.loader.own = self.loader.own or definition
        self._log(unit)
        for note in notes:
            log.warning(note)

    def join(self, work: Callable[[UnitOfWork], Result], through: Host | None, *, load: bool = True) -> Result:
        """Calls `work` in the application's open transaction, which it does not commit. Without one, as `transact`."""
        with self._host(through) as host:
            if host is None or self._shared.unit:
                return self.transact(work, load=load)
            self._load_beside(host)
            with self._joining(host) as unit:
                return _flushed(work, unit)

    def transact(self, work: Callable[[UnitOfWork], Result], *, load: bool = True, waits: bool = True) -> Result:
        """Calls `work` in a short write beside other writers, and again after a conflict. `load` loads the app first.

        Unless it `waits`, it raises Reserved if an import or an application's transaction has what it needs.
        """
        if self._shared.unit:
            return _flushed(work, self._shared.unit)
        if load:
            self.load()
        elif not self._exists():
            self._require_app()

        def attempt(deployment: Deployment, tx: Transaction) -> tuple[Result, UnitOfWork]:
            unit = self._begin(tx, deployment, kind=LoggingUnitOfWork)
            self._followed = deployment.definition
            return _flushed(work, unit), unit

        def commit() -> tuple[Result, UnitOfWork]:
            with self.pool.borrow(write=True) as (store, deployment):
                return store.transact(partial(attempt, deployment))

        result, unit = waiting_for_reserved(commit) if waits else commit()
        self._log(unit)
        return result

    def once(self, key: IdempotencyKey, work: Callable[[], list[Any]], *, short: bool) -> tuple[list[Any], bool]:
        """Calls `work` unless the key has been used. Returns its outcome, or the first one, and whether it is a repeat.

        All that `work` writes commits together with the key. With `short`, it may write only through `transact`.
        """

        def attempt(unit: UnitOfWork) -> tuple[list[Any], bool]:
            if (earlier := key.earlier(unit.tx)) is not None:
                return earlier, True
            self._shared.unit = unit
            try:
                outcome = work()
            finally:
                self._shared.unit = None
            key.claim(unit.tx, outcome)
            return outcome, False

        if short:
            return self.transact(attempt)
        with self.write(load=False) as unit:
            return attempt(unit)

    def start(self, app: Definition, own: Workflow, start: NewStart, through: Host | None) -> Row | None:
        """Adds a start of this version in one statement, and returns its job and run.

        Returns None where it takes `join`: for example, when an app must be loaded or has been since the last.
        """
        if self._shared.unit:  # it must commit with the rest
            return None
        with self._host(through) as host:
            return self._start(app, own, start, host)

    def renamed_since(self, app: Definition, unit: UnitOfWork) -> RenamedRuns | None:
        """Returns what gives the current names to a start that was made with an app, unless it has them."""
        self.loader.require_same_meaning(unit.tx, app)
        renamed = renamed_since(unit.tx, app, unit.deployment.definition)
        if self.loader.own and app.digest == self.loader.own.digest:
            self._alike = None if renamed else unit.deployment.definition
        return renamed

    def renamed_back_to(self, app: Definition, unit: UnitOfWork) -> RenamedRuns | None:
        """Returns what gives an app's names to a result, unless it has them."""
        self.loader.require_same_meaning(unit.tx, app)
        return renamed_back_to(unit.tx, app, unit.deployment.definition)

    def _start(self, made_with: Definition, own: Workflow, start: NewStart, through: Host | None) -> Row | None:
        if through is not None:
            self._load_beside(through)
        loaded = self.loader.own
        if made_with.digest != (loaded or self.definition()).digest:
            return None
        app = (self._alike or loaded) if loaded else made_with
        if (current := app.workflows.get(own.name)) is None or current.version != own.version:
            return None
        if through is not None:
            ids = self._joiner.start(through, app.digest, start)
            if ids and through.transaction() is not self._loading_in:
                self.loader.own = loaded or app
            return ids
        if not loaded:
            return None
        with self.pool.borrow(write=True) as (store, _):
            return store.start(app.digest, start)

    @contextmanager
    def read(self) -> Iterator[UnitOfWork]:
        """Yields one moment of the database, and changes nothing."""
        with self._reading() as (store, deployment), store.read() as tx:
            yield self._begin(tx, deployment)

    @contextmanager
    def view(self, kind: type[AnyView]) -> Iterator[AnyView]:
        """Yields a read-only `View`, or a subclass with more queries."""
        try:
            with self.read() as unit:
                yield kind(unit)
        except Conflict as conflict:  # on PostgreSQL, a table cannot be read while its columns change
            raise Busy("A deploy or another transaction is changing what this reads. Try again later.") from conflict

    def usable(self) -> Definition:
        """Returns the app that would be current after `load`, and raises as that would."""
        return self._own_unless(lambda tx, own, _: self.loader.check(tx, own) in PASSED_OVER)

    def previewed(self) -> Definition:
        """Returns the app's files; or the current app, where the files are an earlier one that the data has left.

        Refuses files that may have renamed something, since they would read it as empty.
        """

        def takes_current(tx: Transaction, own: Definition, current: Definition) -> bool:
            is_renamed = bool(renames_since(tx, own.digest))
            if is_renamed and not self.loader.is_passed_over(tx, own):
                raise Unsettled("The data has been renamed since these files were current. Run `treadle deploy` first.")
            if (is_renamed or not tx.catalog.fits(own.schema)) and self.loader.is_passed_over(tx, own):
                return True
            if doubt := find_doubt(tx, current, own, ()):
                if self.loader.is_passed_over(tx, own):
                    return True
                raise Unsettled(doubt.question)
            if tx.state.app not in (None, own.digest) and (problem := renaming_unclear(tx, own, ())):
                raise Unsettled(problem)
            return False

        return self._own_unless(takes_current)

    @contextmanager
    def preview(self) -> Iterator[tuple[Transaction, Definition]]:
        """Yields the `previewed` app, and the things as it describes them, without making it current."""
        definition = self.previewed()
        with self._reading() as (store, deployment):
            with store.read() as tx:
                if tx.catalog.fits(definition.schema):
                    yield tx, definition
                    return
            with store.dry_run() as tx:
                deploy(tx, deployment.definition, definition)
                yield tx, definition

    def worker(
        self, caller: Caller, *, calls: int, root: int | None = None, queues: Queues = None, in_threads: bool = True
    ) -> Worker:
        loader, retention, rollback = self.loader, None, None
        store, deployment = self.pool.dedicate()
        try:
            with store.read() as tx:
                deployment.follow(tx, loader.own)
            if root is None and self._durable:
                retention = Retention(store, deployment, keep_setting(self._environment))
                if loader.own:
                    rollback = Rollback(store, deployment, loader.own, loader.origin.folder, loader.passed_over_for)
        except BaseException:
            store.close()
            raise
        return Worker(
            store,
            deployment,
            caller,
            root=root,
            queues=queues,
            calls=calls,
            in_threads=in_threads and not store.is_borrowed,  # its calls share that connection
            retention=retention,
            rollback=rollback,
        )

    @property
    def place(self) -> str:
        if isinstance(self.address, Path):
            return str(self.address)
        with self._reading() as (store, _):
            return store.place

    def has_app(self) -> bool:
        if not self._exists():
            return False
        with self.snapshot() as tx:
            return tx.state.app is not None

    @contextmanager
    def snapshot(self) -> Iterator[Transaction]:
        """Yields a read that does not compile the stored app, so that a backup depends on nothing but the tables."""
        with self._reading() as (store, _), store.read() as tx:
            yield tx

    @contextmanager
    def restoring(
        self, header: Header, pages: Iterable[TableRows], check: Callable[[Transaction], None]
    ) -> Iterator[UnitOfWork]:
        if not self._exists():
            self._require_app()
        self.loader.own = None
        with self.pool.borrow(write=True) as (store, _), store.restoring(header, pages, check) as tx:
            yield (unit := self._begin(tx, Deployment(self._environment), kind=BulkUnitOfWork))
            unit.flush()
        self._log(unit)

    def copy_to(self, path: Path, check: Callable[[], None] = lambda: None) -> None:
        with self._reading() as (store, _), closing(Store(path, durable=False)) as copy:
            store.copy_to(copy, check)

    def _own_unless(self, takes_current: Callable[[Transaction, Definition, Definition], bool]) -> Definition:
        own = self.definition()
        if self._exists():
            with self._reading() as (store, deployment), store.read() as tx:
                deployment.follow(tx, own)
                if takes_current(tx, own, deployment.definition):
                    return deployment.definition
        return own

    def _host(self, through: Host | None) -> AbstractContextManager[Host | None]:
        """Yields the connection whose transaction a write joins. A framework may know of one where none is given."""
        return nullcontext(through)

    def _load_beside(self, through: Host) -> None:
        def load_alone() -> None:
            with self._loading:  # a second request would wait to load until the first had committed
                self.load()

        if self.loader.own is None:
            self._joiner.load_beside(through, load_alone)

    def _to_load(self) -> Definition | None:
        return self.definition() if self.loader.own is None else None

    def _begin(
        self,
        tx: Transaction,
        deployment: Deployment,
        known: Definition | None = None,
        kind: type[UnitOfWork] = UnitOfWork,
    ) -> UnitOfWork:
        # A broken app must not stop a `revoke`.
        if tx.state.app is None and known is None and not any(self._folder.glob("app.*")):
            self._require_app()
        deployment.follow(tx, known or self.loader.own)
        return (kind if self._durable else UnitOfWork)(tx, deployment)

    def _log(self, unit: UnitOfWork) -> None:
        if isinstance(unit, LoggingUnitOfWork):
            unit.log(log if self.in_background else foreground_log)

    @contextmanager
    def _joining(self, through: Host) -> Iterator[UnitOfWork]:
        with self._joiner.join(through, (self.loader.own or self.definition()).digest) as tx:
            definition = None if tx.is_remote else self._to_load()
            unit = self._begin(tx, Deployment(self._environment), definition or self._followed)
            decision = self.loader.check(tx, definition) if definition else None
            if definition and decision is Decision.LOAD:
                self._loading_in = through.transaction()
                loading.load(unit, definition, self.loader.origin.folder, deploy)
            elif decision is Decision.CURRENT and through.transaction() is not self._loading_in:
                self.loader.own = definition
            self._followed = unit.deployment.definition
            yield unit

    @contextmanager
    def _reading(self) -> Iterator[Opened]:
        if not self._exists():  # an empty stand-in, so that looking leaves nothing behind
            self._require_app()
            with TemporaryDirectory() as folder, closing(Store(Path(folder, "empty.db"), durable=False)) as store:
                yield store, Deployment(self._environment)
        else:
            with self.pool.borrow(write=False) as opened:
                yield opened

    def _open(self) -> Opened:
        opening = partial(Store, self.address, self._clock, read_later=self._read_chunk, connect=self._connect)
        store = waiting_for_promotion(opening, 0 if self.loader.origin.is_command else WRITE_WAIT)
        return store, Deployment(self._environment)

    def _connect(self) -> Connection:
        return backend_for(self.address).connect(durable=self._durable, shared_file=self._shared_file)

    def _read_chunk(self, list_id: int, chunk: int) -> Sequence[Value]:
        with self.pool.borrow(write=False) as (store, _), store.read() as tx:
            return tx.codec.read(list_id, chunk)

    def _exists(self) -> bool:
        return not isinstance(self.address, Path) or self.address.exists()

    def _require_app(self) -> None:
        """Raises if the folder has no app, since a wrong --app must not look like an app with nothing in it."""
        self.definition()


def _flushed(work: Callable[[UnitOfWork], Result], unit: UnitOfWork) -> Result:
    result = work(unit)
    unit.flush()
    return result
