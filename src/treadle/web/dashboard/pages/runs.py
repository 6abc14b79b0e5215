"""Runs: the logs, one run with its steps, and the scheduler with those that wait or recur."""

from starlette.responses import Response

from treadle.app.model import FAILED, HELD, STATES, RunFilter, number_in
from treadle.errors import TreadleError, suggest
from treadle.web.dashboard.context import PAGE, NotFound, RequestContext
from treadle.web.dashboard.pages.jobs import find_job


def search(context: RequestContext) -> Response:
    state, job, text = context.option("state"), context.option("job"), context.option("text")
    if state and state not in STATES:
        raise TreadleError(f"A run cannot be `{state}`. {suggest(state, STATES)}")
    for kind in "run", "job":
        if number_in(text, kind) is not None:
            return context.redirect(context.url(f"/{kind}s", text))
    first, last = context.period("since"), context.period("until")
    if first and last and last.stop <= first.start:
        context.problems["until"] = "This is before From. Give a later date."
    if context.problems:
        return context.render("logs.html", 400, states=STATES)
    since, until = first.start if first else None, last.stop - 1 if last else None
    wanted = RunFilter(context.option("workflow"), state, since, until, bool(context.option("failed_steps")))
    with context.reading() as view:
        page = view.runs(wanted, find_job(view, job) if job else None, PAGE, context.after, text)
        return context.render("logs.html", page=page, lines=page.items, states=STATES)


def show(context: RequestContext) -> Response:
    name, whole = context.path["run"], bool(context.option("whole"))
    with context.reading() as view:
        if (number := number_in(name, "run")) is None or not (found := view.run_with_steps(number, whole=whole)):
            raise NotFound(f"There is no run `{name}`. Ids look like run-345.")
        run, steps, types, user = found
        stop = view.stop_of(number) if run.state in (FAILED, HELD) else None
        return context.render("run.html", run=run, types=types, user=user, steps=steps, stop=stop)
