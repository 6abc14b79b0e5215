"""Builds the closure that evaluates a typed `Term`. Whatever the types and literals decide is decided here, once."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from operator import attrgetter, itemgetter
from typing import TypeAlias

from treadle.errors import BadValue, RunFailure
from treadle.expression.fields import field_reader, field_type
from treadle.expression.model import THIS, Context, Scope, Search, Term, Test
from treadle.expression.operators import spellings_for
from treadle.expression.operators.dates import UNITS, add
from treadle.expression.operators.lists import contains, contains_all, identity, position
from treadle.expression.operators.text import has_keywords, random_string
from treadle.expression.terms import literal_term
from treadle.values.arithmetic import OPERATIONS
from treadle.values.convert import MAX_TEXT, check_size, join_text, to_text
from treadle.values.dates import OUT_OF_RANGE
from treadle.values.exact import to_comparable, to_plain
from treadle.values.lists import check_length
from treadle.values.numbers import number_text
from treadle.values.types import NUMBER, TEXT, Kind, Schema, Value, ValueType

Evaluate: TypeAlias = Callable[[Context], Value]

_CONTEXT = {"current date/time": "now", "scheduled date/time": "scheduled", "current user": "user"}


class Builder:
    """Returns the closure for any term in one scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def __call__(self, term: Term) -> Evaluate:
        if folded := _fold(self, term):
            return folded
        if cheaper := _before_mapping(term, self.scope.schema):
            return self(cheaper)
        if narrower := _field_first(term):
            return self(narrower)
        return _FORMS.get(term.op, _operator)(self, term)


def constant(value: Value) -> Evaluate:
    return lambda _: value


def _name(_: Builder, term: Term) -> Evaluate:
    key = term.detail
    return lambda context: context.values[key]


def _env(_: Builder, term: Term) -> Evaluate:
    name = term.detail
    return lambda context: context.env(name) or None


def _list(build: Builder, term: Term) -> Evaluate:
    if all(item.op == "literal" for item in term.operands):  # saves 0.35 µs for three items
        return constant(tuple(item.detail for item in term.operands))
    items = [build(item) for item in term.operands]
    return lambda context: tuple([item(context) for item in items])


def _arithmetic(build: Builder, term: Term) -> Evaluate:
    if term.operands[0].type != NUMBER:
        return _time_arithmetic(build, term)
    apply, (left, right) = OPERATIONS[term.op], map(build, term.operands)
    return lambda context: apply(left(context) or 0.0, right(context) or 0.0)


def _time_arithmetic(build: Builder, term: Term) -> Evaluate:
    left, right = map(build, term.operands)
    adds = term.op == "+"
    moves = term.type == term.operands[0].type  # by an interval, which is no time if it is empty

    def calculate(context: Context) -> Value:
        first, second = left(context), right(context)
        if first is None or second is None:
            return first if moves else None
        try:
            return first + second if adds else first - second
        except OverflowError:
            raise RunFailure(OUT_OF_RANGE) from None

    return calculate


def _add_unit(build: Builder, term: Term) -> Evaluate:
    sign, unit = term.op.split()
    move, direction = partial(add, unit, build.scope.zone), 1 if sign == "+" else -1
    date, amount = map(build, term.operands)
    return lambda context: (start := date(context)) and move(start, direction * (amount(context) or 0.0))


def _operator(build: Builder, term: Term) -> Evaluate:
    operator = spellings_for(term.operands[0].type)[term.op]
    assert operator.apply is not None
    apply = partial(operator.apply, build.scope.zone) if operator.zoned else operator.apply
    call = _call(apply, *map(build, term.operands), takes_empty=operator.takes_empty)
    if operator.result == TEXT:
        return lambda context: _checked(call(context))
    if term.type.item:
        return lambda context: call(context) or ()
    return call


def _call(apply: Callable[..., Value], subject: Evaluate, *arguments: Evaluate, takes_empty: bool) -> Evaluate:
    if takes_empty:
        return lambda context: apply(subject(context), *[argument(context) for argument in arguments])
    if not arguments:  # this case and the next save 0.3 µs each over unpacking a list
        return lambda context: None if (value := subject(context)) is None else apply(value)
    if len(arguments) == 1:
        [only] = arguments
        return lambda context: None if (value := subject(context)) is None else apply(value, only(context))
    return lambda context: (
        None if (value := subject(context)) is None else apply(value, *[argument(context) for argument in arguments])
    )


