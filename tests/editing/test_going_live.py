"""Making a draft live, with what stored data and waiting runs go through."""

import re

import pytest

from treadle import fault_points
from treadle.app import Engine
from treadle.app.deploying import deploy
from treadle.app.model import DataChange
from treadle.editing.checking.checker import Checker
from treadle.editing.drafts.draft import Draft
from treadle.editing.drafts.going_live import describe, make_live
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

    def blocked(self):
        """Returns why the draft cannot go live, and shows that it does not."""
        (text,) = [effect.text for effect in self.plan().forecast.data if effect.tag == "blocked"]
        before = self.draft.disk.read()
        with pytest.raises(TreadleError, match=re.escape(text)):
            make_live(self.draft, self.harness.app)
        assert self.draft.disk.read() == before
        return text

    def go(self, upgrade=False):
        """Makes the draft live, and opens the app again from its files. Returns what it said."""
        plan = self.plan()
        assert plan.is_ready
        said = make_live(self.draft, self.harness.app, plan.revision, upgrade=upgrade)
        assert said[: len(plan.forecast.data)] == [effect.text for effect in plan.forecast.data]
        assert not self.draft.state().is_changed
        self.harness.edit("", "")
        assert self.plan().forecast.changed == ()
        return said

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
    assert session.go() == [
        "The type Task becomes Job, and keeps its 1 thing.",
        "Job's `title` becomes `name`, and keeps its 1 value.",
        "Job's `size` becomes `weight`, and keeps its 1 value.",
        "Job's `weight` is converted from text to number in 1 thing.",
        "Job's `state` becomes `stage`, and keeps its 1 value.",
        "The option `open` of Stage becomes `new` in 2 stored values.",
    ]
    assert session.first("Job", "name", "weight", "stage", "past") == ["Bolt", 3, "new", ["done", "new"]]
    assert session.harness.eval("search for Note's task's name") == ["Bolt"]


def test_names_of_every_kind_can_be_swapped(session):
    for outer, one, other in (TASK, "title", "size"), (("types",), "Task", "Note"), (("workflows",), "add", "review"):
        for old, new in ((one, "spare"), (other, one), ("spare", other)):
            session.do("rename", (*outer, old), new)
    for index, new in ((0, "spare"), (1, "open"), (0, "done")):
        session.do("rename", ("options", "State", index), new)
    session.go()
    assert session.first("Note", "title", "size", "state", "past") == ["3", "Bolt", "done", ["open", "done"]]
    session.harness.work("25h")
    assert session.harness.eval("search for Task's task's state") == ["open"]


def test_a_plan_only_reads(session):
    session.do("rename", TASK, "Job")
    session.do("rename", ("options", "State", 0), "new")
    session.do("set", ("types", "Job", "size"), "list of text")
    session.do("unset", ("workflows", "add", "steps", 0, "set", "size"))
    other = Engine(session.harness.folder, environ=session.harness.app.environment)
    with other, other.database.write(load=False):  # which no other writer can overlap
        assert [effect.tag for effect in session.plan().forecast.data] == ["renamed", "converted", "renamed"]


def test_a_name_can_be_used_again(session):
    session.do("rename", (*TASK, "title"), "name")
    session.do("set", (*TASK, "title"), "number")
    session.go()
    assert session.first("Task", "name", "title") == ["Bolt", None]


def test_an_undone_rename_changes_no_data(session):
    session.do("rename", (*TASK, "title"), "name")
    session.draft.undo()
    assert session.go() == []
    assert session.first("Task", "title") == ["Bolt"]


def test_a_rename_that_a_merge_took_back_changes_no_data(session):
    session.do("change_data", DataChange("rename", "Task", "title", "name"))
    session.do("change_data", DataChange("drop", "Task", "size"))
    assert session.go() == []
    assert session.first("Task", "title", "size") == ["Bolt", "3"]


