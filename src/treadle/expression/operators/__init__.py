"""Every operator that follows a colon: its spellings, its types and what it does."""

from functools import lru_cache

from treadle.expression.operators import dates, formats, lists, numbers, patterns, text
from treadle.expression.operators.model import ANY, PRINTABLE, Operator, Parameter
from treadle.values.types import TEXT, ValueType

OPERATORS = (
    *text.OPERATORS,
    *patterns.OPERATORS,
    *numbers.OPERATORS,
    *dates.OPERATORS,
    *lists.OPERATORS,
    *formats.OPERATORS,
    Operator(
        "defaulting to", ANY, ANY, None, (Parameter("default", ANY),), meaning="Another value where this one is empty."
    ),
    Operator("converted to text", PRINTABLE, TEXT, None, meaning="The value as text."),
)


@lru_cache(maxsize=256)
def spellings_for(subject: ValueType) -> dict[str, Operator]:
    """Returns the operators that work on a type. Where two share a spelling, the earlier has it."""
    found: dict[str, Operator] = {}
    for operator in OPERATORS:
        if operator.works_on(subject):
            for spelling in operator.spellings:
                found.setdefault(spelling, operator)
    return found
