"""What `treadle serve` offers: exposed workflows, webhooks, and the types of the Data API."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from treadle.definition.compile.compiler import Compiler, sound
from treadle.definition.compile.declarations import Signature
from treadle.definition.model import ApiSettings, Endpoint, Hmac, Parameter, SharedKey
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
    if "respond" in node and any("reply" in step for step in node.listed("steps")):
        raise Mistake(node["respond"], "`respond: early` answers before the step `reply` can. Remove `respond`.")
    methods = tuple(sorted({each.text for each in node.listed("method")})) or ("POST",)
    webhook = node.section("webhook")
    if "POST" not in methods and (key := next((key for key in ("body", "signature") if key in webhook), None)):
        raise Mistake(webhook[key], f"`{key}` needs a body, and a GET request has none. Remove `method: GET`.")
    if "GET" in methods and "signature" in webhook and "key" not in webhook and not node["webhook"].lost:
        raise Mistake(
            node["method"].asking_for(node, "webhook", "key"),
            "A GET has no signature, so anyone could send one. Add `key` under `webhook`.",
        )
    if "GET" not in methods and "signature" in webhook and "key" in webhook:
        raise Mistake(webhook["key"], "Beside `signature`, `key` guards GET. Add `method: [GET, POST]`, or remove it.")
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
        methods=methods,
        respond_early="respond" in node,
        not_run_status=compiler.setting(node.get("not_run"), _not_run_status) or 400,
        body=body,
        headers=headers,
        signature=_signature(compiler, webhook["signature"]) if "signature" in webhook else None,
        key=_key(compiler, webhook["key"], parameters, headers) if "key" in webhook else None,
    )


def _body(compiler: Compiler, node: Node, parameters: Mapping[str, Parameter]) -> str:
    parameter = compiler.look_up(node.text, parameters, node, "a parameter of this workflow")
    if parameter.type != TEXT and parameter.type.kind not in (Kind.SHAPE, Kind.LIST):
        raise Mistake(node, f"`{parameter.name}` is {parameter.type}. For a whole body, make it a shape, list or text.")
    return parameter.name


def _signature(compiler: Compiler, node: Node) -> Hmac:
    choices: dict[str, Any] = {key: node[key].text for key in ("algorithm", "format", "prefix") if key in node}
    signature = Hmac(scalars.header(node["header"].text), _secret_name(compiler, node["secret"]), **choices)
    if signature.format in ("slack", "standard") and (signature.prefix or signature.algorithm != "sha256"):
        key = "prefix" if signature.prefix else "algorithm"
        raise Mistake(node[key], f"`format: {signature.format}` has its own `{key}`. Remove this one.")
    return signature


def _key(compiler: Compiler, node: Node, parameters: Mapping[str, Parameter], headers: Mapping[str, str]) -> SharedKey:
    secret = _secret_name(compiler, node["secret"])
    if ("parameter" in node) == ("header" in node) or not (node.get("header") or node["parameter"]).text:
        place = node.lacking("header" if "header" in node else "parameter")
        raise Mistake(place, "`key` needs the one place where it is sent. Give it either `parameter` or `header`.")
    if "parameter" in node:
        if (name := node["parameter"].text) in parameters:
            raise Mistake(
                node["parameter"], f"`{name}` is the key, which no run may keep. Remove it from `parameters`."
            )
        return SharedKey(name, None, secret)
    header = scalars.header(node["header"].text)
    if header.lower() in map(str.lower, headers.values()):
        raise Mistake(node["header"], f"`{header}` is the key, which no run may keep. Remove it from `headers`.")
    return SharedKey(None, header, secret)


def _secret_name(compiler: Compiler, node: Node) -> str:
    secret = sound(compiler.with_env().value(node, None)).term
    if secret.op != "env":
        raise Mistake(node, "A secret does not belong in the app. Write `secret: ${env WEBHOOK_SECRET}`.")
    return str(secret.detail)


def _not_run_status(text: str) -> int:
    if text not in ("200", "400"):
        raise BadValue("`not_run` must be `200` or `400`.")
    return int(text)


def _origin(text: str) -> str:
    origin = text.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise BadValue(f'`{text}` is not an origin. Write one like https://example.com, with no path, or "*".')
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")  # as browsers send it
