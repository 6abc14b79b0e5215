"""Decimal arithmetic on numbers, for operators, searches and the proof that a loop ends.

A result is worked out exactly from the operands' decimals. A quotient then becomes the nearest double. Any other result
is first rounded to 15 significant digits, but never within its whole part. Failures are RunFailure.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import reduce

from treadle.errors import RunFailure
from treadle.values.numbers import DIGITS, MAX_EXACT, number_text, to_decimal

DECIMALS = Context(prec=1000, rounding=ROUND_HALF_UP)  # room for any sum or product of doubles, written out in full

_TOO_LARGE = "The result is too large for a number, which is at most 1.8e308. Check the numbers that it is made from."
_BY_ZERO = "Division by zero. Guard the step with `only_when`, or write `if divisor is 0 then ... else ...`."
_SIGNIFICANT = Context(prec=DIGITS, rounding=ROUND_HALF_UP)
_SHORT = Context(prec=DIGITS - 3)
_POWERS = Context(prec=40)
_LIMIT = float(MAX_EXACT)


# Each operator first tries doubles, which are exact for whole numbers below the limit: 0.14 µs, not 1.2.
def add(first: float, second: float) -> float:
    if not (first % 1.0 or second % 1.0) and abs(first) + abs(second) < _LIMIT:
        return first + second
    return from_decimal(DECIMALS.add(to_decimal(first), to_decimal(second)))


def subtract(first: float, second: float) -> float:
    return add(first, -second)


def multiply(first: float, second: float) -> float:
    if not (first % 1.0 or second % 1.0) and abs(product := first * second) < _LIMIT:
        return product + 0.0  # not -0
    return from_decimal(DECIMALS.multiply(to_decimal(first), to_decimal(second)))


def divide(dividend: float, divisor: float) -> float:
    if not divisor:
        raise RunFailure(_BY_ZERO)
    if not (dividend % 1.0 or divisor % 1.0) and abs(dividend) + abs(divisor) < _LIMIT:
        return dividend / divisor + 0.0
    return quotient(to_decimal(dividend), to_decimal(divisor))


def modulo(dividend: float, divisor: float) -> float:
    """Returns the remainder, with the sign of the dividend."""
    if not divisor:
        raise RunFailure(_BY_ZERO)
    if not (dividend % 1.0 or divisor % 1.0) and abs(dividend) + abs(divisor) < _LIMIT:
        return math.fmod(dividend, divisor) + 0.0
    return from_decimal(DECIMALS.remainder(to_decimal(dividend), to_decimal(divisor)))


def power(base: float, exponent: float) -> float:
    try:
        rough = math.pow(base, exponent)
    except OverflowError:
        raise RunFailure(_TOO_LARGE) from None
    except ValueError:
        unreal = f"{number_text(base)} ^ {number_text(exponent)} is not a real number. Check the base's sign."
        raise RunFailure(unreal if base else _BY_ZERO) from None
    if not rough or not exponent:
        return rough + 0.0
    exact = _POWERS.power(to_decimal(base), to_decimal(exponent))
    # A root or a reciprocal keeps its digits, as a quotient does. But 1000 ^ (1 / 3) misses 10 only by its exponent.
    if (exponent < 0 or exponent % 1.0) and _SIGNIFICANT.plus(exact) != _SHORT.plus(exact):
        return _nearest(exact)
    return from_decimal(exact)


OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "/": divide,
    "modulo": modulo,
    "^": power,
}


def rounded(number: float, places: float | None = 0) -> float:
    """Returns the number rounded to so many decimal places. Halves go away from zero."""
    if (places or 0) >= 0 and number.is_integer():
        return number
    unit = Decimal((0, (1,), -max(-400, min(math.floor(places or 0), 400))))
    return _nearest(DECIMALS.quantize(to_decimal(number), unit))


def total(numbers: Iterable[float]) -> float:
    return from_decimal(exact_sum(numbers))


def average(numbers: Sequence[float]) -> float:
    return quotient(exact_sum(numbers), Decimal(len(numbers)))


def product(numbers: Iterable[float]) -> float:
    return reduce(multiply, numbers)


def exact_sum(numbers: Iterable[float]) -> Decimal:
    """Returns the sum with no rounding, so that the order of the numbers does not matter."""
    whole, rest = 0, Decimal()
    for number in numbers:
        if number % 1.0 or abs(number) > _LIMIT:
            rest = DECIMALS.add(rest, to_decimal(number))
        else:
            whole += int(number)
    return DECIMALS.add(rest, whole)


def from_decimal(exact: Decimal) -> float:
    """Returns the number for an exact result."""
    if exact.adjusted() < DIGITS:
        return _nearest(_SIGNIFICANT.plus(exact))
    return _nearest(DECIMALS.to_integral_value(exact))


def quotient(dividend: Decimal, divisor: Decimal) -> float:
    (top, top_scale), (bottom, bottom_scale) = dividend.as_integer_ratio(), divisor.as_integer_ratio()
    try:
        return (top * bottom_scale) / (bottom * top_scale) + 0.0  # dividing ints returns the nearest double
    except OverflowError:
        raise RunFailure(_TOO_LARGE) from None


def _nearest(exact: Decimal) -> float:
    if math.isinf(number := float(exact)):
        raise RunFailure(_TOO_LARGE)
    return number + 0.0
