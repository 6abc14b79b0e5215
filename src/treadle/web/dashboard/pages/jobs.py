"""Jobs in a list, and one job."""

from starlette.responses import Response

from treadle.app.causes import causes_in
from treadle.engine.state.redaction import redact
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError, suggest
from treadle.store.queries.listings import JOB_KINDS, Listings, RunFilter
from treadle.store.records import Job, number_in
from treadle.web.dashboard.context import PAGE, NotFound, RequestContext
from treadle.web.dashboard.run_lines import run_line, stop_of

MOST_CAUSES, MOST_CHILDREN, MOST_RUNS = 10, 10, 10


def find_job(unit: UnitOfWork, name: str) -> Job:
    if (number := number_in(name, "job")) is None or not unit.tx.jobs.find(number):
        raise NotFound(f"There is no job `{name}`. Ids look like job-12.")
    return unit.job(number)


def search(context: RequestContext) -> Response:
    kind, parent = context.option("show"), context.option("parent")
    if kind and kind not in JOB_KINDS:
        raise TreadleError(f"Jobs cannot be `{kind}`. {suggest(kind, JOB_KINDS)}")
    with context.reading() as unit:
        above = find_job(unit, parent).id if parent else None
        page = Listings(unit.tx).jobs(PAGE, context.after, parent=above, kind=kind, workflow=context.option("workflow"))
        lines = [context.paces.line(unit, number) for number in page.items]
        return context.render("jobs.html", page=page, lines=lines, kind=kind, parent=parent)


def show(context: RequestContext) -> Response:
    with context.reading() as unit:
        job, listings = find_job(unit, context.path["job"]), Listings(unit.tx)
        line = context.paces.line(unit, job.id)
        causes = causes_in(unit.tx, job)[:MOST_CAUSES] if line.troubles else []
        children = listings.jobs(MOST_CHILDREN, parent=job.id)
        runs = [run_line(unit, run) for run in listings.runs(RunFilter(job), MOST_RUNS).items]
        current = context.definition.workflows.get(job.workflow)
        return context.render(
            "job.html",
            line=line,
            stored=job,
            result=redact(unit.scrubber, job.result),
            returns=current and current.returns,
            causes=[(cause, stop_of(unit, cause.first)) for cause in causes],
            other_troubles=line.troubles - sum(cause.count for cause in causes),
            children=[context.paces.line(unit, number) for number in children.items],
            more_children=children.next,
            runs=runs,
        )
