"""List fields. Items are rows, so adding or removing one costs the same at any length.

The thing's own cell holds a stamp that is new after every change, and empty for an empty list. A list that was read
under a stamp is right for as long as the stamp stands, whoever has written since.
"""

import secrets
from collections.abc import Callable, Iterable, Sequence

from treadle.store.data.layout import Column
from treadle.store.journal import Journal
from treadle.store.table import insert
from treadle.values.lists import MAX_ITEMS, check_length
from treadle.values.types import Value

Items = tuple[Value, ...]

MOST_LISTS = 64


class ListCache:
    """The lists that were last read, by their stamps, kept from one transaction to the next."""

    def __init__(self) -> None:
        self._lists: dict[int, Items | Callable[[], Items]] = {}

    def get(self, stamp: int, read: Callable[[], Items]) -> Items:
        known = self._lists.pop(stamp, read)
        items = self._lists[stamp] = known() if callable(known) else known
        if len(self._lists) > MOST_LISTS:
            del self._lists[next(iter(self._lists))]
        return items

    def restamp(self, stamp: int | None, edit: Callable[[Items], Items] | None = None) -> int:
        """Returns a new stamp. The edit waits until the list is read, so a loop that only adds never copies it."""
        new = secrets.randbits(62) + 1
        known = self._lists.pop(stamp, None) if stamp else None
        if edit and isinstance(known, tuple):
            self._lists[new] = lambda: edit(known)
        return new


class ListField:
    """One thing's list. Each change returns the stamp that the thing must now hold."""

    def __init__(self, journal: Journal, cache: ListCache, column: Column, owner: str, stamp: int | None) -> None:
        self._journal, self._cache, self._column, self._owner, self._stamp = journal, cache, column, owner, stamp
        self._table = column.items_table

    def read(self) -> Items:
        return self._cache.get(self._stamp, self._select) if self._stamp else ()

    def set(self, items: Sequence[Value]) -> int | None:
        if tuple(items) == self.read():
            return self._stamp
        self.clear()
        self._insert(items, 0)
        return self._cache.restamp(self._stamp) if items else None

    def clear(self) -> None:
        if self._stamp:
            self._journal.write(self._table, f"DELETE FROM {self._table} WHERE owner = ?", (self._owner,))

    def add(self, items: Iterable[Value]) -> int | None:
        new = tuple(item for item in dict.fromkeys(items) if item is not None and not self._count(item))
        if not new:
            return self._stamp
        end = self._journal.value(f"SELECT max(place) + 1 FROM {self._table} WHERE owner = ?", self._owner) or 0
        if end + len(new) > MAX_ITEMS:
            check_length(len(self.read()) + len(new))
        self._insert(new, end)
        return self._cache.restamp(self._stamp, lambda old: old + new)

    def remove(self, items: Iterable[Value]) -> int | None:
        gone = {item: count for item in set(items) if item is not None and (count := self._count(item))}
        if not gone:
            return self._stamp
        for item in gone:
            self._journal.write(
                self._table,
                f"DELETE FROM {self._table} WHERE {self._column.equals} AND owner = ?",
                (*self._column.twice(item), self._owner),
            )
        if not self._journal.value(f"SELECT 1 FROM {self._table} WHERE owner = ? LIMIT 1", self._owner):
            return None
        return self._cache.restamp(self._stamp, lambda old: _without(old, gone))

    def _count(self, item: Value) -> int:
        sql = f"SELECT count(*) FROM {self._table} WHERE {self._column.equals} AND owner = ?"
        return int(self._journal.value(sql, *self._column.twice(item), self._owner)) if self._stamp else 0

    def _insert(self, items: Iterable[Value], first: int) -> None:
        sql = insert(self._table, ("owner", "place", "item"))
        for place, item in enumerate(items, first):
            self._journal.write(self._table, sql, (self._owner, place, self._column.to_cell(item)))

    def _select(self) -> Items:
        rows = self._journal.stream(f"SELECT item FROM {self._table} WHERE owner = ? ORDER BY place", self._owner)
        return tuple(self._column.from_cell(cell) for (cell,) in rows)


def _without(items: Items, gone: dict[Value, int]) -> Items:
    """Returns a list without some items. `gone` has how often each occurs."""
    if gone == {items[0]: 1}:  # a list used as a queue; 17 times as fast at 10,000 items
        return items[1:]
    return tuple(item for item in items if item not in gone)
