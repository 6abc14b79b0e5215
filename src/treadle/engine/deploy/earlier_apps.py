"""The renames made since each earlier app was current, by which its files and its processes keep their meaning."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from treadle.definition.model import Definition
from treadle.definition.naming.fingerprints import Fingerprint
from treadle.engine.deploy.following import KEEP_TEXT, DataChange, new_names
from treadle.engine.deploy.renamed_runs import RenamedRuns, outdated
from treadle.store import Transaction
from treadle.store.deploys import Deploys
from treadle.store.store import system_clock


def renames_since(tx: Transaction, app: str) -> list[DataChange]:
    """Returns the renames that lead from an app's names to the current ones."""
    return _changes(Deploys(tx).renamed_since(app))


def renamed_since(tx: Transaction, app: Definition, current: Definition) -> RenamedRuns | None:
    """Returns what gives the current names to work that was made with an app, unless it has them. It may write."""
    return None if app.digest == current.digest else _writing(_between(tx, app, current, renames_since(tx, app.digest)))


def renamed_in_flight(
    tx: Transaction, app: Definition, redefined: int | None, current: Definition
) -> RenamedRuns | None:
    """Does as `renamed_since` for an app that was current when the state had this `redefined`."""
    if (app.digest, redefined) == (current.digest, tx.state.redefined):
        return None
    return _writing(_between(tx, app, current, _changes(Deploys(tx).renamed_since(app.digest, redefined or 0))))


def require_same_meaning(tx: Transaction, app: str, imported: int) -> None:
    """Refuses Python that was imported before its app was redefined, since nothing tells which names it means."""
    deploys = Deploys(tx)
    last = tx.state.redefined if app == tx.state.app else deploys.last_redefined(app)
    if last and 0 <= deploys.now() - last < system_clock() - imported:
        raise outdated("Names have been swapped")


def renamed_back_to(tx: Transaction, app: Definition, current: Definition) -> RenamedRuns | None:
    """Returns what gives an app's names to what has the current ones, unless they are the same."""
    return None if app.digest == current.digest else _between(tx, current, app, renames_back_to(tx, app.digest))


def _between(tx: Transaction, one: Definition, other: Definition, renames: Sequence[DataChange]) -> RenamedRuns | None:
    names = new_names(one, other, renames)
    return RenamedRuns(tx, one, other, names, keeps_text=KEEP_TEXT in renames) if names else None


def _writing(renamed: RenamedRuns | None) -> RenamedRuns | None:
    if renamed:
        renamed.stores_lists = True
    return renamed


def renames_back_to(tx: Transaction, app: str) -> list[DataChange]:
    """Returns the renames that lead from the current names to an app's."""
    return backwards(renames_since(tx, app))


def record_renames(tx: Transaction, changes: Iterable[DataChange], before: Definition, loaded: Definition) -> None:
    """Notes the renames among some changes for every app but the one that is `loaded` with them.

    It keeps the fingerprints of the apps on either side, to know files that are made from them.
    """
    if renames := [each for each in changes if each.is_rename or each == KEEP_TEXT]:
        deploys = Deploys(tx)
        earlier = deploys.renamed()
        for app in {*earlier, *(each.app for each in deploys.all())} - {loaded.digest}:
            deploys.set_renamed_since(app, [*earlier.get(app, ()), *renames])
        deploys.save_fingerprints({app.digest: Fingerprint.of(app).to_json() for app in (before, loaded)})
        if deploys.find(loaded.digest):
            forget_renames(tx, loaded, renames)


def forget_renames(tx: Transaction, loaded: Definition, last: Sequence[DataChange] = ()) -> None:
    """Notes that an app's names are the current ones, after the `last` renames.

    A swap and a new order can leave the very files from before. What was made with those still needs the renames.
    """
    deploys, since = Deploys(tx), [*renames_since(tx, loaded.digest), *last]
    if new_names(loaded, loaded, since):
        deploys.redefine(loaded.digest, since)
    deploys.set_renamed_since(loaded.digest, [])
    tx.state.redefined = deploys.last_redefined(loaded.digest)


def fingerprints(tx: Transaction) -> Iterator[tuple[Fingerprint, list[DataChange]]]:
    """Yields each that is of an app with other names, and the renames since."""
    deploys = Deploys(tx)
    renamed = deploys.renamed()
    for app, text in deploys.fingerprints().items() if renamed else ():
        if app in renamed:
            yield Fingerprint.from_json(text), [each for each in _changes(renamed[app]) if each.is_rename]


class DeployRecord:
    """What a database knows of its deploys, which outlasts the restore of a backup in its place."""

    def __init__(self, tx: Transaction, *, is_new: bool) -> None:
        """A database that `is_new` may have loaded the backup's app, and still knows nothing of what followed it."""
        deploys = Deploys(tx)
        self._all, self._last = deploys.all(), deploys.last()
        self._renamed, self._fingerprints = deploys.renamed(), deploys.fingerprints()
        self._is_complete = not (is_new or deploys.lacks_renames())

    def keep(self, tx: Transaction) -> None:
        """Adds it to the restored database, such that each of its apps can be loaded again, with its own names."""
        deploys, apps = Deploys(tx), {*self._renamed, *(each.app for each in self._all)}
        restored = deploys.last()
        deploys.save(self._all)
        if tx.state.app in apps:
            back = backwards(_changes(self._renamed.get(tx.state.app or "", ())))
            for app in apps:
                deploys.set_renamed_since(app, [] if app == tx.state.app else [*self._renamed.get(app, ()), *back])
            deploys.save_fingerprints(self._fingerprints)
        tx.state.redefined = deploys.last_redefined(tx.state.app or "")
        deploys.set_lacks_renames(lacks=not (self._is_complete and tx.state.app in apps))
        if self._last:
            deploys.forget(self._last.app)
            if restored:
                deploys.save([replace(restored, folder=self._last.folder, loaded=self._last.loaded)])


def _changes(stored: Iterable[Sequence[Any]]) -> list[DataChange]:
    return [DataChange(*each) for each in stored]


def backwards(renames: Sequence[DataChange]) -> list[DataChange]:
    return [each.opposite for each in reversed(renames)]
