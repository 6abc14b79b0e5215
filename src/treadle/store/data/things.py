"""Reads and writes things. Within a transaction a thing is read once, and its writes go through the journal."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from operator import length_hint

from treadle.causes import cause_of
from treadle.errors import RunFailure
from treadle.expression.model import Search
from treadle.store.backends.base import ADD, READ, WRITE
from treadle.store.data import search as searches
from treadle.store.data.layout import Column, Layout, Layouts
from treadle.store.data.list_fields import ListCache, ListField, read_together
from treadle.store.journal import Journal
from treadle.store.page_size import BATCH_BYTES, batch_lengths
from treadle.values.convert import to_text
from treadle.values.dates import from_millis, to_millis
from treadle.values.lists import MAX_ITEMS, check_length
from treadle.values.types import CREATED, ID, MODIFIED, Kind, Value, ValueType

Fields = dict[str, Value]
Watcher = Callable[["Things", str], None]

MOST_CACHED = 20_000
MOST_CACHED_BYTES = 32_000_000
MOST_AHEAD = 64  # things read at once, which saves 30,000 instructions for each, or on PostgreSQL a round trip
NEAR = 8
_NONE: Mapping[str, Sequence[Value]] = {}
_ids = random.SystemRandom()


class ThingTables:
    """The things of every type, as one transaction sees them."""

    def __init__(self, journal: Journal, layouts: Layouts, lists: ListCache, now: datetime) -> None:
        self.journal, self.lists, self.now, self.millis = journal, lists, now, to_millis(now)
        self.watchers: Mapping[str, Watcher] = {}  # by type; each is told of a thing just before it is written
        self._layouts = layouts
        self._things: dict[str, Things] = {}
        # Ids count up from a random start, so that a transaction adds to one end of the index.
        self._id_prefix = f"{self.millis:013}x"
        self._serial = _ids.randrange(10**17, 9 * 10**17)

    def things(self, type_name: str) -> Things:
        if (things := self._things.get(type_name)) is None:
            things = self._things[type_name] = Things(self, self._layouts[type_name])
        return things

    def new_id(self) -> str:
        self._serial += random.getrandbits(32) + 1
        return f"{self._id_prefix}{self._serial}"

    def catch_up(self, millis: int) -> None:
        """Moves the time forward after a lock. Its last holder may have begun later, and things must stay in order."""
        if millis > self.millis:
            self.millis, self.now = millis, from_millis(millis)

    def forget(self) -> None:
        for things in self._things.values():
            things.forget()

    def reset(self) -> None:
        self._things.clear()


class Things:
    """The things of one type, as one transaction sees them."""

    def __init__(self, data: ThingTables, layout: Layout) -> None:
        self.type_name = layout.name
        self._data, self._journal, self._layout = data, data.journal, layout
        self._rows: dict[str, Fields | None] = {}  # a list field holds its stamp
        self._bytes_held = 0  # read or written into `_rows`
        self._locked = 0 if data.journal.locks.needed else WRITE
        self._unsent = False  # the journal may hold writes to things that are not in `_rows`

    def type_of(self, name: str) -> ValueType:
        return self._layout.columns[name].type

    def exists(self, thing: str) -> bool:
        return self._row(thing) is not None

    def get(self, thing: str | None, name: str) -> Value:
        row = None if thing is None else self._row(thing)
        column = self._layout.columns[name]
        if row is None:
            return column.type.empty
        return self._list(row, column).read() if column.many else row[name]

    def read(self, thing: str) -> Fields | None:
        row = self._row(thing)
        return row and {**row, **{name: self.get(thing, name) for name in self._layout.lists}}

    def create(self, values: Mapping[str, Value]) -> str:
        layout, data = self._layout, self._data
        if not self._locked & ADD:
            self._lock(ADD)
        row = {**layout.blank, CREATED: data.now, MODIFIED: data.now, **values}
        if row[ID] is None:
            row[ID] = data.new_id()
        elif self.exists(row[ID]):
            raise self._clash(layout.columns[ID], row[ID], row[ID])
        thing: str = row[ID]
        self._check(thing, row)
        if watcher := data.watchers.get(self.type_name):
            self._rows[thing] = None
            watcher(self, thing)
        for name in layout.lists:
            items, row[name] = values.get(name, layout.defaults.get(name)), None
            if items:
                row[name] = self._list(row, layout.columns[name]).set(items, partial(self._existing, name))
        cells = list(row.values())
        for place, column in layout.converted:  # reusing `millis` saves 6% of a list's instructions
            cells[place] = data.millis if cells[place] is data.now else column.to_cell(cells[place])
        self._journal.write(layout.table, layout.insert, cells)
        self._remember(thing, row, values)
        return thing

    def change(
        self,
        thing: str,
        values: Mapping[str, Value],
        add: Mapping[str, Sequence[Value]] = _NONE,
        remove: Mapping[str, Sequence[Value]] = _NONE,
    ) -> bool:
        """Changes a thing. Returns False, and leaves `Modified Date` alone, where nothing differs or it is gone."""
        if self._locked != WRITE:
            self._lock(WRITE)
        if (row := self._row(thing)) is None:
            return False
        columns, new = self._layout.columns, dict(values)
        self._check(thing, new)
        if watcher := self._data.watchers.get(self.type_name):
            watcher(self, thing)
        for name in self._layout.lists:
            if name in values:
                new[name] = self._list(row, columns[name]).set(values[name] or (), partial(self._existing, name))
            if name in add:
                new[name] = self._list({**row, **new}, columns[name]).add(self._existing(name, add[name]))
            if name in remove:
                new[name] = self._list({**row, **new}, columns[name]).remove(remove[name])
        changes = {name: value for name, value in new.items() if value != row[name]}
        if changes:
            changes[MODIFIED] = values.get(MODIFIED, self._data.now)
            self._update(thing, row, changes)
        return bool(changes)

    def delete(self, thing: str) -> bool:
        self._lock(WRITE)
        if (row := self._row(thing)) is None:
            return False
        layout = self._layout
        if watcher := self._data.watchers.get(self.type_name):
            watcher(self, thing)
        for name in layout.lists:
            self._list(row, layout.columns[name]).clear()
        self._journal.write(layout.table, f"DELETE FROM {layout.table} WHERE {layout.id} = ?", (thing,))
        self._remember(thing, None, _NONE)
        for column in layout.referrers:
            self._data.things(column.type_name)._clear_references(column, thing)
        return True

    def search(
        self, search: Search, values: Sequence[Value], skip: int = 0, limit: int | None = None
    ) -> tuple[Value, ...]:
        self._lock(READ)
        most = MAX_ITEMS + 1 if limit is None else min(limit, MAX_ITEMS + 1)
        sql, cells = searches.select(self._layout, search, values, min(skip, 2**62), most)
        column = self._layout.columns[search.pick or ID]
        # A stream costs 1.5 µs more on SQLite, and two more round trips on PostgreSQL.
        rows = self._journal.query(sql, *cells) if most <= MOST_AHEAD else self._journal.stream(sql, *cells)
        found = tuple([cell for (cell,) in rows])
        check_length(len(found))
        return tuple(map(column.from_cell, found)) if column.converts else found

    def aggregate(self, search: Search, values: Sequence[Value], function: str) -> Value:
        self._lock(READ)
        return searches.aggregate(self._journal, self._layout, search, values, function)

    def scan(self, fields: Sequence[str]) -> Iterator[tuple[Value, ...]]:
        """Yields some fields of every thing, in creation order. The caller may change those things."""
        self._lock(READ)
        layout = self._layout
        columns = [layout.columns[name] for name in fields]
        order = ", ".join(layout.creation_order)
        select = f"SELECT {order}, {', '.join([layout.id, *(column.sql for column in columns)])} FROM {layout.table}"
        texts = [column.sql for column in columns if column.kind in (Kind.TEXT, Kind.FILE) and not column.many]
        self._journal.flush()
        lengths = batch_lengths(self._journal.connection, texts, f"FROM {layout.table} ORDER BY {order}")
        left = next(lengths)
        page = self._journal.query(f"{select} ORDER BY {order} LIMIT ?", left)
        while page:
            lists = {
                column.id: read_together(
                    self._journal, column, column.items_table, [row[2] for row in page if row[place]]
                )
                for place, column in enumerate(columns, 3)
                if column.many
            }
            for _, _, thing, *cells in page:
                yield tuple(
                    (lists[column.id](thing) if cell else ()) if column.many else column.from_cell(cell)
                    for column, cell in zip(columns, cells, strict=True)
                )
            created, seq = layout.creation_order
            left = left - len(page) or next(lengths)
            page = self._journal.query(
                f"{select} WHERE {created} = ? AND {seq} > ? ORDER BY {seq} LIMIT ?", *page[-1][:2], left
            ) or self._journal.query(f"{select} WHERE {created} > ? ORDER BY {order} LIMIT ?", page[-1][0], left)

    def holder(self, name: str, value: Value) -> str | None:
        """Returns the thing that has this value in a unique field."""
        self._lock(READ)
        layout, column = self._layout, self._layout.columns[name]
        sql = f"SELECT {layout.id} FROM {layout.table} WHERE {column.equals} AND {column.sql} IS NOT NULL"
        thing: str | None = self._journal.value(sql, *column.twice(value))
        return thing

    def reserve(self) -> None:
        """Locks the type for a long write. Other writers do not wait for it, and go on with what does not need it."""
        self._journal.locks.reserve(f"type {self.type_name}")
        self._locked = WRITE

    def forget(self) -> None:
        self._rows.clear()
        self._bytes_held = 0
        self._unsent = True

    def _lock(self, mode: int) -> None:
        if self._locked & mode != mode:
            self._journal.locks.acquire(f"type {self.type_name}", mode)
            self._locked |= mode

    def _row(self, thing: str) -> Fields | None:
        if thing not in self._rows:
            self._read(thing)
        return self._rows[thing]

    def _read(self, thing: str) -> None:
        """Reads a thing, and more and more of the next while a loop goes through them in creation order."""
        layout, rows = self._layout, self._rows
        self._lock(READ)
        if len(rows) >= MOST_CACHED or self._bytes_held > MOST_CACHED_BYTES:
            self.forget()
        if self._unsent:
            self._journal.flush()
            self._unsent = False
        if layout.read_ahead == 1:
            found = self._journal.connection.query(layout.select, (thing,))
        else:
            found = self._journal.connection.query(layout.select_onward, (thing, layout.read_ahead))
        for _, *cells in found:
            row = dict(zip(layout.columns, cells, strict=True))
            for _, column in layout.converted:
                row[column.field] = column.from_cell(row[column.field])
            rows.setdefault(row[ID], row)
        rows.setdefault(thing, None)
        if found:
            size = len(found) * sum(map(length_hint, found[-1]))  # measuring every row would slow a loop
            self._bytes_held += size
            goes_on = -layout.read_ahead < found[0][0] - layout.read_to <= NEAR
            most = MOST_AHEAD if size < BATCH_BYTES // 2 else 1
            layout.read_ahead = min(layout.read_ahead * 2, most) if goes_on and found[0][0] != layout.read_from else 1
            layout.read_from, layout.read_to = found[0][0], found[-1][0]

    def _remember(self, thing: str, row: Fields | None, written: Mapping[str, object]) -> None:
        for value in written.values():
            if type(value) is str:
                self._bytes_held += len(value)
        if len(self._rows) >= MOST_CACHED or self._bytes_held > MOST_CACHED_BYTES:
            self._journal.flush()  # which holds the same texts
            self.forget()
        self._rows[thing] = row

    def _update(self, thing: str, row: Fields, changes: Fields) -> None:
        layout, data = self._layout, self._data
        cells = [
            data.millis if value is data.now else value if column.many else column.to_cell(value)
            for name, value in changes.items()
            for column in (layout.columns[name],)
        ]
        self._journal.write(layout.table, layout.update(tuple(changes)), (*cells, thing))
        self._remember(thing, {**row, **changes}, changes)

    def _list(self, row: Fields, column: Column) -> ListField:
        return ListField(self._journal, self._data.lists, column, row[ID], row[column.field])

    def _check(self, thing: str, values: Fields) -> None:
        """Empties references to things that are gone, and refuses a value that must be unique and is not."""
        for column in self._layout.references:
            if (other := values.get(column.field)) is not None:
                values[column.field] = str(other) if self._data.things(column.target).exists(other) else None
        for column in self._layout.uniques:
            value = values.get(column.field)
            if value is not None and (holder := self.holder(column.field, value)) not in (None, thing):
                raise self._clash(column, value, holder)

    def _existing(self, name: str, items: Sequence[Value]) -> Sequence[Value]:
        column = self._layout.columns[name]
        if column.kind is not Kind.THING:
            return items
        others = self._data.things(column.target)
        return [item and str(item) for item in items if item is None or others.exists(item)]

    def _clear_references(self, column: Column, gone: str) -> None:
        self._lock(WRITE)
        if not column.many:
            sql = f"UPDATE {column.table} SET {column.sql} = NULL WHERE {column.sql} = ?"
            self._journal.write(column.table, sql, (gone,))
            self.forget()
            return
        for owner in self._journal.column(f"SELECT DISTINCT owner FROM {column.items_table} WHERE item = ?", gone):
            if row := self._row(owner):
                self._update(owner, row, {column.field: self._list(row, column).remove([gone])})

    def _clash(self, column: Column, value: Value, holder: str | None) -> RunFailure:
        return RunFailure(
            f"{self.type_name}'s `{column.field}` is unique, and {holder} already has `{to_text(value, UTC)}`. "
            "Give another value, or change that thing instead: with `match` in a step, by its unique id in an import."
        ).with_cause(cause_of("unique", self.type_name, column.field))
