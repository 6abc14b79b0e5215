"""Writes a backup of an app's database, and puts one back. Neither loads the app's files."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from treadle.app.database import Database
from treadle.engine.admin.reports import Report
from treadle.engine.deploy.earlier_apps import DeployRecord
from treadle.engine.worker.outcomes import take_back
from treadle.errors import TreadleError
from treadle.store import Transaction
from treadle.store.auth.grants import GrantTable
from treadle.store.auth.revocations import Revocations, keep_revocations, read_revocations
from treadle.store.backends.base import Row
from treadle.store.backup import backup_file, snapshot
from treadle.store.queue.pruning import Pruner
from treadle.store.records import HELD
from treadle.values.dates import from_millis

_IN_DOUBT = "Its call was on its way when the backup was taken."


@dataclass(frozen=True, slots=True)
class Backup(Report):
    taken: datetime
    rows: int


@dataclass(frozen=True, slots=True)
class Restored(Backup):
    in_doubt: int  # runs that are now held, since their calls were on their way
    paused: bool  # all work
    revoked: tuple[str, ...]  # the backup's tokens that stay revoked


@dataclass(frozen=True, slots=True)
class _Kept:
    """What a database knows that must outlast the restore of an older backup."""

    revocations: Revocations
    deploys: DeployRecord
    keep_history: str | None
    grants: list[Row]  # a refresh token in the backup may have been spent since


def refuse_other_file(file: Path) -> None:
    """Raises if a backup written there would replace something that is not a backup."""
    if file.is_file() and file.stat().st_size and not backup_file.is_backup(file):
        raise TreadleError(f"{file} is there already, and is not a backup. Name another file, or delete it first.")


def back_up(database: Database, out: BinaryIO) -> Backup:
    with database.snapshot() as tx:
        if tx.state.app is None and not snapshot.holds_data(tx):  # or a wrong address would write over a good backup
            raise TreadleError(
                f"{database.place} has nothing in it, so no backup was written. Check --app and TREADLE_DATABASE_URL."
            )
        header, pages = snapshot.take(tx)
        with closing(pages):
            return Backup(from_millis(header.taken), backup_file.write(out, header, pages))


def restore(
    database: Database, source: BinaryIO, name: str, *, replace: bool = False, resume: bool = False
) -> Restored:
    """Puts a backup in the database's place, with all work paused unless `resume`. `name` is the file's."""
    file = backup_file.BackupFile(source, name)
    kept: _Kept

    def check(tx: Transaction) -> None:
        nonlocal kept
        is_new = not snapshot.holds_data(tx)
        if not (replace or is_new):
            raise TreadleError(
                f"{database.place} already has data. To delete all of it and put {name} in its place, add --replace."
            )
        if workers := [f"{worker.id} on {worker.host}" for worker in tx.workers.all() if not worker.dead]:
            raise TreadleError(
                f"{database.place} is in use by a worker ({', '.join(workers)}). Stop every worker and server first."
            )
        kept = _Kept(read_revocations(tx), DeployRecord(tx, is_new=is_new), Pruner(tx).keep(), GrantTable(tx).all())

    in_doubt = 0
    with database.restoring(file.header, file.pages(), check) as unit:
        tx = unit.tx
        tx.state.paused, tx.state.restored = not resume, None if resume else file.header.taken
        revoked = keep_revocations(tx, kept.revocations, file.header.revision, replaces_data=replace)
        kept.deploys.keep(tx)
        GrantTable(tx).keep_newer(kept.grants)
        if kept.keep_history:
            Pruner(tx).set_keep(kept.keep_history)
        for run in tx.queue.leased():
            take_back(unit, run, _IN_DOUBT, died=False)
            in_doubt += run.state == HELD
    return Restored(from_millis(file.header.taken), file.rows, in_doubt, not resume, tuple(revoked))
