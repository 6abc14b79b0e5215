"""A body that is still running keeps its place, whatever has become of its run."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from support.processes import wait_until

from treadle import JobError, each


@pytest.fixture
def release(call_clock):
    """Until it is set every call passes its time-out, and afterwards none does."""
    event = threading.Event()
    call_clock.runs = lambda: not event.is_set()
    yield event
    event.set()


def runs(app, state=None):
    return list(app.engine.runs(state=state))


def at_gates(app):
    return [run.waiting_for for run in runs(app, "waiting") if run.waiting_for]


@pytest.mark.parametrize("kind", ["plain", "blocks the loop", "swallows its cancellation"])
def test_it_keeps_its_place_in_concurrency_on_every_worker(app, release, call_clock, kind):
    began = []
    call_clock.runs = lambda: began and not release.is_set()

    def plain(account: str) -> None:
        began.append(account)
        release.wait()

    async def awaited(account: str) -> None:
        if kind == "blocks the loop":
            plain(account)
            return
        began.append(account)
        while not release.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)

    export = app.call(timeout="300ms", concurrency=1, per="account")(plain if kind == "plain" else awaited)
    with app.worker(), app.worker():
        with pytest.raises(JobError, match=r"held.*did not end within its `timeout`"):
            app.schedule(export.given("a")).wait(30)
        second = app.schedule(export.given("a"))
        wait_until(lambda: at_gates(app))
        if kind != "blocks the loop":
            app.schedule(export.given("b"))
            wait_until(lambda: len(runs(app, "held")) == 2)
        assert began.count("a") == 1
        release.set()
        second.wait(30)


def test_its_own_next_attempt_waits_for_it(app, sandbox, release, call_clock):
    began = []
    call_clock.runs = lambda: began and not release.is_set()

    @app.call(timeout="300ms", concurrency=1, safe_to_repeat=True)
    def export() -> None:
        began.append(threading.current_thread())
        release.wait()

    box = sandbox()
    job = app.schedule(export.given())
    box.advance("1h")
    [run] = runs(app)
    assert (len(began), run.waiting_for) == (1, "the limit of workflow `export`")
    assert "did not end within its `timeout`" in run.error
    release.set()
    began[0].join()
    box.work()
    assert (len(began), job.state) == (2, "done")


def test_it_keeps_its_place_among_a_workers_calls(app, release):
    @app.call(timeout="300ms")
    def export(n: int) -> None:
        release.wait()

    with app.worker(calls=2):
        app.schedule(export.given(each(range(2))))
        wait_until(lambda: len(runs(app, "held")) == 2)
        job = app.schedule(export.given(2))
        wait_until(lambda: at_gates(app) == ["a worker with room for another call"])
        release.set()
        job.wait(30)


def test_it_keeps_its_place_after_a_cancel(app, release, call_clock):
    began, call_clock.runs = threading.Event(), lambda: False

    @app.call(concurrency=1)
    def export() -> None:
        began.set()
        release.wait()

    with app.worker():
        first = app.schedule(export.given())
        assert began.wait(30)
        first.cancel()
        second = app.schedule(export.given())
        wait_until(lambda: at_gates(app))
        release.set()
        second.wait(30)


def test_it_keeps_its_place_after_its_worker_has_left(app, release):
    @app.call(timeout="300ms", concurrency=1)
    def export() -> None:
        release.wait()

    with pytest.raises(JobError, match="timeout"):
        app.run(export.given())
    job = app.schedule(export.given())
    with app.worker():
        wait_until(lambda: at_gates(app))
        release.set()
        job.wait(30)


APP = """
import os, threading
from treadle import App
from treadle.engine.worker import calls

app = App()
calls.perf_counter = lambda: 0

@app.call(timeout="300ms", concurrency=1)
def export(hangs: bool) -> None:
    if hangs:
        calls.perf_counter = lambda: 60
        threading.Event().wait()

if "SCHEDULE" in os.environ:
    app.schedule(export.given(True))
    app.schedule(export.given(False))
"""


def test_the_place_is_freed_when_its_worker_dies(tmp_path, environ):
    (tmp_path / "app.py").write_text(APP)
    work = [sys.executable, "-m", "treadle", "work", "--until-idle", "--app", str(tmp_path)]
    variables = os.environ | environ
    with subprocess.Popen(work, env=variables | {"SCHEDULE": "1"}, stderr=subprocess.PIPE, text=True) as first:
        try:
            assert any("keeps its place until it ends" in line for line in first.stderr)
        finally:
            first.kill()
    assert first.returncode == -signal.SIGKILL
    subprocess.run(work, env=variables, check=True, timeout=60, capture_output=True)
    done = subprocess.run([*work[:3], "runs", "--state", "done", *work[-2:]], env=variables, capture_output=True)
    assert b"export" in done.stdout
