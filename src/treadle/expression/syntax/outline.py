"""What the parser sees in an expression that may be unfinished or wrong: its pieces, names and mistakes.

It also notes what could stand at each place, from which `completion.py` makes its offers.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from treadle.expression.fields import field_types
from treadle.expression.model import ExpressionError, Scope, Term, Test
from treadle.expression.operators import spellings_for
from treadle.expression.operators.model import Operator, Parameter, resolve
from treadle.expression.syntax.parser import (
    ARITHMETIC,
    SORTABLE,
    SPELLINGS,
    Ambiguous,
    Parser,
    Step,
    check_size,
    constraint_tests,
)
from treadle.expression.syntax.pieces import TAKE_NO_VALUE, Piece, Row, SearchRows, Slot
from treadle.expression.syntax.tokens import Cursor, EndsTooSoon, Unclosed
from treadle.expression.terms import fits
from treadle.values.types import EMPTY, ValueType, thing

OpeningKind: TypeAlias = Literal[
    "source", "argument", "chain", "arithmetic", "comparison", "logic", "constraint", "test", "sort key", "word"
]

_GAP = Term("gap", EMPTY)  # stands for an operand that is not written yet
HERE = "\0"  # in the text of an offer, where the cursor goes if not to its end
_BETWEEN_OPERANDS = {"and", "or", *SPELLINGS, *ARITHMETIC}
_AFTER_AN_OPERAND = (")", "]", ",", "then", "else", *_BETWEEN_OPERANDS - {"-"})


@dataclass(frozen=True, slots=True)
class Mark:
    start: int
    end: int
    message: str
    is_ambiguity: bool = False


@dataclass(frozen=True, slots=True)
class Mention:
    """One of the app's names. That of a `step` is the number in `result of step N`."""

    kind: str  # "name" (one of the scope's), "step", "constant", "type", "field", "option set" or "option"
    name: str
    start: int
    end: int
    among: Collection[str]  # the names that could stand there
    owner: ValueType | None  # of a field or an option


@dataclass(frozen=True, slots=True)
class Opening:
    """What could stand at a token."""

    kind: OpeningKind
    at: int
    after: int  # where the token before it ends
    scope: Scope
    wanted: ValueType | None  # by the slot that it is in
    subject: ValueType = EMPTY  # what it would apply to
    subject_start: int = 0
    word: tuple[str, str] = ("", "")  # its label and text
    parameter: Parameter | None = None  # of an argument
    may_join: bool = False  # whether what follows could be read as part of the last operand


@dataclass
class Outline:
    start: int
    end: int
    slot: Slot
    mistakes: list[Mark] = field(default_factory=list)
    is_unfinished: bool = False  # it has an empty slot, or stops too soon
    is_readable: bool = True  # as far as it goes, and in one way only
    mentions: list[Mention] = field(default_factory=list)
    openings: list[Opening] = field(default_factory=list)


def outline(text: str, scope: Scope, wanted: ValueType | None = None, span: tuple[int, int] | None = None) -> Outline:
    """Outlines a bare expression, or the one that is a span of the text. Offsets are those in the whole text."""
    start, end = span or (0, len(text))
    try:
        check_size(text[start:end])
        cursor = _Cursor(text[:end], start)
    except ExpressionError as error:
        unread = Slot("", start, end, wanted, (Piece("unread", text[start:end], start, end, None),))
        if isinstance(error, Unclosed):
            return Outline(start, end, unread, [Mark(error.at, end, str(error))], is_unfinished=True)
        return Outline(start, end, unread, [Mark(start, end, str(error))], is_readable=False)
    return Outliner(cursor, scope, start).read(wanted)


class _Cursor(Cursor):
    """Lets the text end before its brackets close."""

    is_cut_short = False

    def expect(self, phrase: str) -> None:
        if self.next.kind == "end":
            self.is_cut_short = True
        else:
            super().expect(phrase)


