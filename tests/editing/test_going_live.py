"""Making a draft live, with what stored data and waiting runs go through."""

import pytest

from treadle.app import Engine
from treadle.app.deploying import deploy
from treadle.app.model import DataChange
from treadle.editing.checking import Checker
from treadle.editing.draft import Draft
from treadle.editing.going_live import describe, make_live
from treadle.errors import TreadleError
from treadle.python.opening import open_engine

APP = """
    options:
      State: [open, done]
    types:
      Task:
        title: text
        size: text
        state: State
        past: list of State
      Note: {task: Task}
    workflows:
      add:
        parameters: {title: text, size: text}
        once_per: title
        steps:
          - create: Task
            as: task
            set: {title: "${title}", size: "${size}", state: open, past: [done, open]}
          - create: Note
            set: {task: "${task}"}
          - {recur: review, for: task, every: day}
      review:
        parameters: {task: Task}
        steps:
          - change: task
            set: {state: done}
"""
TASK = ("types", "Task")


class Session:
    def __init__(self, harness):
        self.harness, self.draft = harness, Draft(harness.folder)
        harness.run("add", title="Bolt", size="3")

    def do(self, action, *arguments):
        with self.draft.edit(action) as edit:
            getattr(edit, action)(*arguments)

    def plan(self):
        return describe(self.draft, self.harness.app)

    def go(self):
        """Makes the draft live, and opens the app again from its files."""
        plan = self.plan()
        assert plan.refusal is None
        said = make_live(self.draft, self.harness.app, plan.revision)
        assert said == list(plan.data[: len(said)])
        assert not self.draft.state().is_changed
        self.harness.edit("", "")
        assert self.plan().changed == ()
        return plan

    def first(self, type_name, *fields):
        thing = self.harness.eval(f"search for {type_name}:first item")
        return [thing[field] for field in fields]


@pytest.fixture
def session(start):
    return Session(start(APP))


def test_renames_of_every_kind_and_a_retype_go_together(session):
    session.do("rename", (*TASK, "title"), "label")
    session.do("rename", TASK, "Job")
    session.do("rename", ("types", "Job", "label"), "name")
    session.do("rename", ("options", "State", 0), "new")
    session.do("rename", ("options", "State"), "Stage")
    session.do("rename", ("types", "Job", "state"), "stage")
    session.do("rename", ("types", "Job", "size"), "weight")
    session.do("set", ("types", "Job", "weight"), "number")
    session.do("set", ("workflows", "add", "parameters", "size"), "number")
    session.plan()
    assert session.first("Task", "title", "state") == ["Bolt", "open"]
    assert session.go().data == (
        "Task's `title` becomes `label`, and keeps its values.",
        "The type Task becomes Job, and keeps its things.",
        "Job's `label` becomes `name`, and keeps its values.",
        "The option `open` of State becomes `new` in 2 stored values.",
        "Job's `state` becomes `stage`, and keeps its values.",
        "Job's `size` becomes `weight`, and keeps its values.",
        "Job's `weight` is converted from text to number in 1 thing.",
    )
    assert session.first("Job", "name", "weight", "stage", "past") == ["Bolt", 3, "new", ["done", "new"]]
    assert session.harness.eval("search for Note's task's name") == ["Bolt"]


@pytest.mark.parametrize("crash", [None, "before the commit", "after the commit"])
def test_two_names_are_swapped_once(session, crash):
    for old, new in (("title", "spare"), ("size", "title"), ("spare", "size")):
        session.do("rename", (*TASK, old), new)
    folder = session.harness.folder
    saved = (file := folder / ".treadle/draft/draft.json").read_bytes()
    if crash == "before the commit":
        session.draft.disk.write(session.draft.disk.read(), session.draft.state().files.texts)
        session.harness.edit("", "")
        session.harness.app.load()  # as a restarted server does
    elif crash:
        session.go()
    file.write_bytes(saved)
    session.draft = Draft(folder)
    session.go()
    assert session.first("Task", "title", "size") == ["3", "Bolt"]


def test_a_name_can_be_used_again(session):
    session.do("rename", (*TASK, "title"), "name")
    session.do("set", (*TASK, "title"), "number")
    session.go()
    assert session.first("Task", "name", "title") == ["Bolt", None]


def test_an_undone_rename_changes_no_data(session):
    session.do("rename", (*TASK, "title"), "name")
    session.draft.undo()
    assert session.go().data == ()
    assert session.first("Task", "title") == ["Bolt"]


def test_a_rename_that_a_merge_took_back_changes_no_data(session):
    session.do("change_data", DataChange("rename", "Task", "title", "name"))
    session.do("change_data", DataChange("drop", "Task", "size"))
    assert session.go().data == ()
    assert session.first("Task", "title", "size") == ["Bolt", "3"]


