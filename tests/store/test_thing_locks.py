"""Which work on things goes side by side on PostgreSQL, and what a transaction does once it is refused."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from types import SimpleNamespace

import pytest
from support.processes import wait_until

from treadle.expression import model
from treadle.expression.model import Search
from treadle.store import Conflict, Mode, Reserved, Store
from treadle.store.data import type_locks
from treadle.values.types import CREATED, ID, MODIFIED

pytestmark = pytest.mark.parametrize("database", ["postgres"])

ANY_PROJECT = Search("Project", ())


@pytest.fixture
def ids(store):
    """Two projects and a hundred tasks, in a database that has two workers."""
    with store.write() as tx:
        for worker in "ab":
            tx.workers.register(worker, "host")
        one, other = (tx.things("Project").create({"name": name}) for name in ("one", "other"))
        tasks = [tx.things("Task").create({"rank": 0.0, "tags": ("old",)}) for _ in range(100)]
    return SimpleNamespace(one=one, other=other, tasks=tasks)


@contextmanager
def trial(store, *, by_thing=True):
    """A transaction that is rolled back. It has a lock already, so it waits for no other."""
    store._wants.clear()
    store._layouts.stamp = None  # and with that goes what earlier transactions have taught it
    with suppress(InterruptedError), store.write(mode=Mode.SHORT) as tx:
        tx.locks.acquire(f"trial {id(store)}")
        tx.locks.by_thing &= by_thing
        yield tx
        raise InterruptedError


def is_refused(store, work, **options):
    try:
        with trial(store, **options) as tx:
            work(tx)
            tx.journal.flush()
    except Conflict:
        return True
    return False


def short(store):
    return store.write(mode=Mode.SHORT)


def add_one(tx, task):
    tasks = tx.things("Task")
    tasks.change(task, {"rank": tasks.get(task, "rank") + 1})


@pytest.fixture
def wait_for_a_waiter(postgres, environ):
    sql = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    return lambda: wait_until(lambda: postgres.execute(sql, environ["TREADLE_DATABASE_URL"]))


WORK = {
    "read one": lambda tx, ids: tx.things("Project").get(ids.one, "name"),
    "read other": lambda tx, ids: tx.things("Project").get(ids.other, "name"),
    "change one": lambda tx, ids: tx.things("Project").change(ids.one, {"name": "new"}),
    "change other": lambda tx, ids: tx.things("Project").change(ids.other, {"name": "new"}),
    "delete one": lambda tx, ids: tx.things("Project").delete(ids.one),
    "refer to one": lambda tx, ids: tx.things("Task").create({"project": ids.one}),
    "list one": lambda tx, ids: tx.things("Task").change(ids.tasks[0], {}, add={"projects": [ids.one]}),
    "create": lambda tx, ids: tx.things("Project").create({}),
    "search": lambda tx, ids: tx.things("Project").search(ANY_PROJECT, ()),
    "count": lambda tx, ids: tx.things("Project").aggregate(ANY_PROJECT, (), "count"),
    "set unique": lambda tx, ids: tx.things("Project").change(ids.other, {"code": "x"}),
    "miss an id": lambda tx, ids: tx.things("Project").exists("1x1"),
    "create that id": lambda tx, ids: tx.things("Project").create({ID: "1x1"}),
}
READS_ONE = ["read one", "refer to one", "list one"]
WRITES = ["change one", "change other", "delete one", "create"]
EXCLUDE_EACH_OTHER = [
    *product(["change one", "delete one"], ["change one", "delete one", *READS_ONE]),
    *product(["change other"], ["change other", "read other"]),
    *product(["search", "count"], WRITES),
    *product(["set unique", "create that id"], WORK),
    ("list one", "list one"),
]


def refusals(store, other, ids, first_by_thing=True, second_by_thing=True):
    refused = set()
    for first in WORK:
        with trial(store, by_thing=first_by_thing) as tx:
            WORK[first](tx, ids)
            tx.journal.flush()
            for second, work in WORK.items():
                if is_refused(other, lambda tx, work=work: work(tx, ids), by_thing=second_by_thing):
                    refused.add((first, second))
    return refused


def both_ways(pairs):
    return {*pairs, *(pair[::-1] for pair in pairs)}


def test_work_is_refused_only_where_the_order_could_matter(store, connect, ids):
    assert refusals(store, connect(), ids) == both_ways(EXCLUDE_EACH_OTHER)


@pytest.mark.parametrize("by_thing", [(True, False), (False, True)])
def test_a_transaction_that_takes_whole_types_excludes_those_that_lock_things(store, connect, ids, by_thing):
    assert refusals(store, connect(), ids, *by_thing) > both_ways(EXCLUDE_EACH_OTHER)


def test_things_are_locked_singly_only_while_there_are_several_workers(store, connect, ids):
    with store.write() as tx:
        tx.workers.leave("b")
    with short(store) as tx:
        add_one(tx, ids.tasks[0])
        assert is_refused(connect(), lambda tx: add_one(tx, ids.tasks[1]))


def test_twenty_transactions_read_one_thing_and_each_create_and_change_others(connect, ids):
    with ExitStack() as stack:
        for task in ids.tasks[:20]:
            tx = stack.enter_context(short(connect()))
            tx.locks.acquire(task)  # so that it does not wait
            tx.things("Task").create({"parent": ids.tasks[-1], "project": ids.one})
            add_one(tx, task)
    with connect().read() as tx:
        assert tx.things("Task").aggregate(Search("Task", (), pick="rank"), (), "sum") == 20


def test_a_thing_that_another_has_is_left_out_of_what_is_read_ahead(store, connect, ids):
    with short(store) as tx:
        with short(connect()) as other:
            add_one(other, ids.tasks[5])
            tx.things("Task").cache.expect(ids.tasks)
            add_one(tx, ids.tasks[0])
        add_one(tx, ids.tasks[5])
        assert tx.things("Task").get(ids.tasks[5], "rank") == 2


@pytest.mark.parametrize("loops", [[None] * 20, range(20), [1] * 20], ids=["no loop", "many loops", "one loop"])
def test_only_one_loop_that_goes_through_things_locks_those_that_come_next(store, connect, ids, loops):
    with short(store) as tx:
        for task, loop in zip(ids.tasks, loops, strict=False):
            tx.locks.loop = loop
            add_one(tx, task)
        assert is_refused(connect(), lambda tx: add_one(tx, ids.tasks[20])) == (set(loops) == {1})


def test_a_thing_that_was_only_read_after_all_is_shared_the_next_time(store, connect, ids):
    def read(tx):
        return tx.things("Task").get(ids.tasks[1], "rank")

    other = connect()
    store.transact(lambda tx: add_one(tx, ids.tasks[0]))
    with short(other) as sharing, short(store) as tx:
        assert read(sharing) == read(tx) == 0
    with short(store) as tx:
        read(tx)
        assert not is_refused(other, read)


def test_a_retry_waits_for_its_thing_and_lets_others_use_the_type(store, connect, ids, wait_for_a_waiter):
    with ThreadPoolExecutor() as pool, short(store) as tx:
        add_one(tx, ids.tasks[0])
        waiting = pool.submit(connect().transact, lambda tx: add_one(tx, ids.tasks[0]))
        wait_for_a_waiter()
        assert not is_refused(connect(), lambda tx: add_one(tx, ids.tasks[1]))
    waiting.result()
    with store.read() as tx:
        assert tx.things("Task").get(ids.tasks[0], "rank") == 2


def test_the_transactions_after_a_retry_take_the_contested_thing_before_they_begin(store, connect, ids):
    other = connect()
    with short(other) as tx:
        add_one(tx, ids.tasks[0])
        assert is_refused(
            store, lambda tx: [tx.things("Task").change(task, {"name": "a"}) for task in ids.tasks[1::-1]]
        )
    store.transact(lambda tx: None)
    with short(store):
        assert [is_refused(other, lambda tx, task=task: add_one(tx, task)) for task in ids.tasks[:2]] == [True, False]


def test_new_readers_queue_behind_a_writer_that_waits_for_readers(store, connect, ids):
    def read(tx):
        tx.things("Task").get(ids.tasks[0], "rank")

    late = connect()
    with ThreadPoolExecutor() as pool, short(store) as tx:
        read(tx)
        assert not is_refused(late, read)
        waiting = pool.submit(connect().transact, lambda tx: add_one(tx, ids.tasks[0]))
        wait_until(lambda: is_refused(late, read))
    waiting.result()


def test_a_lock_that_a_rollback_would_release_has_the_transaction_start_again(store, connect, ids):
    other, attempts = connect(), []

    def work(tx):
        attempts.append(tx)
        for task in ids.tasks:
            mark = tx.savepoint()
            tx.journal.flush()
            tx.things("Task").get(task, "rank")
            tx.rollback_to(mark)
        return is_refused(other, lambda tx: add_one(tx, ids.tasks[0]))

    assert store.transact(work)
    assert len(attempts) == 4  # the last takes the type


def test_what_it_has_created_can_be_read_after_a_rollback(store, ids):
    with short(store) as tx:
        task = tx.things("Task").create({"rank": 1.0})
        tx.rollback_to(tx.savepoint())
        add_one(tx, task)
        assert tx.things("Task").get(task, "rank") == 2


def test_a_transaction_that_reads_very_many_things_takes_their_type(store, connect, ids, monkeypatch):
    monkeypatch.setattr(type_locks, "MOST_THINGS", 5)
    with short(store) as tx:
        for task in ids.tasks[:10]:
            add_one(tx, task)
        assert len(tx.things("Task").cache.locks.things) == 5
        assert is_refused(connect(), lambda tx: tx.things("Task").exists(ids.tasks[9]))


def test_dates_follow_the_order_in_which_transactions_had_a_thing(store, ids, environ):
    def millis(tx):
        return tx.journal.value(f"SELECT {tx.journal.dialect.now}")

    with ExitStack() as stack:
        early, late = (Store(environ["TREADLE_DATABASE_URL"]) for _ in range(2))  # on the server's clock
        for each in (early, late):
            stack.callback(each.close)
        tx = stack.enter_context(short(early))
        add_one(tx, ids.tasks[1])
        wait_until(lambda: millis(tx) > tx.data.millis)
        with short(late) as other:
            add_one(other, ids.tasks[0])
            before = other.things("Task").get(ids.tasks[0], MODIFIED)
        add_one(tx, ids.tasks[0])
        tasks = tx.things("Task")
        assert min(tasks.get(ids.tasks[0], MODIFIED), tasks.get(tasks.create({}), CREATED)) >= before


def test_an_import_keeps_out_work_on_single_things_and_is_not_waited_for(store, connect, ids):
    with short(store) as tx:
        tx.things("Task").reserve()
        with pytest.raises(Reserved):
            connect().transact(lambda tx: tx.things("Task").exists(ids.tasks[0]))


def test_a_list_field_that_another_has_changed_is_read_afresh(store, connect, ids):
    def add(tag):
        return lambda tx: tx.things("Task").change(ids.tasks[0], {}, add={"tags": [tag]})

    has_tag = Search("Task", (("tags", model.Test.CONTAINS),))
    with short(store) as tx:
        assert tuple(tx.things("Task").get(ids.tasks[0], "tags")) == ("old",)
    with short(connect()) as tx:
        add("a")(tx)
        assert is_refused(connect(), lambda tx: tx.things("Task").search(has_tag, ("a",)))
    with short(store) as tx:
        add("b")(tx)
        assert tuple(tx.things("Task").get(ids.tasks[0], "tags")) == ("old", "a", "b")


def test_a_retry_does_not_ask_for_a_type_that_has_been_dropped(store, connect, ids):
    other = connect()
    with short(other) as tx:
        add_one(tx, ids.tasks[0])
        assert is_refused(store, lambda tx: add_one(tx, ids.tasks[0]))
    with other.write() as tx:
        tx.catalog.drop_type("Task")
    assert store.transact(lambda tx: tx.things("Project").get(ids.one, "name")) == "one"
