"""The length of history is one setting of the database, whichever workers have it."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from support.harness import Harness

from treadle.engine.worker.pruning import KEEP

APP = "workflows: {ping: {steps: [{stop: yes}]}}"
RELEASE = Path(__file__).parents[1] / "releases" / "0.1.0"


def tidy_after(harness, days):
    """Returns how many runs are done and kept, after any round that is due."""
    harness.clock.millis += timedelta(days=days) // timedelta(milliseconds=1)
    harness.worker.retention.step()
    while harness.worker.retention.is_under_way:
        harness.worker.retention.step()
    return len(harness.runs("done"))


def test_a_running_worker_goes_by_what_a_later_one_stores(start):
    running = start(APP, **{KEEP: "1d"})
    running.run("ping")
    start(APP, **{KEEP: "forever"}), start(APP)
    assert tidy_after(running, 400) == 1
    start(APP, **{KEEP: "30d"})
    assert tidy_after(running, 1) == 0


def test_a_longer_length_saves_the_jobs_that_a_round_had_chosen(start):
    running = start(APP)
    running.run("ping")
    running.clock.millis += 40 * 86_400_000
    running.worker.retention.step(), running.worker.retention.step()
    with running.app.database.read() as unit:
        assert unit.tx.journal.value("SELECT count(*) FROM treadle_unneeded_job") == 1
    start(APP, **{KEEP: "90d"})
    assert (tidy_after(running, 0), len(running.app.jobs())) == (1, 1)


@pytest.mark.parametrize(("setting", "days_to_deletion"), [({}, 30), ({KEEP: "30d"}, 0)])
def test_after_an_upgrade_the_default_waits_for_a_worker_with_the_setting(tmp_path, setting, days_to_deletion):
    (tmp_path / ".treadle").mkdir()
    shutil.copy(RELEASE / "treadle.db", tmp_path / ".treadle")
    text = (RELEASE / "app.yaml").read_text(encoding="utf-8")
    with Harness(tmp_path, text, setting | {"OWNER": "owner@example.com"}) as harness:
        assert (done := len(harness.runs("done")))
        kept = [tidy_after(harness, days) for days in (100, 29, 1)]
    assert kept == ([done, done, 0] if days_to_deletion else [0, 0, 0])
