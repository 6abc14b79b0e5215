"""A cause's key, and what tells one text from another where nothing else is known of it."""

import hashlib
import re
from collections.abc import Iterable

LONGEST = 2000  # characters of a text that count

_PARTICULAR = re.compile(
    r"""(?<!constraint\ )(?<!column\ )(?<!\w)(`[^`]*`|"[^"]*"|'[^']*')(?!\w|\ is\ unique)  # a quoted value
    | (?i:(?:request|trace|correlation|ray)[\ _-]?id)\W*\S+
    | (?<!\S)\S*(?:[\d@/]|[a-z]_[a-z]*[A-Z])\S*  # a number, an id or an address
    """,
    re.VERBOSE,
)
_CODE = re.compile(
    r"""(?<!zip.)(?<!postal.)(?<!promo.)(?<!coupon.)(?<!product.)(?<![a-z])(?:code|status|errno)\W{0,4}(\d{1,6})\b
    | \b(?:error|http|answered|returned)\W{1,2}([45]\d\d)(?![\w.,]\d|\w)
    | (?:^|(?:error|reason|failed|declined|refused|said)\W{1,4})([a-z]+(?:_[a-z]+)+)(?:[^\w@.\ ]|\.?$|\.\ )
    | \b[45]\d\d[\ -]([45]\.\d{1,3}\.\d{1,3})\b  # a mail server's
    """,
    re.VERBOSE | re.IGNORECASE,
)


def cause_of(*parts: object) -> str:
    """Returns the cause that these parts make up."""
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def codes_in(text: str) -> list[str]:
    """Returns what a text gives as a status or an error code, as in "code 402" or "error: not_found"."""
    return sorted({code for found in _CODE.findall(text[:LONGEST]) for code in found if code})


def template_of(text: str, values: Iterable[str] = ()) -> str:
    """Returns a text's codes and words, without these values, and its quoted values, numbers, ids and addresses."""
    rest = text[:LONGEST]
    for value in values:
        if value in rest:  # a digit in its place takes the whole word with it
            rest = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "0", rest)
    return " ".join([*codes_in(text), *re.findall(r"\w+", _PARTICULAR.sub("", rest))])
