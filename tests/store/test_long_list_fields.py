"""A long list field is changed at its ends without reading or writing the rest, and is right whoever changes it."""

import random
from contextlib import suppress

import pytest
from support.list_work import count_list_work

from treadle.app import Simulation
from treadle.store.data import list_fields

LENGTH = 2000

DRAINS = {
    "remove first": 'remove: {items: "${q\'s items:first item}"}',
    "remove last": 'remove: {items: "${q\'s items:last item}"}',
    "items from": 'set: {items: "${q\'s items:items from#2}"}',
    "items until": "set: {items: \"${q's items:items until#(q's items:count - 1)}\"}",
    "minus first": "set: {items: \"${q's items:minus item (q's items:first item)}\"}",
    "minus last": "set: {items: \"${q's items:minus item (q's items:last item)}\"}",
    "minus list": "set: {items: \"${q's items:minus list (q's items:items until#1)}\"}",
}
APP = """
types:
  Queue: {items: list of %s}
  Part: {n: number}
  Seen: {count: number}
workflows:
  step:
    parameters: {q: Queue}
    steps:
      - {change: q, %s}
      - return: {count: "${q's items:count}"}
  watch:
    trigger: Queue
    steps:
      - {create: Seen}
"""


@pytest.fixture
def list_work(monkeypatch):
    return count_list_work(monkeypatch)


def queue_of(h, kind):
    with h.app.database.write(load=True) as unit:
        numbers = [float(n) for n in range(LENGTH)]
        items = [unit.tx.things("Part").create({"n": n}) for n in numbers] if kind == "Part" else numbers
        return unit.tx.things("Queue").create({"items": tuple(items)}), items


@pytest.mark.parametrize("drain", DRAINS)
@pytest.mark.parametrize("kind", ["number", "Part"])
def test_a_run_that_takes_an_item_does_not_go_through_the_list(start, list_work, kind, drain):
    h = start(APP % (kind, DRAINS[drain]))
    queue, items = queue_of(h, kind)
    h.run("step", q=queue)  # the worker reads the list once
    list_work.clear()
    assert [h.run("step", q=queue).result["count"] for _ in range(5)] == list(range(LENGTH - 2, LENGTH - 7, -1))
    assert list_work.total() < 5 * 60, list_work
    left = items[:-6] if drain.endswith(("last", "until")) else items[6:]
    assert list(h.app.data.evaluate("search for Queue:first item's items")) == left
    assert h.eval("search for Seen:count") == 6


@pytest.mark.parametrize(
    "change", ['add: {items: "${q\'s items:count}"}', "set: {items: \"${q's items:plus item (q's items:count)}\"}"]
)
def test_a_run_that_adds_an_item_writes_one_row(start, list_work, change):
    h = start(APP % ("number", change))
    queue, _ = queue_of(h, "number")
    h.run("step", q=queue)
    list_work.clear()
    for _ in range(5):
        h.run("step", q=queue)
    assert (list_work["read"], list_work["written"]) == (0, 5)
    assert "plus" in change or list_work.total() < 5 * 60
    assert h.eval("search for Queue:first item's items") == list(range(LENGTH + 6))


def test_a_list_that_is_passed_on_is_as_it_was_then(start):
    h = start("""
        types: {Queue: {items: list of number}}
        workflows:
          pass:
            parameters: {q: Queue}
            steps:
              - {schedule: total, with: {items: "${q's items:items from#2}"}, after: 1m}
              - {change: q, set: {items: "${q's items:items until#3}"}}
          total:
            parameters: {items: list of number}
            steps:
              - {create: Queue, set: {items: "${[items:sum]}"}}
    """)
    h.run("pass", q=queue_of(h, "number")[0])
    h.work("1m")
    assert h.eval("search for Queue:last item's items") == [sum(range(LENGTH))]


def test_a_simulation_does_not_take_an_untouched_list_for_a_change(start):
    h = start(APP % ("number", DRAINS["remove first"]))
    queue_of(h, "number")
    queue, _ = queue_of(h, "number")
    h.schedule("step", q=queue)
    with Simulation(h.app, h.now) as simulation:
        assert simulation.run(h.now).things["Queue"].changed == 1


def test_connections_that_take_turns_read_only_the_ends(store, connect, list_work):
    stores, expected = [store, connect()], [float(n) for n in range(LENGTH)]
    with store.write() as tx:
        task = tx.things("Task").create({"scores": tuple(expected)})
    for turn in range(12):
        with stores[turn % 2].write() as tx:
            tasks, new = tx.things("Task"), [float(LENGTH + turn)]
            scores = tasks.get(task, "scores")
            assert (len(scores), scores[0], scores[-1]) == (len(expected), expected[0], expected[-1])
            tasks.change(task, {"scores": scores[30:-2]}, add={"scores": new})
            expected = expected[30:-2] + new
        if turn == 1:
            list_work.clear()
    assert list_work["read"] <= 10 * 2 * list_fields.FIRST_LOOK


class Undone(Exception):
    pass


@pytest.mark.parametrize("seed", range(3))
def test_any_changes_by_any_connection_give_what_a_plain_list_would(store, connect, seed):
    chance, stores = random.Random(seed), [store, connect(), connect()]
    committed = [float(n) for n in range(1100)]
    with store.write() as tx:
        task = tx.things("Task").create({"scores": tuple(committed)})
    views = []
    for _ in range(120):
        model = list(committed)
        with suppress(Undone), chance.choice(stores).write() as tx:
            tasks = tx.things("Task")
            for _ in range(chance.randrange(1, 4)):
                some = [float(chance.randrange(3000)) for _ in range(chance.choice([1, 1, 3, 80]))]
                start, cut, middle = chance.choice([0, 1, 40]), chance.choice([0, 1, 20]), chance.randrange(len(model))
                match chance.randrange(6):
                    case 0 | 1:
                        tasks.change(task, {}, add={"scores": some})
                        model += [each for each in dict.fromkeys(some) if each not in model]
                    case 2:
                        gone = chance.choice([some, model[:2], model[-2:], [model[middle]], [model[0], *some]])
                        tasks.change(task, {}, remove={"scores": gone})
                        model = [each for each in model if each is None or each not in gone]
                    case 3:
                        views.append((view := tasks.get(task, "scores"), list(model)))
                        tasks.change(task, {"scores": view[start : len(model) - cut]})
                        model = model[start : len(model) - cut]
                    case 4:
                        model = [*model[start : len(model) - cut], *some, *[None][:cut]]
                        tasks.change(task, {"scores": tuple(model)})
                    case 5:
                        del model[middle : middle + cut]
                        tasks.change(task, {"scores": tuple(model)})
            if chance.random() < 0.6:
                assert list(tasks.get(task, "scores")) == model
            if chance.random() < 0.2:
                raise Undone
            committed = model
    with connect().read() as tx:
        assert list(tx.things("Task").get(task, "scores")) == committed
    assert all(list(view) == then for view, then in views)


def test_a_scan_reads_the_lists_of_many_things_together(store, monkeypatch):
    monkeypatch.setattr(list_fields, "MOST_TOGETHER", 7)
    lists = [tuple(map(str, range(length))) for length in (3, 0, 2, 9, 1)]
    with store.write() as tx:
        for tags in lists:
            tx.things("Task").create({"tags": tags})
        assert [tags for (tags,) in tx.things("Task").scan(["tags"])] == lists
