"""Files and backups from the other side of a rename keep their meaning, or a person is asked."""

import pytest
from support.command import Command

from treadle.app import Engine
from treadle.editing.drafts.draft import Draft
from treadle.editing.drafts.going_live import describe, make_live
from treadle.editing.text.paths import EditError
from treadle.errors import TreadleError

APP = """\
options:
  State: [Open, Closed]
types:
  Note: {text: text}
  Task: {title: text, remark: text, state: State}
workflows:
  add:
    once_per: '"once"'
    steps:
      - {create: Task, set: {title: Bolt, remark: old, state: Open}}
  say:
    once_per: '"once"'
    steps:
      - create: Note
        set:
          text: ${search for Task(state = State.Open)'s title}
"""
UNUSED = "options:\n  State: [Open, Closed]\ntypes:\n  Task: {title: text, remark: text, state: State}\n"
OPTIONS, FIELDS, WORKFLOWS = ("options", "State"), ("types", "Task"), ("workflows",)


def swap(owner, one, other):
    return [((*owner, one), "spare"), ((*owner, other), one), ((*owner, "spare"), other)]


RENAMES = {
    "options": swap(OPTIONS, "Open", "Closed"),
    "fields": swap(FIELDS, "title", "remark"),
    "workflows": swap(WORKFLOWS, "add", "say"),
    "reused option": [((*OPTIONS, "Closed"), "Done"), ((*OPTIONS, "Open"), "Closed")],
    "reused field": [((*FIELDS, "remark"), "aside"), ((*FIELDS, "title"), "remark")],
    "reused workflow": [((*WORKFLOWS, "say"), "tell"), ((*WORKFLOWS, "add"), "say")],
}
RENAMES["all"] = [*RENAMES["options"], *RENAMES["fields"], *RENAMES["workflows"], *swap(("types",), "Task", "Note")]
each_rename = pytest.mark.parametrize("kind", RENAMES)
each_swap = pytest.mark.parametrize("kind", ["options", "fields", "workflows"])
EDIT = "constants: {added: x}\n"


class Shop:
    """An app with one task, whose workflow has used up its `once_per`."""

    def __init__(self, treadle, environ, text=APP):
        self.treadle, self.environ, self.draft = treadle, environ, Draft(treadle.folder)
        treadle.write(text)
        if text == APP:
            treadle("run", "add")
        else:
            treadle("import", treadle.write("title,remark,state\nBolt,old,Open\n", "tasks.csv"), "--type", "Task")

    @property
    def text(self):
        return (self.treadle.folder / "app.yaml").read_text()

    def engine(self):
        return Engine(self.treadle.folder, environ=self.environ)

    def rename(self, renames):
        with self.draft.edit("Rename") as edit:
            for path, new in renames:
                names = edit.files.get(path[:-1])
                edit.rename(path if isinstance(names, dict) else (*path[:-1], names.index(path[-1])), new)

    def go_live(self, renames=()):
        self.rename(renames)
        with self.engine() as app:
            make_live(self.draft, app)
        return self.text

    def question(self):
        with self.engine() as app:
            return next((each for each in describe(self.draft, app).forecast.data if each.choices), None)

    def answer(self, label):
        [change] = [change for change, said in self.question().choices if said == label]
        with self.draft.edit("Decide") as edit:
            edit.change_data(change)

    def task(self):
        return [self.treadle.json("eval", f"search for Task:first item's {name}") for name in ("title", "state")]

    def said(self):
        """What the two workflows make of the data, whatever they are called now."""
        with self.engine() as app:
            workflows, types = app.definition.workflows, app.definition.schema.types
        [note] = [name for name, each in types.items() if "text" in each.declared]
        for name in workflows:
            self.treadle("run", name)
        return self.treadle.json("eval", f"search for {note}'s text")


@pytest.fixture
def shop(treadle, environ):
    return Shop(treadle, environ)


