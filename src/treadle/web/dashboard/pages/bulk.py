"""Running a workflow on many things, or deleting them. Both ask first, and act only on the things that were counted."""

from starlette.responses import Response

from treadle.app.dashboard.forms import FormView, keep_selection
from treadle.app.model import job_name
from treadle.errors import TreadleError
from treadle.values.types import ThingType, thing
from treadle.values.words import counted
from treadle.web.dashboard.acting import Done, act
from treadle.web.dashboard.context import KEPT_FOR_BACK, RequestContext
from treadle.web.dashboard.filters import Filter
from treadle.web.dashboard.forms import StartForm
from treadle.web.dashboard.pages.data import takers

DELETE = "delete"
MOST_NAMED = 5


def perform(context: RequestContext) -> Response:
    thing_type, action = context.thing_type(context.path["type"]), context.field("action")
    taker = next((each for each in takers(context.definition, thing_type) if "/".join(each) == action), None)
    if not taker and action != DELETE:
        return context.redirect(context.page_address, "Choose what to do with them first.")
    workflow = context.definition.workflows[taker[0]] if taker else None
    form = StartForm(context, workflow, without=taker[1]) if workflow and taker else None
    whole_list = bool(workflow and taker and workflow.parameters[taker[1]].type.item)
    problem = None
    if context.field("confirmed"):
        try:
            if not (form and taker):
                return act(context, lambda: _delete(context, thing_type))
            ids, left_out = _agreed(context, thing_type)
            start = form.read_job({taker[1]: ids}) if whole_list else form.read_job(None, (taker[1], ids))
            return act(context, lambda: start().also(*left_out), short=True)
        except TreadleError as error:
            problem = str(error)
    if not (ids := _chosen(context, thing_type)):
        return context.redirect(context.page_address, "There was nothing to do it to. Select some things first.")
    selection = keep_selection(context.app.database, ids)
    with context.reading():
        return context.render(
            "bulk.html",
            400 if problem else 200,
            KEPT_FOR_BACK,
            type=thing_type,
            count=len(ids),
            named=[(each, thing(thing_type.name)) for each in ids[:MOST_NAMED]],
            selection=selection,
            filter=Filter.of(context.form),
            taker=taker,
            whole_list=whole_list,
            form=form,
            problem=problem,
        )


def _chosen(context: RequestContext, thing_type: ThingType) -> tuple[str, ...]:
    """Returns the selected things that exist, or those that match the filter, as of now."""
    with context.reading() as view:
        if context.field("scope") != "matches":
            return tuple(each for each in dict.fromkeys(context.fields("id")) if view.exists(thing_type.name, each))
        return view.matches(*Filter.of(context.form).search(context, thing_type))


def _agreed(context: RequestContext, thing_type: ThingType) -> tuple[tuple[str, ...], list[str]]:
    """Returns the things that were counted and still qualify, and what to say of the others."""
    with context.app.database.view(FormView) as view:
        if not (asked := view.selection(context.field("confirmed"))):
            raise TreadleError("That count was over an hour old, so nothing was done. Here is a new one.")
    chosen = set(_chosen(context, thing_type))
    if not (ids := tuple(each for each in asked if each in chosen)):
        raise TreadleError("None of the things that were counted still matches, so nothing was done. Here are others.")
    gone = counted(len(asked) - len(ids), "thing")
    return ids, [f"Left out: {gone} that had been deleted or had stopped matching."] if len(ids) < len(asked) else []


def _delete(context: RequestContext, thing_type: ThingType) -> Done:
    ids, left_out = _agreed(context, thing_type)
    _, job = context.app.data.write(thing_type.name, lambda writer: writer.delete(*ids))
    fired = [f"The triggers are {job_name(job)}."] if job else []
    return Done(context.url("/data", thing_type.name), [f"Deleted {counted(len(ids), 'thing')}.", *left_out, *fired])
