"""A `Context` over plain dictionaries, and stored lists that count their reads, for tests of expressions."""

from datetime import UTC, datetime

from treadle.errors import RunFailure
from treadle.expression.model import Test
from treadle.values.lists import CHUNK, ListView
from treadle.values.types import ID, Kind

NOW = datetime(2027, 1, 31, 9, tzinfo=UTC)

_TESTS = {
    Test.EQUAL: lambda field, value: field == value or (value is False and field is None),
    Test.LESS: lambda field, value: None not in (field, value) and field < value,
    Test.AT_MOST: lambda field, value: None not in (field, value) and field <= value,
    Test.GREATER: lambda field, value: None not in (field, value) and field > value,
    Test.AT_LEAST: lambda field, value: None not in (field, value) and field >= value,
    Test.EMPTY: lambda field, _: field in (None, ()),
    Test.IN: lambda field, values: field in values or (field is None and any(value is False for value in values)),
    Test.CONTAINS: lambda field, value: field in (None, ()) if value is None else value in (field or ()),
}
_OPPOSITES = {
    Test.NOT_EQUAL: Test.EQUAL,
    Test.NOT_EMPTY: Test.EMPTY,
    Test.NOT_IN: Test.IN,
    Test.NOT_CONTAINS: Test.CONTAINS,
}
_AGGREGATES = {"sum": sum, "average": lambda values: sum(values) / len(values), "min": min, "max": max}


class MemoryContext:
    """`things` maps a type's name to its things by id. `calls` records each read of them."""

    def __init__(self, schema, values=None, things=None, *, user=None, environ=None):
        self.schema, self.values, self.things = schema, dict(values or {}), things or {}
        self.now = self.scheduled = NOW
        self.user, self.environ = user, environ or {}
        self.calls = []

    def exists(self, type_name, thing):
        return thing in self.things.get(type_name, {})

    def field(self, type_name, thing, name):
        self.calls.append(("field", thing, name))
        return self._read(type_name, thing, name)

    def search(self, search, values, skip=0, limit=None):
        self.calls.append(("search", search, skip, limit))
        return tuple(self._rows(search, values)[skip:][:limit])

    def aggregate(self, search, values, function):
        self.calls.append((function, search))
        rows = self._rows(search, values)
        if function == "count":
            return float(len(rows))
        present = [row for row in rows if row is not None]
        return _AGGREGATES[function](present) if present else None

    def env(self, name):
        return self.environ.get(name)

    def _read(self, type_name, thing, name):
        empty = self.schema.types[type_name].fields[name].type.empty
        if not self.exists(type_name, thing):
            return empty
        return thing if name == ID else self.things[type_name][thing].get(name, empty)

    def _rows(self, search, values):
        found = list(self.things.get(search.type, {}))
        for (name, test), value in zip(search.constraints, values, strict=True):
            type_ = self.schema.types[search.type].fields[name].type.single
            if type_.kind is Kind.THING and isinstance(value, str) and not self.exists(type_.name, value):
                raise RunFailure(f"The {type_} in the constraint on `{name}` has been deleted.")
            matches, wanted = _TESTS[_OPPOSITES.get(test, test)], test not in _OPPOSITES
            found = [thing for thing in found if matches(self._read(search.type, thing, name), value) == wanted]
        for name, descending in reversed(search.order):
            column = {thing: self._read(search.type, thing, name) for thing in found}
            keys = {thing: () if value is None else (value,) for thing, value in column.items()}
            found.sort(key=keys.get, reverse=descending)
        if search.backward:
            found.reverse()
        return [self._read(search.type, thing, search.pick) for thing in found] if search.pick else found


class StoredList:
    """Items behind a `ListView`. `reads` counts the chunks that were fetched."""

    def __init__(self, items):
        self.items, self.reads = items, 0
        self.view = ListView(self._read, 1, 0, len(items))

    def _read(self, _, chunk):
        self.reads += 1
        return self.items[chunk * CHUNK : (chunk + 1) * CHUNK]
