"""Numbers from and to their digits. A number is a double, and stands for the shortest decimal that reads back as it."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal

from treadle.errors import BadValue, quoted

MAX_EXACT = 2**53  # a double holds every whole number up to here
DIGITS = 15  # a double holds every decimal with this many significant digits

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_AS_TEXT = "Declare it as text to keep every digit."

_unchecked = ContextVar("unchecked", default=False)


def to_number(given: float | Decimal) -> float:
    """Returns a number, or raises BadValue for one that is not finite or whose whole digits may be lost.

    Past 2**53 every int is refused, so that ids do not pass or fail by chance. A Decimal, which was written with a
    point or an exponent, passes if the double has all its digits.
    """
    number = to_float(given)
    if abs(number) < MAX_EXACT or isinstance(given, float) or -MAX_EXACT <= given <= MAX_EXACT or _unchecked.get():
        return number
    if isinstance(given, Decimal):
        as_precise = Decimal(f"{number:.{len(given.as_tuple().digits) - 1}e}")
        if given in (to_decimal(number), as_precise):
            return number
    raise BadValue(
        f"{quoted(str(given))} is too long for a number, which is exact up to {MAX_EXACT} (2**53). {_AS_TEXT}"
    )


def parse_number(text: str) -> float:
    digits = text.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(digits):
        raise BadValue(f"{quoted(text)} is not a number. Write one like 1234.5, with a point and no other marks.")
    if abs(number := to_float(float(digits))) < MAX_EXACT:
        return number
    written = Decimal(digits)
    return to_number(int(written) if digits.lstrip("+-").isdigit() else written)


def to_float(given: float | Decimal) -> float:
    """Returns the nearest double, or raises BadValue where there is none."""
    try:
        if math.isfinite(number := float(given)):
            return number
    except OverflowError:
        pass
    raise BadValue(f"A number must be finite, and between -1.8e308 and 1.8e308. Is it an id? {_AS_TEXT}")


@contextmanager
def accepting_long_numbers() -> Iterator[None]:
    """Reads numbers past 2**53 as their nearest doubles, for literals in definitions that are already stored."""
    token = _unchecked.set(True)
    try:
        yield
    finally:
        _unchecked.reset(token)


def to_decimal(number: float) -> Decimal:
    """Returns the decimal that a number stands for: 1.005, although its double is a little less."""
    return Decimal(repr(number))


def exact_text(number: float) -> str:
    """Returns every digit, with an exponent only where JavaScript would write one."""
    if -MAX_EXACT <= number <= MAX_EXACT and number == (whole := int(number)):
        return str(whole)
    return _laid_out(repr(number).removesuffix(".0"), number)


def number_text(number: float) -> str:
    """Returns text for people: a fraction is shown to 15 significant digits, and a whole part is never shortened."""
    if not number % 1.0 and -1e15 < number < 1e15:
        return str(int(number))
    if abs(number) >= 10**DIGITS:
        return exact_text(number)
    return _laid_out(f"{number:.{DIGITS}g}", number)


def _laid_out(text: str, number: float) -> str:
    return format(Decimal(text), "f" if 1e-6 <= abs(number) < 1e21 else "e") if "e" in text else text
