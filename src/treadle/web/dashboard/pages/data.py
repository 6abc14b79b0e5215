"""A type's things, filtered and sorted."""

from dataclasses import replace

from starlette.responses import Response

from treadle.app.model import Page, StoreError
from treadle.definition.model import Definition
from treadle.errors import TreadleError
from treadle.values.types import CREATED, ID, USER, ThingType, Value
from treadle.web.dashboard.context import PAGE, RequestContext
from treadle.web.dashboard.entries import choices
from treadle.web.dashboard.filters import TESTS, BadCondition, Filter, find_field, tests_for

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
        fields = thing_type.fields
        page: Page[dict[str, Value]] = Page([])
        problem = sorted_only = count = None
        try:
            search, values = wanted.search(context, thing_type)
            ordered = replace(search, order=((find_field(thing_type, sort).name, descending),))
            sorted_only = None if context.option("whole") else view.sort_limit(ordered, values)
            page = view.browse(ordered, values, PAGE, context.after, sorted_only, MOST_ITEMS + 1)
            if context.option("count"):
                count = view.count(search, values)
            elif not (page.next or context.after or sorted_only):
                count = len(page.items)
        except BadCondition as error:
            context.problems[f"row-{error.row}"] = str(error)
        except StoreError:  # which has ended the transaction
            raise
        except TreadleError as error:
            problem = str(error)
        asked = [name for name in (sort, *(row[0] for row in wanted.rows)) if name in fields and name != ID]
        shown = dict.fromkeys([*thing_type.declared, CREATED, *asked])  # what decides the rows is always seen
        return context.render(
            "data.html",
            400 if problem or context.problems else 200,
            type=thing_type,
            columns=[fields[name] for name in shown],
            page=page,
            filter=wanted,
            tests=TESTS,
            tests_for=tests_for,
            choices={name: choices(field.type.single, view.definition.schema) for name, field in fields.items()},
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
