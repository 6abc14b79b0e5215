"""The page that says what making the draft live would do, and does it."""

from starlette.responses import Response

from treadle.editing.going_live import describe, make_live
from treadle.web.editor.context import EditorContext

MOST_LINES = 2000  # of one file's difference


def show(context: EditorContext) -> Response:
    state = context.state
    is_ready = state.is_changed and not state.conflicts and not context.checked.problems
    plan = describe(context.draft, context.request.app) if is_ready else None
    return context.render("live.html", path=(), focus="", plan=plan, files=context.draft.diff(), most=MOST_LINES)


def perform(context: EditorContext) -> Response:
    request = context.request
    notes = make_live(context.draft, request.app, context.revision, upgrade=bool(request.field("upgrade")))
    return request.redirect(request.url("/editor/live", at=request.option("at"), made="yes"), *notes)
