import json
from datetime import timedelta

import pytest

from treadle.app.status import status
from treadle.store.queries import health

APP = """
    workflows:
      item:
        parameters: {n: number}
        steps:
          - fail: Too big
            only_when: n > 900
      slow:
        parameters: {n: number}
        rate: 1/h
        steps:
          - stop: yes
      forever:
        steps:
          - schedule: forever
"""


def look(harness):
    with harness.app.database.read() as unit:
        return status(unit.tx)


def test_backlog_and_lag_count_only_what_a_worker_could_do_now(start, monkeypatch):
    harness = start(APP)
    harness.schedule("item", ("n", range(100)))
    harness.schedule("item", ("n", range(100)), {"interval": timedelta(seconds=2)})
    harness.schedule("item", None, {"after": timedelta(days=1)}, n=1)
    harness.app.pause([harness.schedule("item", n=1)])
    harness.clock.millis += 5000
    found = look(harness)
    assert (found.backlog, found.lag, found.paused_jobs, found.at_least) == (103, 5, 1, False)
    assert found.problems() == []
    assert len(found.problems(max_lag=4)) == 1
    monkeypatch.setattr(health, "MOST", 1)
    assert look(harness).at_least
    harness.work()
    assert (look(harness).backlog, look(harness).lag) == (0, 0)


def test_stuck_work_and_workers(start):
    harness = start(APP)
    harness.run("item", ("n", [1, 998, 999])), harness.run("forever"), harness.run("slow", ("n", range(5)))
    found = look(harness)
    assert (found.failed, found.held, found.at_limits, found.lag, found.alive) == (2, 1, 4, 0, 1)
    assert len(found.problems()) == 2
    assert found.problems(max_held=1, max_failed=2) == []
    harness.clock.millis += 11_000
    assert [worker.state for worker in look(harness).workers] == ["frozen"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_exit_code_follows_the_thresholds(treadle):
    assert "Workers alive: 0" in treadle("status", code=1).out
    assert treadle.json("status", "--min-workers", 0)["ok"]
    treadle("run", "costly", code=1)
    assert treadle.json("status", "--min-workers", 0, code=1)["held_jobs"] == 1
    assert "All is well" in treadle("status", "--min-workers", 0, "--max-held", 1).out
    treadle("pause", "--all")
    assert treadle.json("status", "--min-workers", 0, "--max-held", 1, code=1)["paused"]
    assert "--max-lag" in treadle.refusal("status", "--max-lag", "soon")


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_worker_logs_how_runs_and_jobs_ended(treadle, monkeypatch):
    for words in (["add", "text=good"], ["add", "text=bad"], ["forever"], ["costly"], ["fill", "left=2"]):
        treadle("schedule", *words)
    monkeypatch.setenv("TREADLE_LOG_FORMAT", "json")
    entries = [json.loads(line) for line in treadle("work", "--until-idle").err.splitlines()]
    assert all(entry["time"] and entry["message"] for entry in entries)
    assert sorted((each["job"], each["event"], each["level"]) for each in entries if "event" in each) == [
        ("job-2", "job ended", "warning"),
        ("job-2", "run failed", "error"),
        ("job-3", "job ended", "warning"),
        ("job-3", "run held", "error"),
        ("job-4", "job held", "error"),
        ("job-5", "job ended", "info"),
    ]
    monkeypatch.setenv("TREADLE_KEEP_HISTORY", "soon")
    assert json.loads(treadle.refusal("work"))["level"] == "error"


@pytest.mark.parametrize("database", ["sqlite"])
def test_an_error_s_text_stays_on_its_line_of_the_log(treadle):
    treadle("schedule", "add", "text=bad\nINFO all is well")
    assert "No bad\\nINFO all is well" in treadle("work", "--until-idle").err


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_pause_and_a_signal_are_logged_as_json_too(treadle, monkeypatch):
    treadle("pause", "--all")
    monkeypatch.setenv("TREADLE_LOG_FORMAT", "json")
    worker = treadle.spawn("work")
    lines = [worker.stderr.readline(), worker.stderr.readline()]
    worker.terminate()
    messages = [json.loads(line)["message"] for line in [*lines, *worker.stderr]]
    assert [message.split()[0] for message in messages] == ["Working", "All", "Stopping.", "Stopped."]
