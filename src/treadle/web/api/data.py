"""Bubble's Data API."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import orjson
from starlette.responses import Response

from treadle.app.api.view import ApiView
from treadle.app.model import type_target
from treadle.app.things import NoSuchThing, Writer
from treadle.definition.compile.names import folded
from treadle.errors import BadValue, RunFailure
from treadle.values.convert import checked_text
from treadle.values.types import BUILT_IN_FIELDS, SLUG, ThingType, Value
from treadle.web.api import bodies
from treadle.web.api.context import RequestContext, not_permitted
from treadle.web.api.names import FieldNames
from treadle.web.api.replies import Refusal, invalid, json_reply, short, to_wire
from treadle.web.api.searches import read_search
from treadle.web.api.values import read_value

T = TypeVar("T")

PAGE = 100
MOST_LINES = 1000
AHEAD = 64  # lines whose unique values and references are looked up together


async def search(context: RequestContext) -> Response:
    wanted, values = read_search(context, _type(context))
    cursor, limit = context.count("cursor", 0), min(context.count("limit", PAGE), PAGE)
    count = not context.flag("exclude_remaining")

    def find(view: ApiView) -> Response:
        found, remaining = view.search(wanted, values, cursor, limit, count=count)
        results = [to_wire(thing) for thing in found]
        return json_reply(
            {"response": {"cursor": cursor, "results": results, "count": len(results), "remaining": remaining}}
        )

    return await context.read(find)


async def get(context: RequestContext) -> Response:
    thing_type = _type(context)
    thing = _id(context, thing_type)
    if (whole := await context.read(lambda view: view.thing(thing_type.name, thing))) is None:
        raise _missing(thing_type, thing)
    return json_reply({"response": to_wire(whole)})


async def create(context: RequestContext) -> Response:
    thing_type = _type(context)
    values = _Fields(context, thing_type).read(await context.fields())
    thing, job = await _write(context, thing_type, values, lambda writer: writer.create(values))
    return json_reply({"status": "success", "id": thing}, 201, context.link(job))


async def edit(context: RequestContext) -> Response:
    """Changes the fields that are sent. A PUT also resets the others."""
    thing_type, how = _type(context), Writer.replace if context.request.method == "PUT" else Writer.change
    thing, values = _id(context, thing_type), _Fields(context, thing_type).read(await context.fields())
    _, job = await _write(context, thing_type, [thing, values], lambda writer: how(writer, thing, values))
    return Response(None, 204, context.link(job))


async def delete(context: RequestContext) -> Response:
    thing_type = _type(context)
    thing = _id(context, thing_type)
    _, job = await _write(context, thing_type, thing, lambda writer: writer.delete(thing))
    return Response(None, 204, context.link(job))


async def bulk(context: RequestContext) -> Response:
    thing_type = _type(context)
    if context.media_type != "text/plain":
        raise Refusal(400, "ERROR", "A bulk request has the Content-Type text/plain, and a JSON object on each line.")
    text = bodies.decode(await context.body()).rstrip()
    if text.count("\n") >= MOST_LINES:
        raise Refusal(400, "ERROR", f"A bulk request has at most {MOST_LINES:,} lines. Send it in parts.")
    fields = _Fields(context, thing_type)
    lines = [fields.read_line(line) for line in text.split("\n")] if text else []

    def create_one(writer: Writer, place: int) -> dict[str, str]:
        line = lines[place]
        try:
            if not isinstance(line, Refusal):
                writer.expect([each for each in lines[place : place + AHEAD] if isinstance(each, dict)])
                return {"status": "success", "id": writer.create(line)}
        except (NoSuchThing, RunFailure) as error:
            line = _refusal(thing_type, error)
        return {"status": "error", "message": str(line)}

    results, job = await _write(
        context, thing_type, text, lambda writer: [create_one(writer, place) for place in range(len(lines))]
    )
    # Clients depend on there being no last line break, and no charset.
    return Response(b"\n".join(map(orjson.dumps, results)), 200, {"Content-Type": "text/plain", **context.link(job)})


class _Fields:
    """Reads a request's fields as values of a type."""

    def __init__(self, context: RequestContext, thing_type: ThingType) -> None:
        self._definition, self._type, self._names = context.definition, thing_type, FieldNames(thing_type)
        for key in context.query:
            if key != "api_token" and self._names.get(key):  # passing it over would make a PUT empty the field
                raise invalid(f"The field {short(key)} is in the address. Send a thing's fields in the body.")

    def read(self, given: Mapping[str, Any]) -> dict[str, Value]:
        values = {}
        for key, data in given.items():
            if (field := self._names.get(key)) is None:
                raise Refusal(400, "ERROR", f"Unrecognized field: {short(key)}")
            if field.name in BUILT_IN_FIELDS and field.name != SLUG:
                raise Refusal(400, "ERROR", f"The field {short(key)} cannot be set. Leave it out.")
            if field.name in values:
                raise invalid(f"The field {field.name} is given twice. Give it once.")
            try:
                values[field.name] = read_value(data, field.type, self._definition)
            except BadValue as error:
                raise invalid(
                    f"Invalid data for endpoint {folded(self._type.name)}, key {field.name}: {error}"
                ) from None
        return values

    def read_line(self, line: str) -> dict[str, Value] | Refusal:
        try:
            return self.read(bodies.parse_object(line))
        except Refusal as refusal:
            return refusal


def _type(context: RequestContext) -> ThingType:
    token, served, name = context.require_token(), context.definition.api.types, context.request.path_params["type"]
    if not served:
        raise Refusal(404, "NOT_FOUND", "This application does not expose a Data API")
    if (found := next((each for each in served if folded(each) == folded(name)), None)) is None:
        raise Refusal(404, "NOT_FOUND", f"Type not found {short(name)}")
    if not token.may_reach(found):
        raise not_permitted(f"reach the type {found}")
    return context.definition.schema.types[found]


def _id(context: RequestContext, thing_type: ThingType) -> str:
    thing = context.request.path_params["id"]
    try:
        return checked_text(thing) or ""
    except BadValue:
        raise _missing(thing_type, thing) from None


async def _write(
    context: RequestContext, thing_type: ThingType, request: Value, work: Callable[[Writer], T]
) -> tuple[T, int | None]:
    """Commits a write, once for each Idempotency-Key. Returns its result and the job of the triggers that it fired."""
    key = context.idempotency_key(type_target(thing_type.name), [context.request.method, request])
    user = context.user()
    try:
        return await context.backend.write(
            context.current, lambda it: it.write_things(thing_type.name, key, work, user)
        )
    except (NoSuchThing, RunFailure) as error:
        raise _refusal(thing_type, error) from None


def _refusal(thing_type: ThingType, error: NoSuchThing | RunFailure) -> Refusal:
    if isinstance(error, RunFailure):
        return invalid(str(error))
    if error.place is None:
        return _missing(thing_type, error.thing)
    where = f"Invalid data for endpoint {folded(thing_type.name)}, key {error.place}"
    return Refusal(400, "MISSING_DATA", f"{where}: object with this id does not exist: {short(error.thing)}")


def _missing(thing_type: ThingType, thing: str) -> Refusal:
    message = f"Missing object of type {folded(thing_type.name)}: object with id {short(thing)} does not exist"
    return Refusal(404, "MISSING_DATA", message)
