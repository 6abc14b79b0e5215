"""The cause that a server's reply gives: its status, with the error codes in its body or else its messages."""

import json
import re
from collections.abc import Iterable, Iterator

from treadle.causes.texts import cause_of, template_of

LONGEST_BODY = 100_000  # characters
DEEPEST = 6

# Names of fields, in lower case and without `_` and `-`.
CODES = frozenset({"code", "errorcode", "errcode", "declinecode", "subcode", "errorsubcode", "faultcode", "errno"})
KINDS = frozenset({"type", "errortype", "status", "statuscode"})  # too broad to go by alone
MESSAGES = frozenset(
    {"message", "messages", "errormessage", "errormessages", "msg", "errmsg", "errors", "faultstring"}
    | {"detail", "title", "description", "errordescription"}
)
EITHER = frozenset({"error", "err", "reason", "issue"})  # a code if it is one word, and else a message
_PLACES = frozenset({"field", "param"})
_INNER = frozenset(
    {"error", "errors", "details", "detail", "fault", "response", "extensions", "meta", "result"}
    | {"elements", "validationerrors"}
)
_WRAPPERS = frozenset({"data", "body"})  # they hold the error where nothing beside them describes it
_KNOWN = CODES | KINDS | MESSAGES | EITHER | _INNER

_HTML = re.compile(r"<(?:!doctype html|html)", re.IGNORECASE)
_TITLE = re.compile(r"<title[^>]{0,200}>([^<]*)", re.IGNORECASE)
_FIELD = re.compile(r'<(?:\w+:)?(\w+)>([^<]+)</|"(\w+)"\s*:\s*(?:"((?:[^"\\]|\\.)*)"|(\d+))')
_CODE_WORD = re.compile(r"[a-z]+(?:_[a-z]+)+")
_ANSWERED = re.compile(r"\banswered (\d{3})\b[A-Za-z' -]*(?:: (.*)|\.)", re.DOTALL)


def cause_of_reply(status: int, body: str, sent: Iterable[str] = ()) -> str:
    """Returns the cause of a reply that is an error. Its body may be JSON, XML, HTML or text, and may be cut short.

    `sent` are the request's values, such as names, which do not count where a message repeats them.
    """
    codes, broad, messages, body = set(), set(), set(), body[:LONGEST_BODY].strip()
    values = sorted({value for value in sent if value.strip()}, key=lambda value: (-len(value), value))
    for name, text in _fields(body):
        is_word = " " not in text
        if is_word and name in CODES | EITHER and text not in (str(status), "custom"):
            codes.add(text if name in CODES or text.isdigit() else template_of(text))
        elif is_word and name in KINDS | _PLACES:
            broad.add(re.sub(r"\d+", "", text) if name in _PLACES else text)
        elif name in CODES | KINDS | MESSAGES | EITHER:
            messages.add(template_of(text, values))
    return cause_of(status, *sorted(broad), *sorted(codes or messages))


def cause_of_text(text: str) -> str:
    """Returns the cause of an error of which only the text is known. It may quote a reply."""
    if quoted := _ANSWERED.search(text):
        return cause_of_reply(int(quoted[1]), quoted[2] or "")
    return cause_of_reply(0, text) if text.startswith(("{", "<")) else cause_of(template_of(text))


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _fields(body: str) -> Iterator[tuple[str, str]]:
    """Yields the names and texts of a body's fields."""
    if _HTML.search(body):
        yield from (("title", title) for title in _TITLE.findall(body)[:1])
    elif not body.startswith(("{", "[", "<")):
        yield "message", body
    else:
        try:
            yield from _of_error(json.JSONDecoder().raw_decode(body)[0], "errors", DEEPEST)
        except (ValueError, RecursionError):  # XML, or JSON that was cut short
            for tag, content, key, text, number in _FIELD.findall(body):
                yield plain_name(tag or key), (content or text or number).strip()


def _of_error(data: object, name: str, levels: int) -> Iterator[tuple[str, str]]:
    """Yields the fields that describe an error. It leaves out the objects that come with it, such as a payment."""
    if isinstance(data, str | int) and not isinstance(data, bool):
        yield name, str(data)
    elif isinstance(data, list) and levels:
        for item in data:
            yield from _of_error(item, name, levels - 1)
    elif isinstance(data, dict) and levels:
        fields = {plain_name(key): value for key, value in data.items()}
        known = {key for key, value in fields.items() if key in (_INNER if isinstance(value, dict | list) else _KNOWN)}
        inner = _INNER | _WRAPPERS if known <= KINDS else _INNER
        for key, value in fields.items():
            if not known and key not in _WRAPPERS:  # as in {"email": ["is invalid"], "title": ["is too long"]}
                yield from _of_field(key, value, levels - 1)
            elif key in inner or not isinstance(value, dict | list) or (key in MESSAGES and isinstance(value, list)):
                yield from _of_error(value, "message" if key in inner & _WRAPPERS else key, levels - 1)


def _of_field(key: str, value: object, levels: int) -> Iterator[tuple[str, str]]:
    """Yields what a reply says of one of the request's fields, or under a name that is not known."""
    for name, text in _of_error(value, "message", levels):
        if name == "error" and " " not in text:
            yield from ((name, text), ("field", key))
        elif " " in text or (_CODE_WORD.fullmatch(text) and not key.endswith("id")):
            yield "message", f"{key} {text}"
