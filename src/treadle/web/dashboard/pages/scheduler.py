"""The runs that are waiting, and recurring work."""

from starlette.responses import Response

from treadle.engine.admin.reports import recurring_reports
from treadle.errors import TreadleError
from treadle.store.queries.listings import Listings
from treadle.store.records import job_name, run_name
from treadle.values.dates import to_millis
from treadle.web.dashboard.run_lines import run_line
from treadle.web.dashboard.visit import PAGE, Visit

MOST_RECURRING = 20
MOST_MATCHES = 100_000


def show(visit: Visit) -> Response:
    since = _since(visit, visit.option("after"))
    with visit.reading() as unit:
        page = Listings(unit.tx).waiting(since, visit.option("workflow"), PAGE, visit.after)
        recurring = []
        for report in recurring_reports(unit, MOST_RECURRING):
            workflow = visit.definition.workflows.get(report.workflow)
            types = [parameter.type for parameter in workflow.parameters.values()] if workflow else []
            recurring.append((report, types[0] if types else None))
        lines = [run_line(unit, run) for run in page.items]
        return visit.render("scheduler.html", page=page, lines=lines, recurring=recurring, most=MOST_RECURRING)


def matching_ids(visit: Visit) -> list[str]:
    """Every waiting run that the form's filter matches."""
    since, workflow = _since(visit, visit.field("after")), visit.field("workflow") or None
    ids: list[str] = []
    after = None
    with visit.reading() as unit:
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


def _since(visit: Visit, text: str | None) -> int | None:
    date = visit.date("Due after", text)
    return to_millis(date) if date else None
