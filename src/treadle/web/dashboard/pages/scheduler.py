"""The Scheduler: the runs that wait, and the work that recurs."""

from collections.abc import Callable

from starlette.responses import Response

from treadle.app.dashboard import DashboardView
from treadle.app.dashboard.scheduler import WaitingFilter
from treadle.app.model import Page, number_in
from treadle.web.dashboard.context import PAGE, RequestContext
from treadle.web.dashboard.pages.jobs import find_job

FIRST_RECURRING = 20  # under the waiting runs; the rest have pages of their own


def show(context: RequestContext) -> Response:
    only_recurring = context.option("show") == "recurring"
    with context.reading() as view:
        context.period("after")
        if context.problems:
            return context.render("scheduler.html", 400, page=None, recurring=None)
        wanted = waiting_filter(context, view, context.option)
        page = None if only_recurring else view.waiting(wanted, PAGE, context.after)
        if only_recurring:
            recurring = view.recurring(wanted, PAGE, context.after)
        else:
            recurring = Page([]) if wanted.job else view.recurring(wanted, FIRST_RECURRING, None)
        return context.render(
            "scheduler.html",
            page=page,
            job=wanted.job and view.job(wanted.job),
            recurring=recurring,
            type_of=view.subject_type,
        )


def waiting_filter(context: RequestContext, view: DashboardView, given: Callable[[str], str | None]) -> WaitingFilter:
    """Returns the filter in an address or in a form, whose fields `given` reads."""
    job, text = given("job") or None, given("text") or None
    if number_in(text, "job") is not None:
        job, text = text, None
    since = context.end_of("Due after", given("after"))
    return WaitingFilter(since, given("workflow") or None, find_job(view, job) if job else None, text)
