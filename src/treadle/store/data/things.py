"""Reads and writes things. Reads go through the transaction's cache, and writes through its journal."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from treadle.causes import cause_of
from treadle.errors import RunFailure
from treadle.expression.model import Search, Test
from treadle.store.backends.base import ADD, READ, WRITE
from treadle.store.data.answers import Question, lookup_of, plan_of
from treadle.store.data.cache import MOST_WHOLE, Cache
from treadle.store.data.layout import Column, Fields, Layout, Layouts
from treadle.store.data.list_fields import ListCache, ListField, read_together
from treadle.store.data.search import spellings
from treadle.store.journal import Journal
from treadle.store.page_size import batch_lengths
from treadle.values.convert import to_text
from treadle.values.dates import from_millis, to_millis
from treadle.values.lists import MAX_ITEMS, check_length
from treadle.values.types import CREATED, ID, MODIFIED, Kind, Value, ValueType

Watcher = Callable[["Things", str], None]

_NONE: Mapping[str, Sequence[Value]] = {}
_ids = random.SystemRandom()


class ThingTables:
    """The things of every type, as one transaction sees them."""

    def __init__(self, journal: Journal, layouts: Layouts, lists: ListCache, now: datetime) -> None:
        self.journal, self.lists, self.now, self.millis = journal, lists, now, to_millis(now)
        self.watchers: Mapping[str, Watcher] = {}  # by type; each is told of a thing just before it is written
        self.layouts = layouts
        self._keeps_answers = True
        self._things: dict[str, Things] = {}
        # Ids count up from a random start, so that a transaction adds to one end of the index.
        self._id_prefix = f"{self.millis:013}x"
        self._serial = _ids.randrange(10**17, 9 * 10**17)

    def things(self, type_name: str) -> Things:
        if (things := self._things.get(type_name)) is None:
            things = self._things[type_name] = Things(self, self.layouts[type_name])
        return things

    def new_cache(self, layout: Layout) -> Cache:
        cache = Cache(self.journal, layout)
        cache.keeps_answers = self._keeps_answers
        return cache

    def list_field(self, column: Column, owner: str, stamp: int | None) -> ListField:
        return ListField(self.journal, self.lists, column, owner, stamp)

    def new_id(self) -> str:
        self._serial += random.getrandbits(32) + 1
        return f"{self._id_prefix}{self._serial}"

    def catch_up(self, millis: int) -> None:
        """Moves the time forward after a lock. Its last holder may have begun later, and things must stay in order."""
        if millis > self.millis:
            self.millis, self.now = millis, from_millis(millis)

    def roll_back(self) -> None:
        """Drops all that a rollback to a savepoint may have changed."""
        for things in self._things.values():
            things.cache.roll_back()

    def stop_keeping_answers(self) -> None:
        """Has every later search ask the database, since a user's own statements may change what it finds."""
        self._keeps_answers = False
        for things in self._things.values():
            things.cache.stop_keeping_answers()

    def finish(self) -> None:
        for things in self._things.values():
            things.cache.locks.finish()

    def reset(self) -> None:
        self._things.clear()


