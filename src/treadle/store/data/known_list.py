"""A list field that a connection has read, as it is kept in memory."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from itertools import islice

from treadle.values.lists import CHUNK, ListView
from treadle.values.types import Value

Entry = tuple[int, Value]  # an item's place, and the item

_MIDDLE = CHUNK << 30  # the first item's position, which leaves room before it
_BLANK = (None,) * CHUNK


class KnownList:
    """A list as it was under one stamp. A change at either end costs the same at any length.

    The items are in chunks that never change, so that the views which have been given out stay as they were.
    """

    __slots__ = ("_chunks", "_items", "_read", "_start", "counts", "places", "stamp")

    def __init__(self, stamp: int, entries: Iterable[Entry]) -> None:
        self.stamp, self._start = stamp, _MIDDLE
        self.places: deque[int] = deque()
        self.counts: Counter[Value] = Counter()
        self._chunks: dict[int, tuple[Value, ...]] = {}
        self._read = lambda list_id, number: _BLANK
        self._items: Sequence[Value] | None = None
        self.append(entries)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Value:
        number, offset = divmod(self._start + index, CHUNK)
        return self._chunks[number][offset]

    def items(self) -> Sequence[Value]:
        """Returns the items: as a tuple if they are few, and otherwise as a view."""
        if self._items is None:
            view = ListView(self._read, -self.stamp, self._start, self._start + len(self))
            view.is_distinct = len(self.counts) == len(self)
            self._items = view if len(view) > CHUNK else tuple(view)
        return self._items

    def span_of(self, items: Sequence[Value]) -> range | None:
        """Returns the indexes that a view of this list covers, or None for any other list."""
        if type(items) is not ListView or items.read is not self._read:
            return None
        span = range(items.start - self._start, items.stop - self._start)
        return span if span.start >= 0 and span.stop <= len(self) else None

    def append(self, entries: Iterable[Entry]) -> None:
        rest = iter(entries)
        chunks = self._own_chunks()
        while page := list(islice(rest, CHUNK)):
            places, items = zip(*page, strict=True)
            self._put(chunks, self._start + len(self), items)
            self.places.extend(places)

    def prepend(self, entries: Sequence[Entry]) -> None:
        chunks = self._own_chunks()
        self._start -= len(entries)
        self._put(chunks, self._start, tuple(item for _, item in entries))
        self.places.extendleft(place for place, _ in reversed(entries))

    def cut(self, span: range) -> list[Entry]:
        """Removes the items at these indexes, and returns them."""
        if span.start == 0:
            gone = [(self.places.popleft(), self[index]) for index in span]
            self._start += len(span)
        else:
            after = tuple(self.items()[span.stop :])
            self.places.rotate(len(after))
            gone = [(self.places.pop(), self[index]) for index in reversed(span)][::-1]
            self.places.rotate(-len(after))
            if after:
                self._write(self._own_chunks(), self._start + span.start, after)
        for _, item in gone:
            if (left := self.counts.pop(item) - 1) > 0:
                self.counts[item] = left
        self._items = None
        return gone

    def _own_chunks(self) -> dict[int, tuple[Value, ...]]:
        """Returns chunks that no view shares."""
        in_use = range(self._start // CHUNK, (self._start + len(self) - 1) // CHUNK + 1)
        is_sparse = len(self._chunks) > len(in_use) + 1
        chunks = {number: self._chunks[number] for number in in_use} if is_sparse else self._chunks.copy()
        self._chunks, self._read, self._items = chunks, lambda list_id, number: chunks[number], None
        return chunks

    def _put(self, chunks: dict[int, tuple[Value, ...]], position: int, items: tuple[Value, ...]) -> None:
        self._write(chunks, position, items)
        self.counts.update(items)

    @staticmethod
    def _write(chunks: dict[int, tuple[Value, ...]], position: int, items: tuple[Value, ...]) -> None:
        done = 0
        while done < len(items):
            number, offset = divmod(position + done, CHUNK)
            part, old = items[done : done + CHUNK - offset], chunks.get(number, ())
            chunks[number] = (old[:offset] + _BLANK[len(old) : offset]) + part + old[offset + len(part) :]
            done += len(part)
