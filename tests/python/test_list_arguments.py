"""A transaction function's list acts as a list at any length, and a loop over it still stores it once."""

import copy
import functools
import importlib
import json
import random
from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import orjson
import pytest
import sqlalchemy as sa
from pydantic import BaseModel

from treadle import Given, JobError, Run, Thing, TreadleError
from treadle.python.runtime.list_uses import slices_for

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
    caught(orjson.dumps),
    lambda numbers: orjson.dumps(numbers, default=lambda _: None),
    lambda numbers: type(numbers) is list,
    lambda numbers: type(numbers[1:]) is list,
    lambda numbers: numbers == tuple(numbers),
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


@pytest.mark.parametrize("annotation", [list[int], Sequence[int]])
def test_a_function_that_fails_is_not_run_again(app, sandbox, annotation):
    seen = []

    @app.transaction
    def broken(run: Run, numbers: annotation) -> float:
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


MODULE = """
import json
from treadle import App, Run

app = App()
SIZE = 8


class Other:
    def given(self, items): ...


other = Other()


@app.transaction
def walk(run: Run, items: list[int], at: int = 0, end: int | None = None):
    {}
"""
KEEP_A_VIEW = [
    "print(items[0], items[-1], items[at], len(items)); run.schedule(walk.given(items[1:]))",
    "if items and not items[1:] or items == [] or items is None: return walk.given(items=items[:-1])",
    "rest = items[1:]; hop = walk.given(rest); run.schedule(hop) if rest else None",
    "first, rest = items[0], items[1:]; print(first); run.use(walk.given(rest))",
    "if rest := items[1:]: run.schedule(app.workflow('other').given(items=rest), then=walk.given(items))",
    "json.dumps([items[:end], items[0:SIZE], items[at : at + 8]]); return items[SIZE:]",
    "print([items[place] for place in range(8)]); items = items[8:]; return items",
    "print(items[json.loads('3')]); run.schedule(walk.given(items))",
]
NEED_A_LIST = [
    "type(items)",
    "rest = items[1:]; again = rest; print(again)",
    "first, rest = items[0], items[1:]; rest.sort()",
    "first, *rest = items[0], items",
    "rest = items; rest += [1]",
    "items[0] = 1",
    "del items[0]",
    "print(items or None)",
    "print(items if at else None)",
    "print(rest := items[1:])",
    "print(items[at:end]); return items[1:]",
    "part = slice(1, None); print(items[part]); return items[1:]",
    "print('{items}'.format(**locals()))",
    "print((lambda: items)())",
    "def inner():\n        return items\n    print(inner())",
    "global kept; kept = items",
    "other.kept = items",
    "run.schedule(other.given(items))",
    "print(walk.given(items).arguments)",
    "run = other; run.schedule(walk.given(items))",
    "len = type; len(items)",
    "from builtins import type as len; len(items)",
    "return {'items': items}",
    "return items == (1, 2)",
    "assert at, items",
]


