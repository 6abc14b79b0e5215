"""What `treadle serve` offers: exposed workflows, webhooks, and the types of the Data API."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from treadle.definition.compile.compiler import Compiler, sound
from treadle.definition.compile.declarations import Signature
from treadle.definition.model import ApiSettings, Endpoint, Hmac, Parameter
from treadle.definition.read import scalars
from treadle.definition.read.nodes import Mistake, Node
from treadle.errors import BadValue
from treadle.values.types import TEXT, Kind

# These say how a run is started, not what it does, so they are no part of a version.
ENDPOINT_KEYS = ("expose", "method", "respond", "not_run", "webhook")

_ORIGIN = re.compile(r"\*|https?://([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?")


def without_endpoint(workflow: Node) -> Node:
    return replace(workflow, content={key: part for key, part in workflow.entries.items() if key not in ENDPOINT_KEYS})


def read_api_settings(compiler: Compiler, settings: Node) -> ApiSettings:
    types = []
    for item in settings.listed("data_api"):
        with compiler.problems.at(item):
            types.append(compiler.look_up(item.text, compiler.scope.schema.types, item, "a type").name)
    api, usual = settings.section("api"), ApiSettings()
    return ApiSettings(
        types=tuple(dict.fromkeys(types)),
        origins=compiler.settings(api["origins"].items if "origins" in api else (), _origin),
        max_body=compiler.setting(api.get("max_body"), scalars.size) or usual.max_body,
        max_wait=compiler.setting(api.get("max_wait"), scalars.duration) or usual.max_wait,
        public_gap=compiler.setting(api.get("public_rate"), scalars.gap) or usual.public_gap,
    )


def read_endpoints(
    compiler: Compiler, nodes: Mapping[str, Node], signatures: Mapping[str, Signature]
) -> dict[str, Endpoint]:
    endpoints = {}
    for name, node in nodes.items():
        with compiler.problems.at(node):
            if "expose" in node:
                endpoints[name] = _endpoint(compiler.losing(signatures[name].lost), node, signatures[name].parameters)
            elif not node.lost and (key := next((key for key in ENDPOINT_KEYS if key in node), None)):
                raise Mistake(node[key], f"`{key}` does nothing without `expose`. Add that, or remove `{key}`.")
    return endpoints


def _endpoint(compiler: Compiler, node: Node, parameters: Mapping[str, Parameter]) -> Endpoint:
    if "trigger" in node:
        raise Mistake(node["expose"], "Only a write starts a trigger. Remove `expose`, or expose another workflow.")
    method = node["method"].text if "method" in node else "POST"
    webhook = node.section("webhook")
    if method == "GET" and (key := next((key for key in ("body", "signature") if key in webhook), None)):
        raise Mistake(webhook[key], f"`{key}` needs a body, and a GET request has none. Remove `method: GET`.")
    body = _body(compiler, webhook["body"], parameters) if "body" in webhook else None
    headers = {}
    for name, header in node["webhook"].section("headers").items() if webhook else ():
        with compiler.problems.at(header):
            type_ = compiler.look_up(name, parameters, header, "a parameter of this workflow").type
            if name == body or type_.kind in (Kind.LIST, Kind.SHAPE):
                raise Mistake(header, f"A header holds one value, and cannot fill `{name}`. Give it its own parameter.")
            headers[name] = scalars.header(header.text)
    return Endpoint(
        public=node["expose"].text == "public",
        method=method,
        respond_early="respond" in node,
        not_run_status=compiler.setting(node.get("not_run"), _not_run_status) or 400,
        body=body,
        headers=headers,
        signature=_signature(compiler, webhook["signature"]) if "signature" in webhook else None,
    )


def _body(compiler: Compiler, node: Node, parameters: Mapping[str, Parameter]) -> str:
    parameter = compiler.look_up(node.text, parameters, node, "a parameter of this workflow")
    if parameter.type != TEXT and parameter.type.kind not in (Kind.SHAPE, Kind.LIST):
        raise Mistake(node, f"`{parameter.name}` is {parameter.type}. For a whole body, make it a shape, list or text.")
    return parameter.name


def _signature(compiler: Compiler, node: Node) -> Hmac:
    secret = sound(compiler.with_env().value(node["secret"], None)).term
    if secret.op != "env":
        raise Mistake(node["secret"], "A secret does not belong in the app. Write `secret: ${env WEBHOOK_SECRET}`.")
    choices: dict[str, Any] = {key: node[key].text for key in ("algorithm", "format", "prefix") if key in node}
    return Hmac(scalars.header(node["header"].text), secret.detail, **choices)


def _not_run_status(text: str) -> int:
    if text not in ("200", "400"):
        raise BadValue("`not_run` must be `200` or `400`.")
    return int(text)


def _origin(text: str) -> str:
    origin = text.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise BadValue(f'`{text}` is not an origin. Write one like https://example.com, with no path, or "*".')
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")  # as browsers send it
