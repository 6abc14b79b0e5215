"""The JSON body of an API Connector call: text with `<parameters>`, into which Bubble pastes values."""

import json
import re
from collections.abc import Mapping
from typing import Any

from treadle.bubble.code import CHAIN, NOTHING, Code, constant, template
from treadle.bubble.export import Gap, Json
from treadle.bubble.expressions import MAX_NESTING, Place
from treadle.bubble.writing import plain, value_of
from treadle.values.types import NUMBER, YES_NO, record

# Characters for private use stand for a parameter, by its number, while the body is parsed.
_IN_TEXT, _ALONE, _END = "\ue000", "\ue001", "\ue002"
_MARK = re.compile(f"{_IN_TEXT}([0-9]+){_END}")
_NOT_JSON = "Its body is not JSON with each parameter as a whole value or inside a string."


def json_body(place: Place, text: str, parameters: Mapping[str, Code]) -> Any:
    names, in_string, marked = list(parameters), False, []
    for token in re.findall(r'(?s)<[^<>"\\]+>|\\.|"|[^<"\\]+|.', text):
        if token[0] == "<" and token[1:-1] in parameters:
            number = names.index(token[1:-1])
            marked.append(f"{_IN_TEXT}{number}{_END}" if in_string else f'"{_ALONE}{number}"')
        else:
            in_string ^= token == '"'
            marked.append(token)
    try:
        parsed = json.loads("".join(marked), strict=False)
    except (ValueError, RecursionError):
        raise Gap(_NOT_JSON) from None
    if re.search(r"(?i)[\ue000-\ue002]|\\ue00[0-2]", text):
        raise Gap(_NOT_JSON)
    return _written(place, parsed, list(parameters.values()), "", 0)


def _written(place: Place, node: Json, values: list[Code], key: str, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise Gap("Its body is nested too deeply.")
    if isinstance(node, dict):
        if any(not name.isprintable() or place.catalog.secrets.are_in(name) for name in node):
            raise Gap("A key in its body is a parameter, or looks like a secret.")
        return {name: _written(place, part, values, name, depth + 1) for name, part in node.items()}
    if isinstance(node, list):
        return [_written(place, item, values, key, depth + 1) for item in node]
    if not isinstance(node, str):
        if isinstance(node, int) and abs(node) > 2**53:
            raise Gap("A number in its body has more digits than a number holds.")
        return value_of(place.read(node))
    if node.startswith(_ALONE):
        return _alone(values[int(node[1:])])
    parts = _MARK.split(node)
    pieces = [_in_text(values[int(part)]) if index % 2 else place.text(part, key) for index, part in enumerate(parts)]
    return value_of(template(pieces))


def _in_text(value: Code) -> Code:
    """Returns a value for a JSON string. Treadle escapes it, so one that is already escaped is a gap."""
    if "JSON-safe" in value.text or "\\\\" in value.text or "\\" in str(value.literal):
        raise Gap("It escapes a text for JSON, which Treadle does by itself. Leave the escaping out.")
    return value


def _alone(value: Code) -> Any:
    """Translates a value outside quotes, whose text is JSON."""
    text = template([value])
    only = text.pieces[0] if len(text.pieces) == 1 and isinstance(text.pieces[0], Code) else text
    if only.type == NUMBER or text.literal == "":
        return value_of(only if only.type == NUMBER else NOTHING)
    if only.before and only.text.endswith(":formatted as JSON-safe"):
        return value_of(only.before)
    if only.before and only.text.endswith(':formatted as text("true", "false")'):
        answer = only.before
        return value_of(answer if answer.top != CHAIN else answer.compare("is", constant(True)))
    if only.type == YES_NO:
        raise Gap("It pastes yes or no into JSON, which takes only true and false.")
    if isinstance(text.literal, str) and re.fullmatch(r"true|false|-?[1-9][0-9]{0,14}|0", text.literal):
        return plain(json.loads(text.literal))
    return value_of(text.apply("parsed as JSON", record({})))
