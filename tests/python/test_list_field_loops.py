"""A function that drains a long `list[T]` field does not copy it, and any other still gets a real list."""

import json

import pytest
from support.list_work import count_list_work

from treadle import Run, Thing

LENGTH = 2000


class Queue(Thing):
    items: list[int]


def remove_first(run: Run, queue: Queue) -> int:
    if queue.items:
        run.remove(queue, items=[queue.items[0]])
    return len(queue.items)


def remove_last(run: Run, queue: Queue) -> int:
    items = queue.items
    run.remove(queue, items=[items[-1]])
    return len(items) - 1


def keep_tail(run: Run, queue: Queue) -> int:
    run.change(queue, items=queue.items[1:])
    return len(queue.items)


def keep_head(run: Run, queue: Queue) -> int:
    run.change(queue, items=queue.items[:-1])
    return len(queue.items)


def rotate(run: Run, queue: Queue) -> int:
    run.add(queue, items=[queue.items[-1] + 1])
    run.remove(queue, items=[queue.items[0], queue.items[1]])
    return len(queue.items)


@pytest.mark.parametrize(
    ("function", "first", "last"),
    [(remove_first, 4, 1999), (remove_last, 0, 1995), (keep_tail, 4, 1999), (keep_head, 0, 1995), (rotate, 8, 2003)],
)
def test_a_run_that_takes_an_item_does_not_go_through_the_list(app, sandbox, monkeypatch, function, first, last):
    app.type(Queue)
    step = app.transaction(function)
    box = sandbox()
    queue = app.create(Queue, items=range(LENGTH))
    work = count_list_work(monkeypatch)
    jobs = [app.schedule(step.given(queue)) for _ in range(4)]
    box.work()
    assert [job.result for job in jobs] == [LENGTH - 1, LENGTH - 2, LENGTH - 3, LENGTH - 4]
    assert work.total() < LENGTH + 20, work  # the worker reads it once
    assert queue.items == list(range(first, last + 1))


def as_json(queue):
    return json.dumps(queue.items)


def test_code_that_could_tell_gets_a_list(app, sandbox):
    app.type(Queue)

    @app.transaction
    def directly(run: Run, queue: Queue) -> str:
        return json.dumps(queue.items)

    @app.transaction
    def through_another(run: Run, queue: Queue) -> str:
        return as_json(queue) if queue.items else ""

    @app.transaction
    def by_name(run: Run, queue: Queue) -> str:
        name = "items"
        return json.dumps(getattr(queue, name)) if queue.items else ""

    sandbox()
    queue = app.create(Queue, items=range(LENGTH))
    for function in (directly, through_another, by_name):
        assert json.loads(app.run(function.given(queue))) == list(range(LENGTH))
