"""A deploy that a person asks for, with what it changes."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from treadle.app.database import Database
from treadle.app.idempotency import IdempotencyKey
from treadle.definition import from_source
from treadle.definition.model import Definition
from treadle.engine.admin.reports import Report
from treadle.engine.deploy.apply import notes_on, retyping_needed
from treadle.engine.deploy.changed_flows import flows_to_hold
from treadle.engine.deploy.changes import Change, changes_between
from treadle.engine.deploy.data_changes import DataChange, load_with
from treadle.engine.deploy.held_runs import HeldRuns, runs_to_hold, runs_with_outdated_values, undos_to_hold
from treadle.engine.deploy.loading import functions_digest, load
from treadle.engine.deploy.renames import noted_renames, renaming_unclear
from treadle.engine.state.deployment import Deployment, Hold
from treadle.outside.bodies import Body
from treadle.store import Transaction
from treadle.store.queries.versions import waiting_by_version
from treadle.values.words import counted

log = logging.getLogger("treadle")


@dataclass(frozen=True, slots=True)
class DeployReport(Report):
    changed: tuple[Change, ...]
    held: tuple[HeldRuns, ...]


@dataclass(frozen=True, slots=True)
class Trial:
    report: DeployReport
    outdated: Counter[str]  # the waiting runs that would not be on their workflow's current version, by workflow
    data: tuple[str, ...]  # what would become of stored data, in sentences


def deploy(database: Database, *, dry_run: bool = False, bodies: Mapping[str, Body] | None = None) -> DeployReport:
    """Makes the app's files current, wherever they are. A dry run only reads, so it holds up no worker.

    With the `bodies` of the app's functions, it replays the flows that wait.
    """
    definition = database.definition()
    with database.read() as unit:  # not under the deploy's lock, since a long queue takes its time
        if dry_run and (problem := retyping_needed(unit.tx, definition)):
            log.warning("These files cannot be deployed yet. %s", problem)
        if dry_run and (problem := renaming_unclear(unit.tx, definition, noted_renames(unit.tx, definition))):
            log.warning(problem)
        report = _report(unit.tx, unit.deployment, definition, bodies)
    if not dry_run:
        database.deploy()
    return report


def try_edited(database: Database, definition: Definition, changes: Sequence[DataChange]) -> Trial:
    """Returns what `deploy_edited` would do. It only reads, unless stored data must change."""
    if not database.has_app():
        return Trial(DeployReport(tuple(changes_between(from_source({}, {}), definition)), ()), Counter(), ())
    with database.read() as unit:
        if not changes and not retyping_needed(unit.tx, definition):
            return _trial(unit.tx, unit.deployment, definition, notes_on(unit.tx, definition))
    with database.replacing_app(definition, keep=False) as unit:
        return _trial(unit.tx, unit.deployment, definition, _load_once(unit.tx, definition, changes))


def deploy_edited(
    database: Database, definition: Definition, changes: Sequence[DataChange], write_files: Callable[[], None]
) -> list[str]:
    """Makes an edited app current, with its changes to stored data. Returns what became of that data.

    The files are written last, just before the commit, so they never show an app that the data has refused.
    """
    with database.replacing_app(definition, keep=True) as unit:
        said = load(unit, definition, database.loader.origin.folder, partial(_load_once, changes=changes))
        write_files()
    return said


def _load_once(tx: Transaction, definition: Definition, changes: Sequence[DataChange]) -> list[str]:
    """Passes over changes that this app was loaded with: after a crash, a draft may not know that it went live."""
    key = IdempotencyKey.of(json.dumps(changes), "", definition.digest, None)
    if changes and key.earlier(tx) is None:
        key.claim(tx, [])
    elif tx.state.app == definition.digest:
        changes = ()
    return load_with(tx, definition, changes)


def _trial(tx: Transaction, before: Deployment, definition: Definition, data: list[str]) -> Trial:
    outdated, stranded = Counter[str](), Counter[str]()
    for name, version, count in waiting_by_version(tx):
        if name not in definition.workflows or definition.workflows[name].version != version:
            outdated[name] += count
            with suppress(Hold):
                gone = before.workflow(tx, version).schedules - definition.workflows.keys()
                stranded.update(dict.fromkeys(sorted(gone), count))
    data += [
        f"`{name}` leaves the app, and {counted(count, 'waiting run')} may still schedule it. Such a new run is held."
        for name, count in stranded.items()
    ]
    return Trial(_report(tx, before, definition, None), outdated, tuple(data))


def _report(
    tx: Transaction, before: Deployment, definition: Definition, bodies: Mapping[str, Body] | None
) -> DeployReport:
    old, deployment = before.definition, before.of(definition)
    changed, held = changes_between(old, definition), runs_to_hold(tx, deployment)
    if _readers(old) != _readers(definition):
        held += runs_with_outdated_values(tx, deployment)
    if bodies:
        known, flows = {each.run for each in held}, flows_to_hold(tx, before, deployment, bodies)
        held += (each for each in flows if each.run not in known)
    if changed or _readers(old) != _readers(definition):
        known = {each.run for each in held}
        held += (each for each in undos_to_hold(tx, deployment) if each.run not in known)
    return DeployReport(tuple(changed), tuple(held))


def _readers(app: Definition) -> object:
    """Returns the parts of an app that decide how a waiting run's values are read."""
    return app.schema.shapes, app.schema.options, functions_digest(app)
