"""The draft: its life on disk, and what it does when the app's files change under it."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from treadle.definition import load
from treadle.definition.read.files import folder_lock
from treadle.editing.drafts.draft import Draft, Overlap, Stale
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.disk import Conflict, Disk
from treadle.editing.text.paths import EditError

APP = "constants:\n  a: one\n  b: two\n  c: three\n"
MORE = "workflows:\n  w:\n    steps: []\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "app.yaml").write_text(APP)
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/more.yaml").write_text(MORE)
    return tmp_path / "app.yaml"


@pytest.fixture
def draft(file):
    return Draft(file.parent)


def put(draft, name, value, revision=None):
    with draft.edit(f"Set {name}", revision) as edit:
        edit.set(("constants", name), value)


def put_in_both(draft):
    with draft.edit("Both") as edit:
        edit.set(("constants", "a"), "1")
        edit.set(("workflows", "w", "rate"), "1/s")


def write(draft):
    with draft.going_live() as (_, write_files):
        write_files()


def constants(draft):
    return list(draft.state().files.get(("constants",)).values())


def test_a_draft_survives_a_restart_and_is_not_loaded(draft, file):
    put_in_both(draft)
    again = Draft(file.parent)
    assert (again.state().changed, again.state().undo_label) == (("app.yaml", "workflows/more.yaml"), "Both")
    assert load(file.parent, {}).constants["a"].value == "one"
    assert again.diff()[0].lines == [
        "@@ -1,4 +1,4 @@",
        " constants:",
        "-  a: one",
        '+  a: "1"',
        "   b: two",
        "   c: three",
    ]
    again.undo()
    assert (draft.state().is_changed, draft.state().redo_label, draft.diff()) == (False, "Both", [])


def test_a_request_that_changed_the_draft_is_known_after_other_edits_and_a_restart(draft, file):
    for request, value in ("changes", "1"), ("changes nothing", "1"), ("", "2"):
        with draft.once(request) as is_made:
            assert not is_made
            put(draft, "a", value)
    for request in "changes", "changes nothing", "":
        with Draft(file.parent).once(request) as is_made:
            assert is_made == (request == "changes")


def test_an_edit_that_fails_or_changes_nothing_is_no_entry(draft):
    revision = draft.state().revision
    put(draft, "a", "one")
    with pytest.raises(EditError), draft.edit("Half") as edit:
        edit.set(("constants", "a"), "x")
        edit.delete(("constants", "z"))
    assert (draft.state().revision, draft.state().undo_label, constants(draft)[0]) == (revision, None, "one")


def test_a_stale_page_cannot_edit(draft, file):
    for change in (lambda: put(draft, "a", "x"), draft.undo, lambda: file.write_text(APP + "  d: four\n")):
        seen = draft.state().revision
        change()
        with pytest.raises(Stale):
            put(Draft(file.parent), "b", "y", seen)


def test_threads_and_processes_lose_no_edit(draft, file):
    drafts = [draft, draft, Draft(file.parent)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: put(drafts[n % 3], f"n{n}", "x"), range(12)))
    assert len(constants(draft)) == 15


def test_discarding_can_be_undone(draft):
    put(draft, "a", "x")
    draft.discard()
    assert not draft.state().is_changed
    draft.undo()
    assert constants(draft)[0] == "x"


def test_a_file_that_is_not_edited_follows_the_disk(draft, file):
    put(draft, "a", "x")
    (file.parent / "workflows/more.yaml").write_bytes(b"# \xff\n")
    state = draft.state()
    assert (state.conflicts, state.undo_label) == ((), "Set a")
    assert [(node.place, "UTF-8" in message) for node, message in state.files.problems] == [
        ("workflows/more.yaml:1", True)
    ]
    draft.undo()
    file.write_text("constants: {z: new}\n")
    draft.redo()
    assert constants(draft) == ["new"]


def test_a_change_on_disk_is_never_overwritten_and_can_be_merged(draft, file):
    put(draft, "a", "mine")
    file.write_text(APP.replace("two", "theirs"))
    with pytest.raises(Conflict, match=r"app\.yaml changed on disk"):
        write(draft)
    assert draft.merge() == []
    assert (constants(draft), draft.state().conflicts) == (["mine", "theirs", "three"], ())
    draft.undo()
    assert draft.state().conflicts == ("app.yaml",)
    draft.redo()
    write(draft)
    assert file.read_text() == APP.replace("one", "mine").replace("two", "theirs")
    assert not draft.state().is_changed


@pytest.mark.parametrize(("prefer", "taken", "kept"), [("draft", "mine", "theirs"), ("disk", "theirs", "mine")])
def test_changes_to_one_line_keep_a_copy_of_the_other_side(draft, file, prefer, taken, kept):
    put(draft, "a", "mine")
    file.write_text(APP.replace("one", "theirs").replace("three", "also"))
    with pytest.raises(Overlap):
        draft.merge()
    (copy,) = draft.merge(prefer=prefer)
    assert constants(draft) == [taken, "two", "also"]
    assert f"a: {kept}" in copy.read_text()


def test_a_merge_that_would_define_a_name_twice_is_an_overlap(draft, file):
    put(draft, "d", "mine")
    file.write_text(APP.replace("  a:", "  d: theirs\n  a:"))
    with pytest.raises(Overlap):
        draft.merge()


def test_a_change_on_disk_at_the_last_moment_is_kept(draft, file):
    put_in_both(draft)
    with pytest.raises(Conflict), draft.going_live() as (_, write_files):
        (file.parent / "workflows/more.yaml").write_text("# theirs\n")
        write_files()
    assert file.read_text() == APP


def test_writing_keeps_permissions_and_other_files(draft, file):
    file.chmod(0o640)
    other = (file.parent / "workflows/more.yaml").stat()
    put(draft, "a", "x")
    write(draft)
    assert file.stat().st_mode & 0o777 == 0o640
    assert (file.parent / "workflows/more.yaml").stat().st_ino == other.st_ino
    assert sorted(path.name for path in file.parent.iterdir()) == [".treadle", "app.yaml", "workflows"]


def test_a_write_that_fails_halfway_changes_no_file(draft, file, monkeypatch):
    put_in_both(draft)
    replace = Path.replace

    def failing(source, target):
        if target.name == "more.yaml":
            raise OSError(28, os.strerror(28))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(EditError, match="No space left"):
        write(draft)
    assert (file.read_text(), len(draft.state().changed)) == (APP, 2)


def test_loading_waits_for_a_write_of_several_files(file):
    loaded = []
    reader = threading.Thread(target=lambda: loaded.append(load(file.parent, {})))
    with folder_lock(file.parent, exclusive=True):
        reader.start()
        reader.join(0.2)
        file.write_text("constants: {z: new}\n")
    reader.join()
    assert list(loaded[0].constants) == ["z"]


@pytest.mark.parametrize("linked", ["app.yaml", "workflows", "workflows/more.yaml"])
def test_nothing_is_written_through_a_link(draft, file, linked, tmp_path_factory):
    (file.parent / linked).symlink_to((file.parent / linked).rename(tmp_path_factory.mktemp("away") / "it"))
    with pytest.raises(EditError, match="symbolic link"):
        put_in_both(draft)


@pytest.mark.parametrize("name", [".env", "app.py", "workflows/../a.yaml", "workflows/a.yml"])
def test_only_the_apps_yaml_files_are_written(tmp_path, name):
    with pytest.raises(EditError, match="not one of an app's files"):
        Disk(tmp_path).write({}, {name: "x"})


def test_an_empty_folder_gets_its_first_file(tmp_path):
    put(draft := Draft(tmp_path), "a", "x")
    assert AppFiles.read(tmp_path).texts == {}
    own = tmp_path / ".treadle"
    assert (own.stat().st_mode & 0o777, (own / ".gitignore").read_text()) == (0o700, "*\n")
    write(draft)
    assert (tmp_path / "app.yaml").read_text() == "constants:\n  a: x\n"


def test_a_file_that_was_deleted_on_disk_stays_deleted_if_the_disk_is_preferred(tmp_path):
    (tmp_path / "app.yaml").write_text("constants: {a: 1}\n")
    (tmp_path / "workflows").mkdir()
    (file := tmp_path / "workflows/w.yaml").write_text("workflows:\n  w: {steps: [{stop: yes}]}\n")
    draft = Draft(tmp_path)
    with draft.edit("Change") as edit:
        edit.set(("workflows", "w", "budget"), "5")
    file.unlink()
    (copy,) = draft.merge(prefer="disk")
    assert "budget: 5" in copy.read_text() and not draft.state().is_changed
