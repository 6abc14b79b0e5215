"""Jobs in a list, and one job."""

from starlette.responses import Response

from treadle.app.causes import causes_in
from treadle.engine.state.redaction import redact
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError, suggest
from treadle.store.queries.listings import JOB_KINDS, Listings, RunFilter
from treadle.store.records import Job, number_in
from treadle.web.dashboard.run_lines import run_line, stop_of
from treadle.web.dashboard.visit import PAGE, NotFound, Visit

MOST_CAUSES, MOST_CHILDREN, MOST_RUNS = 10, 10, 10


def find_job(unit: UnitOfWork, name: str) -> Job:
    if (number := number_in(name, "job")) is None or not unit.tx.jobs.find(number):
        raise NotFound(f"There is no job `{name}`. Ids look like job-12.")
    return unit.job(number)


def search(visit: Visit) -> Response:
    kind, parent = visit.option("show"), visit.option("parent")
    if kind and kind not in JOB_KINDS:
        raise TreadleError(f"Jobs cannot be `{kind}`. {suggest(kind, JOB_KINDS)}")
    with visit.reading() as unit:
        above = find_job(unit, parent).id if parent else None
        page = Listings(unit.tx).jobs(PAGE, visit.after, parent=above, kind=kind, workflow=visit.option("workflow"))
        lines = [visit.paces.line(unit, number) for number in page.items]
        return visit.render("jobs.html", page=page, lines=lines, kind=kind, parent=parent)


def show(visit: Visit) -> Response:
    with visit.reading() as unit:
        job, listings = find_job(unit, visit.path["job"]), Listings(unit.tx)
        line = visit.paces.line(unit, job.id)
        causes = causes_in(unit.tx, job)[:MOST_CAUSES] if line.troubles else []
        children = listings.jobs(MOST_CHILDREN, parent=job.id)
        runs = [run_line(unit, run) for run in listings.runs(RunFilter(job), MOST_RUNS).items]
        today = visit.definition.workflows.get(job.workflow)
        return visit.render(
            "job.html",
            line=line,
            stored=job,
            result=redact(unit.scrubber, job.result),
            returns=today and today.returns,
            causes=[(cause, stop_of(unit, cause.first)) for cause in causes],
            other_troubles=line.troubles - sum(cause.count for cause in causes),
            children=[visit.paces.line(unit, number) for number in children.items],
            more_children=children.next,
            runs=runs,
        )