@each_swap
def test_undo_and_an_older_tab_do_not_reach_back_past_a_swap(shop, kind):
    seen = shop.draft.state().revision
    later = shop.go_live(RENAMES[kind])
    shop.draft.undo()
    shop.draft.discard()
    with pytest.raises(EditError, match="has changed since"), shop.draft.edit("Edit", seen):
        pass
    assert (shop.go_live(), shop.said()) == (later, ["Bolt"])


@each_swap
def test_earlier_files_that_are_made_live_in_the_editor_are_asked_about(shop, treadle, kind):
    shop.go_live(RENAMES[kind])
    treadle.write(APP)
    with shop.draft.edit("Edit") as edit:
        edit.set(("types", "Note", "n"), "number")
    with pytest.raises(TreadleError, match="look like ones from before a rename"):
        shop.go_live()
    shop.answer("Make these renames")
    shop.go_live()
    assert shop.said() == ["Bolt"]


def test_a_swap_that_has_gone_live_from_elsewhere_is_not_made_twice(shop, treadle, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "app.yaml").write_text(APP)
    shop.rename(RENAMES["fields"])
    with (second := Draft(other)).edit("Rename") as edit:
        for path, new in RENAMES["fields"]:
            edit.rename(path, new)
    with shop.engine() as app:
        make_live(second, app)
    treadle.write((other / "app.yaml").read_text())
    assert shop.question().tag == "blocked"
    shop.answer("Make these renames")
    shop.go_live()
    assert shop.said() == ["Bolt"]


@each_swap
def test_a_draft_with_a_swap_is_not_combined_with_lines_that_lack_it(shop, treadle, kind):
    shop.rename(RENAMES[kind])
    treadle.write(APP.replace("Closed]", "Closed, New]").replace("state: State", "state: State, n: number"))
    with pytest.raises(EditError, match="to something else, so it cannot be combined"):
        shop.draft.merge(prefer="disk")
    shop.draft.undo()
    shop.go_live(RENAMES[kind])
    assert shop.said() == ["Bolt"]


@each_rename
def test_a_branch_from_before_is_asked_about_and_the_next_edit_is_not(shop, treadle, kind):
    later = shop.go_live(RENAMES[kind])
    treadle.write(later + EDIT)
    treadle("deploy")
    treadle.write(APP + EDIT)
    for words in ["deploy"], ["deploy", "--dry-run"], ["work", "--until-idle"], ["eval", "1"], ["retype"]:
        assert "run `treadle deploy --rename`" in treadle.refusal(*words)
    treadle("deploy", "--rename")
    assert (shop.task(), shop.said()) == (["Bolt", "Open"], ["Bolt"])
    treadle.write(later + EDIT.replace("x", "y"))  # and now the other branch is the one from before
    assert "--rename" in treadle.refusal("deploy")
    treadle("deploy", "--rename")
    assert shop.said() == ["Bolt"]


def test_a_plain_rename_is_asked_about_too_and_can_be_left(shop, treadle):
    shop.go_live([((*OPTIONS, "Open"), "New")])
    treadle.write(APP + EDIT)
    assert "need these renames: `New` to `Open` in State." in treadle.refusal("deploy")
    treadle("deploy", "--no-rename")
    assert shop.task() == ["Bolt", "New"]
    treadle.edit("added: x", "added: y")
    assert "no renames to make" in treadle.refusal("deploy", "--rename")
    treadle("deploy")


def test_only_the_swap_that_was_reverted_is_taken_back(shop, treadle):
    shop.go_live(RENAMES["options"])
    later = shop.go_live(RENAMES["fields"])
    treadle.write(later.replace("Open", "@").replace("Closed", "Open").replace("@", "Closed"))
    assert "title" not in treadle.refusal("deploy")
    treadle("deploy", "--rename")
    assert (shop.task(), shop.said()) == (["old", "Open"], ["Bolt"])


