"""An expression as it is built by clicking: pieces with slots for their operands, and a search as rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from treadle.expression.model import ExpressionError, Test
from treadle.expression.syntax.spelling import spelled
from treadle.expression.terms import fits
from treadle.values.types import ValueType

TAKE_NO_VALUE = (Test.EMPTY, Test.NOT_EMPTY)


@dataclass(frozen=True, slots=True)
class Slot:
    """A place for a value: the whole expression, or an operand. It is empty if it has no pieces."""

    name: str
    start: int
    end: int
    wanted: ValueType | None
    pieces: tuple[Piece, ...]

    @property
    def type(self) -> ValueType | None:
        return self.pieces[-1].type if self.pieces else None

    @property
    def needs_another_type(self) -> bool:
        """Whether it can be read, and only needs more to get the type that is wanted."""
        return self.type is not None and self.wanted is not None and not fits(self.type, self.wanted)

    def walk(self) -> Iterator[Piece]:
        """Yields its pieces, each followed by those in its own slots."""
        for piece in self.pieces:
            yield piece
            for slot in piece.slots:
                yield from slot.walk()

    def around(self, cursor: int) -> Iterator[tuple[Slot, Piece | None]]:
        """Yields the slots that hold a cursor, from the outside in, each with the piece that it is in or just after."""
        if self.start <= cursor <= self.end:
            piece = next((each for each in self.pieces if each.start < cursor <= each.end), None)
            yield self, piece
            for slot in piece.slots if piece else ():
                yield from slot.around(cursor)


@dataclass(frozen=True, slots=True)
class Piece:
    """A source, or a field or an operator that applies to the pieces before it. Its span includes its slots."""

    kind: Literal["source", "text", "group", "search", "field", "operator", "unread"]
    label: str
    start: int
    end: int
    type: ValueType | None  # of the value so far
    slots: tuple[Slot, ...] = ()
    search: SearchRows | None = None

    @property
    def head_end(self) -> int:
        """Where its own words end, and its operands or its constraints begin."""
        return self.search.name_end if self.search else self.slots[0].start if self.slots else self.end


@dataclass(frozen=True, slots=True)
class Row:
    field: str
    comparison: str
    value: Slot | None  # `is empty` and `is not empty` have none, nor has a row that stops after its field
    start: int
    end: int

    def value_in(self, text: str) -> str:
        return text[self.value.start : self.value.end] if self.value else ""


@dataclass(frozen=True, slots=True)
class SearchRows:
    """A search as a form. It ends after any `:sorted by` with fields that follows it."""

    type: str
    rows: tuple[Row, ...]
    sort: tuple[tuple[str, bool], ...]  # (field, descending)
    ignores_empty: bool
    fields: Mapping[str, tuple[str, ...]]  # each with the comparisons that fit it
    sortable: tuple[str, ...]
    name_end: int  # of the type's name
    end: int

    def rewritten(self, text: str, rows: Sequence[tuple[str, str, str]], sort: Sequence[tuple[str, bool]]) -> str:
        """Returns the text with other rows, each a field, a comparison and a value's text, and another order."""
        as_written = {(row.field, row.comparison, row.value_in(text)): row for row in self.rows}
        constraints = []
        for name, comparison, value in rows:
            if comparison not in self.fields.get(name, ()):
                raise ExpressionError(f"A search for {self.type} cannot compare `{name}` by `{comparison}`.")
            value = "" if comparison in TAKE_NO_VALUE else value.strip()
            if value and (same := as_written.get((name, comparison, value))):
                constraints.append(text[same.start : same.end])
            else:
                rest = f" {comparison}" if comparison in TAKE_NO_VALUE else f" {comparison} {value}"
                constraints.append(spelled(name, "(", rest, self.fields) + rest)
        keys = []
        for name, descending in sort:
            if name not in self.sortable:
                raise ExpressionError(f"A search for {self.type} cannot be sorted by `{name}`.")
            rest = " descending" if descending else ""
            keys.append(spelled(name, ":sorted by ", rest, self.fields) + rest)
        made = f"({', '.join(constraints)})" if constraints else ""
        made += ":ignoring empty constraints" if constraints and self.ignores_empty else ""
        made += f":sorted by({', '.join(keys)})" if len(keys) > 1 else f":sorted by {keys[0]}" if keys else ""
        return text[: self.name_end] + made + text[self.end :]
