"""Finds out what work will read, by trying it on things that take no write and send no query."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from treadle.store.backends.base import ADD, READ, WRITE
from treadle.store.data.answers import UNKNOWN, Question
from treadle.store.data.cache import Cache
from treadle.store.data.layout import Column, Fields, Layout
from treadle.store.data.list_fields import SHORT, Items, ListCache, ListField, read_short
from treadle.store.data.things import ThingTables
from treadle.store.journal import Journal
from treadle.values.types import Value

MOST_WANTED = 2000
_CHANGED = -1  # the stamp of a list that a probe has written


class Unread(BaseException):
    """Ends a probe that cannot go on without a query. A function's `except Exception` lets it through."""


class ProbeTables(ThingTables):
    """The things as they are now, with one probe's writes on top. It collects what the probes had to do without."""

    def __init__(self, real: ThingTables) -> None:
        super().__init__(
            _Disconnected(real.journal.connection, real.journal.locks), real.layouts, ListCache(), real.now
        )
        self.real = real
        self.wants = 0  # with repeats
        self._probed: list[_ProbeCache] = []
        self._wanted_lists: dict[Column, dict[str, int]] = {}  # each one's stamp

    @property
    def is_full(self) -> bool:
        return sum(len(cache.things) + len(cache.questions) for cache in self._probed) >= MOST_WANTED

    def new_cache(self, layout: Layout) -> Cache:
        self._probed.append(cache := _ProbeCache(self, layout))
        return cache

    def list_field(self, column: Column, owner: str, stamp: int | None) -> ListField:
        known = self.real.lists.get((column.id, owner))
        if known and known.stamp == stamp:
            return _ProbeList(known.items())
        if stamp and stamp != _CHANGED:
            self._wanted_lists.setdefault(column, {})[owner] = stamp
            self.wants += 1
        return _ProbeList(None if stamp else ())

    def read_wanted(self, *, lasting: bool) -> int:
        """Has the real tables read what is wanted, and returns how much that was."""
        lists, self._wanted_lists = self._wanted_lists, {}
        for column, stamps in lists.items():
            read_short(self.real.journal, self.real.lists, column, stamps)
        count = sum(map(len, lists.values())) + sum(cache.read_wanted(lasting=lasting) for cache in self._probed)
        self.real.journal.connection.send_deferred()
        return count


class _Disconnected(Journal):
    def write(self, table: str, sql: str, values: Sequence[Any]) -> None:
        pass

    def hand_over(self) -> NoReturn:
        raise Unread


class _ProbeList(ListField):
    """A list that can be read only if it is known, and only until it is changed."""

    def __init__(self, items: Items | None) -> None:
        self._items = items

    def read(self) -> Items:
        if self._items is None:
            raise Unread
        return self._items

    def set(self, items: Items, existing: Callable[[Items], Items]) -> int:
        existing(items[:SHORT])
        return _CHANGED

    def add(self, items: Iterable[Value]) -> int:
        return _CHANGED

    remove = add

    def clear(self) -> None:
        pass


class _ProbeCache(Cache):
    """Gives only what a run that went next could see, so that no function meets data that cannot be."""

    def __init__(self, tables: ProbeTables, layout: Layout) -> None:
        super().__init__(tables.journal, layout)
        self._tables, self._real = tables, tables.real.things(layout.name).cache
        self.things: set[str] = set()
        self.questions: dict[Question, None] = {}
        self._to_change: set[str] = set()  # things whose own locks must be taken alone
        self.locks.mode, self._has_written = 0, False  # the mode that the runs will need

    def lock(self, mode: int) -> None:
        self.locks.mode |= mode

    def lock_to_change(self, thing: str) -> None:
        real = self._real
        self.lock(ADD if real.locks.by_thing else WRITE)
        if real.locks.by_thing and thing not in self.rows and real.locks.things.get(thing) != WRITE:
            self._to_change.add(thing)
            self._tables.wants += 1

    def row(self, thing: str) -> Fields | None:
        if thing in self.rows:
            return self.rows[thing]
        if thing not in self._real.rows:
            self.things.add(thing)
            self._tables.wants += 1
            raise Unread
        return self._real.rows[thing]

    def answer(self, question: Question) -> Value:
        if (found := self.known(question)) is UNKNOWN or self._has_written:
            raise Unread
        return found

    def matches(self, question: Question) -> tuple[str, ...]:
        """Goes on as if nothing matched where that is not known, to come to the lookups after it."""
        self.lock(WRITE)
        return () if (found := self.known(question)) is UNKNOWN else found

    def known(self, question: Question) -> Value:
        if (found := self._real.known(question)) is UNKNOWN and not question.plan.takes_lists:
            if len(self.questions) >= MOST_WANTED:
                raise Unread
            self.questions[question] = None
            self._tables.wants += 1
        return found

    def wrote(self, thing: str, old: Fields | None, new: Fields | None, written: Mapping[str, object]) -> None:
        self.rows[thing], self._has_written = new, True

    def roll_back(self) -> None:
        self.rows.clear()
        self._has_written = False

    def forget(self) -> None:
        self._has_written = True

    def read_wanted(self, *, lasting: bool) -> int:
        things, questions, self.things, self.questions = self.things, self.questions, set(), {}
        to_change, self._to_change, locks = self._to_change, set(), self._real.locks
        if things or questions or to_change:  # in one step, as the runs will need it
            locks.take(self.locks.mode | (READ if questions or not locks.by_thing else 0), later=True)
        if to_change and locks.by_thing:
            locks.try_things(to_change, WRITE)
        if things or questions:
            self._real.read_ahead(things, questions, lasting=lasting)
        return len(things | to_change) + len(questions)