class Outliner(Parser):
    """Notes each part once it has been read. A piece takes the slots, and a slot the pieces, noted since it began."""

    cursor: _Cursor

    def __init__(self, cursor: _Cursor, scope: Scope, start: int) -> None:
        super().__init__(cursor, scope)
        self._found = Outline(start, len(cursor.source), Slot("", start, start, None, ()))
        self._parts: list[Slot | Piece] = []
        self._wanted: list[ValueType | None] = []  # by each slot that is open
        self._rows: list[Row] = []
        self._last_gap = self._open_end = -1  # positions: of an empty slot, and after an operand without brackets

    def read(self, wanted: ValueType | None) -> Outline:
        found, cursor = self._found, self.cursor
        self._wanted.append(wanted)
        try:
            self.whole()
        except ExpressionError as error:
            self._give_up(error)
        found.slot = self._closed("", wanted, 0, 0)
        found.is_unfinished |= cursor.is_cut_short or self._last_gap >= 0
        return found

    def _give_up(self, error: ExpressionError) -> None:
        """Marks where reading stopped, and makes one piece of all that follows the last whole one."""
        found, cursor, last = self._found, self.cursor, self.cursor.tokens[-2].end
        if isinstance(error, EndsTooSoon):
            found.is_unfinished = True
        else:
            token = cursor.tokens[min(cursor.position, len(cursor.tokens) - 2)]
            end = cursor.peek(max(len(cursor.unknown_name().split()) - 1, 0)).end
            found.mistakes.append(Mark(token.start, token.end if token.kind == "name" else end, str(error)))
            found.is_readable = False
        self._parts = [part for part in self._parts if isinstance(part, Piece)]
        done = self._parts[-1].end if self._parts else 0
        if (start := next((token.start for token in cursor.tokens if done <= token.start < last), None)) is not None:
            self._parts.append(Piece("unread", cursor.source[start:last], start, last, None))

    # Noting

    @property
    def _end(self) -> int:
        """Where the last token that was read ends."""
        return self.cursor.tokens[self.cursor.position - 1].end if self.cursor.position else self._found.start

    def _closed(self, name: str, wanted: ValueType | None, first: int, count: int) -> Slot:
        pieces = tuple(part for part in self._parts[count:] if isinstance(part, Piece))
        del self._parts[count:]
        if pieces:
            return Slot(name, pieces[0].start, pieces[-1].end, wanted, pieces)
        tokens = self.cursor.tokens
        at = min(tokens[first - 1].end + 1, tokens[first].start) if first else tokens[0].start
        return Slot(name, at, at, wanted, ())

    def _add(self, piece: Piece) -> None:
        """Adds a piece, with the slots that have been closed since the piece before it."""
        slots: list[Slot] = []
        while self._parts and isinstance(last := self._parts[-1], Slot) and last.start > piece.start:
            slots.insert(0, last)
            self._parts.pop()
        if piece.kind == "operator":  # the parentheses around a whole argument are the operator's
            slots = [_inside(slot) if piece.label not in _BETWEEN_OPERANDS else slot for slot in slots]
        end = max([piece.end, *(slot.end for slot in slots)])
        self._parts.append(replace(piece, end=end, slots=(*slots, *piece.slots)))

    def _operator(self, term: Term | None, first: int, label: str) -> None:
        if term and not self.probing:
            start = self.cursor.tokens[first].start
            self._add(Piece("operator", label, start, self._end, term.type))

    def _open(self, kind: OpeningKind, subject: ValueType = EMPTY, start: int = 0, **others: Any) -> None:
        cursor = self.cursor
        if self.probing or cursor.is_cut_short:  # what follows a missing bracket cannot be written yet
            return
        at, begins, may_join = cursor.next.start, cursor.tokens[start].start, self._open_end == cursor.position
        opening = Opening(kind, at, self._end, self.scope, self._wanted[-1], subject, begins, may_join=may_join)
        self._found.openings.append(replace(opening, **others) if others else opening)

    def _open_word(self, label: str, text: str, **place: Any) -> None:
        if self._last_gap != self.cursor.position:
            self._open("word", word=(label, text), **place)

    # The parser's five hooks

    @contextmanager
    def _slot(self, name: str, wanted: ValueType | None) -> Iterator[None]:
        cursor, first, count = self.cursor, self.cursor.position, len(self._parts)
        opener = cursor.tokens[first - 1].value
        if wanted is None and name in ("value", "then") and opener in ("(", "then"):
            wanted = self._wanted[-1]
        elif wanted is None and name == "item" and self._wanted[-1]:
            wanted = self._wanted[-1].item
        self._wanted.append(wanted := None if wanted == EMPTY else wanted)
        try:
            yield
        finally:
            self._wanted.pop()
            slot = self._closed(name, wanted, first, count)
            if not self.probing:
                self._parts.append(slot)
        if name == "item" and opener in "[,":
            self._open_word("another item", ", ")

    def _calculated(self, term: Term, first: int) -> Term:
        self._operator(term, first, term.op)
        return term

    def _mention(self, kind: str, name: str, first: int, among: Collection[str], owner: ValueType | None) -> None:
        if not self.probing:
            self._found.mentions.append(Mention(kind, name, self.cursor.tokens[first].start, self._end, among, owner))

    def _ends_before(self, parameter: Parameter) -> bool:
        return parameter.optional and super()._ends_before(parameter)

    def _refuse(self, error: ExpressionError, start: int) -> None:
        if self.probing:
            raise error
        if is_ambiguity := isinstance(error, Ambiguous):
            self._found.is_readable = False
        elif self._last_gap >= start:  # what fills the gap may mend it
            return
        self._found.mistakes.append(Mark(self.cursor.tokens[start].start, self._end, str(error), is_ambiguity))

    # The parts of an expression

    def _is_at_gap(self, names: Collection[str]) -> bool:
        cursor = self.cursor
        if cursor.next.kind != "end" and (not cursor.longest(_AFTER_AN_OPERAND) or cursor.find_name(names)[0]):
            return False
        if not self.probing:
            self._last_gap = cursor.position
        return True

    def _source(self) -> Term:
        cursor, token, first, rows = self.cursor, self.cursor.next, self.cursor.position, len(self._rows)
        self._open("source")
        if self._is_at_gap([*self.scope.names, *self.scope.constants]):
            return _GAP
        mentions, term = len(self._found.mentions), super()._source()
        if self.probing:
            return term
        piece = Piece("source", cursor.since(first), token.start, self._end, term.type)
        if token.kind == "symbol":
            label = {"(": "( )", "[": "[ ]"}.get(token.value, "-" if term.op == "-" else piece.label)
            piece = replace(piece, kind="group" if label == "( )" else "source", label=label)
        elif token.kind == "text":
            piece = replace(piece, kind="text", label=token.value)
        elif term.op in ("if", "random string"):
            piece = replace(piece, label=term.op)
        elif term.op == "search":
            search = self._search_rows(term, self._found.mentions[mentions].end, self._rows[rows:])
            piece = replace(piece, kind="search", label=f"search for {search.type}", search=search)
            del self._rows[rows:]
        if term.op == "list" and token.value == "[" and not term.operands:
            piece = replace(piece, slots=(Slot("item", token.end, token.end, None, ()),))
        if piece.label in ("if", "-"):
            self._open_end = cursor.position
        self._add(piece)
        return term

    def _search_rows(self, term: Term, name_end: int, rows: Sequence[Row]) -> SearchRows:
        search = term.detail
        types = field_types(thing(search.type), self.scope.schema)
        fields = {name: _comparisons(type_) for name, type_ in types.items()}
        sortable = tuple(name for name, type_ in types.items() if type_.kind in SORTABLE)
        if self._end == name_end:
            self._open_word("with constraints", f"({HERE})")
        elif not search.ignores_empty:
            self._open_word("ignoring empty constraints", ":ignoring empty constraints")
        return SearchRows(search.type, tuple(rows), (), search.ignores_empty, fields, sortable, name_end, self._end)

    def _constraint(self, type_name: str) -> tuple[str, Test, Term]:
        cursor, fields = self.cursor, field_types(thing(type_name), self.scope.schema)
        start = cursor.next.start
        self._open("constraint", thing(type_name))
        if self._is_at_gap(fields):
            return "", Test.EQUAL, _GAP
        name, size = cursor.find_name(fields)
        if name is not None:
            at, after = cursor.peek(size).start, cursor.peek(size - 1).end
            self._open("test", fields[name], at=at, after=after)
            if at == len(cursor.source) or cursor.peek(size).value in (",", ")"):  # no comparison yet
                self._take_name("field", fields, "", thing(type_name))
                if self._is_at_gap(()) and not self.probing:
                    self._rows.append(Row(name, _comparisons(fields[name])[0], None, start, after))
                return name, Test.EQUAL, _GAP
        name, test, value = super()._constraint(type_name)
        if not self.probing and isinstance(slot := self._parts[-1], Slot):
            if test in TAKE_NO_VALUE and not slot.pieces:
                test = Test.EQUAL if test is Test.EMPTY else Test.NOT_EQUAL
            self._rows.append(Row(name, test.value, None if test in TAKE_NO_VALUE else slot, start, slot.end))
            self._open_word("another constraint", ", ")
        return name, test, value

    def _chain_step(self, subject: Term, start: int) -> Term | None:
        first = self.cursor.position
        if self._last_gap != first:
            self._open("chain", subject.type, start)
        term = super()._chain_step(subject, start)
        if term is None or self.probing:
            return term
        with self._probe():
            self.cursor.position = first + 1
            is_field = self.cursor.tokens[first].value == "'" or self.cursor.sees("each item's")
            spelling = self.cursor.longest(operators := spellings_for(subject.type))
        if is_field or spelling is None:
            self._add(Piece("field", term.detail, self.cursor.tokens[first].start, self._end, term.type))
            return term
        self._operator(term, first, operators[spelling].name)
        if term.op == "search":
            self._note_order(term)
        return term

    def _note_order(self, term: Term) -> None:
        """Gives a search the order of the `:sorted by` pieces that follow it."""
        for index in reversed(range(len(self._parts))):
            if not isinstance(piece := self._parts[index], Piece) or piece.kind != "operator":
                if isinstance(piece, Piece) and piece.search:
                    search = replace(piece.search, sort=term.detail.order, end=self._end)
                    self._parts[index] = replace(piece, search=search)
                return

    def _sort_key(self, this: Term, *, by: bool, enclosed: bool) -> Term:
        token, mentions = self.cursor.next, len(self._found.mentions)
        if by:
            self._open("sort key", this.type)
        key = super()._sort_key(this, by=by, enclosed=enclosed)
        if mentions < len(self._found.mentions) and isinstance(slot := self._parts[-1], Slot) and not slot.pieces:
            piece = Piece("field", key.detail, token.start, self._end, key.type)  # one without `this's`
            self._parts[-1] = replace(slot, start=piece.start, end=piece.end, pieces=(piece,))
        self._open_word("descending", " descending")
        if by and enclosed:
            size = int(self.cursor.longest(("ascending", "descending")) is not None)  # which the parser has yet to read
            self._open_word("then by", ", ", at=self.cursor.peek(size).start, after=self.cursor.peek(size - 1).end)
        return key

    def _argument(self, name: str, needed: ValueType, place: str, chain_start: int, *, prints: bool = False) -> Term:
        term = super()._argument(name, needed, place, chain_start, prints=prints)
        if not self.probing and isinstance(slot := self._parts[-1], Slot) and _inside(slot) is slot:
            self._open_end = self.cursor.position
        return term

    def _until_it_fits(self, term: Term, needed: ValueType, start: int) -> Term:
        """Ends an argument of the wrong type at its closing parenthesis, unless what follows mends it."""
        if self.cursor.tokens[start].value == "(" and not self.probing:
            mended = False
            with self._probe(), suppress(ExpressionError):
                mended = fits(super()._until_it_fits(term, needed, start).type, needed)
            if not mended:
                return term
        return super()._until_it_fits(term, needed, start)

    def _require(self, term: Term, start: int, needed: ValueType, place: str) -> Term:
        required = super()._require(term, start, needed, place)
        return required if fits(term.type, needed) else replace(_GAP, type=needed)

    def _arguments(self, operator: Operator, subject: ValueType, start: int) -> tuple[Term, ...]:
        if operator.parameters and operator.parameters[0].optional and not self.cursor.sees("("):
            self._open_word(operator.parameters[0].name, f"({HERE})")
        return super()._arguments(operator, subject, start)

    def _listed_argument(self, operator: Operator, parameter: Parameter, subject: ValueType) -> Term:
        self._open("argument", parameter=parameter, wanted=resolve(parameter.type, subject))
        term = super()._listed_argument(operator, parameter, subject)
        for following in operator.parameters[operator.parameters.index(parameter) + 1 :][:1]:
            if following.optional:
                self._open_word(following.name, ", ")
        return term

    def _unmixed(self, operand: Callable[[], Term], step: Step, spellings: dict[str, str]) -> Term:
        def note(left: Term, start: int) -> None:
            if self._last_gap != self.cursor.position:
                self._open("logic" if "and" in spellings else "arithmetic", left.type, start)

        def noted_step(left: Term, start: int) -> Term | None:
            note(left, start)
            return step(left, start)

        first, term = self.cursor.position, super()._unmixed(operand, noted_step, spellings)
        note(term, first)
        return term

    def _logic_step(self, left: Term, start: int) -> Term | None:
        first, term = self.cursor.position, super()._logic_step(left, start)
        self._operator(term, first, term.op if term else "")
        return term

    def _comparison_step(self, left: Term, start: int) -> Term | None:
        first = self.cursor.position
        if self._last_gap != first:
            self._open("comparison", left.type, start)
        if (term := super()._comparison_step(left, start)) and not self.probing:
            value = self._parts[-1]
            takes_none = isinstance(value, Slot) and [piece.label.lower() for piece in value.pieces] == ["empty"]
            if takes_none := takes_none and term.op.endswith(" empty"):
                self._parts.pop()
            self._operator(term, first, term.op if takes_none else term.op.removesuffix(" empty"))
        return term


def _comparisons(field_type: ValueType) -> tuple[str, ...]:
    return tuple("=" if op == "is" else op for op in constraint_tests(field_type))


def _inside(slot: Slot) -> Slot:
    """Returns the slot in the parentheses that are all of a slot; any other slot itself."""
    if len(slot.pieces) == 1 and slot.pieces[0].kind == "group":
        return replace(slot.pieces[0].slots[0], name=slot.name)
    return slot
