"""The body of an API Connector call: text with `<parameters>`, into which Bubble pastes values."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from treadle.bubble.addresses import ENCODED_SIGN
from treadle.bubble.code import CHAIN, Code, as_text, constant, pieces_of, template
from treadle.bubble.export import Json
from treadle.bubble.place import MAX_NESTING, Place
from treadle.bubble.writing import value_of, written_text
from treadle.values.types import NUMBER, TEXT, YES_NO, Kind, record

PLACEHOLDER = re.compile(r'<([^<>"\\\n]+)>')

_JSON_SAFE = ":formatted as JSON-safe"
# Characters for private use stand for a value, by its number, while the body is parsed.
_IN_TEXT, _ALONE, _END = "\ue000", "\ue001", "\ue002"
_MARK = re.compile(f"{_IN_TEXT}([0-9]+){_END}")
_NEXT_MEMBER = re.compile(r'(?:^|,)\s*"[^"]*"\s*:')
_AS_WRITTEN = (
    "Its body is put together as text, as in Bubble, so a value that is `:unescaped` must be valid where it stands."
)


@dataclass(frozen=True, slots=True)
class _Value:
    code: Code
    in_string: bool  # of JSON; Treadle escapes it there
    is_raw: bool = False  # it holds JSON's own signs, which must be sent as they are


class _NotAMap(Exception):
    """The body cannot be written under `json`."""


def pasted(text: str, values: Mapping[str, Code]) -> list[str | Code]:
    """Returns the pieces of a body with its parameters in their places."""
    parts = PLACEHOLDER.split(text)
    filled = (values.get(part, f"<{part}>") if number % 2 else part for number, part in enumerate(parts))
    return list(pieces_of(template(filled)))


def json_body(place: Place, pieces: list[str | Code], *, has_type: bool) -> dict[str, Any]:
    """Returns a step's `json`, or its `body` where the values decide the JSON's structure."""
    parts = list(_placed(place, pieces))
    try:
        return {"json": _as_map(place, parts)}
    except _NotAMap:
        place.note(_AS_WRITTEN)
    body = (place.text(part) if isinstance(part, str) else _inserted(place, part) for part in parts)
    return {**({} if has_type else {"content_type": "application/json"}), "body": written_text(body)}


def raw_body(place: Place, pieces: list[str | Code], content_type: str | None) -> Any:
    """Returns a step's `body`. Its type is None if a variable holds it."""

    def inserted(value: Code) -> Code:
        texts = "".join(value.texts)
        is_escaped = "-encoded" in value.text or _JSON_SAFE in value.text or re.search("[<&=]", texts)
        if "urlencoded" in (content_type or ""):
            is_escaped = is_escaped or "+" in texts or ENCODED_SIGN.search(texts)
        is_plain = content_type is not None and content_type.startswith("text/plain")
        text = _shown(place, value)
        return text.apply("unescaped", TEXT) if not is_plain and (is_escaped or content_type is None) else text

    return written_text(place.text(piece) if isinstance(piece, str) else inserted(piece) for piece in pieces)


def _placed(place: Place, pieces: list[str | Code]) -> Iterator[str | _Value]:
    """Yields each value with where it stands in the JSON, and the text between them."""
    text, in_string, is_lost = "", False, False  # lost: a value may have ended its string
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
            continue
        if (unsafe := piece.before) and piece.text.endswith(_JSON_SAFE) and not is_lost:
            if unsafe.type.kind in (Kind.NUMBER, Kind.YES_NO):
                piece = unsafe if unsafe.type == NUMBER else _true_or_false(unsafe)
            elif _ends_in_string(f'{text}"', in_string):  # it is its text, escaped, between two quotes
                text += '"'
                for part in pieces_of(unsafe):
                    if isinstance(part, str):
                        text += json.dumps(part, ensure_ascii=False)[1:-1]
                    else:
                        yield from (text, _Value(_shown(place, part), in_string=True))
                        text, in_string = "", True
                text += '"'
                continue
        in_string = _ends_in_string(text, in_string)
        has_signs = _JSON_SAFE in piece.text or bool(re.search(r'["\\]', "".join(piece.texts)))
        follows_backslash = re.sub(r"(?s)\\.", "", text).endswith("\\")
        is_lost |= follows_backslash or (in_string and has_signs)
        yield from (text, _Value(_shown(place, piece) if in_string else piece, in_string, is_raw=is_lost))
        text = ""
    yield text


