"""Running a workflow on many things, or deleting them. Both show the exact count first."""

from dataclasses import replace

from starlette.responses import Response

from treadle.app import things
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError
from treadle.expression.model import Test
from treadle.store.records import job_name
from treadle.values.dates import iso
from treadle.values.types import CREATED, ThingType
from treadle.values.words import counted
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
    with context.reading() as unit:
        ids = _chosen(context, unit, thing_type)
    if not ids:
        return context.redirect(context.page_address, "There was nothing to do it to. Select some things first.")
    problem = None
    if agreed := context.field("confirmed"):
        try:
            if agreed != str(len(ids)):
                raise TreadleError(f"The count is now {len(ids):,}, so nothing was done. Confirm it again.")
            if not (form and taker):
                return _delete(context, thing_type, ids)
            return form.start_and_show({taker[1]: ids}) if whole_list else form.start_and_show(None, (taker[1], ids))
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


def _chosen(context: RequestContext, unit: UnitOfWork, thing_type: ThingType) -> tuple[str, ...]:
    stored = unit.tx.things(thing_type.name)
    if context.field("scope") != "matches":
        return tuple(filter(stored.exists, dict.fromkeys(context.fields("id"))))
    search, values = Filter.of(context.form).search(context, thing_type)
    found = stored.search(search, values)
    if asked := context.date("The time of the count", context.field("asked")):
        # What a loop has made since the count was shown is left out, or the count might never stand still.
        since = (*search.constraints, (CREATED, Test.GREATER), (CREATED, Test.AT_MOST))
        newer = set(stored.search(replace(search, constraints=since), [*values, asked, context.now]))
        return tuple(thing for thing in found if thing not in newer)
    return found


def _delete(context: RequestContext, thing_type: ThingType, ids: tuple[str, ...]) -> Response:
    def delete(unit: UnitOfWork) -> int | None:
        with things.writing(unit, thing_type.name) as writer:
            for thing in ids:
                writer.delete(thing)
        return writer.job

    job = context.app.database.transact(delete)
    fired = [f"The triggers are {job_name(job)}."] if job else []
    return context.redirect(context.url("/data", thing_type.name), f"Deleted {counted(len(ids), 'thing')}.", *fired)
