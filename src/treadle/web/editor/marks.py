"""The spans that an expression field sets apart in its text. `expressions.css` has a class for each kind."""

import json
from collections.abc import Iterable, Sized

from treadle.editing.checking.checked import Checked
from treadle.editing.checking.fields import field_at
from treadle.editing.text.paths import AppPath
from treadle.expression.syntax.outline import Mark
from treadle.expression.syntax.pieces import Piece, Slot
from treadle.expression.syntax.tokens import find_inserts


def marks(text: str, is_bare: bool, wrong: Iterable[Mark | Slot] = (), chosen: Piece | None = None) -> str:
    """Returns JSON: each span's start, end and kind. Its offsets count code points."""
    spans = [(0, len(text), "dynamic")] if is_bare else []
    for start, end in () if is_bare else find_inserts(text):
        closed = min(end + 1, len(text))
        spans += [(start - 2, closed, "dynamic"), (start - 2, start - 1, "dollar"), (start - 2, start, "sign")]
        spans += [(end, closed, "sign")]
    spans += [(each.start, each.end, "wrong") for each in wrong]
    if chosen:
        spans += [(chosen.start, len(text[: chosen.head_end].rstrip(" (")), "chosen")]
    return json.dumps(spans)


def saved_marks(checked: Checked, path: AppPath, text: str, is_bare: bool, issues: Sized) -> str:
    """Returns the marks of a field as the draft has it. Only a field with issues is worth reading again."""
    text = text.replace("\r\n", "\n")  # as a textarea holds it
    if not issues or (field := field_at(checked, path)) is None:
        return marks(text, is_bare)
    found = field.read(text)
    return marks(text, is_bare, [*found.errors, *(each.slot for each in found.expressions if each.is_unfinished)])