def _ends_in_string(text: str, starts_in_string: bool) -> bool:
    return starts_in_string != (re.sub(r"(?s)\\.", "", text).count('"') % 2 == 1)


def _shown(place: Place, value: Code) -> Code:
    if value.type.kind is Kind.DATE:
        place.infer("A date in its body is sent as Bubble shows it. If the API needs more, add `:formatted as ISO`.")
    return value if value.type == NUMBER else as_text(value)


def _true_or_false(answer: Code) -> Code:
    return answer.apply("formatted as text", TEXT, constant("true"), constant("false"))


def _typed(place: Place, value: Code) -> Code | None:
    """Returns a value outside quotes as a number or a yes/no, if it is one."""
    if value.type == YES_NO:
        place.infer("A yes/no outside quotes is sent as true or false, since JSON has no other form for it.")
        value = _true_or_false(value)
    if (answer := value.before) and value.text.endswith(':formatted as text("true", "false")'):
        return answer if answer.top != CHAIN else answer.compare("is", constant(True))
    return value if value.type == NUMBER else None


def _inserted(place: Place, value: _Value) -> Code:
    code = value.code
    if not value.is_raw and (value.in_string or code.type == NUMBER):
        return code
    if code.type == YES_NO and (answer := _typed(place, code)):
        code = _true_or_false(answer)
    return as_text(code).apply("unescaped", TEXT)


def _as_map(place: Place, parts: list[str | _Value]) -> Any:
    values, marked = [part for part in parts if isinstance(part, _Value)], []
    for number, part in enumerate(parts):  # they alternate, from a text on
        if isinstance(part, _Value):
            marked.append(f"{_IN_TEXT}{number // 2}{_END}" if part.in_string else f'"{_ALONE}{number // 2}"')
        elif re.search(r"(?i)[\ue000-\ue002]|\\ue00[0-2]|\\u0000", part):
            raise _NotAMap
        else:
            marked.append(part)
    if any(value.is_raw for value in values):
        raise _NotAMap
    try:
        parsed = json.loads("".join(marked), strict=False, parse_int=_whole_number)
    except (ValueError, RecursionError):
        raise _NotAMap from None
    if parsed is None:
        raise _NotAMap
    return _written(place, parsed, [value.code for value in values], "", 0)


def _whole_number(digits: str) -> int:
    if abs(number := int(digits)) > 2**53:
        raise _NotAMap
    return number


def _written(place: Place, node: Json, values: list[Code], key: str, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise _NotAMap
    if isinstance(node, dict):
        if any(not name.isprintable() or name in ("", "<<") or place.catalog.secrets.are_in(name) for name in node):
            raise _NotAMap
        return {name: _written(place, part, values, name, depth + 1) for name, part in node.items()}
    if isinstance(node, list):
        if len(node) == 1 and (only := _alone(node[0], values)) and only.type == NUMBER:  # an empty one is no item
            return _parsed(template(["[", only, "]"]))
        # Such a text may be several items, or none.
        texts = [each for item in node if (each := _alone(item, values)) and not _typed(place, each)]
        if texts and len(node) > 1:
            raise _NotAMap
        if texts:
            return _parsed(template(["[", texts[0], "]"]))
        return [_written(place, item, values, key, depth + 1) for item in node]
    if not isinstance(node, str):
        return None if node is None else value_of(place.read(node))
    if alone := _alone(node, values):
        if depth and any(_NEXT_MEMBER.search(text) for text in alone.texts):  # it may go on after its own value
            raise _NotAMap
        return value_of(typed) if (typed := _typed(place, alone)) else _parsed(as_text(alone))
    parts = _MARK.split(node)
    return value_of(template(values[int(each)] if n % 2 else place.text(each, key) for n, each in enumerate(parts)))


def _alone(node: Json, values: list[Code]) -> Code | None:
    """Returns the value that stands outside quotes here, if one does."""
    return values[int(node[1:])] if isinstance(node, str) and node.startswith(_ALONE) else None


def _parsed(text: Code) -> Any:
    return value_of(text.apply("parsed as JSON", record({})))
