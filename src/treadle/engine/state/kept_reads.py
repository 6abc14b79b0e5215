"""Lets expressions be evaluated later on the data as it is now, by keeping what they read."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256

from treadle.definition.naming.new_names import TYPES, NewNames
from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.expression.closures import Builder
from treadle.expression.model import Expression, Scope, Search
from treadle.expression.terms import free_names
from treadle.store.codec import Snapshot, encode
from treadle.values.lists import ListView
from treadle.values.types import Kind, Schema, Value, ValueType

_BRANCHING = ("if", "and", "or", "defaulting to")


class KeptReads(Reader):
    """Answers from `kept` what has been read before, and adds to it what has not. `now` counts as a read."""

    __slots__ = ("kept",)

    def __init__(self, reader: Reader, kept: dict[str, Value]) -> None:
        super().__init__(reader.tx, reader.values, reader.user, reader.scheduled)
        self.kept, self.now = kept, kept.setdefault("now", reader.now)

    def read_for(self, expression: Expression, scope: Scope) -> Value:
        """Reads for an expression and for each of its branches. Returns its value, or empty if it fails."""
        for term in expression.term.walk():
            for branch in term.operands[1:] if term.op in _BRANCHING else ():
                with suppress(RunFailure):
                    if free_names(branch) <= self.values.keys():
                        Builder(scope)(branch)(self)
        with suppress(RunFailure):
            return expression.evaluate(self)
        return expression.type.empty

    def exists(self, type_name: str, thing: str) -> bool:
        read = partial(super().exists, type_name, thing)
        return type(thing) is Snapshot or bool(self._once(read, type_name, None, str(thing)))

    def field(self, type_name: str, thing: str | None, name: str) -> Value:
        if type(thing) is Snapshot and name in thing.fields:
            return super().field(type_name, thing, name)
        return self._once(partial(super().field, type_name, thing, name), type_name, name, _plain(thing))

    def search(
        self, search: Search, values: Sequence[Value], skip: int = 0, limit: int | None = None
    ) -> tuple[Value, ...]:
        return tuple(self._searched(partial(super().search, search, values, skip, limit), search, values, skip, limit))

    def aggregate(self, search: Search, values: Sequence[Value], function: str) -> Value:
        return self._searched(partial(super().aggregate, search, values, function), search, values, function)

    def _searched(self, read: Callable[[], Value], search: Search, values: Sequence[Value], *rest: Value) -> Value:
        """Only options stand in the question as they are, since any other value may be long or secret."""
        schema, tests = self.tx.catalog.schema, []
        for (name, test), value in zip(search.constraints, map(_plain, values), strict=True):
            is_option = (type_ := _type_of(schema, search.type, name)) and type_.single.kind is Kind.OPTION
            tests.append((name, str(test), value if is_option else sha256(encode(value).encode()).hexdigest()[:24]))
        return self._once(read, search.type, search.pick, (search.backward, *rest), tests, search.order)

    def _once(self, read: Callable[[], Value], *question: Value) -> Value:
        """A question is a type, the field that it reads, what has no name in it, and a search's tests and order."""
        if (key := encode(question)) not in self.kept:
            self.kept[key] = read()
        return self.kept[key]


def renamed_reads(
    kept: Mapping[str, Value], schema: Schema, names: NewNames, renamed: Callable[[Value, ValueType | None], Value]
) -> dict[str, Value]:
    """Returns what was kept, under new names. `renamed` gives those to a value."""

    def entry(answer: Value, type_name: str, read: str | None, rest: Value, *search: Value) -> tuple[str, Value]:
        new, type_of = partial(names.of, (*TYPES, type_name)), partial(_type_of, schema, type_name)
        if search:
            tests = [(new(name), test, renamed(value, type_of(name))) for name, test, value in search[0]]
            search = tests, [(new(name), descending) for name, descending in search[1]]
        return encode((names.type(type_name), read and new(read), rest, *search)), renamed(answer, type_of(read))

    return dict(entry(each, *json.loads(key)) if key != "now" else (key, each) for key, each in kept.items())


def _type_of(schema: Schema, type_name: str, name: str | None) -> ValueType | None:
    field = schema.types[type_name].declared.get(name or "") if type_name in schema.types else None
    return field.type if field else None


def _plain(asked: Value) -> Value:
    """Returns a part of a question in a form that is the same after it has been stored."""
    if isinstance(asked, list | tuple | ListView):
        return tuple(map(_plain, asked))
    return str(asked) if isinstance(asked, str) else asked
