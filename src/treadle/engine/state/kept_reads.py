"""Lets expressions be evaluated later on the data as it is now, by keeping what they read."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256

from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.expression.closures import Builder
from treadle.expression.model import Expression, Scope, Search
from treadle.expression.terms import free_names
from treadle.store.codec import Snapshot, encode
from treadle.values.lists import ListView
from treadle.values.types import Value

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
        return type(thing) is Snapshot or bool(self._once(super().exists, type_name, thing))

    def field(self, type_name: str, thing: str | None, name: str) -> Value:
        if type(thing) is Snapshot and name in thing.fields:
            return super().field(type_name, thing, name)
        return self._once(super().field, type_name, thing, name)

    def search(
        self, search: Search, values: Sequence[Value], skip: int = 0, limit: int | None = None
    ) -> tuple[Value, ...]:
        return tuple(self._once(super().search, search, values, skip, limit))

    def aggregate(self, search: Search, values: Sequence[Value], function: str) -> Value:
        return self._once(super().aggregate, search, values, function)

    def _once(self, read: Callable[..., Value], *asked: Value) -> Value:
        key = sha256(encode(_plain(asked)).encode()).hexdigest()[:24]
        if key not in self.kept:
            self.kept[key] = read(*asked)
        return self.kept[key]


def _plain(asked: Value) -> Value:
    """Returns a part of a question in a form that is the same after it has been stored."""
    if isinstance(asked, list | tuple | ListView):
        return tuple(map(_plain, asked))
    return str(asked) if isinstance(asked, Search | str) else asked
