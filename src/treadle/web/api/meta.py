"""Bubble's description of an app's APIs. A caller is told only of what it may reach."""

from typing import Any

from starlette.responses import Response

from treadle.definition.compile.names import folded
from treadle.definition.model import Endpoint, Workflow
from treadle.values.types import ThingType
from treadle.web.api.context import RequestContext
from treadle.web.api.names import field_id, type_text
from treadle.web.api.replies import json_reply


async def get(context: RequestContext) -> Response:
    types = {folded(each.name): _type(each) for each in types_for(context)}
    post = [_workflow(workflow, endpoint) for workflow, endpoint in workflows_for(context)]
    version = context.backend.prefix.removeprefix("/version-") or "live"
    app_data = {"app_version": version, "use_captions_for_get": True}
    return json_reply({"get": list(types), "post": post, "types": types, "app_data": app_data})


def types_for(context: RequestContext) -> list[ThingType]:
    token, definition = context.require_token() if context.has_bad_token else context.token, context.definition
    return [definition.schema.types[name] for name in definition.api.types if token and token.may_reach(name)]


def workflows_for(context: RequestContext) -> list[tuple[Workflow, Endpoint]]:
    return [
        (context.definition.workflows[name], endpoint)
        for name, endpoint in context.definition.endpoints.items()
        if endpoint.public or context.has_token_for(name)
    ]


def _type(thing_type: ThingType) -> dict[str, Any]:
    fields = [
        {"id": field_id(field), "display": field.name, "type": type_text(field.type)}
        for field in thing_type.fields.values()
    ]
    return {"display": thing_type.name, "fields": fields}


def _workflow(workflow: Workflow, endpoint: Endpoint) -> dict[str, Any]:
    method = endpoint.methods[-1]  # Bubble's format has room for one
    parameters = [
        {
            "key": name,
            "value": type_text(each.type),
            "optional": not each.required,
            "param_in": place(endpoint, method, name),
        }
        for name, each in workflow.parameters.items()
    ]
    return {
        "endpoint": workflow.name,
        "method": method.lower(),
        "auth_unecessary": endpoint.public,  # Bubble's spelling
        "parameters": parameters,
    }


def place(endpoint: Endpoint, method: str, parameter: str) -> str:
    if parameter in endpoint.headers:
        return "header"
    return "query" if method == "GET" or endpoint.body not in (None, parameter) else "body"
