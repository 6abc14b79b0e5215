"""Chooses what a transaction locks of one type: all of its things, or single ones.

To read a thing by its id shares its row, and to change it takes the row alone. A search takes the whole type, which
then covers single things too. So does all work where there is only one worker, since that costs less.

Things are locked in the round trip that reads them, several at once where they are read ahead. The lock is for a change
from the start if things from the same source were changed the last time.
"""

from collections.abc import Collection, Sequence

from treadle.store.backends.base import ADD, BY_ID, READ, WRITE
from treadle.store.data.layout import Layout
from treadle.store.locks import Locks

MOST_THINGS = 5000  # after which it takes the type


class TypeLocks:
    def __init__(self, locks: Locks, layout: Layout) -> None:
        self._locks, self._layout, self._type = locks, layout, layout.stored
        self.mode = locks.held.get(self._type.key, 0) if locks.needed else WRITE
        self.things = locks.things.setdefault(self._type, {}) if locks.by_thing else {}  # each one's mode
        self._together: dict[str, Sequence[str]] = {}  # by source, the things that were last read
        self._unchanged: dict[str, str] = {}  # the things that caused a read, each with its source

    @property
    def by_thing(self) -> bool:
        """Whether a thing needs a lock of its own."""
        return self._locks.by_thing and self.mode & READ != READ

    def take(self, mode: int, *, later: bool = False) -> None:
        """Locks the type. With `later` that is done by the next query, which must come before any write."""
        if self.mode & mode != mode:
            self.mode |= mode
            self._locks.type(self._type, self.mode, later=later)

    def reserve(self) -> None:
        self._locks.reserve(self._type)
        self.mode = WRITE

    def before_reading(self) -> bool:
        """Takes the type as reading by id needs it, no later than the next query. Returns `by_thing`."""
        if self.by_thing and len(self.things) < MOST_THINGS:
            return True
        self.take(READ, later=True)
        return False

    def try_things(self, things: Collection[str], mode: int) -> None:
        """Locks those of these things that are free, no later than the next query."""
        self.take(ADD if mode == WRITE else BY_ID, later=True)
        if new := [thing for thing in things if self.things.get(thing, 0) < mode]:
            self._locks.try_things(self._type, new, mode)

    def try_onward(self, thing: str, count: int, mode: int) -> None:
        """Does as `try_things` for a thing and those that were stored after it."""
        self.take(ADD if mode == WRITE else BY_ID, later=True)
        if thing not in self.things:
            self._locks.try_things(self._type, [thing], mode, onward=count)

    def likely_mode(self, source: str) -> int:
        return WRITE if source in self._layout.changed_sources else READ

    def has_read(self, thing: str, source: str, together: Sequence[str], mode: int) -> None:
        """Notes a thing that was needed, and what came with it. Raises Conflict if a writer has it."""
        self._together[source], self._unchanged[thing] = together, source
        if thing not in self.things:
            raise self._locks.refuse_thing(self._type, thing, mode)

    def is_only_shared(self, thing: str) -> bool:
        return self.by_thing and self.things.get(thing) == READ

    def before_changing(self, thing: str) -> None:
        """Takes alone a thing that it has read or created, and those that were read with it, or raises Conflict."""
        self._unchanged.pop(thing, None)
        if not self.is_only_shared(thing):
            self.take(ADD if self.by_thing else WRITE)
            return
        source = next((source for source, things in self._together.items() if thing in things), None)
        together = [thing] if source is None else self._together[source]
        self.try_things(together[together.index(thing) :], WRITE)
        self._locks.settle()
        if source is not None:
            self._layout.changed_sources.add(source)
        if self.things[thing] != WRITE:
            raise self._locks.refuse_change(self._type)

    def finish(self) -> None:
        """Notes for later transactions which sources gave things that were only read."""
        if self.by_thing:
            self._layout.changed_sources.difference_update(self._unchanged.values())
