"""The replies file of a simulation: rules that say which calls get which replies."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from itertools import chain, repeat
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

import orjson
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from treadle.definition.model import Definition, Function
from treadle.errors import BadValue, TreadleError, suggest
from treadle.outside.reply import Reply
from treadle.outside.request import Request
from treadle.values.convert import from_json, to_json
from treadle.values.nesting import TOO_DEEP, is_too_deep
from treadle.values.types import Value

REPLY_KEYS = ("status", "headers", "json", "text")


@dataclass(frozen=True, slots=True)
class Rule:
    method: str | None
    url: str
    replies: Iterator[Reply]

    def matches(self, request: Request) -> bool:
        pattern, _, query = self.url.partition("?")
        url = request.url
        place = url.path if pattern.startswith("/") else f"{url.scheme}://{url.netloc.decode()}{url.path}"
        return (
            self.method in (None, request.method)
            and _like(place.rstrip("/"), unquote(pattern).rstrip("/"))
            and all(any(_like(text, value) for text in url.params.get_list(name)) for name, value in parse_qsl(query))
        )


@dataclass(frozen=True, slots=True)
class FunctionRule:
    function: str
    arguments: Mapping[str, Any]
    results: Iterator[Any]

    def matches(self, function: Function, arguments: Mapping[str, Value], definition: Definition) -> bool:
        """Raises BadValue where the rule's arguments are not the function's."""
        if function.name != self.function:
            return False
        schema, zone = definition.schema, definition.settings.zone
        for name, data in self.arguments.items():
            if name not in function.parameters:
                raise BadValue(f"`{name}` is not one of its parameters. {suggest(str(name), function.parameters)}")
            if to_json(from_json(data, function.parameters[name].type, schema, zone)) != to_json(arguments[name]):
                return False
        return True


def read_script(path: Path) -> list[Rule | FunctionRule]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        data = (
            json.loads(text, parse_float=Decimal)
            if path.suffix.lower() == ".json"
            else YAML(typ="safe", pure=True).load(text)
        )
    except OSError as error:
        raise TreadleError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TreadleError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (ValueError, YAMLError) as error:
        raise TreadleError(f"{path} cannot be parsed: {error}") from None
    except RecursionError:
        raise TreadleError(f"{path} cannot be parsed. {TOO_DEEP}") from None
    if not isinstance(data, list | None):
        raise TreadleError(f"{path} must be a list of rules, each like `- {{url: /contacts, json: []}}`.")
    rules: list[Rule | FunctionRule] = []
    for number, entry in enumerate(data or (), 1):
        try:
            rules.append(_function_rule(entry) if isinstance(entry, dict) and "python" in entry else http_rule(entry))
        except BadValue as error:
            raise TreadleError(f"{path}, rule {number}: {error}") from None
    return rules


def _function_rule(entry: dict[str, Any]) -> FunctionRule:
    _check_keys(entry, ("python", "with", "results" if "results" in entry else "result"))
    arguments, results = entry.get("with", {}), entry.get("results", [entry.get("result")])
    if not isinstance(arguments, dict):
        raise BadValue("`with` must be parameters with their values.")
    if not isinstance(results, list) or not results:
        raise BadValue("`results` must be a list with at least one result.")
    try:
        arguments, results = json.loads(_dump([arguments, results]), parse_float=Decimal)
    except TypeError as error:
        raise BadValue(f"It is not JSON data: {error}.") from None
    return FunctionRule(str(entry["python"]), arguments, chain(results, repeat(results[-1])))


def http_rule(entry: Any) -> Rule:
    in_turn = isinstance(entry, dict) and "replies" in entry
    _check_keys(entry, ("method", "url", "replies", *(() if in_turn else REPLY_KEYS)))
    url, method = entry.get("url"), entry.get("method")
    if not isinstance(url, str) or not re.match(r"[/*]|https?://", url):
        raise BadValue("`url` must be a path such as /contacts/*, or a whole address.")
    written = entry["replies"] if in_turn else [{key: entry[key] for key in REPLY_KEYS if key in entry}]
    if not isinstance(written, list) or not written:
        raise BadValue("`replies` must be a list with at least one reply.")
    replies = [_reply(reply) for reply in written]
    return Rule(str(method).upper() if method else None, url, chain(replies, repeat(replies[-1])))


def _reply(entry: Any) -> Reply:
    _check_keys(entry, REPLY_KEYS)
    status, headers = entry.get("status", 200), entry.get("headers", {})
    if not isinstance(status, int) or not 200 <= status <= 599:
        raise BadValue("`status` must be a number from 200 to 599.")
    if not isinstance(headers, dict):
        raise BadValue("`headers` must be names with their values.")
    if "json" in entry and "text" in entry:
        raise BadValue("A reply has `json` or `text`. Remove one of them.")
    try:
        if "json" in entry:
            kind, body = "application/json", _dump(entry["json"])
        else:
            kind, body = "text/plain", str(entry.get("text") or "").encode()
    except (TypeError, UnicodeError) as error:
        raise BadValue(f"The reply cannot be sent: {error}.") from None
    named = {str(name).lower(): str(value) for name, value in headers.items()}
    return Reply(status, {"content-type": kind, **named}, body)


def _dump(data: Any) -> bytes:
    """Returns JSON in which numbers keep every digit, and YAML's dates are text."""
    if is_too_deep(data):
        raise BadValue(TOO_DEEP)
    return orjson.dumps(_with_digits(data), option=orjson.OPT_NON_STR_KEYS)


def _with_digits(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _with_digits(part) for name, part in data.items()}
    if isinstance(data, list | tuple):
        return [_with_digits(item) for item in data]
    return orjson.Fragment(str(data)) if type(data) in (int, Decimal) else data


def _check_keys(entry: Any, known: tuple[str, ...]) -> None:
    if not isinstance(entry, dict):
        raise BadValue(f"Expected keys with values: {', '.join(known)}.")
    for key in entry:
        if key not in known:
            raise BadValue(f"`{key}` does not belong here. {suggest(str(key), known)}")


def _like(text: str, pattern: str) -> bool:
    """Returns whether the text matches a pattern in which only `*` is special."""
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))
