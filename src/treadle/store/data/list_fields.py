"""List fields. Items are rows, so adding or removing one costs the same at any length.

The thing's own cell holds a stamp, which is empty for an empty list. A list that was read under a stamp is right for as
long as the stamp stands, whoever has written since. A change adds the hashes of its new rows to the stamp and takes off
those of its old ones. So a connection that knows an earlier state can read only the list's ends, and tell from the
stamp whether it has found every change.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import compress, count, groupby
from operator import itemgetter, ne

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.data.known_list import Entry, KnownList
from treadle.store.data.layout import Column
from treadle.store.journal import Journal
from treadle.store.table import insert
from treadle.values.lists import CHUNK, MAX_ITEMS, check_length
from treadle.values.types import Value

Items = Sequence[Value]
Key = tuple[int, str]  # a field's id, and a thing

MOST_LISTS = 64
MOST_TOGETHER = 50_000  # items that are read at once for several things
MOST_ASKED = 64  # items that are looked for one by one, rather than by reading the list
FIRST_LOOK = 16  # items at each end
SHORT = 50  # items, in a list that is read ahead
ITEMS_A_TRIP = 200  # that take as long to read as a round trip does
FEWEST_LOOKS = 4
_STAMPS = 2**62


def new_stamp() -> int:
    return secrets.randbelow(_STAMPS) + 1


class ListCache(dict[Key, KnownList]):
    """The lists that were last used, by field and thing, kept from one transaction to the next. The latest is last."""

    def __init__(self) -> None:
        super().__init__()
        self._looks: dict[Key, tuple[int, int]] = {}  # how often each was searched in the database, and its last place

    def count_look(self, key: Key, last: int) -> None:
        if len(self._looks) > MOST_TOGETHER:
            self._looks.clear()
        self._looks[key] = (self._looks.get(key, (0, 0))[0] + 1, last)

    def is_worth_reading(self, key: Key) -> bool:
        """Returns True, once, when searching a list has cost as much as reading it would."""
        looks, last = self._looks.get(key, (0, 0))
        return looks > max(FEWEST_LOOKS, last // ITEMS_A_TRIP) and bool(self._looks.pop(key))

    def trim(self) -> None:
        for key in list(self)[:-MOST_LISTS]:
            del self[key]


class ListField:
    """One thing's list. Each change returns the stamp that the thing must now hold."""

    def __init__(self, journal: Journal, cache: ListCache, column: Column, owner: str, stamp: int | None) -> None:
        self._journal, self._cache, self._column, self._owner, self._stamp = journal, cache, column, owner, stamp
        self._table, self._key = column.items_table, (column.id, str(owner))

    def read(self) -> Items:
        return self._known().items() if self._stamp else ()

    def set(self, items: Items, existing: Callable[[Items], Items]) -> int | None:
        """Writes only what differs. `existing` returns those of the new items that may be stored."""
        if not self._stamp:
            return self._replace(existing(items))
        known = self._known()
        if (span := known.span_of(items)) is not None:
            self._cut(known, range(span.stop, len(known)))
            return self._cut(known, range(span.start))
        old, new = tuple(known.items()), tuple(items)
        if not new or new[0] not in known.counts:
            return self._stamp if (kept := tuple(existing(new))) == old else self._replace(kept)
        first = old.index(new[0])
        self._cut(known, range(first))
        old = old[first:]
        same = next(compress(count(), map(ne, old, new)), min(len(old), len(new)))
        if (fewer := len(old) - len(new)) > 0 and old[same + fewer :] == new[same:]:
            return self._cut(known, range(same, same + fewer))
        if (rest := tuple(existing(new[same:]))) != old[same:]:
            self._cut(known, range(same, len(old)))
            self._append(known, rest, known.places[-1] + 1)
        return self._stamp

    def clear(self) -> None:
        if self._stamp:
            self._journal.write(self._table, f"DELETE FROM {self._table} WHERE owner = ?", (self._owner,))
            self._cache.pop(self._key, None)

    def add(self, items: Iterable[Value]) -> int | None:
        wanted = [item for item in dict.fromkeys(items) if item is not None]
        if not self._stamp:
            check_length(len(wanted))
            return self._replace(wanted)
        if known := self._at_hand(wanted):
            new, end = [item for item in wanted if item not in known.counts], known.places[-1] + 1
        else:
            found, last = self._look_for(wanted)
            new, end = [item for item in wanted if not found[item]], last[0] + 1
        if not new:
            return self._stamp
        if (len(known) if known else end) + len(new) > MAX_ITEMS:
            check_length(len(known := self._known()) + len(new))
        return self._append(known, new, end)

    def remove(self, items: Iterable[Value]) -> int | None:
        unwanted = {item for item in items if item is not None}
        if not (self._stamp and unwanted):
            return self._stamp
        if known := self._at_hand(unwanted):
            return self._remove_known(known, unwanted)
        found, last = self._look_for(unwanted)
        if gone := [(place, item) for item, places in found.items() for (place,) in places]:
            for place, _ in gone:
                self._delete(place, place)
            is_left = bool(set(last).difference(place for place, _ in gone))
            if not is_left and len(last) > len(unwanted):  # an item was in it more than once
                is_left = self._journal.value(f"SELECT 1 FROM {self._table} WHERE owner = ? LIMIT 1", self._owner)
            self._stamp = self._moved(self._stamp, (), gone) if is_left else None
        return self._stamp

    def _remove_known(self, known: KnownList, unwanted: Collection[Value]) -> int | None:
        left = sum(known.counts[item] for item in unwanted)
        at_start = next(index for index in count() if index == left or known[index] not in unwanted)
        self._cut(known, range(at_start))
        left, length = left - at_start, len(known)
        at_end = next(back for back in count() if back == left or known[length - 1 - back] not in unwanted)
        self._cut(known, range(length - at_end, length))
        if left - at_end == 1:
            index = next(compress(count(), map(unwanted.__contains__, known.items())))
            self._cut(known, range(index, index + 1))
        elif left > at_end and self._stamp:
            entries = list(zip(known.places, known.items(), strict=True))
            gone = [entry for entry in entries if entry[1] in unwanted]
            for place, _ in gone:
                self._delete(place, place)
            self._stamp = self._moved(self._stamp, (), gone)
            self._cache[self._key] = KnownList(self._stamp, (entry for entry in entries if entry[1] not in unwanted))
        return self._stamp

    def _replace(self, items: Items) -> int | None:
        self.clear()
        self._insert(enumerate(items))
        return new_stamp() if items else None

    def _append(self, known: KnownList | None, items: Items, first: int) -> int | None:
        assert self._stamp
        self._insert(entries := list(enumerate(items, first)))
        self._stamp = self._moved(self._stamp, entries, ())
        if known:
            known.append(entries)
            known.stamp = self._stamp
        return self._stamp

    def _cut(self, known: KnownList, span: range) -> int | None:
        if span:
            gone = known.cut(span)
            known.stamp = self._moved(known.stamp, (), gone)
            self._stamp = known.stamp if known else None
            if not known:
                self._cache.pop(self._key, None)
            self._delete(gone[0][0], gone[-1][0])
        return self._stamp

    def _at_hand(self, sought: Collection[Value]) -> KnownList | None:
        """Returns the list, unless reading it would cost more than looking for these items in the database."""
        known = self._cache.get(self._key)
        is_cheaper = len(sought) > MOST_ASKED or self._cache.is_worth_reading(self._key)
        return self._known() if is_cheaper or (known and known.stamp == self._stamp) else None

    def _known(self) -> KnownList:
        assert self._stamp
        known = self._cache.pop(self._key, None)
        if not known or not (known.stamp == self._stamp or self._catch_up(known)):
            known = KnownList(self._stamp, map(self._entry, self._journal.stream(self._select("place"), self._owner)))
            self._journal.misses += 1
            self._cache.trim()
        self._cache[self._key] = known
        return known

    def _catch_up(self, known: KnownList) -> bool:
        """Reads more and more of both ends, until they account for the stamp. Returns False if that is not worth it."""
        look = FIRST_LOOK
        while len(known) > max(CHUNK, 4 * look):
            head, tail = (
                sorted(map(self._entry, self._journal.query(f"{self._select(order)} LIMIT {look}", self._owner)))
                for order in ("place", "place DESC")
            )
            if head[-1][0] >= tail[0][0]:
                return False
            before = next(compress(count(), map(head[-1][0].__lt__, known.places)), len(known))
            gone = known.cut(range(before))
            after = next(compress(count(), map(tail[0][0].__gt__, reversed(known.places))), len(known))
            gone += known.cut(range(len(known) - after, len(known)))
            known.prepend(head)
            known.append(tail)
            known.stamp = self._moved(known.stamp, head + tail, gone)
            if known.stamp == self._stamp:
                return True
            look *= 4
        return False

    def _moved(self, stamp: int, added: Iterable[Entry], gone: Iterable[Entry]) -> int:
        return (stamp - 1 + sum(map(self._hash, added)) - sum(map(self._hash, gone))) % _STAMPS + 1

    def _hash(self, entry: Entry) -> int:
        text = f"{entry[0]} {self._column.to_cell(entry[1])!a}"
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())

    def _look_for(self, items: Collection[Value]) -> tuple[dict[Value, list[Row]], list[int]]:
        """Returns each item's places, and the last places of the list, one more than there are items."""
        found: dict[Value, list[Row]] = {item: [] for item in items}
        sql = f"SELECT place FROM {self._table} WHERE {self._column.equals} AND owner = ?"
        for item, places in found.items():
            self._journal.defer(sql, (*self._column.twice(item), self._owner), places.extend)
        sql = f"SELECT place FROM {self._table} WHERE owner = ? ORDER BY place DESC LIMIT ?"
        last = self._journal.column(sql, self._owner, len(items) + 1)
        self._journal.misses += 1
        if self._journal.connection.backend.is_remote:
            self._cache.count_look(self._key, last[0])
        return found, last

    def _select(self, order: str) -> str:
        return f"SELECT place, item FROM {self._table} WHERE owner = ? ORDER BY {order}"

    def _entry(self, row: Row) -> Entry:
        return (row[0], self._column.from_cell(row[1])) if self._column.converts else row

    def _insert(self, entries: Iterable[Entry]) -> None:
        sql = insert(self._table, ("owner", "place", "item"))
        for place, item in entries:
            self._journal.write(self._table, sql, (self._owner, place, self._column.to_cell(item)))

    def _delete(self, first: int, last: int) -> None:
        sql = f"DELETE FROM {self._table} WHERE owner = ? AND place >= ? AND place <= ?"
        self._journal.write(self._table, sql, (self._owner, first, last))


