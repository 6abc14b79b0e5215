"""The levels of an expression, loosest first: `and`/`or`, comparison, arithmetic, and a chain of `:op` and `'s`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from treadle.expression.model import THIS, Binding, ExpressionError, Scope, Term
from treadle.expression.operators.dates import UNITS
from treadle.expression.syntax import chains, comparisons, sources
from treadle.expression.syntax.tokens import Cursor
from treadle.expression.terms import TEXTS, fits, height, mismatch, named, retyped
from treadle.values.types import DATE, INTERVAL, NUMBER, YES_NO, ValueType

MAX_SOURCE = 10_000  # characters
MAX_NESTING = 30  # brackets, arguments and `if`s inside each other
MAX_HEIGHT = 100  # operators applied one to another's result

_ARITHMETIC = {
    "+": "+",
    "-": "-",
    "*": "*",
    "/": "/",
    "^": "^",
    "modulo": "modulo",
    "%": "modulo",
    "<-modulo->": "modulo",
}
_FAMILY = {"+": "+", "-": "+", "*": "*", "/": "*", "modulo": "*", "^": "^", "and": "and", "or": "or"}
_RESULTS = {
    **{(NUMBER, op, NUMBER): NUMBER for op in _ARITHMETIC.values()},
    **{(left, op, INTERVAL): left for op in "+-" for left in (DATE, INTERVAL)},
    (DATE, "-", DATE): INTERVAL,
}
_UNIT_FORMS = {
    form.format(word): unit for unit in UNITS for word in (unit, unit[:-1]) for form in ("{}:", "({}):", "{}(")
}

# Takes the term so far and where it starts. Gives the longer term, or None where nothing of its level comes next.
Step = Callable[[Term, int], Term | None]


def parse(source: str, scope: Scope) -> Term:
    if len(source) > MAX_SOURCE:
        raise ExpressionError(f"An expression has at most {MAX_SOURCE:,} characters. Name its parts with `let` steps.")
    parser = Parser(Cursor(source), scope)
    term = parser.expression()
    if parser.cursor.next.kind != "end":
        raise parser.cursor.unexpected("an operator or the end")
    if height(term) > MAX_HEIGHT:
        raise ExpressionError(f"An expression chains at most {MAX_HEIGHT} operators. Name its parts with `let` steps.")
    return term


class Parser:
    def __init__(self, cursor: Cursor, scope: Scope) -> None:
        self.cursor, self.scope = cursor, scope
        self.depth = 0
        self.in_commas = False  # whether a comma here would end an item, an argument or a constraint
        self.probing = False  # whether this is a trial of a longer reading, which starts no trials of its own

    @contextmanager
    def nested(self, *, commas: bool | None = None, this: ValueType | None = None) -> Iterator[None]:
        if self.depth >= MAX_NESTING:
            raise ExpressionError(f"An expression nests at most {MAX_NESTING} deep. Name its parts with `let` steps.")
        outer = self.depth, self.in_commas, self.scope
        self.depth += 1
        if commas is not None:
            self.in_commas = commas
        if this is not None:
            self.scope = replace(self.scope, names={**self.scope.names, THIS: Binding(THIS, this)})
        try:
            yield
        finally:
            self.depth, self.in_commas, self.scope = outer

    def require(self, term: Term, start: int, needed: ValueType, place: str) -> Term:
        if not fits(term.type, needed):
            raise mismatch(self.cursor.since(start), term.type, needed, place)
        return retyped(term, needed)

    def expression(self) -> Term:
        return self._unmixed(self.comparison, self.logic_step, {"and": "and", "or": "or"})

    def comparison(self) -> Term:
        start, term = self.cursor.position, self.arithmetic()
        while longer := self.comparison_step(term, start):
            term = longer
        return term

    def arithmetic(self) -> Term:
        return self._unmixed(self.chain, self.arithmetic_step, _ARITHMETIC)

    def chain(self) -> Term:
        start = self.cursor.position
        return self._rest_of_chain(self.source(), start)

    def source(self) -> Term:
        return sources.source(self)

    def logic_step(self, left: Term, start: int) -> Term | None:
        if not (op := self.cursor.longest(("and", "or"))):
            return None
        left = self.require(left, start, YES_NO, f"`{op}`")
        self.cursor.advance()
        right_start = self.cursor.position
        return Term(op, YES_NO, (left, self.require(self.comparison(), right_start, YES_NO, f"`{op}`")))

    def comparison_step(self, left: Term, start: int) -> Term | None:
        return comparisons.step(self, left, start)

    def arithmetic_step(self, left: Term, start: int) -> Term | None:
        cursor = self.cursor
        if not (written := cursor.take(*_ARITHMETIC)):
            return None
        op = _ARITHMETIC[written]
        if left.type == DATE and op in "+-" and (form := cursor.take(*_UNIT_FORMS)):
            cursor.position -= form.endswith("(")  # the parenthesis is the argument's
            amount = chains.argument(self, NUMBER, f"`{op} {_UNIT_FORMS[form]}:`", start)
            return self._rest_of_chain(Term(f"{op} {_UNIT_FORMS[form]}", DATE, (left, amount)), start)
        right = self.chain()
        for (left_type, known, right_type), result in _RESULTS.items():
            if known == op and fits(left.type, left_type) and fits(right.type, right_type):
                return Term(op, result, (retyped(left, left_type), retyped(right, right_type)))
        if left.type == DATE:
            fix = "Name a unit, as in `+ days:1`."
        elif left.type.kind in TEXTS or right.type.kind in TEXTS:
            fix = "Join texts with `:append`, or read one with `:converted to number`."
        else:
            fix = "It works on two numbers."
        raise ExpressionError(
            f"In `{cursor.since(start)}`, `{written}` cannot take {named(left.type)} and {named(right.type)}. {fix}"
        )

    def chain_step(self, subject: Term, start: int) -> Term | None:
        return chains.step(self, subject, start)

    def _rest_of_chain(self, term: Term, start: int) -> Term:
        while longer := self.chain_step(term, start):
            term = longer
        return term

    def _unmixed(self, operand: Callable[[], Term], step: Step, spellings: dict[str, str]) -> Term:
        """Operands joined by operators of one family. Bubble and Python would group two families differently."""
        cursor, start = self.cursor, self.cursor.position
        term, family, middle = operand(), None, start
        while written := cursor.longest(spellings):
            if family not in (None, _FAMILY[spellings[written]]) or family == "^":
                raise self._mixed(operand, written, start, middle)
            family, position = _FAMILY[spellings[written]], cursor.position
            cursor.take(written)
            middle, cursor.position = cursor.position, position
            term = step(term, start) or term
        return term

    def _mixed(self, operand: Callable[[], Term], written: str, start: int, middle: int) -> ExpressionError:
        cursor = self.cursor
        left, second = cursor.since(start), cursor.since(middle)
        cursor.take(written)
        right_start = cursor.position
        operand()
        right = f"{written} {cursor.since(right_start)}"
        return ExpressionError(
            f"`{cursor.since(start)}` can be read in two ways. Add parentheses: "
            f"`({left}) {right}`, as Bubble reads it, or `{left.removesuffix(second)}({second} {right})`."
        )
