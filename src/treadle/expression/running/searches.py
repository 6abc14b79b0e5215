"""Folds the operators that follow a search into it, so that the database gives only what is needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from treadle.expression.model import Context, Search, Term, Test
from treadle.expression.operators.lists import position
from treadle.expression.running.lists import maps_one_to_one
from treadle.expression.running.model import Build, Evaluate
from treadle.expression.terms import literal_term
from treadle.values.types import NUMBER, Schema, Value

_AGGREGATES = ("sum", "average", "min", "max")
_TAKE_NO_VALUE = (Test.EMPTY, Test.NOT_EMPTY)
_FIRST = literal_term(1.0, NUMBER)


@dataclass(frozen=True, slots=True)
class _Plan:
    """A list that one query gives."""

    search: Search
    values: tuple[Term, ...]
    windows: tuple[tuple[str, Term], ...] = ()  # `items from#` and `items until#`, in the order that they apply

    def narrowed(self, *windows: tuple[str, Term]) -> "_Plan":
        return replace(self, windows=self.windows + windows)

    def changed(self, **changes: Value) -> "_Plan":
        return replace(self, search=replace(self.search, **changes))


def fold(build: Build, term: Term) -> Evaluate | None:
    """The closure of a term that one query can answer."""
    schema = build.scope.schema
    if plan := _plan(term, schema):
        return _rows(build, plan)
    if not term.operands or not (plan := _plan(term.operands[0], schema)):
        return None
    match term.op:
        case "count":
            return _count(build, plan.changed(order=(), pick=None))
        case "is empty":
            rows = _rows(build, plan.changed(order=(), pick=None).narrowed(("items until#", _FIRST)))
            return lambda context: not rows(context)
        case "first item":
            return _only(build, plan.narrowed(("item#", _FIRST)))
        case "item#":
            return _only(build, plan.narrowed(("item#", term.operands[1])))
        case "last item" if not plan.windows:
            return _only(build, plan.changed(backward=True).narrowed(("item#", _FIRST)))
        case function if function in _AGGREGATES and not plan.windows:
            return _aggregate(build, plan.changed(order=()), function)
    return None


def _plan(term: Term, schema: Schema) -> _Plan | None:
    if term.op == "search":
        return _Plan(term.detail, term.operands)
    if term.op not in ("field", "items from#", "items until#", "sorted by"):
        return None
    if not (plan := _plan(term.operands[0], schema)):
        return None
    if term.op == "field":
        return plan.changed(pick=term.detail) if not plan.search.pick and maps_one_to_one(term, schema) else None
    if term.op == "sorted by":  # the parser has folded `:sorted by field`; this is `'s field:sorted`
        if not plan.search.pick or plan.windows or [key.op for key in term.operands[1:]] != ["name"]:
            return None
        return plan.changed(order=((plan.search.pick, term.detail[0]),))
    return plan.narrowed((term.op, term.operands[1]))


def _window(build: Build, plan: _Plan) -> Evaluate:
    """Returns how many rows to skip, and the most to take after them."""
    windows = [(op, build(number)) for op, number in plan.windows]

    def bounds(context: Context) -> tuple[int, int | None]:
        start, stop = 0, None
        for op, number in windows:
            place = position(number(context))
            if op != "items from#":
                stop = start + place if stop is None else min(stop, start + place)
            if op != "items until#":
                start += max(place - 1, 0)
        return start, None if stop is None else max(stop - start, 0)

    return bounds


def _query(build: Build, plan: _Plan) -> Callable[[Context], tuple[Search, list[Value]]]:
    """Returns the search and its constraints' values."""
    search, values = plan.search, [build(value) for value in plan.values]
    if not search.ignores_empty:
        return lambda context: (search, [value(context) for value in values])

    def without_empty(context: Context) -> tuple[Search, list[Value]]:
        given = zip(search.constraints, (value(context) for value in values), strict=True)
        kept = [(each, value) for each, value in given if each[1] in _TAKE_NO_VALUE or value not in (None, ())]
        return replace(search, constraints=tuple(each for each, _ in kept)), [value for _, value in kept]

    return without_empty


def _rows(build: Build, plan: _Plan) -> Evaluate:
    query, window = _query(build, plan), _window(build, plan)
    return lambda context: context.search(*query(context), *window(context))


def _only(build: Build, plan: _Plan) -> Evaluate:
    rows = _rows(build, plan)
    return lambda context: found[0] if (found := rows(context)) else None


def _aggregate(build: Build, plan: _Plan, function: str) -> Evaluate:
    query = _query(build, plan)
    return lambda context: context.aggregate(*query(context), function)


def _count(build: Build, plan: _Plan) -> Evaluate:
    total = _aggregate(build, plan, "count")
    if not plan.windows:
        return total
    window = _window(build, plan)

    def count(context: Context) -> float:
        skip, limit = window(context)
        rest = max(total(context) - skip, 0)
        return float(rest if limit is None else min(rest, limit))

    return count
