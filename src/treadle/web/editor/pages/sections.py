"""The pages of every section but a workflow's own: a list of names, and one form from the grammar."""

from starlette.responses import Response

from treadle.editing.paths import AppPath, is_within
from treadle.editing.places import form_at
from treadle.web.dashboard.context import NotFound
from treadle.web.dashboard.endpoint import NOWHERE
from treadle.web.editor import words
from treadle.web.editor.context import EditorContext
from treadle.web.editor.fields import Fields


def first(context: EditorContext) -> Response:
    return context.request.redirect(context.address(()))


def listing(context: EditorContext) -> Response:
    section = _section(context)
    if not words.has_pages(section):
        return _form(context, (section,))
    return context.render("listing.html", path=(section,), focus="" if context.names(section) else "new-name")


def show(context: EditorContext) -> Response:
    path = _section(context), context.request.path["name"]
    if not words.has_pages(path[0]):
        raise NotFound(NOWHERE)
    return _form(context, path) if context.files.get(path) is not None else gone(context, path)


def gone(context: EditorContext, path: AppPath) -> Response:
    """Answers for a name that the draft lacks, as after its making was undone."""
    notice = [f"The draft has no `{path[1]}`."] if path[1] else []
    return context.request.redirect(context.address(path[:1]), *notice)


def _section(context: EditorContext) -> str:
    if (section := context.request.path["section"]) not in words.SECTIONS:
        raise NotFound(NOWHERE)
    return str(section)


def _form(context: EditorContext, path: AppPath) -> Response:
    form = form_at(context.files.data, path)
    assert form is not None
    field = Fields(context).make(form, path, "f")
    field.take(issue for issue in context.issues if is_within(issue.path, path))
    focus = field.focus_for(context.at) if context.at or not field.rows else ""
    return context.render("section.html", path=path, field=field, focus=focus)
