"""Jobs as the dashboard shows them, with their failed and held runs grouped by cause."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from treadle.app.view import View
from treadle.engine.admin import control
from treadle.engine.admin.causes import cause_of
from treadle.engine.admin.reports import JobReport, job_report
from treadle.engine.state.deployment import Hold
from treadle.engine.state.redaction import redact
from treadle.store.queries.listings import Listings
from treadle.store.queries.paging import Key, Page
from treadle.store.queries.tallies import Tally
from treadle.store.records import Job, job_name, number_in, run_name
from treadle.values.dates import from_millis
from treadle.values.types import Value, ValueType

MOST_READ = 500


@dataclass(frozen=True, slots=True)
class JobDetail:
    """What a job's page shows besides its report."""

    paused: bool  # itself, and not through a job above it
    budget: float | None
    then: str | None  # the workflow
    result: Value  # without secrets
    returns: ValueType | None


@dataclass(slots=True)
class Cause:
    """The failed or held runs that have an error in common."""

    key: str
    workflow: str
    state: str
    error: str  # of its first run
    first: int
    count: int = 0


@dataclass(frozen=True, slots=True)
class CancelPreview:
    """What a cancel would end."""

    runs: int
    jobs: Sequence[JobReport] = ()  # those that were named
    detached: int = 0  # unfinished jobs that descend from those
    its_job: str | None = None  # where just one run was named


class JobView(View):
    """Queries about jobs, which go by their numbers."""

    def jobs(
        self,
        limit: int,
        after: Key | None = None,
        *,
        parent: int | None = None,
        kind: str | None = None,
        workflow: str | None = None,
    ) -> Page[int]:
        """Returns the jobs at the top, or the children of one, newest first."""
        return Listings(self._unit.tx).jobs(limit, after, parent=parent, kind=kind, workflow=workflow)

    def busy_jobs(self, limit: int) -> set[int]:
        return Listings(self._unit.tx).busy_jobs(limit)

    def job_detail(self, number: int) -> JobDetail:
        job = self._unit.job(number)
        then = job.then.workflow if job.then else None
        return JobDetail(job.paused, job.budget, then, redact(self._unit.scrubber, job.result), self._result_type(job))

    def _result_type(self, job: Job) -> ValueType | None:
        """Returns the type of a job's result, by the version that made it, while history has that run."""
        if job.result is not None and job.first_run and (first := self._unit.tx.history.find(job.first_run)):
            with suppress(Hold):  # its version no longer fits the app
                return self._unit.deployment.workflow(self._unit.tx, first.version).returns
        return None

    def job_start(self, number: int) -> datetime:
        """Returns when a job's first run started, or else when the job was created."""
        job = self._unit.job(number)
        first = self._unit.tx.history.find(job.first_run) if job.first_run else None
        return from_millis(first.started if first and first.started else job.created)

    def causes(self, number: int, most: int = MOST_READ) -> list[Cause]:
        """Groups the oldest `most` of a job's failed and held runs, the commonest cause first."""
        causes: dict[str, Cause] = {}
        for last, count, workflow, state, error in Listings(self._unit.tx).errors(self._unit.job(number), most).items:
            key = cause_of(workflow, state, error)
            causes.setdefault(key, Cause(key, workflow, state, error or "", last - count + 1)).count += count
        return sorted(causes.values(), key=lambda cause: -cause.count)

    def runs_with_cause(self, number: int, key: str) -> Iterator[str]:
        """Yields the id of every run in a job that has this cause."""
        after = None
        while True:
            page = Listings(self._unit.tx).errors(self._unit.job(number), MOST_READ, after)
            for last, count, *cause in page.items:
                if cause_of(*cause) == key:
                    yield from map(run_name, range(last - count + 1, last + 1))
            if (after := page.next) is None:
                return

    def preview_cancel(self, ids: Sequence[str] | None) -> CancelPreview:
        """Counts what cancelling these jobs and runs would end. None stands for all."""
        unit, tx = self._unit, self._unit.tx
        if ids is None:
            return CancelPreview(sum(Listings(tx).unfinished_runs().values()))
        jobs = [unit.job(control.find(tx, name).job) for name in ids if number_in(name, "job") is not None]
        outermost = [job for job in jobs if not any(above in jobs for above in job.ancestors[1:])]
        return CancelPreview(
            len(ids) - len(jobs) + sum(job.runs[state] for job in outermost for state in control.UNFINISHED),
            [job_report(unit, job.id) for job in jobs],
            len({number for job in jobs for number in tx.jobs.unfinished_detached(job.id)}),
            job_name(control.find(tx, ids[0]).job) if len(ids) == 1 and not jobs else None,
        )

    def tallies(self, periods: range) -> list[Tally]:
        """Returns the runs and workload of each workflow in each period: a range of minutes or days, in millis."""
        return self._unit.tx.tallies.since(periods.step, periods.start)
