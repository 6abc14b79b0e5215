"""Long lists that are stored once and passed by reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import overload

from treadle.errors import RunFailure
from treadle.values.types import Value

MAX_ITEMS = 1_000_000
CHUNK = 512  # items read at a time; part of the stored format


class ListView(Sequence[Value]):
    """A window on a stored list. Its length, an item or a narrower window costs the same at any length.

    With a negative `list_id` it is on a list field's items in memory, which are not stored under that id.
    """

    __slots__ = ("is_distinct", "list_id", "read", "start", "stop")

    def __init__(self, read: Callable[[int, int], Sequence[Value]], list_id: int, start: int, stop: int) -> None:
        self.read, self.list_id, self.start, self.stop = read, list_id, start, stop
        self.is_distinct = False  # it is known that no item occurs twice

    def __len__(self) -> int:
        return self.stop - self.start

    @overload
    def __getitem__(self, index: int) -> Value: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Value]: ...
    def __getitem__(self, index: int | slice) -> Value:
        positions = range(self.start, self.stop)[index]
        if isinstance(positions, int):
            return self.read(self.list_id, positions // CHUNK)[positions % CHUNK]
        if positions.step != 1 or not positions:
            return tuple(self[position - self.start] for position in positions)
        part = ListView(self.read, self.list_id, positions.start, positions.stop)
        part.is_distinct = self.is_distinct
        return part

    def __iter__(self) -> Iterator[Value]:
        for first in range(self.start - self.start % CHUNK, self.stop, CHUNK):
            yield from self.read(self.list_id, first // CHUNK)[max(self.start - first, 0) : self.stop - first]

    def __repr__(self) -> str:
        return f"ListView({self.list_id}, {self.start}:{self.stop})"


def check_length(count: int) -> None:
    if count > MAX_ITEMS:
        raise RunFailure(
            f"A list holds at most {MAX_ITEMS:,} items, and this one has more. "
            "Narrow the search, or take a part of it with `:items until#`."
        )
