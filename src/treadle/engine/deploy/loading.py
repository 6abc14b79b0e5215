"""Decides whether a process makes its own app current, so that nothing goes back to an earlier app by accident."""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypeAlias, TypeVar

from treadle.definition.model import Definition
from treadle.definition.read.source import digest
from treadle.engine.deploy.data_changes import load_with, take_back
from treadle.engine.deploy.earlier_apps import keep_renames, renames_back_to
from treadle.engine.deploy.following import DataChange
from treadle.engine.deploy.held_runs import release_runs
from treadle.engine.deploy.renames import noted_renames
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.deploys import Deploy, Deploys
from treadle.store.store import system_clock

Result = TypeVar("Result")
Apply: TypeAlias = Callable[[Transaction, Definition, Definition], Result]  # takes the current app, and the one to load


class Decision(Enum):
    CURRENT = auto()  # its app is the current one already
    LOAD = auto()
    EARLIER = auto()  # it works with the current app, since its own was current before
    OUTDATED = auto()  # it works with the current app, since it read its own before the last deploy
    REFUSE = auto()


@dataclass(slots=True)
class Origin:
    """Where and when a process got its app."""

    folder: str  # host:path
    has_database: bool  # the database is a file in that folder
    read: int = 0  # by this machine's clock; for Python, when it was imported
    made: Collection[str] = ()  # the digests of the apps that this Python has been a part of
    is_command: bool = False  # and not a worker, a server or an application's process


def decide(*, is_outdated: bool, is_local: bool, was_current: bool, is_command: bool) -> Decision:
    """Returns what becomes of an app that differs from the current one.

    `is_local` says that its folder holds the database, or loaded the current app.
    """
    if is_outdated:
        return Decision.OUTDATED
    if is_local:
        return Decision.LOAD
    if was_current:
        return Decision.EARLIER
    return Decision.REFUSE if is_command else Decision.LOAD


def examine(tx: Transaction, definition: Definition, origin: Origin) -> Decision:
    """Returns what becomes of an app, by what the database knows of earlier deploys."""
    if tx.state.app == definition.digest:
        return Decision.CURRENT
    deploys = Deploys(tx)
    if (last := deploys.last()) is None:
        return Decision.LOAD
    age = system_clock() - origin.read  # ages can be compared between machines whose clocks differ
    is_newer = 0 <= deploys.now() - last.loaded < age  # below 0, a clock has been put back
    return decide(
        is_outdated=is_newer and last.app not in origin.made,
        is_local=origin.has_database or origin.folder == last.folder,
        was_current=bool(deploys.find(definition.digest)) or (last.folder is None and _has_nothing_new(tx, definition)),
        is_command=origin.is_command,
    )


def load(
    unit: UnitOfWork, definition: Definition, folder: str, apply: Apply[Result], *, has_renames: bool = False
) -> Result:
    """Makes an app current through `apply`, which is `deploy` or a change of types, and records that.

    An earlier app gets its names back, unless `apply` `has_renames` from a person, or some have been noted.
    """
    tx, before, deploys = unit.tx, copy(unit.deployment), Deploys(unit.tx)
    if (noted := deploys.data_changes(definition.digest)) is not None:  # the editor was killed after writing the files
        load_with(tx, before.definition, definition, [DataChange(*each) for each in noted])
    elif not has_renames and (back := renames_back_to(tx, definition.digest)) and not noted_renames(tx, definition):
        take_back(tx, before.definition, definition, back)
    deploys.note_data_changes(None)
    result = apply(tx, before.definition, definition)
    unit.deployment.follow(tx, definition)
    release_runs(unit, before)
    deploys.set_renamed_since(definition.digest, [])
    deploys.save([Deploy(definition.digest, folder, functions_digest(definition), deploys.now())])
    return result


def functions_digest(definition: Definition) -> str:
    return digest({name: each.function.signature for name, each in definition.workflows.items() if each.function})


def keep_deploys(
    tx: Transaction, replaced: list[Deploy], last: Deploy | None, renamed: Mapping[str, list[list[Any]]]
) -> None:
    """Adds what a replaced database knew of deploys to a restored one, such that its app can be loaded again."""
    deploys = Deploys(tx)
    restored = deploys.last()
    deploys.save(replaced)
    if tx.state.app in (apps := {*renamed, *(each.app for each in replaced)}):
        keep_renames(tx, apps, renamed)
    if last:
        deploys.forget(last.app)
        if restored:
            deploys.save([replace(restored, folder=last.folder, loaded=last.loaded)])


def _has_nothing_new(tx: Transaction, definition: Definition) -> bool:
    """Returns whether all its workflows and fields are stored, which is the only trace of an app that 0.1.0 kept."""
    stored = (tx.versions.find(workflow.version) for workflow in definition.workflows.values())
    return tx.catalog.fits(definition.schema) and all(stored)
