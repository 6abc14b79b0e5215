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
                if opening.kind in FOLLOW_A_VALUE and span[1] - span[0] <= LONGEST_TRIED:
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
    if not operands or not (_EMPTY_ARGUMENTS.match(after) or before.endswith(" ")):
        return made
    before, after = before + ", ".join(operands), after.replace(", ", "", len(operands) - 1)
    if outline(text[opening.subject_start : made.start] + before + after, opening.scope).mistakes:
        return made
    return replace(made, insert=before + after, cursor=made.start + len(before if "," in after else before + after))


def _apart_from_the_rest(made: Completion, opening: Opening, text: str) -> Completion:
    """Puts parentheses around the value up to the new piece, if only that makes what follows read in one way."""
    if opening.kind not in ("arithmetic", "logic"):
        return made
    value, rest = text[opening.subject_start : made.start] + made.insert, text[made.end :]

    def ambiguities(written: str) -> int:
        return sum(mark.is_ambiguity for mark in outline(written + rest, opening.scope).mistakes)

    if not (before := ambiguities(value)) or ambiguities(f"({value})") >= before:
        return made
    return replace(made, start=opening.subject_start, insert=f"({value})", cursor=made.cursor + 1)
