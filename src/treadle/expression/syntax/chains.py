"""The links of a chain, `'s field` and `:operator`, and the rule for where an argument ends."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from treadle.errors import RunFailure, suggest
from treadle.expression.fields import field_type, field_types
from treadle.expression.model import THIS, ExpressionError, Term
from treadle.expression.operators import OPERATORS, spellings_for
from treadle.expression.operators.formats import PARSED_AS_JSON
from treadle.expression.operators.model import LIST, Operator, Parameter, resolve
from treadle.expression.syntax.comparisons import SPELLINGS
from treadle.expression.syntax.tokens import words
from treadle.expression.terms import ORDERED, as_text, fits, free_names, named, printable, retyped
from treadle.values.types import YES_NO, Kind, ValueType, list_of

if TYPE_CHECKING:
    from treadle.expression.syntax.parser import Parser

_SORTABLE = (*ORDERED, Kind.YES_NO, Kind.OPTION)
_EVERY_SPELLING = {spelling for operator in OPERATORS for spelling in operator.spellings}


def step(parser: Parser, subject: Term, start: int) -> Term | None:
    cursor = parser.cursor
    if not cursor.longest(("'s", ":")):
        return None
    written = cursor.since(start)
    if cursor.take("'s") or (subject.type.item and cursor.take(":each item's")):
        return _field(parser, subject, written)
    cursor.advance()
    operators = spellings_for(subject.type)
    if (spelling := cursor.longest(_EVERY_SPELLING)) not in operators:
        raise _unknown_operator(parser, subject.type, written)
    cursor.take(spelling)
    operator = operators[spelling]
    if operator is PARSED_AS_JSON and not parser.scope.allow_env:
        raise ExpressionError(
            "`:parsed as JSON` is for the `json` of an `http` step. Keep the value as text until then."
        )
    if operator.name in ("sorted", "sorted by"):
        return _sorted(parser, subject, by=operator.name == "sorted by")
    operands = (subject, *arguments(parser, operator, subject.type, start))
    if operator.name == "converted to text":
        return as_text(subject)
    return Term(operator.name, resolve(operator.result, subject.type), operands)


def _unknown_operator(parser: Parser, subject: ValueType, source: str) -> ExpressionError:
    cursor, known = parser.cursor, spellings_for(subject)
    if not (written := cursor.unknown_name()):
        return cursor.unexpected("an operator")
    if comparison := cursor.longest(SPELLINGS):
        return ExpressionError(f"`{comparison}` is written without a colon: `{source} {comparison} ...`.")
    kin = sorted({operator.name for operator in known.values() if cursor.sees(words(operator.name)[0])})
    fix = "Choose from " + ", ".join(f"`{name}`" for name in kin) + "." if len(kin) > 1 else suggest(written, known)
    if written in field_types(subject.single, parser.scope.schema):
        fix = f"For the field, write `{source}'s {written}`."
    elif other := cursor.longest(_EVERY_SPELLING):
        takers = " or ".join(_subject_name(operator) for operator in OPERATORS if other in operator.spellings)
        fix = f"It takes {takers}. To apply it to the result of a calculation, put that in parentheses."
        written = other
    return ExpressionError(f"`{source}` is {named(subject)}, which has no operator `:{written}`. {fix}")


def _subject_name(operator: Operator) -> str:
    if operator.subject.single.kind is not Kind.EMPTY:
        return named(operator.subject)
    return "a list" if operator.subject == LIST else "values that can be shown as text"


def _field(parser: Parser, owner: Term, source: str) -> Term:
    cursor, single = parser.cursor, owner.type.single
    if single.kind is Kind.MAP:
        name = _map_key(parser)
    elif fields := field_types(single, parser.scope.schema):
        name = cursor.take_name(fields, f"a field of {single}")
    else:
        raise ExpressionError(f"`{source}` is {named(owner.type)}, which has no fields. An operator follows a colon.")
    type_ = field_type(single, name, parser.scope.schema)
    return Term("field", list_of(type_.single) if owner.type.item else type_, (owner,), name)


def _map_key(parser: Parser) -> str:
    cursor = parser.cursor
    if cursor.next.kind not in ("word", "name", "text"):
        raise cursor.unexpected("a name")
    key = cursor.advance().value
    while cursor.sees("-") and cursor.peek(1).kind in ("word", "number"):  # content-type
        key += cursor.advance().value + cursor.advance().value
    return key.lower()


def arguments(parser: Parser, operator: Operator, subject: ValueType, start: int) -> tuple[Term, ...]:
    cursor, parameters, place = parser.cursor, operator.parameters, f"`{operator.name}`"
    required = [parameter for parameter in parameters if not parameter.optional]
    given: list[Term] = []
    if required and not parameters[0].per_item:
        cursor.take(":")
    if len(required) == 1 and not required[0].per_item and (len(parameters) == 1 or not cursor.sees("(")):
        given.append(argument(parser, resolve(required[0].type, subject), place, start, prints=required[0].prints))
    elif cursor.take("("):
        for parameter in parameters:
            if cursor.sees(")") or (given and not cursor.take(",")):
                break
            given.append(_listed_argument(parser, parameter, subject, place))
        if len(given) < len(required) or cursor.sees(","):
            raise _usage(operator)
        cursor.expect(")")
    elif required:
        raise _usage(operator)
    for parameter, term in zip(parameters, given, strict=False):
        if parameter.check and term.op == "literal":
            try:
                parameter.check(term.detail)
            except RunFailure as error:
                raise ExpressionError(str(error)) from None
    return tuple(given)


def _usage(operator: Operator) -> ExpressionError:
    names = ", ".join(f"optional {each.name}" if each.optional else each.name for each in operator.parameters)
    takes = f"is written `{operator.name}({names})`" if names else "takes no arguments"
    return ExpressionError(f"`{operator.name}` {takes}.")


def _listed_argument(parser: Parser, parameter: Parameter, subject: ValueType, place: str) -> Term:
    start = parser.cursor.position
    with parser.nested(commas=True, this=subject.item if parameter.per_item else None):
        term = parser.expression()
    if parameter.prints and printable(term.type):
        return as_text(term)
    term = parser.require(term, start, resolve(parameter.type, subject), place)
    if parameter.per_item and parameter.type == YES_NO and THIS not in free_names(term):
        raise ExpressionError(
            f"`{parser.cursor.since(start)}` is the same for every item, since it never mentions `this`. "
            "Name an item's field as in `:filtered(this's rank > 3)`."
        )
    return term


def argument(parser: Parser, needed: ValueType, place: str, chain_start: int, *, prints: bool = False) -> Term:
    """One argument, which ends at the first point where it has the needed type."""
    cursor, start = parser.cursor, parser.cursor.position
    closed = cursor.sees("(")
    with parser.nested():
        term = parser.source()
        if closed and prints and printable(term.type):
            term = as_text(term)
        while not fits(term.type, needed) and (longer := parser.chain_step(term, start)):
            term, closed = longer, False
        if prints and printable(term.type):
            term = as_text(term)
        parser.require(term, start, needed, place)
        if not closed and not parser.probing:
            _refuse_longer_reading(parser, term, needed, start, chain_start)
    return retyped(term, needed)


def _refuse_longer_reading(parser: Parser, term: Term, needed: ValueType, start: int, chain_start: int) -> None:
    cursor, end = parser.cursor, parser.cursor.position
    short, whole = cursor.since(start), cursor.since(chain_start)
    if not _fits_again(parser, term, needed, start):
        cursor.position = end
        return
    head, long = whole.removesuffix(short), cursor.since(start)
    raise ExpressionError(
        f"`{cursor.since(chain_start)}` can be read in two ways. Add parentheses: "
        f"`{head}({long})`, or `{head}({short}){long.removeprefix(short)}`."
    )


def _fits_again(parser: Parser, term: Term, needed: ValueType, start: int) -> bool:
    """Reads on, for as long as that is well typed, until the argument has the needed type once more."""
    steps = [parser.chain_step, parser.arithmetic_step]
    if needed == YES_NO:
        steps += [parser.comparison_step, parser.logic_step]
    parser.probing = True
    try:
        for extend in steps:
            while longer := extend(term, start):
                if fits(longer.type, needed):
                    return True
                term = longer
    except ExpressionError:
        pass
    finally:
        parser.probing = False
    return False


def _sorted(parser: Parser, items: Term, *, by: bool) -> Term:
    cursor, this = parser.cursor, Term("name", items.type.single, detail=THIS)
    enclosed = cursor.take("(")
    keys: list[Term] = []
    descending: list[bool] = []
    commas = (",", "then by") if enclosed or not parser.in_commas else ("then by",)
    while not keys or (by and cursor.take(*commas)):
        if not by:
            key = this
        elif enclosed and not cursor.find_name(field_types(this.type, parser.scope.schema))[0] and not _bare(parser):
            with parser.nested(commas=True, this=this.type):
                key = parser.expression()
        else:
            key = _field(parser, this, THIS)
        if key.type.kind not in _SORTABLE:
            raise ExpressionError(
                f"A list cannot be sorted by {named(key.type)}. Sort by a text, number, date, yes/no or option, "
                "as in `:sorted by name` or `:sorted by(this's project's name)`."
            )
        keys.append(key)
        descending.append(cursor.take("ascending", "descending") == "descending")
    if enclosed:
        cursor.expect(")")
    if items.op == "search" and all(key.op == "field" and key.operands == (this,) for key in keys):
        order = tuple((key.detail, flag) for key, flag in zip(keys, descending, strict=True))
        return replace(items, detail=replace(items.detail, order=order + items.detail.order))
    return Term("sorted by", items.type, (items, *keys), tuple(descending))


def _bare(parser: Parser) -> bool:
    """Whether a sort key starts with a word that can only be meant as a field."""
    return parser.cursor.next.kind in ("word", "name") and not parser.cursor.longest((THIS, "if"))
