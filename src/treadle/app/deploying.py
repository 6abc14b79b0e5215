"""A deploy that a person asks for, with what it changes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from treadle.app.database import Database
from treadle.definition.model import Definition
from treadle.engine.admin.reports import Report
from treadle.engine.deploy.apply import retyping_needed
from treadle.engine.deploy.changed_flows import flows_to_hold
from treadle.engine.deploy.changes import Change, changes_between
from treadle.engine.deploy.data_plan import DataPlan
from treadle.engine.deploy.held_runs import HeldRuns, runs_to_hold, runs_with_outdated_values, undos_to_hold
from treadle.engine.deploy.loading import functions_digest, renames_for
from treadle.engine.deploy.renames import noted_renames, renaming_unclear
from treadle.engine.state.deployment import Deployment
from treadle.outside.bodies import Body
from treadle.store import Transaction

log = logging.getLogger("treadle")


@dataclass(frozen=True, slots=True)
class DeployReport(Report):
    changed: tuple[Change, ...]
    held: tuple[HeldRuns, ...]


def deploy(
    database: Database, *, dry_run: bool = False, bodies: Mapping[str, Body] | None = None, rename: bool | None = None
) -> DeployReport:
    """Makes the app's files current, wherever they are. A dry run only reads, so it holds up no worker.

    With the `bodies` of the app's functions, it replays the flows that wait. `rename` answers a doubt about names.
    """
    definition = database.definition()
    with database.read() as unit:  # not under the deploy's lock, since a long queue takes its time
        back = renames_for(unit.tx, unit.deployment.definition, definition, rename=rename)
        if back and not rename:
            log.warning(
                "Names have changed since these files were current. Data and work get those in the files again."
            )
        elif dry_run and not back:
            if problem := retyping_needed(unit.tx, definition):
                log.warning("These files cannot be deployed yet. %s", problem)
            if problem := renaming_unclear(unit.tx, definition, noted_renames(unit.tx, definition)):
                log.warning(problem)
        plan = DataPlan(unit.tx, unit.deployment.definition, definition, back)
        report = report_on(unit.tx, unit.deployment, definition, bodies, plan)
    if not dry_run:
        database.deploy(rename=rename)
    return report


def report_on(
    tx: Transaction,
    before: Deployment,
    definition: Definition,
    bodies: Mapping[str, Body] | None,
    plan: DataPlan,
) -> DeployReport:
    old, deployment = before.definition, before.of(definition, plan.runs.versions)
    changed, held = changes_between(old, definition), runs_to_hold(tx, deployment, plan.runs)
    if _readers(old) != _readers(definition):
        held += runs_with_outdated_values(tx, deployment, plan.runs)
    if bodies:
        known, flows = {each.run for each in held}, flows_to_hold(tx, before, deployment, bodies)
        held += (each for each in flows if each.run not in known)
    if changed or _readers(old) != _readers(definition):
        known = {each.run for each in held}
        held += (each for each in undos_to_hold(tx, deployment, plan.runs) if each.run not in known)
    return DeployReport(tuple(changed), tuple(held))


def _readers(app: Definition) -> object:
    """Returns the parts of an app that decide how a waiting run's values are read."""
    return app.schema.shapes, app.schema.options, functions_digest(app)
