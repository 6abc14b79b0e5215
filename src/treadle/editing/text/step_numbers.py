"""Keeps `result of step N` with its step. It reads only tokens, so it also works in a workflow that has problems."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from treadle.definition.read.forms import AnyValue, BareExpression, Form, Text, inner_form
from treadle.editing.text.document import Splice
from treadle.editing.text.paths import AppPath
from treadle.expression.model import ExpressionError
from treadle.expression.syntax.tokens import Cursor, split_template

DELETED = 0  # no step has this number, so what read a deleted step is a problem until someone mends it


def renumbering(
    data: Any, form: Form | None, path: AppPath, new_number: Callable[[int], int]
) -> Iterator[tuple[AppPath, list[Splice]]]:
    """Yields the scalars within a value whose numbers change, each with the changes to its text."""
    if not isinstance(data, str):
        for part, inner in data.items() if isinstance(data, dict) else enumerate(data):
            within = form if isinstance(form, BareExpression) else inner_form(form, data, part)
            yield from renumbering(inner, within, (*path, part), new_number)
    elif splices := [
        Splice(start, end, str(new_number(number)))
        for start, end, number in _numbers(data, getattr(form, "short", form))
        if new_number(number) != number
    ]:
        yield path, splices


def _numbers(text: str, form: Form | None) -> Iterator[tuple[int, int, int]]:
    if not isinstance(form, BareExpression | Text | AnyValue):
        return
    position = 0
    with suppress(ExpressionError):
        for is_expression, piece in [(True, text)] if isinstance(form, BareExpression) else split_template(text):
            position = text.index(piece, position)
            cursor = Cursor(piece if is_expression else "")
            while cursor.next.kind != "end":
                if cursor.take("'s result", "' result"):  # a field
                    continue
                is_result, token = cursor.take("result of step"), cursor.next
                if is_result and token.kind == "number" and token.value.isdigit() and len(token.value) < 10:
                    yield position + token.start, position + token.end, int(token.value)
                if not is_result:
                    cursor.advance()
            position += len(piece)
