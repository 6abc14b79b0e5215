"""Writers that overlap get the same result as if they had gone one at a time."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.web import PATIENCE

from treadle.expression.model import Search, Test
from treadle.store.records import Job
from treadle.values.types import ID

WRITERS, TURNS = 4, 25


@pytest.fixture
def together(store, opener):
    """Has each writer do `work(tx, writer, turn)` in every turn, all at the same moment. Returns what it gave."""

    def together(work):
        barrier = threading.Barrier(WRITERS, timeout=PATIENCE)

        def write(writer):
            with closing(opener()) as own:
                results = []
                for turn in range(TURNS):
                    barrier.wait()
                    results.append(own.transact(lambda tx, turn=turn: work(tx, writer, turn)))
                return results

        with ThreadPoolExecutor(WRITERS) as pool:
            return [result for results in pool.map(write, range(WRITERS)) for result in results]

    return together


def column(store, type_name, field):
    with store.read() as tx:
        return [value for (value,) in tx.things(type_name).scan([field])]


def test_no_count_and_no_item_of_a_list_is_lost(store, together):
    with store.write() as tx:
        tx.things("Task").create({ID: "counter", "rank": 0.0})

    def count(tx, writer, turn):
        tasks = tx.things("Task")
        rank = tasks.get("counter", "rank") + 1
        tasks.change("counter", {"rank": rank}, add={"scores": [rank]})

    together(count)
    assert column(store, "Task", "scores") == [tuple(range(1, WRITERS * TURNS + 1))]


def test_create_if_none_exists_creates_one(store, together):
    def create(tx, writer, turn):
        if not tx.things("Task").search(Search("Task", (("rank", Test.EQUAL),)), [float(turn)]):
            tx.things("Task").create({"rank": float(turn)})

    together(create)
    assert sorted(column(store, "Task", "rank")) == list(range(TURNS))


def test_writers_that_read_one_type_and_add_to_another_each_see_all_who_went_before(together):
    def count(tx, writer, turn):
        own, other = ("Task", "Project") if writer % 2 else ("Project", "Task")
        seen = sum(tx.things(name).aggregate(Search(name), [], "count") for name in (other, own))
        tx.things(own).create({})
        return seen

    assert sorted(together(count)) == list(range(WRITERS * TURNS))


def test_no_reference_outlives_a_thing_that_is_deleted_meanwhile(store, together):
    with store.write() as tx:
        projects = [tx.things("Project").create({}) for _ in range(TURNS)]

    def refer_or_delete(tx, writer, turn):
        if writer:
            tx.things("Task").create({"project": projects[turn], "projects": (projects[turn],)})
        else:
            tx.things("Project").delete(projects[turn])

    together(refer_or_delete)
    assert (set(column(store, "Task", "project")), set(column(store, "Task", "projects"))) == ({None}, {()})


def test_no_change_to_a_job_is_lost(store, together):
    with store.write() as tx:
        tx.jobs.save(Job(1, 1, None, "work", None, 0, None))

    def advance(tx, writer, turn):
        job = tx.jobs.find(1)
        job.progress += 1
        tx.jobs.save(job)

    together(advance)
    with store.read() as tx:
        assert tx.jobs.find(1).progress == WRITERS * TURNS


def test_no_id_is_given_twice(together):
    def take(tx, writer, turn):
        firsts = [(tx.new_runs(count), count) for count in (1, 3, 40)]
        return tx.new_job(), [first + place for first, count in firsts for place in range(count)]

    taken = together(take)
    assert len({job for job, _ in taken}) == WRITERS * TURNS
    assert len({run for _, runs in taken for run in runs}) == WRITERS * TURNS * 44
