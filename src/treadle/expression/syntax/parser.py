"""Parses an expression into a typed `Term`.

The levels, loosest first, are `and`/`or`, comparison, arithmetic, and a chain of `:operator` and `'s field`.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace

from treadle.errors import BadValue, RunFailure, suggest
from treadle.expression.fields import field_type, field_types
from treadle.expression.model import THIS, Binding, ExpressionError, Scope, Search, Term, Test
from treadle.expression.operators import OPERATORS, spellings_for
from treadle.expression.operators.dates import UNITS
from treadle.expression.operators.formats import PARSED_AS_JSON
from treadle.expression.operators.model import LIST, Operator, Parameter, resolve
from treadle.expression.operators.text import RANDOM_STRING
from treadle.expression.syntax.tokens import Cursor, EndsTooSoon, words
from treadle.expression.terms import (
    ORDERED,
    TEXTS,
    as_text,
    common,
    fits,
    free_names,
    height,
    literal_term,
    mismatch,
    named,
    printable,
    retyped,
)
from treadle.values.arithmetic import OPERATIONS
from treadle.values.convert import from_text
from treadle.values.types import DATE, EMPTY, INTERVAL, NUMBER, TEXT, USER, YES_NO, Kind, ValueType, list_of, thing

MAX_SOURCE = 10_000  # characters
MAX_NESTING = 30  # brackets, arguments and `if`s inside each other
MAX_HEIGHT = 100  # operators applied one to another's result

ARITHMETIC = {op: op for op in OPERATIONS} | {"%": "modulo", "<-modulo->": "modulo"}  # by spelling
_FAMILY = {"+": "+", "-": "+", "*": "*", "/": "*", "modulo": "*", "^": "^", "and": "and", "or": "or"}
_RESULTS = {
    **{(NUMBER, op, NUMBER): NUMBER for op in OPERATIONS},
    **{(left, op, INTERVAL): left for op in "+-" for left in (DATE, INTERVAL)},
    (DATE, "-", DATE): INTERVAL,
}
_UNIT_FORMS = {
    form.format(word): unit for unit in UNITS for word in (unit, unit[:-1]) for form in ("{}:", "({}):", "{}(")
}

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
_OF_A_LIST = ("contains", "doesn't contain")  # what a constraint on a list field can use

SORTABLE = (*ORDERED, Kind.YES_NO, Kind.OPTION)
_EVERY_SPELLING = {spelling for operator in OPERATORS for spelling in operator.spellings}

FIXED = {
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
PLACED = {
    THIS: "It is the item in a step with `for_each`, the thing in a `change` step's `set`, `add` and `remove`, "
    "and each item inside `:filtered(...)`, `:sorted by(...)` and `:format as text(...)`.",
    "job": "It is known only in the `with` of a `then`, as `job's done`, `job's failed` and `job's results`.",
    "thing now": _TRIGGER,
    "thing before": _TRIGGER,
}
_SUGGESTED = ("search for", "random string")

# Takes the term so far and where it starts. Returns the longer term, or None where nothing of its level comes next.
Step = Callable[[Term, int], Term | None]


class Ambiguous(ExpressionError):
    """An expression that can be read in two ways."""


def parse(source: str, scope: Scope) -> Term:
    check_size(source)
    return Parser(Cursor(source), scope).whole()


def check_size(source: str) -> None:
    if len(source) > MAX_SOURCE:
        raise ExpressionError(f"An expression has at most {MAX_SOURCE:,} characters. Name its parts with `let` steps.")


class Parser:
    """Parses by recursive descent, and checks types as it goes."""

    def __init__(self, cursor: Cursor, scope: Scope) -> None:
        self.cursor, self.scope = cursor, scope
        self.depth = 0
        self.in_commas = False  # whether a comma here would end an item, an argument or a constraint
        self.probing = False  # whether this is a trial of a longer reading, which starts no trials of its own

    @contextmanager
    def _nested(self, *, commas: bool | None = None, this: ValueType | None = None) -> Iterator[None]:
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

    @contextmanager
    def _probe(self) -> Iterator[None]:
        """Reads on for the length of the block, and then goes back."""
        outer, self.probing = (self.probing, self.cursor.position), True
        try:
            yield
        finally:
            self.probing, self.cursor.position = outer

    # These five are for `Outliner`, which notes the parts of an expression and goes on after a mistake

    def _slot(self, name: str, wanted: ValueType | None) -> AbstractContextManager[None]:
        """Surrounds the parsing of an operand."""
        return nullcontext()

    def _calculated(self, term: Term, first: int) -> Term:
        """Takes the result of the arithmetic whose operator is at `first`."""
        return term

    def _mention(self, kind: str, name: str, first: int, among: Collection[str], owner: ValueType | None) -> None:
        """Takes one of the app's names, which has just been read."""

    def _ends_before(self, parameter: Parameter) -> bool:
        return self.cursor.sees(")")

    def _refuse(self, error: ExpressionError, start: int) -> None:
        """Takes a mistake after which the rest could still be read."""
        raise error from None

    def _take_name(self, kind: str, names: Collection[str], what: str, owner: ValueType | None = None) -> str:
        first, name = self.cursor.position, self.cursor.take_name(names, what)
        self._mention(kind, name, first, names, owner)
        return name

    def _require(self, term: Term, start: int, needed: ValueType, place: str) -> Term:
        if not fits(term.type, needed):
            self._refuse(mismatch(self.cursor.since(start), term.type, needed, place), start)
        return retyped(term, needed)

    def whole(self) -> Term:
        term = self.expression()
        if self.cursor.next.kind != "end":
            raise self.cursor.unexpected("an operator or the end")
        if height(term) > MAX_HEIGHT:
            message = f"An expression chains at most {MAX_HEIGHT} operators. Name its parts with `let` steps."
            self._refuse(ExpressionError(message), 0)
        return term

    def expression(self) -> Term:
        return self._unmixed(self._comparison, self._logic_step, {"and": "and", "or": "or"})

    def _comparison(self) -> Term:
        start, term = self.cursor.position, self._arithmetic()
        while longer := self._comparison_step(term, start):
            term = longer
        return term

    def _arithmetic(self) -> Term:
        return self._unmixed(self._chain, self._arithmetic_step, ARITHMETIC)

    def _chain(self) -> Term:
        start = self.cursor.position
        return self._rest_of_chain(self._source(), start)

    def _logic_step(self, left: Term, start: int) -> Term | None:
        if not (op := self.cursor.longest(("and", "or"))):
            return None
        left = self._require(left, start, YES_NO, f"`{op}`")
        self.cursor.advance()
        with self._slot("condition", YES_NO):
            right_start, right = self.cursor.position, self._comparison()
        return Term(op, YES_NO, (left, self._require(right, right_start, YES_NO, f"`{op}`")))

    def _arithmetic_step(self, left: Term, start: int) -> Term | None:
        cursor, first = self.cursor, self.cursor.position
        if not (written := cursor.take(*ARITHMETIC)):
            return None
        op = ARITHMETIC[written]
        if left.type == DATE and op in "+-" and (form := cursor.take(*_UNIT_FORMS)):
            cursor.position -= form.endswith("(")  # the parenthesis is the argument's
            unit = _UNIT_FORMS[form]
            amount = self._argument(unit, NUMBER, f"`{op} {unit}:`", start)
            return self._rest_of_chain(self._calculated(Term(f"{op} {unit}", DATE, (left, amount)), first), start)
        forms = calculations(left.type, op)
        with self._slot("value", forms[0][1] if len(forms) == 1 else None):
            right = self._chain()
        for one, other, result in forms:
            if fits(right.type, other):
                return self._calculated(Term(op, result, (retyped(left, one), retyped(right, other))), first)
        if left.type == DATE:
            fix = "Name a unit, as in `+ days:1`."
        elif left.type.kind in TEXTS or right.type.kind in TEXTS:
            fix = "Join texts with `:append`, or read one with `:converted to number`."
        else:
            fix = "It works on two numbers."
        cause = f"In `{cursor.since(start)}`, `{written}` cannot take {named(left.type)} and {named(right.type)}."
        self._refuse(ExpressionError(f"{cause} {fix}"), start)
        return self._calculated(Term(op, left.type, (left, right)), first)

    def _rest_of_chain(self, term: Term, start: int) -> Term:
        while longer := self._chain_step(term, start):
            term = longer
        return term

    def _unmixed(self, operand: Callable[[], Term], step: Step, spellings: dict[str, str]) -> Term:
        """Parses operands joined by operators of one family. Bubble and Python would group two differently."""
        cursor, start = self.cursor, self.cursor.position
        term, family, middle = operand(), None, start
        while written := cursor.longest(spellings):
            if family not in (None, _FAMILY[spellings[written]]) or family == "^":
                self._refuse(self._mixed(operand, written, start, middle), start)
            family, position = _FAMILY[spellings[written]], cursor.position
            cursor.take(written)
            middle, cursor.position = cursor.position, position
            term = step(term, start) or term
        return term

    def _mixed(self, operand: Callable[[], Term], written: str, start: int, middle: int) -> ExpressionError:
        cursor = self.cursor
        left, second = cursor.since(start), cursor.since(middle)
        with self._probe():
            cursor.take(written)
            right_start = cursor.position
            operand()
            whole, right = cursor.since(start), f"{written} {cursor.since(right_start)}"
        return Ambiguous(
            f"`{whole}` can be read in two ways. Add parentheses: "
            f"`({left}) {right}`, as Bubble reads it, or `{left.removesuffix(second)}({second} {right})`."
        )

    # Comparisons, and the constraints of a search, which use the same words

    def _take_comparison(self) -> str | None:
        cursor, start = self.cursor, self.cursor.position
        if not (spelling := cursor.take(*SPELLINGS)):
            return None
        # The last word may be the start of a name: `flag is in stock`, `tags contains keyword`.
        shorter, end = spelling.rpartition(" ")[0], cursor.position
        if shorter in SPELLINGS:
            cursor.position = start
            cursor.take(shorter)
            _, size = cursor.find_name([*self.scope.names, *self.scope.constants])
            after = cursor.peek(size)
            ends_operand = after.kind == "end" or after.value in (*"'):,]", "and", "or", "then", "else")
            if size and (cursor.position + size > end or (cursor.position + size == end and ends_operand)):
                return SPELLINGS[shorter]
            cursor.position = end
        return SPELLINGS[spelling]

    def _comparison_step(self, left: Term, start: int) -> Term | None:
        cursor, end = self.cursor, self.cursor.position
        if not (op := self._take_comparison()):
            return None
        left_source = cursor.source[cursor.tokens[start].start : cursor.tokens[end - 1].end]
        with self._slot("value", compared_with(op, left.type)):
            right_start, right = cursor.position, self._arithmetic()
        if op in ("is", "is not") and Kind.EMPTY in (left.type.kind, right.type.kind):
            return Term(f"{op} empty", YES_NO, (left if right.type.kind is Kind.EMPTY else right,))
        needed = _right_type(op, left.type, left_source)
        if (shared := common(needed, right.type)) is None:
            self._require(right, right_start, needed, f"`{left_source} {op}`")
        if left.type.kind is Kind.EMPTY and op in ORDERINGS:
            _right_type(op, right.type, cursor.since(right_start))
        return Term(op, YES_NO, (left, retyped(right, shared or needed)))

    def _search(self) -> Term:
        """Parses what follows `search for`."""
        cursor = self.cursor
        type_name = self._take_name("type", self.scope.schema.types, "a type")
        constraints: list[tuple[str, Test]] = []
        values: list[Term] = []
        if cursor.take("(") and not cursor.take(")"):
            with self._nested(commas=True):
                while not values or cursor.take(",", "and"):
                    field, test, value = self._constraint(type_name)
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

    def _constraint(self, type_name: str) -> tuple[str, Test, Term]:
        cursor, fields = self.cursor, field_types(thing(type_name), self.scope.schema)
        field = self._take_name("field", fields, f"a field of {type_name}", thing(type_name))
        type_, op = fields[field], self._take_comparison()
        if op is None and not cursor.sees("'s"):
            raise cursor.unexpected("a comparison such as `=`, `>` or `is empty`")
        if op not in _TESTS:
            raise ExpressionError(
                f"A constraint cannot use `{op or chr(39) + 's'}` on `{field}`. "
                f"Follow the search with `:filtered(this's {field} ...)`."
            )
        with self._slot(field, compared_with(op, type_)):
            start, value = cursor.position, self._arithmetic()
        if op in ("is", "is not"):
            if value.type.kind is Kind.EMPTY:
                return field, Test(f"{op} empty"), value
            if value.type.item and fits(value.type, list_of(type_)):
                op += " in"
        if type_.item and op not in _OF_A_LIST:
            raise ExpressionError(
                f"`{field}` is a list, so a constraint on it uses `contains`, `doesn't contain` or `is empty`."
            )
        return field, _TESTS[op], self._require(value, start, _right_type(op, type_, field), f"`{field} {op}`")

    # The links of a chain, `'s field` and `:operator`, and where an argument ends

    def _chain_step(self, subject: Term, start: int) -> Term | None:
        cursor = self.cursor
        if not cursor.longest(("'s", ":")):
            return None
        written = cursor.since(start)
        if cursor.take("'s") or (subject.type.item and cursor.take(":each item's")):
            return self._field(subject, written)
        cursor.advance()
        operators = spellings_for(subject.type)
        if (spelling := cursor.longest(_EVERY_SPELLING)) not in operators:
            raise self._unknown_operator(subject.type, written)
        cursor.take(spelling)
        operator = operators[spelling]
        if operator is PARSED_AS_JSON and not self.scope.allow_env:
            raise ExpressionError(
                "`:parsed as JSON` is for the `json` of an `http` step. Keep the value as text until then."
            )
        if operator.name in ("sorted", "sorted by"):
            return self._sorted(subject, by=operator.name == "sorted by")
        operands = (subject, *self._arguments(operator, subject.type, start))
        if operator.name == "converted to text":
            return as_text(subject)
        return Term(operator.name, resolve(operator.result, subject.type), operands)

    def _unknown_operator(self, subject: ValueType, source: str) -> ExpressionError:
        cursor, known = self.cursor, spellings_for(subject)
        if not (written := cursor.unknown_name()):
            return cursor.unexpected("an operator")
        if comparison := cursor.longest(SPELLINGS):
            return ExpressionError(f"`{comparison}` is written without a colon: `{source} {comparison} ...`.")
        kin = sorted({operator.name for operator in known.values() if cursor.sees(words(operator.name)[0])})
        fix = "Choose from " + ", ".join(f"`{name}`" for name in kin) + "." if len(kin) > 1 else suggest(written, known)
        if written in field_types(subject.single, self.scope.schema):
            fix = f"For the field, write `{source}'s {written}`."
        elif other := cursor.longest(_EVERY_SPELLING):
            takers = " or ".join(_subject_name(operator) for operator in OPERATORS if other in operator.spellings)
            fix = f"It takes {takers}. To apply it to the result of a calculation, put that in parentheses."
            written = other
        return ExpressionError(f"`{source}` is {named(subject)}, which has no operator `:{written}`. {fix}")

    def _field(self, owner: Term, source: str) -> Term:
        single = owner.type.single
        if single.kind is Kind.MAP:
            name = self._map_key()
        elif fields := field_types(single, self.scope.schema):
            name = self._take_name("field", fields, f"a field of {single}", single)
        else:
            raise ExpressionError(
                f"`{source}` is {named(owner.type)}, which has no fields. An operator follows a colon."
            )
        type_ = field_type(single, name, self.scope.schema)
        return Term("field", list_of(type_.single) if owner.type.item else type_, (owner,), name)

    def _map_key(self) -> str:
        cursor = self.cursor
        if cursor.next.kind not in ("word", "name", "text"):
            raise cursor.unexpected("a name")
        key = cursor.advance().value
        while cursor.sees("-") and cursor.peek(1).kind in ("word", "number"):  # content-type
            key += cursor.advance().value + cursor.advance().value
        return key.lower()

    def _arguments(self, operator: Operator, subject: ValueType, start: int) -> tuple[Term, ...]:
        cursor, parameters, place = self.cursor, operator.parameters, f"`{operator.name}`"
        first = cursor.position
        required = [parameter for parameter in parameters if not parameter.optional]
        given: list[Term] = []
        if required and not parameters[0].per_item:
            cursor.take(":")
        if len(required) == 1 and not required[0].per_item and (len(parameters) == 1 or not cursor.sees("(")):
            [only] = required
            given.append(self._argument(only.name, resolve(only.type, subject), place, start, prints=only.prints))
        elif cursor.take("("):
            for parameter in parameters:
                if self._ends_before(parameter) or (given and not cursor.take(",")):
                    break
                given.append(self._listed_argument(operator, parameter, subject))
            if len(given) < len(required) or cursor.sees(","):
                raise _usage(operator, cursor)
            cursor.expect(")")
        elif required:
            raise _usage(operator, cursor)
        for parameter, term in zip(parameters, given, strict=False):
            if parameter.check and term.op == "literal":
                try:
                    parameter.check(term.detail)
                except RunFailure as error:
                    self._refuse(ExpressionError(str(error)), first)
        return tuple(given)

    def _listed_argument(self, operator: Operator, parameter: Parameter, subject: ValueType) -> Term:
        start, needed = self.cursor.position, resolve(parameter.type, subject)
        this = subject.item if parameter.per_item else None
        with self._nested(commas=True, this=this), self._slot(parameter.name, needed):
            term = self.expression()
        if parameter.prints and printable(term.type):
            return as_text(term)
        term = self._require(term, start, needed, f"`{operator.name}`")
        if parameter.per_item and parameter.type == YES_NO and THIS not in free_names(term):
            message = (
                f"`{self.cursor.since(start)}` is the same for every item, since it never mentions `this`. "
                "Name an item's field as in `:filtered(this's rank > 3)`."
            )
            self._refuse(ExpressionError(message), start)
        return term

    def _argument(self, name: str, needed: ValueType, place: str, chain_start: int, *, prints: bool = False) -> Term:
        """Parses one argument, which ends at the first point where it has the needed type."""
        cursor, start = self.cursor, self.cursor.position
        closed = cursor.sees("(")
        with self._nested(), self._slot(name, needed):
            term = self._source()
            if closed and prints and printable(term.type):
                term = as_text(term)
            if (longer := self._until_it_fits(term, needed, start)) is not term:
                term, closed = longer, False
            if prints and printable(term.type):
                term = as_text(term)
            argument = self._require(term, start, needed, place)
            if not closed and not self.probing:
                self._refuse_longer_reading(term, needed, start, chain_start)
        return argument

    def _until_it_fits(self, term: Term, needed: ValueType, start: int) -> Term:
        while not fits(term.type, needed) and (longer := self._chain_step(term, start)):
            term = longer
        return term

    def _refuse_longer_reading(self, term: Term, needed: ValueType, start: int, chain_start: int) -> None:
        cursor = self.cursor
        short = cursor.since(start)
        head = cursor.since(chain_start).removesuffix(short)
        with self._probe():
            if not self._fits_again(term, needed, start):
                return
            long = cursor.since(start)
        message = (
            f"`{head}{long}` can be read in two ways. Add parentheses: "
            f"`{head}({long})`, or `{head}({short}){long.removeprefix(short)}`."
        )
        self._refuse(Ambiguous(message), chain_start)

    def _fits_again(self, term: Term, needed: ValueType, start: int) -> bool:
        """Reads on, for as long as that is well typed, until the argument has the needed type once more."""
        steps = [self._chain_step, self._arithmetic_step]
        if needed == YES_NO:
            steps += [self._comparison_step, self._logic_step]
        with suppress(ExpressionError):
            for extend in steps:
                while longer := extend(term, start):
                    if fits(longer.type, needed):
                        return True
                    term = longer
        return False

    def _sorted(self, items: Term, *, by: bool) -> Term:
        cursor, this = self.cursor, Term("name", items.type.single, detail=THIS)
        enclosed = cursor.take("(")
        keys: list[Term] = []
        descending: list[bool] = []
        commas = (",", "then by") if enclosed or not self.in_commas else ("then by",)
        while not keys or (by and cursor.take(*commas)):
            keys.append(self._sort_key(this, by=by, enclosed=bool(enclosed)))
            descending.append(cursor.take("ascending", "descending") == "descending")
        if enclosed:
            cursor.expect(")")
        if items.op == "search" and all(key.op == "field" and key.operands == (this,) for key in keys):
            order = tuple((key.detail, flag) for key, flag in zip(keys, descending, strict=True))
            return replace(items, detail=replace(items.detail, order=order + items.detail.order))
        return Term("sorted by", items.type, (items, *keys), tuple(descending))

    def _sort_key(self, this: Term, *, by: bool, enclosed: bool) -> Term:
        cursor, start, key = self.cursor, self.cursor.position, this
        if by:
            with self._nested(commas=True, this=this.type), self._slot("key", None):
                is_field = not enclosed or cursor.find_name(field_types(this.type, self.scope.schema))[0]
                key = self._field(this, THIS) if is_field or self._bare() else self.expression()
        if key.type.kind not in SORTABLE:
            message = (
                f"A list cannot be sorted by {named(key.type)}. Sort by a text, number, date, yes/no or option, "
                "as in `:sorted by name` or `:sorted by(this's project's name)`."
            )
            self._refuse(ExpressionError(message), start if by else start - 1)
        return key

    def _bare(self) -> bool:
        """Returns whether a sort key starts with a word that can only be meant as a field."""
        return self.cursor.next.kind in ("word", "name") and not self.cursor.longest((THIS, "if"))

    # What a chain starts with: a name, a literal, a search and so on

    def _source(self) -> Term:
        cursor, scope, token = self.cursor, self.scope, self.cursor.next
        if token.kind == "text":
            return self._literal(cursor.advance().value, TEXT)
        if token.kind == "symbol" and token.value in _OPENERS:
            return _OPENERS[cursor.advance().value](self)
        if cursor.sees("date") and cursor.peek(1).kind == "text":
            cursor.advance()
            return self._literal(cursor.advance().value, DATE)

        names, first = [*scope.names, *scope.constants], cursor.position
        name, size = cursor.find_name(names)
        if token.kind == "number" and size <= 1:
            return self._literal(cursor.advance().value, NUMBER)
        options, options_size = cursor.find_name(scope.schema.options)
        if options and options_size >= size and cursor.peek(options_size).value == ".":
            type_ = ValueType(Kind.OPTION, self._take_name("option set", scope.schema.options, "an option set"))
            cursor.advance()
            option = self._take_name("option", scope.schema.options[options].options, f"an option of {options}", type_)
            return literal_term(option, type_)
        if cursor.sees("all") and (term := self._all_options(size)):
            return term
        # An app's own name wins over a phrase of the language that is no longer.
        if (phrase := cursor.longest([*FIXED, *_PHRASES, *PLACED])) and len(words(phrase)) > size:
            cursor.take(phrase)
            if phrase == THIS:
                self._refuse_type_after_this()
            if phrase in PLACED:
                return self._placed(phrase, PLACED[phrase])
            return FIXED[phrase] if phrase in FIXED else _PHRASES[phrase](self)
        if name is None:
            raise self._unknown()
        cursor.position += size
        if name.startswith("result of step ") and cursor.tokens[first].kind != "name":
            self._mention("step", name.rpartition(" ")[2], cursor.position - 1, (), None)
        else:
            self._mention("name" if name in scope.names else "constant", name, first, names, None)
        if name == THIS:
            self._refuse_type_after_this()
        return self._named(name)

    def _refuse_type_after_this(self) -> None:
        """Refuses a type's name after `this`, as in Bubble's `This Task's rank`."""
        cursor = self.cursor
        name, size = cursor.find_name(self.scope.schema.types)
        if name is None or THIS not in self.scope.names or cursor.peek(size).value not in ("'", ")", ""):
            return
        cursor.position += size
        field = f"'s {cursor.unknown_name()}" if cursor.take("'s") else ""
        raise ExpressionError(f"`this` takes no type's name after it. For `This {name}{field}`, write `this{field}`.")

    def _named(self, name: str) -> Term:
        if binding := self.scope.names.get(name):
            term = Term("name", binding.type, detail=binding.key)
            return Term("plain", term.type, (term,), name) if binding.from_python else term
        constant = self.scope.constants[name]
        return literal_term(constant.value, constant.type)

    def _placed(self, name: str, where: str) -> Term:
        if name not in self.scope.names:
            raise ExpressionError(f"There is no `{name}` here. {where}")
        return self._named(name)

    def _unknown(self) -> ExpressionError:
        cursor, scope = self.cursor, self.scope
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
            fix = suggest(written, [*scope.names, *scope.constants, *FIXED, *_SUGGESTED, *scope.schema.options])
            if not fix.startswith("Did"):
                names = [*scope.names, *scope.constants]
                fix = f"{suggest(written, names) if names else ''} Text goes in double quotes.".lstrip()
        return ExpressionError(f"Nothing here is named `{written}`. {fix}")

    def _literal(self, text: str, type_: ValueType) -> Term:
        try:
            return literal_term(from_text(text, type_, self.scope.schema, self.scope.zone), type_)
        except BadValue as error:
            self._refuse(ExpressionError(str(error)), self.cursor.position - 1)
        return literal_term(None, type_)

    def _all_options(self, longest_name: int) -> Term | None:
        cursor, sets = self.cursor, self.scope.schema.options
        cursor.advance()
        name, size = cursor.find_name(sets)
        if name is None or size < longest_name:
            cursor.position -= 1
            return None
        self._take_name("option set", sets, "an option set")
        return literal_term(tuple(sets[name].options), list_of(ValueType(Kind.OPTION, name)))

    def _group(self) -> Term:
        with self._nested(commas=False), self._slot("value", None):
            term = self.expression()
        self.cursor.expect(")")
        return term

    def _list(self) -> Term:
        cursor, item_type = self.cursor, EMPTY
        items: list[Term] = []
        with self._nested(commas=True):
            while not cursor.sees("]") and (not items or cursor.take(",")):
                with self._slot("item", item_type if items else None):
                    start, item = cursor.position, self.expression()
                item_type = common(item_type, item.type) or item_type
                items.append(item)
                self._require(item, start, item_type, "this list")
        cursor.expect("]")
        return Term("list", list_of(item_type), tuple(retyped(item, item_type) for item in items))

    def _negative(self) -> Term:
        cursor = self.cursor
        if cursor.next.kind == "number":
            return self._literal("-" + cursor.advance().value, NUMBER)
        start = cursor.position
        with self._nested(), self._slot("number", NUMBER):
            return Term("-", NUMBER, (literal_term(0.0, NUMBER), self._require(self._chain(), start, NUMBER, "`-`")))

    def _if(self) -> Term:
        cursor, start = self.cursor, self.cursor.position
        with self._nested():
            with self._slot("condition", YES_NO):
                condition = self._require(self.expression(), start, YES_NO, "`if`")
            cursor.expect("then")
            with self._slot("then", None):
                first = self.expression()
            cursor.expect("else")
            with self._slot("else", first.type):
                second = self.expression()
        if (shared := common(first.type, second.type)) is None:
            cause = f"`{cursor.since(start - 1)}` returns {named(first.type)} or {named(second.type)}."
            self._refuse(ExpressionError(f"{cause} Make both branches the same type."), start - 1)
            shared = first.type
        return Term("if", shared, (condition, retyped(first, shared), retyped(second, shared)))

    def _env(self) -> Term:
        if not self.scope.allow_env:
            raise ExpressionError(
                "`env` cannot be read here, where a secret would be stored with the data or the run's history. "
                "Use it in `services`, `settings.email`, `only_when`, or an `email` or `http` step. "
                "For a value that is not secret, use a constant."
            )
        if self.cursor.next.kind not in ("word", "name") or not self.cursor.next.value:
            raise self.cursor.unexpected("the name of an environment variable")
        return Term("env", TEXT, detail=self.cursor.advance().value)

    def _random_string(self) -> Term:
        return Term(RANDOM_STRING.name, TEXT, self._arguments(RANDOM_STRING, TEXT, self.cursor.position - 2))

    def _result_of_step(self) -> Term:
        if self.cursor.next.kind != "number":
            raise self.cursor.unexpected("a step's number")
        where = "A step can read only the steps before it, counted from 1, and only those that return a result."
        number = self.cursor.advance().value
        self._mention("step", number, self.cursor.position - 1, (), None)
        return self._placed(f"result of step {number}", where)


