"""A filter on things, as rows of a form: a field, a test and a value."""

from dataclasses import dataclass
from itertools import zip_longest

from starlette.datastructures import ImmutableMultiDict

from treadle.app.data import about
from treadle.errors import BadValue, TreadleError, suggest
from treadle.expression.model import Search, Test
from treadle.values.convert import from_text
from treadle.values.types import Field, Kind, ThingType, Value
from treadle.web.dashboard.context import RequestContext

MOST_ROWS = 20

_EMPTINESS = (Test.EMPTY, Test.NOT_EMPTY)
_ANY = (Test.EQUAL, Test.NOT_EQUAL, *_EMPTINESS)
_ORDERS = (Test.LESS, Test.AT_MOST, Test.GREATER, Test.AT_LEAST)
_PARTS = (Test.CONTAINS, Test.NOT_CONTAINS)
_BY_KIND = {
    **dict.fromkeys((Kind.TEXT, Kind.FILE), _ANY + _PARTS + _ORDERS),
    **dict.fromkeys((Kind.NUMBER, Kind.DATE, Kind.INTERVAL), _ANY + _ORDERS),
    Kind.LIST: _PARTS + _EMPTINESS,
}
TESTS = [test.value for test in _BY_KIND[Kind.TEXT]]


@dataclass(frozen=True, slots=True)
class Filter:
    rows: list[tuple[str, str, str]]

    @classmethod
    def of(cls, given: "ImmutableMultiDict[str, Value]") -> "Filter":
        rows = zip_longest(*(map(str, given.getlist(name)) for name in ("field", "test", "value")), fillvalue="")
        return cls([(field, test, value) for field, test, value in rows if field])

    def search(self, context: RequestContext, thing_type: ThingType) -> tuple[Search, list[Value]]:
        if len(self.rows) > MOST_ROWS:
            raise TreadleError(f"A filter has at most {MOST_ROWS} conditions. Remove some.")
        constraints, values = [], []
        for name, test, text in self.rows:
            field = find_field(thing_type, name)
            with about(f"`{name}`"):
                if test not in (known := _BY_KIND.get(field.type.kind, _ANY)):
                    raise BadValue(f"This {field.type} cannot be tested with `{test}`. Use {', '.join(known)}.")
                text = "" if test in _EMPTINESS else text
                values.append(from_text(text, field.type.single, context.definition.schema, context.zone))
            constraints.append((name, Test(test)))
        return Search(thing_type.name, tuple(constraints)), values


def find_field(thing_type: ThingType, name: str) -> Field:
    if name not in thing_type.fields:
        raise TreadleError(f"{thing_type.name} has no field `{name}`. {suggest(name, thing_type.fields)}")
    return thing_type.fields[name]
