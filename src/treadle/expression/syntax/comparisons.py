"""Comparisons between two values, and a search's constraints, which share their words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treadle.expression.fields import field_types
from treadle.expression.model import ExpressionError, Search, Term, Test
from treadle.expression.terms import ORDERED, TEXTS, common, fits, mismatch, named, retyped
from treadle.values.types import TEXT, YES_NO, Kind, ValueType, list_of, thing

if TYPE_CHECKING:
    from treadle.expression.syntax.parser import Parser

ORDERINGS = ("<", "<=", ">", ">=")
SPELLINGS = {
    spelling: op
    for op, others in {
        "is": ["="],
        "is not": ["!=", "isn't"],
        **{op: [] for op in ORDERINGS},
        "is in": [],
        "is not in": ["isn't in"],
        "contains": [],
        "doesn't contain": ["does not contain"],
        "contains list": [],
        "contains keyword(s)": ["contains keywords", "contains keyword"],
        "doesn't contain keyword(s)": ["doesn't contain keywords", "doesn't contain keyword"],
    }.items()
    for spelling in (op, *others)
}
_TESTS = {test.value: test for test in Test} | {"is": Test.EQUAL}


def _take_comparison(parser: Parser) -> str | None:
    cursor, start = parser.cursor, parser.cursor.position
    if not (spelling := cursor.take(*SPELLINGS)):
        return None
    # The last word may be the start of a name: `flag is in stock`, `tags contains keyword`.
    shorter, end = spelling.rpartition(" ")[0], cursor.position
    if shorter in SPELLINGS:
        cursor.position = start
        cursor.take(shorter)
        _, size = cursor.find_name([*parser.scope.names, *parser.scope.constants])
        after = cursor.peek(size)
        ends_operand = after.kind == "end" or after.value in (*"'):,]", "and", "or", "then", "else")
        if size and (cursor.position + size > end or (cursor.position + size == end and ends_operand)):
            return SPELLINGS[shorter]
        cursor.position = end
    return SPELLINGS[spelling]


def step(parser: Parser, left: Term, start: int) -> Term | None:
    cursor, end = parser.cursor, parser.cursor.position
    if not (op := _take_comparison(parser)):
        return None
    left_source = cursor.source[cursor.tokens[start].start : cursor.tokens[end - 1].end]
    right_start, right = cursor.position, parser.arithmetic()
    if op in ("is", "is not") and Kind.EMPTY in (left.type.kind, right.type.kind):
        return Term(f"{op} empty", YES_NO, (left if right.type.kind is Kind.EMPTY else right,))
    needed = _right_type(op, left.type, left_source)
    if (shared := common(needed, right.type)) is None:
        raise mismatch(cursor.since(right_start), right.type, needed, f"`{left_source} {op}`")
    if left.type.kind is Kind.EMPTY and op in ORDERINGS:
        _right_type(op, right.type, cursor.since(right_start))
    return Term(op, YES_NO, (left, retyped(right, shared)))


def _right_type(op: str, left: ValueType, source: str) -> ValueType:
    """What the right side must be, given the left."""
    if op in ("is", "is not") or (op in ORDERINGS and left.kind in (*ORDERED, Kind.EMPTY)):
        return left
    if op in ("is in", "is not in"):
        return list_of(left)
    if left.item and op in ("contains", "doesn't contain", "contains list"):
        return left if op == "contains list" else left.item
    if left.kind in TEXTS and op not in (*ORDERINGS, "contains list"):
        return TEXT
    if op in ORDERINGS:
        takes = "numbers, dates, intervals and text" + ("; for a list, compare its `:count`" if left.item else "")
    else:
        takes = "lists" if op == "contains list" else "text" if "keyword" in op else "text and lists"
    raise ExpressionError(f"`{source}` is {named(left)}, but `{op}` works on {takes}.")


def search(parser: Parser) -> Term:
    """What follows `search for`."""
    cursor = parser.cursor
    type_name = cursor.take_name(parser.scope.schema.types, "a type")
    constraints: list[tuple[str, Test]] = []
    values: list[Term] = []
    if cursor.take("(") and not cursor.take(")"):
        with parser.nested(commas=True):
            while not values or cursor.take(",", "and"):
                field, test, value = _constraint(parser, type_name)
                constraints.append((field, test))
                values.append(value)
        if cursor.sees("or"):
            raise ExpressionError(
                "A thing must meet all of a search's constraints, so `or` has no place there. "
                "Use `field is in [a, b]`, `:merged with` another search, or `:filtered(...)`."
            )
        cursor.expect(")")
    found = Search(type_name, tuple(constraints), ignores_empty=bool(cursor.take(":ignoring empty constraints")))
    return Term("search", list_of(thing(type_name)), tuple(values), found)


def _constraint(parser: Parser, type_name: str) -> tuple[str, Test, Term]:
    cursor, fields = parser.cursor, field_types(thing(type_name), parser.scope.schema)
    field = cursor.take_name(fields, f"a field of {type_name}")
    type_, op = fields[field], _take_comparison(parser)
    if op is None and not cursor.sees("'s"):
        raise cursor.unexpected("a comparison such as `=`, `>` or `is empty`")
    if op not in _TESTS:
        raise ExpressionError(
            f"A constraint cannot use `{op or chr(39) + 's'}` on `{field}`. "
            f"Follow the search with `:filtered(this's {field} ...)`."
        )
    start, value = cursor.position, parser.arithmetic()
    if op in ("is", "is not"):
        if value.type.kind is Kind.EMPTY:
            return field, Test(f"{op} empty"), value
        if value.type.item and fits(value.type, list_of(type_)):
            op += " in"
    if type_.item and op not in ("contains", "doesn't contain"):
        raise ExpressionError(
            f"`{field}` is a list, so a constraint on it uses `contains`, `doesn't contain` or `is empty`."
        )
    return field, _TESTS[op], parser.require(value, start, _right_type(op, type_, field), f"`{field} {op}`")