def test_a_swap_by_three_commands_is_known_in_a_branch_with_a_rename_of_its_own(shop, treadle):
    for old, new in ("title", "spare"), ("remark", "title"), ("spare", "remark"):
        treadle.edit(old, new)
        assert "Renamed" in treadle("rename", "Task", "--field", old, "--to", new).out
    treadle.write(APP.replace("Closed", "Done").replace("Open", "New"))
    assert "--rename" in treadle("rename", "State", "--option", "Open", "--to", "New").out
    treadle("deploy", "--rename")
    assert (shop.task(), shop.said()) == (["Bolt", "New"], ["Bolt"])


@pytest.mark.parametrize(
    "edit",
    [
        ("[Closed, Open]", "[Open, Closed]"),
        ("remark: text, title: text", "title: text, remark: text"),
        ("State.Closed)'s remark", "State.Open)'s title"),
        ("remark: Bolt, title: old, state: Closed", "title: Bolt, remark: old, state: Open"),
    ],
    ids=["options reordered", "fields reordered", "one use put back", "another"],
)
def test_an_edit_that_puts_a_part_back_is_not_asked_about(shop, treadle, edit):
    shop.go_live([*RENAMES["options"], *RENAMES["fields"]])
    treadle.edit(*edit)
    treadle("deploy")
    assert shop.task() == ["old", "Closed"]


def test_a_freed_name_and_a_swap_back_are_not_asked_about(shop, treadle):
    shop.go_live(RENAMES["all"])
    shop.go_live([*swap(("types",), "Task", "Note"), *RENAMES["all"][:-3]])
    shop.go_live([((*FIELDS, "title"), "name")])
    treadle.edit("Task: {", "Task: {title: text, ")
    treadle("deploy")
    assert shop.said() == ["Bolt"]


@pytest.mark.parametrize("edit", [("Task: {", "Task: {title: text, "), (", aside: text", "")], ids=["added", "removed"])
def test_the_next_edit_of_a_reused_name_is_not_asked_about(treadle, environ, edit):
    Shop(treadle, environ, UNUSED).go_live(RENAMES["reused field"])
    treadle.edit(*edit)
    treadle("deploy")
    assert treadle.json("eval", "search for Task's remark") == ["Bolt"]


@pytest.mark.parametrize(("answer", "state"), [("--rename", "Open"), ("--no-rename", "Closed")])
def test_a_reorder_that_gives_the_very_files_from_before_is_asked_about(treadle, environ, answer, state):
    shop = Shop(treadle, environ, UNUSED)
    shop.go_live(RENAMES["options"])
    treadle.write(UNUSED)
    assert "--rename" in treadle.refusal("deploy")
    treadle("deploy", answer)
    assert shop.task() == ["Bolt", state]


def test_the_editor_can_leave_the_names(treadle, environ):
    shop = Shop(treadle, environ, UNUSED)
    shop.go_live(RENAMES["options"])
    treadle.write(UNUSED)
    shop.answer("Leave the names")
    shop.go_live()
    assert shop.task() == ["Bolt", "Closed"]


@pytest.fixture
def elsewhere(shop, tmp_path, capsys, monkeypatch):
    """Returns a function that moves the shop to a new folder and a new database, with some files and a backup."""

    def move(text, backup):
        (folder := tmp_path / "new").mkdir()
        monkeypatch.delenv("TREADLE_DATABASE_URL", raising=False)
        shop.treadle, shop.environ = Command(folder, capsys), {}
        shop.treadle.write(text)
        shop.treadle("deploy")
        shop.treadle("restore", backup, "--resume")
        return shop.treadle

    return move


@each_rename
def test_a_backup_from_before_is_asked_about_in_a_new_database(shop, treadle, elsewhere, tmp_path, kind):
    treadle("backup", backup := tmp_path / "backup")
    treadle = elsewhere(shop.go_live(RENAMES[kind]), backup)
    for words in ["deploy"], ["work", "--until-idle"], ["eval", "1"]:
        assert "since the backup that was restored" in treadle.refusal(*words)
    treadle("deploy", "--rename")
    assert shop.said() == ["Bolt"]