def read_short(journal: Journal, cache: ListCache, column: Column, stamps: Mapping[str, int]) -> None:
    """Reads into the cache, with the next query, those of these things' lists that are short."""

    def keep(rows: list[Row]) -> None:
        for owner, items in groupby(rows, itemgetter(0)):
            if len(entries := [(place, column.from_cell(cell)) for _, place, cell in items]) <= SHORT:
                cache[column.id, owner] = KnownList(stamps[owner], entries)

    cache.trim()
    start = f"SELECT place, item FROM {column.items_table} WHERE owner = value ORDER BY place LIMIT {SHORT + 1}"
    owners = f"({journal.dialect.values('TEXT')}) AS owners"
    journal.defer(
        f"SELECT value, place, item FROM {owners}, LATERAL ({start}) AS items ORDER BY 1, 2", [listed(stamps)], keep
    )


def read_together(journal: Journal, column: Column, table: str, owners: Sequence[str]) -> Callable[[str], Items]:
    """Returns what gives each of these things' lists, from a table of items. One query reads them, up to a limit."""
    lists: defaultdict[str, list[Value]] = defaultdict(list)
    if owners:
        among = f"owner {journal.dialect.among_texts}"
        sql = f"SELECT owner, item FROM {table} WHERE {among} ORDER BY owner, place LIMIT {MOST_TOGETHER}"
        for owner, item in (rows := journal.query(sql, listed(owners))):
            lists[owner].append(item)
        if len(rows) == MOST_TOGETHER:
            lists.popitem()  # it may have more

    def read(owner: str) -> Items:
        sql = f"SELECT item FROM {table} WHERE owner = ? ORDER BY place"
        cells = lists.pop(owner, None) or journal.column(sql, owner)
        return tuple(map(column.from_cell, cells))

    return read
