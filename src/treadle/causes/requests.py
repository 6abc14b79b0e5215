"""The values that a request carried, which its reply may repeat."""

import json
import re
from contextlib import suppress
from urllib.parse import parse_qsl

LONGEST_BODY = 20_000  # bytes that are looked through
MOST_VALUES = 100

_JSON_VALUE = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?')


def values_in(path: str, query: str, body: bytes) -> list[str]:
    """Returns the first parts of a path, values of a query, and texts of a body that is JSON or a form."""
    text = body[:LONGEST_BODY].decode(errors="replace")
    values = [*path.split("/"), *(value for _, value in parse_qsl(query))]
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            values += [json.loads(quoted) for quoted, colon in _JSON_VALUE.findall(text) if not colon]
    else:
        values += [value for _, value in parse_qsl(text)]
    return values[:MOST_VALUES]
