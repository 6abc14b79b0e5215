"""An import's way through the database: staged on a connection of its own, and then committed in one short write."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from treadle import fault_points
from treadle.app.database import Database
from treadle.definition.model import Definition
from treadle.engine.lifecycle.triggers import fire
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
    """Another app has been loaded, whose types are not those that the rows were read for."""


def run_import(database: Database, stage: Stage, finish: Finish[T], *, triggers: bool) -> T:
    """Loads the app, and commits an import with what `finish` writes. Returns what that returns."""
    database.load()
    while True:
        store, deployment = database.pool.dedicate()
        with closing(store), suppress(_AppChanged):  # which removes the temporary tables
            return _Attempt(store, deployment, database.loader.own).run(stage, finish, triggers)


class _Attempt:
    def __init__(self, store: Store, deployment: Deployment, own: Definition | None) -> None:
        self._store, self._deployment, self._own = store, deployment, own
        with store.read() as tx:
            self._types = self._follow(tx)
            self._staging = Staging(tx)

    def run(self, stage: Stage, finish: Finish[T], triggers: bool) -> T:
        try:
            staged = stage(self._staging, self._deployment.definition)
        except (Conflict, Rejected):  # as when a column that it reads is being dropped
            self._store.transact(self._require_same_types)
            raise
        fault_points.reach(fault_points.after_staging)
        return waiting_for_reserved(lambda: self._store.transact(partial(self._write, staged, finish, triggers)))

    def _write(self, staged: Import, finish: Finish[T], triggers: bool, tx: Transaction) -> T:
        self._require_same_types(tx)
        unit, watched = UnitOfWork(tx, self._deployment), self._deployment.triggers if triggers else ()
        results = staged.write(tx, watched)
        fault_points.reach(fault_points.after_copying)
        job = fire(unit, staged.changes(watched), None)
        unit.flush()
        return finish(tx, results, job_name(job.id) if job else None)

    def _follow(self, tx: Transaction) -> tuple[int, Schema]:
        self._deployment.follow(tx, self._own)
        return tx.state.layout, self._deployment.definition.schema

    def _require_same_types(self, tx: Transaction) -> None:
        if self._follow(tx) != self._types:
            raise _AppChanged
