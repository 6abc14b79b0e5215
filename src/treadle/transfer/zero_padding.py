"""A spreadsheet's number formats that show leading zeros, as for postcodes."""

import re
from functools import lru_cache

_LITERAL = re.compile(r'"[^"]*"|\\.')
_NOT_DIGITS = re.compile(r"\[[^]]*]|[_*].")  # colours, conditions, locales and spacing
_LEADING_ZERO = re.compile(r"(?:^|;)[^0.E;]*0[^.E;]*[0#?G]")  # a 0 before the last whole digit, or before General
_PART = re.compile(r'([0#])|"([^"]*)"|\\(.)|([- ()+])|(.)')  # a digit's place, three kinds of literal, anything else


def pads(format: str) -> bool:
    """Returns whether a format can show zeros before a number."""
    bare = _LITERAL.sub(lambda literal: "0" * literal[0].count("0"), format)
    return bool(_LEADING_ZERO.search(_NOT_DIGITS.sub("", bare)))


def padded(number: float, format: str) -> str | None:
    """Returns a number as a sheet shows it, or None unless it is whole and the format has only digits and literals."""
    places, template = _parse(format)
    if not places or number < 0 or number % 1:
        return None
    digits = str(int(number) or "")
    filled = [*places[: max(len(places) - len(digits), 0)], *digits]
    first = len(filled) - len(places) + 1  # the first place takes the digits that have none
    return template.format("".join(filled[:first]), *filled[first:])


@lru_cache
def _parse(format: str) -> tuple[list[str], str]:
    """Returns what each digit's place shows when it is unused, and a template with `{}` for each."""
    places, template = [], ""
    for place, *literal, other in _PART.findall(format.removesuffix(";@")):
        if other:
            return [], ""
        if place:
            places.append(place.strip("#"))
        template += "{}" if place else "".join(literal).replace("{", "{{").replace("}", "}}")
    return places, template
