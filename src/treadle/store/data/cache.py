"""What a transaction has read and written of one type's things, so that it asks the database as seldom as it can.

All of it stays true to the transaction's end, since a thing or its type is locked before it is read.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import length_hint
from time import perf_counter

from treadle.store.backends.base import READ, WRITE, Row
from treadle.store.backends.dialect import listed
from treadle.store.data import search as searches
from treadle.store.data.answers import UNKNOWN, Answers, Key, Plan, Question
from treadle.store.data.layout import LONG, LONG_TEXT, Fields, Layout
from treadle.store.data.type_locks import TypeLocks
from treadle.store.journal import Journal
from treadle.store.page_size import BATCH_BYTES
from treadle.values.lists import MAX_ITEMS
from treadle.values.types import ID, Value

MOST_CACHED = 20_000
MOST_CACHED_BYTES = 32_000_000
MOST_AHEAD = 64  # things read at once, which saves 30,000 instructions for each, or on PostgreSQL a round trip
NEAR = 8
MOST_WHOLE = 200  # a search that finds no more than this brings its things with it, where that saves a round trip
FOUND_EACH = 4  # things on average, for lookups that share a statement
SEARCH_SECONDS = 0.1  # for the searches that are sent together

NOT_EXPECTED, IN_A_VALUE = "", "a value"  # sources of things, besides the parameters of lists


class _Expected:
    """Things that may be read in this order."""

    def __init__(self, things: Sequence[str | None]) -> None:
        self._things, self._first, self._from = things, 0, 0

    def take_with(self, thing: str) -> list[str]:
        """Returns a thing and the next few, if it is among those that are due."""
        near = list(self._things[self._from : self._from + MOST_WHOLE])
        if thing not in near:
            return []
        self._first = self._from + near.index(thing)
        self._from = self._first + MOST_AHEAD
        return list(filter(None, self._things[self._first : self._from]))

    def rewind(self) -> None:
        """Makes the last few due again."""
        self._from = self._first


class Cache:
    def __init__(self, journal: Journal, layout: Layout) -> None:
        self.rows: dict[str, Fields | None] = {}  # a list field holds its stamp
        self.locks = TypeLocks(journal.locks, layout)
        self.keeps_answers = True
        self._journal, self._layout, self._is_remote = journal, layout, journal.connection.backend.is_remote
        self._answers = Answers()
        self._lasting: dict[str, Fields | None] = {}  # read between runs and not written since, so no rollback matters
        self._bytes_held = 0
        self._unsent = False  # the journal may hold writes to things that are not in `rows`
        self._expected: dict[str, _Expected] = {}  # by source

    def lock(self, mode: int) -> None:
        self.locks.take(mode)

    def lock_to_change(self, thing: str) -> None:
        if self.locks.by_thing and thing not in self.rows:
            self._read(thing, WRITE)
        self.locks.before_changing(thing)

    def row(self, thing: str) -> Fields | None:
        if thing not in self.rows:
            self._read(thing)
        return self.rows[thing]

    def expect(self, things: Sequence[str | None], source: str = IN_A_VALUE) -> None:
        """Notes things that may be read in this order, so that the first to be needed brings the next with it."""
        if self._is_remote and len(things) > 1:
            self._expected[source] = _Expected(things)

    def expect_questions(self, questions: Iterator[Question]) -> None:
        """Reads ahead for these questions, unless the answer to the first is known."""
        if self._is_remote and self.keeps_answers and self.known(first := next(questions)) is UNKNOWN:
            self.read_ahead((), (first, *questions), lasting=False)

    def answer(self, question: Question) -> Value:
        found = self.known(question) if self._answers.plans else UNKNOWN
        return self._ask(question) if found is UNKNOWN else found

    def matches(self, question: Question) -> tuple[str, ...]:
        """Returns the answer to a lookup that a write makes first."""
        self.lock(WRITE)
        found: tuple[str, ...] = self.answer(question)
        return found

    def finds_nothing(self, question: Question) -> bool:
        """Returns True only where that is known without asking."""
        return bool(self.known(question) == ())

    def known(self, question: Question) -> Value:
        """Returns an answer that needs no query, or UNKNOWN."""
        plan, values, part = question
        if plan.takes_lists:
            return UNKNOWN
        every = self._answers.get(Question(plan.lookup, values, None)) if plan.lookup else UNKNOWN
        if every is not UNKNOWN and part == "count":
            return float(len(every))
        if every is not UNKNOWN and isinstance(part, tuple):
            found = (every[::-1] if plan.search.backward else every)[part[0] : sum(part)]
            if not plan.search.pick:
                return found
            column, rows = self._layout.columns[plan.search.pick], [self.rows.get(thing) for thing in found]
            if all(rows):
                return tuple(column.from_cell(column.to_cell(row[column.field])) for row in rows if row)
        return self._answers.get(question) if self._is_remote else UNKNOWN

    def wrote(self, thing: str, old: Fields | None, new: Fields | None, written: Mapping[str, object]) -> None:
        for value in written.values():
            if type(value) is str:
                self._bytes_held += len(value)
        if len(self.rows) >= MOST_CACHED or self._bytes_held > MOST_CACHED_BYTES:
            self._journal.flush()  # which holds the same texts
            self.forget()
        self.rows[thing] = new
        if self._answers.plans:
            self._answers.follow(thing, old, new, written)
        if self._lasting:
            self._lasting.pop(thing, None)

    def read_ahead(self, things: Collection[str], questions: Iterable[Question], *, lasting: bool) -> None:
        """Reads things and answers questions in one round trip. `lasting` says that no savepoint is open."""
        layout, lookups, others = self._layout, dict[Plan, list[Question]](), []
        for question in questions:
            if (plan := question.plan.lookup) and not plan.has_many and _can_share(question):
                lookups.setdefault(plan, []).append(Question(plan, question.values, None))
            else:
                others.append(question)
        self._make_room()
        if lookups or others:
            self.locks.take(READ, later=True)
        elif self.locks.before_reading():
            self.locks.try_things(things, READ)
        self._journal.misses += 1
        defer = self._journal.defer
        if things:
            defer(layout.select_many, [listed(things)], partial(self._keep_rows, lasting=lasting))
        for plan, asked in lookups.items():
            keys = {plan.key(question.values): question for question in asked}
            limit = FOUND_EACH * len(keys) + MOST_WHOLE
            defer(
                *searches.look_up(layout, plan.columns, keys, limit), partial(self._keep_lookups, keys, limit, lasting)
            )
        for question in others[: layout.searches_at_once]:
            defer(*self._statement(question), partial(self._keep_answer, question, lasting=lasting))
        began = perf_counter()
        self._journal.connection.send_deferred()
        if sent := min(len(others), layout.searches_at_once):  # each may scan the table, and a batch must stay short
            layout.searches_at_once = int(sent * SEARCH_SECONDS / (perf_counter() - began)) + 1

    def roll_back(self) -> None:
        """Drops all that a rollback to a savepoint may have changed."""
        self.rows.clear()
        self.rows.update(self._lasting)
        self._answers.roll_back()
        for expected in self._expected.values():
            expected.rewind()
        self._unsent = True

    def forget(self) -> None:
        self._lasting.clear()
        self._answers.clear()
        self._bytes_held = 0
        self.roll_back()

    def stop_keeping_answers(self) -> None:
        self.keeps_answers = False
        self._answers.clear()

    def _make_room(self) -> None:
        if len(self.rows) >= MOST_CACHED or self._bytes_held > MOST_CACHED_BYTES:
            self.forget()

    def _read(self, thing: str, mode: int = 0) -> None:
        """Reads a thing, with those that are expected next. `mode` is that of its own lock, where that is known."""
        self._make_room()
        if not self._is_remote:  # nothing is expected or locked there, and this saves 4% of a list's calls
            self._read_onward(thing, mode, by_thing=False)
            return
        locks, by_thing = self.locks, self.locks.before_reading()
        source, together = self._expected_with(thing)
        mode = mode or locks.likely_mode(source)
        if together:
            if by_thing:
                locks.try_things(together, mode)
            self._keep_rows(self._query(self._layout.select_many, listed(together)))
        if thing not in self.rows:
            onward = self._read_onward(thing, mode, by_thing=by_thing)
            together = together or onward
        if by_thing:
            if thing not in self.rows:  # others may only be reading it, or it was created here and only now sent
                self._read_onward(thing, READ, by_thing=True)
            if thing not in self.rows or self.rows[thing]:
                locks.has_read(thing, source, together, mode)

    def _expected_with(self, thing: str) -> tuple[str, list[str]]:
        for source, expected in self._expected.items():
            if things := expected.take_with(thing):
                return source, things
        return NOT_EXPECTED, []

    def _query(self, sql: str, *values: object) -> list[Row]:
        """Reads things that are not in `rows`. The journal's writes wait, unless some may be to such things."""
        if self._unsent:
            self._journal.hand_over()
            self._unsent = False
        return self._journal.connection.query(sql, values)

    def _read_onward(self, thing: str, mode: int, *, by_thing: bool) -> list[str]:
        """Reads a thing, and more and more of the next while a loop goes through them in creation order.

        Returns the things that it has kept. Where they are locked singly, it leaves out those that others have.
        """
        layout, rows, locks, loop = self._layout, self.rows, self.locks, self._journal.locks.loop
        if by_thing and (loop is None or loop != layout.read_by):  # the next things may be another worker's
            layout.read_ahead, layout.read_by = 1, loop
        if layout.read_ahead == 1:
            self._journal.misses += 1
            if by_thing:
                locks.try_things([thing], mode)
            found = self._query(layout.select, thing)
        else:
            if by_thing:
                locks.try_onward(thing, layout.read_ahead, mode)
            found = self._query(layout.select_onward, thing, layout.read_ahead)
        kept = []
        for _, *cells in found:
            row = layout.fields(cells)
            if not by_thing or row[ID] in locks.things:
                rows.setdefault(row[ID], row)
                kept.append(row[ID])
        if not found:
            rows[thing] = None
            return kept
        size = len(found) * sum(map(length_hint, found[-1]))  # measuring every row would slow a loop
        self._bytes_held += size
        goes_on = -layout.read_ahead < found[0][0] - layout.read_to <= NEAR
        most = MOST_AHEAD if size < BATCH_BYTES // 2 else 1
        layout.read_ahead = min(layout.read_ahead * 2, most) if goes_on and found[0][0] != layout.read_from else 1
        layout.read_from, layout.read_to = found[0][0], found[-1][0]
        return kept

    def _ask(self, question: Question) -> Value:
        self._make_room()
        self.locks.take(READ, later=True)
        self._journal.misses += 1
        plan, values, part = question
        layout, journal = self._layout, self._journal
        if isinstance(part, str):
            found, plan.has_fractions = searches.aggregate(
                journal, layout, plan.search, values, part, plan.has_fractions
            )
            self._keep(question, found)
            return found
        assert part is not None
        if part[1] <= MOST_WHOLE or (self._is_remote and not plan.is_large):
            sql, cells = self._statement(question)
            # Writes cost less in bulk, so they wait where they can. Whole things could be out of date without them.
            if self._is_remote or plan.lookup is not plan or self._answers.may_be_written(question):
                journal.hand_over()
            if (found := self._keep_answer(question, journal.connection.query(sql, cells))) is not UNKNOWN:
                return found
        sql, cells = searches.select(layout, plan.search, values, *part)
        found = self._picked(plan, journal.stream(sql, *cells))
        plan.is_large = len(found) > MOST_WHOLE
        if not plan.is_large:
            self._keep(question, found)
        return found

    def _statement(self, question: Question) -> tuple[str, list[object]]:
        plan, values, part = question
        if isinstance(part, str):
            return searches.totals(self._layout, plan.search, values, part)
        skip, limit = part or (0, MAX_ITEMS)
        return searches.select(
            self._layout, plan.search, values, skip, min(limit, MOST_WHOLE + 1), whole=self._is_remote
        )

    def _keep_answer(self, question: Question, rows: list[Row], *, lasting: bool = False) -> Value:
        """Returns the answer from the rows of `_statement`, or UNKNOWN if they are not enough."""
        plan, _, part = question
        if isinstance(part, str):
            if searches.needs_fractions(part, rows[0]):
                return UNKNOWN
            found = searches.from_totals(self._layout, plan.search, part, rows[0])
        elif len(rows) > MOST_WHOLE:
            return UNKNOWN
        elif self._is_remote and not plan.search.pick:
            found = tuple([row[ID] for row in self._keep_rows(rows, lasting=lasting)])
        else:
            found = self._picked(plan, rows)
        self._keep(question, found, lasting=lasting)
        return found

    def _picked(self, plan: Plan, rows: Iterable[Row]) -> tuple[Value, ...]:
        column, found = self._layout.columns[plan.search.pick or ID], tuple([cell for (cell,) in rows])
        return tuple(map(column.from_cell, found)) if column.converts else found

    def _keep(self, question: Question, found: Value, *, lasting: bool = False) -> None:
        plan, values, part = question
        if plan.lookup and part == "count" and not found:
            question, found = Question(plan.lookup, values, None), ()
        elif plan.lookup is plan and isinstance(part, tuple) and part[0] == 0 and len(found) < part[1]:
            question = Question(plan, values, None)
        elif plan.takes_lists or not self._is_remote:  # to keep it would cost more than it is likely to save
            return
        if self.keeps_answers:
            self._answers.keep(question, found, lasting=lasting)

    def _keep_lookups(self, keys: dict[Key, Question], limit: int, lasting: bool, rows: list[Row]) -> None:
        plan = next(iter(keys.values())).plan
        if len(rows) == limit:
            plan.has_many = True
            return
        found: dict[Key, list[str]] = {key: [] for key in keys}
        for row in self._keep_rows(rows, lasting=lasting):
            found[plan.key_of(row)].append(row[ID])
        for key, question in keys.items():
            self._keep(question, tuple(found[key]), lasting=lasting)

    def _keep_rows(self, found: list[Row], *, lasting: bool = False) -> list[Fields]:
        """Returns the fields in rows of `Layout.brief`, and keeps the locked things that have all their text."""
        rows, locked = list(map(self._layout.fields, found)), self.locks.things if self.locks.by_thing else None
        for cells, row in zip(found, rows, strict=True):
            if LONG_TEXT not in cells and (locked is None or row[ID] in locked):
                self._bytes_held += sum(map(length_hint, cells))
                kept = self.rows.setdefault(row[ID], row)
                if lasting:
                    self._lasting[row[ID]] = kept
        return rows


def _can_share(question: Question) -> bool:
    """Returns whether a lookup can be answered from `search.look_up`."""
    is_of_things = isinstance(question.part, tuple) or question.part == "count"
    return is_of_things and all(
        value not in (None, LONG_TEXT) and length_hint(value) < LONG // 4 for value in question.values
    )