def _checked(text: str | None) -> str | None:
    check_size(len(text or ""))
    return text or None


# Text made of pieces


def template(parts: Sequence[tuple[Term, Evaluate]], zone: tzinfo) -> Evaluate:
    shown = [to_text(term.detail, zone) if term.op == "literal" else "" for term, _ in parts]
    holes = [(index, _printer(term, part, zone)) for index, (term, part) in enumerate(parts) if term.op != "literal"]
    fixed = sum(map(len, shown))

    def fill(context: Context) -> str | None:
        pieces, size = shown.copy(), fixed
        for index, printer in holes:
            pieces[index] = piece = printer(context)
            if (size := size + len(piece)) > MAX_TEXT:
                check_size(size)
        return "".join(pieces) or None

    return fill


def _printer(term: Term, part: Evaluate, zone: tzinfo) -> Evaluate:
    if term.type == NUMBER:  # saves 0.16 µs
        return lambda context: "" if (number := part(context)) is None else number_text(number)
    return lambda context: to_text(part(context), zone)


# Comparisons, `and`, `or`, `if` and `:defaulting to`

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


def _is_empty(build: Builder, term: Term) -> Evaluate:
    [subject] = term.operands
    value, empty = build(subject), _emptiness(subject.type)
    return lambda context: empty(context, value(context))


def _is(build: Builder, term: Term) -> Evaluate:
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


def _ordering(build: Builder, term: Term) -> Evaluate:
    holds, (left, right) = _ORDERINGS[term.op], map(build, term.operands)

    def compare(context: Context) -> bool:
        a, b = left(context), right(context)
        return a is not None and b is not None and holds(a, b)

    return compare


def _has_part(text: str | None, part: str | None) -> bool:
    return text is part if text is None or part is None else part in text  # as in a search: empty matches only empty


def _is_in(build: Builder, term: Term) -> Evaluate:
    if term.operands[0].type.kind is Kind.YES_NO:  # an empty yes/no is no, as in a search
        return _test(lambda answer, items: answer in items or (answer is None and False in items))(build, term)
    return _test(lambda item, items: contains(items, item))(build, term)


def _test(function: Callable[[Value, Value], bool]) -> Callable[[Builder, Term], Evaluate]:
    def form(build: Builder, term: Term) -> Evaluate:
        left, right = map(build, term.operands)
        return lambda context: function(left(context), right(context))

    return form


def _opposite(build: Builder, term: Term) -> Evaluate:
    holds = build(replace(term, op=_OPPOSITES[term.op]))
    return lambda context: not holds(context)


def _and(build: Builder, term: Term) -> Evaluate:
    left, right = map(build, term.operands)
    return lambda context: bool(left(context) and right(context))


def _or(build: Builder, term: Term) -> Evaluate:
    left, right = map(build, term.operands)
    return lambda context: bool(left(context) or right(context))


def _if(build: Builder, term: Term) -> Evaluate:
    condition, first, second = map(build, term.operands)
    return lambda context: first(context) if condition(context) else second(context)


def _defaulting_to(build: Builder, term: Term) -> Evaluate:
    (subject, default), empty = map(build, term.operands), _emptiness(term.type)
    return lambda context: default(context) if empty(context, value := subject(context)) else value


# Fields, and the list operators that evaluate something for each item

_ONE_ITEM = ("first item", "last item", "random item", "item#")
_WINDOWS = ("items until#", "items from#")


def _maps_one_to_one(term: Term, schema: Schema) -> bool:
    """Returns whether a term is `list's field` for a field that is not itself a list."""
    if term.op != "field" or (item := term.operands[0].type.item) is None:
        return False
    return field_type(item, term.detail, schema).item is None


