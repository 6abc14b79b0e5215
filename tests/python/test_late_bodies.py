"""A body under a `rate` begins only with its permit, in a thread, on the event loop or in a process."""

import sys
from importlib import import_module

import pytest

from treadle.engine.worker.throttle import SlotPermit
from treadle.outside.permits import Refused

TASKS = """
from pathlib import Path

from treadle import App, current

app = App(database_url={url!r})


def note():
    with open(Path(__file__).with_name("notes"), "a") as notes:
        notes.write(f"attempt {{current().attempt}}, ")


@app.call(rate="1000/s")
def in_thread() -> None:
    note()


@app.call(rate="1000/s")
async def on_loop() -> None:
    note()


@app.call(rate="1000/s", process=True)
def in_process() -> None:
    note()
"""


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize("name", ["in_thread", "on_loop", "in_process"])
def test_a_body_waits_for_its_permit_and_loses_no_attempt_without_one(tmp_path, url, monkeypatch, name):
    answers = {"wait": 0.001, "refuse": None, "wait again": 0.001, "go": 0}

    def ask(_):
        with (tmp_path / "notes").open("a", encoding="utf-8") as notes:
            notes.write(f"{(said := next(iter(answers)))}, ")
        if (seconds := answers.pop(said)) is None:
            raise Refused
        return seconds

    monkeypatch.setattr(SlotPermit, "ask", ask)
    monkeypatch.setattr("treadle.engine.execute.rates._to_spare", lambda _: 10**9)  # so that no slot is missed
    (tmp_path / "rated.py").write_text(TASKS.format(url=url), encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    tasks = import_module("rated")
    try:
        with tasks.app as app, app.worker():
            app.schedule(getattr(tasks, name).given()).wait(120)
    finally:
        del sys.modules["rated"]
    assert (tmp_path / "notes").read_text(encoding="utf-8") == "wait, refuse, wait again, go, attempt 1, "
