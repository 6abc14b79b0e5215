"""Unique fields are checked for all rows together, with the result that one row at a time would have."""

import io
import random

import pytest
from support.proxy import Proxy

from treadle.app import Engine
from treadle.transfer import ImportOptions


@pytest.fixture
def site(site_on_each_database):
    return site_on_each_database


def test_a_repeat_names_its_row_its_field_and_who_has_the_value(site):
    site.load("unique id,code\nold,x\n")
    stored, staged, _ = site.refusal("code,Slug\nx,a\ny,b\nz,b\n").splitlines()
    assert "line 2: Task's `code` is unique, and old already has `x`." in stored
    assert "line 4: Task's `Slug` is unique, and " in staged
    assert "line 3 also has `b`." in staged


def test_long_values_differ_by_their_ends(site):
    site.load(f"code\n{'x' * 5000}a\n")
    assert [
        problem.place[-1] for problem in site.load(f"code\n{'x' * 5000}b\n{'x' * 5000}a\n", skip_bad_rows=True).skipped
    ] == ["3"]


def test_a_value_passes_from_one_thing_to_another(site):
    site.load("unique id,code,Slug\nc,3,3\nb,2,2\na,1,1\n")
    imported = site.load("unique id,code,Slug\na,0,0\nb,1,1\nc,2,2\nd,3,3\n")
    assert (imported.created, imported.changed) == (1, 3)
    assert site.rows("unique id", "code", "Slug") == [
        ("c", "2", "2"),
        ("b", "1", "1"),
        ("a", "0", "0"),
        ("d", "3", "3"),
    ]


def test_a_skipped_row_keeps_the_value_that_a_later_one_would_have_taken(site):
    site.load("unique id,code\na,x\n")
    imported = site.load("unique id,code,parent\na,y,nobody\nb,x,\n", skip_bad_rows=True)
    assert "a already has `x`" in imported.skipped[1].message
    assert site.rows("unique id", "code") == [("a", "x")]


def test_any_rows_give_what_one_at_a_time_would(site):
    chance, things = random.Random(1), {}
    for _ in range(8):
        ids = chance.sample(range(30), 15)
        rows = [(str(id), *(chance.choice([None, *map(str, range(25))]) for _ in range(2))) for id in ids]
        bad = []
        for line, (id, *values) in enumerate(rows, 2):
            others = [held for other, held in things.items() if other != id]
            if any(value and value == held[place] for held in others for place, value in enumerate(values)):
                bad.append(str(line))
            else:
                things[id] = values
        text = "".join(",".join(cell or "" for cell in row) + "\n" for row in rows)
        imported = site.load(f"unique id,code,Slug\n{text}", skip_bad_rows=True)
        assert [problem.place.split()[-1] for problem in imported.skipped] == bad
        assert {id: values for id, *values in site.rows("unique id", "code", "Slug")} == things


def test_a_later_file_changes_what_an_earlier_one_has_created(site):
    files = {
        site.folder / "1.csv": "unique id,code,tags\na,x,t\n",
        site.folder / "2.csv": "unique id,code,tags\na,y,u\nb,x,\n",
    }
    for path, text in files.items():
        path.write_text(text)
    results = site.load_files(dict.fromkeys(files, "Task"), ImportOptions())
    assert [(each.created, each.changed) for each in results] == [(1, 0), (1, 1)]
    assert site.rows("unique id", "code", "tags") == [("a", "y", ("u",)), ("b", "x", ())]


def test_rows_of_json_lines_change_only_their_own_keys(site):
    site.load("unique id,name,code,tags\na,A,x,t\nb,B,y,t\n")
    imported = site.load('{"unique id": "a", "tags": ["t", "u"]}\n{"unique id": "b", "code": null}\n', file="in.jsonl")
    assert imported.changed == 2
    assert site.rows("name", "code", "tags") == [("A", "x", ("t", "u")), ("B", None, ("t",))]


APP = """
types:
  Team: {name: text}
  Person:
    email: {type: text, unique: yes}
    badge: {type: number, unique: yes}
    team: Team
    mentor: {type: Person, unique: yes}
    tags: list of text
workflows:
  greet:
    trigger: Person
    steps: [{create: Team}]
"""


@pytest.mark.parametrize("database", ["postgres"])
def test_round_trips_do_not_grow_with_the_rows(tmp_path, environ):
    (tmp_path / "app.yaml").write_text(APP)
    (tmp_path / "teams.csv").write_text("name\nRed\n")
    with (
        Proxy(environ["TREADLE_DATABASE_URL"]) as proxy,
        Engine(tmp_path, environ={"TREADLE_DATABASE_URL": proxy.url}) as app,
    ):
        app.data.import_file(tmp_path / "teams.csv", "Team")
        for tag, expected in (("new", (2700, 0)), ("changed", (0, 2700))):
            rows = (person(n, tag) for n in range(3000))
            (tmp_path / "people.csv").write_text("unique id,email,badge,Slug,team,mentor,tags\n" + "".join(rows))
            before = proxy.round_trips
            imported, job = app.data.import_file(
                tmp_path / "people.csv", "Person", ImportOptions(skip_bad_rows=True), triggers=True
            )
            assert proxy.round_trips - before < 300
            assert (imported.created, imported.changed, len(imported.skipped)) == (*expected, 300)
            assert len(list(app.runs(job=job))) == 2700
        before = proxy.round_trips
        assert app.data.export("Person", io.BytesIO(), "csv") == 2700
        assert proxy.round_trips - before < 50


def person(n, tag):
    """Returns a row. Each tenth repeats a badge, and the nine before it are each other's mentors."""
    first, place = n // 10 * 10, n % 10
    return f"p{n},{n}@example.com,{first + place % 9},s{n},red,{first + (place + 1) % 9}@example.com,{tag}\n"
