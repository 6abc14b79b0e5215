"""An app's APIs as OpenAPI 3.1. A caller is told only of what it may reach."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from starlette.responses import Response

from treadle.app.model import Token
from treadle.definition.compile.names import folded
from treadle.definition.model import Endpoint, Reply, Return, Workflow
from treadle.values.signals import MAX_KEY
from treadle.values.types import TEXT as TEXT_TYPE
from treadle.values.types import ThingType
from treadle.web.api import bodies, data, jobs, meta, schemas
from treadle.web.api.context import LONGEST_KEY, USER_HEADER, RequestContext
from treadle.web.api.names import key_of
from treadle.web.api.replies import json_reply
from treadle.web.api.schemas import COUNT, DATE, FLAG, TEXT, Json, Schemas, array, identifier, one_of, record, reference
from treadle.web.api.signatures import signed_headers

JSON = "application/json"


async def get(context: RequestContext) -> Response:
    known, paths = Schemas(context.definition.schema), {}
    exposed = meta.workflows_for(context)
    for workflow, endpoint in exposed:
        token = context.token if context.has_token_for(workflow.name) else None
        paths[f"/wf/{quote(workflow.name)}"] = {
            method.lower(): _workflow(known, workflow, endpoint, method, token) for method in endpoint.methods
        }
    for thing_type in meta.types_for(context):
        paths |= _data(known, thing_type)
    if context.token:
        paths |= _jobs([workflow.name for workflow, _ in exposed])
    if context.token and not context.token.limits:
        paths |= _signals()
    return json_reply(
        {
            "openapi": "3.1.0",
            "info": {"title": "Treadle", "version": "1.1"},
            "servers": [{"url": context.root}],
            "paths": paths | _progress(),
            "security": [{"token": []}],
            "components": {"schemas": known.named, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        }
    )


def _operation(
    name: str,
    summary: str,
    replies: Mapping[int, Json],
    parameters: Sequence[Json] = (),
    body: Mapping[str, Json] | None = None,
    *,
    public: bool = False,
) -> Json:
    refusals = {"401": _reply("No right to it.", reference("Unauthorized")), "default": _REFUSED}
    operation: Json = {"operationId": name, "summary": summary, "tags": [name.partition(".")[0]]}
    operation |= {"parameters": parameters, "responses": {str(code): each for code, each in replies.items()} | refusals}
    if body:
        operation["requestBody"] = {"content": {media: {"schema": schema} for media, schema in body.items()}}
    return operation | ({"security": []} if public else {})


def _reply(description: str, schema: Json | None = None, media: str = JSON) -> Json:
    return {"description": description} | ({"content": {media: {"schema": schema}}} if schema else {})


def _parameter(place: str, name: str, schema: Json, description: str = "", *, required: bool = False) -> Json:
    parameter = {"in": place, "name": name, "schema": schema, "required": required or place == "path"}
    return parameter | ({"description": description} if description else {})


_REFUSED = _reply("Refused, or failed.", reference("Error"))
_KEY = _parameter("header", "Idempotency-Key", {**TEXT, "maxLength": LONGEST_KEY}, "A resent request is done once.")
_USER = _parameter("header", USER_HEADER, TEXT, "The id or email of the user, from a token that may name one.")
_WRITE = [_KEY, _USER]


def _workflow(known: Schemas, workflow: Workflow, endpoint: Endpoint, method: str, token: Token | None) -> Json:
    parameters, fields = [_KEY, _USER] if token and token.may_name_user else [_KEY], {}
    for name, each in workflow.parameters.items():
        if method == "GET" and name == endpoint.body:
            continue
        if (place := meta.place(endpoint, method, name)) == "body":
            fields[name] = known.of(each.type)
        else:
            parameters.append(
                _parameter(place, endpoint.headers.get(name, name), known.of(each.type), required=each.required)
            )
    named = {each["name"].lower() for each in parameters if each["in"] == "header"}
    parameters += [each for each in _proof(endpoint, method) if each["name"].lower() not in named]
    body = None
    if endpoint.body and method == "POST":
        body = {"text/plain" if workflow.parameters[endpoint.body].type == TEXT_TYPE else JSON: fields[endpoint.body]}
    elif fields:
        schema = record(fields, [name for name in fields if workflow.parameters[name].required])
        body = {JSON: schema, bodies.FORM: schema}
    returned = record({})
    if workflow.returns and not endpoint.respond_early:
        returned = known.of(workflow.returns, things="whole" if token else "bare")
        returned = returned if workflow.returns.fields or "$ref" in returned else record({"result": returned}, ())
        for name in _always_text(workflow):
            returned["properties"][name] = schemas.TEXT
    success = record({"status": one_of("success"), "response": returned, "failed_steps": COUNT}, ["status", "response"])
    outcomes = {200: [success], 400: [reference("Error")]}
    if workflow.only_when:
        outcomes[endpoint.not_run_status].append(schemas.NOT_RUN)
    replies = {
        200: _reply("Stored." if endpoint.respond_early else "Its first run has ended.", {"anyOf": outcomes[200]}),
        202: _reply("Stored, and not yet ended.", record({"status": one_of("pending"), "response": record({})})),
        400: _reply("Refused, or failed.", {"anyOf": outcomes[400]}),
    }
    name = f"workflows.{identifier(workflow.name)}{'' if method == endpoint.methods[-1] else '.get'}"
    operation = _operation(name, f"Start {workflow.name}", replies, parameters, body, public=endpoint.public)
    for reply in () if endpoint.respond_early else workflow.replies:
        _add_own_reply(operation["responses"], reply)
    return operation


def _proof(endpoint: Endpoint, method: str) -> list[Json]:
    """Returns the parameters by which a webhook's sender is known."""
    if endpoint.signature and method == "POST":
        headers = signed_headers(endpoint.signature)
        return [_parameter("header", name, TEXT, "For the signature.", required=True) for name in headers]
    if key := endpoint.key:
        return [_parameter("header" if key.header else "query", key.name, TEXT, "The shared key.", required=True)]
    return []