def _before_mapping(term: Term, schema: Schema) -> Term | None:
    """Rewrites `users's email:item# 3` as `users:item# 3's email`, and so on, so that not every item is read."""
    if term.op not in (*_ONE_ITEM, *_WINDOWS, "count", "is empty"):
        return None
    mapped, *arguments = term.operands
    if mapped.op in _WINDOWS:
        mapped = _before_mapping(mapped, schema) or mapped
    if not _maps_one_to_one(mapped, schema):
        return None
    [items] = mapped.operands
    inner = replace(term, operands=(items, *arguments))
    if term.op in ("count", "is empty"):
        return inner
    inner = replace(inner, type=items.type if term.op in _WINDOWS else items.type.single)
    return replace(mapped, type=term.type, operands=(inner,))


def _field(build: Builder, term: Term) -> Evaluate:
    [owner], name, schema = term.operands, term.detail, build.scope.schema
    subject, read = build(owner), field_reader(owner.type.single, name, schema)
    if not owner.type.item:
        return lambda context: read(context, subject(context))
    if _maps_one_to_one(term, schema):
        return lambda context: tuple([read(context, item) for item in subject(context)])

    def flatten(context: Context) -> tuple[Value, ...]:
        entries: list[Value] = []
        for item in subject(context):
            entries += read(context, item)
            check_length(len(entries))
        return tuple(entries)

    return flatten


@contextmanager
def _each(context: Context, items: Iterable[Value]) -> Iterator[Iterator[Value]]:
    """Iterates over the items with `this` bound to the current one, and restores the outer `this` afterwards."""
    values = context.values
    outer = {THIS: values[THIS]} if THIS in values else {}

    def bound() -> Iterator[Value]:
        for item in items:
            values[THIS] = item
            yield item

    try:
        yield bound()
    finally:
        values.pop(THIS, None)
        values.update(outer)


def _filtered(build: Builder, term: Term) -> Evaluate:
    subject, condition = map(build, term.operands)

    def filtered(context: Context) -> tuple[Value, ...]:
        with _each(context, subject(context)) as items:
            return tuple([item for item in items if condition(context)])

    return filtered


def _format_as_text(build: Builder, term: Term) -> Evaluate:
    subject, content, separator = map(build, term.operands)

    def formatted(context: Context) -> str | None:
        between = separator(context) or ""
        with _each(context, subject(context)) as items:
            return join_text((content(context) or "" for _ in items), between) or None

    return formatted


def _sorted_by(build: Builder, term: Term) -> Evaluate:
    subject, *keys = map(build, term.operands)
    passes = list(zip(keys, term.detail, strict=True))[::-1]  # each sort is stable, so the first key goes last

    def ordered(context: Context) -> tuple[Value, ...]:
        result = list(subject(context))
        for key, descending in passes:
            with _each(context, result) as items:
                keyed = [(key(context), item) for item in items]
            empty = [item for value, item in keyed if value is None]
            pairs = sorted((pair for pair in keyed if pair[0] is not None), key=itemgetter(0), reverse=descending)
            rest = [item for _, item in pairs]
            result = rest + empty if descending else empty + rest
        return tuple(result)

    return ordered


# A Python function's arguments and result, which may be more exact than their types

# Operators that return an operand, or a part of it, as it is; and those that use one up without rounding it.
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


def _field_first(term: Term) -> Term | None:
    """Returns `result's name` so that only that field is converted: a long id beside it is no obstacle."""
    if term.op != "field" or term.operands[0].type.kind is not Kind.SHAPE:
        return None
    owner = _field_first(term.operands[0]) or term.operands[0]
    if owner.op not in ("plain", "comparable"):
        return None
    return Term(owner.op, term.type, (replace(term, operands=owner.operands),), f"{owner.detail}'s {term.detail}")


def _plain(build: Builder, term: Term) -> Evaluate:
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


def _comparable(build: Builder, term: Term) -> Evaluate:
    read = build(term.operands[0])
    return lambda context: to_comparable(read(context))


# Searches. The operators that follow one are folded into it, so that the database returns only what is needed

_AGGREGATES = ("sum", "average", "min", "max")
_TAKE_NO_VALUE = (Test.EMPTY, Test.NOT_EMPTY)
_FIRST = literal_term(1.0, NUMBER)


