"""API Connector calls as services and `http` steps."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from treadle.bubble import addresses, bodies
from treadle.bubble.code import NOTHING, Code, pieces_of, template
from treadle.bubble.describing import Describer
from treadle.bubble.events import Catalog
from treadle.bubble.export import Json, Table, dig, entries_of, flag, is_set, label, settings_of, table, word
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.place import Place, Result
from treadle.bubble.replies import Reply
from treadle.bubble.secrets import is_secret_name
from treadle.bubble.writing import value_of, written_text
from treadle.definition.read.scalars import HEADER_NAME, VARIABLE
from treadle.values.types import FILE, TEXT

PREFIX = "apiconnector2-"  # of an action's type, before API.CALL
GROUPS = ("url_params", "params", "body_params", "headers")  # of a call's parameters; an action's keys start so

_SHARED = ("shared_params", "shared_headers")
_SITE = re.compile(r"https?://[\w.:-]+(?=[/?]|$)")
_NAMED_PLACE = re.compile(r'(?<![\w-])([\w-]+)"?\s*[:=]\s*"?[<\[]([^<>\[\]]+)[>\]]')  # "name": "<a>", or name=[a]
_FORM = "application/x-www-form-urlencoded"


def call(place: Place, path: str, node: Table) -> Result:
    api_id, _, call_id = path.partition(".")
    if not is_set(dig(place.catalog.connectors, api_id, "calls", call_id)):
        raise Gap("The export does not describe this API Connector call.", Cause.DELETED)
    given = settings_of(node, "condition", "provider", "body", *(f"{group}_" for group in GROUPS))
    return _Call(replace(place, is_sent=True), api_id, call_id, given).result()


def described(catalog: Catalog, describer: Describer, path: str, arguments: Json) -> Iterator[str]:
    """Yields the lines that describe a call as the API Connector has it, and then its arguments, without secrets."""
    api_id, _, call_id = path.partition(".")
    api = dig(catalog.connectors, api_id)
    own = dig(api, "calls", call_id)
    secret_keys = frozenset(
        f"{group}_{parameter}"
        for group, key in (("url_params", "url"), ("body_params", "body"))
        for name, parameter in _NAMED_PLACE.findall(label(own, key))
        if is_secret_name(name, is_sent=True)
    )
    describer = replace(describer, secret_keys=secret_keys)
    show = describer.value
    for owner, keys in ((api, ("human", "auth")), (own, ("name", "method", "url", "body_type", "body", "data_type"))):
        yield from (f"API Connector, {key}: {show(owner[key])}" for key in keys if label(owner, key))
    for group in (*_SHARED, *GROUPS):
        path_there = (api_id, group) if group in _SHARED else (api_id, "calls", call_id, group)
        for id, parameter in entries_of(dig(catalog.connectors, *path_there)):
            key = label(parameter, "key") or label(dig(catalog.secure_connectors, *path_there, id), "key")
            value = "private" if dig(parameter, "private") is True else show(dig(parameter, "value"), f"{group}_{key}")
            yield f"API Connector, {group} {catalog.secrets.hide(key)}: {value}"
    yield from describer.settings(arguments)


class _Call:
    """Translates one API Connector call into an `http` step."""

    def __init__(self, place: Place, api_id: str, call_id: str, given: Table) -> None:
        self.place, self.api_id, self.call_id, self.given = place, api_id, call_id, given
        self.api = table(place.catalog.connectors[api_id])
        self.call = table(self.api["calls"][call_id])
        self.api_name, self.name = label(self.api, "human", "name") or api_id, label(self.call, "name") or "call"
        self.declared = {group: self._declared(group) for group in (*GROUPS, *_SHARED)}

    def result(self) -> Result:
        method = word(self.call, "method").upper().removesuffix("_METHOD")
        if method not in ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"):
            raise Gap("Its method has no translation.")
        shared_headers, query = self._login()
        query |= self._values("shared_params")
        shared_headers = _merged(shared_headers, self._values("shared_headers"))
        headers = _merged(self._values("headers"))
        body = self._body(method, query, _merged(shared_headers, headers))
        url = self._address({key: query.pop(key) for key in list(query) if VARIABLE.fullmatch(key)})
        self.place.catalog.report.has_calls = True
        http: dict[str, Any] = {} if method == "GET" else {"method": method}
        first, *rest = pieces_of(url) or ("",)
        if isinstance(first, str) and (site := _SITE.match(first)) and (first != site[0] or not rest):
            path = written_text([first[site.end() :] or "/", *rest])
            http = {"service": self._service(site[0], shared_headers), **http, "url": path}
        else:
            http["url"], headers = written_text([url]), _merged(shared_headers, headers)
        http |= {key: part for key, part in (("query", _texts(query)), ("headers", _texts(headers))) if part} | body
        step: dict[str, Any] = {"http": http, **({"on_error": "continue"} if flag(self.call, "wrap_error") else {})}
        return Reply(self.place, self.name, self.call, step).result()

    def _declared(self, group: str) -> dict[str, Table]:
        """Returns a group's parameters by name. A private one has its name and value among the secure settings."""
        path = (self.api_id, group) if group in _SHARED else (self.api_id, "calls", self.call_id, group)
        declared, nameless = {}, []
        for id, public in table(dig(self.place.catalog.connectors, *path)).items():
            secure = table(dig(self.place.catalog.secure_connectors, *path, id))
            hidden = ("key", "value") if flag(public, "private") else ("key",)
            parameter = table(public) | {key: text for key in hidden if (text := label(secure, key))}
            if key := label(parameter, "key"):
                declared[self._key(key)] = parameter
            elif flag(parameter, "private"):
                nameless.append(parameter)
            elif flag(parameter, "binary_file"):
                raise Gap("It sends the contents of a file as its whole body.", Cause.FILES)
            elif parameter and any(key.startswith(f"{group}_") for key in self.given):
                self.place.note(f"One of the call's `{group}` has no name in the export, so it is not sent.")
        if group in ("url_params", "body_params"):  # their places name them
            form, key = (addresses, "url") if group == "url_params" else (bodies, "body")
            left = [name for name in form.PLACEHOLDER.findall(label(self.call, key)) if name not in declared]
            return declared | {self._key(name): {"private": True} for name in left if nameless}
        for number, parameter in enumerate(nameless, 1):
            what = f"private {'header' if 'headers' in group else 'parameter'} {number}"
            name = self._variable(group, f"{what} name", f"the name of {what}, which the export leaves out")
            declared[f"${{{name.text}}}"] = parameter | {"shown_as": what}
        return declared

    def _values(self, group: str) -> dict[str, Code]:
        return {key: self._value(group, key, parameter) for key, parameter in self.declared[group].items()}

    def _value(self, group: str, key: str, parameter: Table) -> Code:
        if flag(parameter, "private"):
            what = label(parameter, "shown_as")
            return self._variable(group, what or key, what or f"`{key}`", label(parameter, "value"))
        argument = self.given.get(f"{group}_{key}")
        if _is_filled(argument):
            return self.place.read(argument, name=key)
        if group not in _SHARED and (flag(parameter, "optional") or flag(parameter, "allow_blank")):
            return NOTHING
        if is_set(value := parameter.get("value")) and isinstance(value, dict | list):
            raise Gap(f"The API Connector's value for `{key}` is not a fixed one.")
        if group not in (*_SHARED, "headers"):
            self.place.infer(f"The step does not fill `{key}`, so it sends the value that is set in the API Connector.")
        return self.place.read(value, name=key)

    def _key(self, key: str) -> str:
        if self.place.catalog.secrets.are_in(key) or not key.isprintable() or "${" in key:
            raise Gap("The name of one of its parameters looks like a secret.", Cause.SECRET)
        return key

    def _variable(self, group: str, name: str, what: str, value: str = "") -> Code:
        """Returns the variable for a private value. An API's calls share it if the export shows them to be equal."""
        calls = table(dig(self.place.catalog.secure_connectors, self.api_id)).get("calls")
        alike = {
            label(each, "value")
            for other in table(calls).values()
            for each in table(dig(other, group)).values()
            if label(each, "key") == name
        }
        is_of_api = group not in GROUPS or (bool(value) and len(alike) <= 1)
        identity = f"{self.api_id} {group} {name} {value or ('' if is_of_api else self.call_id)}"
        where = f"API Connector, {self.api_name}{'' if is_of_api else f', {self.name}'}: {what}."
        hint = f"{self.api_name} {name}" if is_of_api else f"{self.api_name[:20]} {self.name[:25]} {name}"
        return self.place.variable(identity, hint, where)

    def _login(self) -> tuple[dict[str, Code], dict[str, Code]]:
        """Returns the headers and the query with which the API logs in."""
        secure = dig(self.place.catalog.secure_connectors, self.api_id)
        name = self._key(label(self.api, "token_param_name") or label(secure, "token_param_name"))
        match word(self.api, "auth") if is_set(self.api.get("auth")) else "none":
            case "none" | "self_handled":
                return {}, {}
            case "private_key_header":
                return {name or "Authorization": self._variable("", "private key", "the live private key")}, {}
            case "private_key_url" if name:
                return {}, {name: self._variable("", "private key", "the live private key")}
            case "basic_auth":
                user, password = (self._variable("", each, f"the {each}") for each in ("username", "password"))
                pair = template([user, ":", password])
                return {"Authorization": template(["Basic ", pair.apply("formatted as base64", TEXT)])}, {}
            case other:
                raise Gap(f"The API logs in with `{other}`, which has no translation.", Cause.API_LOGIN)

    def _address(self, named_by_variables: dict[str, Code]) -> Code:
        samples = {key: label(parameter, "value") for key, parameter in self.declared["url_params"].items()}
        text = word(self.call, "url").strip()
        if not set(addresses.PLACEHOLDER.findall(text.partition("?")[0])) <= samples.keys():
            raise Gap("Its address has a place for a parameter that the call does not have.", Cause.DELETED)
        used = {key: each for key, each in self.declared["url_params"].items() if f"[{key}]" in text}
        values = {key: self._value("url_params", key, each) for key, each in used.items()}
        url = addresses.address(self.place, text, values, samples)
        for key, value in named_by_variables.items():
            has_query = any(isinstance(piece, str) and "?" in piece for piece in pieces_of(url))
            url = template([url, "&" if has_query else "?", Code(key[2:-1], TEXT), "=", value])
        return url

    def _body(self, method: str, query: dict[str, Code], headers: dict[str, Code]) -> dict[str, Any]:
        """Returns the step's keys for its body, and adds to `query` the parameters that go there."""
        kind, content_type = label(self.call, "body_type") or "json", self._content_type(headers)
        if kind not in ("json", "form_data", "plain_text"):
            raise Gap(f"The body type `{kind}` has no translation.")
        pieces = [] if method in ("GET", "HEAD") or kind == "form_data" else self._written_body()
        if not pieces and (content_type or "").startswith("multipart/form-data"):
            kind = "form_data"
        fields: dict[str, Code] = {}
        for key, value in self._values("params").items():
            in_query = flag(self.declared["params"][key], "querystring") or method in ("GET", "HEAD")
            if not in_query and (in_query := bool(pieces) or method == "DELETE"):
                self.place.infer(f"Beside a body or in a DELETE, the parameter `{key}` is sent in the query.")
            if flag(self.declared["params"][key], "binary_file") and (in_query or kind != "form_data"):
                raise Gap("It sends the contents of a file outside a form.", Cause.FILES)
            (query if in_query else fields)[key] = value
        if pieces and ("json" in (content_type or "") or (kind == "json" and not content_type)):
            return bodies.json_body(self.place, pieces, has_type=content_type != "")
        if pieces:
            return {"body": bodies.raw_body(self.place, pieces, "text/plain" if content_type == "" else content_type)}
        return self._fields(fields, kind, content_type or "") if fields else {}

    def _content_type(self, headers: dict[str, Code]) -> str | None:
        """Returns the type that the headers give the body: "" if they give none, and None if it is not known."""
        for name, value in headers.items():
            if name.lower() == "content-type" and value is not NOTHING:
                private = self.declared["headers"].get(name) or self.declared["shared_headers"].get(name)
                known = label(private, "value") or None if value.variable else value.literal
                return None if known is None else str(known).lower()
        return ""

    def _written_body(self) -> list[str | Code]:
        text = label(self.call, "body").strip()
        used = {key: each for key, each in self.declared["body_params"].items() if f"<{key}>" in text}
        if _is_filled(own := self.given.get("body")):
            if not used and (pieces := pieces_of(template([self.place.read(own)]))):
                self.place.infer("The step has a body of its own, which is sent in place of the API Connector's.")
                return list(pieces)
            self.place.infer("The step has a body of its own, which is taken for a leftover and is not sent.")
        return bodies.pasted(text, {key: self._value("body_params", key, each) for key, each in used.items()})

    def _fields(self, fields: dict[str, Code], kind: str, content_type: str) -> dict[str, Any]:
        """Returns the body of a call that has only parameters."""
        fields = {key: value for key, value in fields.items() if value is not NOTHING}
        files = [key for key in fields if flag(self.declared["params"][key], "binary_file")]
        if kind != "form_data" and not content_type.startswith(_FORM):
            self.place.infer("The call has parameters and no body, so they are sent as a JSON object of texts.")
            if not any(map(VARIABLE.fullmatch, fields)):
                return {"json": {key: value_of(template([value])) for key, value in fields.items()}}
            pieces: list[str | Code] = []
            for key, value in fields.items():
                name = Code(key[2:-1], TEXT) if VARIABLE.fullmatch(key) else template([key])
                pair = [template([each]).apply("formatted as JSON-safe", TEXT) for each in (name, value)]
                pieces += [", " if pieces else "{", pair[0], ": ", pair[1]]
            return bodies.json_body(self.place, [*pieces, "}"], has_type=bool(content_type))
        if any(map(VARIABLE.fullmatch, fields)):
            raise Gap("The export leaves out the name of a private field of its form.", Cause.SECRET)
        if content_type.startswith(_FORM) and not files:
            return {"form": _texts(fields)}
        parts = {key: _as_file(value) if key in files else template([value]) for key, value in fields.items()}
        return {"multipart": {key: value_of(part) for key, part in parts.items()}} if parts else {}

    def _service(self, site: str, headers: dict[str, Code]) -> str:
        catalog = self.place.catalog
        if not all(HEADER_NAME.fullmatch(name) or VARIABLE.fullmatch(name) for name in headers):
            raise Gap("A shared header of the API has a name that no header can have.")
        if (self.api_id, site) not in catalog.services_by_site:
            name = catalog.services_by_site[self.api_id, site] = catalog.service_names.claim(self.api_name)
            catalog.services[name] = {"url": site, **({"headers": _texts(headers)} if headers else {})}
        return catalog.services_by_site[self.api_id, site]


def _is_filled(argument: Any) -> bool:
    """Returns whether an argument was ever filled in. One that was cleared again has `entries`."""
    return is_set(argument) and not (dig(argument, "type") == "TextExpression" and argument.get("entries") is None)


def _merged(*groups: dict[str, Code]) -> dict[str, Code]:
    """Returns the headers of all groups. Of two with one name, in any letter case, the later one stands."""
    pairs = (pair for headers in groups for pair in headers.items() if pair[1] is not NOTHING)
    return dict({name.strip().lower(): (name.strip(), value) for name, value in pairs}.values())


def _as_file(value: Code) -> Code:
    match pieces_of(template([value])):
        case [Code() as file] if file.type.single == FILE:
            return file
    return template([value]).apply("converted to file", FILE)


def _texts(values: dict[str, Code]) -> dict[str, Any]:
    return {key: written_text([value]) for key, value in values.items() if value is not NOTHING}
