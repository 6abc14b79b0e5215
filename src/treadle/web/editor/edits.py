"""The edits that a page can ask for. Each is one entry to undo, and says where the page goes on."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import get_args
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.responses import Response

from treadle.app.model import DataChange, Deciding
from treadle.definition.compile.names import check_name
from treadle.definition.read import grammar
from treadle.definition.read.forms import AnyValue, Either, Form, Items, Names, Scalar, Steps, Text, notation_of
from treadle.definition.read.nodes import Node
from treadle.definition.read.scalars import is_bare_text
from treadle.editing.edits import Edit, Taken
from treadle.editing.loops import RECIPES, add_loop, usual_place
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.paths import AppPath, Bare, Data, EditError, path_from_text
from treadle.editing.text.places import form_at, is_optional, is_untyped
from treadle.web.editor import notices, words
from treadle.web.editor.context import EditorContext
from treadle.web.editor.fields import blank
from treadle.web.editor.pickers import PICKERS, picked
from treadle.web.editor.tables import column_cells, is_cell


@dataclass(frozen=True, slots=True)
class Next:
    """The place to show after an edit, if another, and the element that takes the focus, if not that place's field."""

    at: AppPath | None = None
    focus: str | None = None
    notice: tuple[str, ...] = ()


class Asked:
    """An edit as a page sent it."""

    def __init__(self, context: EditorContext) -> None:
        self.context, self.field = context, context.request.field
        self.value, self.is_open = self.field("value"), bool(self.field("open"))

    @cached_property
    def path(self) -> AppPath:
        """A place within a section or, to add a name to it, the section."""
        path = path_from_text(self.field("path"))
        if len(path) < (1 if self.field("do") == "add" else 2) or path[0] not in words.SECTIONS:
            raise EditError("The app has no such place. Reload the page.")
        return path

    @property
    def old(self) -> Data | None:
        return self.context.files.get(self.path)

    def form(self, path: AppPath | None = None) -> Form:
        path = self.path if path is None else path
        if (form := form_at(self.context.files.data, path)) is None:
            return AnyValue()  # a key that the grammar lacks can still be mended or removed
        return form

    @contextmanager
    def editing(self, verb: str, path: AppPath | None = None) -> Iterator[Edit]:
        label = f"{verb} {self.context.place(path or self.path)}"
        with self.context.draft.edit(label, self.context.revision) as edit:
            yield edit

    def after_step(self, path: AppPath) -> Next:
        """Keeps the focus on a step, which stays open if it was."""
        if not isinstance(self.form(), Steps):
            return Next(path)
        return Next(path if self.is_open else path[:2], f"step-{path[-1]}")


def perform(context: EditorContext) -> Response:
    request = context.request
    if (edit := EDITS.get(request.field("do"))) is None:
        raise EditError("The editor has no such edit. Reload the page.")
    with context.draft.once(request.form_id[:64]) as is_made:  # it is sent again if its reply was lost
        then = Next() if is_made else edit(Asked(context))
    address = request.page_address if then.at is None else context.address(then.at)
    focus = ("&" if "?" in address else "?") + urlencode({"focus": then.focus}) if then.focus else ""
    return request.redirect(address + focus, *then.notice)


def _set(asked: Asked) -> Next:
    path, form, text = asked.path, asked.form(), asked.value
    form = form.short if isinstance(form, Either) else form
    picker = PICKERS[notation] if (notation := notation_of(form)) else None
    if picker and any(map(asked.field, picker.names)):
        text = picked(picker, asked.field, asked.old if isinstance(asked.old, str) else "")
    if asked.field("list") and text:
        text = f"list of {text}"
    is_bare = is_untyped(form) and not is_bare_text(text) and asked.field("quoted") != "yes"
    value: Data | None = Bare(text) if is_bare else text
    if picker or not isinstance(form, Text | AnyValue):  # only these can be empty
        value = text.strip() or (None if is_optional(asked.context.files.data, path) else "")
    elif not text and is_cell(asked.context.files.data, path):
        is_last = path[0] == "options" and column_cells(asked.context, path) == [path]  # its column would go with it
        value = value if is_last else None
    if value == asked.old and (not is_untyped(form) or type(value) is type(asked.old)):
        return Next()
    with asked.editing("Change") as edit:
        if value is None:
            edit.unset(path)
        elif asked.old and value and _is_declared(form, asked.form(path[:-1])):
            return Next(notice=notices.of_rename(asked.context, edit.rename(path, str(value))))
        else:
            edit.set(path, value)
    return Next(path if asked.is_open else None)


