"""Tables follow the app, and lose nothing unless they are told to."""

import pytest

from treadle.errors import RunFailure, TreadleError
from treadle.expression.model import Search, Test
from treadle.values.types import ID

ODD_NAMES = {
    "SQL's words": ["select", "order", "group by", "index", "table", "null?", "default", "current_date"],
    "the store's own": ["seq", "rowid", "oid", "owner", "item", "place", "value", "key", "id", "field", "excluded"],
    "built-in look-alikes": ["unique_id", "created-date", "slug!", "created_by", "xmin", "ctid", "tableoid"],
    "truth values": ["true?", "false?"],
    "punctuation": ['a"b', "a'b", "a;b", "a--b", "a?b", "a%b", "a\\b", "a_b_2", "%s", ":a", "1", "?"],
    "other scripts": ["名前", "住所", "имя", "é", "è", "😀"],
    "long ones": ["x" * 199 + "a", "x" * 199 + "b"],
}


@pytest.fixture
def follow(connect, schema_of):
    store = connect()

    def follow(types):
        with store.write() as tx:
            tx.catalog.follow(schema_of(types))
        return store

    return follow


def rows(store, type_name, *fields):
    with store.read() as tx:
        return list(tx.things(type_name).scan(fields))


def create(store, type_name, **values):
    with store.write() as tx:
        return tx.things(type_name).create(values)


@pytest.mark.parametrize("names", ODD_NAMES.values(), ids=ODD_NAMES)
def test_fields_with_odd_names_are_stored_searched_and_dropped_apart(follow, names):
    plain = {"done": {"type": "yes/no", "index": True}, "tags": "list of text"}
    store = follow({"Odd": {name: {"type": "text", "index": True} for name in names} | plain})
    with store.write() as tx:
        things = tx.things("Odd")
        full, blank = things.create({name: f"of {name}" for name in names} | {"tags": ("t",)}), things.create({})
        for name in names:
            for test, value in [(Test.EQUAL, f"of {name}"), (Test.IN, (f"of {name}",))]:
                assert things.search(Search("Odd", ((name, test),), ((name, True),)), [value]) == (full,)
            assert things.search(Search("Odd", ((name, Test.NOT_EQUAL),)), [f"of {name}"]) == (blank,)
        assert things.search(Search("Odd", (("done", Test.EQUAL),)), [False]) == (full, blank)
        assert things.search(Search("Odd", (("tags", Test.CONTAINS),)), ["t"]) == (full,)
        tx.catalog.drop_field(tx.catalog.columns("Odd")[names[0]])
    assert rows(store, "Odd", *names[1:])[0] == tuple(f"of {name}" for name in names[1:])


@pytest.mark.parametrize("names", ODD_NAMES.values(), ids=ODD_NAMES)
def test_types_with_odd_names_are_stored_apart(follow, names):
    store = follow({name: {"of": "text", "all": "list of text"} for name in names})
    for name in names:
        create(store, name, of=name, all=(name,))
    assert [rows(store, name, "of", "all") for name in names] == [[(name, (name,))] for name in names]


def test_another_connection_follows_a_change_at_its_next_transaction(follow, connect):
    other = connect()
    follow({"Task": {"name": "text"}})
    create(other, "Task", name="old")
    follow({"Task": {"name": "text", "rank": "number", "tags": "list of text"}})
    create(other, "Task", name="new", rank=1.0, tags=("a",))
    assert rows(other, "Task", "name", "rank", "tags") == [("old", None, ()), ("new", 1.0, ("a",))]


def test_following_the_same_app_again_changes_nothing(store, schema):
    with store.write() as tx:
        tx.catalog.follow(schema)
        assert not tx.catalog.changed


