"""What keeps a job waiting for a person: its failed and held runs grouped by cause, and its held jobs."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from treadle.engine.admin.reports import Report
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.queries.stopped import Group, Stopped
from treadle.store.records import Job, Run, job_name, run_name

MOST_READ = 200  # of a group's runs, for its texts
MOST_TEXTS = 5

_GROUP = re.compile(r"(job-[0-9]+):([0-9a-f]{16}):([0-9]{1,18})")


@dataclass(frozen=True, slots=True)
class ErrorText(Report):
    run: str  # the first that has it
    text: str


@dataclass(frozen=True, slots=True)
class CauseReport(Report):
    """The failed or held runs that have one cause."""

    group: str  # an id for just these runs, which `retry` and `cancel` take
    workflow: str
    state: str
    count: int
    texts: tuple[ErrorText, ...]  # the first few that differ
    others: int  # how many of its runs may have yet another


@dataclass(frozen=True, slots=True)
class HeldJob(Report):
    job: str
    workflow: str
    reason: str


@dataclass(frozen=True, slots=True)
class Troubles(Report):
    """All that needs a person in a job and its child jobs. The lists are the parts of it that were asked for."""

    held: tuple[HeldJob, ...]
    other_held: int
    causes: tuple[CauseReport, ...]
    other_causes: int  # after those
    other_runs: int  # that have them


def troubles(unit: UnitOfWork, number: int, most: int, skip: int = 0) -> Troubles:
    """Returns a job's first `most` held jobs, and as many causes after the `skip` commonest."""
    job = unit.job(number)
    held = sorted(each for each in unit.tx.jobs.stopped(job.root) if _is_held_in(unit.job(each), job))
    groups = Stopped(unit.tx).groups(job)[skip:]
    return Troubles(
        tuple(HeldJob(job_name(each.id), each.workflow, each.hold or "") for each in map(unit.job, held[:most])),
        len(held[most:]),
        tuple(_report(unit, job, *group) for group in groups[:most]),
        len(groups[most:]),
        sum(count for _, count in groups[most:]),
    )


def group_report(unit: UnitOfWork, number: int, group: Group) -> CauseReport | None:
    """Returns what is left of a group, or None if none of its runs is still failed or held."""
    job = unit.job(number)
    return next((_report(unit, job, group, count) for _, count in Stopped(unit.tx).groups(job, group)), None)


def grouped(runs: Iterable[Run]) -> tuple[CauseReport, ...]:
    """Returns the causes of failed and held runs from any jobs, the commonest first."""
    groups: dict[tuple[str, str, str], list[tuple[str, int, str]]] = {}
    for run in runs:
        rows = groups.setdefault((run.cause or "", run.workflow, run.state), [])
        rows.append((run_name(run.id), run.count, run.error or ""))
    reports = (_with_texts(*key, sum(count for _, count, _ in rows), rows) for key, rows in groups.items())
    return tuple(sorted(reports, key=lambda report: -report.count))


def group_in(name: str) -> tuple[str, Group | None]:
    """Returns the job and the group in a group's id, or any other text as it is."""
    return (match[1], Group(match[2], int(match[3]))) if (match := _GROUP.fullmatch(name)) else (name, None)


def _is_held_in(job: Job, outer: Job) -> bool:
    return job.hold is not None and outer in job.ancestors


def _report(unit: UnitOfWork, job: Job, group: Group, count: int) -> CauseReport:
    rows = Stopped(unit.tx).errors(job, group, MOST_READ)
    _, _, workflow, state, _ = rows[0]
    errors = ((run_name(run), runs, error) for run, runs, _, _, error in rows)
    return _with_texts(f"{job_name(job.id)}:{group.cause}:{group.stop}", workflow, state, count, errors)


def _with_texts(
    name: str, workflow: str, state: str, count: int, errors: Iterable[tuple[str, int, str]]
) -> CauseReport:
    """Returns a group's report. `errors` are some of its runs, each as an id, a count and the error."""
    first: dict[str, str] = {}
    counts = Counter[str]()
    for run, runs, error in errors:
        first.setdefault(error, run)
        counts[error] += runs
    texts = tuple(ErrorText(run, text) for text, run in list(first.items())[:MOST_TEXTS])
    return CauseReport(name, workflow, state, count, texts, count - sum(counts[each.text] for each in texts))
