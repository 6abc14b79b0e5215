"""The data that an expression reads, so that a failure can be shown with the values behind it."""

from collections.abc import Iterator, Mapping

from treadle.expression.model import THIS, Term
from treadle.expression.terms import PER_ITEM, free_names

_SUMMARIES = frozenset({"count", "sum", "average", "min", "max", "first item", "last item"})
_CHAINED = _SUMMARIES | {"field", "plain", "comparable"}
_CLOCK_AND_USER = frozenset({"current date/time", "scheduled date/time", "current user"})


def reads(term: Term, names: Mapping[str, str], *, per_item: bool = False) -> Iterator[tuple[str, Term]]:
    """Yields each name, chain of fields and search in a term, with its spelling, such as `user's score`.

    `names` has the spelling of each key that is not its own.
    """
    if (spelling := _spelling(term, names)) and not (per_item and THIS in free_names(term)) and not is_random(term):
        yield spelling, term
        for inner in term.walk():
            if inner.op == "search":
                for value in inner.operands:
                    yield from reads(value, names, per_item=per_item)
        return
    bound = range(len(term.operands))[PER_ITEM.get(term.op, slice(0))]
    for index, operand in enumerate(term.operands):
        yield from reads(operand, names, per_item=per_item or index in bound)


def is_random(term: Term) -> bool:
    return any(each.op.startswith("random") for each in term.walk())


def _spelling(term: Term, names: Mapping[str, str]) -> str | None:
    if term.op == "name":
        return names.get(term.detail, str(term.detail))
    if term.op == "search":
        return f"search for {term.detail.type}" + ("(…)" if term.operands else "")
    if term.op in _CLOCK_AND_USER:
        return term.op
    if term.op not in _CHAINED or not (owner := _spelling(term.operands[0], names)):
        return None
    if term.op == "field":
        return f"{owner}'s {term.detail}"
    return f"{owner}:{term.op}" if term.op in _SUMMARIES else owner
