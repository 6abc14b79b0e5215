"""The `:formatted as` operators. Babel is imported on first use, which saves most commands 5 ms."""

from __future__ import annotations

import base64
import decimal
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import quote
from zoneinfo import ZoneInfo

import orjson

from treadle.errors import RunFailure, quoted
from treadle.expression.operators.model import ANY, Operator, Parameter
from treadle.values.arithmetic import DECIMALS
from treadle.values.convert import join_text, to_json
from treadle.values.dates import iso, local
from treadle.values.nesting import TOO_DEEP, is_too_deep
from treadle.values.numbers import to_decimal
from treadle.values.types import DATE, NUMBER, TEXT, YES_NO, Value, record

if TYPE_CHECKING:
    from babel import Locale

MAX_FORMAT = 200  # characters

_DATE_STYLES = ("short", "medium", "long", "full")
# Patterns that other tools read differently, and that would produce a plausible, wrong date: (has, lacks, the fix).
_DATE_TRAPS = (
    ("m.*[yd]|[yd].*m", "[MLhHkK]", "`mm` is the minute; the month is `MM`"),
    ("Y", "w", "`YYYY` is the year of the week; the calendar year is `yyyy`"),
    ("D.*M|M.*D", "d", "`DD` is the day of the year; the day of the month is `dd`"),
)


@lru_cache(maxsize=64)
def _locale(name: str | None) -> Locale:
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse((name or "en_US")[:MAX_FORMAT].replace("-", "_"))
    except (ValueError, UnknownLocaleError, OSError):
        raise RunFailure(f'{quoted(name or "")} is not a locale. Write one like "de" or "pt-BR".') from None