def test_the_later_files_may_come_after_the_restore(shop, treadle, elsewhere, tmp_path):
    treadle("backup", backup := tmp_path / "backup")
    later = shop.go_live(RENAMES["options"])
    treadle = elsewhere(APP, backup)
    treadle("restore", backup, "--replace", "--resume")
    treadle("deploy")
    treadle.write(later)
    assert "--rename" in treadle.refusal("deploy")


@pytest.mark.parametrize(
    ("edits", "is_asked"),
    [
        ([("{title: text", "{name: text, title: text"), ("title: Bolt", "name: Bolt"), ("'s title", "'s name")], True),
        ([("  add:", "  first:"), ("  say:", "  add: {steps: [stop: yes]}\n  say:")], True),
        ([("{title: text", "{name: text, title: text"), ("[Open", "[New, Open")], False),
        ([("  add:", "  first: {steps: [stop: yes]}\n  add:"), ("Bolt", "Nut")], False),
        ([("remark: text, ", ""), ("remark: old, ", ""), (", Closed", "")], False),
    ],
    ids=["a field's name reused", "a workflow's", "names added", "a workflow added", "names removed"],
)
def test_only_a_name_that_has_moved_is_asked_about_after_a_restore(shop, treadle, elsewhere, tmp_path, edits, is_asked):
    treadle("backup", backup := tmp_path / "backup")
    for edit in edits:
        treadle.edit(*edit)
    said = elsewhere(shop.text, backup)("deploy", code=2 * is_asked)
    assert ("--rename" in said.err) == is_asked


@each_swap
@pytest.mark.parametrize("edit", ["", EDIT], ids=["as they were", "edited"])
@pytest.mark.parametrize("where", ["from before, replacing", "from after, replacing", "from after, new"])
def test_a_backup_beside_the_files_of_the_other_side(shop, treadle, elsewhere, tmp_path, kind, edit, where):
    treadle("backup", before := tmp_path / "before")
    later = shop.go_live(RENAMES[kind])
    treadle("backup", after := tmp_path / "after")
    backup, text = (before, later + edit) if "before" in where else (after, APP + edit)
    if "new" in where:
        treadle = elsewhere(text, backup)
    else:
        treadle.write(text)
        treadle("restore", backup, "--replace", "--resume")
    if edit:
        assert "--rename" in treadle.refusal("deploy")
        treadle("deploy", "--rename")
    assert shop.said() == ["Bolt"]


@each_rename
@pytest.mark.parametrize("edit", ["", EDIT], ids=["alone", "edited"])
def test_a_swap_from_another_databases_editor_is_asked_about(shop, treadle, kind, edit):
    shop.rename(RENAMES[kind])
    treadle.write(shop.draft.state().files.texts["app.yaml"] + edit)
    for words in ["deploy"], ["work", "--until-idle"], ["eval", "1"]:
        assert "have changed places, and so have their uses" in treadle.refusal(*words)
    treadle("deploy", "--rename")
    assert shop.said() == ["Bolt"]


def test_names_that_change_places_by_hand_keep_their_data_and_work(shop, treadle):
    treadle("schedule", "say")
    treadle.edit("[Open, Closed]", "[Closed, Open]")
    treadle.edit("title: text, remark: text", "remark: text, title: text")
    treadle("deploy")
    treadle.write(shop.text.replace("add:", "@").replace("say:", "add:").replace("@", "say:"))
    assert "`add` to `say`" in treadle.refusal("deploy")
    treadle("deploy", "--no-rename")
    treadle("work", "--until-idle")
    assert (shop.task(), treadle.json("eval", "search for Note's text")) == (["Bolt", "Open"], ["Bolt"])