@dataclass(frozen=True, slots=True)
class _Plan:
    """A list that one query returns."""

    search: Search
    values: tuple[Term, ...]
    windows: tuple[tuple[str, Term], ...] = ()  # `items from#` and `items until#`, in the order that they apply

    def narrowed(self, *windows: tuple[str, Term]) -> "_Plan":
        return replace(self, windows=self.windows + windows)

    def changed(self, **changes: Value) -> "_Plan":
        return replace(self, search=replace(self.search, **changes))


def _fold(build: Builder, term: Term) -> Evaluate | None:
    """Returns the closure of a term that one query can answer."""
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
        return plan.changed(pick=term.detail) if not plan.search.pick and _maps_one_to_one(term, schema) else None
    if term.op == "sorted by":  # the parser has folded `:sorted by field`; this is `'s field:sorted`
        if not plan.search.pick or plan.windows or [key.op for key in term.operands[1:]] != ["name"]:
            return None
        return plan.changed(order=((plan.search.pick, term.detail[0]),))
    return plan.narrowed((term.op, term.operands[1]))


def _window(build: Builder, plan: _Plan) -> Evaluate:
    """Returns the closure for how many rows to skip, and the most to take after them."""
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


def _query(build: Builder, plan: _Plan) -> Callable[[Context], tuple[Search, list[Value]]]:
    """Returns the closure for the search and its constraints' values."""
    search, values = plan.search, [build(value) for value in plan.values]
    if not search.ignores_empty:
        return lambda context: (search, [value(context) for value in values])

    def without_empty(context: Context) -> tuple[Search, list[Value]]:
        given = zip(search.constraints, (value(context) for value in values), strict=True)
        kept = [(each, value) for each, value in given if each[1] in _TAKE_NO_VALUE or value not in (None, ())]
        return replace(search, constraints=tuple(each for each, _ in kept)), [value for _, value in kept]

    return without_empty


def _rows(build: Builder, plan: _Plan) -> Evaluate:
    query, window = _query(build, plan), _window(build, plan)
    return lambda context: context.search(*query(context), *window(context))


def _only(build: Builder, plan: _Plan) -> Evaluate:
    rows = _rows(build, plan)
    return lambda context: found[0] if (found := rows(context)) else None


def _aggregate(build: Builder, plan: _Plan, function: str) -> Evaluate:
    query = _query(build, plan)
    return lambda context: context.aggregate(*query(context), function)


def _count(build: Builder, plan: _Plan) -> Evaluate:
    total = _aggregate(build, plan, "count")
    if not plan.windows:
        return total
    window = _window(build, plan)

    def count(context: Context) -> float:
        skip, limit = window(context)
        rest = max(total(context) - skip, 0)
        return float(rest if limit is None else min(rest, limit))

    return count


_FORMS: dict[str, Callable[[Builder, Term], Evaluate]] = {
    "literal": lambda _, term: constant(term.detail),
    "name": _name,
    "env": _env,
    "list": _list,
    "text": lambda build, term: template([(part, build(part)) for part in term.operands], build.scope.zone),
    "random string": lambda build, term: _call(random_string, *map(build, term.operands), takes_empty=True),
    **dict.fromkeys(_CONTEXT, lambda _, term: attrgetter(_CONTEXT[term.op])),
    **dict.fromkeys(OPERATIONS, _arithmetic),
    **{f"{sign} {unit}": _add_unit for sign in "+-" for unit in UNITS},
    "is": _is,
    "is empty": _is_empty,
    "is in": _is_in,
    "contains": lambda build, term: _test(contains if term.operands[0].type.item else _has_part)(build, term),
    "contains list": _test(contains_all),
    "contains keyword(s)": _test(has_keywords),
    **dict.fromkeys(_ORDERINGS, _ordering),
    **dict.fromkeys(_OPPOSITES, _opposite),
    "and": _and,
    "or": _or,
    "if": _if,
    "defaulting to": _defaulting_to,
    "plain": _plain,
    "comparable": _comparable,
    "field": _field,
    "filtered": _filtered,
    "format as text": _format_as_text,
    "sorted by": _sorted_by,
}
