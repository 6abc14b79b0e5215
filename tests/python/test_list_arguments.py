"""A transaction function's list acts as a list at any length, and a loop over it still stores it once."""

import copy
import json
import random
from collections.abc import Sequence

import orjson
import pytest
import sqlalchemy as sa
from pydantic import BaseModel

from treadle import JobError, Run, Thing, TreadleError

STORED_LISTS = "SELECT count(DISTINCT id) FROM treadle_list"


def query(url, sql):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.connect() as connection:
        return list(connection.scalars(sa.text(sql)))


class Line(BaseModel):
    count: int


class Order(BaseModel):
    numbers: list[int]


def appended(numbers):
    numbers.append(0)
    return numbers


def assigned(numbers):
    numbers[0] = -1
    return numbers


def shuffled(numbers):
    random.Random(1).shuffle(numbers)
    return numbers


def extended(numbers):
    same = numbers
    same += [0]
    return list(numbers)


def caught(use):
    def attempt(numbers):
        try:
            return use(numbers), list(numbers)
        except (AttributeError, TypeError):
            return None

    return attempt


USES = [
    json.dumps,
    orjson.dumps,
    lambda numbers: json.dumps({"numbers": numbers[1:]}, default=str),
    lambda numbers: json.dumps(numbers, indent=1),
    lambda numbers: isinstance(numbers, list),
    lambda numbers: Order(numbers=numbers).model_dump_json(),
    lambda numbers: [0] + numbers * 2,
    copy.deepcopy,
    appended,
    assigned,
    shuffled,
    extended,
    caught(lambda numbers: numbers.pop()),
    caught(lambda numbers: numbers < [5]),
    caught(json.dumps),
    caught(assigned),
]


@pytest.mark.parametrize("length", [3, 600])
def test_whatever_is_done_with_it_is_as_with_a_list_and_takes_effect_once(app, sandbox, length):
    @app.type
    class Note(Thing):
        which: int

    @app.transaction
    def work(run: Run, which: int, numbers: list[int]) -> str:
        run.create(Note, which=which)
        run.log(run.count(Note, which=which))
        run.email("ada@example.com", "Once")
        run.schedule(after.given())
        return repr(USES[which](numbers))

    @app.transaction
    def after(run: Run) -> None: ...

    box = sandbox()
    for which, use in enumerate(USES):
        assert box.run(work.given(which, list(range(length)))) == repr(use(list(range(length))))
    assert [note.which for note in app.search(Note)] == list(range(len(USES)))
    assert (len(box.emails), len(box.runs())) == (len(USES), 2 * len(USES))


def test_a_change_to_an_item_is_passed_on(app, sandbox):
    @app.transaction
    def change(run: Run, lines: list[Line]) -> list[Line]:
        lines[1:][0].count = 7
        return lines

    assert sandbox().run(change.given([Line(count=1)] * 40)) == [Line(count=1), Line(count=7), *[Line(count=1)] * 38]


def test_a_failure_is_still_a_failure(app, sandbox):
    @app.transaction
    def broken(run: Run, numbers: list[int]) -> float:
        return 1 / numbers[0]

    with pytest.raises(JobError, match="ZeroDivisionError"):
        sandbox().run(broken.given(range(40)))


def test_a_loop_with_a_guard_stores_its_list_once_and_loads_each_item_a_few_times(app, sandbox, url):
    loads = []

    class Item(BaseModel):
        name: str

        def model_post_init(self, context):
            loads.append(self.name)

    @app.transaction(max_loops=2000, only_when="items is not empty")
    def walk(run: Run, items: list[Item]) -> None:
        assert items[0].name == ""
        run.schedule(walk.given(items[1:]))

    box = sandbox()
    box.run(walk.given([Item(name="")] * 1000))
    assert len(box.runs("done")) == 1001 and len(loads) < 3000
    assert query(url, STORED_LISTS) == [1]


def test_a_loop_that_logs_and_encodes_each_batch_stores_its_list_once(app, sandbox, url):
    batches = []

    @app.transaction(max_loops=100, only_when="numbers is not empty")
    def walk(run: Run, numbers: list[int]) -> None:
        run.log(f"At {numbers[:8]}")
        batches.append(orjson.dumps(numbers[:8]))
        run.schedule(walk.given(numbers[8:]))

    sandbox().run(walk.given(range(400)))
    assert [number for batch in batches for number in json.loads(batch)] == list(range(400))
    assert query(url, STORED_LISTS) == [1]


def test_a_sequence_causes_no_second_run(app, sandbox):
    seen = []

    @app.transaction
    def broken(run: Run, numbers: Sequence[int]) -> float:
        seen.append(repr(numbers))
        return 1 / numbers[0]

    with pytest.raises(JobError, match="ZeroDivisionError"):
        sandbox().run(broken.given(range(40)))
    assert len(seen) == 1


@pytest.mark.parametrize("given", [0, 40])
def test_a_function_that_is_used_inline_leaves_the_outer_ones_connection_open(app, sandbox, url, given):
    @app.transaction
    def inner(run: Run, numbers: list[int]) -> bytes:
        run.connection.execute(sa.text("INSERT INTO steps VALUES (2)"))
        return orjson.dumps(numbers)

    @app.transaction
    def outer(run: Run, numbers: list[int]) -> bytes:
        connection = run.connection
        connection.execute(sa.text("CREATE TABLE steps (step integer)"))
        connection.execute(sa.text("INSERT INTO steps VALUES (1)"))
        try:
            encoded = run.use(inner.given(numbers or range(40)))
        except TreadleError:
            return b""
        connection.execute(sa.text("INSERT INTO steps VALUES (3)"))
        return encoded

    assert json.loads(sandbox().run(outer.given(range(given)))) == list(range(40))
    assert query(url, "SELECT step FROM steps ORDER BY step") == [1, 2, 3]
