"""Whether any worker has the current code, and the rollback that follows when none has."""

import logging

from treadle.definition.model import Definition
from treadle.engine.admin.log_events import BulkUnitOfWork
from treadle.engine.deploy.apply import deploy
from treadle.engine.deploy.changes import changes_between
from treadle.engine.deploy.loading import functions_digest, load
from treadle.engine.state.deployment import Deployment
from treadle.errors import TreadleError
from treadle.store import Busy, Store, StoreError, Transaction
from treadle.store.backends.base import Mode
from treadle.store.deploys import Deploy, Deploys
from treadle.store.queue.workers import WorkerCode
from treadle.store.store import waiting_for_starts

ROLL_BACK_AFTER = 30_000  # milliseconds
RETRY_AFTER = 5000
LOCK_WAIT = 1.0  # seconds

log = logging.getLogger("treadle")


def lacks_current_code(tx: Transaction) -> bool:
    """Returns whether there are live workers, and none has the current app.

    One that started with other files has it too, if its folder has since loaded it and its functions are the same.
    """
    codes = [worker.code for worker in tx.workers.all() if worker.code and not worker.dead and not worker.frozen]
    if not codes or (last := Deploys(tx).last()) is None:
        return False
    return not any(
        code.app == last.app or (code.folder, code.functions) == (last.folder, last.functions) for code in codes
    )


class Rollback:
    """Tells the database which code a worker has, and loads that code once no worker has had the current for 30 s."""

    def __init__(self, store: Store, deployment: Deployment, own: Definition, folder: str, over: Deploy | None) -> None:
        """`over` is the deploy that kept this process from loading its earlier app. It undoes no other."""
        self._store, self._deployment, self._own, self._over = store, deployment, own, over
        self._code = WorkerCode(own.digest, folder, functions_digest(own))
        self._lacking_since: int | None = None
        self.is_due = False  # as of the last look

    def look(self, tx: Transaction, worker: str) -> None:
        tx.workers.set_code(worker, self._code)
        self.is_due = self._is_due(tx)

    def _is_due(self, tx: Transaction) -> bool:
        if self._over is None or Deploys(tx).last() != self._over:
            self._over = None
            return False
        if not lacks_current_code(tx):
            self._lacking_since = None
            return False
        self._lacking_since = min(self._lacking_since or tx.millis, tx.millis)
        return tx.millis - self._lacking_since >= ROLL_BACK_AFTER

    def perform(self) -> None:
        self.is_due = False
        try:
            waiting_for_starts(self._load)
        except Busy:  # other writers wait while this one does, so it does not try at every look
            self._lacking_since = self._store.clock() - ROLL_BACK_AFTER + RETRY_AFTER
        except StoreError:
            raise
        except TreadleError as error:
            log.error("No worker has the current code, and this one's own app cannot be loaded. %s", error)
            self._over = None

    def _load(self, mode: Mode) -> None:
        with self._store.write(wait=LOCK_WAIT, mode=mode) as tx:
            if not self._is_due(tx):
                return
            self._deployment.follow(tx)
            changes = changes_between(self._deployment.definition, self._own)
            unit = BulkUnitOfWork(tx, self._deployment)
            notes = load(unit, self._own, self._code.folder, deploy)
            unit.flush()
        self._over = None
        unit.log(log)
        log.warning(
            "No worker has had the current code for %d s, so this one has loaded its own app.\n%s",
            ROLL_BACK_AFTER // 1000,
            "\n".join([*map(str, changes), *notes]),
        )