def _add_own_reply(responses: Json, reply: Reply) -> None:
    """Adds what a `reply` step can send. A status that it works out could be any."""
    status = reply.status.term if reply.status else None
    codes = ["200"] if status is None else [f"{status.detail:.0f}"] if status.op == "literal" else list(responses)
    content = {"text/plain": {"schema": TEXT}} if reply.json is None else {JSON: {"schema": {}}}
    for code in codes:
        earlier = responses.get(code) or _reply("The workflow's own reply.")
        responses[code] = earlier | {"content": earlier.get("content", {}) | content}


def _data(known: Schemas, thing_type: ThingType) -> Json:
    name, path = thing_type.name, f"/obj/{quote(folded(thing_type.name))}"
    thing, fields, by_id = known.thing(name), {JSON: known.writable(name)}, [_parameter("path", "id", TEXT)]
    page = record({"cursor": COUNT, "results": array(thing), "count": COUNT, "remaining": COUNT})
    sortable = one_of(*(key_of(field) for field in thing_type.fields.values() if not field.type.item))
    search = [
        _parameter("query", "constraints", TEXT, "A JSON array of {key, constraint_type, value}."),
        _parameter("query", "sort_field", sortable),
        _parameter("query", "descending", FLAG),
        _parameter("query", "additional_sort_fields", TEXT, "A JSON array of {sort_field, descending}."),
        _parameter("query", "cursor", COUNT, "How many to pass over."),
        _parameter("query", "limit", {**COUNT, "maximum": data.PAGE}),
        _parameter("query", "exclude_remaining", FLAG),
    ]
    done = {204: _reply("Done.")}

    def operation(verb: str, replies: Mapping[int, Json], parameters: Sequence[Json], body: Json | None = None) -> Json:
        return _operation(f"data.{verb}.{identifier(name)}", f"{verb.capitalize()}: {name}", replies, parameters, body)

    lines = {200: _reply("A line of JSON for each line.", TEXT, "text/plain")}
    return {
        path: {
            "get": operation("search", {200: _reply("A page.", record({"response": page}))}, search),
            "post": operation("create", {201: _reply("Created.", schemas.CREATED_THING)}, _WRITE, fields),
        },
        f"{path}/bulk": {"post": operation("bulk", lines, _WRITE, {"text/plain": TEXT})},
        f"{path}/{{id}}": {
            "get": operation("get", {200: _reply("The thing.", record({"response": thing}))}, by_id),
            "patch": operation("change", done, by_id + _WRITE, fields),
            "put": operation("replace", done, by_id + _WRITE, fields),
            "delete": operation("delete", done, by_id + _WRITE),
        },
    }


