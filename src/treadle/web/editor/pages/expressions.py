"""The panel under an expression field: its type, its errors, a search's rows, what may come next, and its value."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from starlette.responses import Response

from treadle.editing.checking.fields import Field, field_at
from treadle.editing.checking.previews import preview
from treadle.editing.text.paths import EditError, path_from_text
from treadle.expression.syntax.completion import Completion
from treadle.expression.syntax.pieces import Piece, Slot
from treadle.expression.terms import fits
from treadle.values.types import Kind
from treadle.web.dashboard.context import NotFound
from treadle.web.editor.context import EditorContext
from treadle.web.editor.pages.trials import origin


class Change(NamedTuple):
    start: int
    end: int
    insert: str
    cursor: int


def assist(context: EditorContext) -> Response:
    sent = context.request.field
    if (field := field_at(context.checked, path_from_text(sent("path")))) is None:
        raise NotFound("This place takes no expression.")
    text, rewritten = sent("text"), None
    cursor = min(int(sent("cursor")), len(text)) if sent("cursor").isdecimal() else len(text)
    if sent("search"):
        text, cursor = _with_rows(context, field, text)
        rewritten = text
    found = field.assist(text, cursor)
    around = list(_around(found.expressions, cursor))
    whole, slot = (around[0][0], around[-1][0]) if around else (None, None)

    # Where a literal is the usual thing to type, the list waits until it is asked for.
    is_typed = field.wanted is None or field.wanted.kind in (Kind.TEXT, Kind.NUMBER) or "${" in text
    completions = found.completions if slot or sent("list") or not is_typed else ()
    first = next(iter(completions), None)
    is_half_typed = slot and first and first.start < cursor and (found.errors or found.is_unfinished)
    errors = () if found.is_unfinished or is_half_typed or (whole and _has_another_type(whole)) else found.errors
    return context.render(
        "assist.html",
        id=sent("id"),
        text=text,
        rewritten=rewritten,
        cursor=cursor,
        whole=whole,
        slot=slot,
        is_sound=not found.errors and not found.is_unfinished,
        errors=errors,
        spans=json.dumps([[each.start, each.end] for each in errors]),
        search=next((piece for _, piece in reversed(around) if piece and piece.search), None),
        groups=_grouped(completions, follow_a_value=found.type is not None, is_first=slot is whole),
        chosen=first if is_half_typed else None,
        back=_without_last(slot) if slot else None,
        onward=_onward(around, cursor),
    )


def show_value(context: EditorContext) -> Response:
    request = context.request
    path = path_from_text(request.field("path"))
    came_from = origin(context, context.past_run)
    run = came_from.run.run if came_from and path[:2] == ("workflows", came_from.run.workflow) else None
    found = preview(request.app, context.checked, path, request.field("text"), run)
    return context.render("preview.html", preview=found)


def _grouped(completions: Iterable[Completion], *, follow_a_value: bool, is_first: bool) -> dict[str, list[Completion]]:
    """After a value, its fields come first, and then the groups that give the type that is needed.

    An expression seldom starts with a literal, so there the app's own data comes before those.
    """
    groups: dict[str, list[Completion]] = {}
    for each in completions:
        groups.setdefault(each.group, []).append(each)
    if is_first and "Values" in groups:
        groups["Values"] = groups.pop("Values")
    first = [name for name, group in groups.items() if name == "Fields" or all(each.fits for each in group)]
    return {name: groups[name] for name in first if follow_a_value} | groups


def _has_another_type(slot: Slot) -> bool:
    """Returns whether an expression can be read, and only needs more to get the type that is wanted."""
    is_read = all(piece.kind != "unread" for piece in _pieces([slot]))
    return is_read and slot.type is not None and slot.wanted is not None and not fits(slot.type, slot.wanted)


def _around(slots: Iterable[Slot], cursor: int) -> Iterator[tuple[Slot, Piece | None]]:
    """Yields the slots that hold the cursor, from the outside in, each with the piece that it is in or just after."""
    if slot := next((each for each in slots if each.start <= cursor <= each.end), None):
        piece = next((each for each in slot.pieces if each.start < cursor <= each.end), None)
        yield slot, piece
        yield from _around(_slots_in(piece) if piece else (), cursor)


def _slots_in(piece: Piece) -> list[Slot]:
    return [*piece.slots, *(row.value for row in (piece.search.rows if piece.search else ()) if row.value)]


def _pieces(slots: Iterable[Slot]) -> Iterator[Piece]:
    for piece in (piece for slot in slots for piece in slot.pieces):
        yield piece
        yield from _pieces(_slots_in(piece))


def _onward(around: list[tuple[Slot, Piece | None]], cursor: int) -> int | None:
    """Returns where to go on from inside an operator or a search: its next empty slot, or else its end."""
    for piece in (piece for _, piece in reversed(around[:-1]) if piece and piece.end > cursor):
        return next((slot.end for slot in _slots_in(piece) if slot.start > cursor and not slot.pieces), piece.end)
    return None


def _without_last(slot: Slot) -> Change | None:
    if not slot.pieces:
        return None
    start = slot.pieces[-2].end if len(slot.pieces) > 1 else slot.start
    return Change(start, slot.end, "", start)


def _with_rows(context: EditorContext, field: Field, text: str) -> tuple[str, int]:
    """Returns the text with a search's rows as they were sent, and a cursor in the first value that is missing."""

    def search_in(text: str) -> Piece | None:
        pieces = _pieces(field.assist(text, 0).expressions)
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
    new = search_in(text := old.search.rewritten(text, rows, sort))
    blank = (slot.end for slot in _slots_in(new) if not slot.pieces) if new else iter(())
    return text, next(blank, new.end if new else len(text))
