"""Commits, isolation, and any mix of writes, marks and undos against plain dictionaries."""

import copy
import gc
import weakref
from contextlib import closing, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.processes import wait_until

from treadle.errors import RunFailure
from treadle.expression.model import Search
from treadle.store import Busy, Store
from treadle.values.types import ID, SLUG


class Abandon(Exception):
    pass


def names(store):
    with store.read() as tx:
        return tx.things("Task").search(Search("Task", pick="name"), [])


def test_an_exception_keeps_nothing(store):
    with suppress(Abandon), store.write() as tx:
        tx.things("Task").create({"name": "sent"})
        tx.things("Task").search(Search("Task"), [])
        tx.things("Task").create({"name": "pending"})
        raise Abandon
    assert names(store) == ()


def test_a_rehearsal_keeps_nothing(store):
    with store.dry_run() as tx:
        tx.things("Task").create({"name": "a"})
        assert len(tx.things("Task").search(Search("Task"), [])) == 1
    assert names(store) == ()


def test_a_reader_sees_one_moment_and_holds_up_no_writer(store, connect):
    other = connect()
    with store.read() as reading:
        with other.write(wait=0) as tx:
            task = tx.things("Task").create({"name": "a"})
        assert not reading.things("Task").exists(task)
    assert names(store) == ("a",)


def test_nobody_sees_a_write_before_its_commit(store, connect):
    other = connect()
    before = other.changes_by_others()
    with store.write() as tx:
        tx.things("Task").create({"name": "a"})
        tx.things("Task").search(Search("Task"), [])
        assert (names(other), other.changes_by_others()) == ((), before)
    assert names(other) == ("a",)
    wait_until(lambda: other.changes_by_others() != before)


def test_a_writer_that_will_not_wait_is_told_so_and_can_go_on(store, connect):
    other = connect()
    with store.write(), pytest.raises(Busy, match="nothing was done"), other.write(wait=0):
        pass
    with other.write(wait=0) as tx:
        tx.things("Task").create({"name": "a"})
    assert names(store) == ("a",)


BLANK = {"name": None, SLUG: None, "parent": None, "tags": (), "needs": ()}
TASK = st.sampled_from("abc")
WORD = st.sampled_from(["x", "y", "z", None])
LISTS = {"tags": st.lists(WORD, max_size=3).map(tuple), "needs": st.lists(TASK | st.none(), max_size=3).map(tuple)}
VALUES = st.fixed_dictionaries({}, optional={"name": WORD, SLUG: WORD, "parent": TASK | st.none(), **LISTS})
EDITS = st.fixed_dictionaries({}, optional=LISTS)
STEP = st.one_of(
    st.tuples(st.just("create"), TASK, VALUES),
    st.tuples(st.just("change"), TASK, VALUES, EDITS, EDITS),
    st.tuples(st.sampled_from(["delete", "read"]), TASK),
    st.tuples(st.sampled_from(["mark", "mark", "scan"])),
    st.tuples(st.sampled_from(["undo", "keep"]), st.integers(0, 2)),
)
TRANSACTIONS = st.lists(
    st.tuples(st.integers(0, 1), st.lists(STEP, min_size=4, max_size=20), st.sampled_from([True, True, False])),
    min_size=1,
    max_size=4,
)


class Both:
    """Does each step to the store and to `model`, and compares whatever is read."""

    def __init__(self, tx, model):
        self.tx, self.tasks, self.model, self.marks = tx, tx.things("Task"), copy.deepcopy(model), []

    def create(self, task, values):
        if task in self.model or self._clashes(task, values):
            with pytest.raises(RunFailure):
                self.tasks.create({ID: task, **values})
        else:
            self.tasks.create({ID: task, **values})
            self.model[task] = BLANK | values
            self._clear_references(self.model[task], self.model.keys() - {task})

    def change(self, task, values, add, remove):
        if task not in self.model:
            assert not self.tasks.change(task, values, add, remove)
        elif self._clashes(task, values):
            with pytest.raises(RunFailure):
                self.tasks.change(task, values, add, remove)
        else:
            row = self.model[task] | values
            for name, items in add.items():
                row[name] += tuple(item for item in dict.fromkeys(items) if item and item not in row[name])
            for name, items in remove.items():
                row[name] = tuple(item for item in row[name] if item is None or item not in items)
            self._clear_references(row, self.model)
            assert self.tasks.change(task, values, add, remove) or row == self.model[task]
            self.model[task] = row

    def delete(self, task):
        assert self.tasks.delete(task) == (self.model.pop(task, None) is not None)
        for row in self.model.values():
            self._clear_references(row, self.model)

    def read(self, task):
        row = self.tasks.read(task)
        assert (row and {name: row[name] for name in BLANK}) == self.model.get(task)

    def scan(self):
        assert list(self.tasks.scan([ID, *BLANK])) == [(task, *row.values()) for task, row in self.model.items()]

    def mark(self):
        self.marks.append((self.tx.savepoint(), copy.deepcopy(self.model)))

    def keep(self, depth):
        if depth < len(self.marks):
            self.tx.release(self.marks[depth][0])
            del self.marks[depth:]

    def undo(self, depth):
        if depth < len(self.marks):
            mark, self.model = self.marks[depth]
            self.tx.rollback_to(mark)
            del self.marks[depth:]

    def _clashes(self, task, values):
        return values.get(SLUG) and any(row[SLUG] == values[SLUG] for key, row in self.model.items() if key != task)

    @staticmethod
    def _clear_references(row, existing):
        row["parent"] = row["parent"] if row["parent"] in existing else None
        row["needs"] = tuple(item for item in row["needs"] if item is None or item in existing)


@pytest.mark.parametrize("cramped", [False, True], ids=["roomy", "with buffers and caches that keep overflowing"])
def test_writes_marks_and_undos_agree_with_a_plain_model(store, connect, monkeypatch, cramped):
    if cramped:
        for limit in ("journal.MOST_PENDING", "data.cache.MOST_CACHED", "data.list_fields.MOST_LISTS"):
            monkeypatch.setattr(f"treadle.store.{limit}", 2)
    stores = [store, connect()]

    @settings(max_examples=100, suppress_health_check=[HealthCheck.too_slow])
    @given(TRANSACTIONS)
    def check(transactions):
        with store.write() as tx:
            for task in "abc":
                tx.things("Task").delete(task)
            both = Both(tx, {})
            both.create("a", {"tags": ("x",)})
            both.create("b", {"parent": "a", "needs": ("a",)})
        model = both.model
        for which, steps, commits in transactions:
            with suppress(Abandon), stores[which].write() as tx:
                both = Both(tx, model)
                for name, *arguments in steps:
                    getattr(both, name)(*arguments)
                both.keep(0)
                for task in "abc":
                    both.read(task)
                if not commits:
                    raise Abandon
                model = both.model
            for each in stores:
                with each.read() as tx:
                    Both(tx, model).scan()

    check()


def test_a_connection_that_was_shared_is_freed_with_its_store(tmp_path, environ):
    with closing(Store(environ.get("TREADLE_DATABASE_URL") or tmp_path / "own.db")) as store, store.write() as tx:
        engine = weakref.ref(tx.sqlalchemy().engine)
        tx.end_sharing()
        tx.end_run()
    del store, tx
    gc.collect()
    assert engine() is None
