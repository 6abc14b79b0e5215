import pytest

from treadle.definition import load as load_app
from treadle.errors import TreadleError
from treadle.transfer import ImportOptions, types_in

PROJECTS = '"name","tasks","Creator","unique id"\n"Shop","t1 , t2","ada@example.com","p1"\n'
TASKS = '"name","project","parent","Modified Date","unique id"\n'
TASKS += '"Plan","Shop","t2","Aug 7, 2025 3:22 pm","t1"\n"Ship","p1","","","t2"\n'
USERS = '"email","name","unique id"\n"ada@example.com","Ada","u1"\n'
GONE = "1671702337369x488321592367327900"


@pytest.fixture
def site(site_on_each_database):
    return site_on_each_database


@pytest.fixture
def load(site):
    def load(files, **options):
        folder = site.folder / "exports"
        folder.mkdir(exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
        types = types_in(folder, site.definition.schema, ImportOptions(**options))
        return dict(zip(types.values(), site.load_files(types, ImportOptions(**options), is_whole=True), strict=True))

    return load


@pytest.mark.parametrize(
    "names",
    [
        ("Project.csv", "tasks.CSV", "Users.csv"),
        tuple(f"export_All-{name}_2025-08-07_15-22-01.csv" for name in ("Projects", "Tasks-modified--", "Users")),
        ("3.csv", "2.csv", "our-users-1.csv"),
    ],
)
def test_references_point_anywhere_and_in_a_circle(site, load, names):
    files = dict(zip(names, (PROJECTS, TASKS, USERS), strict=True)) | {".hidden.csv": "x", "notes.pdf": "x"}
    assert {type: each.created for type, each in load(files).items()} == {"Project": 1, "Task": 2, "User": 1}
    assert site.column("tasks", "Project") == [("t1", "t2")]
    assert site.column("Created By", "Project") == ["u1"]
    assert site.column("project") == ["p1", "p1"]
    assert site.column("Modified Date")[0].year == 2025
    assert {(each.created, each.changed) for each in load(files).values()} == {(0, 0)}


def test_an_unresolved_reference_stops_all_or_is_listed(site, load):
    files = {"Project.csv": PROJECTS.replace("t2", "t8 , t9"), "Task.csv": TASKS, "User.csv": USERS}
    with pytest.raises(TreadleError, match=r"Project.csv, line 2: Column `tasks`: No Task has `t8`"):
        load(files)
    assert site.column("name", "User") == []
    unresolved = load(files, clear_missing_references=True)["Project"].unresolved
    assert [problem.message.split("`")[3] for problem in unresolved] == ["t8", "t9"]
    assert site.column("tasks", "Project") == [("t1",)]


def test_a_dangling_id_is_listed_and_its_row_is_kept(site, load):
    files = {"Project.csv": PROJECTS.replace("t2", f"{GONE} , t2"), "Task.csv": TASKS.replace("p1", GONE)}
    results = load(files)
    assert [problem.place[-6:] for each in results.values() for problem in each.unresolved] == ["line 2", "line 3"]
    assert site.column("tasks", "Project") == [("t1", "t2")]
    assert set(site.column("project")) == {"p1", None}
    found = load(files | {"Project.csv": f'{files["Project.csv"]}"Old","","","{GONE}"\n'})
    assert found["Task"].unresolved == ()
    assert set(site.column("project")) == {"p1", GONE}


def test_an_id_is_not_dangling_if_its_file_is_missing_or_its_row_is_skipped(load):
    tasks = {"Task.csv": f"unique id,project\nt1,{GONE}\n"}
    with pytest.raises(TreadleError, match="Import the Project things first"):
        load(tasks)
    results = load(tasks | {"Project.csv": f"unique id,Created Date\n{GONE},never\n"}, skip_bad_rows=True)
    assert [(each.created, len(each.skipped)) for each in results.values()] == [(0, 1), (0, 1)]


def test_a_skipped_row_takes_with_it_the_rows_of_other_files_that_need_it(site, load):
    tasks = "unique id,project\nt1,p1\nt2,nowhere\nt3,\n"
    results = load({"Project.csv": PROJECTS, "Task.csv": tasks}, skip_bad_rows=True)
    assert "Task.csv, line 3, which was skipped" in results["Project"].skipped[0].message
    assert (site.column("unique id"), site.column("name", "Project")) == (["t3"], [])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "has no CSV"),
        ({"a.csv": "name\nx\n"}, "No type has its name"),
        ({"a.csv": "colour\nx\n"}, "No type has its name"),
        ({"a.csv": "unique id\nx\n"}, "No type has its name"),
        ({"Task.csv": "name,colour\nx,y\n"}, "`colour` is not a field of Task"),
    ],
)
def test_a_type_is_never_guessed(load, files, cause):
    with pytest.raises(TreadleError, match=cause):
        load(files)


def types_of(folder, files):
    types = "Project: {name: text, colour: text, size: number}, Person: {age: number, size: number}"
    (folder / "app.yaml").write_text(f"types: {{{types}}}")
    for name, header in files.items():
        (folder / name).write_text(header + "\n")
    return {path.name: name for path, name in types_in(folder, load_app(folder, {}).schema, ImportOptions()).items()}


@pytest.mark.parametrize(
    ("name", "header", "others", "expected"),
    [
        ("export_All-Tags_2025-08-07.csv", "name", {}, "Tag"),
        ("export_All-Tags_2025-08-07.csv", "name,colour,size", {}, "Tag"),
        ("export_All-Old-Projects_2025-08-07.csv", "name", {}, "Old Project"),
        ("export_All-Quizzes_2025-08-07.csv", "size", {}, "Quiz"),
        ("export_All-People_2025-08-07.csv", "size", {}, "Person"),
        ("export_Open-projects_2025-08-07.csv", "name", {}, "Project"),
        ("tags.csv", "name", {}, "Tag"),
        ("subscribers.csv", "email", {}, "Subscriber"),
        ("project-tags.csv", "name", {}, "Project tag"),
        ("tags.csv", "name,colour", {"projects.csv": "name"}, "Tag"),
        ("projects (2).csv", "name", {"projects.csv": "name"}, "Project"),
        ("data.csv", "name,colour", {}, "Project"),
    ],
)
def test_columns_alone_choose_a_type_only_if_they_show_it(tmp_path, name, header, others, expected):
    assert types_of(tmp_path, {name: header} | others)[name] == expected


def test_columns_that_fit_two_types_choose_neither(tmp_path):
    with pytest.raises(TreadleError, match="its columns fit both Project and Person"):
        types_of(tmp_path, {"data.csv": "size"})


def test_a_name_that_a_repeated_file_makes_ambiguous_is_explained(load):
    load(files := {"Project.csv": "name\nShop\n", "Task.csv": "unique id,project\nt1,Shop\n"})
    with pytest.raises(TreadleError, match="things without ids have been imported before"):
        load(files)
