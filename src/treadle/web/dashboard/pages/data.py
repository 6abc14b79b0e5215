"""A type's things, filtered and sorted."""

from dataclasses import replace

from starlette.responses import Response

from treadle.app.model import Page
from treadle.definition.model import Definition
from treadle.errors import TreadleError
from treadle.values.types import CREATED, USER, ThingType, Value
from treadle.web.dashboard.context import PAGE, RequestContext
from treadle.web.dashboard.filters import TESTS, Filter, find_field

MOST_COUNTED = 1000
MOST_ITEMS = 3  # of a list in a cell


def first(context: RequestContext) -> Response:
    return context.redirect(
        context.url("/data", next((name for name in context.definition.schema.types if name != USER), USER))
    )


def takers(definition: Definition, thing_type: ThingType) -> list[tuple[str, str]]:
    """Returns the workflows, each with a parameter, that take a thing of this type or a list of them."""
    return [
        (workflow.name, name)
        for workflow in definition.workflows.values()
        for name, parameter in workflow.parameters.items()
        if parameter.type.single.name == thing_type.name and not workflow.trigger
    ]


def browse(context: RequestContext) -> Response:
    wanted, sort = Filter.of(context.query), context.query.get("sort") or CREATED
    descending = context.option("order") != "up"
    with context.reading() as view:
        thing_type = context.thing_type(context.path["type"])
        page: Page[dict[str, Value]] = Page([])
        problem = sorted_only = count = None
        try:
            search, values = wanted.search(context, thing_type)
            if find_field(thing_type, sort).type.item:
                raise TreadleError(f"`{sort}` is a list, which has no order. Sort by another field.")
            ordered = replace(search, order=((sort, descending),))
            sorted_only = None if context.option("whole") else view.sort_limit(ordered, values)
            page = view.browse(ordered, values, PAGE, context.after, sorted_only, MOST_ITEMS + 1)
            if context.option("count"):
                count = view.count(search, values)
            elif not (page.next or context.after or sorted_only):
                count = len(page.items)
        except TreadleError as error:
            problem = str(error)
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
            at_least=view.count_up_to(thing_type.name, MOST_COUNTED + 1),
            most_counted=MOST_COUNTED,
            most_items=MOST_ITEMS,
            takers=takers(context.definition, thing_type),
            problem=problem,
        )
