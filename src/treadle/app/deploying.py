"""A deploy that a person asks for, with what it changes."""

import logging
from dataclasses import dataclass

from treadle.app.database import Database
from treadle.definition.model import Definition
from treadle.engine.admin.reports import Report
from treadle.engine.deploy.apply import retyping_needed
from treadle.engine.deploy.changes import Change, changes_between
from treadle.engine.deploy.held_runs import HeldRuns, runs_to_hold, runs_with_outdated_values
from treadle.engine.state.unit_of_work import UnitOfWork

log = logging.getLogger("treadle")


@dataclass(frozen=True, slots=True)
class DeployReport(Report):
    changed: tuple[Change, ...]
    held: tuple[HeldRuns, ...]


def preview(database: Database) -> DeployReport:
    """Returns what `deploy` would. It only reads, so it holds up no worker."""
    definition = database.definition()
    with database.read() as unit:
        if problem := retyping_needed(unit.tx, definition):
            log.warning("These files cannot be deployed yet. %s", problem)
        return _report(unit, definition)


def deploy(database: Database) -> DeployReport:
    """Makes the app's files current, wherever they are and whatever was current before."""
    definition = database.definition()
    with database.read() as unit:  # not under the deploy's lock, since a long queue takes its time
        report = _report(unit, definition)
    database.deploy()
    return report


def _report(unit: UnitOfWork, definition: Definition) -> DeployReport:
    changed = changes_between(unit.deployment.definition, definition)
    deployment, old, new = unit.deployment.of(definition), unit.deployment.definition.schema, definition.schema
    held = runs_to_hold(unit.tx, deployment)
    if (old.shapes, old.options) != (new.shapes, new.options):
        held += runs_with_outdated_values(unit.tx, deployment)
    return DeployReport(tuple(changed), tuple(held))
