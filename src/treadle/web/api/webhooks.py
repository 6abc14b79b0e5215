"""Checks that a request comes from a webhook's sender, and reads it in the form that the sender chose."""

import hashlib
import hmac
import json
import time
from collections.abc import Collection
from typing import Any

from treadle.definition.model import Endpoint, Hmac, SharedKey, Workflow
from treadle.errors import TreadleError
from treadle.values.types import TEXT, Kind
from treadle.web.api import bodies
from treadle.web.api.context import RequestContext
from treadle.web.api.replies import Refusal, Unauthorized
from treadle.web.api.signatures import is_signed

PAYLOAD = "payload"  # the form field in which GitHub and Slack send JSON


async def is_from_sender(context: RequestContext) -> bool:
    """Returns whether the request is to a public webhook with a signature or a key. Refuses one that lacks those."""
    name = context.request.path_params["name"]
    endpoint = context.definition.endpoints.get(name)
    if not (endpoint and endpoint.public and endpoint.is_guarded and context.request.method in endpoint.methods):
        return False
    await check_sender(context, context.definition.workflows[name], endpoint)
    return True


async def check_sender(context: RequestContext, workflow: Workflow, endpoint: Endpoint) -> None:
    if context.checked is endpoint:
        return
    if endpoint.signature and context.request.method == "POST":
        await _check_signature(context, endpoint.signature)
    elif endpoint.key:
        await _check_key(context, workflow, endpoint, endpoint.key)
    context.checked = endpoint


async def read_given(context: RequestContext, workflow: Workflow, endpoint: Endpoint) -> dict[str, Any]:
    """Returns what was sent. The body goes before the address, and what a header fills has no other source."""
    given: dict[str, Any] = {}
    is_get = context.request.method == "GET"
    if is_get or endpoint.body or not endpoint.signature:  # what is not signed must not pass for a signed body's part
        given |= {name: value for name, value in context.query.items() if name != "api_token"}
    if endpoint.body is None:
        given |= await _body(context, workflow, endpoint)
    else:
        given[endpoint.body] = body = None if is_get else await _body(context, workflow, endpoint)
        key = endpoint.key and endpoint.key.parameter
        if key and key in (fields := _fields(body, workflow, endpoint)):
            del fields[key]
            given[endpoint.body] = json.dumps(fields, default=float) if isinstance(body, str) else fields
    for name, header in endpoint.headers.items():
        given[name] = context.headers.get(header.lower())
    return given


async def _check_signature(context: RequestContext, signature: Hmac) -> None:
    secret, headers = _secret(context, signature.secret_name), context.headers
    is_there = headers.get(signature.header.lower())  # else the body is not even read
    if not (is_there and is_signed(signature, secret, headers, await context.body(), time.time())):
        raise Unauthorized("BAD_SIGNATURE", f"The signature in {signature.header} is missing or wrong")


async def _check_key(context: RequestContext, workflow: Workflow, endpoint: Endpoint, key: SharedKey) -> None:
    secret = _secret(context, key.secret_name).encode(errors="surrogateescape")
    if key.header:
        given = context.headers.get(key.header.lower(), "").encode("latin-1")
    else:
        given = (await _key_parameter(context, workflow, endpoint, key.name)).encode(errors="replace")
    if not hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(secret).digest()):  # hides its length too
        raise Unauthorized("BAD_KEY", f"The key in {key.name} is missing or wrong")


async def _key_parameter(context: RequestContext, workflow: Workflow, endpoint: Endpoint, name: str) -> str:
    """Returns the key from the address or else from the body's fields."""
    try:
        sent = context.query if name in context.query else await _body(context, workflow, endpoint)
        value = _fields(sent, workflow, endpoint).get(name)
        return value.one(name) if isinstance(value, bodies.Typed) else str(value) if type(value) in (str, int) else ""
    except Refusal as refusal:
        if refusal.code != 400:
            raise
        return ""


def _secret(context: RequestContext, name: str) -> str:
    if not (secret := context.backend.app.environment.get(name)):
        raise TreadleError(f"`env {name}` is not set, so no webhook can be checked with it. Add it to .env.")
    return secret


async def _body(context: RequestContext, workflow: Workflow, endpoint: Endpoint) -> Any:
    """Returns the body as plain data, or as text for a parameter that takes it so."""
    if endpoint.body is None:
        fields = await context.fields()
        payload = _payload(fields, workflow.parameters, "{")
        return fields if payload is None else bodies.parse_object(payload)
    wanted = workflow.parameters[endpoint.body].type
    if wanted == TEXT:
        text = bodies.decode(await context.body())
        is_json = _takes_json(workflow, endpoint)
        is_wrapped = is_json and context.media_type == bodies.FORM and text.startswith(f"{PAYLOAD}=")
        return (is_wrapped and _payload(await context.fields(), (), "{[")) or text
    if context.media_type in (bodies.FORM, bodies.MULTIPART):
        fields = await context.fields()
        names = context.definition.schema.shape_fields(wanted) if wanted.kind is Kind.SHAPE else ()
        payload = _payload(fields, names, "{[")
        return fields if payload is None else bodies.parse_json(payload)
    text = bodies.decode(await context.body())
    return bodies.parse_json(text) if text.strip() else None


def _takes_json(workflow: Workflow, endpoint: Endpoint) -> bool:
    """Returns whether the body's parameter is text that a function reads as JSON, as it does for a dict."""
    return workflow.function is not None and workflow.function.texts.get(f"`{endpoint.body}`") == "JSON"


def _fields(body: Any, workflow: Workflow, endpoint: Endpoint) -> dict[str, Any]:
    """Returns the fields of what `_body` returned. A list has none, and neither has plain text."""
    if isinstance(body, str) and _takes_json(workflow, endpoint) and body.lstrip().startswith("{"):
        return bodies.parse_object(body)
    return body if isinstance(body, dict) else {}


def _payload(fields: dict[str, Any], wanted: Collection[str], openings: str) -> str | None:
    """Returns the JSON in a form's `payload`, if the form has none of the wanted names itself."""
    if not isinstance(given := fields.get(PAYLOAD), bodies.Typed) or not fields.keys().isdisjoint(wanted):
        return None
    text = given.one(PAYLOAD).lstrip()
    return text if text.startswith(tuple(openings)) else None
