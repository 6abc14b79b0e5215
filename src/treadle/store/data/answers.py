"""The answers to a transaction's searches, each kept until a write could change it."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache
from operator import length_hint
from typing import Any, NamedTuple

from treadle.expression.model import Search, Test
from treadle.store.data.layout import Fields, Layout
from treadle.values.types import CREATED, Kind, Value

UNKNOWN: Any = object()
MOST_BYTES = 8_000_000  # roughly

Key = tuple[Any, ...]


class Plan:
    """What a search depends on. A *lookup* only compares fields for equality, and keeps creation order."""

    def __init__(self, layout: Layout, search: Search) -> None:
        self.search, constraints = search, search.constraints
        equal = {place: layout.columns[name] for place, (name, test) in enumerate(constraints) if test is Test.EQUAL}
        self._places = [place for place, column in equal.items() if not column.many]
        self.columns = [equal[place] for place in self._places]  # a thing is found only under its key in these
        self._names = [column.field for column in self.columns]
        self._are_plain = not any(column.converts for column in self.columns)
        self.fields = {CREATED, search.pick, *(name for name, _ in (*constraints, *search.order))}
        self.takes_lists = any(test in (Test.IN, Test.NOT_IN) for _, test in constraints)
        self.lookup: Plan | None = None  # the plan of a lookup for its things themselves, first to last
        if len(self.columns) == len(constraints) > 0 and not search.order:
            self.lookup = plan_of(layout, Search(search.type, constraints)) if search.backward or search.pick else self
        # How it went last time, so that the next takes one round trip.
        self.is_large = False  # it found too many things to read whole
        self.has_fractions = False  # its sum had numbers that are not whole hundredths
        self.has_many = False  # its lookups found too many things to share a statement

    def key(self, values: tuple[Value, ...]) -> Key:
        """Returns the key for the constraints' values."""
        compared = values if self.lookup else tuple(map(values.__getitem__, self._places))
        return compared if self._are_plain else self._as_cells(compared)

    def key_of(self, row: Fields) -> Key:
        return self.values_of(row) if self._are_plain else self._as_cells(self.values_of(row))

    def values_of(self, row: Fields) -> tuple[Value, ...]:
        return tuple(map(row.__getitem__, self._names))

    def _as_cells(self, values: tuple[Value, ...]) -> Key:
        pairs = zip(self.columns, values, strict=True)
        return tuple([bool(value) if column.kind is Kind.YES_NO else column.to_cell(value) for column, value in pairs])


plan_of = lru_cache(maxsize=1024)(Plan)


class Question(NamedTuple):
    plan: Plan
    values: tuple[Value, ...]
    part: tuple[int, int] | str | None  # how many to skip and to take, or an aggregate; None is all that it finds


@lru_cache(maxsize=1024)
def lookup_of(layout: Layout, fields: tuple[str, ...]) -> Plan:
    return plan_of(layout, Search(layout.name, tuple((name, Test.EQUAL) for name in fields)))


class Answers:
    """Those for one type, by plan and key, so that a write finds the few that it bears on."""

    def __init__(self) -> None:
        self.plans: dict[Plan, dict[Key, dict[Question, Value]]] = {}
        self._undoable: list[tuple[dict[Question, Value], Question]] = []
        self._written: dict[Plan, set[Key | None]] = {}
        self._bytes = 0

    def may_be_written(self, question: Question) -> bool:
        """Returns False if no write since the plan's first question, for which this returns True, bears on this one."""
        plan = question.plan
        if (written := self._written.get(plan)) is None:
            self._written[plan] = set()
            self.plans.setdefault(plan, {})
        return written is None or plan.key(question.values) in written

    def get(self, question: Question) -> Value:
        """Returns the answer, or UNKNOWN."""
        keys = self.plans.get(question.plan)
        known = keys and keys.get(question.plan.key(question.values))
        return known.get(question, UNKNOWN) if known else UNKNOWN

    def keep(self, question: Question, answer: Value, *, lasting: bool = False) -> None:
        """Keeps an answer. A `lasting` one depends on no write that can still be rolled back."""
        if self._bytes > MOST_BYTES:
            self.clear()
        plan, values, _ = question
        self._bytes += 400 + sum(map(length_hint, (*values, *answer) if type(answer) is tuple else (*values, answer)))
        known = self.plans.setdefault(plan, {}).setdefault(plan.key(values), {})
        known[question] = answer
        if not lasting:
            self._undoable.append((known, question))

    def follow(self, thing: str, old: Fields | None, new: Fields | None, changed: Collection[str]) -> None:
        """Follows a write. Where the new answer to a lookup is certain it is kept, and any other is dropped."""
        updated = []
        for plan, keys in self.plans.items():
            if old and new and plan.fields.isdisjoint(changed):
                continue
            old_key, new_key = plan.key_of(old) if old else None, plan.key_of(new) if new else None
            if (written := self._written.get(plan)) is not None:
                written.update((old_key, new_key))
            if old_key is not None and (known := keys.get(old_key)):
                # To delete a thing leaves an empty answer empty.
                for question in [question for question, found in known.items() if new or found != ()]:
                    found = known.pop(question)
                    if question.part is None and not new:
                        updated.append((question, tuple(other for other in found if other != thing)))
            if new and new_key is not None and (known := keys.pop(new_key, None)):
                first = Question(plan, plan.values_of(new), None)
                if known.get(first) == ():
                    updated.append((first, (thing,)))
        for question, found in updated:
            self.keep(question, found)

    def roll_back(self) -> None:
        for known, question in self._undoable:
            known.pop(question, None)
        self._undoable.clear()

    def clear(self) -> None:
        self.plans.clear()
        self._written.clear()
        self._undoable.clear()
        self._bytes = 0
