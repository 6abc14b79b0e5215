"""Text made of pieces."""

from collections.abc import Sequence
from datetime import tzinfo

from treadle.expression.model import Context, Term
from treadle.expression.running.model import Evaluate
from treadle.values.convert import MAX_TEXT, check_size, to_text
from treadle.values.numbers import number_text
from treadle.values.types import NUMBER


def template(parts: Sequence[tuple[Term, Evaluate]], zone: tzinfo) -> Evaluate:
    shown = [to_text(term.detail, zone) if term.op == "literal" else "" for term, _ in parts]
    holes = [(index, _printer(term, part, zone)) for index, (term, part) in enumerate(parts) if term.op != "literal"]

    if len(holes) == 1:
        [(at, only)] = holes
        before, after = "".join(shown[:at]), "".join(shown[at:])

        def around(context: Context) -> str | None:
            text = f"{before}{only(context)}{after}"
            if len(text) > MAX_TEXT:
                check_size(len(text))
            return text or None

        return around

    fixed = sum(map(len, shown))

    def fill(context: Context) -> str | None:
        pieces, size = shown.copy(), fixed
        for index, printer in holes:
            pieces[index] = piece = printer(context)
            if (size := size + len(piece)) > MAX_TEXT:
                check_size(size)
        return "".join(pieces) or None

    return fill


def _printer(term: Term, part: Evaluate, zone: tzinfo) -> Evaluate:
    if term.type == NUMBER:
        return lambda context: "" if (number := part(context)) is None else number_text(number)
    return lambda context: to_text(part(context), zone)
