import re
from datetime import UTC, datetime, timedelta

import pytest

from treadle.errors import RunFailure
from treadle.expression.model import Search
from treadle.store.data import things as things_module
from treadle.values.types import CREATED, CREATOR, ID, MODIFIED, SLUG

VALUES = {
    "name": ["a", " padded ", "01234", "1.50", "'; DROP TABLE x; --", "é👩‍👩‍👧‍👦\r\n\t", "long" * 100_000],
    "rank": [0.0, 1.0, -0.1, 0.1 + 0.2, 2.0**53 + 2, 5e-324, -1.7976931348623157e308],
    "due": [
        datetime(1, 1, 1, tzinfo=UTC),
        datetime(1969, 12, 31, 23, 59, 59, 999_000, UTC),
        datetime(1970, 1, 1, tzinfo=UTC),
        datetime(9999, 12, 31, 23, 59, 59, 999_000, UTC),
    ],
    "done": [True, False],
    "status": ["Open"],
    "upload": ["https://files.example.com/Q1%20report.pdf"],
}


@pytest.mark.parametrize("field", VALUES)
def test_another_connection_reads_exactly_what_was_created_or_changed(store, connect, field):
    values = [*VALUES[field], None]
    with store.write() as tx:
        tasks = tx.things("Task")
        created = [tasks.create({field: value}) for value in values]
        changed = [tasks.create({field: values[0]}) for _ in values]
        for task, value in zip(changed, values, strict=True):
            tasks.change(task, {field: value})
    with connect().read() as tx:
        found = [tx.things("Task").get(task, field) for task in created + changed]
    assert list(map(repr, found)) == list(map(repr, values * 2))


def test_a_new_thing_has_its_built_in_fields(store):
    with store.write() as tx:
        project, now = tx.things("Project").create({}), tx.now
    with store.read() as tx:
        fields = tx.things("Project").read(project)
    assert fields == {"name": None, "code": None, ID: project, CREATED: now, MODIFIED: now, CREATOR: None, SLUG: None}
    assert re.fullmatch(r"\d{13}x\d{18}", project)


def test_only_a_real_change_moves_the_modified_date(store, clock):
    with store.write() as tx:
        task, created = tx.things("Task").create({"name": "a", "tags": ("x",)}), tx.now
    clock.millis += 1000
    with store.write() as tx:
        tasks = tx.things("Task")
        assert not tasks.change(task, {"name": "a", "tags": ("x",)}, add={"tags": ["x"]}, remove={"tags": ["y"]})
        assert tasks.get(task, MODIFIED) == created
        assert tasks.change(task, {"name": "b"})
    with store.read() as tx:
        assert [tx.things("Task").get(task, name) for name in (CREATED, MODIFIED)] == [created, tx.now]


def test_a_deleted_thing_is_empty_and_takes_no_writes(store):
    with store.write() as tx:
        tasks = tx.things("Task")
        task = tasks.create({"name": "a", "tags": ("x",)})
        assert tasks.delete(task)
        assert not tasks.delete(task)
        assert not tasks.change(task, {"name": "b"})
    with store.read() as tx:
        tasks = tx.things("Task")
        assert (tasks.exists(task), tasks.read(task)) == (False, None)
        assert (tasks.get(task, "name"), tasks.get(task, "tags")) == (None, ())


def test_a_thing_made_under_a_deleted_id_inherits_nothing(store):
    with store.write() as tx:
        tasks = tx.things("Task")
        tasks.delete(tasks.create({ID: "t", "tags": ("old",)}))
        tasks.create({ID: "t", "tags": ("new",)})
    with store.read() as tx:
        assert tx.things("Task").get("t", "tags") == ("new",)


def test_defaults_fill_only_what_is_not_given(store, schema_of):
    fields = {"size": {"type": "number", "default": 3}, "tags": {"type": "list of text", "default": ["a"]}}
    with store.write() as tx:
        tx.catalog.follow(schema_of({"Box": fields}))
        tx.things("Box").create({})
        tx.things("Box").create({"size": None, "tags": ()})
        assert list(tx.things("Box").scan(["size", "tags"])) == [(3.0, ("a",)), (None, ())]


def test_deleting_clears_every_reference_and_no_other(store, connect):
    with store.write() as tx:
        gone, kept = (tx.things("Project").create({}) for _ in range(2))
        first = tx.things("Task").create({"project": gone, "projects": (gone, kept, None, gone)})
        tx.things("Task").create({"project": kept, "projects": (gone,)})
        tx.things("Project").delete(gone)
        assert tx.things("Task").get(first, "project") is None
    with connect().read() as tx:
        assert list(tx.things("Task").scan(["project", "projects"])) == [(None, (kept, None)), (kept, ())]


def test_a_reference_to_a_missing_thing_is_not_stored(store):
    with store.write() as tx:
        tasks = tx.things("Task")
        task = tasks.create({"project": "missing", "projects": ("missing",)})
        assert not tasks.change(task, {"parent": "missing"}, add={"needs": ["missing"]})
        assert list(tasks.scan(["project", "projects", "parent", "needs"])) == [(None, (), None, ())]


@pytest.mark.parametrize("field", ["code", SLUG, ID])
def test_a_unique_value_is_refused_until_its_holder_is_gone(store, connect, field):
    with store.write() as tx:
        holder = tx.things("Project").create({field: "one"})
    with connect().write() as tx:
        projects = tx.things("Project")
        with pytest.raises(RunFailure, match=f"`{field}` is unique, and {holder} already has `one`"):
            projects.create({field: "one"})
        projects.create({field: "One"})
        projects.delete(holder)
        projects.create({field: "one"})
        assert projects.search(Search("Project", pick=field), []) == ("One", "one")


def test_a_change_may_keep_its_unique_value_and_may_not_take_another(store):
    with store.write() as tx:
        projects = tx.things("Project")
        _, second, *_ = (projects.create({"code": code}) for code in ("a", "b", None, None))
        assert projects.change(second, {"code": "b", "name": "same code"})
        with pytest.raises(RunFailure, match="unique"):
            projects.change(second, {"code": "a"})
        assert projects.search(Search("Project", pick="code"), []) == ("a", "b", None, None)


def test_a_scan_gives_each_thing_once_in_creation_order_while_they_are_changed(store):
    with store.write() as tx:
        tasks = tx.things("Task")
        days = {number: number // 1200 * -1 for number in range(2500)}  # ties that span pages, and older ones later
        for number, day in days.items():
            tasks.create({"rank": float(number), CREATED: tx.now + timedelta(days=day)})
        seen = []
        for task, rank in tasks.scan([ID, "rank"]):
            seen.append(rank)
            tasks.change(task, {"rank": -1.0})
    assert seen == sorted(days, key=days.get)


def test_a_search_past_the_limit_is_refused_and_not_cut(store, monkeypatch):
    monkeypatch.setattr(things_module, "MAX_ITEMS", 3)
    monkeypatch.setattr("treadle.values.lists.MAX_ITEMS", 3)
    with store.write() as tx:
        tasks = tx.things("Task")
        made = [tasks.create({}) for _ in range(4)]
        assert tasks.search(Search("Task"), [], skip=1) == tuple(made[1:])
        with pytest.raises(RunFailure, match="at most 3 items"):
            tasks.search(Search("Task"), [])
