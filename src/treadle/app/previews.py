"""The live data, for an expression of an app that is not live: to read only, for a short time, and without secrets."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from treadle.app.dashboard.names import NameView
from treadle.definition.model import Step
from treadle.engine.admin.control import find
from treadle.engine.state.deployment import Hold, parameters_of
from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure, TreadleError
from treadle.expression.model import Search
from treadle.store import Transaction
from treadle.store.backends.errors import StoreError
from treadle.store.codec import Sample
from treadle.store.queries.listings import Listings, RunFilter
from treadle.store.records import run_name
from treadle.store.trace import DONE
from treadle.values.dates import from_millis
from treadle.values.types import ID, Schema, Value, ValueType

SECONDS = 2.0
MOST_FOUND = 10_000  # things, by one search


@dataclass(frozen=True, slots=True)
class PastRun:
    name: str
    arguments: Mapping[str, tuple[ValueType, Value]]
    results: Mapping[str, tuple[Step, Value]]  # by key, those that history has kept whole
    user: str | None
    due: datetime


class Values(dict[str, Value]):
    """Finds a value when it is first read. An operator sets `this` for each item, so that is when to check the time."""

    def __init__(self, find_value: Callable[[str], Value], check_time: Callable[[], None]) -> None:
        self._find, self._check_time = find_value, check_time

    def __missing__(self, key: str) -> Value:
        self[key] = value = self._find(key)
        return value

    def __setitem__(self, key: str, value: Value) -> None:
        self._check_time()
        super().__setitem__(key, value)


class PreviewReader(Reader):
    """Refuses the types and fields that the live app lacks or has otherwise, and a search that finds too much."""

    def __init__(self, tx: Transaction, draft: Schema, find_value: Callable[[str], Value], run: PastRun | None) -> None:
        super().__init__(tx, Values(find_value, self.check_time), run.user if run else None, run.due if run else None)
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


class PreviewView(NameView):
    def past_run(self, workflow: str, name: str | None = None) -> PastRun | None:
        """Returns the named run of a workflow, or else its latest if it has had one lately."""
        unit, tx = self._unit, self._unit.tx
        if name is None:
            number = next((run.id for run in Listings(tx).runs(RunFilter(workflow), None, 1).items), None)
        else:
            number = find(tx, name).run
        run = None if number is None else tx.queue.find(number) or tx.history.find(number)
        if number is None or run is None or run.workflow != workflow:
            if name is None:
                return None
            raise TreadleError(f"{name} is not a run of `{workflow}`.")
        run = run.single(number)
        with suppress(Hold):  # its version no longer fits the app
            version = unit.deployment.workflow(tx, run.version)
            types, steps = parameters_of(version), {step.key: step for step in version.steps}
            arguments = {key: (types[key].type, value) for key, value in run.arguments.items() if key in types}
            done = (each for each in run.trace.entries() if each.outcome == DONE and each.path in steps)
            results = {each.path: (steps[each.path], each.result) for each in done if _is_whole(each.result)}
            return PastRun(run_name(number), arguments, results, unit.job(run.job).user_id, from_millis(run.due))
        return None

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


def _is_whole(value: Value) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    return not isinstance(value, Sample) and all(map(_is_whole, parts))
