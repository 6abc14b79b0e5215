"""A value as the text of one cell, in a form that `import` reads back exactly."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from treadle.transfer.notation import BUBBLE_SEPARATOR, DECIMAL_MARK
from treadle.values.convert import to_json, to_text
from treadle.values.dates import iso
from treadle.values.types import Value


def cell_text(value: Value) -> str:
    if value is None or isinstance(value, str | bool):
        return to_text(value, UTC)
    if isinstance(value, float):
        return str(to_json(value))  # every digit, and past 2**53 in a form that `import` takes
    if isinstance(value, datetime):
        return iso(value)
    return _list_text(value)


def _list_text(items: Sequence[Value]) -> str:
    """Joins a list as Bubble does, or writes it as JSON where that would lose something."""
    texts = [cell_text(item) for item in items]
    if all(map(_can_join, texts)):
        return BUBBLE_SEPARATOR.join(texts)
    return json.dumps(to_json(items), ensure_ascii=False)


def _can_join(text: str) -> bool:
    if not text or text != text.strip() or text.startswith("[") or "," in text or ";" in text:
        return False
    return "." not in text or len(DECIMAL_MARK.readings(text)) < 2
