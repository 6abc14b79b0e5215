"""Operators on text. Each may return "", which the caller turns into empty."""

import math
import re
import secrets
import string
from datetime import tzinfo
from functools import partial

from treadle.errors import BadValue, RunFailure
from treadle.expression.operators.model import Operator, Parameter
from treadle.values.convert import check_size, from_text
from treadle.values.lists import check_length
from treadle.values.types import DATE, FILE, NUMBER, TEXT, Schema, Value, ValueType, list_of

MAX_RANDOM = 1000  # characters

_STOP_WORDS = frozenset(
    re.findall(r"\w+", "a an and are as at be but by for if in into is it no not of on or that the this to was with")
)
_ENDING = re.compile(r"(?<=\w\w\w)(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$")


def _capitalized(text: str) -> str:
    return re.sub(r"\S+", lambda word: word[0].capitalize(), text)


def _size(count: float | None) -> int:
    return max(math.floor(count or 0), 0)


def _replace(text: str, find: str | None, replacement: str | None) -> str:
    if find is None:
        return text
    check_size(len(text) + text.count(find) * (len(replacement or "") - len(find)))
    return text.replace(find, replacement or "")


def _split(text: str, separator: str | None) -> tuple[str | None, ...]:
    check_length(text.count(separator) + 1 if separator else len(text))
    return tuple([piece or None for piece in text.split(separator)] if separator else text)


def converted(type_: ValueType, zone: tzinfo, text: str) -> Value:
    try:
        return from_text(text, type_, Schema(), zone)
    except BadValue as error:
        raise RunFailure(str(error)) from None


def has_keywords(text: str | None, keywords: str | None) -> bool:
    wanted = _stems(keywords)
    return bool(wanted) and wanted <= _stems(text)


def _stems(text: str | None) -> set[str]:
    return {_ENDING.sub("", word) for word in set(re.findall(r"\w+", (text or "").casefold())) - _STOP_WORDS}


def _check_random_length(length: float | None) -> int:
    if length is None or not length.is_integer() or not 1 <= length <= MAX_RANDOM:
        raise RunFailure(f"A random string's length is a whole number from 1 to {MAX_RANDOM:,}.")
    return int(length)


def _check_alphabet(characters: str | None) -> str:
    if len(alphabet := "".join(dict.fromkeys(characters or ""))) < 2:
        raise RunFailure('A random string needs at least two different characters to choose from, as in "0123456789".')
    return alphabet


def random_string(length: float | None, characters: str | None = None) -> str:
    size = _check_random_length(length)
    alphabet = _check_alphabet(characters) if characters else string.ascii_letters + string.digits
    number, chosen = secrets.randbelow(len(alphabet) ** size), []  # one draw from the system, not one a character
    for _ in range(size):
        number, digit = divmod(number, len(alphabet))
        chosen.append(alphabet[digit])
    return "".join(chosen)


# A source, not an operator, but its arguments are read in the same way.
RANDOM_STRING = Operator(
    "random string",
    TEXT,
    TEXT,
    random_string,
    (
        Parameter("length", NUMBER, check=_check_random_length),
        Parameter("characters", TEXT, optional=True, check=_check_alphabet),
    ),
    meaning="Random letters and digits, from a secure generator.",
)

_LENGTH = (Parameter("length", NUMBER),)
OPERATORS = (
    Operator("uppercase", TEXT, TEXT, str.upper, meaning="The text in capital letters."),
    Operator("lowercase", TEXT, TEXT, str.lower, meaning="The text in small letters."),
    Operator("capitalized words", TEXT, TEXT, _capitalized, meaning="Each word with a capital first letter."),
    Operator("trimmed", TEXT, TEXT, str.strip, meaning="The text without spaces at its ends."),
    Operator(
        "number of characters",
        TEXT,
        NUMBER,
        lambda text: float(len(text or "")),
        takes_empty=True,
        meaning="How many characters it has.",
    ),
    Operator(
        "append",
        TEXT,
        TEXT,
        lambda text, more: (text or "") + (more or ""),
        (Parameter("text", TEXT, prints=True),),
        takes_empty=True,
        meaning="The text with another after it.",
    ),
    Operator(
        "truncated to", TEXT, TEXT, lambda text, count: text[: _size(count)], _LENGTH, meaning="Its first characters."
    ),
    Operator(
        "truncated from end to",
        TEXT,
        TEXT,
        lambda text, count: text[max(len(text) - _size(count), 0) :],
        _LENGTH,
        meaning="Its last characters.",
    ),
    Operator(
        "find replace",
        TEXT,
        TEXT,
        _replace,
        (Parameter("find", TEXT, prints=True), Parameter("replacement", TEXT, prints=True)),
        aliases=("find/replace", "find & replace"),
        meaning="The text with every match replaced.",
    ),
    Operator(
        "split by",
        TEXT,
        list_of(TEXT),
        _split,
        (Parameter("separator", TEXT),),
        meaning="The parts between a separator.",
    ),
    Operator(
        "converted to number",
        TEXT,
        NUMBER,
        partial(converted, NUMBER),
        zoned=True,
        meaning="The number that the text spells; the run fails if there is none.",
    ),
    Operator(
        "converted to date",
        TEXT,
        DATE,
        partial(converted, DATE),
        zoned=True,
        meaning="The date that the text spells; the run fails if there is none.",
    ),
    Operator("converted to file", TEXT, FILE, lambda address: address, meaning="The file that has this address."),
)