def _unset(asked: Asked) -> Next:
    is_name = _is_declared(asked.form(), outer := asked.form(asked.path[:-1])) or _declares(outer)
    notice = notices.of_deletion(asked.context, asked.path) if is_name and asked.old is not None else ()
    with asked.editing("Remove") as edit:
        edit.unset(asked.path)
    if asked.path == words.page_of(asked.path):
        return Next(asked.path[:1], notice=notice)
    outer_path = asked.path[:-1]
    if outer_path[0] == "workflows" and len(outer_path) == 2:  # the start stays open
        key = grammar.WORKFLOW.keys.get(str(asked.path[-1]))
        outer_path += (grammar.START,) if key and key.group == grammar.START else ()
    return Next(outer_path, asked.field("focus") or None, notice)


def _unset_column(asked: Asked) -> Next:
    notice = notices.of_deletion(asked.context, asked.path)
    with asked.editing("Remove") as edit:
        for cell in column_cells(asked.context, asked.path):
            edit.unset(cell)
    return Next(asked.path[:2], notice=notice)


def _add(asked: Asked) -> Next:
    """Adds an entry with a new name to a map, or to a list of names."""
    outer, path, old = asked.form(), (*asked.path, name := _name(asked, asked.path)), asked.old or []
    if name in (asked.context.names(str(path[0])) if len(path) == 2 else () if isinstance(old, str) else old):
        raise Taken(name)
    with asked.editing("Add", path) as edit:
        if _is_declared(Text(), outer) and isinstance(old, list):
            edit.insert(path := (*asked.path, len(old)), name)
        elif is_cell(edit.files.data, path):
            edit.set(path, Bare(""))  # in quotes, it would make the whole column text
        else:
            edit.set(
                path, asked.field("type") or (blank(asked.form(path)) if isinstance(outer, Names | Either) else "")
            )
    return Next(path, asked.field("focus") or None)


def _insert(asked: Asked) -> Next:
    """Adds an item to a list. For a step, the value is its kind."""
    form = asked.form()
    if isinstance(form, Steps):
        if asked.value not in form.kinds:
            raise EditError(f"`{asked.value}` is not a kind of step. Reload the page.")
        form = form.kinds[asked.value]
    with asked.editing("Add") as edit:
        edit.insert(asked.path, blank(form))
    return Next(asked.path)


def _delete(asked: Asked) -> Next:
    """Deletes a step, and leaves the focus on the one before it."""
    with asked.editing("Delete") as edit:
        edit.delete(asked.path)
    index = asked.path[-1]
    return Next(asked.path[:2], f"step-{index - 1}" if isinstance(index, int) and index else "start")


def _move(asked: Asked) -> Next:
    to = asked.context.number("value", -1)
    with asked.editing("Move") as edit:
        edit.move(asked.path, to)
    return Next(focus=asked.field("focus")) if asked.field("focus") else asked.after_step((*asked.path[:-1], to))


def _copy(asked: Asked) -> Next:
    with asked.editing("Copy") as edit:
        path = edit.copy(asked.path)
    return asked.after_step(path)


def _copy_to(asked: Asked) -> Next:
    """Copies a step to the workflow that the value names."""
    context, workflow = asked.context, ("workflows", asked.value)
    if context.files.get(workflow) is None or workflow == asked.path[:2]:
        raise EditError(f"The app's YAML files have no other workflow `{asked.value}`. Reload the page.")
    to = (*workflow, "steps", usual_place(context.files, asked.value))
    with asked.editing("Copy") as edit:
        edit.copy_step(asked.path, to)
    return Next(to)


def _rename(asked: Asked) -> Next:
    path = asked.path
    if (name := _name(asked, path[:-1])) == path[-1]:
        return Next()
    with asked.editing("Rename") as edit:
        renamed = edit.rename(path, name)
    at = path_from_text(dict(parse_qsl(urlsplit(asked.field("back")).query)).get("at", "[]"))
    at = at if at[: len(path)] == path else path if len(path) == 2 else ()
    return Next((*path[:-1], name, *at[len(path) :]) if at else None, notice=notices.of_rename(asked.context, renamed))


