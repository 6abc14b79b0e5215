"""The outside steps: `email` and `http`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from treadle.definition.compile.compiler import BROKEN, Compiler, sound
from treadle.definition.compile.conversions import wire_template, wire_values
from treadle.definition.compile.declarations import read_shape, read_type
from treadle.definition.compile.payloads import read_files, read_parts, read_written
from treadle.definition.model import MAX_FILES, Email, Expressions, Http, Json, Service, Template
from treadle.definition.read import scalars
from treadle.definition.read.nodes import AlreadyReported, Mistake, Node
from treadle.expression.model import Expression
from treadle.values.types import MAP, NUMBER, TEXT, Kind, ValueType, record

DEFAULT_TIMEOUT = timedelta(seconds=30)
DEFAULT_MAX_REPLY = 10_000_000

_BODIES = ("json", "form", "body", "multipart")
_REPEATABLE = ("GET", "HEAD", "PUT", "DELETE")
_SCHEME = re.compile(r"https?://", re.IGNORECASE)


def read_email(compiler: Compiler, step: Node) -> tuple[Email, None]:
    compiler, node = compiler.with_env(), step["email"]
    addresses = {key: read_addresses(compiler, node[key]) for key in ("to", "cc", "bcc", "reply_to") if key in node}
    texts = {key: compiler.value(node[key], TEXT) for key in ("subject", "body") if key in node}
    email = Email(
        to=addresses.get("to", BROKEN),
        cc=addresses.get("cc"),
        bcc=addresses.get("bcc"),
        reply_to=addresses.get("reply_to"),
        subject=texts.get("subject"),
        body=texts.get("body"),
        html=_html(compiler, node["html"]) if "html" in node else None,
        attachments=read_files(compiler, node, "attachments"),
        max_files=compiler.setting(node.get("max_files"), scalars.size) or MAX_FILES,
    )
    return email, None


def read_addresses(compiler: Compiler, node: Node) -> Expression:
    """Compiles email addresses, as text or a list of text."""
    with compiler.problems.at(node):
        if isinstance(node.content, tuple):
            return compiler.list_of([read_addresses(compiler, item) for item in node.items], TEXT)
        if "@" not in node.text and "${" not in node.text:
            raise Mistake(node, f"`{node.text}` is not an email address. Write one, or an expression inside `${{…}}`.")
        given = sound(compiler.value(node, None))
        if given.type.single != TEXT:
            raise Mistake(node, f"An address is text, and this returns {given.type}. For a user, add `'s email`.")
        return given
    return BROKEN


def _html(compiler: Compiler, node: Node) -> Template:
    with compiler.problems.at(node):
        pieces = list(compiler.pieces(node))
        return tuple(piece if isinstance(piece, str) else compiler.convert(piece, TEXT) for piece in pieces)
    return ()


def read_http(compiler: Compiler, step: Node, services: Mapping[str, Service]) -> tuple[Http, ValueType]:
    compiler, node = compiler.with_env(), step["http"]
    method = node["method"].text if "method" in node else "GET"
    with compiler.problems.at(node):
        _check_body(node, method)
    if "safe_to_repeat" in step and "safe_to_repeat" in node:
        compiler.problems.add(step["safe_to_repeat"], "`safe_to_repeat` is both beside `http` and in it. Remove one.")
    safe = step.get("safe_to_repeat") or node.get("safe_to_repeat")
    http = Http(
        method=method,
        url=_url(compiler, node, services),
        service=node["service"].text if "service" in node else None,
        query=_pairs(compiler, node.section("query")),
        headers=read_headers(compiler, node),
        json=read_json(compiler, node["json"]) if "json" in node else None,
        form=_pairs(compiler, node.section("form")) if "form" in node else None,
        body=read_written(compiler, node["body"]) if "body" in node else None,
        multipart=read_parts(compiler, node["multipart"]) if "multipart" in node else None,
        content_type=compiler.setting(node.get("content_type"), scalars.content_type),
        charset=compiler.setting(node.get("charset"), scalars.charset),
        max_files=compiler.setting(node.get("max_files"), scalars.size) or MAX_FILES,
        timeout=compiler.setting(node.get("timeout"), scalars.duration) or DEFAULT_TIMEOUT,
        max_reply=compiler.setting(node.get("max_reply"), scalars.size) or DEFAULT_MAX_REPLY,
        accept=frozenset().union(*compiler.settings(node.listed("accept"), scalars.statuses)),
        safe_to_repeat=safe.text == "yes" if safe else method in _REPEATABLE,
        returns=read_returns(compiler, node["returns"], "a reply") if "returns" in node else None,
    )
    if node.content is None or node.lost:
        raise AlreadyReported
    return http, _reply(compiler, http.returns)


def read_headers(compiler: Compiler, node: Node) -> dict[str, Template]:
    seen: set[str] = set()
    for name, value in node.section("headers").items():
        if variable := scalars.VARIABLE.fullmatch(name):
            compiler.expression(replace(value, content=f"env {variable[1]}", written=""))
        elif not scalars.HEADER_NAME.fullmatch(name):
            compiler.problems.add(
                value.as_name(), f"`{name}` cannot be a header's name. Use letters, digits and hyphens."
            )
        elif name.lower() in seen:
            compiler.problems.add(
                value.as_name(), f"The header `{name}` is given twice, since case does not count. Remove one."
            )
        seen.add(name.lower())
    return {name: wire_template(compiler, value) for name, value in node.section("headers").items()}


def check_absolute(url: Template, node: Node) -> None:
    if not url or (isinstance(url[0], str) and not _SCHEME.match(url[0])):
        raise Mistake(node, "This needs a whole address. Start it with https:// or http://.")


def _url(compiler: Compiler, node: Node, services: Mapping[str, Service]) -> Template:
    url = wire_template(compiler, node["url"]) if "url" in node else ()
    with compiler.problems.at(node):
        if "service" in node:
            compiler.look_up(node["service"].text, services, node["service"], "a service")
            if url and isinstance(url[0], str) and _SCHEME.match(url[0]):
                raise Mistake(node["url"], "With `service`, `url` follows the service's address. Write only the path.")
        elif "url" in node:
            check_absolute(url, node["url"])
        elif node.content is not None and not node.lost:
            raise Mistake(node.lacking("url"), "`http` needs an address. Add `url`, or `service`.")
    return url


def _check_body(node: Node, method: str) -> None:
    keys = [key for key in _BODIES if key in node]
    if len(keys) > 1:
        raise Mistake(node[keys[1]], f"A call has one body. Remove either `{keys[0]}` or `{keys[1]}`.")
    if keys and method in ("GET", "HEAD"):
        raise Mistake(
            node[keys[0]].asking_for(node, "method"),
            f"A {method} call has no body. Add `method: POST`, or put the values under `query`.",
        )
    if "content_type" in node and "multipart" in node:
        raise Mistake(node["content_type"], "`multipart` sets its own type. Remove `content_type`.")
    if "content_type" in node and not keys and not node.lost:
        raise Mistake(node["content_type"], "`content_type` is the type of a body. Add `body`, or remove it.")


def _pairs(compiler: Compiler, nodes: Mapping[str, Node]) -> Expressions:
    return {name: wire_values(compiler, value) for name, value in nodes.items()}


def read_json(compiler: Compiler, node: Node) -> Json:
    if isinstance(node.content, tuple):
        return tuple(read_json(compiler, item) for item in node.items)
    if isinstance(node.content, Mapping):
        return {name: read_json(compiler, value) for name, value in node.entries.items()}
    return compiler.value(node, None)


def read_returns(compiler: Compiler, node: Node, what: str) -> ValueType:
    if isinstance(node.content, Mapping):
        fields = read_shape(compiler, node)
        if len(fields) < len(node.entries):
            raise AlreadyReported
        return record(fields, node.path)
    returns = read_type(compiler, node)
    if returns.kind is Kind.THING:
        raise Mistake(node, f"{returns} is a type of thing, and {what} is not one. Describe it under `shapes`.")
    return returns


def _reply(compiler: Compiler, returns: ValueType | None) -> ValueType:
    fields: Mapping[str, ValueType] = {}
    if returns is not None:
        fields = compiler.scope.schema.shape_fields(returns) if returns.kind is Kind.SHAPE else {"body": returns}
    failure = {"error": TEXT, "error_status": NUMBER, "error_phrase": TEXT, "error_body": TEXT}
    always = {"status": NUMBER, "headers": MAP, **failure, "next_link": TEXT}
    others = {name: type_ for name, type_ in always.items() if name not in fields}
    return record({**fields, **others}, returns.declared_at if returns else ())
