"""The runs that are waiting, and recurring work."""

from starlette.responses import Response

from treadle.web.dashboard.context import PAGE, RequestContext

MOST_RECURRING = 20


def show(context: RequestContext) -> Response:
    since = context.millis("Due after", context.option("after"))
    with context.reading() as view:
        page = view.waiting(since, context.option("workflow"), PAGE, context.after)
        recurring = []
        for report in view.recurring(MOST_RECURRING):
            workflow = context.definition.workflows.get(report.workflow)
            types = [parameter.type for parameter in workflow.parameters.values()] if workflow else []
            recurring.append((report, types[0] if types else None))
        return context.render("scheduler.html", page=page, lines=page.items, recurring=recurring, most=MOST_RECURRING)
