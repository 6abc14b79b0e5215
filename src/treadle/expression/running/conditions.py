"""Comparisons, `and`, `or`, `if` and `:defaulting to`."""

import operator
from collections.abc import Callable
from dataclasses import replace

from treadle.expression.model import Context, Term
from treadle.expression.operators.lists import Items, contains, contains_all, identity
from treadle.expression.operators.text import has_keywords
from treadle.expression.running.model import Build, Evaluate
from treadle.values.types import Kind, Value, ValueType

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPPOSITES = {
    "is not": "is",
    "is not empty": "is empty",
    "is not in": "is in",
    "doesn't contain": "contains",
    "doesn't contain keyword(s)": "contains keyword(s)",
}


def _emptiness(type_: ValueType) -> Callable[[Context, Value], bool]:
    if type_.kind is Kind.THING:
        name = type_.name
        return lambda context, thing: thing is None or not context.exists(name, thing)
    if type_.item:
        return lambda _, items: not items
    return lambda _, value: value is None


def _is_empty(build: Build, term: Term) -> Evaluate:
    [subject] = term.operands
    value, empty = build(subject), _emptiness(subject.type)
    return lambda context: empty(context, value(context))


def _is(build: Build, term: Term) -> Evaluate:
    left, right = map(build, term.operands)
    type_ = term.operands[1].type
    if type_.kind is Kind.YES_NO:
        return lambda context: (not left(context)) is (not right(context))
    if type_.kind in (Kind.LIST, Kind.SHAPE, Kind.MAP):
        return lambda context: identity(left(context)) == identity(right(context))
    if type_.kind is not Kind.THING:
        return lambda context: left(context) == right(context)
    empty = _emptiness(type_)

    def same_thing(context: Context) -> bool:
        first, second = left(context), right(context)
        return first == second or (empty(context, first) and empty(context, second))

    return same_thing


def _ordering(build: Build, term: Term) -> Evaluate:
    holds, (first, second) = _ORDERINGS[term.op], term.operands
    if first.op == second.op == "name":
        one, other = first.detail, second.detail
        return lambda context: (
            (a := context.values[one]) is not None and (b := context.values[other]) is not None and holds(a, b)
        )
    left, right = build(first), build(second)
    if second.op == "literal" and (bound := second.detail) is not None:
        return lambda context: (a := left(context)) is not None and holds(a, bound)

    def compare(context: Context) -> bool:
        a, b = left(context), right(context)
        return a is not None and b is not None and holds(a, b)

    return compare


def _has_part(text: str | None, part: str | None) -> bool:
    return text is part if text is None or part is None else part in text  # as in a search: empty matches only empty


def _is_in(item: Value, items: Items) -> bool:
    return contains(items, item)


def _answer_in(answer: bool | None, items: Items) -> bool:
    return answer in items or (answer is None and False in items)  # an empty yes/no is no, as in a search


def _test(function: Callable[[Value, Value], bool]) -> Callable[[Build, Term], Evaluate]:
    def form(build: Build, term: Term) -> Evaluate:
        left, right = map(build, term.operands)
        return lambda context: function(left(context), right(context))

    return form


def _opposite(build: Build, term: Term) -> Evaluate:
    holds = build(replace(term, op=_OPPOSITES[term.op]))
    return lambda context: not holds(context)


def _and(build: Build, term: Term) -> Evaluate:
    left, right = map(build, term.operands)
    return lambda context: bool(left(context) and right(context))


def _or(build: Build, term: Term) -> Evaluate:
    left, right = map(build, term.operands)
    return lambda context: bool(left(context) or right(context))


def _if(build: Build, term: Term) -> Evaluate:
    condition, first, second = map(build, term.operands)
    return lambda context: first(context) if condition(context) else second(context)


def _defaulting_to(build: Build, term: Term) -> Evaluate:
    (subject, default), empty = map(build, term.operands), _emptiness(term.type)
    return lambda context: default(context) if empty(context, value := subject(context)) else value


FORMS: dict[str, Callable[[Build, Term], Evaluate]] = {
    "is": _is,
    "is empty": _is_empty,
    "is in": lambda build, term: _test(_answer_in if term.operands[0].type.kind is Kind.YES_NO else _is_in)(
        build, term
    ),
    "contains": lambda build, term: _test(contains if term.operands[0].type.item else _has_part)(build, term),
    "contains list": _test(contains_all),
    "contains keyword(s)": _test(has_keywords),
    **dict.fromkeys(_ORDERINGS, _ordering),
    **dict.fromkeys(_OPPOSITES, _opposite),
    "and": _and,
    "or": _or,
    "if": _if,
    "defaulting to": _defaulting_to,
}
