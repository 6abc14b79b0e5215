"""Arithmetic, and operators on numbers."""

import math
import operator
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal

from treadle.errors import RunFailure
from treadle.expression.operators.model import Operator, Parameter
from treadle.values.convert import number_text
from treadle.values.types import NUMBER

TOO_LARGE = "The result is too large for a number, which is at most 1.8e308. Check the numbers that it is made from."
BY_ZERO = "Division by zero. Guard the step with `only_when`, or write `if divisor is 0 then ... else ...`."
DECIMALS = Context(prec=1000, rounding=ROUND_HALF_UP)  # room for any double, written out in full


def finite(number: float) -> float:
    if not math.isfinite(number):
        raise RunFailure(TOO_LARGE)
    return number


def as_decimal(number: float) -> Decimal:
    """The number as it is shown, so that 1.005 rounds up although its double is a little less."""
    return Decimal(number_text(number))


def rounded(number: float, places: float | None = 0) -> float:
    """Halves go away from zero."""
    if (places or 0) >= 0 and number.is_integer():
        return number
    unit = Decimal(1).scaleb(-max(-400, min(math.floor(places or 0), 400)))
    return finite(float(as_decimal(number).quantize(unit, context=DECIMALS)) + 0.0)


def _divide(dividend: float, divisor: float) -> float:
    if not divisor:
        raise RunFailure(BY_ZERO)
    return dividend / divisor


def _modulo(dividend: float, divisor: float) -> float:
    if not divisor:
        raise RunFailure(BY_ZERO)
    return math.fmod(dividend, divisor)


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        raise RunFailure(TOO_LARGE) from None
    except ValueError:
        unreal = f"{number_text(base)} ^ {number_text(exponent)} is not a real number. Check the base's sign."
        raise RunFailure(unreal if base else BY_ZERO) from None


def _either(choose: Callable[[float, float], float]) -> Callable[[float | None, float | None], float | None]:
    return lambda first, second: second if first is None else first if second is None else choose(first, second)


ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "modulo": _modulo,
    "^": _power,
}

_OTHER = (Parameter("number", NUMBER),)
OPERATORS = (
    Operator("floor", NUMBER, NUMBER, lambda number: float(math.floor(number))),
    Operator("ceiling", NUMBER, NUMBER, lambda number: float(math.ceil(number))),
    Operator("rounded to", NUMBER, NUMBER, rounded, (Parameter("places", NUMBER),)),
    Operator("absolute", NUMBER, NUMBER, abs),
    Operator("min", NUMBER, NUMBER, _either(min), _OTHER, takes_empty=True),
    Operator("max", NUMBER, NUMBER, _either(max), _OTHER, takes_empty=True),
)
