"""What expressions see of the database, and what reading it costs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

from treadle.engine.state import prices
from treadle.errors import RunFailure
from treadle.expression.model import Expression, Search, Test
from treadle.store import Transaction
from treadle.store.codec import Sample, Snapshot
from treadle.values.types import Kind, Value


class Reader:
    """The `Context` in which expressions read the database."""

    __slots__ = ("_fetched", "now", "scheduled", "tx", "user", "values", "workload")

    def __init__(
        self, tx: Transaction, values: dict[str, Value], user: str | None = None, scheduled: datetime | None = None
    ) -> None:
        self.tx, self.values, self.user = tx, values, user
        self.now = tx.now
        self.scheduled = scheduled or tx.now
        self.workload = 0.0
        self._fetched: set[str] = set()

    @contextmanager
    def seeing(self, values: dict[str, Value], scheduled: datetime) -> Iterator[None]:
        """Has expressions see another workflow's arguments and due time, for the length of the block."""
        outer, self.values, self.scheduled = (self.values, self.scheduled), values, scheduled
        try:
            yield
        finally:
            self.values, self.scheduled = outer

    def may_hold(self, condition: Expression | None) -> bool:
        """Returns False only if a new run's `only_when` is no. An error in it is left for that run to report."""
        with suppress(RunFailure):
            return condition is None or bool(condition.evaluate(self))
        return True

    def exists(self, type_name: str, thing: str) -> bool:
        return type(thing) is Snapshot or self.tx.things(type_name).exists(thing)

    def field(self, type_name: str, thing: str | None, name: str) -> Value:
        if type(thing) is Snapshot and name in thing.fields:
            if type(kept := thing.fields[name]) is Sample:
                raise RunFailure(
                    f"The list `{name}` was not kept as it was at the write, since the trigger did not read it then. "
                    "Pass over this step with `retry --skip-step`, or cancel the run."
                )
            return kept
        value = self.tx.things(type_name).get(thing, name)
        if thing is not None and thing not in self._fetched:
            self._fetched.add(thing)
            self.workload += prices.THING_READ
        if type(value) is str:
            self.workload += prices.CHARACTER * len(value)
        return value

    def search(
        self, search: Search, values: Sequence[Value], skip: int = 0, limit: int | None = None
    ) -> tuple[Value, ...]:
        self.refuse_deleted(search, values)
        return self._priced(self.tx.things(search.type).search(search, values, skip, limit))

    def matches(self, type_name: str, fields: tuple[str, ...], values: tuple[Value, ...]) -> tuple[str, ...]:
        """Returns the first two things that have these values, for a write that depends on them."""
        self.refuse_deleted(Search(type_name, tuple([(name, Test.EQUAL) for name in fields])), values)
        return self._priced(self.tx.things(type_name).matches(fields, values))

    def aggregate(self, search: Search, values: Sequence[Value], function: str) -> Value:
        self.refuse_deleted(search, values)
        self.workload += prices.AGGREGATE
        return self.tx.things(search.type).aggregate(search, values, function)

    def env(self, name: str) -> str | None:
        raise RunFailure(f"`env {name}` can be read only by an outside step or a setting.")

    def refuse_deleted(self, search: Search, values: Sequence[Value]) -> None:
        """Fails a search by a deleted thing: references to it are cleared, so that would find every orphan."""
        things = self.tx.things(search.type)
        for (name, test), value in zip(search.constraints, values, strict=True):
            wanted = things.type_of(name).single
            if wanted.kind is not Kind.THING or not value or test in (Test.EMPTY, Test.NOT_EMPTY):
                continue
            for thing in (value,) if isinstance(value, str) else value:
                if thing is not None and not self.tx.things(wanted.name).exists(thing):
                    raise RunFailure(
                        f"The search for {search.type} compares `{name}` with {wanted.name} {thing}, which was "
                        f"deleted. Search before deleting it, or add `only_when: … is not empty`."
                    )

    def _priced(self, found: tuple[Value, ...]) -> tuple[Value, ...]:
        characters = sum([len(value) for value in found if type(value) is str])
        self.workload += prices.SEARCH + prices.THING_READ * len(found) + prices.CHARACTER * characters
        return found
