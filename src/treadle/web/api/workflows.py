"""Bubble's Workflow API."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from starlette.responses import Response

from treadle.app.api.answers import NOT_RUN, Answer
from treadle.app.api.writer import ApiWriter, Call
from treadle.app.model import CANCELLED, DATA_ERRORS, DONE, FAILED, StartRequest
from treadle.app.starting import UnknownUser
from treadle.app.things import NoSuchThing
from treadle.definition.model import Endpoint, Hmac, Workflow
from treadle.errors import RunFailure, TreadleError
from treadle.values.types import TEXT
from treadle.web.api import bodies
from treadle.web.api.context import RequestContext, not_permitted
from treadle.web.api.replies import Refusal, Unauthorized, invalid, json_reply, short, to_wire, wrong_method
from treadle.web.api.signatures import is_signed
from treadle.web.api.values import check_for_function, invalid_argument, read_arguments

T = TypeVar("T")

_HIDDEN = "The workflow could not be completed."


async def call(context: RequestContext) -> Response:
    workflow, endpoint = find_exposed(context, context.request.path_params["name"])
    if context.request.method != endpoint.method:
        raise wrong_method(endpoint.method)
    if endpoint.signature:
        await _check_signature(context, endpoint.signature)
    arguments = read_arguments(await _given(context, workflow, endpoint), workflow, context.definition)
    if not (endpoint.body or endpoint.signature):  # a webhook's sender cannot fix its event, so a held run keeps it
        check_for_function(arguments.items(), workflow, context.backend.app.caller.bodies)
    token = context.token if context.has_token_for(workflow.name) else None
    made = Call(StartRequest(workflow.name, arguments), context.idempotency_key(workflow.name, arguments), token)
    is_taken = context.backend.queues is None or workflow.queue in context.backend.queues
    caller = context.backend.caller if is_taken and not endpoint.respond_early else None
    try:
        answer = await start(context, workflow, lambda writer: writer.begin(made, caller))
    except DATA_ERRORS:  # if the run is the cause, the worker fails it and says why
        answer = await start(context, workflow, lambda writer: writer.begin(made, None))
    link = {} if answer.is_foreign else context.link(answer.job)
    if endpoint.respond_early:
        return json_reply({"status": "success", "response": {}}, 200, link)
    is_hidden = answer.is_foreign or (answer.is_another and token is None)  # a `once_per` value is no password
    if answer.is_coming:
        patience = context.definition.api.max_wait.total_seconds()
        answer = await context.backend.answers.wait((answer.job, answer.run), patience) or answer
    return _reply(context, workflow, endpoint, replace(answer, result=None, error=None) if is_hidden else answer, link)


def find_exposed(context: RequestContext, name: str) -> tuple[Workflow, Endpoint]:
    if (endpoint := context.definition.endpoints.get(name)) is None:
        raise Refusal(404, "NOT_FOUND", f"Workflow not found: {short(name)}. Only one with `expose` can be called.")
    if not endpoint.public and not context.require_token().may_start(name):
        raise not_permitted(f"start the workflow {name}")
    return context.definition.workflows[name], endpoint


async def start(context: RequestContext, workflow: Workflow, work: Callable[[ApiWriter], T]) -> T:
    """Commits a start, or refuses it."""
    try:
        return await context.backend.write(context.current, work)
    except NoSuchThing as error:
        raise invalid_argument(workflow, error.place, error) from None
    except UnknownUser as error:
        raise invalid(str(error)) from None
    except RunFailure as error:
        raise Refusal(400, "ERROR", str(error) if context.has_token_for(workflow.name) else _HIDDEN) from None


async def _check_signature(context: RequestContext, signature: Hmac) -> None:
    if not (secret := context.backend.app.environment.get(signature.secret_name)):
        raise TreadleError(f"`env {signature.secret_name}` is not set, so no signature can be checked. Add it to .env.")
    header = context.headers.get(signature.header.lower(), "")
    if not header or not is_signed(signature, secret, header, await context.body(), time.time()):
        raise Unauthorized("BAD_SIGNATURE", f"The signature in {signature.header} is missing or wrong")


async def _given(context: RequestContext, workflow: Workflow, endpoint: Endpoint) -> dict[str, Any]:
    """Returns what was sent. The body goes before the address, and what a header fills has no other source."""
    given: dict[str, Any] = {}
    if endpoint.body or not endpoint.signature:  # what is not signed must not pass for a part of a signed body
        given |= {name: value for name, value in context.query.items() if name != "api_token"}
    if endpoint.body is None:
        given |= await context.fields()
    elif workflow.parameters[endpoint.body].type == TEXT:
        given[endpoint.body] = bodies.decode(await context.body())
    elif context.media_type in (bodies.FORM, bodies.MULTIPART):
        given[endpoint.body] = await context.fields()
    else:
        text = bodies.decode(await context.body())
        given[endpoint.body] = bodies.parse_json(text) if text.strip() else None
    for name, header in endpoint.headers.items():
        given[name] = context.headers.get(header.lower())
    return given


def _reply(
    context: RequestContext, workflow: Workflow, endpoint: Endpoint, answer: Answer, link: dict[str, str]
) -> Response:
    if answer.state == DONE:
        result = {} if answer.result is None else to_wire(answer.result, whole=context.has_token_for(workflow.name))
        response = result if isinstance(result, dict) else {"result": result}
        failed = {"failed_steps": answer.failed_steps} if answer.failed_steps else {}  # else it is as Bubble's
        return json_reply({"status": "success", "response": response, **failed}, 200, link)
    if answer.state == NOT_RUN:
        message = f"The condition for the workflow {workflow.name} is not met. Workflow won't run"
        return json_reply({"status": "NOT_RUN", "message": message}, endpoint.not_run_status, link)
    if answer.state == FAILED:
        raise Refusal(400, "ERROR", (context.has_token_for(workflow.name) and answer.error) or _HIDDEN, link)
    if answer.state == CANCELLED:
        raise Refusal(400, "CANCELLED", "The workflow was cancelled.", link)
    return json_reply({"status": "pending", "response": {}}, 202, link)