def phrases() -> list[str]:
    """Returns the phrases of the language that a name beside them could be mistaken for a part of."""
    operators = [f":{spelling}" for spelling in _EVERY_SPELLING]
    units = [f"{sign} {form}" for sign in "+-" for form in _UNIT_FORMS]
    return [*SPELLINGS, *FIXED, *_PHRASES, *PLACED, *operators, *units]


def calculations(left: ValueType, op: str) -> list[tuple[ValueType, ValueType, ValueType]]:
    """Returns each way to calculate with a left side: the types of both sides, and of the result."""
    return [(one, other, result) for (one, known, other), result in _RESULTS.items() if known == op and fits(left, one)]


def compared_with(op: str, left: ValueType) -> ValueType | None:
    """As `_right_type`, but returns None where the comparison does not work on the left side."""
    with suppress(ExpressionError):
        return _right_type(op, left, "")
    return None


def constraint_tests(field: ValueType) -> list[str]:
    """Returns the comparisons that a constraint can use on a field."""
    tests = _OF_A_LIST if field.item else [op for op in dict.fromkeys(SPELLINGS.values()) if op in _TESTS]
    return [*(op for op in tests if compared_with(op, field)), Test.EMPTY.value, Test.NOT_EMPTY.value]


def _right_type(op: str, left: ValueType, source: str) -> ValueType:
    """Returns the type that a comparison's right side must have, given the left."""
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


def _subject_name(operator: Operator) -> str:
    if operator.subject.single.kind is not Kind.EMPTY:
        return named(operator.subject)
    return "a list" if operator.subject == LIST else "values that can be shown as text"


def _usage(operator: Operator, cursor: Cursor) -> ExpressionError:
    names = ", ".join(f"optional {each.name}" if each.optional else each.name for each in operator.parameters)
    takes = f"is written `{operator.name}({names})`" if names else "takes no arguments"
    return (EndsTooSoon if cursor.next.kind == "end" else ExpressionError)(f"`{operator.name}` {takes}.")


_OPENERS: dict[str, Callable[[Parser], Term]] = {"(": Parser._group, "[": Parser._list, "-": Parser._negative}
_PHRASES: dict[str, Callable[[Parser], Term]] = {
    "if": Parser._if,
    "env": Parser._env,
    "search for": Parser._search,
    "do a search for": Parser._search,
    "random string": Parser._random_string,
    "result of step": Parser._result_of_step,
}
