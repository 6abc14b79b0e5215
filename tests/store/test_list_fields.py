from datetime import UTC, datetime

import pytest

from treadle.errors import RunFailure
from treadle.expression.model import Search, Test

ITEMS = {
    "tags": ("b", "B", "é"),
    "scores": (0.1, 0.0, 1e300),
    "days": tuple(datetime(year, 1, 1, tzinfo=UTC) for year in (2027, 1970, 1)),
    "flags": (True, False),
}


@pytest.mark.parametrize("field", ITEMS)
def test_a_list_keeps_order_repeats_and_empties_and_is_edited_by_item(store, connect, field):
    first, second, *rest = ITEMS[field]

    def stored():
        with connect().read() as tx:
            return repr(tx.things("Task").get(task, field))

    with store.write() as tx:
        task = tx.things("Task").create({field: (first, None, first)})
    assert stored() == repr((first, None, first))
    with store.write() as tx:
        tx.things("Task").change(task, {}, add={field: [first, second, None, second, *rest]})
    assert stored() == repr((first, None, first, second, *rest))
    with store.write() as tx:
        tx.things("Task").change(task, {}, remove={field: [first]})
    assert stored() == repr((None, second, *rest))


def test_a_list_whose_last_item_goes_is_empty_to_a_search(store):
    with store.write() as tx:
        tasks = tx.things("Task")
        task = tasks.create({"tags": ("a",)})
        tasks.create({"tags": ("a",)})
        tasks.change(task, {}, remove={"tags": ["a"]})
        assert tasks.search(Search("Task", (("tags", Test.EMPTY),)), [None]) == (task,)


def test_a_list_that_was_read_is_not_trusted_after_another_connection_changes_it(store, connect):
    with store.write() as tx:
        task = tx.things("Task").create({"tags": ("a",)})
        assert tx.things("Task").get(task, "tags") == ("a",)
    with connect().write() as tx:
        tx.things("Task").change(task, {}, add={"tags": ["b"]})
    with store.write() as tx:
        tx.things("Task").change(task, {}, add={"tags": ["c"]})
        assert tx.things("Task").get(task, "tags") == ("a", "b", "c")


def test_adding_is_refused_by_the_length_and_not_by_how_many_items_have_passed_through(store, monkeypatch):
    monkeypatch.setattr("treadle.store.data.list_fields.MAX_ITEMS", 3)
    monkeypatch.setattr("treadle.values.lists.MAX_ITEMS", 3)
    with store.write() as tx:
        tasks = tx.things("Task")
        task = tasks.create({"scores": (0.0, 1.0)})
        for number in range(2, 9):
            tasks.change(task, {}, add={"scores": [float(number)]}, remove={"scores": [number - 2.0]})
        with pytest.raises(RunFailure, match="at most 3 items"):
            tasks.change(task, {}, add={"scores": [20.0, 21.0]})
        assert tasks.get(task, "scores") == (7.0, 8.0)
