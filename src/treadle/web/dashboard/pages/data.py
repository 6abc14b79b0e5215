"""A type's things, filtered and sorted."""

from dataclasses import replace

from starlette.responses import Response

from treadle.definition.model import Definition
from treadle.errors import TreadleError
from treadle.store.queries.browsing import Browser, Fields, count_up_to, list_start
from treadle.store.queries.paging import Page
from treadle.values.types import CREATED, ID, USER, ThingType
from treadle.web.dashboard.context import PAGE, RequestContext
from treadle.web.dashboard.filters import TESTS, Filter, find_field

MOST_COUNTED = 1000
MOST_ITEMS = 3  # of a list in a cell


def first(context: RequestContext) -> Response:
    return context.redirect(
        context.url("/data", next((name for name in context.definition.schema.types if name != USER), USER))
    )


def takers(definition: Definition, thing_type: ThingType) -> list[tuple[str, str]]:
    """The workflows, each with a parameter, that take a thing of this type or a list of them."""
    return [
        (workflow.name, name)
        for workflow in definition.workflows.values()
        for name, parameter in workflow.parameters.items()
        if parameter.type.single.name == thing_type.name and not workflow.trigger
    ]


def browse(context: RequestContext) -> Response:
    wanted, sort = Filter.of(context.query), context.query.get("sort") or CREATED
    descending = context.option("order") != "up"
    with context.reading() as unit:
        tx, thing_type = unit.tx, context.thing_type(context.path["type"])
        page: Page[Fields] = Page([])
        problem = sorted_only = count = None
        try:
            search, values = wanted.search(context, thing_type)
            if find_field(thing_type, sort).type.item:
                raise TreadleError(f"`{sort}` is a list, which has no order. Sort by another field.")
            browser = Browser(tx, replace(search, order=((sort, descending),)), values)
            sorted_only = None if context.option("whole") else browser.sorts_some()
            page = browser.page(PAGE, context.after, newest=sorted_only)
            if context.option("count"):
                count = int(tx.things(thing_type.name).aggregate(search, values, "count"))
            elif not (page.next or context.after or sorted_only):
                count = len(page.items)
        except TreadleError as error:
            problem = str(error)
        for name, field in thing_type.declared.items():
            for thing in page.items if field.type.item else ():
                thing[name] = list_start(tx, thing_type.name, thing[ID], name, MOST_ITEMS + 1) if thing[name] else ()
        return context.render(
            "data.html",
            400 if problem else 200,
            type=thing_type,
            columns=[*thing_type.declared.values(), thing_type.fields[CREATED]],
            page=page,
            filter=wanted,
            tests=TESTS,
            sort=sort,
            descending=descending,
            sorted_only=sorted_only,
            count=count,
            at_least=count_up_to(tx, thing_type.name, MOST_COUNTED + 1),
            most_counted=MOST_COUNTED,
            most_items=MOST_ITEMS,
            takers=takers(context.definition, thing_type),
            problem=problem,
        )
