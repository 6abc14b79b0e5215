"""Bubble's Workflow API."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from starlette.responses import Response

from treadle.app.api.answers import NOT_RUN, Answer
from treadle.app.api.writer import ApiWriter, Call
from treadle.app.model import CANCELLED, DATA_ERRORS, DONE, FAILED, StartRequest
from treadle.app.things import NoSuchThing
from treadle.definition.model import Endpoint, Workflow
from treadle.errors import RunFailure
from treadle.web.api import webhooks
from treadle.web.api.context import RequestContext, not_permitted
from treadle.web.api.replies import Refusal, json_reply, short, to_wire, wrong_method
from treadle.web.api.values import check_for_function, invalid_argument, read_arguments

T = TypeVar("T")

_HIDDEN = "The workflow could not be completed."


async def call(context: RequestContext) -> Response:
    workflow, endpoint = find_exposed(context, context.request.path_params["name"])
    if context.request.method not in endpoint.methods:
        raise wrong_method(*endpoint.methods)
    await webhooks.check_sender(context, workflow, endpoint)
    if (user := context.user()) and not context.has_token_for(workflow.name):
        raise not_permitted(f"start the workflow {workflow.name} as a user")
    given, is_get = await webhooks.read_given(context, workflow, endpoint), context.request.method == "GET"
    arguments = read_arguments(given, workflow, context.definition, but=endpoint.body if is_get else None)
    if not (endpoint.body or endpoint.signature):  # a webhook's sender cannot fix its event, so a held run keeps it
        check_for_function(arguments.items(), workflow, context.backend.app.caller.bodies)
    token = context.token if context.has_token_for(workflow.name) else None
    made = Call(StartRequest(workflow.name, arguments), context.idempotency_key(workflow.name, arguments), token, user)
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
    if is_hidden:
        reply = answer.reply and replace(answer.reply, body="", is_json=False)
        answer = replace(answer, result=None, error=None, reply=reply)
    return _reply(context, workflow, endpoint, answer, link)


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
    except RunFailure as error:
        raise Refusal(400, "ERROR", str(error) if context.has_token_for(workflow.name) else _HIDDEN) from None


def _reply(
    context: RequestContext, workflow: Workflow, endpoint: Endpoint, answer: Answer, link: dict[str, str]
) -> Response:
    if reply := answer.reply:
        return Response(reply.body, reply.status, link, "application/json" if reply.is_json else "text/plain")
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
