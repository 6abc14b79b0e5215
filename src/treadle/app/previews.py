"""The live data, for an expression of an app that is not live: to read only, for a short time, and without secrets."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from treadle.app.dashboard.names import NameView
from treadle.app.past_runs import PastRun, PastRunView
from treadle.engine.state.reader import Reader
from treadle.engine.state.time_limits import TimedValues, sharing_the_gil
from treadle.errors import RunFailure
from treadle.expression.model import Search
from treadle.store import Transaction
from treadle.store.backends.errors import StoreError
from treadle.values.types import ID, Schema, Value

SECONDS = 2.0
MOST_FOUND = 10_000  # things, by one search


class _Values(TimedValues):
    """Finds a value when it is first read."""

    def __init__(self, find_value: Callable[[str], Value], check: Callable[[], None]) -> None:
        super().__init__({}, sharing_the_gil(check))
        self._find = find_value

    def __missing__(self, key: str) -> Value:
        self[key] = value = self._find(key)
        return value


class PreviewReader(Reader):
    """Refuses the types and fields that the live app lacks or has otherwise, and a search that finds too much."""

    def __init__(self, tx: Transaction, draft: Schema, find_value: Callable[[str], Value], run: PastRun | None) -> None:
        super().__init__(tx, _Values(find_value, self.check_time), run.user if run else None, run.due if run else None)
        self._draft, self._end = draft, time.monotonic() + SECONDS

    def check_time(self) -> None:
        if time.monotonic() >= self._end:
            raise RunFailure(f"It takes over {SECONDS:g} s to work out, so it is not shown.") from None

    def exists(self, type_name: str, thing: str) -> bool:
        self._require_live(type_name, ID)
        return super().exists(type_name, thing)

    def field(self, type_name: str, thing: str | None, name: str) -> Value:
        self._require_live(type_name, name)
        return super().field(type_name, thing, name)

    def search(
        self, search: Search, values: Sequence[Value], skip: int = 0, limit: int | None = None
    ) -> tuple[Value, ...]:
        self._require_searchable(search)
        found = super().search(search, values, skip, MOST_FOUND + 1 if limit is None else min(limit, MOST_FOUND + 1))
        if len(found) > MOST_FOUND:
            raise RunFailure(f"The search finds over {MOST_FOUND:,} of {search.type}, which is too many to show.")
        return found

    def aggregate(self, search: Search, values: Sequence[Value], function: str) -> Value:
        self._require_searchable(search)
        return super().aggregate(search, values, function)

    def env(self, name: str) -> str | None:
        raise RunFailure(f"It reads the secret `{name}`, so it is not shown.")

    def _require_searchable(self, search: Search) -> None:
        for name in (search.pick or ID, *(name for name, _ in (*search.constraints, *search.order))):
            self._require_live(search.type, name)

    def _require_live(self, type_name: str, name: str) -> None:
        self.check_time()
        if not (columns := self.tx.catalog.columns(type_name)) or type_name not in self.tx.catalog.schema.types:
            raise RunFailure(f"The type {type_name} is not live yet, so it has no data to show.")
        if name not in columns or name not in self.tx.catalog.schema.types[type_name].fields:
            raise RunFailure(f"`{name}` of {type_name} is not live yet, so it has no data to show.")
        if (live := columns[name].type) != self._draft.types[type_name].fields[name].type:
            raise RunFailure(f"`{name}` of {type_name} is {live} until the draft is live, so it has no data to show.")


class PreviewView(NameView, PastRunView):
    @contextmanager
    def reading(
        self, draft: Schema, find_value: Callable[[str], Value], run: PastRun | None
    ) -> Iterator[PreviewReader]:
        """Yields a context for a draft's expressions. The view must end with the block."""
        tx = self._unit.tx
        reader = PreviewReader(tx, draft, find_value, run)
        try:
            with tx.journal.connection.time_limit(SECONDS):
                yield reader
        except StoreError:
            reader.check_time()
            raise

    def without_secrets(self, text: str) -> str:
        return self._unit.scrubber.text(text) if self._unit.scrubber else text
