"""One thing: creating it and editing it."""

import hashlib
import re

from starlette.responses import Response

from treadle.app.data import about
from treadle.app.model import job_name
from treadle.app.things import Writer
from treadle.errors import TreadleError
from treadle.values.types import BUILT_IN_FIELDS, SLUG, Field, Kind, ThingType, Value
from treadle.web.dashboard.acting import Done, act
from treadle.web.dashboard.context import KEPT_FOR_BACK, NotFound, RequestContext
from treadle.web.dashboard.entries import Entry

LONGEST_EDITED = 100_000  # characters
MOST_EDITED_THINGS = 3000


def show(context: RequestContext, problem: str | None = None) -> Response:
    thing_id = context.query.get("id")
    with context.reading() as view:
        thing_type = context.thing_type(context.query.get("type", ""))
        thing = view.thing(thing_type.name, thing_id)
        if thing_id and thing is None:
            raise NotFound(f"No {thing_type.name} has the id `{thing_id}`. It may have been deleted.")
        entries, too_long = [], []
        for name, field in _editable(thing_type).items():
            value = thing[name] if thing else field.default
            is_long = field.type.single.kind is Kind.THING and field.type.item and len(value or ()) > MOST_EDITED_THINGS
            entry = None if is_long else Entry.showing(context, name, field.type, value)
            if not entry or len(entry.text) > LONGEST_EDITED:
                too_long.append(field)
            elif problem and entry.field in context.form:
                entries.append((Entry.sent(context, name, field.type), context.field(f"was:{name}")))
            else:
                entries.append((entry, _stamp(entry)))
        return context.render(
            "thing.html",
            400 if problem else 200,
            None if thing else KEPT_FOR_BACK,  # a thing is shown as it is now
            type=thing_type,
            thing=thing,
            title=thing_id and view.names(thing_type.name, [thing_id])[thing_id],
            entries=entries,
            fixed=[*too_long, *(field for name, field in BUILT_IN_FIELDS.items() if name != SLUG)],
            problem=problem,
        )


def save(context: RequestContext) -> Response:
    """Writes only the fields that were edited, so that what a run has changed meanwhile stays."""
    thing_type, thing_id = context.thing_type(context.query.get("type", "")), context.query.get("id")
    values: dict[str, Value] = {}
    try:
        for name, field in _editable(thing_type).items():
            entry = Entry.sent(context, name, field.type)
            if entry.field in context.form and _stamp(entry) != context.field(f"was:{name}"):
                with about(f"`{name}`"):
                    values[name] = entry.read()
        return act(context, lambda: _write(context, thing_type.name, thing_id, values), short=True)
    except TreadleError as error:
        return show(context, str(error))


def _write(context: RequestContext, type_name: str, thing_id: str | None, values: dict[str, Value]) -> Done:
    def write(writer: Writer) -> tuple[str, str | None]:
        slug = writer.require_free_slug(values.get(SLUG), thing_id)
        if not thing_id:
            return writer.create(values), slug
        writer.change(thing_id, values)
        return thing_id, slug

    (saved, slug), job = context.app.data.write(type_name, write)
    tidied = [f"Its Slug is `{slug}`."] if slug != values.get(SLUG) and slug else []
    fired = [f"Its triggers are {job_name(job)}."] if job else []
    return Done(context.url("/thing", type=type_name, id=saved), ["Saved.", *tidied, *fired])


def _editable(thing_type: ThingType) -> dict[str, Field]:
    return {**thing_type.declared, SLUG: BUILT_IN_FIELDS[SLUG]}


def _stamp(entry: Entry) -> str:
    """Returns a hash that is the same for what a field showed and for what a browser makes of its line breaks."""
    text = repr((entry.picker.lines, sorted(entry.picker.picked.items()))) if entry.picker else entry.text
    return hashlib.sha256(re.sub(r"\r\n?", "\n", text).encode()).hexdigest()[:16]
