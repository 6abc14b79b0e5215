"""Jobs in a list, and one job."""

from starlette.responses import Response

from treadle.app.dashboard import DashboardView
from treadle.app.model import JOB_KINDS, CauseReport, Page, RunFilter, number_in
from treadle.errors import TreadleError, suggest
from treadle.web.dashboard.context import PAGE, NotFound, RequestContext

MOST_CAUSES, MOST_CHILDREN, MOST_RUNS = 10, 10, 10
CAUSES_IN_BRIEF = 3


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
        needs = [view.troubles(number, CAUSES_IN_BRIEF) for number in page.items] if kind == "troubled" else []
        return context.render("jobs.html", page=page, lines=lines, needs=needs, kind=kind, parent=parent)


def show(context: RequestContext) -> Response:
    with context.reading() as view:
        job = find_job(view, context.path["job"])
        line = context.rates.line(view, job)
        skip = max(0, context.after[0]) if context.after else 0
        troubles = view.troubles(job, MOST_CAUSES, skip)
        if skip and not troubles.causes:  # those of this page have been dealt with
            skip, troubles = 0, view.troubles(job, MOST_CAUSES)
        children = view.jobs(MOST_CHILDREN, parent=job)
        return context.render(
            "job.html",
            line=line,
            detail=view.job_detail(job),
            troubles=troubles,
            stops=[_stop_of(view, cause) for cause in troubles.causes],
            causes_page=Page([], (skip + MOST_CAUSES,) if troubles.other_causes else None),
            children=[context.rates.line(view, number) for number in children.items],
            more_children=children.next,
            runs=view.runs(RunFilter(), job, MOST_RUNS).items,
        )


def show_cause(context: RequestContext) -> Response:
    name = context.path["group"]
    with context.reading() as view:
        find_job(view, job := name.partition(":")[0])
        cause, page = view.group(name), view.runs_of_group(name, PAGE, context.after)
        return context.render("cause.html", job=job, cause=cause, stop=cause and _stop_of(view, cause), page=page)


def _stop_of(view: DashboardView, cause: CauseReport) -> str | None:
    return view.stop_of(number_in(cause.texts[0].run, "run") or 0)
