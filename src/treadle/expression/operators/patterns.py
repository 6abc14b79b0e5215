"""Operators that take a regular expression. None can run or grow without bound."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import regex

from treadle.errors import RunFailure, quoted
from treadle.expression.operators.model import Operator, Parameter
from treadle.values.convert import join_text
from treadle.values.lists import MAX_ITEMS, check_length
from treadle.values.types import TEXT, list_of

TIMEOUT = 2.0  # seconds for all the matches in one text
MAX_PATTERN = 2000  # characters
MAX_REPEATS = 100_000

_COUNT = re.compile(r"(\)\s*)?\{\s*0*([0-9]+)")
_REFERENCE = re.compile(r"\$(\$|&|[0-9][0-9]?|<\w+>)")
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]\\])*+\]", re.DOTALL)

# The ASCII flag would also limit `(?i)`, `\s` and `\p`. A property at each end keeps a `-` from making a range.
_IN_A_SET = {
    r"\d": r"\p{Posix_Digit}",
    r"\D": r"\P{Posix_Digit}",
    r"\w": r"\p{Posix_Digit}A-Za-z_\p{Posix_Digit}",
    r"\W": r"\p{Cs}",  # no character: under `(?i)`, a set with every other letter would match `s` and `k` too
}
_WORD = "(?-i:[0-9A-Za-z_])"
_ALONE = {
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\w": _WORD,
    r"\W": "(?-i:[^0-9A-Za-z_])",
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}


@lru_cache(maxsize=64)
def _compiled(pattern: str | None) -> regex.Pattern[str]:
    if not pattern or len(pattern) > MAX_PATTERN:
        raise RunFailure(f"A regular expression has from 1 to {MAX_PATTERN:,} characters.")
    # Compiling writes out each counted repeat, with no time-out; the counts of groups may multiply.
    counts = [(bool(group), int(count) or 1) for group, count in _COUNT.findall(pattern)]
    groups = math.prod(count for of_group, count in counts if of_group)
    if groups * (1 + sum(count for of_group, count in counts if not of_group)) > MAX_REPEATS:
        raise RunFailure(f"{quoted(pattern)} counts more than {MAX_REPEATS:,} repeats. Use `+` or `*` for some.")
    try:
        written = regex.compile(pattern)  # so that an error gives its position in what was written
        return written if re.match(r"\(\?[a-zA-Z]*[au]", pattern) else regex.compile(_PART.sub(_in_ascii, pattern))
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise RunFailure(f"{quoted(pattern)} is not a regular expression: {error}.") from None


def _in_ascii(part: re.Match[str]) -> str:
    """Returns an escape or a set, with its digits and word characters limited to ASCII, as in JavaScript."""
    if not part[0].startswith("["):
        return _ALONE.get(part[0], part[0])
    members = _ESCAPE.sub(lambda escape: _IN_A_SET.get(escape[0], escape[0]), part[0])
    if r"\W" not in _ESCAPE.findall(part[0]):
        return members
    return f"(?:(?={_WORD}){members})" if members.startswith("[^") else f"(?:(?={_WORD}){members}|(?!{_WORD})(?s:.))"


def _matches(text: str, pattern: str | None) -> Iterator[regex.Match[str]]:
    try:
        yield from _compiled(pattern).finditer(text, timeout=TIMEOUT)
    except (TimeoutError, MemoryError):
        raise RunFailure(
            f"The regular expression {quoted(pattern or '')} was stopped, as it needs more than {TIMEOUT:g} s or too "
            "much memory. Avoid a repeat inside a repeat, such as `(a+)+`, or use a shorter text."
        ) from None


def _extract(text: str, pattern: str | None) -> tuple[str, ...]:
    found = tuple(islice((match[0] for match in _matches(text, pattern) if match[0]), MAX_ITEMS + 1))
    check_length(len(found))
    return found


def _replace(text: str, pattern: str | None, replacement: str | None) -> str:
    parts = _REFERENCE.split(replacement or "")  # text and references in turn

    def pieces() -> Iterator[str]:
        position = 0
        for match in _matches(text, pattern):
            yield text[position : match.start()]
            for index, part in enumerate(parts):
                yield _referenced(match, part) if index % 2 else part
            position = match.end()
        yield text[position:]

    return join_text(pieces(), "")


def _referenced(match: regex.Match[str], reference: str) -> str:
    """Returns what `$1`, `$<name>`, `$&` or `$$` stands for in JavaScript."""
    if reference == "&":
        return match[0]
    if reference[1:-1] in match.re.groupindex:
        return match[reference[1:-1]] or ""
    for size in (2, 1):  # with fewer than ten groups, $10 is $1 and a 0
        if reference.isdigit() and 1 <= int(reference[:size]) <= match.re.groups:
            return (match[int(reference[:size])] or "") + reference[size:]
    return "$" + reference.removeprefix("$")


_PATTERN = Parameter("pattern", TEXT, check=_compiled)
OPERATORS = (
    Operator(
        "extract with regex", TEXT, list_of(TEXT), _extract, (_PATTERN,), meaning="Every match of a regular expression."
    ),
    Operator(
        "find replace with regex",
        TEXT,
        TEXT,
        _replace,
        (_PATTERN, Parameter("replacement", TEXT, prints=True)),
        aliases=("find/replace with regex", "find & replace with regex"),
        meaning="The text with every match of a regular expression replaced.",
    ),
)