@pytest.mark.parametrize(("drop", "said", "back"), [(False, "Its data is kept", "3"), (True, "deleted for good", None)])
def test_a_removed_fields_data_is_kept_unless_it_is_dropped(session, drop, said, back):
    session.do("delete", (*TASK, "size"))
    session.do("unset", ("workflows", "add", "steps", 0, "set", "size"))
    if drop:
        session.do("change_data", DataChange("drop", "Task", "size"))
    (sentence,) = session.go()
    assert said in sentence
    session.do("set", (*TASK, "size"), "text")
    assert session.go() == ["Task's `size` gets back 1 value from when it was last in the app."] * (not drop)
    assert session.first("Task", "size") == [back]


def test_data_that_does_not_convert_stops_everything(session):
    file = session.harness.folder / "app.yaml"
    before = file.read_bytes()
    session.do("rename", (*TASK, "size"), "weight")
    session.do("set", (*TASK, "title"), "number")
    session.do("unset", ("workflows", "add", "steps", 0, "set", "title"))
    assert "cannot be converted to number in 1 thing, such as `Bolt`" in session.blocked()
    assert (file.read_bytes(), session.first("Task", "title", "size")) == (before, ["Bolt", "3"])
    session.do("change_data", DataChange("clear", "Task", "title"))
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
    assert session.go() == ["`review` becomes `look`, which takes over its 1 schedule."]
    session.harness.run("make", title="Bolt", size="4")
    session.harness.work("25h")
    assert session.harness.eval("search for Task's state") == ["done"]


@pytest.mark.parametrize("upgrade", [False, True])
def test_runs_that_a_deletion_would_hold_can_be_upgraded(session, upgrade):
    job = session.harness.schedule("add", title="Nut", size="1")
    session.do("delete", ("workflows", "add", "steps", 2))
    session.do("delete", ("workflows", "review"))
    (runs,) = session.plan().forecast.outdated
    assert (runs.workflow, runs.count, runs.is_held, runs.missing) == ("add", 1, False, ("review",))
    session.do("unset", ("workflows", "add", "steps", 0, "set", "past"))
    session.do("delete", (*TASK, "past"))
    forecast = session.plan().forecast
    assert ([(each.is_held, each.why_not_upgraded) for each in forecast.outdated], forecast.held) == (
        [(True, None)],
        {},
    )
    assert ("Upgraded 1 waiting run." in session.go(upgrade)) == upgrade
    session.harness.work()
    assert [run.job for run in session.harness.runs("held")] == [job] * (not upgrade)
    assert session.harness.eval("search for Task's size") == ["3", "1"][: 1 + upgrade]


def test_waiting_runs_get_the_new_names_of_their_options(start):
    more = """
      mark:
        parameters: {state: State, past: list of State}
        steps:
          - {create: Task, set: {state: "${state}", past: "${past}", size: marked}}
      each:
        steps:
          - {schedule: mark, for_each: All State, with: {state: "${this}", past: "${All State}"}, after: 1h}
    """
    session = Session(start(APP + more))
    session.harness.schedule("each")
    session.harness.work()
    session.harness.schedule("mark", state="open", past=("open",) * 500)
    session.do("rename", ("options", "State", 0), "new")
    assert session.plan().forecast.held == {}
    session.go()
    session.harness.work("2h")
    marked = 'search for Task(size = "marked")'
    assert session.harness.eval(f"{marked}'s state") == ["new", "new", "done"]
    assert set(session.harness.eval(f"{marked}'s past")) == {"new", "done"}


def test_an_upgrade_leaves_the_runs_whose_arguments_do_not_fit(session):
    session.harness.schedule("add", title="Nut", size="1")
    session.harness.schedule("review", task=session.first("Task", "unique id")[0])
    session.do("set", ("workflows", "add", "parameters", "weight"), "number")
    session.do("set", ("workflows", "review", "budget"), "100")
    outdated = {each.workflow: bool(each.why_not_upgraded) for each in session.plan().forecast.outdated}
    assert outdated == {"add": True, "review": False}
    assert session.go(upgrade=True) == ["Upgraded 1 waiting run."]
    session.harness.work()
    assert session.harness.eval("search for Task's size") == ["3", "1"]


def test_a_deleted_fields_name_is_free_once_its_data_is_dropped(session):
    session.do("unset", ("workflows", "add", "steps", 0, "set", "size"))
    session.do("delete", (*TASK, "size"))
    session.do("rename", (*TASK, "title"), "size")
    assert "Another takes its name" in session.blocked()
    session.do("change_data", DataChange("drop", "Task", "size"))
    session.go()
    assert session.first("Task", "size") == ["Bolt"]


