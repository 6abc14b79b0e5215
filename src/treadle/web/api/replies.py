"""Replies and errors in Bubble's forms."""

from collections.abc import Mapping
from typing import Any

import orjson
from starlette.responses import Response

from treadle.app.things import Whole
from treadle.errors import TreadleError
from treadle.values.convert import to_json
from treadle.values.types import ID, Value

# Replies hold users' text and data: no browser may take one for a page, and no cache may keep one.
HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Refusal(TreadleError):
    """An error reply. Its message is for any caller to read."""

    def __init__(self, code: int, status: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message.encode(errors="replace").decode())
        self.code, self.status, self.headers = code, status, headers

    def body(self) -> dict[str, Any]:
        return {"statusCode": self.code, "body": {"status": self.status, "message": str(self)}}

    def reply(self) -> Response:
        return json_reply(self.body(), self.code, self.headers)


class Unauthorized(Refusal):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(401, status, message, {"WWW-Authenticate": "Bearer"})

    def body(self) -> dict[str, Any]:
        return {"error_class": "Unauthorized", "args": {"code": self.status}, "message": None, "translation": str(self)}


def invalid(message: str) -> Refusal:
    return Refusal(400, "INVALID_DATA", message)


def wrong_method(*allowed: str) -> Refusal:
    return Refusal(405, "WRONG_METHOD", f"Wrong method. Use {' or '.join(allowed)}.", {"Allow": ", ".join(allowed)})


def short(text: str) -> str:
    """Returns a caller's own words, cut to fit in a message."""
    return text if len(text) <= 200 else f"{text[:197]}..."


def json_reply(data: Any, code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(data), code, headers, "application/json")


def to_wire(value: Value, *, whole: bool = True) -> Any:
    """Returns JSON with each thing as Bubble writes it: `_id` and, with `whole`, its fields that are not empty."""
    if isinstance(value, Whole):
        if not whole:
            return {"_id": value[ID]}
        filled = {name: to_json(field) for name, field in value.items() if field is not None and field != ()}
        return {"_id": filled.pop(ID), **filled}
    if isinstance(value, dict):
        return {name: to_wire(field, whole=whole) for name, field in value.items()}
    return [to_wire(item, whole=whole) for item in value] if isinstance(value, tuple) else to_json(value)