def test_what_leaves_the_app_is_there_when_it_comes_back(follow):
    whole = {"Task": {"name": "text", "tags": "list of text"}, "Note": {"body": "text"}}
    store = follow(whole)
    create(store, "Task", name="a", tags=("x",))
    create(store, "Note", body="b")
    create(follow({"Task": {"rank": "number"}}), "Task", rank=1.0)
    follow(whole)
    assert (rows(store, "Task", "name", "tags"), rows(store, "Note", "body")) == ([("a", ("x",)), (None, ())], [("b",)])


def test_a_field_that_left_the_app_still_loses_its_references_to_a_deleted_thing(follow):
    store = follow({"Task": {"owner": "User", "readers": "list of User"}})
    user = create(store, "User")
    create(store, "Task", owner=user, readers=(user,))
    with follow({"Task": {"name": "text"}}).write() as tx:
        tx.things("User").delete(user)
    assert rows(store, "Task", "owner", "readers") == [(None, ())]


def test_only_a_field_without_data_changes_type_by_itself(follow, schema_of):
    store = follow({"Task": {"used": "text", "unused": "list of text"}})
    create(store, "Task", used="1")
    with store.read() as tx:
        retyped = tx.catalog.retyped(schema_of({"Task": {"used": "number", "unused": "number"}}))
    assert [column.field for column in retyped] == ["used"]
    create(follow({"Task": {"used": "text", "unused": "number"}}), "Task", unused=2.0)
    assert rows(store, "Task", "used", "unused") == [("1", None), (None, 2.0)]


def test_uniqueness_is_refused_over_repeats_and_can_be_lifted(follow):
    plain, unique = ({"Task": {"code": {"type": "text", "unique": flag}}} for flag in (False, True))
    store = follow(unique)
    create(store, "Task", code="a")
    with pytest.raises(RunFailure, match="unique"):
        create(store, "Task", code="a")
    create(follow(plain), "Task", code="a")
    with pytest.raises(TreadleError, match="2 things have the value `a`"):
        follow(unique)
    create(store, "Task", code="a")
    assert rows(store, "Task", "code") == [("a",)] * 3


def test_a_change_that_is_rolled_back_is_forgotten(follow, schema_of):
    store = follow({"Task": {"name": "text"}})
    with store.dry_run() as tx:
        tx.catalog.follow(schema_of({"Task": {"name": "text", "rank": "number"}, "Note": {"body": "text"}}))
    create(store, "Task", name="a")
    with store.read() as tx:
        assert ("rank" in tx.catalog.columns("Task"), "Note" in tx.catalog.types()) == (False, False)


def test_renaming_keeps_data_and_references_and_frees_the_old_name(follow):
    store = follow({"Project": {"name": "text"}, "Task": {"project": "Project"}})
    project = create(store, "Project", name="p")
    create(store, "Task", project=project)
    with store.write() as tx:
        tx.catalog.rename_field(tx.catalog.columns("Project")["name"], "title")
        tx.catalog.rename_type("Project", "Plan")
    follow({"Plan": {"title": "text", "name": "text"}, "Project": {"name": "text"}, "Task": {"project": "Plan"}})
    assert (rows(store, "Plan", "title", "name"), rows(store, "Project", ID)) == ([("p", None)], [])
    assert rows(store, "Task", "project") == [(project,)]
    with store.write() as tx:
        tx.things("Plan").delete(project)
    assert rows(store, "Task", "project") == [(None,)]


def test_what_was_dropped_comes_back_empty(follow):
    types = {
        "Task": {"name": {"type": "text", "unique": True}, "tags": "list of text"},
        "Note": {"all": "list of text"},
    }
    store = follow(types)
    task = create(store, "Task", name="a", tags=("x",))
    create(store, "Note", all=("y",))
    with store.write() as tx:
        for field in ("name", "tags"):
            tx.catalog.drop_field(tx.catalog.columns("Task")[field])
        tx.catalog.drop_type("Note")
    with follow(types).write() as tx:
        tx.things("Task").change(task, {}, add={"tags": ["z"]})
    assert (rows(store, "Task", "name", "tags"), rows(store, "Note", ID)) == ([(None, ("z",))], [])