def _jobs(workflows: Sequence[str]) -> Json:
    job_id = {**TEXT, "pattern": "^job-[0-9]+$"}
    job = _parameter("path", "job", job_id)
    limit = _parameter("query", "limit", {**COUNT, "minimum": 1, "maximum": jobs.MOST})
    search = [
        limit,
        _parameter("query", "before", job_id, "The last job of the page before."),
        _parameter("query", "workflow", TEXT),
        _parameter("query", "unfinished", FLAG),
    ]
    runs = [
        job,
        limit,
        _parameter("query", "cursor", COUNT),
        _parameter("query", "state", schemas.RUN["properties"]["state"]),
        _parameter("query", "failed_steps", FLAG, "Only runs with a step that `on_error: continue` passed."),
    ]
    start = {"workflow": one_of(*workflows) if workflows else TEXT, "with": record({}), "for_each": record({})}
    start |= {"at": DATE, "interval": TEXT, "key": TEXT, "user": TEXT, "priority": schemas.PRIORITY}
    body = {JSON: {**record(start, ["workflow"]), "additionalProperties": False}}
    started = {201: _reply("Scheduled.", schemas.STARTED), 200: _reply("It was scheduled before.", schemas.STARTED)}
    effect = {200: _reply("What it came to.", schemas.EFFECT)}

    def page(key: str, item: str) -> dict[int, Json]:
        return {200: _reply("A page.", record({key: array(reference(item)), "more": FLAG}))}

    descendants = _parameter("query", "descendants", FLAG, "Also the detached jobs that it led to.")
    options = {"cancel": [descendants]}
    return {
        "/jobs": {
            "get": _operation("jobs.list", "List jobs, newest first", page("jobs", "Job"), search),
            "post": _operation("jobs.schedule", "Schedule a job", started, _WRITE, body),
        },
        "/jobs/{job}": {"get": _operation("jobs.get", "See a job", {200: _reply("The job.", reference("Job"))}, [job])},
        "/jobs/{job}/runs": {"get": _operation("jobs.runs", "List a job's runs", page("runs", "Run"), runs)},
    } | {
        f"/jobs/{{job}}/{name}": {
            "post": _operation(f"jobs.{name}", f"{name.capitalize()} a job", effect, [job, *options.get(name, ())])
        }
        for name in jobs.COMMANDS
    }


def _signals() -> Json:
    key = _parameter("path", "key", {**TEXT, "minLength": 1, "maxLength": MAX_KEY}, "What runs wait for.")
    sent = record({"key": TEXT, "repeat": FLAG})
    replies = {201: _reply("Sent.", sent), 200: _reply("Its key has been sent before, and that one stands.", sent)}
    data = {JSON: {"description": "Its data: any JSON, or nothing."}}
    return {"/signals/{key}": {"post": _operation("signals.send", "Send a signal", replies, [key], data)}}


def _progress() -> Json:
    ticket = [_parameter("path", "ticket", TEXT, "From the Link header of a call's reply.")]
    now = {200: _reply("How far it is.", schemas.PROGRESS)}
    events = {200: _reply("The same at each change, until the job ends.", TEXT, "text/event-stream")}
    return {
        "/progress/{ticket}": {"get": _operation("progress.get", "See a job's progress", now, ticket, public=True)},
        "/progress/{ticket}/events": {
            "get": _operation("progress.events", "Follow a job's progress", events, ticket, public=True)
        },
    }


def _always_text(workflow: Workflow) -> set[str]:
    """Returns the names that every `return` step gives as text, so that they are never null."""
    given = [each for step in workflow.steps if isinstance(step.action, Return) for each in step.action.values.items()]
    return {name for name, _ in given} - {name for name, value in given if value.type != TEXT_TYPE}
