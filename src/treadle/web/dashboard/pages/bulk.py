"""Running a workflow on many things, or deleting them. Both show the exact count first."""

from starlette.responses import Response

from treadle.app.model import job_name
from treadle.errors import TreadleError
from treadle.values.dates import iso
from treadle.values.types import ThingType
from treadle.values.words import counted
from treadle.web.dashboard.acting import Done, act
from treadle.web.dashboard.context import RequestContext
from treadle.web.dashboard.filters import Filter
from treadle.web.dashboard.forms import StartForm
from treadle.web.dashboard.pages.data import takers

DELETE = "delete"


def perform(context: RequestContext) -> Response:
    thing_type, action = context.thing_type(context.path["type"]), context.field("action")
    taker = next((each for each in takers(context.definition, thing_type) if "/".join(each) == action), None)
    if not taker and action != DELETE:
        return context.redirect(context.page_address, "Choose what to do with them first.")
    workflow = context.definition.workflows[taker[0]] if taker else None
    form = StartForm(context, workflow, without=taker[1]) if workflow and taker else None
    whole_list = bool(workflow and taker and workflow.parameters[taker[1]].type.item)
    if not (ids := _chosen(context, thing_type)):
        return context.redirect(context.page_address, "There was nothing to do it to. Select some things first.")
    problem = None
    if agreed := context.field("confirmed"):
        try:
            if agreed != str(len(ids)):
                raise TreadleError(f"The count is now {len(ids):,}, so nothing was done. Confirm it again.")
            if not (form and taker):
                return act(context, lambda: _delete(context, thing_type, ids), short=True)
            start = form.read_job({taker[1]: ids}) if whole_list else form.read_job(None, (taker[1], ids))
            return act(context, start, short=True)
        except TreadleError as error:
            problem = str(error)
    return context.render(
        "bulk.html",
        400 if problem else 200,
        type=thing_type,
        count=len(ids),
        filter=Filter.of(context.form),
        asked=context.field("asked") or iso(context.now),
        taker=taker,
        whole_list=whole_list,
        form=form,
        problem=problem,
    )


def _chosen(context: RequestContext, thing_type: ThingType) -> tuple[str, ...]:
    with context.reading() as view:
        if context.field("scope") != "matches":
            return tuple(thing for thing in dict.fromkeys(context.fields("id")) if view.exists(thing_type.name, thing))
        search, values = Filter.of(context.form).search(context, thing_type)
        # What a loop has made since the count was shown is left out, or the count might never stand still.
        return view.matches(search, values, context.date("The time of the count", context.field("asked")))


def _delete(context: RequestContext, thing_type: ThingType, ids: tuple[str, ...]) -> Done:
    _, job = context.app.data.write(thing_type.name, lambda writer: writer.delete(*ids))
    fired = [f"The triggers are {job_name(job)}."] if job else []
    return Done(context.url("/data", thing_type.name), [f"Deleted {counted(len(ids), 'thing')}.", *fired])
