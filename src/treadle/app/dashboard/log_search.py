"""Finds the runs with a text in their arguments as a page shows them, in their steps' results or in their errors."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.queries import paging
from treadle.store.queries.mentions import mentioning
from treadle.store.queries.names import Names
from treadle.store.queries.paging import Key, Page
from treadle.store.records import Run
from treadle.values.convert import to_text
from treadle.values.exact import Exact
from treadle.values.folding import fold
from treadle.values.lists import CHUNK, ListView
from treadle.values.local_dates import shown_date
from treadle.values.names import ID_END
from treadle.values.types import Kind, Value, ValueType

FIRST_BATCH, LARGEST_BATCH, MOST_RUNS = 125, 2000, 20_000  # runs
ITEMS_PER_RUN = 4  # items of long lists that count as one run

Types = Mapping[str, ValueType]


class LogSearch:
    """One search. It is made in Python, since a thing's name and a date's text are not in what is stored."""

    def __init__(self, unit: UnitOfWork, text: str, types_of: Callable[[str], Types]) -> None:
        """`types_of` returns the types of a version's parameters."""
        self._unit, self._text, self._folded, self._types_of = unit, text, fold(text), types_of
        definition = unit.deployment.definition
        self._schema, self._zone = definition.schema, definition.settings.zone
        self._things: dict[tuple[str, str], bool] = {}  # by type and id, whether it is shown with the text
        self._places: dict[int, list[int]] = defaultdict(list)  # by stored list, the items with the text, in order
        self._searched: set[tuple[int, range]] = set()  # lists, each with some of its chunks
        self._items_read: Counter[int] = Counter()  # by list
        self._most_read = self._all_read = 0

    def page(self, read: Callable[[int, Key | None], Page[Run]], limit: int, after: Key | None) -> Page[Run]:
        """Returns a page of the matches among the runs that `read` pages through. It stops early after a window."""
        found: list[Run] = []
        size, seen, window = FIRST_BATCH, 0, min(MOST_RUNS, paging.WINDOW)
        while True:
            page = read(min(size, window - seen), after)
            mentioned = mentioning(self._unit.tx, self._text, [run.last for run in page.items])
            self._look_up(pair for run in page.items for pair in self._things_of(run))
            for run in page.items:
                # The longest list does not count, or a loop that passes it on would take a page for each run.
                if seen + (self._all_read - self._most_read) // ITEMS_PER_RUN >= window:
                    return Page(found, after, seen)
                if run.last in mentioned or self.has_in_arguments(run):
                    if len(found) == limit:
                        return Page(found, (found[-1].last,))
                    found.append(run)
                seen, after = seen + 1, (run.last,)
            if not page.next or page.window or seen >= window:
                return Page(found, page.next, (page.window or seen) if page.next else None)
            size = min(2 * size, LARGEST_BATCH)

    def has_in_arguments(self, run: Run) -> bool:
        types = self._types_of(run.version)
        if run.fan_out and run.item is not None:
            for name, values in run.fan_out.each.items():
                is_batched = name in run.fan_out.batched
                first = run.item * (run.fan_out.batch if is_batched else 1)
                own, kind = values[first : first + (run.items if is_batched else run.count)], types.get(name)
                if self._reads(name) or self._has_item(own, kind and (kind.single if is_batched else kind)):
                    return True
        return self._has_named(run.arguments, types)

    def _has_named(self, values: Mapping[str, Value], types: Types) -> bool:
        return any(self.has(value, types.get(name), f"{name} ") for name, value in values.items())

    def has(self, value: Value, kind: ValueType | None, label: str = "") -> bool:
        if type(value) is Exact:
            value = value.value
        if isinstance(value, tuple | ListView):
            return self._reads(label) or self._has_item(value, kind and kind.item)
        if isinstance(value, dict):
            return self._reads(label) or self._has_named(value, self._schema.known_fields(kind))
        if value is None:
            return self._reads(f"{label}empty")
        if isinstance(value, datetime):
            return self._reads(label + shown_date(value, self._zone))
        if kind and kind.kind is Kind.THING and kind.name in self._schema.types:
            if (kind.name, value) not in self._things:
                self._look_up([(value, kind)])
            return self._things.get((kind.name, value), False) or self._reads(label)
        return self._reads(label + to_text(value, self._zone))

    def _has_item(self, items: Value, kind: ValueType | None) -> bool:
        if not isinstance(items, ListView):
            return bool(self._matching(items, kind))
        stored, chunks = items.list_id, range(items.start // CHUNK, (items.stop - 1) // CHUNK + 1)
        places = self._places[stored]

        def is_found() -> bool:
            return bisect_left(places, items.start) < bisect_left(places, items.stop)

        for chunk in () if is_found() or (stored, chunks) in self._searched else chunks:
            if (stored, alone := range(chunk, chunk + 1)) not in self._searched:
                self._searched.add((stored, alone))
                values, at = items.read(stored, chunk), bisect_left(places, chunk * CHUNK)
                places[at:at] = [chunk * CHUNK + place for place in self._matching(values, kind)]
                self._items_read[stored] += len(values)
                self._all_read += len(values)
                self._most_read = max(self._most_read, self._items_read[stored])
                if is_found():
                    return True
        if not (found := is_found()):
            self._searched.add((stored, chunks))
        return found

    def _matching(self, items: Iterable[Value], kind: ValueType | None) -> list[int]:
        self._look_up((item, kind) for item in items)
        return [place for place, item in enumerate(items) if self.has(item, kind)]

    def _things_of(self, run: Run) -> Iterable[tuple[Value, ValueType]]:
        types = self._types_of(run.version)
        for name, value in run.arguments.items():
            if (kind := types.get(name)) and kind.single.kind is Kind.THING:
                yield from ((item, kind.single) for item in (value if type(value) is tuple else [value]))

    def _look_up(self, values: Iterable[tuple[Value, ValueType | None]]) -> None:
        """Reads the names of the things among some values, with one query for each type."""
        wanted: dict[str, set[str]] = defaultdict(set)
        for value, kind in values:
            if kind and kind.kind is Kind.THING and isinstance(value, str) and (kind.name, value) not in self._things:
                wanted[kind.name].add(str(value))
        for type_name in wanted.keys() & self._schema.types.keys():
            names = Names(self._unit.tx, type_name).of(wanted[type_name])
            for thing in wanted[type_name]:
                name = names.get(thing, f"deleted {type_name}")
                self._things[type_name, thing] = self._reads(name) or self._is_id(thing)

    def _is_id(self, thing: str) -> bool:
        """Returns whether the text is the id or a long part of it. A short number is a part of many."""
        return self._text == thing or (len(self._text) >= ID_END and self._text in thing)

    def _reads(self, shown: str) -> bool:
        return self._folded in fold(shown)
