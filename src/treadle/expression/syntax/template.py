"""Text with `${...}` in it."""

import re

from treadle.expression.model import ExpressionError
from treadle.expression.syntax.tokens import BACKTICKED, QUOTED
from treadle.values.dates import quoted

# A brace inside quotes or backticks closes nothing.
_INSERT = re.compile(rf'\$\{{((?:{QUOTED}|{BACKTICKED}|[^}}"`\u201c-\u201e])*+)\}}', re.DOTALL)


def split_template(text: str) -> list[tuple[bool, str]]:
    """Returns the pieces in order, each with whether it is an expression. No literal piece is empty."""
    pieces, position = [], 0
    while (start := text.find("${", position)) >= 0:
        if not (insert := _INSERT.match(text, start)):
            raise ExpressionError(
                f"{quoted(text[start:])} has no closing `}}`, or a quote in it is never closed. "
                'Close it, or write `${"${"}` for the two characters themselves.'
            )
        if insert[1].startswith("{") and text.startswith("}", insert.end()):
            raise ExpressionError(
                f"{quoted(insert[0] + '}')} has double braces. Use single ones: `${{{insert[1][1:].strip()}}}`."
            )
        if start > position:
            pieces.append((False, text[position:start]))
        pieces.append((True, insert[1].strip()))
        position = insert.end()
    if position < len(text):
        pieces.append((False, text[position:]))
    return pieces
