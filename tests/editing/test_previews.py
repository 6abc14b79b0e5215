"""A field's value on the live data."""

import pytest
from support.drafts import edited, files_of

from treadle.app import Engine, previews
from treadle.editing.checking.checker import Checker
from treadle.editing.checking.previews import Preview, preview
from treadle.editing.drafts.draft import Draft

APP = """\
types:
  Task: {name: text, rank: number}
  Box: {size: number}
workflows:
  add:
    parameters:
      names: list of text
      rank: {type: number, default: 7}
    steps:
      - let: rank * 2
        as: double
      - create: Task
        for_each: names
        set: {name: "${this}", rank: "${rank}"}
        as: tasks
      - email: {to: ada@example.com, subject: "${env KEY}"}
        only_when: "no"
  touch:
    parameters: {task: Task, box: Box, why: text}
    steps:
      - change: task
        set: {rank: 1}
"""
FILES = files_of(APP)
NAME, SUBJECT = ("workflows", "add", "steps", 1, "set", "name"), ("workflows", "add", "steps", 2, "email", "subject")
RANK = ("workflows", "touch", "steps", 0, "set", "rank")


@pytest.fixture
def app(start):
    return start(APP, KEY="sk-very-secret")


def shown(app, path, text, files=FILES, run=None):
    return preview(app.app, Checker().check(files), path, text, run)


def test_it_uses_the_latest_run_or_the_one_that_is_named(app):
    assert shown(app, NAME, "${double}") == Preview("14", ("with the default of `rank`",))
    assert shown(app, NAME, "${this}").problem == "`names` has no value to show until the workflow has run with it."
    app.run("add", names=["Plan", "Ship"], rank=2)
    app.run("add", names=list("abcdefg"), rank=3)
    first, second = (run.run for run in app.runs())
    assert shown(app, NAME, "${this}: ${double}") == Preview(
        "a: 6", (f"with the arguments of {second}", "with the first item as `this`")
    )
    assert shown(app, SUBJECT, "${tasks}", run=first) == Preview(
        "[Plan (Task), Ship (Task)]", (f"with the results of {first}",)
    )
    assert shown(app, SUBJECT, "${names}").value == "[a, b, c, d, e, … 7 in all]"
    assert shown(app, RANK, "${1}", run=first).problem == f"{first} is not a run of `touch`."


def test_a_value_of_a_run_is_dropped_once_its_declaration_is_edited(app):
    app.run("add", names=["Plan"], rank=2)
    files = edited(FILES, ("workflows", "add", "steps", 0, "let"), "rank * 3")
    assert shown(app, SUBJECT, "${double}", files).value == "6"
    assert "as a sample" in shown(app, SUBJECT, "${tasks}", edited(FILES, NAME, "other")).origins[0]
    files = edited(FILES, ("workflows", "add", "parameters", "names"), "list of number")
    assert shown(app, SUBJECT, "${names:sum}", files).value is None


def test_a_run_that_waits_in_a_list_has_its_item(app):
    app.run("add", names=["Plan", "Ship"])
    tasks = app.eval("search for Task's unique id")
    app.schedule("touch", ("task", tasks), why="w", box=None)
    assert shown(app, RANK, "${task's name} ${why}").value == "Plan w"


def test_without_a_run_a_thing_is_a_sample(app):
    app.run("add", names=["Plan", "Ship"])
    assert shown(app, RANK, "${this's name}") == Preview("Ship", ("with the newest Task as a sample for `task`",))
    assert shown(app, RANK, "${box's size}").problem == "There is no Box yet to show it with."


@pytest.mark.parametrize(
    ("path", "value", "text", "problem"),
    [
        (("types", "Tag"), {"name": "text"}, "search for Tag:count", "The type Tag is not live yet"),
        (("types", "Task", "due"), "date", "task's due", "`due` of Task is not live yet"),
        (("types", "Task", "due"), "date", "search for Task:sorted by due", "`due` of Task is not live yet"),
        (("types", "Task", "rank"), "text", 'search for Task(rank = "a")', "`rank` of Task is number until"),
    ],
)
def test_it_says_what_is_not_live_yet(app, path, value, text, problem):
    app.run("add", names=["Plan"])
    assert shown(app, RANK, f"${{{text}}}", edited(FILES, path, value)).problem.startswith(problem)
    assert app.app.definition.schema == Checker().check(FILES).schema


def test_it_shows_no_secret(app):
    app.run("add", names=["x" * 490 + "sk-very-secret"])
    assert shown(app, SUBJECT, "${env KEY:uppercase}").problem == "It reads the secret `KEY`, so it is not shown."
    for text in ("${names}", "${tasks's name}", "${names:first item:truncated from end to 14:converted to number}"):
        assert "sk-very" not in repr(shown(app, SUBJECT, text))


def test_it_is_bounded_in_time_and_size(app, monkeypatch):
    app.run("add", names=["y" * 2000, "b", "c"])
    assert len(shown(app, SUBJECT, "${names:first item}").value) == 500
    monkeypatch.setattr(previews, "MOST_FOUND", 2)
    assert "too many" in shown(app, SUBJECT, "${search for Task}").problem
    assert shown(app, SUBJECT, "${search for Task:count}").value == "3"
    monkeypatch.setattr(previews, "SECONDS", 0.05)
    letters = 'names:first item:split by ""'
    slow = f"${{{letters}:filtered(this is ({letters}:format as text({letters}:filtered(this is empty), ',')))}}"
    assert "takes over" in shown(app, SUBJECT, slow.replace("','", '","')).problem


def test_a_slow_query_is_stopped(app, monkeypatch):
    monkeypatch.setattr(previews, "SECONDS", 0.05)
    endless = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up) SELECT count(*) FROM up"
    with monkeypatch.context() as patch:
        patch.setattr(previews.Reader, "aggregate", lambda reader, *_: reader.tx.journal.query(endless))
        assert "takes over 0.05 s" in shown(app, SUBJECT, "${search for Task:count}").problem
    assert app.eval("search for Task:count") == 0


@pytest.mark.parametrize("text", ["plain", "${names:", "${nothing}"])
def test_a_literal_or_a_mistake_has_nothing_to_show(tmp_path, text):
    with Engine(tmp_path, environ={}) as engine:
        assert preview(engine, Checker().check(FILES), SUBJECT, text) == Preview()


def test_looking_leaves_no_database_behind(tmp_path):
    (tmp_path / "app.yaml").write_text(APP)
    with Engine(tmp_path, environ={}) as engine:
        assert preview(engine, Checker().check(FILES), SUBJECT, "${double + 1}").value == "15"
    assert [each.name for each in tmp_path.iterdir()] == ["app.yaml"]


def test_a_long_chain_of_results(app):
    steps = [{"let": f"n{number - 1} + 1" if number else "0", "as": f"n{number}"} for number in range(301)]
    files = edited(FILES, ("workflows", "chain"), {"steps": steps})
    last = ("workflows", "chain", "steps", 300, "let")
    assert shown(app, last, "n30", files).value == "30"
    assert "too long a chain" in shown(app, last, "n299", files).problem


def test_it_follows_the_names_that_the_draft_has_changed(app):
    app.run("add", names=["Plan"], rank=2)
    draft = Draft(app.folder)
    with draft.edit("Rename") as edit:
        edit.rename(("workflows", "add", "parameters", "rank"), "place")
        edit.rename(("workflows", "add"), "make")
    state, path = draft.state(), ("workflows", "make", *NAME[2:])
    found = preview(app.app, Checker().check(state.files), path, "${place}", pending=state.pending)
    assert found == Preview("2", ("with the arguments of run-1",))
