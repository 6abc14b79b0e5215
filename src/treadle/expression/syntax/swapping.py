"""Swaps one piece of an expression for another. What follows it stays, and so do operands that still fit."""

import re
from dataclasses import replace

from treadle.expression.model import Scope
from treadle.expression.syntax.completion import (
    FOLLOW_A_VALUE,
    LONGEST_TRIED,
    Completion,
    changes_among,
    completions_at,
)
from treadle.expression.syntax.outline import Opening, Outline, outline
from treadle.expression.syntax.pieces import Piece
from treadle.values.types import ValueType

_EMPTY_ARGUMENTS = re.compile(r"(, )*\)")


def piece_at(found: Outline, cursor: int) -> Piece | None:
    """Returns the piece in whose own words a cursor is. Just after a piece there is none, so that more can be added."""
    pieces = [_wrong_part(piece, found) if piece.kind == "unread" else piece for piece in found.slot.walk()]
    if any(piece.end == cursor for piece in pieces):
        return None
    return next((piece for piece in pieces if piece.start <= cursor < piece.head_end), None)


def replacements(
    text: str, piece: Piece, scope: Scope, wanted: ValueType | None, span: tuple[int, int]
) -> list[Completion]:
    """Returns what can stand in place of a piece of the expression that is a span of the text."""
    without = text[: piece.start] + text[piece.end :]
    offers = []
    for opening in outline(text, scope, wanted, (span[0], piece.start)).openings:
        if opening.at == piece.start and opening.kind != "word":
            for made in completions_at(opening, without, piece.start):
                made = replace(made, end=piece.end)
                if span[1] - span[0] <= LONGEST_TRIED:
                    made = _apart_from_the_rest(_with_operands(made, piece, opening, text), opening, text[: span[1]])
                offers.append(made)
    return [offer for offer in changes_among(offers, text) if offer.label != piece.label or piece.kind == "text"]


def _wrong_part(unread: Piece, found: Outline) -> Piece:
    """Narrows what could not be read to the words at which reading stopped."""
    start = max([unread.start, *(opening.at for opening in found.openings if opening.at < unread.end)])
    end = max((mark.end for mark in found.mistakes if mark.end > start), default=unread.end)
    return replace(unread, label=unread.label[start - unread.start : end - unread.start], start=start, end=end)


def _with_operands(made: Completion, old: Piece, opening: Opening, text: str) -> Completion:
    """Fills an offer's empty slots with the operands of the piece that it replaces, if they fit there."""
    before, after = made.insert[: made.cursor - made.start], made.insert[made.cursor - made.start :]
    operands = [text[slot.start : slot.end] for slot in old.slots[: after.count(",") + 1] if slot.pieces]
    has_slots = _EMPTY_ARGUMENTS.match(after) or before.endswith(" ")
    if not (operands and has_slots and opening.kind in FOLLOW_A_VALUE):
        return made
    before, after = before + ", ".join(operands), after.replace(", ", "", len(operands) - 1)
    if outline(text[opening.subject_start : made.start] + before + after, opening.scope).mistakes:
        return made
    return replace(made, insert=before + after, cursor=made.start + len(before if "," in after else before + after))


def _apart_from_the_rest(made: Completion, opening: Opening, text: str) -> Completion:
    """Puts parentheses around the value up to the new piece, if only then what follows applies to all of that."""
    has_slot = made.cursor < made.start + len(made.insert)
    if not (opening.kind in ("arithmetic", "comparison", "logic") or (opening.kind == "source" and has_slot)):
        return made
    start = made.start if opening.kind == "source" else opening.subject_start
    value, rest = text[start : made.start] + made.insert, text[made.end :]

    def misreadings(written: str) -> int:
        found, after = outline(written + rest, opening.scope), len(written + rest) - len(rest.lstrip())
        takes_in_the_rest = any(piece.start < len(written) and after < piece.end for piece in found.slot.pieces)
        return takes_in_the_rest + sum(mark.is_ambiguity for mark in found.mistakes)

    if not rest.strip() or not (before := misreadings(value)) or misreadings(f"({value})") >= before:
        return made
    return replace(made, start=start, insert=f"({value})", cursor=made.cursor + 1)
