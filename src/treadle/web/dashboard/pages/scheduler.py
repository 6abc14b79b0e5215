"""The runs that are waiting, and recurring work."""

from starlette.responses import Response

from treadle.engine.admin.reports import recurring_reports
from treadle.errors import TreadleError
from treadle.store.queries.listings import Listings
from treadle.store.records import job_name, run_name
from treadle.values.dates import to_millis
from treadle.web.dashboard.context import PAGE, RequestContext
from treadle.web.dashboard.run_lines import run_line

MOST_RECURRING = 20
MOST_MATCHES = 100_000


def show(context: RequestContext) -> Response:
    since = _since(context, context.option("after"))
    with context.reading() as unit:
        page = Listings(unit.tx).waiting(since, context.option("workflow"), PAGE, context.after)
        recurring = []
        for report in recurring_reports(unit, MOST_RECURRING):
            workflow = context.definition.workflows.get(report.workflow)
            types = [parameter.type for parameter in workflow.parameters.values()] if workflow else []
            recurring.append((report, types[0] if types else None))
        lines = [run_line(unit, run) for run in page.items]
        return context.render("scheduler.html", page=page, lines=lines, recurring=recurring, most=MOST_RECURRING)


def matching_ids(context: RequestContext) -> list[str]:
    """Every waiting run that the form's filter matches."""
    since, workflow = _since(context, context.field("after")), context.field("workflow") or None
    ids: list[str] = []
    after = None
    with context.reading() as unit:
        while True:
            page = Listings(unit.tx).waiting(since, workflow, 1000, after)
            for run in page.items:
                if len(ids) + run.count > MOST_MATCHES:
                    raise TreadleError(
                        f"More than {MOST_MATCHES:,} runs match, so nothing was done. "
                        f"Narrow the filter, or cancel whole jobs, such as {job_name(run.job)}."
                    )
                ids += map(run_name, range(run.id, run.last + 1))
            if (after := page.next) is None:
                return ids


def _since(context: RequestContext, text: str | None) -> int | None:
    date = context.date("Due after", text)
    return to_millis(date) if date else None
