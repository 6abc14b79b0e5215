"""What a chain starts with: a name, a literal, a search and so on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from treadle.errors import BadValue, suggest
from treadle.expression.fields import field_types
from treadle.expression.model import THIS, ExpressionError, Term
from treadle.expression.operators.text import RANDOM_STRING
from treadle.expression.syntax import chains, comparisons
from treadle.expression.syntax.tokens import words
from treadle.expression.terms import common, literal_term, named, retyped
from treadle.values.convert import from_text
from treadle.values.types import DATE, EMPTY, NUMBER, TEXT, USER, YES_NO, Kind, ValueType, list_of, thing

if TYPE_CHECKING:
    from treadle.expression.syntax.parser import Parser

_FIXED = {
    "yes": literal_term(True, YES_NO),
    "no": literal_term(False, YES_NO),
    "true": literal_term(True, YES_NO),
    "false": literal_term(False, YES_NO),
    "empty": literal_term(None, EMPTY),
    "current date/time": Term("current date/time", DATE),
    "scheduled date/time": Term("scheduled date/time", DATE),
    "current user": Term("current user", thing(USER)),
}
_TRIGGER = "It is known only in a workflow that has a `trigger`."
# Names that only some places have, and what to say in the others.
_PLACED = {
    THIS: "It is the item in a step with `for_each`, the thing in a `change` step's `set`, `add` and `remove`, "
    "and each item inside `:filtered(...)`, `:sorted by(...)` and `:format as text(...)`.",
    "job": "It is known only in the `with` of a `then`, as `job's done` and `job's failed`.",
    "thing now": _TRIGGER,
    "thing before": _TRIGGER,
}


def source(parser: Parser) -> Term:
    cursor, scope, token = parser.cursor, parser.scope, parser.cursor.next
    if token.kind == "text":
        return _literal(parser, cursor.advance().value, TEXT)
    if token.kind == "symbol" and token.value in _OPENERS:
        return _OPENERS[cursor.advance().value](parser)
    if cursor.sees("date") and cursor.peek(1).kind == "text":
        cursor.advance()
        return _literal(parser, cursor.advance().value, DATE)

    name, size = cursor.find_name([*scope.names, *scope.constants])
    if token.kind == "number" and size <= 1:
        return _literal(parser, cursor.advance().value, NUMBER)
    options, options_size = cursor.find_name(scope.schema.options)
    if options and options_size >= size and cursor.peek(options_size).value == ".":
        cursor.position += options_size + 1
        option = cursor.take_name(scope.schema.options[options].options, f"an option of {options}")
        return literal_term(option, ValueType(Kind.OPTION, options))
    if cursor.sees("all") and (term := _all_options(parser, size)):
        return term
    # An app's own name wins over a phrase of the language that is no longer.
    if (phrase := cursor.longest([*_FIXED, *_PHRASES, *_PLACED])) and len(words(phrase)) > size:
        cursor.take(phrase)
        if phrase == THIS:
            _refuse_type_after_this(parser)
        if phrase in _PLACED:
            return _placed(parser, phrase, _PLACED[phrase])
        return _FIXED[phrase] if phrase in _FIXED else _PHRASES[phrase](parser)
    if name is None:
        raise _unknown(parser)
    cursor.position += size
    if name == THIS:
        _refuse_type_after_this(parser)
    return _named(parser, name)


def _refuse_type_after_this(parser: Parser) -> None:
    """Bubble writes `This Task's rank`."""
    cursor = parser.cursor
    name, size = cursor.find_name(parser.scope.schema.types)
    if name is None or THIS not in parser.scope.names or cursor.peek(size).value not in ("'", ")", ""):
        return
    cursor.position += size
    field = f"'s {cursor.unknown_name()}" if cursor.take("'s") else ""
    raise ExpressionError(f"`this` takes no type's name after it. For `This {name}{field}`, write `this{field}`.")


def _named(parser: Parser, name: str) -> Term:
    if binding := parser.scope.names.get(name):
        term = Term("name", binding.type, detail=binding.key)
        return Term("plain", term.type, (term,), name) if binding.from_python else term
    constant = parser.scope.constants[name]
    return literal_term(constant.value, constant.type)


def _placed(parser: Parser, name: str, where: str) -> Term:
    if name not in parser.scope.names:
        raise ExpressionError(f"There is no `{name}` here. {where}")
    return _named(parser, name)


def _unknown(parser: Parser) -> ExpressionError:
    cursor, scope = parser.cursor, parser.scope
    if not (written := cursor.unknown_name()):
        return cursor.unexpected("a value")
    sets = [name for name, options in scope.schema.options.items() if written in options.options]
    if THIS in scope.names and written in field_types(scope.names[THIS].type, scope.schema):
        fix = f"Did you mean `this's {written}`?"
    elif sets:
        fix = f"Did you mean `{sets[0]}.{written}`?"
    elif written in scope.schema.types:
        fix = f"Did you mean `search for {written}`?"
    elif written in scope.schema.options:
        fix = f"Write `{written}.` and an option, or `All {written}`."
    elif cursor.sees("not"):
        fix = "To turn a condition around, write `(...) is no`."
    else:
        fix = suggest(written, [*scope.names, *scope.constants, *_FIXED, *_SUGGESTED, *scope.schema.options])
        if not fix.startswith("Did"):
            names = [*scope.names, *scope.constants]
            fix = f"{suggest(written, names) if names else ''} Text goes in double quotes.".lstrip()
    return ExpressionError(f"Nothing here is named `{written}`. {fix}")


def _literal(parser: Parser, text: str, type_: ValueType) -> Term:
    try:
        return literal_term(from_text(text, type_, parser.scope.schema, parser.scope.zone), type_)
    except BadValue as error:
        raise ExpressionError(str(error)) from None


def _all_options(parser: Parser, longest_name: int) -> Term | None:
    cursor, sets = parser.cursor, parser.scope.schema.options
    cursor.advance()
    name, size = cursor.find_name(sets)
    if name is None or size < longest_name:
        cursor.position -= 1
        return None
    cursor.position += size
    return literal_term(tuple(sets[name].options), list_of(ValueType(Kind.OPTION, name)))


def _group(parser: Parser) -> Term:
    with parser.nested(commas=False):
        term = parser.expression()
    parser.cursor.expect(")")
    return term


def _list(parser: Parser) -> Term:
    cursor, item_type = parser.cursor, EMPTY
    items: list[Term] = []
    with parser.nested(commas=True):
        while not cursor.sees("]") and (not items or cursor.take(",")):
            start, item = cursor.position, parser.expression()
            item_type = common(item_type, item.type) or item_type
            items.append(item)
            parser.require(item, start, item_type, "this list")
    cursor.expect("]")
    return Term("list", list_of(item_type), tuple(retyped(item, item_type) for item in items))


def _negative(parser: Parser) -> Term:
    cursor = parser.cursor
    if cursor.next.kind == "number":
        return _literal(parser, "-" + cursor.advance().value, NUMBER)
    start = cursor.position
    with parser.nested():
        return Term("-", NUMBER, (literal_term(0.0, NUMBER), parser.require(parser.chain(), start, NUMBER, "`-`")))


def _if(parser: Parser) -> Term:
    cursor, start = parser.cursor, parser.cursor.position
    with parser.nested():
        condition = parser.require(parser.expression(), start, YES_NO, "`if`")
        cursor.expect("then")
        first = parser.expression()
        cursor.expect("else")
        second = parser.expression()
    if (shared := common(first.type, second.type)) is None:
        raise ExpressionError(
            f"`{cursor.since(start - 1)}` gives {named(first.type)} or {named(second.type)}. "
            "Make both branches the same type."
        )
    return Term("if", shared, (condition, retyped(first, shared), retyped(second, shared)))


def _env(parser: Parser) -> Term:
    if not parser.scope.allow_env:
        raise ExpressionError(
            "`env` cannot be read here, where a secret would be stored with the data or the run's history. "
            "Use it in `services`, `settings.email`, or an `email` or `http` step. "
            "For a value that is not secret, use a constant."
        )
    if parser.cursor.next.kind not in ("word", "name") or not parser.cursor.next.value:
        raise parser.cursor.unexpected("the name of an environment variable")
    return Term("env", TEXT, detail=parser.cursor.advance().value)


def _random_string(parser: Parser) -> Term:
    return Term(RANDOM_STRING.name, TEXT, chains.arguments(parser, RANDOM_STRING, TEXT, parser.cursor.position - 2))


def _result_of_step(parser: Parser) -> Term:
    if parser.cursor.next.kind != "number":
        raise parser.cursor.unexpected("a step's number")
    where = "A step can read only the steps before it, counted from 1, and only those that give a result."
    return _placed(parser, f"result of step {parser.cursor.advance().value}", where)


_OPENERS: dict[str, Callable[[Parser], Term]] = {"(": _group, "[": _list, "-": _negative}
_PHRASES: dict[str, Callable[[Parser], Term]] = {
    "if": _if,
    "env": _env,
    "search for": comparisons.search,
    "do a search for": comparisons.search,
    "random string": _random_string,
    "result of step": _result_of_step,
}
_SUGGESTED = ("search for", "random string")
