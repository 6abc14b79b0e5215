"""The things that a picker offers for what has been typed."""

from starlette.responses import JSONResponse, Response

from treadle.web.dashboard.context import RequestContext
from treadle.web.dashboard.pickers import LONGEST_LABEL, MOST_OFFERED, label


def search(context: RequestContext) -> Response:
    """Answers for one window of things. While `next` is set and there is room, the script asks for the next."""
    with context.reading() as view:
        name = context.thing_type(context.path["type"]).name
        page = view.search_names(name, (context.option("text") or "")[:LONGEST_LABEL], MOST_OFFERED, context.after)
        found = view.candidates(name, page.items)
    things = [{"id": each.id, "name": label(name, each.id, each.name), "detail": each.detail} for each in found]
    return JSONResponse({"things": things, "next": page.next and context.here(page.next)})
