"""Operators on numbers."""

import math
from collections.abc import Callable

from treadle.expression.operators.model import Operator, Parameter
from treadle.values.arithmetic import rounded
from treadle.values.types import NUMBER


def _either(choose: Callable[[float, float], float]) -> Callable[[float | None, float | None], float | None]:
    return lambda first, second: second if first is None else first if second is None else choose(first, second)


_OTHER = (Parameter("number", NUMBER),)
OPERATORS = (
    Operator(
        "floor", NUMBER, NUMBER, lambda number: float(math.floor(number)), meaning="Rounded down to a whole number."
    ),
    Operator(
        "ceiling", NUMBER, NUMBER, lambda number: float(math.ceil(number)), meaning="Rounded up to a whole number."
    ),
    Operator(
        "rounded to",
        NUMBER,
        NUMBER,
        rounded,
        (Parameter("places", NUMBER),),
        meaning="Rounded to so many decimal places.",
    ),
    Operator("absolute", NUMBER, NUMBER, abs, meaning="The number without its minus sign."),
    Operator("min", NUMBER, NUMBER, _either(min), _OTHER, takes_empty=True, meaning="The smaller of two numbers."),
    Operator("max", NUMBER, NUMBER, _either(max), _OTHER, takes_empty=True, meaning="The larger of two numbers."),
)