def _zone(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise RunFailure(f'{quoted(name or "")} is not a time zone. Write one like "Europe/Berlin".') from None


@contextmanager
def _formatting(pattern: str | None, example: str) -> Iterator[str]:
    problem = f'{quoted(pattern or "")} is not a pattern that can be used here. Write one like "{example}".'
    if not pattern or len(pattern) > MAX_FORMAT:
        raise RunFailure(problem)
    try:
        with decimal.localcontext(DECIMALS):
            yield pattern
    except (ValueError, LookupError, ArithmeticError, NotImplementedError, TypeError, AttributeError):
        raise RunFailure(problem) from None  # Babel has no error of its own for a bad pattern


def _signed(number: float, show: Callable[[decimal.Decimal], str]) -> str:
    """Returns the formatted number, without a sign where it is shown as zero."""
    amount = to_decimal(number)
    if amount.is_signed() and (unsigned := show(abs(amount))) == show(to_decimal(0.0)):
        return unsigned
    return show(amount)


def _number(number: float, pattern: str | None, locale: str | None = None) -> str:
    from babel.numbers import format_decimal

    with _formatting(pattern, "#,##0.00") as checked:
        if not re.search("[0#@]", checked):
            raise ValueError(checked)
        return _signed(number, lambda amount: format_decimal(amount, checked, _locale(locale)))


def _currency(number: float, code: str | None, locale: str | None = None) -> str:
    from babel.numbers import format_currency, is_currency

    if not code or not is_currency(code):
        raise RunFailure(f'{quoted(code or "")} is not a currency. Write its code, like "USD" or "EUR".')
    with decimal.localcontext(DECIMALS):
        return _signed(number, lambda amount: format_currency(amount, code, locale=_locale(locale)))


def _date(zone: tzinfo, date: datetime, pattern: str | None, locale: str | None = None, name: str | None = None) -> str:
    from babel.dates import format_datetime

    with _formatting(pattern, "d MMMM yyyy HH:mm") as checked:
        letters = "" if checked in _DATE_STYLES else re.sub("'[^']*'", "", checked)
        for has, lacks, fix in _DATE_TRAPS:
            if re.search(has, letters) and not re.search(lacks, letters):
                raise RunFailure(f"In the date pattern {quoted(checked)}, {fix}.")
        return format_datetime(local(date, _zone(name) or zone), checked, locale=_locale(locale))


def _json(value: Value) -> str:
    return join_text(json.JSONEncoder(ensure_ascii=False).iterencode(to_json(value)), "")


def _parsed(text: str) -> Value:
    try:
        if is_too_deep(orjson.loads(text)):
            raise RunFailure(f"The text for `:parsed as JSON` cannot be sent. {TOO_DEEP}")
        return json.loads(text)  # orjson is the stricter check, but would round a whole number past 2**64
    except orjson.JSONDecodeError as error:  # without the text, which may hold a secret
        raise RunFailure(
            f"The text for `:parsed as JSON` is not JSON, at character {error.pos + 1}. "
            "Pass any text that is inserted in it through `:formatted as JSON-safe`."
        ) from None


def url_encoded(text: str, keep: str) -> str:
    """Percent-encodes text, except for the characters in `keep` and what is encoded already."""
    return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", text), safe=f"%{keep}", errors="replace")


def _answer(answer: bool | None, yes: Value, no: Value) -> Value:
    return yes if answer else no


# What it returns has no declared type, so it can be sent but never stored.
PARSED_AS_JSON = Operator(
    "parsed as JSON", TEXT, record({}), _parsed, meaning="The JSON that the text holds, for the body of a call."
)
UNESCAPED = Operator(
    "unescaped", TEXT, TEXT, lambda text: text, meaning="The same text, which a call inserts without escaping it."
)
URL_PATH = Operator(
    "formatted as URL path",
    TEXT,
    TEXT,
    lambda text: url_encoded(text, keep="/:"),
    meaning="The text escaped for the path of an address, with its slashes kept.",
)

_SAMPLE_NUMBER, _SAMPLE_DATE = 1234.5, datetime(2027, 1, 31, 14, 5, tzinfo=UTC)
_NUMBER_PATTERN = Parameter(
    "pattern",
    TEXT,
    check=lambda pattern: _number(_SAMPLE_NUMBER, pattern),
    samples=("#,##0", "#,##0.00", "0", "0.00", "#,##0%", "000000"),
)
_CURRENCY = Parameter(
    "code", TEXT, check=lambda code: _currency(_SAMPLE_NUMBER, code), samples=("USD", "EUR", "GBP", "CAD", "INR", "JPY")
)
_DATE_PATTERN = Parameter(
    "pattern",
    TEXT,
    check=lambda pattern: _date(UTC, _SAMPLE_DATE, pattern),
    samples=(
        *("MMM d, yyyy", "d MMMM yyyy", "EEEE, MMMM d, yyyy", "MM/dd/yyyy", "dd/MM/yyyy", "yyyy-MM-dd"),
        *("MMM d, yyyy h:mm a", "yyyy-MM-dd HH:mm", "MMMM yyyy", "EEEE", "h:mm a", "HH:mm"),
    ),
)
_LOCALE = Parameter("locale", TEXT, optional=True, check=_locale, samples=("en-US", "en-GB", "de", "es", "fr", "pt-BR"))
_ZONE = Parameter(
    "time zone",
    TEXT,
    optional=True,
    check=_zone,
    samples=("UTC", "America/New_York", "America/Los_Angeles", "Europe/London", "Europe/Berlin", "Asia/Tokyo"),
)
OPERATORS = (
    Operator(
        "formatted as",
        NUMBER,
        TEXT,
        _number,
        (_NUMBER_PATTERN, _LOCALE),
        meaning='The number as text, by a pattern such as "#,##0.00".',
    ),
    Operator(
        "formatted as currency",
        NUMBER,
        TEXT,
        _currency,
        (_CURRENCY, _LOCALE),
        meaning='The amount as text, in a currency such as "USD".',
    ),
    Operator(
        "formatted as",
        DATE,
        TEXT,
        _date,
        (_DATE_PATTERN, _LOCALE, _ZONE),
        zoned=True,
        meaning='The date as text, by a pattern such as "MMMM yyyy".',
    ),
    Operator(
        "formatted as ISO",
        DATE,
        TEXT,
        iso,
        aliases=("formatted as ISO date",),
        meaning="The date as ISO 8601 text, in UTC.",
    ),
    Operator(
        "formatted as text",
        YES_NO,
        TEXT,
        _answer,
        (Parameter("for yes", TEXT, prints=True), Parameter("for no", TEXT, prints=True)),
        takes_empty=True,
        meaning="One text for yes, and another for no.",
    ),
    Operator(
        "formatted as number",
        YES_NO,
        NUMBER,
        lambda answer, yes=1.0, no=0.0: _answer(answer, yes, no),
        (Parameter("for yes", NUMBER, optional=True), Parameter("for no", NUMBER, optional=True)),
        takes_empty=True,
        meaning="1 for yes, and 0 for no.",
    ),
    Operator(
        "formatted as base64",
        TEXT,
        TEXT,
        lambda text: base64.b64encode(text.encode(errors="replace")).decode(),
        meaning="The text encoded as base64.",
    ),
    Operator(
        "formatted as URL-encoded",
        TEXT,
        TEXT,
        lambda text: quote(text, safe="", errors="replace"),
        meaning="The text escaped for use in an address.",
    ),
    Operator(
        "formatted as JSON-safe",
        TEXT,
        TEXT,
        lambda text: _json(text or ""),
        takes_empty=True,
        meaning="The text escaped and in quotes, for use in JSON.",
    ),
    Operator(
        "formatted as JSON",
        ANY,
        TEXT,
        _json,
        aliases=("formatted as JSON-safe",),
        takes_empty=True,
        meaning="The value as JSON text.",
    ),
    PARSED_AS_JSON,
    UNESCAPED,
    URL_PATH,
)
