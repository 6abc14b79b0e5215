"""How a loop's parameters move from run to run, and what that makes of an expression.

Here a list is only its length, so every value is one number.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from treadle.definition.model import Parameter
from treadle.errors import RunFailure
from treadle.expression.model import Term
from treadle.values.arithmetic import DECIMALS, OPERATIONS
from treadle.values.numbers import DIGITS, MAX_EXACT, to_decimal
from treadle.values.types import NUMBER, Kind, Value

Sizes: TypeAlias = Mapping[str, float | None]  # None: empty


class Unprovable(Exception):
    """The proof does not hold for these arguments."""


@dataclass(frozen=True, slots=True)
class Progression:
    """How one parameter changes from a run of a loop to the next."""

    step: float = 0  # added at each hop
    is_list: bool = False
    resets: bool = False  # every run after the first gets `value`
    value: float | None = None

    def exactly(self, start: float, hops: int) -> float | None:
        """Returns where it is after so many hops, if none of the additions is rounded."""
        first, step = to_decimal(start), to_decimal(self.step)
        last = DECIMALS.fma(step, hops, first)
        places = max(-int(DECIMALS.normalize(each).as_tuple().exponent) for each in (first, step))
        most = DECIMALS.power(10, DIGITS - places) if places > 0 else MAX_EXACT
        return float(last) if max(first.copy_abs(), last.copy_abs()) <= most else None

    def is_exact(self, start: float | None, hops: int) -> bool:
        return start is None or not self.step or self.exactly(start, hops) is not None

    def after(self, start: float | None, hops: int) -> float | None:
        """Returns the value after so many hops or, where rounding blurs that, one that it has surely passed."""
        if self.resets and hops:
            return self.value
        if start is None or not self.step or not hops:
            return start
        if self.is_list:
            return max(start + hops * self.step, 0)
        if (exact := self.exactly(start, hops)) is not None:
            return exact
        rounding = 2 * (abs(start) + hops * abs(self.step)) / 10 ** (DIGITS - 1)  # over twice what an addition can lose
        if 4 * rounding > abs(self.step):
            raise Unprovable
        return start + hops * (self.step - math.copysign(rounding, self.step))


@dataclass(frozen=True, slots=True)
class Quantity:
    """A number that follows from parameters alone, and never moves against its trend from one run to the next."""

    value: Callable[[Sizes], float]
    trend: int  # 1 up, -1 down, 0 fixed
    reads: frozenset[str]


def size(value: Value) -> float | None:
    return value if value is None or isinstance(value, float | int) else len(value)


def find_progressions(parameters: Mapping[str, Parameter], arguments: Mapping[str, Term]) -> dict[str, Progression]:
    """Returns the progression of each number and list whose next value is plain to see."""
    progressions = {}
    for name, parameter in parameters.items():
        if parameter.type == NUMBER or parameter.type.kind is Kind.LIST:
            given = arguments.get(name) or Term("literal", parameter.type, detail=parameter.default)
            if given.op == "literal":
                progressions[name] = Progression(resets=True, value=size(given.detail))
            elif (step := _step(given, name)) is not None:
                progressions[name] = Progression(step, is_list=parameter.type.kind is Kind.LIST)
    return progressions


def _step(term: Term, name: str) -> float | None:
    """Returns what the term adds to a parameter, if that is all that it does."""
    match term.op, term.operands:
        case "name", _ if term.detail == name:
            return 0
        case "+" | "-", (Term(op="name", detail=counter), amount) if counter == name:
            step = _constant(amount)
            return step and (step if term.op == "+" else -step)
        case "+", (amount, Term(op="name", detail=counter)) if counter == name:
            return _constant(amount)
    if (dropped := _dropped(term)) and (earlier := _step(term.operands[0], name)) is not None:
        return earlier - dropped
    return None


def _dropped(term: Term) -> float | None:
    """Returns how many items the term takes off the list that is its first operand, as long as that has any."""
    match term.op, term.operands:
        case "minus item", (items, Term(op="first item" | "last item", operands=(same,))) if same == items:
            return 1
        case "minus list", (items, Term(op="list", operands=(Term(op="first item" | "last item") as one,))):
            return 1 if one.operands == (items,) else None  # at least: its repeats go too
        case "items from#", (_, position) if (first := _constant(position)) and first >= 2 and first % 1 == 0:
            return first - 1
    return None


def _constant(term: Term) -> float | None:
    try:
        return found.value({}) if (found := measure(term, {})) else None
    except Unprovable:
        return None


def measure(term: Term, progressions: Mapping[str, Progression]) -> Quantity | None:
    """Returns a term as a Quantity, or None if it reads more than parameters with a progression, or has no trend."""
    if term.type != NUMBER and term.type.kind is not Kind.LIST:
        return None
    if term.op == "literal":
        return Quantity(lambda sizes: _present(size(term.detail)), 0, frozenset())
    if term.op == "name":
        if (progression := progressions.get(term.detail)) is None:
            return None
        return Quantity(lambda sizes: _present(sizes[term.detail]), _sign(progression.step), frozenset([term.detail]))
    if term.op in _ARITHMETIC:
        return _arithmetic(term, progressions)
    dropped = _dropped(term)
    rising = _RISING.get(term.op) if dropped is None else lambda length: max(length - dropped, 0)
    if rising is None or (inner := measure(term.operands[0], progressions)) is None:
        return None
    return Quantity(lambda sizes: rising(inner.value(sizes)), inner.trend, inner.reads)


_RISING: dict[str, Callable[[float], float]] = {
    "count": float,
    "floor": lambda value: float(math.floor(value)),
    "ceiling": lambda value: float(math.ceil(value)),
}
_ARITHMETIC = ("+", "-", "*", "/")


def _arithmetic(term: Term, progressions: Mapping[str, Progression]) -> Quantity | None:
    left, right = (measure(operand, progressions) for operand in term.operands)
    if left is None or right is None or (trend := _trend(term.op, left, right)) is None:
        return None
    operation = OPERATIONS[term.op]

    def value(sizes: Sizes) -> float:
        try:
            return operation(left.value(sizes), right.value(sizes))
        except RunFailure:
            raise Unprovable from None

    return Quantity(value, trend, left.reads | right.reads)


def _trend(op: str, left: Quantity, right: Quantity) -> int | None:
    if op in ("+", "-"):
        return sum_of_trends(left.trend, right.trend if op == "+" else -right.trend)
    if not left.trend and not right.trend:
        return 0
    moving, factor = (right, left) if op == "*" and right.trend else (left, right)
    try:
        return None if factor.reads else moving.trend * _sign(factor.value({}))
    except Unprovable:
        return None


def sum_of_trends(one: int, other: int) -> int | None:
    return None if one * other < 0 else one or other


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)


def _present(value: float | None) -> float:
    if value is None or not math.isfinite(value):
        raise Unprovable
    return value