def test_ids_outlive_their_dropped_type_in_a_field_that_becomes_text(session):
    (thing,) = session.first("Task", "unique id")
    session.do("delete", ("workflows",))
    session.do("set", ("types", "Note", "task"), "text")
    session.do("delete", TASK)
    session.do("rename", ("types", "Note"), "Task")
    assert "The type Task is deleted, and has 1 thing" in session.blocked()
    session.do("change_data", DataChange("drop", "Task"))
    session.go()
    assert session.harness.eval("search for Task's task") == [thing]


@pytest.mark.parametrize(
    ("new", "stored"), [(None, ["open", ["done", "open"]]), ("", [None, ["done"]]), ("done", ["done", ["done"]])]
)
def test_a_deleted_option_is_left_removed_or_replaced(session, new, stored):
    session.do("delete", ("workflows", "add"))
    session.do("delete", ("options", "State", 0))
    session.do("change_data", DataChange("replace option", "State", "open", "x"))
    session.do("change_data", DataChange("keep" if new is None else "replace option", "State", "open", new or ""))
    assert "is deleted, and is in 2 stored values" in session.go()[0]
    assert session.first("Task", "state", "past") == stored


@pytest.mark.parametrize(("new", "stored"), [("", [None, ["open"]]), ("open", ["open", ["open"]])])
def test_an_option_that_was_deleted_earlier_is_not_merged_unasked_with_one_that_takes_its_name(session, new, stored):
    session.do("delete", ("workflows", "add"))
    session.do("delete", ("options", "State", 0))
    session.go()
    session.do("rename", ("options", "State", 0), "open")
    assert "`open` of State is deleted, and is in 2 stored values. Another takes its name" in session.blocked()
    session.do("change_data", DataChange("replace option", "State", "open", new))
    session.go()
    assert session.first("Task", "state", "past") == stored


def test_a_swap_says_that_the_apps_python_must_be_changed_by_hand(tmp_path):
    (tmp_path / "app.yaml").write_text("options:\n  State: [open, done]\n")
    (tmp_path / "app.py").write_text("import treadle\napp = treadle.App()\n@app.call\ndef ask() -> None: ...\n")
    draft = Draft(tmp_path)

    def rename(*renames):
        with draft.edit("Rename") as edit:
            for place, name in renames:
                edit.rename(("options", "State", place), name)
        return describe(draft, app)

    with open_engine(tmp_path) as app:
        app.load()
        assert rename((0, "spare")).forecast.data == ()
        (effect,) = rename((1, "open"), (0, "done")).forecast.data
        assert "`open`, `done`. The editor does not change the app's Python" in effect.text
        assert make_live(draft, app) == [effect.text]


def test_what_a_conversion_rewrites_or_makes_equal_is_said_first(session):
    session.harness.run("add", title="Nut", size="003")
    session.do("delete", ("workflows", "add"))
    session.do("set", (*TASK, "size"), {"type": "number", "unique": "yes"})
    assert "changes in 1, such as `003` → `3`" in session.plan().forecast.data[0].text
    assert "several things would have the value `3`" in session.blocked()
    session.do("set", (*TASK, "size"), "text")
    session.do("set", (*TASK, "state", "unique"), "yes")
    assert "2 things have the value `open`" in session.blocked()


def test_a_failure_after_the_files_were_written_leaves_the_draft_as_it_was(session, monkeypatch):
    def fail():
        raise TreadleError("The disk is full.")

    session.do("rename", (*TASK, "title"), "name")
    before = session.draft.disk.read(), session.draft.state()
    with monkeypatch.context() as patch, pytest.raises(TreadleError, match="full"):
        patch.setattr(fault_points, "after_writing_files", [fail])
        make_live(session.draft, session.harness.app)
    assert (session.draft.disk.read(), session.draft.state()) == before
    assert session.first("Task", "title") == ["Bolt"]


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
        assert [*map(str, describe(draft, engine).forecast.changed)] == ["added workflow w"]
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
