"""Jobs in a list, and one job."""

from starlette.responses import Response

from treadle.app.dashboard import DashboardView
from treadle.app.model import JOB_KINDS, RunFilter, number_in
from treadle.errors import TreadleError, suggest
from treadle.web.dashboard.context import PAGE, NotFound, RequestContext

MOST_CAUSES, MOST_CHILDREN, MOST_RUNS = 10, 10, 10


def find_job(view: DashboardView, name: str) -> int:
    """Returns the number in a job's id, or raises NotFound."""
    if (number := number_in(name, "job")) is None or not view.job(number):
        raise NotFound(f"There is no job `{name}`. Ids look like job-12.")
    return number


def search(context: RequestContext) -> Response:
    kind, parent = context.option("show"), context.option("parent")
    if kind and kind not in JOB_KINDS:
        raise TreadleError(f"Jobs cannot be `{kind}`. {suggest(kind, JOB_KINDS)}")
    with context.reading() as view:
        above = find_job(view, parent) if parent else None
        page = view.jobs(PAGE, context.after, parent=above, kind=kind, workflow=context.option("workflow"))
        lines = [context.rates.line(view, number) for number in page.items]
        return context.render("jobs.html", page=page, lines=lines, kind=kind, parent=parent)


def show(context: RequestContext) -> Response:
    with context.reading() as view:
        job = find_job(view, context.path["job"])
        line = context.rates.line(view, job)
        causes = view.causes(job)[:MOST_CAUSES] if line.troubles else []
        children = view.jobs(MOST_CHILDREN, parent=job)
        return context.render(
            "job.html",
            line=line,
            detail=view.job_detail(job),
            causes=[(cause, view.stop_of(cause.first)) for cause in causes],
            other_troubles=line.troubles - sum(cause.count for cause in causes),
            children=[context.rates.line(view, number) for number in children.items],
            more_children=children.next,
            runs=view.runs(RunFilter(), job, MOST_RUNS).items,
        )
