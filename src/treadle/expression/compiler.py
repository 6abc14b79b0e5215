"""Expressions from text, from values and from other expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo

from treadle.errors import BadValue, RunFailure
from treadle.expression.closures import Builder, Evaluate, constant, template
from treadle.expression.model import Context, Expression, ExpressionError, Scope, Term
from treadle.expression.operators.text import converted
from treadle.expression.syntax.parser import parse
from treadle.expression.syntax.tokens import split_template
from treadle.expression.terms import fits, free_names, literal_term, mismatch, named, printable, retyped
from treadle.values.convert import from_text, to_text
from treadle.values.nesting import TOO_DEEP, can_nest_freely, is_too_deep
from treadle.values.types import INTERVAL, TEXT, Kind, Schema, Value, ValueType, list_of


def compile_expression(text: str, scope: Scope, expected: ValueType | None = None) -> Expression:
    """Compiles a bare expression, converted to the type of its place if that has one."""
    term = parse(text, scope)
    expression = Expression(text.strip(), term, Builder(scope)(term), free_names(term))
    return expression if expected is None else convert(expression, expected, zone=scope.zone)


def compile_value(text: str, scope: Scope, expected: ValueType | None) -> Expression:
    """Compiles a literal that may hold `${...}`: alone, that keeps its type; inside text, it is inserted."""
    takes_text = expected is None or fits(TEXT, expected)
    pieces = split_template(text if takes_text else text.strip())
    if not any(is_expression for is_expression, _ in pieces):
        return _written(text, scope, expected or TEXT)
    if len(pieces) == 1:
        return replace(compile_expression(pieces[0][1], scope, expected), source=text)
    parts = [compile_expression(piece, scope) if code else _written(piece, scope, TEXT) for code, piece in pieces]
    joined = text_expression(text, parts, scope.zone)
    if expected == INTERVAL:  # ${n}s
        evaluate, zone = joined.evaluate, scope.zone
        return _made_of(
            text, "converted to interval", INTERVAL, [joined], lambda c: converted(INTERVAL, zone, evaluate(c) or "")
        )
    if expected is not None and not takes_text:
        raise ExpressionError(
            f"`{text}` is text, since it has more than one `${{...}}` alone, but this place needs {named(expected)}. "
            "Put the whole calculation inside one `${...}`."
        )
    return convert(joined, expected or TEXT)


def literal(value: Value, type: ValueType, source: str | None = None) -> Expression:
    """Returns a value as an expression. Pass `source` for a value that may be too long to write out."""
    value = type.empty if value is None or value == "" else value
    return Expression(source or to_text(value, UTC), literal_term(value, type), constant(value), frozenset())


def list_expression(items: Sequence[Expression], item_type: ValueType) -> Expression:
    items = [convert(item, item_type) for item in items]
    source, parts = f"[{', '.join(item.source for item in items)}]", [item.evaluate for item in items]
    if all(item.term.op == "literal" for item in items):
        return literal(tuple(item.term.detail for item in items), list_of(item_type), source)
    return _made_of(source, "list", list_of(item_type), items, lambda context: tuple([part(context) for part in parts]))


def record_expression(fields: Mapping[str, Expression], type: ValueType, schema: Schema) -> Expression:
    """Builds a shape from fields that already have their types. Its term's `detail` is their names."""
    source = "{" + ", ".join(f"{name}: {field.source}" for name, field in fields.items()) + "}"
    parts = [(name, field.evaluate) for name, field in fields.items()]
    may_be_deep = any(can_nest_freely(field.type, schema) for field in fields.values())

    def evaluate(context: Context) -> Value:
        value = {name: part(context) for name, part in parts}
        if may_be_deep and is_too_deep(value):
            raise RunFailure(f"The {type} cannot be made. {TOO_DEEP}")
        return value

    made = _made_of(source, "record", type, [*fields.values()], evaluate)
    return replace(made, term=replace(made.term, detail=tuple(fields)))


def convert(expression: Expression, expected: ValueType, *, zone: tzinfo = UTC) -> Expression:
    """Converts an expression to the type of its place. A date that becomes text is shown in `zone`."""
    given, source = expression.type, expression.source
    if given.kind is Kind.EMPTY:
        return replace(literal(None, expected), source=source)
    if fits(given, expected):
        return replace(expression, term=retyped(expression.term, expected))
    if expected == TEXT and printable(given):
        return text_expression(source, [expression], zone)
    if expected == list_of(TEXT) and given.item and printable(given):
        items = expression.evaluate
        return _made_of(
            source,
            "each as text",
            expected,
            [expression],
            lambda c: tuple([to_text(i, zone) or None for i in items(c)]),
        )
    raise mismatch(source, given, expected)


def _made_of(source: str, op: str, type: ValueType, parts: Sequence[Expression], evaluate: Evaluate) -> Expression:
    term = Term(op, type, tuple(part.term for part in parts))
    return Expression(source, term, evaluate, frozenset().union(*(part.reads for part in parts)))


def text_expression(source: str, parts: Sequence[Expression], zone: tzinfo) -> Expression:
    for part in parts:
        if not printable(part.type):
            raise mismatch(part.source, part.type.single, TEXT, "a text")
    return _made_of(source, "text", TEXT, parts, template([(part.term, part.evaluate) for part in parts], zone))


def _written(text: str, scope: Scope, type: ValueType) -> Expression:
    try:
        value = from_text(text, type, scope.schema, scope.zone)
    except BadValue as error:
        raise ExpressionError(_forgotten_braces(text, scope, type) or str(error)) from None
    if type.kind is Kind.THING and (problem := _forgotten_braces(text, scope, type)):  # any text could be an id
        raise ExpressionError(problem)
    return replace(literal(value, type), source=text)


def _forgotten_braces(text: str, scope: Scope, type: ValueType) -> str | None:
    try:
        if not fits(parse(text, scope).type, type):
            return None
    except ExpressionError:
        return None
    return f"`{text}` is read as a literal here, and is not {named(type)}. For the expression, write `${{{text}}}`."
