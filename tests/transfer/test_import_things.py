"""Bubble's exports, ids, references and bad rows."""

from datetime import UTC, datetime

import pytest

BUBBLE = """\
"name","price","done","photo","tags","project","Creation Date","Modified Date","Slug","Creator","unique id"
"Buy , then sell ","1.125","yes","//cdn.example.com/a.png","a , b, c","Shop","Aug 7, 2025 3:22 pm","Jan 2, 2026 12:05 am","buy","ANN@example.com","1754572920000x100000000000000001"
"'=two
lines","","","","[""x""]","p1","Aug 8, 2025 3:22 pm","Aug 8, 2025 3:22 pm","","(App admin)","1754659320000x100000000000000002"
"third","3","no","","Smith, John","(deleted thing)","Aug 9, 2025 3:22 pm","Aug 9, 2025 3:22 pm","","gone@example.com","1754745720000x100000000000000003"
"""  # noqa: E501


@pytest.fixture
def site(site_on_each_database):
    return site_on_each_database


def test_a_bubble_export(site):
    ann = site.create({"email": "ann@example.com"}, "User")
    site.create({"name": "Shop", "unique id": "p1"}, "Project")
    imported = site.load(BUBBLE)
    assert (imported.created, imported.changed, imported.skipped) == (3, 0, ())
    assert site.rows("name", "price", "done", "photo", "tags", "project", "Slug", "Created By") == [
        ("Buy , then sell ", 1.125, True, "https://cdn.example.com/a.png", ("a", "b, c"), "p1", "buy", ann),
        ("'=two\nlines", None, None, None, ('["x"]',), "p1", None, None),
        ("third", 3, False, None, ("Smith, John",), None, None, None),
    ]
    assert site.rows("unique id", "Created Date", "Modified Date")[0] == (
        "1754572920000x100000000000000001",
        datetime(2025, 8, 7, 13, 22, tzinfo=UTC),
        datetime(2026, 1, 1, 23, 5, tzinfo=UTC),
    )
    project, creator = imported.notes
    assert "line 5: Column `Creator`: `gone@example.com`" in creator
    assert "line 5: Column `project`" in project

    again = site.load(BUBBLE)
    assert (again.created, again.changed) == (0, 0)


def test_the_same_ids_change_only_the_columns_present(site):
    site.load("unique id,name,price,tags\na,A,1,x\nb,B,2,x\n")
    imported = site.load("unique id,price,tags\na,1,x\nb,,\nc,3,\n,4,\n")
    assert (imported.created, imported.changed) == (2, 1)
    assert site.rows("name", "price", "tags") == [("A", 1, ("x",)), ("B", None, ()), (None, 3, ()), (None, 4, ())]


def test_a_default_fills_a_missing_column_but_not_an_empty_cell(site):
    site.load("name\nA\n")
    site.load("name,rank\nB,\n")
    assert site.column("rank") == [7, None]


def test_an_unknown_creator_does_not_erase_a_known_one(site):
    ann = site.create({"email": "ann@example.com"}, "User")
    site.load("unique id,Creator\na,ann@example.com\n")
    site.load("unique id,Creator\na,(App admin)\n")
    assert site.column("Created By") == [ann]


def test_references_to_later_rows_keep_the_modified_date(site):
    imported = site.load("unique id;name;parent;after;Modified Date\na;A;c;b , C;2020-01-01T00:00Z\nb;B;B;;\nc;C;;a;\n")
    assert (imported.created, imported.changed) == (3, 0)
    assert site.rows("parent", "after") == [("c", ("b", "c")), ("b", ()), (None, ("a",))]
    assert site.column("Modified Date")[0] == datetime(2020, 1, 1, tzinfo=UTC)
    assert site.load("unique id,price,parent\na,5,b\nb,,a\nc,,\n").changed == 2


def test_a_name_that_two_things_have_is_a_bad_row(site):
    site.load("name\nShop\nshop\n", "Project")
    assert "line 2: Column `project`: `Shop` names more than one Project" in site.refusal("name,project\nA,Shop\n")
    assert "line 2: Column `parent`: `B` names more than one Task" in site.refusal("name,parent\nA,B\nB,\nB,\n")


def test_two_types_that_refer_to_each_other(site):
    projects = 'unique id,name,tasks\np,Shop,"a , b"\n'
    assert "--clear-missing-references" in site.refusal(projects, type="Project")
    assert len(site.load(projects, "Project", clear_missing_references=True).unresolved) == 2
    assert site.column("tasks", "Project") == [()]
    site.load("unique id,project\na,p\nb,p\n")
    assert site.load(projects, "Project").changed == 1
    assert site.column("tasks", "Project") == [("a", "b")]


BAD = 'unique id,name,price,code\na,"two\nlines",1,x\nb,B,many,\n\na,C,1,\nd,D,1,x\ne,E,1,,oops\nf,F\ng,G,2,\n'


def test_bad_rows_name_their_real_lines_and_nothing_is_imported(site):
    *problems, advice = site.refusal(BAD).splitlines()
    expected = [
        "4: Column `price`: `many`",
        "6: The id `a` is also at",
        "7: ",
        "8: The header has 4",
        "9: The header has",
    ]
    assert len(problems) == len(expected)
    for problem, start in zip(problems, expected, strict=True):
        assert f"in.csv, line {start}" in problem
    assert "--skip-bad-rows" in advice


def test_skipping_bad_rows(site):
    imported = site.load(BAD, skip_bad_rows=True)
    assert [problem.place[-6:] for problem in imported.skipped] == [f"line {line}" for line in (4, 6, 7, 8, 9)]
    assert (imported.created, site.column("unique id")) == (2, ["a", "g"])


def test_a_skipped_change_leaves_the_thing_as_it_was(site):
    site.load("unique id,name,code\na,A,x\nb,B,y\n")
    imported = site.load("unique id,name,code,parent\nb,new,x,\na,new,x,nobody\n", skip_bad_rows=True)
    assert (imported.changed, len(imported.skipped)) == (0, 2)
    assert site.rows("name", "code") == [("A", "x"), ("B", "y")]


def test_only_the_first_bad_rows_are_shown(site):
    lines = site.refusal("price\n" + "x\n" * 500).splitlines()
    assert len(lines) == 11
    assert "other bad ones" in lines[-1]


def test_rows_that_need_a_skipped_row_are_skipped_too(site):
    chain = "".join(f"t{n},t{n + 1}\n" for n in range(3000))
    imported = site.load(f"unique id,parent\nx,y\n{chain}y,\n", skip_bad_rows=True)
    assert (imported.created, len(imported.skipped)) == (2, 3000)
    assert site.rows("unique id", "parent") == [("x", "y"), ("y", None)]


@pytest.mark.parametrize("bad", ["Ann,x,", "Ann,1,nobody"])
def test_a_name_does_not_fall_to_the_namesake_of_a_skipped_row(site, bad):
    site.load(f"name,price,parent\nAnn,1,\n{bad}\nBo,2,Ann\n", skip_bad_rows=True)
    assert site.column("name") == ["Ann"]


def test_an_unknown_column_is_refused_until_it_is_ignored(site):
    content = "name,prise,Notes\nA,1,x\n"
    message = site.refusal(content, skip_bad_rows=True)
    assert "line 1: The column `prise` is not a field of Task. Did you mean `price`?" in message
    assert '--ignore-column "Notes"' in message
    assert site.load(content, ignore_columns=("prise", "notes")).created == 1


def test_an_unknown_type(site):
    assert "Did you mean `Task`?" in site.refusal("name\nA\n", type="Tasks")
