"""What a server answered, and the step's result that is read from it."""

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


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # by their names in lower case
    body: bytes  # decompressed; reading stops soon after `max_reply`, so a longer one is not whole

    def text(self, errors: str = "strict") -> str:
        named = re.search(r'charset="?([\w-]+)', self.headers.get("content-type", ""), re.IGNORECASE)
        try:
            return self.body.decode(named[1] if named else "utf-8", errors).removeprefix("\ufeff")
        except (LookupError, ValueError):
            raise BadValue(f"It is not text in {named[1] if named else 'UTF-8'}.") from None

    def data(self, action: Http) -> Any:
        """Returns the body as `returns` wants it: text, or parsed JSON."""
        if action.returns == TEXT:
            return self.text()
        try:
            data = json.loads(self.text(), parse_float=Decimal)  # a number that is read as text keeps its digits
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
            seconds = float(text)
        elif (then := _seconds(text)) is not None:
            seconds = then - (_seconds(self.headers.get("date", "")) or datetime.now(UTC).timestamp())
        else:
            return None
        return timedelta(seconds=min(max(seconds, 0), LONGEST_WAIT.total_seconds()))


def result(
    action: Http, definition: Definition, data: Any = None, reply: Reply | None = None, error: str | None = None
) -> dict[str, Value]:
    """Returns the step's record. Raises BadValue where `data` does not fit `returns`."""
    record: dict[str, Value] = {
        "status": float(reply.status) if reply else None,
        "headers": {name: text for name, text in reply.headers.items() if text} if reply else None,
        "error": error,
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


def _seconds(http_date: str) -> float | None:
    try:
        parts = parsedate_tz(http_date)
        return None if parts is None else float(mktime_tz(parts))
    except (ValueError, OverflowError):
        return None
