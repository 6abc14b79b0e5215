"""Finds the runs that an app would hold, and lets them go on when what they need is back in the app."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from heapq import merge
from itertools import groupby
from operator import attrgetter, itemgetter

from treadle.causes import cause_of, cause_of_text
from treadle.definition.model import Python
from treadle.engine.admin.reports import Report
from treadle.engine.admin.upgrades import move_to_current
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.execute.stored_values import check_next_function, check_stored_values, check_undo
from treadle.engine.state.deployment import Deployment, Hold, check_texts, fit, gone, steps_by_path, types_of
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.records import HELD, WAITING, Run, job_name, run_name


@dataclass(frozen=True, slots=True)
class HeldRuns(Report):
    run: str
    count: int  # over 1 for runs over a list, of which `run` is the first
    job: str
    workflow: str
    reason: str


def runs_to_hold(tx: Transaction, deployment: Deployment, renamed: RenamedRuns) -> list[HeldRuns]:
    """Returns the waiting and running runs that cannot go on under the app of `deployment`."""
    return [
        HeldRuns(run_name(run), count, job_name(job), workflow, reason)
        for version in tx.versions.in_use()
        if (reason := _obstacle(tx, deployment, renamed.version(version)))
        for run, count, job, workflow in tx.versions.users(version)
    ]


def runs_with_outdated_values(tx: Transaction, deployment: Deployment, renamed: RenamedRuns) -> Iterator[HeldRuns]:
    """Yields the other waiting runs that `deployment` would hold for their stored values. It reads every one."""
    obstacle = cache(partial(_obstacle, tx, deployment))
    for run in merge(tx.queue.within(None, (WAITING,)), tx.starts.waiting(), key=attrgetter("id")):
        try:
            renamed.run(run)
            if not obstacle(run.version):
                check_stored_values(tx, deployment, run, deployment.workflow(tx, run.version))
        except Hold as hold:
            yield HeldRuns(run_name(run.id), run.count, job_name(run.job), run.workflow, str(hold))


def undos_to_hold(tx: Transaction, deployment: Deployment, renamed: RenamedRuns) -> Iterator[HeldRuns]:
    """Yields the runs that have an undo which `deployment` would hold, under the new names. It reads every undo."""
    for run, undos in groupby(tx.undos.all(), itemgetter(0)):
        for _, job, undo in undos:
            try:
                check_undo(deployment, renamed.then(undo))
            except Hold as hold:
                yield HeldRuns(
                    run_name(run), 1, job_name(job), undo.workflow, f"In an undo, if it comes to that: {hold}"
                )
                break


def release_runs(unit: UnitOfWork, before: Deployment) -> None:
    """Lets runs go on that only the app before this one held. One that is held for any other reason stays so."""
    tx, deployment = unit.tx, unit.deployment
    workflows = deployment.definition.workflows
    was, now = cache(partial(_obstacle, tx, before)), cache(partial(_obstacle, tx, deployment))
    returned = {str(gone(name)) for name in workflows}
    for run in tx.queue.within(None, (HELD,)):
        if not run.version:  # it was scheduled while its workflow was gone
            if run.workflow not in workflows or move_to_current(unit, run):
                continue
        elif run.error not in returned and run.error != was(run.version):
            if run.error is None or run.error != _next_obstacle(before, run):
                continue
            if run.position is None:  # a `then` took the version that was current when its job ended
                move_to_current(unit, run)
        if reason := now(run.version) or _next_obstacle(deployment, run):
            run.error = reason  # by which the next load knows it
            run.cause = cause_of(run.workflow, HELD, "", cause_of_text(reason))
            tx.queue.save(run)
        else:
            del run.trace[run.kept :]
            unit.move(run, WAITING)


def _next_obstacle(deployment: Deployment, run: Run) -> str | None:
    try:
        check_next_function(deployment, run)
    except Hold as hold:
        return str(hold)
    return None


def _obstacle(tx: Transaction, deployment: Deployment, version: str) -> str | None:
    """Returns the error with which a worker would hold a run of this version."""
    try:
        for _, step in steps_by_path(deployment.workflow(tx, version)):
            if isinstance(step.action, Python):
                function = step.action.function
                current = deployment.definition.workflows.get(function.name)
                if current is None or current.function is None:
                    raise gone(function.name)
                if not current.trigger:
                    check_texts(function.texts, current)
                    fit({}, types_of(function.parameters, set(function.parameters)), current)
    except Hold as hold:
        return str(hold)
    return None
