"""API Connector calls as services and `http` steps."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import unquote_plus

from treadle.bubble.bodies import json_body
from treadle.bubble.code import NOTHING, Code, template
from treadle.bubble.export import Gap, Json, Table, dig, flag, is_set, label, settings_of, table, word
from treadle.bubble.expressions import Place, Result
from treadle.bubble.writing import plain, wire_text
from treadle.definition.read.scalars import HEADER_NAME
from treadle.values.types import TEXT, Kind, ValueType

_GROUPS = ("url_params", "params", "body_params", "headers")  # of a call's parameters; an action's keys start so
_PLACEHOLDER = re.compile(r"\[([^\[\]]+)\]")
_ENCODED = ":formatted as URL-encoded"
_SITE = re.compile(r"https?://[\w.:-]+(?=/|$)")


def call(place: Place, path: str, node: Table) -> Result:
    api_id, _, call_id = path.partition(".")
    api = dig(place.catalog.connectors, api_id)
    if not is_set(described := dig(api, "calls", call_id)):
        raise Gap("The export does not describe this API Connector call.")
    given = settings_of(node, "condition", "provider", *(f"{group}_" for group in _GROUPS))
    return _Call(replace(place, allows_env=True), (api_id, call_id), api, table(described), given).result()


class _Call:
    """Translates one API Connector call into an `http` step."""

    def __init__(self, place: Place, ids: tuple[str, str], api: Table, call: Table, given: Table) -> None:
        self.place, self.api, self.call, self.given = place, api, call, given
        self.api_id, self.call_id = ids
        self.api_name, self.name = label(api, "human", "name") or ids[0], label(call, "name", "human") or "call"
        self.values = {group: self._parameters(call, group) for group in _GROUPS}

    def result(self) -> Result:
        method = word(self.call, "method").upper().removesuffix("_METHOD")
        if method not in ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"):
            raise Gap("Its method has no translation.")
        address, _, written_query = word(self.call, "url").strip().partition("?")
        shared_headers, query = self._login()
        query |= self._query(written_query) | self._parameters(self.api, "shared_params")
        shared_headers |= self._parameters(self.api, "shared_headers")
        body = self._body(method, query)
        headers = self.values["headers"]
        http: dict[str, Any] = {} if method == "GET" else {"method": method}
        if (site := _SITE.match(address)) and not self.place.catalog.secrets.are_in(site[0]):
            url = self._address(address[site.end() :] or "/")
            http = {"service": self._service(site[0], shared_headers), **http, "url": url}
        else:
            http["url"], headers = self._address(address), shared_headers | headers
        http |= {key: part for key, part in (("query", _texts(query)), ("headers", _texts(headers))) if part} | body
        step: dict[str, Any] = {"http": http, **({"on_error": "continue"} if flag(self.call, "wrap_error") else {})}
        is_object = label(self.call, "ret_value").startswith("api.") and not flag(self.call, "is_list")
        return Result(step, self.name, lambda: self._returns(http), field=None if is_object else "body")

    def _returns(self, http: dict[str, Any]) -> ValueType:
        form, spelling = label(self.call, "data_type") or "JSON", label(self.call, "ret_value")
        if form not in ("JSON", "text") or not (spelling or form == "text"):
            raise Gap(f"It reads the reply of `{self.name}`, which the export does not describe as JSON or text.")
        if flag(self.call, "is_list") and not spelling.startswith("list."):
            spelling = f"list.{spelling}"
        type = self.place.catalog.shapes.type_of(spelling or "text")
        if form == "text" and type.kind is not Kind.TEXT:
            raise Gap(f"It reads a field of the reply of `{self.name}`, which is text.")
        http["returns"] = str(type)
        return type

    def _parameters(self, owner: Table, group: str) -> dict[str, Code]:
        values = {}
        for id, parameter in table(owner.get(group)).items():
            if not is_set(parameter):
                continue
            if flag(parameter, "binary_file"):
                raise Gap("It sends the contents of a file, and here a file is only its address.")
            key = self._key(word(parameter, "key"))
            if flag(parameter, "private"):
                values[key] = self._variable(f"{self.call_id if owner is self.call else ''} {group} {id}", key)
            elif owner is self.call and f"{group}_{key}" in self.given:
                values[key] = self.place.read(self.given[f"{group}_{key}"], name=key)
            elif owner is self.call and (flag(parameter, "optional") or flag(parameter, "allow_blank")):
                values[key] = NOTHING
            else:
                if is_set(value := parameter.get("value")) and isinstance(value, dict | list):
                    raise Gap(f"The API Connector's value for `{key}` is not a fixed one.")
                values[key] = self.place.read(value, name=key)
                if owner is self.call and group != "headers":
                    text = f"The step passes no `{key}`, so it sends the value that is set in the API Connector."
                    self.place.catalog.report.note(self.place.event.name, text, self.place.step)
        return values

    def _key(self, key: str) -> str:
        if self.place.catalog.secrets.are_in(key) or not key.isprintable():
            raise Gap("The name of one of its parameters looks like a secret.")
        return key

    def _variable(self, identity: str, key: str) -> Code:
        where = f"API Connector, {self.api_name}: `{key}`."
        name = self.place.catalog.secrets.variable(f"{self.api_id} {identity}", f"{self.api_name} {key}", where)
        return Code(f"env {name}", TEXT)

    def _login(self) -> tuple[dict[str, Code], dict[str, Code]]:
        """Returns the headers and the query with which the API logs in."""
        match word(self.api, "auth") if is_set(self.api.get("auth")) else "none":
            case "none":
                return {}, {}
            case "private_key_header":
                key = self._key(label(self.api, "token_param_name") or "Authorization")
                return {key: self._variable("login", "private key")}, {}
            case "private_key_url":
                return {}, {self._key(word(self.api, "token_param_name")): self._variable("login", "private key")}
            case "basic_auth":
                pair = template([self._variable("username", "username"), ":", self._variable("password", "password")])
                return {"Authorization": template(["Basic ", pair.apply("formatted as base64", TEXT)])}, {}
            case other:
                raise Gap(f"The API logs in with `{other}`, which has no translation.")

    def _filled(self, text: str, query_name: str | None = None) -> Code:
        """Returns an address, or the value of a name in its query, with its parameters in their places."""
        pieces: list[Code] = []
        for number, piece in enumerate(_PLACEHOLDER.split(text)):
            if number % 2 == 0:
                pieces.append(self.place.text(unquote_plus(piece) if query_name else piece, query_name or ""))
            elif piece not in self.values["url_params"]:
                raise Gap("Its address has a place for a parameter that the call does not have.")
            elif number == 1 and text.startswith("[") and not query_name:  # it is the address, and is not encoded
                pieces.append(self.values["url_params"][piece])
            else:
                pieces.append(self._unencoded(self.values["url_params"][piece], in_path=not query_name))
        return template(pieces)

    def _unencoded(self, value: Code, *, in_path: bool) -> Code:
        """Removes the URL encoding that a Bubble app must apply to a value, since Treadle encodes it by itself."""
        pieces: list[str | Code] = []
        for piece in value.pieces or (value,):
            if isinstance(piece, Code) and piece.before and piece.text.endswith(_ENCODED):
                piece = piece.before
            elif isinstance(piece, Code) and piece.literal is None and in_path:
                note = "Values in its address are percent-encoded here, so one that holds `/` stays one segment."
                self.place.catalog.report.note(self.place.event.name, note, self.place.step)
            if isinstance(piece, Code) and _ENCODED in piece.text:
                raise Gap("It encodes a part of its address, which Treadle does by itself. Leave the encoding out.")
            pieces.append(piece)
        return template(pieces)

    def _address(self, text: str) -> Any:
        return plain(wire_text(self._filled(text)))

    def _query(self, text: str) -> dict[str, Code]:
        query = {}
        for pair in filter(None, text.split("&")):
            written, _, value = pair.partition("=")
            if (key := self._key(unquote_plus(written))) in query or not key or not value or "[" in written:
                raise Gap("The query in its address has a name that repeats, is a parameter or has no value.")
            query[key] = self._filled(value, key)
        return query

    def _body(self, method: str, query: dict[str, Code]) -> dict[str, Json]:
        """Adds to `query` the parameters that go there."""
        form: dict[str, Code] = {}
        text, kind = label(self.call, "body").strip(), label(self.call, "body_type") or "json"
        for parameter in filter(is_set, table(self.call.get("params")).values()):
            in_query = flag(parameter, "querystring") or method in ("GET", "HEAD", "DELETE")
            (query if in_query else form)[parameter["key"]] = self.values["params"][parameter["key"]]
        if method in ("GET", "HEAD") or not (form or text):
            return {}
        if kind == "json" and text and not form:
            return {"json": json_body(self.place, text, self.values["body_params"])}
        headers = self._parameters(self.api, "shared_headers") | self.values["headers"]
        content = next((str(value.literal) for key, value in headers.items() if key.lower() == "content-type"), "")
        if not text and content.startswith("application/x-www-form-urlencoded"):
            return {"form": _texts(form)}
        raise Gap("Its body is not JSON or a URL-encoded form, which are the two that Treadle sends.")

    def _service(self, site: str, headers: dict[str, Code]) -> str:
        catalog = self.place.catalog
        if not all(map(HEADER_NAME.fullmatch, headers)) or len(set(map(str.lower, headers))) < len(headers):
            raise Gap("A shared header of the API is given twice, or has a name that no header can have.")
        if (self.api_id, site) not in catalog.services_by_site:
            name = catalog.services_by_site[self.api_id, site] = catalog.service_names.claim(self.api_name)
            catalog.services[name] = {"url": site, **({"headers": _texts(headers)} if headers else {})}
        return catalog.services_by_site[self.api_id, site]


def _texts(values: dict[str, Code]) -> dict[str, Any]:
    return {key: plain(wire_text(template([value]))) for key, value in values.items() if value is not NOTHING}
