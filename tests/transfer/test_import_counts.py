"""What an import says of unknown creators, and of rows that come twice."""

import pytest

from treadle.transfer import ImportOptions
from treadle.transfer.references import name_fields
from treadle.values.types import TEXT, Field, ThingType

TASKS = "name,price,due,done,tags\nA,1.5,2024-01-31,yes,x\nB,,,,\nB,,,,\nC,3,,no,\n"


@pytest.fixture
def site(site_on_each_database):
    return site_on_each_database


def test_unknown_creators_are_counted_in_the_rows_that_are_imported(site):
    site.load("email\nada@example.com\n", type="User")
    creators = ["skipped", "ada@example.com", "(App admin)", "", "bob", "bob", "(deleted thing)"]
    rows = "".join(f"{creator},{'nowhere' if creator == 'skipped' else '(deleted thing)'}\n" for creator in creators)
    imported = site.load("Creator,parent\n" + rows, skip_bad_rows=True)
    assert str(imported) == "6 created, 0 changed, 1 bad row skipped, 3 creators left out"
    deleted, unknown = imported.notes
    assert "line 3: Column `parent`" in deleted and "6 in all" in deleted
    assert "line 6: Column `Creator`: `bob`" in unknown and "3 in all" in unknown


def test_a_user_is_also_known_by_a_user_name():
    fields = {name: Field(name, TEXT) for name in ("email", "bio", "User_Name")}
    assert name_fields(ThingType("User", fields)) == ["email", "User_Name", "Slug"]


def test_rows_without_ids_that_come_again_are_counted(site):
    first = site.load(TASKS)
    assert (first.duplicates, first.notes) == (0, ())
    assert site.load("name,price\nA,2\nD,\n").duplicates == 0
    again = site.load(TASKS + "E,5,,,\n")
    assert str(again) == "5 created, 0 changed, 4 rows imported twice"
    assert "in.csv: 4 rows without a `unique id` had the values of a Task that was already there" in again.notes[0]
    assert site.load('[{"price": 3, "name": "C"}]', file="other.json").duplicates == 1


def test_rows_with_ids_are_never_duplicates(site):
    site.load("name\nA\n")
    assert site.load("name,unique id\nA,t1\n").duplicates == 0
    assert site.load("name,unique id\nA,t1\nA,t2\nA,\n").duplicates == 1


def test_the_same_rows_in_two_files_of_a_folder_are_counted(site):
    for name in "ab":
        (site.folder / f"{name}.csv").write_text(TASKS)
    results = site.load_files({site.folder / f"{name}.csv": "Task" for name in "ab"}, ImportOptions())
    assert [result.duplicates for result in results] == [0, 4]


def test_bubbles_export_without_ids_is_pointed_out_at_once(site):
    [note] = site.load('"name","Creation Date"\n"A","Jan 5, 2030 3:00 pm"\n').notes
    assert "would create its things twice" in note


@pytest.mark.parametrize("empty", ["", "0,\n", "0,\n,1\n"])
def test_one_repeated_row_among_many_is_found(site, empty):
    site.load("name,price\n37,1\n38,2\n")
    assert site.load("name,price\n" + empty + "".join(f"{n},1\n" for n in range(100))).duplicates == 1


def test_importing_users_is_not_advised_for_deleted_creators(site):
    [note] = site.load("name,Creator\nA,(deleted thing)\n").notes
    assert note.endswith("It was left out.")
