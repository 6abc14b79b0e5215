"""The conversions that only steps need: lengths of time, and text for other programs to read."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from treadle.definition.compile.compiler import BROKEN, Compiler, precomputed, sound
from treadle.definition.model import Template
from treadle.definition.read.nodes import Mistake, Node
from treadle.errors import BadValue, RunFailure
from treadle.expression.compiler import literal, text_expression
from treadle.expression.model import Context, Expression, Term
from treadle.expression.syntax.tokens import split_template
from treadle.values import dates
from treadle.values.convert import join_text, to_json, to_text
from treadle.values.numbers import exact_text
from treadle.values.types import INTERVAL, TEXT, Kind, Value, ValueType, list_of


def length_of_time(compiler: Compiler, node: Node) -> Expression:
    """Compiles an interval from `5s`, an interval, a number of seconds, or text such as `${n}s`."""
    with compiler.problems.at(node):
        given = sound(compiler.value(node, None))
        if given.type.kind not in (Kind.INTERVAL, Kind.NUMBER, Kind.TEXT) or not node.text:
            raise Mistake(
                node, "This needs a length of time, such as 5s, or a number of seconds. For a date, use `at`."
            )
        return _mapped(precomputed(given), _interval, INTERVAL)
    return BROKEN


def wire_text(compiler: Compiler, given: Expression) -> Expression:
    """Returns text with numbers, dates and yes/no as in JSON, so with every digit and in no time zone."""
    if given is BROKEN:
        return given
    as_text = compiler.convert(given, TEXT)
    return _mapped(given, _wire, TEXT) if given.type.single.kind in (Kind.NUMBER, Kind.DATE, Kind.YES_NO) else as_text


def wire_template(compiler: Compiler, node: Node) -> Template:
    with compiler.problems.at(node):
        return tuple(part if isinstance(part, str) else wire_text(compiler, part) for part in compiler.pieces(node))
    return (BROKEN,)


def wire_value(compiler: Compiler, node: Node) -> Expression:
    """Compiles one text, with its inserted values written by `wire_text`."""
    parts = [literal(part, TEXT) if isinstance(part, str) else part for part in wire_template(compiler, node)]
    return parts[0] if len(parts) == 1 else text_expression(node.text, parts, UTC)


def wire_values(compiler: Compiler, node: Node) -> Expression:
    """Compiles a value as `wire_value` does, except that a list stays a list."""
    with compiler.problems.at(node):
        if isinstance(node.content, tuple):
            return compiler.list_of([wire_value(compiler, item) for item in node.items], TEXT)
        if not is_one_expression(node):
            return wire_value(compiler, node)
        given = sound(compiler.value(node, None))
        if given.type.kind is not Kind.LIST:
            return wire_text(compiler, given)
        compiler.convert(given, TEXT)  # refuses items that have no text
        return _mapped(given, lambda items: tuple(map(_wire, items)), list_of(TEXT))
    return BROKEN


def key_text(given: Expression) -> Expression:
    """Returns text that is equal only for equal values: it has every digit, and the bounds of a list's items."""
    return _mapped(sound(given), _key, TEXT)


def is_one_expression(node: Node) -> bool:
    """Returns whether it is a lone `${…}`, which has its own type."""
    return isinstance(node.content, str) and [is_code for is_code, _ in split_template(node.content)] == [True]


def _interval(value: Value) -> timedelta | None:
    if isinstance(value, str):
        return dates.parse_duration(value)
    return value if value is None or isinstance(value, timedelta) else dates.interval(value * 1000)


def _wire(value: Value) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return dates.iso(value)
    if isinstance(value, float):
        return exact_text(value)
    if isinstance(value, int | timedelta | dict):
        return to_text(value, UTC)
    return join_text((_wire(item) or "" for item in value), ", ") or None


def _key(value: Value) -> str | None:
    data = to_json(value)
    if data is None or data == []:
        return None
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, sort_keys=True)


def _mapped(given: Expression, function: Callable[[Value], Value], type_: ValueType) -> Expression:
    if given.term.op == "literal" and given.type.single.kind is not Kind.OPTION:  # a rename must find that in a key
        return literal(function(given.term.detail), type_)

    def evaluate(context: Context) -> Value:
        try:
            return function(given.evaluate(context))
        except BadValue as error:
            raise RunFailure(f"In `{given.source}`: {error}") from None

    return Expression(given.source, Term(f"as {type_}", type_, (given.term,)), evaluate, given.reads)
