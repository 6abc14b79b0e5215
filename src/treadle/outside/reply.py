"""What a server answered, and the step's result that is read from it."""

import codecs
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from treadle.definition.model import Definition, Http
from treadle.errors import BadValue
from treadle.outside.model import LONGEST_WAIT
from treadle.values.convert import from_json
from treadle.values.nesting import MAX_NESTING, TOO_DEEP, is_too_deep
from treadle.values.types import TEXT, Kind, Value

_CHARSET = re.compile(r'charset="?([\w-]+)', re.IGNORECASE)
_XML_CHARSET = re.compile(rb"<\?xml\s[^>]*?encoding=.([\w-]+)")
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_LINK = re.compile(r'<([^<>]*)>((?:[^",<]|"(?:[^"\\]|\\.)*+")*+)')
_LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*("(?:[^"\\]|\\.)*+"|[^;]*)')
_EPOCH_TIMES = 10**9  # a smaller number is a count of seconds from now


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # by their names in lower case
    body: bytes  # decompressed; reading stops soon after `max_reply`, so a longer one is not whole
    is_repeat: bool = False  # the request went twice, since a kept connection broke

    def text(self, charset: str | None, errors: str = "strict") -> str:
        """Returns the body as text. `charset` is for a reply that does not name its own."""
        named = named_charset(self.headers.get("content-type", ""), self.body)
        try:
            return self.body.decode(named or charset or "utf-8", errors).removeprefix("\ufeff")
        except (LookupError, ValueError):
            fix = "" if named else " Set the step's `charset` to the one that the server uses."
            raise BadValue(f"It is not text in {named or charset or 'UTF-8'}.{fix}") from None

    def data(self, action: Http) -> Any:
        """Returns the body as `returns` wants it: text, or parsed JSON."""
        text = self.text(action.charset)
        if action.returns == TEXT:
            return text
        try:
            data = json.loads(text, parse_float=Decimal)  # a number that is read as text keeps its digits
        except RecursionError:
            raise BadValue(TOO_DEEP) from None
        except (ValueError, ArithmeticError):
            raise BadValue("It is not JSON." if self.body else "It is empty.") from None
        if self.body.count(b"[") + self.body.count(b"{") > MAX_NESTING and is_too_deep(data):
            raise BadValue(TOO_DEEP)
        return data

    def retry_after(self) -> timedelta | None:
        """Returns the wait that Retry-After asks for. A date is counted from the server's clock, if it sent that."""
        text = self.headers.get("retry-after", "")
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            return _wait(float(text))
        return None if (then := _seconds(text)) is None else _wait(then - self._now())

    def limit_resets_in(self) -> timedelta | None:
        """Returns the wait until a rate limit is renewed, if the X-RateLimit headers say that it is used up."""
        text = self.headers.get("x-ratelimit-reset", "")
        if self.headers.get("x-ratelimit-remaining") != "0" or not re.fullmatch(r"[0-9]{1,13}(\.[0-9]+)?", text):
            return None
        if (reset := float(text)) >= _EPOCH_TIMES * 1000:
            reset /= 1000
        return _wait(reset if reset < _EPOCH_TIMES else reset - self._now() + 1)  # both are cut to whole seconds

    def link(self, relation: str) -> str | None:
        """Returns the first link of this relation in the Link header, as it is written."""
        for target, parameters in _LINK.findall(self.headers.get("link", "")):
            relations = [value for name, value in _LINK_PARAMETER.findall(parameters.lower()) if name == "rel"]
            if relations and relation in relations[0].strip("\"' ").split():
                return str(target).strip()
        return None

    def _now(self) -> float:
        return _seconds(self.headers.get("date", "")) or datetime.now(UTC).timestamp()


def named_charset(content_type: str, body: bytes) -> str | None:
    """Returns the charset that a body's type names, or else its byte order mark or its XML declaration."""
    if named := _CHARSET.search(content_type):
        return named[1]
    if declared := _XML_CHARSET.match(body[:200]):
        return declared[1].decode()
    return next((charset for mark, charset in _MARKS.items() if body.startswith(mark)), None)


def result(
    action: Http, definition: Definition, data: Any = None, reply: Reply | None = None, **about: Value
) -> dict[str, Value]:
    """Returns the step's record, with what is not empty in `about`. Raises BadValue where `data` does not fit."""
    record: dict[str, Value] = {
        "status": float(reply.status) if reply else None,
        "headers": {name: text for name, text in reply.headers.items() if text} if reply else None,
        "error": None,
        **{name: value for name, value in about.items() if value},
    }
    if action.returns is None:
        return record
    value = from_json(data, action.returns, definition.schema, definition.settings.zone)
    if action.returns.kind is not Kind.SHAPE:
        return record | {"body": value}
    fields = definition.schema.shape_fields(action.returns)
    return record | {name: (value or {}).get(name, type_.empty) for name, type_ in fields.items()}


def given_result(action: Http, data: Any, definition: Definition) -> dict[str, Value]:
    """Returns the result for a reply that a person supplies: its JSON, with a `status` where that was not 200."""
    returns, status = action.returns, 200
    if isinstance(data, dict) and (returns is None or returns.kind is Kind.SHAPE):
        fields = definition.schema.shape_fields(returns) if returns else {}
        if fields and data and data.keys().isdisjoint((*fields, "status")):
            raise BadValue(f"It has none of the fields that the step returns: {', '.join(fields)}.")
        if "status" not in fields and isinstance(data.get("status"), int):
            status = data["status"]
    return result(action, definition, data, Reply(status, {}, b""))


def as_given(record: Mapping[str, Value], data: Any) -> dict[str, Value]:
    """Returns a `given_result` without the status and the like that nobody gave, since no reply was seen."""
    given = data if isinstance(data, dict) else {}
    return {
        name: value for name, value in record.items() if name in given or name not in ("status", "headers", "error")
    }


def _wait(seconds: float) -> timedelta:
    return timedelta(seconds=min(max(seconds, 0), LONGEST_WAIT.total_seconds()))


def _seconds(http_date: str) -> float | None:
    try:
        parts = parsedate_tz(http_date)
        return None if parts is None else float(mktime_tz(parts))
    except (ValueError, OverflowError):
        return None
