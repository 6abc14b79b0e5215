"""Chooses how each term runs, and builds the simple ones."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

from treadle.errors import RunFailure
from treadle.expression.model import Context, Scope, Term
from treadle.expression.operators import spellings_for
from treadle.expression.operators.dates import UNITS, add
from treadle.expression.operators.text import random_string
from treadle.expression.running import conditions, exact, lists, searches, texts
from treadle.expression.running.model import Build, Evaluate
from treadle.values.arithmetic import OPERATIONS
from treadle.values.convert import MAX_TEXT, check_size
from treadle.values.dates import OUT_OF_RANGE
from treadle.values.types import NUMBER, TEXT, Value

_CONTEXT = {"current date/time": "now", "scheduled date/time": "scheduled", "current user": "user"}


class Builder:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def __call__(self, term: Term) -> Evaluate:
        if folded := searches.fold(self, term):
            return folded
        if cheaper := lists.before_mapping(term, self.scope.schema):
            return self(cheaper)
        if narrower := exact.field_first(term):
            return self(narrower)
        return _FORMS.get(term.op, _operator)(self, term)


def constant(value: Value) -> Evaluate:
    return lambda _: value


def _name(_: Build, term: Term) -> Evaluate:
    key = term.detail
    return lambda context: context.values[key]


def _env(_: Build, term: Term) -> Evaluate:
    name = term.detail
    return lambda context: context.env(name) or None


def _list(build: Build, term: Term) -> Evaluate:
    if all(item.op == "literal" for item in term.operands):
        return constant(tuple(item.detail for item in term.operands))
    items = [build(item) for item in term.operands]
    return lambda context: tuple([item(context) for item in items])


def _random_string(build: Build, term: Term) -> Evaluate:
    arguments = [build(argument) for argument in term.operands]
    return lambda context: random_string(*[argument(context) for argument in arguments])


def _arithmetic(build: Build, term: Term) -> Evaluate:
    first, second = term.operands
    if first.type != NUMBER:
        return _time_arithmetic(build, term)
    apply = OPERATIONS[term.op]
    if first.op == "name" and second.op == "literal":  # a loop's counter
        key, step = first.detail, second.detail or 0.0
        return lambda context: apply(context.values[key] or 0.0, step)
    left, right = build(first), build(second)
    return lambda context: apply(left(context) or 0.0, right(context) or 0.0)


def _time_arithmetic(build: Build, term: Term) -> Evaluate:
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


def _add_unit(build: Build, term: Term) -> Evaluate:
    sign, unit = term.op.split()
    move, direction = partial(add, unit, build.scope.zone), 1 if sign == "+" else -1
    date, amount = map(build, term.operands)
    return lambda context: (start := date(context)) and move(start, direction * (amount(context) or 0.0))


def _operator(build: Build, term: Term) -> Evaluate:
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
    if not arguments:
        return lambda context: None if (value := subject(context)) is None else apply(value)
    if len(arguments) == 1:
        [only] = arguments
        return lambda context: None if (value := subject(context)) is None else apply(value, only(context))
    return lambda context: (
        None if (value := subject(context)) is None else apply(value, *[argument(context) for argument in arguments])
    )


def _checked(text: str | None) -> str | None:
    if text and len(text) > MAX_TEXT:
        check_size(len(text))
    return text or None


_FORMS: dict[str, Callable[[Build, Term], Evaluate]] = {
    "literal": lambda _, term: constant(term.detail),
    "name": _name,
    "env": _env,
    "list": _list,
    "text": lambda build, term: texts.template([(part, build(part)) for part in term.operands], build.scope.zone),
    "random string": _random_string,
    **dict.fromkeys(_CONTEXT, lambda _, term: attrgetter(_CONTEXT[term.op])),
    **dict.fromkeys(OPERATIONS, _arithmetic),
    **{f"{sign} {unit}": _add_unit for sign in "+-" for unit in UNITS},
    **conditions.FORMS,
    **exact.FORMS,
    **lists.FORMS,
}