def _reshape(asked: Asked) -> Next:
    """Turns a value into one value, a list or a map, and keeps what it can of it."""
    old, form = asked.old or "", asked.form()
    items = list(old if isinstance(old, list) else old.values() if isinstance(old, dict) else [old])
    items = [item for item in items if item != ""]
    new: Data = items
    if asked.value == "value":
        new = blank(form) or next((item for item in items if isinstance(item, str)), "")
    elif asked.value == "map":
        new = {f"key {number}": item for number, item in enumerate(items, 1)} if isinstance(form, AnyValue) else {}
    with asked.editing("Change") as edit:
        edit.set(asked.path, new)
    return Next(asked.path)


def _loop(asked: Asked) -> Next:
    """Adds the loop that the value names."""
    with asked.editing("Add a loop to", asked.path[:2]) as edit:
        place = add_loop(edit, asked.context.checked, str(asked.path[1]), asked.value, asked.field("subject"))
    focus = f"gap-{usual_place(edit.files, str(asked.path[1]))}" if len(place) == 2 else None
    return Next(place, focus, (RECIPES[asked.value].help,))


def _decide(asked: Asked) -> Next:
    """Notes what is to become of some stored data. The value is a DataChange, as JSON."""
    with suppress(ValueError, RecursionError):
        match json.loads(asked.value):
            case [kind, str() as name, str() | None as part, str() as new] if kind in get_args(Deciding):
                with asked.context.draft.edit(f"Decide about {part or name}", asked.context.revision) as edit:
                    edit.change_data(DataChange(kind, name, part, new))
                return Next()
    raise EditError("The editor has no such choice. Reload the page.")


def _undo(asked: Asked) -> Next:
    before = asked.context.state
    asked.context.draft.undo(asked.context.revision)
    notice = (f"Undone: {before.undo_label}",) if before.undo_label else ()
    return Next(_successor(asked.context, before.files), "none", notice)


def _redo(asked: Asked) -> Next:
    before = asked.context.state
    asked.context.draft.redo(asked.context.revision)
    notice = (f"Redone: {before.redo_label}",) if before.redo_label else ()
    return Next(_successor(asked.context, before.files), "none", notice)


def _discard(asked: Asked) -> Next:
    before = asked.context.files
    asked.context.draft.discard(asked.context.revision)
    return Next(_successor(asked.context, before), "undo", ("The draft was discarded. Undo brings it back.",))


def _successor(context: EditorContext, before: AppFiles) -> AppPath | None:
    """If the draft has lost the name that the page is about, returns the one name in its place, or else its section."""
    after, page = context.draft.state().files, urlsplit(context.request.page_address).path
    for section in filter(words.has_pages, words.SECTIONS):
        old, new = (set(names if isinstance(names := each.get((section,)), dict) else ()) for each in (before, after))
        if any(urlsplit(context.address((section, name))).path == page for name in old - new):
            return (section, *(new - old)) if len(new - old) == 1 else (section,)
    return None


def _merge(asked: Asked) -> Next:
    context = asked.context
    copies = context.draft.merge(
        context.revision, "draft" if asked.value == "draft" else "disk" if asked.value else None
    )
    folder = context.request.app.folder
    return Next(notice=tuple(f"The other side is kept in `{copy.relative_to(folder)}`." for copy in copies))


def _is_declared(form: Form, outer: Form) -> bool:
    """Returns whether a value is a name, whose uses must follow it."""
    outer = outer.short if isinstance(outer, Either) else outer
    return (isinstance(form, Scalar) and form.declares) or (isinstance(outer, Items) and outer.declares)


def _declares(form: Form) -> bool:
    """Returns whether the keys of a map are names, whose uses must follow them."""
    form = form.long if isinstance(form, Either) else form
    return isinstance(form, Names) and form.declares


def _name(asked: Asked, outer: AppPath) -> str:
    """Returns the name that was typed for an entry of a map."""
    if not (name := asked.value.strip()):
        raise EditError("Type a name first.")
    if (_declares(asked.form(outer)) and outer[0] != "shapes") or len(outer) == 1:
        check_name(name := " ".join(name.split()), Node("", 0, name))
    return name


EDITS: Mapping[str, Callable[[Asked], Next]] = {
    "set": _set,
    "unset": _unset,
    "unset column": _unset_column,
    "add": _add,
    "insert": _insert,
    "delete": _delete,
    "move": _move,
    "copy": _copy,
    "copy to": _copy_to,
    "rename": _rename,
    "reshape": _reshape,
    "loop": _loop,
    "decide": _decide,
    "undo": _undo,
    "redo": _redo,
    "discard": _discard,
    "merge": _merge,
}
