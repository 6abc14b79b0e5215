"""An app from the editor, which is not in the files yet: what it would do, and making it current."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from treadle.app.database import Database
from treadle.app.deploying import report_on
from treadle.definition import from_source
from treadle.definition.model import Definition
from treadle.definition.naming.new_names import CONSTANTS, SERVICES, NewNames
from treadle.engine.admin import control
from treadle.engine.deploy.changes import Change, changes_between
from treadle.engine.deploy.data_changes import load_with, plan_edits
from treadle.engine.deploy.data_plan import DataPlan, Effect
from treadle.engine.deploy.following import DataChange
from treadle.engine.deploy.held_runs import HeldRuns
from treadle.engine.deploy.loading import load
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.state.deployment import Deployment, Hold, fit
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.backends.base import Mode
from treadle.store.deploys import Deploys
from treadle.store.queries.versions import waiting_by_version
from treadle.store.records import WAITING, number_in
from treadle.store.store import waiting_for_starts
from treadle.values.words import counted


@dataclass(frozen=True, slots=True)
class OutdatedVersion:
    """The waiting runs of one version that is not their workflow's current one."""

    workflow: str
    version: str
    count: int
    why_not_upgraded: str | None
    is_held: bool  # unless it is upgraded, since its steps no longer fit the app
    missing: tuple[str, ...]  # the workflows that it schedules, and that have left the app


@dataclass(frozen=True, slots=True)
class Forecast:
    changed: tuple[Change, ...] = ()
    data: tuple[Effect, ...] = ()
    outdated: tuple[OutdatedVersion, ...] = ()
    held: Mapping[HeldRuns, int] = field(default_factory=dict)  # the first with each reason, and how many have it
    kept: tuple[Effect, ...] = ()  # the data that earlier apps have left behind


def forecast(database: Database, definition: Definition, changes: Sequence[DataChange]) -> Forecast:
    """Returns what `deploy_edited` would do. It only reads, so it holds up no work."""
    if not database.has_app():
        return Forecast(tuple(changes_between(from_source({}, {}), definition)))
    with database.read() as unit:
        tx = unit.tx
        plan, effects = plan_edits(tx, unit.deployment.definition, definition, changes)
        report = report_on(tx, unit.deployment, definition, None, plan)
        outdated = _outdated(tx, unit.deployment, definition, plan.runs)
        said = {run for each in outdated if each.is_held for run, *_ in tx.versions.users(each.version)}
        held, first = Counter[HeldRuns](), dict[tuple[str, str], HeldRuns]()
        for each in report.held:
            if number_in(each.run, "run") not in said:
                held[first.setdefault((each.workflow, each.reason), each)] += each.count
        return Forecast(_with_renames(report.changed, plan), tuple(effects), tuple(outdated), held, tuple(plan.kept()))


def announce(database: Database, definition: Definition | None, changes: Sequence[DataChange] = ()) -> None:
    """Commits the changes that go with an app ahead of it, or with None takes them back.

    If this process is then killed between writing the files and committing, whichever one loads them makes the changes.
    """
    if database.has_app():
        with database.write(load=False) as unit:
            Deploys(unit.tx).note_data_changes(definition.digest if definition else None, changes)


def deploy_edited(
    database: Database,
    definition: Definition,
    changes: Sequence[DataChange],
    write_files: Callable[[], None],
    *,
    upgrade: bool = False,
) -> list[str]:
    """Makes an edited app current, with its changes to stored data. Returns what became of that data and of runs.

    The files are written last, just before the commit, so they never show an app that the data has refused.
    """
    folder, apply = database.loader.origin.folder, partial(load_with, changes=changes)

    def deploy(mode: Mode) -> list[str]:
        with database.replacing_app(definition, mode) as unit:
            Deploys(unit.tx).note_data_changes(None)
            said = load(unit, definition, folder, apply, rename=False)  # `load_with` has the answer
            if upgrade:  # in the same commit, so no worker holds a run meanwhile
                said += _upgrade(unit)
            unit.flush()
            write_files()
        return said

    return waiting_for_starts(deploy)


def _with_renames(changes: Sequence[Change], plan: DataPlan) -> tuple[Change, ...]:
    """Makes one change of each removal and addition that are a rename."""
    fields = {
        f"{name}'s {old}": f"{plan.types[name]}'s {new}"
        for name, each in plan.fields.items()
        for old, new in each.items()
    }
    names = {
        "type": plan.types,
        "field": fields,
        "option set": plan.sets,
        "shape": plan.shapes,
        "Data API type": plan.types,
        "service": plan.runs.names.within(SERVICES),
        "constant": plan.runs.names.within(CONSTANTS),
        **dict.fromkeys(("workflow", "cron", "endpoint"), plan.workflows),
    }
    found = {(each.change, each.kind, each.name): each for each in changes}
    for each in changes:
        new = names.get(each.kind, {}).get(each.name, "")
        if each.change == "removed" and (added := found.pop(("added", each.kind, new), None)):
            if each.kind != "field" or each.name.partition("'s ")[2] != new.partition("'s ")[2]:
                both = Change(each.kind, f"{each.name} → {new}", "renamed", each.before, added.after)
            else:  # only its type has a new name
                both = Change(each.kind, new, "changed", each.before, added.after)
            found["removed", each.kind, each.name] = both
            if both.change == "changed" and both.before == both.after:
                del found["removed", each.kind, each.name]
    return tuple(found.values())


def _outdated(
    tx: Transaction, before: Deployment, definition: Definition, renamed: RenamedRuns
) -> list[OutdatedVersion]:
    found, after = [], before.of(definition, renamed.versions)
    for stored_name, stored, count in waiting_by_version(tx):
        name, version = renamed.names.workflow(stored_name), renamed.version(stored)
        current = definition.workflows.get(name)
        if current and current.version == version:
            continue
        why, is_held, missing = None, True, set[str]()
        try:
            if current is None:
                why = f"The app no longer has `{name}`."
            else:
                fit({}, after.outline(tx, version)["parameters"], current)
        except Hold:
            why = "The arguments do not fit the new parameters."
        with suppress(Hold):
            missing, is_held = set(after.workflow(tx, version).schedules - definition.workflows.keys()), False
        found.append(OutdatedVersion(stored_name, stored, count, why, is_held, tuple(sorted(missing))))
    return found


def _upgrade(unit: UnitOfWork) -> list[str]:
    """Upgrades the waiting runs whose arguments fit."""
    tx, result = unit.tx, control.ControlResult()
    tx.expand_starts()
    current = unit.deployment.definition
    outdated = _outdated(tx, unit.deployment, current, RenamedRuns(tx, current, current, NewNames()))
    versions = {each.version for each in outdated if not each.why_not_upgraded}
    for run in tx.queue.within(None, (WAITING,)):
        if run.version in versions:
            control.upgrade_run(unit, run, result)
    return [f"Upgraded {counted(result.runs, 'waiting run')}.", *result.notes]
