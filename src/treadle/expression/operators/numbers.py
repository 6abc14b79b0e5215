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
    Operator("floor", NUMBER, NUMBER, lambda number: float(math.floor(number))),
    Operator("ceiling", NUMBER, NUMBER, lambda number: float(math.ceil(number))),
    Operator("rounded to", NUMBER, NUMBER, rounded, (Parameter("places", NUMBER),)),
    Operator("absolute", NUMBER, NUMBER, abs),
    Operator("min", NUMBER, NUMBER, _either(min), _OTHER, takes_empty=True),
    Operator("max", NUMBER, NUMBER, _either(max), _OTHER, takes_empty=True),
)
