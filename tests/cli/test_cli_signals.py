"""Signals on the command line, in simulations and in backups."""

from datetime import UTC, datetime

import pytest

from treadle.app import Engine
from treadle.cli.views.progress import Progress

APP = """
    workflows:
      ask:
        steps:
          - wait: {signal: a, timeout: 2d, returns: {name: text}}
            as: a
          - wait: {signal: b, timeout: 2d}
            as: b
          - fail: Too late.
            only_when: a's timed_out or b's timed_out
          - return: {name: "${a's name}"}
"""


@pytest.fixture
def treadle(treadle):
    treadle.write(APP)
    return treadle


def test_backup_keeps_signals_and_waits(treadle, tmp_path):
    job = treadle.json("schedule", "ask")["job"]
    treadle("work", "--until-idle")
    assert treadle.json("signal", "a", '{"name": "Ada"}') == {"key": "a", "repeat": False}
    treadle("backup", backup := tmp_path / "backup")
    treadle("signal", "b")
    treadle("restore", backup, "--replace", "--resume")
    assert [treadle.json("signal", key)["repeat"] for key in "ab"] == [True, False]
    assert treadle.json("follow", job)["result"] == {"name": "Ada"}


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("times", "state"), [([], "done"), (["1d"], "done"), (["3d"], "failed"), (["1d", "2027-01-03"], "done")]
)
def test_simulate_sends_signals_at_their_times(treadle, times, state):
    words = [word for time in times for word in ("--signal-at", time)]
    signals = ["--signal", 'a={"name": "x=y"}', "--signal", "b"]
    report = treadle.json("simulate", "ask", "--start", "2027-01-01", "--until", "9d", *signals, *words)
    assert [run["state"] for run in report["runs"]] == [state]


@pytest.mark.parametrize("database", ["sqlite"])
def test_simulate_takes_keys_with_an_equals_sign(treadle):
    treadle.write(APP.replace("signal: a,", "signal: YQ==,").replace("signal: b,", "signal: id=7,"))
    signals = ["--signal", 'YQ==={"name": "x=1"}', "--signal", "id=7=null"]
    assert [run["state"] for run in treadle.json("simulate", "ask", "--until", "9d", *signals)["runs"]] == ["done"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_mistakes_are_refused(treadle):
    assert "not JSON" in treadle.refusal("signal", "a", "name=Ada")
    simulate = ["simulate", "--until", "1d"]
    assert "not JSON" in treadle.refusal(*simulate, "--signal", "a=yes")
    assert "once for each --signal" in treadle.refusal(*simulate, "--signal-at", "1h")
    assert "not between" in treadle.refusal(*simulate, "--signal", "a", "--signal-at", "2d")
    treadle("signal", "a")
    assert "`a` has been sent already" in treadle.refusal(*simulate, "--signal", "a")


@pytest.mark.parametrize("database", ["sqlite"])
def test_progress_names_the_signal(treadle):
    job = treadle.json("schedule", "ask")["job"]
    treadle("work", "--until-idle")
    with Engine(treadle.folder) as app:
        text = Progress(UTC, app.awaited).describe(app.job(job), datetime.now(UTC))
    assert text == "0 runs done, waiting for the signal `a`"
