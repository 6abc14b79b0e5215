"""What an expression field asks for: the panel under it, and its value on real data."""

import json
from dataclasses import replace

from starlette.responses import Response

from treadle.editing.checking.fields import Field, field_at
from treadle.editing.checking.previews import preview
from treadle.editing.text.paths import EditError, path_from_text
from treadle.expression.syntax.pieces import Piece
from treadle.web.dashboard.context import NotFound
from treadle.web.editor.context import EditorContext
from treadle.web.editor.pages.trials import origin
from treadle.web.editor.panel import Panel


def assist(context: EditorContext) -> Response:
    sent = context.request.field
    if (field := field_at(context.checked, path_from_text(sent("path")))) is None:
        raise NotFound("This place takes no expression.")
    text = sent("text")
    cursor = min(context.number("cursor", len(text)), len(text))
    if sent("search"):
        text, cursor = _with_rows(context, field, text)
    panel = Panel(field, text, cursor, is_moved=bool(sent("moved")), wants_list=bool(sent("list")))
    return context.render("assist.html", id=sent("id"), panel=panel, is_rewritten=bool(sent("search")))


def show_value(context: EditorContext) -> Response:
    request = context.request
    path = path_from_text(request.field("path"))
    came_from = origin(context, context.past_run)
    run = came_from.run.run if came_from and path[:2] == ("workflows", came_from.run.workflow) else None
    found = preview(request.app, context.checked, path, request.field("text"), run, context.state.pending)
    return context.render("preview.html", preview=found)


def _with_rows(context: EditorContext, field: Field, text: str) -> tuple[str, int]:
    """Returns the text with a search's rows as they were sent, and a cursor in the first value that is missing."""

    def search_in(text: str) -> Piece | None:
        pieces = (piece for outline in field.outlines(text) for piece in outline.slot.walk())
        return next((each for each in pieces if each.search and str(each.start) == sent("search")), None)

    sent = context.request.field
    try:
        rows = [(str(name), str(test), str(value)) for name, test, value in json.loads(sent("rows"))]
        sort = [(str(name), bool(is_descending)) for name, is_descending in json.loads(sent("sort")) if name]
    except (ValueError, TypeError):
        raise EditError("The search's rows cannot be read. Reload the page.") from None
    if (old := search_in(text)) is None or old.search is None:
        return text, len(text)
    tests = old.search.fields
    rows = [(name, test if test in tests.get(name, (test,)) else tests[name][0], value) for name, test, value in rows]
    text = replace(old.search, ignores_empty=bool(sent("ignores"))).rewritten(text, rows, sort)
    if (new := search_in(text)) is None or new.search is None:
        return text, len(text)
    return text, next((slot.end for slot in new.slots if not slot.pieces), new.search.end)
