"""What the panel under an expression field shows for a text and a cursor, and what each of its buttons does."""

from functools import cached_property
from typing import NamedTuple

from treadle.editing.checking.fields import Field
from treadle.expression.syntax.completion import Completion
from treadle.expression.syntax.outline import Mark
from treadle.expression.syntax.pieces import Piece
from treadle.expression.syntax.swapping import piece_at
from treadle.expression.syntax.tokens import literally
from treadle.values.types import Kind
from treadle.web.editor.marks import marks


class Change(NamedTuple):
    start: int
    end: int
    insert: str
    cursor: int


class Panel:
    def __init__(self, field: Field, text: str, cursor: int, *, is_moved: bool, wants_list: bool) -> None:
        """`is_moved` says that the cursor was put where it is, and did not get there by typing or choosing."""
        self._field, self._is_moved, self._wants_list = field, is_moved, wants_list
        self._found = found = field.read(text)
        if is_moved and found.expressions and not field.takes_text:  # beside its expression, there is nothing to do
            cursor = _within(cursor, found.expressions[0].start, found.expressions[-1].end)
        self._outline = outline = next((each for each in found.expressions if each.start <= cursor <= each.end), None)
        self._around = (
            list(outline.slot.around(_within(cursor, outline.slot.start, outline.slot.end))) if outline else []
        )
        self.text, self.cursor = text, cursor
        self.is_sound = not found.errors and not found.is_unfinished
        self.whole = outline.slot if outline else None
        self.slot = self._around[-1][0] if outline else None  # the innermost
        self.chosen = piece_at(outline, cursor) if outline and is_moved else None  # which the offers would replace

    @cached_property
    def search(self) -> Piece | None:
        """The innermost search that has the cursor."""
        pieces = (piece for slot, _ in reversed(self._around) for piece in slot.pieces)
        return next((each for each in pieces if each.search and each.start <= self.cursor <= each.search.end), None)

    @cached_property
    def offers(self) -> list[Completion]:
        wanted = self._field.wanted
        is_usually_typed = wanted is None or wanted.kind in (Kind.TEXT, Kind.NUMBER) or "${" in self.text
        if not self.slot and is_usually_typed and not self._wants_list:
            return []
        piece = self._around[-1][1] if self._around else None
        if self._is_moved and not self.chosen and piece and self.cursor < piece.end:
            return []  # it is among a piece's brackets, commas or constraints
        return self._field.offers(self.text, self.cursor, self.chosen)

    @property
    def groups(self) -> dict[str, list[Completion]]:
        """After a value, its fields come first, and then the groups that give the type that is needed.

        An expression seldom starts with a literal, so there the app's own data comes before those.
        """
        groups: dict[str, list[Completion]] = {}
        for each in self.offers:
            groups.setdefault(each.group, []).append(each)
        if "Values" in groups:  # they are sources
            return groups | {"Values": groups.pop("Values")} if self.slot is self.whole else groups
        first = [name for name, group in groups.items() if name == "Fields" or all(each.fits for each in group)]
        return {name: groups[name] for name in first} | groups

    @cached_property
    def active(self) -> Completion | None:
        """The offer that Enter takes, since it is half typed."""
        if not self.slot or self.chosen or self.is_sound or not self.offers:
            return None
        return self.offers[0] if self.text[self.offers[0].start : self.cursor].strip() else None

    @property
    def errors(self) -> tuple[Mark, ...]:
        """It has none while the next choice may mend them."""
        is_under_way = self.active or (self.whole and self.whole.needs_another_type and not self.chosen)
        return () if is_under_way or (self._found.is_unfinished and not self._is_moved) else self._found.errors

    @property
    def marks(self) -> str:
        return marks(self.text, self._field.is_bare, self.errors, self.chosen)

    @property
    def is_quoting(self) -> bool:
        """Whether the cursor was put between the straight quotes of a text."""
        piece = self.chosen
        return bool(piece and piece.kind == "text" and piece.start < self.cursor and self.text[piece.start] == '"')

    @property
    def removal(self) -> Change | None:
        """Takes out the chosen piece, or else the last one. A source stays as long as something applies to it."""
        outline, piece = self._outline, self.chosen or self._last_piece
        if outline is None or piece is None:
            return None
        slot = next((slot for slot, _ in self._around if slot.pieces and slot.start == piece.start), None)
        if slot is None:
            start = len(self.text[: piece.start].rstrip())
            return Change(start, piece.end, "", start)
        if piece.end < slot.end:
            return None
        if slot is self.whole and not self._field.is_bare:
            return Change(outline.start - 2, min(outline.end + 1, len(self.text)), "", outline.start - 2)
        return Change(piece.start, piece.end, "", piece.start)

    @property
    def _last_piece(self) -> Piece | None:
        """In an empty slot it is the piece that has the slot, unless that holds other work."""
        if self.slot and self.slot.pieces:
            return self.slot.pieces[-1]
        outer = self._around[-2][1] if len(self._around) > 1 else None
        return outer if outer and not outer.search and not any(slot.pieces for slot in outer.slots) else None

    @property
    def onward(self) -> int | None:
        """Where to go on from inside a piece: to its next empty slot, or else to its end."""
        if self.chosen and self.slot:
            return self.slot.end
        for piece in (piece for _, piece in reversed(self._around) if piece and piece.end > self.cursor):
            return next((slot.end for slot in piece.slots if slot.start > self.cursor and not slot.pieces), piece.end)
        return None

    @property
    def as_text(self) -> Change | None:
        """Makes plain text of a `${` that does not seem to begin an expression."""
        outline = self._outline
        if outline is None or not self._field.takes_text:
            return None
        if outline.is_readable and outline.slot.pieces and outline.end < len(self.text):
            return None
        plain = literally("${")
        return Change(outline.start - 2, outline.start, plain, self.cursor - 2 + len(plain))


def _within(cursor: int, start: int, end: int) -> int:
    return min(max(cursor, start), end)
