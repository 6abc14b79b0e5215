"""An import's way through the database: staged on a connection of its own, and then committed in one short write."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from treadle import fault_points
from treadle.app.database import Database
from treadle.definition.model import Definition
from treadle.engine.lifecycle.import_triggers import ImportTriggers
from treadle.engine.state.deployment import Deployment
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Conflict, Rejected, Store, Transaction
from treadle.store.records import job_name
from treadle.store.staging.tables import Staging
from treadle.store.store import waiting_for_reserved
from treadle.transfer import Import, Imported
from treadle.values.types import Schema

T = TypeVar("T")
Stage = Callable[[Staging, Definition], Import]
Finish = Callable[[Transaction, list[Imported], str | None], T]  # given each file's result, and the triggers' job


class _AppChanged(Exception):
    """Another app has been loaded, whose types or triggers are not those that the rows were staged for."""


class _RollBack(Exception):
    def __init__(self, results: list[Imported]) -> None:
        self.results = results


def try_import(database: Database, stage: Stage) -> list[Imported]:
    """Returns what an import would do, by doing it and rolling it back."""

    def finish(_: Transaction, results: list[Imported], job: str | None) -> list[Imported]:
        raise _RollBack(results)

    try:
        return run_import(database, stage, finish, triggers=False)
    except _RollBack as done:
        return done.results


def run_import(database: Database, stage: Stage, finish: Finish[T], *, triggers: bool) -> T:
    """Loads the app, and commits an import with what `finish` writes. Returns what that returns."""
    database.load()
    while True:
        store, deployment = database.pool.dedicate()
        with closing(store), suppress(_AppChanged):  # which removes the temporary tables
            return _Attempt(store, deployment, database.loader.own, triggers).run(stage, finish)


class _Attempt:
    def __init__(self, store: Store, deployment: Deployment, own: Definition | None, fires: bool) -> None:
        self._store, self._deployment, self._own, self._fires = store, deployment, own, fires
        with store.read() as tx:
            self._types = self._follow(tx)
            self._staging = Staging(tx)

    def run(self, stage: Stage, finish: Finish[T]) -> T:
        try:
            staged = stage(self._staging, self._deployment.definition)
            triggers = ImportTriggers(self._staging.types.values() if self._fires else (), self._deployment)
        except (Conflict, Rejected):  # as when a column that it reads is being dropped
            self._store.transact(self._require_same_types)
            raise
        fault_points.reach(fault_points.after_staging)
        return waiting_for_reserved(lambda: self._store.transact(partial(self._write, staged, finish, triggers)))

    def _write(self, staged: Import, finish: Finish[T], triggers: ImportTriggers, tx: Transaction) -> T:
        self._require_same_types(tx)
        unit = UnitOfWork(tx, self._deployment)
        triggers.before_copy(tx, checked_again=staged.lock(tx))
        results = staged.write(tx)
        fault_points.reach(fault_points.after_copying)
        job = triggers.fire(unit)
        unit.flush()
        return finish(tx, results, job_name(job.id) if job else None)

    def _follow(self, tx: Transaction) -> tuple[int, Schema, str | None]:
        self._deployment.follow(tx, self._own)
        definition = self._deployment.definition
        return tx.state.layout, definition.schema, definition.digest if self._fires else None

    def _require_same_types(self, tx: Transaction) -> None:
        if self._follow(tx) != self._types:
            raise _AppChanged
