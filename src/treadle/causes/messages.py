"""The cause that a `fail` step gives: its message's template, and the codes that were inserted in it."""

import re
from collections.abc import Iterable, Iterator, Mapping

from treadle.causes.replies import CODES, DEEPEST, EITHER, KINDS, MESSAGES, cause_of_text, plain_name
from treadle.causes.texts import cause_of, codes_in

MOST_ITEMS = 5  # of a list, such as a reply's errors

_OF_REPLY = CODES | KINDS | MESSAGES | EITHER
_OF_OTHERS = (CODES | MESSAGES | EITHER | {"status", "statuscode", "why"}) - {"title", "detail", "description", "issue"}


def cause_of_message(message: str, written: Iterable[object], values: Mapping[str, object]) -> str:
    """`written` are the constants in the code that made the message, and `values` are those that it could read."""
    template = [each for each in written if isinstance(each, str) and re.search(r"[^\W\d]", each) and each in message]
    inserted = {
        text if name in CODES | KINDS else cause_of_text(text)
        for name, text in _errors_in(values, "", _OF_OTHERS, DEEPEST)
        if _has_whole(message, text)
    }
    return cause_of(*template or [cause_of_text(message)], *codes_in(message), *sorted(inserted))


def _has_whole(message: str, text: str) -> bool:
    return text in message and (len(text) > 100 or re.search(rf"(?<!\w){re.escape(text)}(?!\w)", message) is not None)


def _errors_in(value: object, name: str, wanted: frozenset[str], levels: int) -> Iterator[tuple[str, str]]:
    """Yields the names and texts of the fields that may describe an error."""
    if isinstance(value, Mapping) and levels:
        is_reply = "status" in value and "headers" in value
        for key, field in value.items():
            if key != "headers":
                yield from _errors_in(field, plain_name(key), _OF_REPLY if is_reply else wanted, levels - 1)
    elif isinstance(value, tuple | list) and levels:
        for item in value[:MOST_ITEMS]:
            yield from _errors_in(item, name, wanted, levels - 1)
    elif isinstance(value, float):
        if name in wanted and value.is_integer() and not (name == "status" and 200 <= value < 300):
            yield "code", f"{value:.0f}"
    elif isinstance(value, str):
        # Outside a reply, a `code` in text is more often a coupon's or a product's.
        is_named = name in wanted and (name != "code" or wanted is _OF_REPLY)
        if is_named or (name == "body" and wanted is _OF_REPLY):
            yield name, value
