"""The pages of every section but a workflow's own: a list of names, and a form or a table from the grammar."""

from collections.abc import Iterator
from itertools import pairwise

from starlette.responses import Response

from treadle.definition.compile.declarations import BUILT_IN
from treadle.definition.compile.names import check_name
from treadle.definition.read.nodes import Node
from treadle.editing.new_types import add_type
from treadle.editing.text.paths import AppPath, EditError, is_within
from treadle.editing.text.places import form_at
from treadle.expression.syntax.tokens import find_inserts, tokenize
from treadle.values.types import BUILT_IN_FIELDS, USER
from treadle.web.dashboard.context import NotFound
from treadle.web.dashboard.endpoint import NOWHERE
from treadle.web.editor import words
from treadle.web.editor.context import EditorContext
from treadle.web.editor.fields import Field, Fields
from treadle.web.editor.tables import focus_in, table_at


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
    """Answers for a name that the draft lacks, as after another tab has renamed it."""
    notice = [f"The draft has no `{path[1]}`."] if path[1] else []
    return context.request.redirect(context.address(path[:1]), *notice)


def _section(context: EditorContext) -> str:
    if (section := context.request.path["section"]) not in words.SECTIONS:
        raise NotFound(NOWHERE)
    return str(section)


def _form(context: EditorContext, path: AppPath) -> Response:
    form = form_at(context.files.data, path)
    assert form is not None
    table = table_at(context, path)
    field = table.whole if table else Fields(context).make(form, path, "f")
    field.take(issue for issue in context.issues if is_within(issue.path, path))
    is_blank = not any(each.text for each in field.walk())
    focus = focus_in(table, context.at) if table else field.focus_for(context.at) if context.at or is_blank else ""
    built_in = [*(BUILT_IN.types[USER].declared if path == ("types", USER) else ()), *BUILT_IN_FIELDS]
    secrets = {name: bool(context.request.app.environment.get(name)) for name in _secrets(field)}
    values = {"field": field, "table": table, "built_in": built_in, "secrets": secrets}
    return context.render("section.html", path=path, focus=focus, **values)


def _secrets(field: Field) -> Iterator[str]:
    for text in filter(None, (each.text for each in field.walk())):
        for start, end in find_inserts(text):
            tokens = [token.value for token in tokenize(text[start:end]) if token.kind == "word"]
            yield from (name for word, name in pairwise(tokens) if word == "env")


def add_proposed(context: EditorContext) -> Response:
    """Adds the type that the page for importing has proposed for a file."""
    request = context.request
    name, fields = request.field("type"), dict(zip(request.fields("field"), request.fields("field_type"), strict=False))
    check_name(name, Node("", 0, name))
    with context.draft.edit(f"Add {name}") as edit:
        if (is_new := edit.files.get(("types", name)) != fields) and not add_type(edit, name, fields):
            raise EditError(f"The draft already has another `{name}`. Make it live, or import under another name.")
    notice = f"Added `{name}` to the draft." if is_new else f"The draft already has `{name}`."
    return request.redirect(context.address(("types", name)), notice, "Make it live, and then import the file.")
