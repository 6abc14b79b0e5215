"""A limit on the size of files makes writes fail as on a full disk."""

import resource
import sqlite3
from contextlib import closing

import pytest
from support.command import PATIENCE

pytestmark = pytest.mark.parametrize("database", ["sqlite"])

ROOM = 600_000  # bytes


def refusal_without_room(treadle, *words):
    process = treadle.spawn(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, ROOM)))
    said = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 2, said
    assert "free space" in said
    assert "Traceback" not in said
    with closing(sqlite3.connect(treadle.folder / ".treadle" / "treadle.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_worker_stops_and_the_next_does_each_item_once(treadle):
    job = treadle.json("schedule", "fill", "left=2000")["job"]
    refusal_without_room(treadle, "work")
    assert 0 < treadle.json("jobs", job)["runs"]["done"] == treadle.json("eval", "search for Note:count") < 2000
    treadle("work", "--until-idle")
    numbers = [int(text.split()[0]) for text in treadle.json("eval", "search for Note's text")]
    assert numbers == list(range(2000, 0, -1))


def test_an_import_keeps_nothing(treadle):
    treadle("run", "add", "text=first")
    file = treadle.write("text\n" + f"{'x' * 1000}\n" * 1000, "notes.csv")
    refusal_without_room(treadle, "import", file, "--type", "Note")
    assert treadle.json("eval", "search for Note:count") == 1


def test_a_backup_leaves_the_last_one_and_a_restore_the_old_data(treadle, tmp_path):
    treadle("run", "add", "text=first")
    treadle("backup", small := tmp_path / "small")
    last = small.read_bytes()
    treadle("run", "fill", "left=2500")
    treadle("backup", big := tmp_path / "big")
    files = set(tmp_path.iterdir())
    refusal_without_room(treadle, "backup", small)
    assert (small.read_bytes(), set(tmp_path.iterdir())) == (last, files)
    treadle("restore", small, "--replace")
    refusal_without_room(treadle, "restore", big, "--replace")
    assert treadle.json("eval", "search for Note:count") == 1