@pytest.mark.parametrize(("drop", "said", "back"), [(False, "its data is kept", "3"), (True, "deleted for good", None)])
def test_a_removed_fields_data_is_kept_unless_it_is_dropped(session, drop, said, back):
    session.do("delete", (*TASK, "size"))
    session.do("unset", ("workflows", "add", "steps", 0, "set", "size"))
    if drop:
        session.do("change_data", DataChange("drop", "Task", "size"))
    (sentence,) = session.go().data
    assert said in sentence
    session.do("set", (*TASK, "size"), "text")
    session.go()
    assert session.first("Task", "size") == [back]


def test_data_that_does_not_convert_stops_everything(session):
    file = session.harness.folder / "app.yaml"
    before = file.read_bytes()
    session.do("rename", (*TASK, "size"), "weight")
    session.do("set", (*TASK, "title"), "number")
    session.do("unset", ("workflows", "add", "steps", 0, "set", "title"))
    assert "`Bolt` is not a number" in session.plan().refusal
    with pytest.raises(TreadleError, match="`Bolt` is not a number"):
        make_live(session.draft, session.harness.app)
    assert (file.read_bytes(), session.first("Task", "title", "size")) == (before, ["Bolt", "3"])
    session.do("change_data", DataChange("retype", "Task", "title", clear_bad=True))
    session.go()
    assert session.first("Task", "title", "weight") == [None, "3"]


def test_a_change_on_disk_stops_the_changes_to_data_too(session, monkeypatch):
    session.do("rename", (*TASK, "title"), "name")
    write, file = session.draft.disk.write, session.harness.folder / "app.yaml"

    def late(old, new):
        file.write_text(file.read_text() + "# theirs\n")
        write(old, new)

    monkeypatch.setattr(session.draft.disk, "write", late)
    with pytest.raises(TreadleError, match="changed on disk"):
        make_live(session.draft, session.harness.app)
    assert session.first("Task", "title") == ["Bolt"]
    assert "changed on disk" in session.plan().refusal


def test_a_renamed_workflow_keeps_its_recurrences_and_used_values(session):
    session.do("rename", ("workflows", "review"), "look")
    session.do("rename", ("workflows", "add"), "make")
    assert session.go().data == ("`review` becomes `look`, which takes over its 1 schedule.",)
    session.harness.run("make", title="Bolt", size="4")
    session.harness.work("25h")
    assert session.harness.eval("search for Task's state") == ["done"]


def test_the_plan_names_the_waiting_runs(session):
    job = session.harness.schedule("add", title="Nut", size="1")
    session.do("set", ("workflows", "add", "budget"), "100")
    plan = session.plan()
    assert (plan.outdated, plan.held, [*map(str, plan.changed)]) == ({"add": 1}, (), ["changed workflow add"])
    session.do("rename", ("workflows", "review"), "look")
    assert "`review` leaves the app, and 1 waiting run may still schedule it" in session.plan().data[-1]
    session.do("rename", (*TASK, "size"), "weight")
    assert [each.job for each in session.go().held] == [job]
    session.harness.work()
    assert [run.job for run in session.harness.runs("held")] == [job]


def test_a_draft_with_a_problem_stays_a_draft(session):
    session.do("set", (*TASK, "title"), "txet")
    assert session.plan().refusal.startswith("app.yaml:6: `txet` is not a type.")
    with pytest.raises(TreadleError):
        make_live(session.draft, session.harness.app)
    assert "txet" not in (session.harness.folder / "app.yaml").read_text()


def test_an_empty_folder_becomes_an_app(tmp_path, environ):
    draft = Draft(tmp_path)
    with draft.edit("Add") as edit:
        edit.set(("workflows", "w", "steps"), [{"stop": "yes"}])
    with Engine(tmp_path, environ=environ) as engine:
        assert [*map(str, describe(draft, engine).changed)] == ["added workflow w"]
        make_live(draft, engine)
        assert engine.schedule("w").job


def test_a_rename_that_python_would_not_follow_is_refused(tmp_path):
    (tmp_path / "app.yaml").write_text("constants: {most: 3}\n")
    (tmp_path / "app.py").write_text(
        "import treadle\napp = treadle.App()\n@app.call(only_when='n < most')\ndef count(n: int) -> None: ...\n"
    )
    with open_engine(tmp_path) as engine:
        draft = Draft(tmp_path, Checker(engine))
        with pytest.raises(TreadleError, match=r"cannot become `limit`\. app\.py:3"), draft.edit("Rename") as edit:
            edit.rename(("constants", "most"), "limit")
        with draft.edit("Add") as edit:
            edit.set(("workflows", "w", "steps"), [{"python": "count", "with": {"n": "1"}}])
        make_live(draft, engine)
    with open_engine(tmp_path) as engine:
        assert deploy(engine.database, dry_run=True).changed == ()