def declared(tmp_path, body):
    path = tmp_path / "walking.py"
    path.write_text(MODULE.format(body))
    spec = importlib.util.spec_from_file_location("walking", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.walk.body, path.read_text().splitlines(keepends=True)


@pytest.mark.parametrize("body", KEEP_A_VIEW + NEED_A_LIST)
def test_only_a_function_that_could_not_tell_gets_a_view(tmp_path, body):
    assert (slices_for(*declared(tmp_path, body), "items") is not None) == (body in KEEP_A_VIEW)


def test_a_function_whose_source_is_missing_or_was_edited_gets_a_list(tmp_path):
    function, lines = declared(tmp_path, "return type(items)")
    assert slices_for(function, [], "items") is None
    assert slices_for(function, [line.replace("type(", "len(") for line in lines], "items") is None


def test_a_decorator_gets_a_list(app, sandbox):
    def naming_the_type(body):
        return functools.wraps(body)(lambda run, **given: type(given["items"]).__name__)

    @app.transaction
    @naming_the_type
    def count(run: Run, items: list[int]) -> str:
        return str(len(items))

    assert sandbox().run(count.given(range(40))) == "list"


def test_what_a_function_takes_from_a_view_is_as_from_a_list(app, sandbox):
    @app.transaction
    def work(run: Run, items: list[str]) -> Given[str]:
        try:
            items[40]
        except IndexError as error:
            return show.given(f"{error}, {type(items[:30]).__name__}, {items[0] is items[0]}", items[38:])

    @app.transaction
    def show(run: Run, text: str, rest: list[str] | int) -> str:
        return f"{text}, {rest}"

    assert sandbox().run(work.given(["ab"] * 40)) == "list index out of range, list, True, ['ab', 'ab']"


def test_an_item_that_does_not_fit_holds_the_run_though_the_function_catches_errors(app, sandbox):
    @app.transaction
    def work(run: Run, numbers: list[int]) -> int:
        try:
            return numbers[20]
        except Exception:
            return 0

    box = sandbox(yaml=f"workflows: {{halves: {{steps: [{{schedule: work, with: {{numbers: {[0.5] * 40}}}}}]}}}}")
    with pytest.raises(JobError, match=r"`numbers` does not fit `work`: Item 21: 0\.5 is not an int"):
        box.run(app.workflow("halves").given())
    assert len(box.runs("held")) == 1


@pytest.mark.parametrize("item", [int, Line])
@pytest.mark.parametrize("part", [slice(1, None), slice(-1)])
def test_a_loop_that_needs_a_list_still_stores_it_once(app, sandbox, url, item, part):
    items, seen = [number if item is int else Line(count=number) for number in range(60)], []

    @app.transaction(max_loops=100, only_when="items is not empty")
    def walk(run: Run, items: list[item]) -> None:
        seen.append(items)
        run.schedule(walk.given(items[part]), after="1s")

    box = sandbox()
    app.schedule(walk.given(items))
    box.advance("1h")
    assert seen == [items[done:] if part.start else items[: 60 - done] for done in range(60)]
    assert query(url, STORED_LISTS) == [1]


def test_a_list_that_is_changed_to_equal_values_is_passed_on_as_changed(app, sandbox):
    class Slot(BaseModel):
        at: datetime

    paris = ZoneInfo("Europe/Paris")

    @app.transaction
    def viewed(run: Run, slots: list[Slot]) -> list[Slot]:
        slots[5].at = slots[5].at.astimezone(paris)
        return slots

    @app.transaction
    def copied(run: Run, slots: list[Slot]) -> list[Slot]:
        max(slots[5:], key=bool).at = slots[5].at.astimezone(paris)
        return slots

    box, slots = sandbox(), [Slot(at=datetime(2027, 1, 1, tzinfo=UTC))] * 40
    for work in viewed, copied:
        assert [slot.at.tzinfo for slot in box.run(work.given(slots))] == [UTC] * 5 + [paris] + [UTC] * 34


@pytest.mark.parametrize("length", [3, 40])
def test_fields_results_models_and_the_arguments_of_then_have_lists(app, sandbox, length):
    @app.type
    class Doc(Thing):
        numbers: list[int]

    seen = []

    @app.transaction
    def same(run: Run, numbers: list[int]) -> list[int]:
        return numbers

    @app.transaction
    def start(run: Run, numbers: list[int], order: Order, rows: list[list[int]]) -> None:
        doc = run.create(Doc, numbers=order.numbers)
        seen.extend([doc.numbers, doc["numbers"], run.use(same.given(numbers)), order.numbers, rows[0]])
        run.schedule(same.given(numbers), then=end.given(numbers))

    @app.transaction
    def end(run: Run, numbers: list[int]) -> None:
        seen.append(numbers)

    numbers = list(range(length))
    sandbox().run(start.given(numbers, Order(numbers=numbers), [numbers] * length))
    assert [(type(each), each) for each in seen] == [(list, numbers)] * 6


def test_a_change_to_a_things_list_is_saved_or_fails_the_run(app, sandbox):
    @app.type
    class Doc(Thing):
        tags: list[str]

    @app.transaction
    def tag(run: Run, doc: Doc, save: bool) -> int:
        tags = doc.tags
        tags.append("new")
        if save:
            run.change(doc, tags=tags)
        return len(doc.tags)

    box, doc = sandbox(), app.create(Doc, tags=["old"])
    with pytest.raises(JobError, match="changed the list that it read from `tags`, which does not change the thing"):
        box.run(tag.given(doc, save=False))
    assert box.run(tag.given(doc, save=True)) == 2 and doc.tags == ["old", "new"]
