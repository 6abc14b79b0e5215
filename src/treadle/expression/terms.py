"""Which types fit each other, and small ways to make and inspect terms."""

from dataclasses import replace

from treadle.expression.model import THIS, ExpressionError, Term
from treadle.values.types import TEXT, Kind, Value, ValueType, list_of

TEXTS = (Kind.TEXT, Kind.FILE)
ORDERED = (*TEXTS, Kind.NUMBER, Kind.DATE, Kind.INTERVAL)

# The operands of these operators in which `this` is each item of the list.
PER_ITEM = {"filtered": slice(1, 2), "format as text": slice(1, 2), "sorted by": slice(1, None)}

_CONVERSIONS = {
    (Kind.TEXT, Kind.NUMBER): "Add `:converted to number`.",
    (Kind.TEXT, Kind.DATE): 'Add `:converted to date`, or write a date like `date "2027-01-31"`.',
    (Kind.TEXT, Kind.THING): "Find the thing with `search for {0}(unique id = ...):first item`.",
    (Kind.TEXT, Kind.OPTION): "Write an option like `{0}.Name`, or `All {0}:filtered(this's display is ...)`.",
    (Kind.NUMBER, Kind.TEXT): "Add `:converted to text`.",
    (Kind.NUMBER, Kind.INTERVAL): "Give it a unit, as in `${{n}}s`.",
    (Kind.OPTION, Kind.TEXT): "Add `'s display`.",
    (Kind.THING, Kind.TEXT): "Name one of its fields, such as `'s unique id`.",
    (Kind.SHAPE, Kind.TEXT): "Name one of its fields, or add `:formatted as JSON`.",
    (Kind.MAP, Kind.TEXT): "Name one of its fields, or add `:formatted as JSON`.",
}


def literal_term(value: Value, type: ValueType) -> Term:
    return Term("literal", type, detail=value)


def fits(given: ValueType, needed: ValueType) -> bool:
    if given.item and needed.item:
        return fits(given.item, needed.item)
    return given == needed or given.kind is Kind.EMPTY or (given.kind in TEXTS and needed.kind in TEXTS)


def common(first: ValueType, second: ValueType) -> ValueType | None:
    """Returns the one of two types that both fit."""
    if fits(second, first):
        return first
    return second if fits(first, second) else None


def printable(type: ValueType) -> bool:
    return printable(type.item) if type.item else type.kind not in (Kind.SHAPE, Kind.MAP)


def retyped(term: Term, type: ValueType) -> Term:
    """Returns a term as a type that it fits."""
    return literal_term(type.empty, type) if term.type.kind is Kind.EMPTY else replace(term, type=type)


def as_text(term: Term) -> Term:
    return retyped(term, TEXT) if fits(term.type, TEXT) else Term("text", TEXT, (term,))


def mismatch(source: str, given: ValueType, needed: ValueType, place: str = "this place") -> ExpressionError:
    if given.item and fits(given.item, needed):
        fix = "Take one item, for example with `:first item`."
    elif not given.item and needed.item and fits(list_of(given), needed):
        fix = f"Make it a list: `[{source}]`."
    elif needed.kind is Kind.YES_NO:
        fix = f"Compare it with something, as in `{source} is not empty`."
    else:
        fix = _CONVERSIONS.get((given.kind, needed.kind), "Use a value of that type.").format(needed)
    return ExpressionError(f"`{source}` is {named(given)}, but {place} needs {named(needed)}. {fix}")


def named(type: ValueType) -> str:
    """Returns a type with its article, for messages."""
    if type.kind in (Kind.TEXT, Kind.EMPTY):
        return str(type)
    return f"{'an' if str(type)[0] in 'aeioAEIO' else 'a'} {type}"


def free_names(root: Term) -> frozenset[str]:
    """Returns the keys that a term reads from outside itself."""
    names, pending = set(), [(root, False)]
    while pending:
        term, bound = pending.pop()
        if term.op == "name" and not (bound and term.detail == THIS):
            names.add(term.detail)
        per_item = range(len(term.operands))[PER_ITEM.get(term.op, slice(0))]
        pending += [(operand, bound or index in per_item) for index, operand in enumerate(term.operands)]
    return frozenset(names)


def height(root: Term) -> int:
    level, count = [root], 0
    while level:
        level, count = [operand for term in level for operand in term.operands], count + 1
    return count
