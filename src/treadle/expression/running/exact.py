"""Reads the names that hold a Python function's arguments or result, which may be more exact than their types."""

from dataclasses import replace

from treadle.errors import BadValue, RunFailure
from treadle.expression.model import Context, Term
from treadle.expression.running.model import Build, Evaluate
from treadle.values.exact import to_comparable, to_plain
from treadle.values.types import Kind, Value

# Operators that give an operand, or a part of it, as it is; and those that use one up without rounding it.
_PASSING = frozenset(
    {"field", "list", "if", "defaulting to", "first item", "last item", "item#", "items from#", "items until#"}
)
_COMPARING = frozenset(
    {"is", "is not", "<", "<=", ">", ">=", "is empty", "is not empty", "is in", "is not in"}
    | {"contains", "doesn't contain", "count", "text", "join with", "formatted as JSON"}
)


def comparing(term: Term, *, safe: bool = True) -> Term:
    """Returns a guard's term, with every digit kept of each Python value that it only compares or makes a key of."""
    if term.op == "plain":
        return replace(term, op="comparable") if safe else term
    safe = term.op in _COMPARING or (safe and term.op in _PASSING)
    return replace(term, operands=tuple(comparing(operand, safe=safe) for operand in term.operands))


def field_first(term: Term) -> Term | None:
    """Returns `result's name` so that only that field is converted: a long id beside it is no obstacle."""
    if term.op != "field" or term.operands[0].type.kind is not Kind.SHAPE:
        return None
    owner = field_first(term.operands[0]) or term.operands[0]
    if owner.op not in FORMS:
        return None
    return Term(owner.op, term.type, (replace(term, operands=owner.operands),), f"{owner.detail}'s {term.detail}")


def _plain(build: Build, term: Term) -> Evaluate:
    read = build(term.operands[0])
    last: tuple[Value, Value] = None, None  # a list may be read again for each of its items

    def evaluate(context: Context) -> Value:
        nonlocal last
        value, known = read(context), last
        if value is not known[0]:
            try:
                known = last = value, to_plain(value)
            except BadValue as error:
                raise RunFailure(f"In `{term.detail}`: {error}") from None
        return known[1]

    return evaluate


def _comparable(build: Build, term: Term) -> Evaluate:
    read = build(term.operands[0])
    return lambda context: to_comparable(read(context))


FORMS = {"plain": _plain, "comparable": _comparable}
