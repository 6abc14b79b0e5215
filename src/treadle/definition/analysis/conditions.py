"""Reads what a condition says, for the proof that a loop ends and for warnings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from treadle.definition.model import Let, Step
from treadle.expression.model import Term
from treadle.expression.terms import literal_term
from treadle.values.types import NUMBER, YES_NO, Kind

MAX_TERMS = 200  # names that build on names can double an expression at each step

BELOW, EQUAL, ABOVE = -1, 0, 1
_ZERO, _ONE = literal_term(0, NUMBER), literal_term(1, NUMBER)
_ANY_ORDER = frozenset({BELOW, EQUAL, ABOVE})
_ORDERS = {
    "<": frozenset({BELOW}),
    "<=": frozenset({BELOW, EQUAL}),
    "is": frozenset({EQUAL}),
    "is not": frozenset({BELOW, ABOVE}),
    ">=": frozenset({EQUAL, ABOVE}),
    ">": frozenset({ABOVE}),
}


@dataclass(frozen=True, slots=True)
class Comparison:
    """A comparison of two numbers, neither of which is empty."""

    left: Term
    orders: frozenset[int]  # how `left` may stand to `right`
    right: Term

    def swapped(self) -> "Comparison":
        return Comparison(self.right, frozenset(-order for order in self.orders), self.left)


def named_values(steps: Sequence[Step]) -> dict[str, Term]:
    """Returns what each `let` that cannot be skipped stands for, by its key."""
    values: dict[str, Term] = {}
    for step in steps:
        if isinstance(step.action, Let) and step.only_when is None and not step.continue_on_error:
            term = see_through(step.action.value.term, values)
            if len(term.walk()) <= MAX_TERMS:
                values[step.key] = term
    return values


def see_through(term: Term, values: Mapping[str, Term]) -> Term:
    if term.op == "name":
        return values.get(term.detail, term)
    return replace(term, operands=tuple(see_through(operand, values) for operand in term.operands))


def implied(term: Term, holds: bool) -> Iterator[Comparison]:
    """Yields the comparisons that must all be true where a condition holds, or where it does not."""
    match term.op, term.operands:
        case "and" | "or", operands if holds == (term.op == "and"):
            for operand in operands:
                yield from implied(operand, holds)
        case "is" | "is not", (condition, Term(op="literal", detail=bool(answer))):
            yield from implied(condition, holds == (answer == (term.op == "is")))
        case op, (left, right) if op in _ORDERS and left.type == right.type == NUMBER:
            yield Comparison(left, _ORDERS[op] if holds else _ANY_ORDER - _ORDERS[op], right)
        case "is empty" | "is not empty", (value,) if holds == (term.op == "is not empty"):
            yield from _implied_by_presence(value)


def _implied_by_presence(value: Term) -> Iterator[Comparison]:
    def count(items: Term) -> Term:
        return Term("count", NUMBER, (items,))

    if value.type.kind is Kind.LIST:
        yield Comparison(count(value), _ORDERS[">"], _ZERO)
    elif value.op in ("first item", "last item"):
        yield Comparison(count(value.operands[0]), _ORDERS[">"], _ZERO)
    elif value.op == "item#":
        items, position = value.operands
        yield Comparison(position, _ORDERS["<"], Term("+", NUMBER, (count(items), _ONE)))


def exclude_each_other(first: Term, second: Term) -> bool:
    """Returns whether two conditions plainly never hold in the same run, as `i < n` and `i is n`."""
    return _are_opposites(first, second) or any(
        (one.left, one.right) == (other.left, other.right) and not one.orders & other.orders
        for one in implied(first, True)
        if not any(term.op in ("search", "field") for term in (*one.left.walk(), *one.right.walk()))
        for written in implied(second, True)
        for other in (written, written.swapped())
    )


def _are_opposites(first: Term, second: Term) -> bool:
    """Returns whether two conditions are opposites, as `paid` and `paid is no` are, or `a is "x"` and `a is "y"`."""
    for one, other in permutations(_as_test(term) for term in (first, second)):
        if (one.op, other.op) in (("is", "is not"), ("is empty", "is not empty")) and one.operands == other.operands:
            return True
        if one.op == other.op == "is" and one.operands[0] == other.operands[0]:
            left, right = one.operands[1], other.operands[1]
            return left.op == right.op == "literal" and left.detail != right.detail
    return False


def _as_test(term: Term) -> Term:
    return Term("is", YES_NO, (term, literal_term(True, YES_NO))) if term.op in ("name", "field") else term