class Things:
    """The things of one type, as one transaction sees them."""

    def __init__(self, data: ThingTables, layout: Layout) -> None:
        self.type_name = layout.name
        self._data, self._journal, self._layout = data, data.journal, layout
        self.cache = data.new_cache(layout)
        self._row, self._lock, self._wrote = self.cache.row, self.cache.lock, self.cache.wrote
        self._locks = self.cache.locks

    def type_of(self, name: str) -> ValueType:
        return self._layout.columns[name].type

    def exists(self, thing: str) -> bool:
        return self._row(thing) is not None

    def get(self, thing: str | None, name: str) -> Value:
        row = None if thing is None else self._row(thing)
        column = self._layout.columns[name]
        if row is None:
            return column.type.empty
        if not column.many:
            return row[name]
        items = self._list(row, column).read()
        if column.kind is Kind.THING:
            self._data.things(column.target).cache.expect(items)
        return items

    def read(self, thing: str) -> Fields | None:
        """Returns all of a thing's fields, with each list as a tuple."""
        row = self.view(thing)
        return row and {**row, **{name: tuple(row[name]) for name in self._layout.lists}}

    def view(self, thing: str) -> Fields | None:
        """Returns all of a thing's fields, with a view for each long list, so that none is copied."""
        row = self._row(thing)
        return row and {**row, **{name: self.get(thing, name) for name in self._layout.lists}}

    def create(self, values: Mapping[str, Value]) -> str:
        layout, data = self._layout, self._data
        if self._locks.mode & ADD != ADD:
            self._lock(ADD)
        row = {**layout.blank, CREATED: data.now, MODIFIED: data.now, **values}
        if row[ID] is None:
            row[ID] = data.new_id()
        else:
            self._lock(WRITE)  # others may have seen that there is no such thing, which has no row to lock
            if self.exists(row[ID]):
                raise self._clash(layout.columns[ID], row[ID], row[ID])
        thing: str = row[ID]
        self._check(thing, row, _NONE)
        if watcher := data.watchers.get(self.type_name):
            self.cache.rows[thing] = None
            watcher(self, thing)
        for name in layout.lists:
            items, row[name] = values.get(name, layout.defaults.get(name)), None
            if items:
                row[name] = self._list(row, layout.columns[name]).set(items, partial(self._existing, name))
        cells = list(row.values())
        for place, column in layout.converted:  # reusing `millis` saves 6% of a list's instructions
            cells[place] = data.millis if cells[place] is data.now else column.to_cell(cells[place])
        self._journal.write(layout.table, layout.insert, cells)
        self._wrote(thing, None, row, values)
        return thing

    def change(
        self,
        thing: str,
        values: Mapping[str, Value],
        add: Mapping[str, Sequence[Value]] = _NONE,
        remove: Mapping[str, Sequence[Value]] = _NONE,
    ) -> bool:
        """Changes a thing. Returns False, and leaves `Modified Date` alone, where nothing differs or it is gone."""
        if self._locks.mode != WRITE:
            self.cache.lock_to_change(thing)
        if (row := self._row(thing)) is None:
            return False
        columns, new = self._layout.columns, dict(values)
        self._check(thing, new, row)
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
        self.cache.lock_to_change(thing)
        if (row := self._row(thing)) is None:
            return False
        layout = self._layout
        if watcher := self._data.watchers.get(self.type_name):
            watcher(self, thing)
        for name in layout.lists:
            self._list(row, layout.columns[name]).clear()
        self._journal.write(layout.table, f"DELETE FROM {layout.table} WHERE {layout.id} = ?", (thing,))
        self._wrote(thing, row, None, _NONE)
        for column in layout.referrers:
            self._data.things(column.type_name)._clear_references(column, thing)
        return True

    def search(
        self, search: Search, values: Sequence[Value], skip: int = 0, limit: int | None = None
    ) -> tuple[Value, ...]:
        part = (min(skip, 2**62), MAX_ITEMS + 1 if limit is None else min(limit, MAX_ITEMS + 1))
        found: tuple[Value, ...] = self.cache.answer(Question(plan_of(self._layout, search), tuple(values), part))
        if len(found) > 1:
            check_length(len(found))
            self._expect(search.pick, found)
        return found

    def aggregate(self, search: Search, values: Sequence[Value], function: str) -> Value:
        return self.cache.answer(Question(plan_of(self._layout, search), tuple(values), function))

    def matches(self, fields: tuple[str, ...], values: tuple[Value, ...]) -> tuple[str, ...]:
        """Returns the first two things that have these values, for a write that depends on them."""
        return self.cache.matches(Question(lookup_of(self._layout, fields), values, (0, 2)))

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

    def spellings(self, name: str, text: str) -> tuple[str, ...]:
        """Returns the values of an indexed text field that differ from this text only in case."""
        self._lock(READ)
        return tuple(spellings(self._journal, self._layout.columns[name], text))

    def holder(self, name: str, value: Value) -> str | None:
        """Returns the thing that has this value in a unique field."""
        found = self.matches((name,), (value,))
        if self.type_of(name).kind is Kind.YES_NO:  # a search takes empty for no
            is_set = Search(self.type_name, ((name, Test.EQUAL), (name, Test.NOT_EMPTY)))
            found = found and self.search(is_set, (value, None), limit=1)
        return found[0] if found else None

    def expect_holders(self, name: str, values: Iterable[Value]) -> None:
        """Notes values that `holder` will be asked for, in this order."""
        self.cache.expect_questions(Question(lookup_of(self._layout, (name,)), (value,), (0, 2)) for value in values)

    def reserve(self) -> None:
        """Locks the type for a long write. Other writers do not wait for it, and go on with what does not need it."""
        self._locks.reserve()

    def _expect(self, pick: str | None, found: Sequence[Value]) -> None:
        """Notes that what a search has found may be read next, and so may the things that those refer to."""
        if pick is None:
            self.cache.expect(found)
            rows = [row for thing in found[:MOST_WHOLE] if (row := self.cache.rows.get(thing))]
            for column in self._layout.references if rows else ():
                self._data.things(column.target).cache.expect([row[column.field] for row in rows])
        elif (column := self._layout.columns[pick]).kind is Kind.THING:
            self._data.things(column.target).cache.expect(found)

    def _update(self, thing: str, row: Fields, changes: Fields) -> None:
        layout, data = self._layout, self._data
        cells = [
            data.millis if value is data.now else value if column.many else column.to_cell(value)
            for name, value in changes.items()
            for column in (layout.columns[name],)
        ]
        self._journal.write(layout.table, layout.update(tuple(changes)), (*cells, thing))
        self._wrote(thing, row, {**row, **changes}, changes)

    def _list(self, row: Fields, column: Column) -> ListField:
        return self._data.list_field(column, row[ID], row[column.field])

    def _check(self, thing: str, values: Fields, old: Mapping[str, Value]) -> None:
        """Empties references to things that are gone, and refuses a value that must be unique and is not."""
        for column in self._layout.references:
            if (other := values.get(column.field)) is not None:
                values[column.field] = str(other) if self._data.things(column.target).exists(other) else None
        for column in self._layout.uniques:
            value = values.get(column.field)
            is_new = value is not None and value != old.get(column.field)
            if is_new and (holder := self.holder(column.field, value)) not in (None, thing):
                raise self._clash(column, value, holder)

    def _existing(self, name: str, items: Sequence[Value]) -> Sequence[Value]:
        column = self._layout.columns[name]
        if column.kind is not Kind.THING:
            return items
        others = self._data.things(column.target)
        others.cache.expect(items)
        return [item and str(item) for item in items if item is None or others.exists(item)]

    def _clear_references(self, column: Column, gone: str) -> None:
        self._lock(WRITE)
        if column.many:
            holders = plan_of(self._layout, Search(self.type_name, ((column.field, Test.CONTAINS),)))
            for owner in self.cache.answer(Question(holders, (gone,), (0, 2**62))):
                if row := self._row(owner):
                    self._update(owner, row, {column.field: self._list(row, column).remove([gone])})
        elif not self.cache.finds_nothing(Question(lookup_of(self._layout, (column.field,)), (gone,), (0, 1))):
            sql = f"UPDATE {column.table} SET {column.sql} = NULL WHERE {column.sql} = ?"
            self._journal.write(column.table, sql, (gone,))
            self.cache.forget()

    def _clash(self, column: Column, value: Value, holder: str | None) -> RunFailure:
        return RunFailure(
            f"{self.type_name}'s `{column.field}` is unique, and {holder} already has `{to_text(value, UTC)}`. "
            "Give another value, or change that thing instead: with `match` in a step, by its unique id in an import."
        ).with_cause(cause_of("unique", self.type_name, column.field))
