"""The renames made since each earlier app was current, by which its files and its processes keep their meaning."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from treadle.definition.model import Definition
from treadle.engine.deploy.following import DataChange, new_names
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.store import Transaction
from treadle.store.deploys import Deploys


def renames_since(tx: Transaction, app: str) -> list[DataChange]:
    """Returns the renames that lead from an app's names to the current ones."""
    return _changes(Deploys(tx).renamed_since(app))


def renamed_since(tx: Transaction, app: Definition, current: Definition) -> RenamedRuns | None:
    """Returns what gives the current names to work that was made with an app, unless it has them. It may write."""
    if app.digest == current.digest or not (names := new_names(app, current, renames_since(tx, app.digest))):
        return None
    renamed = RenamedRuns(tx, app, current, names)
    renamed.stores_lists = True
    return renamed


def renames_back_to(tx: Transaction, app: str) -> list[DataChange]:
    """Returns the renames that lead from the current names to an app's."""
    return _backwards(renames_since(tx, app))


def record_renames(tx: Transaction, changes: Iterable[DataChange], loaded: str) -> None:
    """Notes the renames among some changes for every app but the one that is `loaded` with them."""
    if renames := [each for each in changes if each.is_rename]:
        deploys = Deploys(tx)
        earlier = deploys.renamed()
        for app in {*earlier, *(each.app for each in deploys.all())} - {loaded}:
            deploys.set_renamed_since(app, [*earlier.get(app, ()), *renames])


def keep_renames(tx: Transaction, apps: Iterable[str], renamed: Mapping[str, Sequence[Sequence[Any]]]) -> None:
    """Has the apps that a replaced database knew, with their renames, lead to the names of a restored one."""
    deploys, back = Deploys(tx), _backwards(_changes(renamed.get(tx.state.app or "", ())))
    for app in apps:
        deploys.set_renamed_since(app, [] if app == tx.state.app else [*renamed.get(app, ()), *back])


def _changes(stored: Iterable[Sequence[Any]]) -> list[DataChange]:
    return [DataChange(*each) for each in stored]


def _backwards(renames: Sequence[DataChange]) -> list[DataChange]:
    return [each.opposite for each in reversed(renames)]
