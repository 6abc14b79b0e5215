"""Decides whether a process makes its own app current, so that nothing goes back to an earlier app by accident."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias, TypeVar

from treadle.definition.model import Definition
from treadle.definition.read.source import digest
from treadle.engine.deploy.apply import Unsettled
from treadle.engine.deploy.data_changes import load_with, rename_for
from treadle.engine.deploy.doubtful_names import find_doubt, going_back
from treadle.engine.deploy.earlier_apps import forget_renames
from treadle.engine.deploy.following import DataChange
from treadle.engine.deploy.held_runs import release_runs
from treadle.engine.deploy.renames import as_changes, noted_renames, owners_of
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError
from treadle.store import Transaction
from treadle.store.deploys import Deploy, Deploys, Rename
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


def renames_for(
    tx: Transaction,
    current: Definition,
    definition: Definition,
    *,
    rename: bool | None = None,
    given: Sequence[Rename] = (),
) -> list[DataChange]:
    """Returns the renames that an app needs though nobody has named them, and then those that have been noted.

    An earlier app gets its names back. Where names are in doubt, it raises unless `rename` is a person's answer.
    """
    if rename is False:
        return []
    noted = as_changes(owners_of(tx, definition, [*noted_renames(tx, definition), *given]))
    if not noted and (back := going_back(tx, current, definition)):
        return back
    if doubt := find_doubt(tx, current, definition, noted):
        if rename is None:
            raise Unsettled(doubt.question)
        return [*doubt.renames, *noted]
    if rename and current.digest != definition.digest:
        raise TreadleError(
            "These files show no renames to make, so nothing was done. Leave out --rename, or run `treadle rename`."
        )
    return []


def load(
    unit: UnitOfWork,
    definition: Definition,
    folder: str,
    apply: Apply[Result],
    *,
    rename: bool | None = None,
    given: Sequence[Rename] = (),
) -> Result:
    """Makes an app current through `apply`, which is `deploy` or a change of types, and records that.

    It first makes the `renames_for` the app. Those that are `given` are for `apply` to make.
    """
    tx, before, deploys = unit.tx, copy(unit.deployment), Deploys(unit.tx)
    if (noted := deploys.data_changes(definition.digest)) is not None:  # the editor was killed after writing the files
        load_with(tx, before.definition, definition, [DataChange(*each) for each in noted])
    elif renames := renames_for(tx, before.definition, definition, rename=rename, given=given):
        rename_for(tx, before.definition, definition, renames)
        deploys.set_renames([])
    deploys.note_data_changes(None)
    result = apply(tx, before.definition, definition)
    unit.deployment.follow(tx, definition)
    release_runs(unit, before)
    forget_renames(tx, definition)
    if definition.digest != before.definition.digest:
        deploys.set_lacks_renames(lacks=False)
    deploys.save([Deploy(definition.digest, folder, functions_digest(definition), deploys.now())])
    return result


def functions_digest(definition: Definition) -> str:
    return digest({name: each.function.signature for name, each in definition.workflows.items() if each.function})


def _has_nothing_new(tx: Transaction, definition: Definition) -> bool:
    """Returns whether all its workflows and fields are stored, which is the only trace of an app that 0.1.0 kept."""
    stored = (tx.versions.find(workflow.version) for workflow in definition.workflows.values())
    return tx.catalog.fits(definition.schema) and all(stored)
