"""A deploy that a person asks for, with what it changes."""

import logging
from dataclasses import dataclass

from treadle.app.database import Database
from treadle.definition.model import Definition
from treadle.engine.admin.reports import Report
from treadle.engine.deploy.apply import retyping_needed
from treadle.engine.deploy.changes import Change, changes_between
from treadle.engine.deploy.held_runs import HeldRuns, runs_to_hold, runs_with_outdated_values
from treadle.engine.state.unit_of_work import Ledger

log = logging.getLogger("treadle")


@dataclass(frozen=True, slots=True)
class DeployReport(Report):
    changed: tuple[Change, ...]
    held: tuple[HeldRuns, ...]


def preview(database: Database) -> DeployReport:
    """Returns what `deploy` would. It only reads, so it holds up no worker."""
    definition = database.definition()
    with database.read() as ledger:
        if problem := retyping_needed(ledger.tx, definition):
            log.warning("These files cannot be deployed yet. %s", problem)
        return _report(ledger, definition)


def deploy(database: Database) -> DeployReport:
    """Makes the app's files current, wherever they are and whatever was current before."""
    definition = database.definition()
    with database.read() as ledger:  # not under the deploy's lock, since a long queue takes its time
        report = _report(ledger, definition)
    database.deploy()
    return report


def _report(ledger: Ledger, definition: Definition) -> DeployReport:
    changed = changes_between(ledger.plans.definition, definition)
    plans, old, new = ledger.plans.of(definition), ledger.plans.definition.schema, definition.schema
    held = runs_to_hold(ledger.tx, plans)
    if (old.shapes, old.options) != (new.shapes, new.options):
        held += runs_with_outdated_values(ledger.tx, plans)
    return DeployReport(tuple(changed), tuple(held))
