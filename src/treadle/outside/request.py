"""An `http` step with its expressions evaluated: the bytes that will be sent."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from treadle.definition.model import Definition, Expressions, Http, Json, OAuth2, Template
from treadle.definition.read.scalars import HEADER_NAME, VARIABLE
from treadle.errors import RunFailure
from treadle.expression.model import Expression
from treadle.outside.model import File
from treadle.outside.payloads import Part, encode_json, written_body
from treadle.outside.reader import Reader
from treadle.outside.scrubber import Scrubber
from treadle.outside.url import build_target
from treadle.values.convert import to_json, with_empty_text
from treadle.values.types import FILE, Schema, Value

PLAIN_HEADERS = {"user-agent": "Treadle", "accept": "application/json, */*;q=0.8"}
NOT_FOR_A_HEADER = re.compile(r"[^ -~]+")
MAX_TOKEN_REPLY = 1_000_000  # bytes


@dataclass(frozen=True, slots=True)
class Client:
    """A service's `oauth2`, evaluated."""

    service: str
    token_url: str = field(repr=False)
    id: str
    secret: str = field(repr=False)
    refresh_token: str = field(repr=False)
    refresh_variable: str  # the name of the variable that holds it
    scope: str
    logs_in_by_body: bool
    request: "Request" = field(compare=False, repr=False)  # to `token_url`, as yet without headers and a body


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: httpx.URL
    shown: str  # the URL as errors may show it
    headers: Mapping[str, str]  # by their names in lower case
    body: bytes
    host_from_data: bool  # or from a redirect
    allow_hosts: frozenset[str]
    safe_to_repeat: bool
    max_reply: int
    text: str = ""  # the body before it was encoded
    parts: tuple[Part, ...] | None = None  # of a multipart body, which is made once its files are fetched
    client: Client | None = None  # whose token it gets as it is sent
    is_counted: bool = False  # toward a `rate`: it is the step's own, and no redirect
    is_file: bool = False  # it fetches a file for an upload or an email

    @property
    def public_only(self) -> bool:
        """Returns whether the host must have a public address."""
        return self.host_from_data and self.allow_hosts.isdisjoint((self.url.raw_host.decode(), self.url.host))

    @property
    def size(self) -> int:
        return len(self.url.raw_path) + len(self.body) + headers_size(self.headers)


def build_request(action: Http, reader: Reader, definition: Definition, key: str, scrubber: Scrubber) -> Request:
    if action.service is not None and action.service not in definition.services:
        raise RunFailure(f"The app no longer has the service `{action.service}`. Put it back, or change the step.")
    service = None if action.service is None else definition.services[action.service]
    target = build_target(action.url, service, _pairs(action.query, reader), reader)
    url = target.url

    headers = {**PLAIN_HEADERS, "idempotency-key": key, **login_header(url)}
    headers |= _headers(service.headers, reader) if service else {}
    headers |= {"content-type": action.content_type} if action.content_type else {}
    headers |= (own := _headers(action.headers, reader))
    text, body = _body(action, headers, reader, definition.schema)
    client = None
    if service and service.oauth2 and "authorization" not in own:
        client = _client(service.name, service.oauth2, reader, definition, scrubber)

    return Request(
        method=action.method,
        url=url,
        shown=scrubber.text(target.shown),
        headers=headers,
        body=body,
        host_from_data=target.host_from_data,
        allow_hosts=definition.settings.allow_hosts,
        safe_to_repeat=action.safe_to_repeat,
        max_reply=action.max_reply,
        text=text,
        parts=None if action.multipart is None else tuple(_parts(action.multipart, reader)),
        client=client,
        is_counted=True,
    )


def login_header(url: httpx.URL) -> dict[str, str]:
    """Returns the header for the login in an address, if it has one."""
    login = b64encode(f"{url.username}:{url.password}".encode()).decode() if url.userinfo else None
    return {"authorization": f"Basic {login}"} if login else {}


def headers_size(headers: Mapping[str, str]) -> int:
    return sum(len(name) + len(value) for name, value in headers.items())


def _body(action: Http, headers: dict[str, str], reader: Reader, schema: Schema) -> tuple[str, bytes]:
    """Returns the body as text and as bytes, and adds its usual type to `headers` that name none."""
    if action.body is not None:
        content_type = headers.setdefault("content-type", "text/plain; charset=utf-8")
        return written_body(action.body, content_type, reader, schema)
    text = ""
    if action.json is not None:
        headers.setdefault("content-type", "application/json")
        text = encode_json(json_data(action.json, reader.value, schema))
    elif action.form is not None:
        headers.setdefault("content-type", "application/x-www-form-urlencoded")
        text = urlencode(_pairs(action.form, reader))
    return text, text.encode()


def _parts(fields: tuple[tuple[str, Expression], ...], reader: Reader) -> Iterator[Part]:
    for name, expression in fields:
        if expression.type.single == FILE:
            yield from ((name, File.at(address)) for address in reader.texts(expression, "https://{}.invalid"))
        else:
            yield from ((name, text) for text in reader.texts(expression))


def _client(service: str, oauth2: OAuth2, reader: Reader, definition: Definition, scrubber: Scrubber) -> Client:
    target, hosts = build_target(oauth2.token_url, None, (), reader), definition.settings.allow_hosts
    shown = scrubber.text(target.shown)
    return Client(
        service=service,
        token_url=str(target.url),
        id=reader.text(oauth2.client_id).strip(),
        secret=reader.text(oauth2.client_secret).strip(),
        refresh_token=reader.text(oauth2.refresh_token).strip(),
        refresh_variable=oauth2.refresh_token.term.detail if oauth2.refresh_token else "",
        scope=" ".join(filter(None, map(reader.text, oauth2.scope))),
        logs_in_by_body=oauth2.logs_in_by_body,
        request=Request("POST", target.url, shown, {}, b"", target.host_from_data, hosts, False, MAX_TOKEN_REPLY),
    )


def _headers(templates: Mapping[str, Template], reader: Reader) -> dict[str, str]:
    named = ((_header_name(name, reader), _header(template, reader)) for name, template in templates.items())
    return {name.lower(): value for name, value in named if value}


def _header_name(written: str, reader: Reader) -> str:
    if not (variable := VARIABLE.fullmatch(written)):
        return written
    if not HEADER_NAME.fullmatch(name := reader.env(variable[1], "{}").strip()):
        raise RunFailure(f"{variable[1]} does not hold a header's name. Set it to one, such as X-Api-Key.")
    return name


def _pairs(values: Expressions, reader: Reader) -> list[tuple[str, str]]:
    return [(name, text) for name, expression in values.items() for text in reader.texts(expression)]


def _header(template: Template, reader: Reader) -> str:
    text = "".join(piece if isinstance(piece, str) else reader.text(piece) for piece in template)
    return NOT_FOR_A_HEADER.sub(lambda found: quote(found[0]), text.strip())


def json_data(
    node: Json, value: Callable[[Expression], Value], schema: Schema, dump: Callable[[Value], Any] = to_json
) -> Any:
    """Returns JSON as it is written in a step, with the `value` of each expression."""
    if isinstance(node, Expression):
        return dump(with_empty_text(value(node), node.type, schema))
    if isinstance(node, tuple):
        return [json_data(item, value, schema, dump) for item in node]
    return {name: json_data(item, value, schema, dump) for name, item in node.items()}
