"""Reads the small literals of an app: counts, rates, sizes, zones, and values whose place has no type."""

import math
import re
from contextlib import suppress
from datetime import timedelta
from zoneinfo import ZoneInfo, available_timezones

from treadle.errors import BadValue, suggest
from treadle.values.dates import parse_duration
from treadle.values.numbers import parse_number
from treadle.values.types import EMPTY, NUMBER, TEXT, YES_NO, Value, ValueType

VARIABLE = re.compile(r"\$\{env (\w+)\}")  # in place of a header's name
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")  # as in JSON, so 01234 is text
_YES_NO = {"yes": True, "true": True, "True": True, "no": False, "false": False, "False": False}
_NULLS = ("", "null", "~")
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def is_bare_text(text: str) -> bool:
    """Returns whether it is the same text with or without quotes."""
    return text not in _NULLS and text not in _YES_NO and not _NUMBER.fullmatch(text)


def untyped(text: str, quoted: bool) -> tuple[Value, ValueType]:
    """Returns the value and the type of a scalar that is typed by how it is written."""
    if quoted or is_bare_text(text):
        return text or None, TEXT
    if text in _NULLS:
        return None, EMPTY
    if text in _YES_NO:
        return _YES_NO[text], YES_NO
    try:
        return parse_number(text), NUMBER
    except BadValue:
        raise BadValue(
            f"{text} is too long for a number to hold exactly. Put it in quotes to keep it as text."
        ) from None


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text) or not int(text):
        raise BadValue(f"`{text}` is not a count. Write a whole number from 1 up, with digits only.")
    return int(text)


def count_or_none(text: str) -> float:
    return math.inf if text.lower() == "none" else count(text)


def amount(text: str) -> float:
    if not _NUMBER.fullmatch(text) or not 0 < float(text) < math.inf:
        raise BadValue(f"`{text}` is not an amount. Write a number above 0, such as 5000.")
    return float(text)


def duration(text: str) -> timedelta:
    if not (length := parse_duration(text)):
        raise BadValue("This length of time must be above 0. Write one like 500ms or 30s.")
    return length


def gap(text: str) -> timedelta:
    """Returns the time between starts at a rate such as 10/s."""
    parts = re.fullmatch(r"([0-9]{1,9}) */ *([0-9.]*)(.+)", text)
    if parts is not None and int(parts[1]):
        with suppress(BadValue):
            microseconds = duration((parts[2] or "1") + parts[3]) // timedelta(microseconds=1)
            return timedelta(microseconds=-(microseconds // -int(parts[1])))  # rounded up: never too fast
    raise BadValue(f"`{text}` is not a rate. Write one like 10/s, 100/m, 1000/h or 5/10s.")


def size(text: str) -> int:
    parts = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *([a-z]*)", text.lower())
    if parts is None or parts[2] not in _BYTES or float(parts[1]) * _BYTES[parts[2]] < 1:
        raise BadValue(f"`{text}` is not a size. Write one like 500 kB or 10 MB.")
    return int(float(parts[1]) * _BYTES[parts[2]])


def statuses(text: str) -> range:
    """Reads one status, or `5xx` for every error of a server."""
    if text.lower() == "5xx":
        return range(500, 600)
    if not re.fullmatch(r"[2-5][0-9][0-9]", text):
        raise BadValue(f"`{text}` is not an HTTP status. Write each one as a number, as in [404, 409].")
    return range(int(text), int(text) + 1)


def header(text: str) -> str:
    if not HEADER_NAME.fullmatch(text):
        raise BadValue(f"`{text}` is not a header's name. Write one like X-Request-Id.")
    return text


def content_type(text: str) -> str:
    if not re.fullmatch(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", text, re.ASCII) or "${" in text:
        raise BadValue(f"`{text}` is not a content type. Write one like application/xml.")
    return text


def charset(text: str) -> str:
    try:
        "a".encode(text)
    except (LookupError, ValueError):
        raise BadValue(f"`{text}` is not a charset. Write one like windows-1252 or shift_jis.") from None
    return text


def host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|\[?[0-9a-f.]*:[0-9a-f.]*:[0-9a-f:.]*\]?", text.lower()):
        raise BadValue(f"`{text}` is not a host. Write a name or an IP address, with no scheme, port or path.")
    return text.lower().strip("[]")


def zone(text: str) -> ZoneInfo:
    try:
        return ZoneInfo(text)
    except (LookupError, ValueError, OSError):
        raise BadValue(f"`{text}` is not a time zone. {suggest(text, sorted(available_timezones()))}") from None
