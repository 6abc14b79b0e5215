"""What a release stored opens, whole, in this one, and its work goes on. Never write a release's files again."""

import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from treadle.app import Engine, VirtualClock
from treadle.app.backups import restore

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/app.yaml"))
releases = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def opened(release, folder, environ):
    shutil.copy(release / "app.yaml", folder)
    clock = VirtualClock(datetime(2027, 1, 4, 9, 10, tzinfo=UTC))
    return Engine(folder, environ=environ | {"OWNER": "owner@example.com"}, clock=clock), clock


def check_it_goes_on(engine, clock):
    read = engine.data.evaluate_as_json
    top = read("search for Task:first item")
    assert [top[name] for name in ("name", "rank", "due", "urgent", "status", "tags")] == [
        *("Größe ✓", 0.1, "2027-01-31T09:00:00.000Z", True, "Open", ["a", "b", "a"])
    ]
    assert [job.state for job in engine.jobs()] == ["active", "held", "failed", "active"]
    assert [step.outcome for step in engine.run("run-1").steps] == ["done"] * 4
    assert engine.schedule("fill", {"names": ("task 1",)}).repeat

    engine.schedule("note", {"text": "ready"})
    worker = engine.database.worker(engine.caller, calls=1, in_threads=False)
    with worker.present():
        clock.drive(worker, datetime(2027, 1, 4, 9, 11, tzinfo=UTC))
        engine.retry(None)
        clock.drive(worker, datetime(2027, 1, 11, 10, tzinfo=UTC))
    assert {job.state for job in engine.jobs()} == {"done"}
    assert read("search for Task(parent is not empty, status = Status.Done)'s rank") == list(range(1, 41))
    notes = ["before", "ready", "after before", "40 of 40 finished", *["tick"] * 7, "next week"]
    assert read("search for Note's text") == notes


@releases
def test_its_database_opens(release, tmp_path):
    (tmp_path / ".treadle").mkdir()
    shutil.copy(release / "treadle.db", tmp_path / ".treadle")
    engine, clock = opened(release, tmp_path, {})
    with engine:
        check_it_goes_on(engine, clock)


@releases
def test_its_backup_is_restored(release, tmp_path, environ):
    engine, clock = opened(release, tmp_path, environ)
    with engine, (release / "backup").open("rb") as backup:
        restore(engine.database, backup, "backup", resume=True)
        check_it_goes_on(engine, clock)


@releases
@pytest.mark.parametrize("database", ["sqlite"])
def test_its_database_can_be_simulated(release, treadle):
    (treadle.folder / ".treadle").mkdir()
    shutil.copy(release / "treadle.db", treadle.folder / ".treadle")
    shutil.copy(release / "app.yaml", treadle.folder)
    assert "40 of 40 finished" in treadle("simulate", "--start", "2027-01-04T09:10", "--until", "2027-01-04T11:00").out


@releases
def test_its_work_follows_renames_there_and_back(release, tmp_path, environ):
    engine, _ = opened(release, tmp_path, environ)
    with engine, (release / "backup").open("rb") as backup:
        restore(engine.database, backup, "backup", resume=True)
    renames = [("Task", None, "Chore"), ("Chore", "rank", "place"), ("Status", "Done", "Shut")]
    renames += [("walk", None, "tour"), ("fill", None, "load"), ("finish", "task", "chore")]
    engine, _ = opened(release, tmp_path, environ)
    text = (release / "app.yaml").read_text()
    for owner, part, new in renames:
        text = re.sub(rf"\b{part or owner}\b", new, text)
    (tmp_path / "app.yaml").write_text(text)
    with engine:
        assert [engine.data.rename(*each, force=True) for each in renames][-1] is None
        assert engine.schedule("load", {"names": ("task 1",)}).repeat
    engine, clock = opened(release, tmp_path, environ)
    with engine:
        engine.database.deploy()
        check_it_goes_on(engine, clock)
