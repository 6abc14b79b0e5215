"""A filter on things, as rows of a form: a field, a test and a value."""

from dataclasses import dataclass
from itertools import zip_longest

from starlette.datastructures import ImmutableMultiDict

from treadle.errors import BadValue, TreadleError, suggest
from treadle.expression.model import Search, Test
from treadle.values.convert import from_text
from treadle.values.folding import fold
from treadle.values.local_dates import periods
from treadle.values.names import WORDS
from treadle.values.types import Field, Kind, ThingType, Value, ValueType
from treadle.web.dashboard.context import RequestContext

MOST_ROWS = 20

_EMPTINESS = (Test.EMPTY, Test.NOT_EMPTY)
_EQUALITY = (Test.EQUAL, Test.NOT_EQUAL)
_ORDERS = (Test.LESS, Test.AT_MOST, Test.GREATER, Test.AT_LEAST)
_PARTS = (Test.CONTAINS, Test.NOT_CONTAINS)
_BY_KIND = {
    **dict.fromkeys(WORDS, _PARTS + _ORDERS),
    **dict.fromkeys((Kind.NUMBER, Kind.DATE, Kind.INTERVAL), _ORDERS),
    Kind.LIST: _PARTS,
}
TESTS = [*_EQUALITY, *_EMPTINESS, *_PARTS, *_ORDERS]


class BadCondition(TreadleError):
    """What is wrong with one row of a filter. Rows count from 0."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True, slots=True)
class Filter:
    rows: list[tuple[str, str, str]]

    @classmethod
    def of(cls, given: "ImmutableMultiDict[str, Value]") -> "Filter":
        rows = zip_longest(*(map(str, given.getlist(name)) for name in ("field", "test", "value")), fillvalue="")
        return cls([(field, test, value) for field, test, value in rows if field])

    def search(self, context: RequestContext, thing_type: ThingType) -> tuple[Search, list[Value]]:
        """Returns the constraints and their values, as the view's queries of things take them."""
        if len(self.rows) > MOST_ROWS:
            raise TreadleError(f"A filter has at most {MOST_ROWS} conditions. Remove some.")
        constraints, values = [], []
        for row, (name, test, text) in enumerate(self.rows):
            value_type = find_field(thing_type, name).type
            try:
                if test not in (known := tests_for(value_type)):
                    raise BadValue(f"This {value_type} cannot be tested with `{test}`. Use {', '.join(known)}.")
                values.append(_value(context, value_type.single, Test(test), text.strip()))
            except BadValue as error:
                raise BadCondition(row, f"`{name}`: {error}") from None
            constraints.append((name, Test(test)))
        return Search(thing_type.name, tuple(constraints)), values


def tests_for(value_type: ValueType) -> tuple[Test, ...]:
    return _EQUALITY + _EMPTINESS + _BY_KIND.get(value_type.kind, ())


def find_field(thing_type: ThingType, name: str) -> Field:
    if name not in thing_type.fields:
        raise TreadleError(f"{thing_type.name} has no field `{name}`. {suggest(name, thing_type.fields)}")
    return thing_type.fields[name]


def _value(context: RequestContext, value_type: ValueType, test: Test, text: str) -> Value:
    if test in _EMPTINESS or (test in _EQUALITY and not text):
        return None
    if not fold(text).strip():
        raise BadValue(f"`{test}` needs a value. Give one, or use `{Test.EMPTY}`.")
    if value_type.kind is Kind.DATE:
        return periods(text, context.zone, context.now)
    if value_type.kind is Kind.OPTION and test not in _EQUALITY:
        return text
    return from_text(text, value_type, context.definition.schema, context.zone)
