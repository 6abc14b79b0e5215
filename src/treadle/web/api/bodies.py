"""From a request's bytes to plain data, within the limits."""

import json
from collections.abc import AsyncGenerator, Iterable, Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl

from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from treadle.values.nesting import is_too_deep
from treadle.web.api.replies import Refusal, invalid, short

MAX_NESTING = 64
MAX_FIELDS = 10_000  # in a form or a query

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"

_decode = json.JSONDecoder(parse_float=Decimal).decode  # so that 1.50 in a text stays as written
_FLAGS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0", "none", ""), False)


class Typed(list[str]):
    """All that a form or a query has under one name. It is text, whatever it stands for."""

    def one(self, name: str) -> str:
        if len(self) > 1:
            raise invalid(f"`{short(name)}` is given {len(self)} times. Give it once.")
        return self[0]


async def receive(request: Request, headers: Mapping[str, str], most: int) -> bytes:
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal(415, "ERROR", "The body is compressed. Send it without a Content-Encoding.")
    if int(headers.get("content-length", 0)) > most:
        raise _too_large(most)
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most:
            raise _too_large(most)
    return bytes(body)


def decode(body: bytes) -> str:
    try:
        return body.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise invalid("The request is not UTF-8 text. Send it as UTF-8.") from None


def parse_json(text: str) -> Any:
    try:
        data = _decode(text)
    except RecursionError:
        raise _too_deep() from None
    except (ValueError, ArithmeticError) as error:
        cause = str(error) if isinstance(error, json.JSONDecodeError) else "a number in it is too long"
        raise invalid(f"Could not parse as JSON: {cause}") from None
    if text.count("[") + text.count("{") > MAX_NESTING and is_too_deep(data, MAX_NESTING):
        raise _too_deep()
    return data


def parse_object(text: str) -> dict[str, Any]:
    if not isinstance(data := parse_json(text), dict):
        raise invalid('Expected a JSON object, like {"name": "value"}.')
    return data


def parse_query(query: bytes) -> dict[str, Typed]:
    if not query:
        return {}
    try:
        return _gathered(parse_qsl(decode(query), keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS))
    except UnicodeDecodeError:
        raise invalid("The request is not UTF-8 text. Send it as UTF-8.") from None
    except ValueError:
        raise invalid(f"A form or a query has at most {MAX_FIELDS:,} values. Send a list as JSON.") from None


async def parse_fields(body: bytes, media_type: str, request: Request) -> dict[str, Any]:
    """Returns a body's fields. Whatever is not said to be a form is JSON."""
    if not body.strip():
        return {}
    if media_type == MULTIPART:
        return await _parse_multipart(body, request)
    if media_type != FORM:
        return parse_object(decode(body))
    if body.lstrip().startswith(b"{"):
        raise invalid("The body is JSON, but is sent as a form. Add the header Content-Type: application/json.")
    return parse_query(body)


def flag(value: object, name: str) -> bool:
    if (answer := _FLAGS.get(str(value).lower())) is None:
        raise invalid(f"`{name}` must be true or false.")
    return answer


async def _parse_multipart(body: bytes, request: Request) -> dict[str, Typed]:
    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(request.headers, stream(), max_files=0, max_fields=MAX_FIELDS, max_part_size=len(body))
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        cause = error.message if isinstance(error, MultiPartException) else "It is not well formed."
        raise invalid(f"Could not read the form: {cause} Send text fields, and a file by its URL.") from None
    return _gathered((name, str(value)) for name, value in form.multi_items())


def _gathered(pairs: Iterable[tuple[str, str]]) -> dict[str, Typed]:
    fields: dict[str, Typed] = {}
    for name, value in pairs:
        fields.setdefault(name.removesuffix("[]"), Typed()).append(value)
    return fields


def _too_deep() -> Refusal:
    return invalid(f"The JSON is nested more than {MAX_NESTING} levels deep. Send a flatter form of it.")


def _too_large(most: int) -> Refusal:
    return Refusal(413, "TOO_LARGE", f"A body has at most {most:,} bytes. Send it in parts.")
