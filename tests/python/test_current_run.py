"""`treadle.current()`: what a function knows of its run."""

import asyncio
import threading
from datetime import UTC

import pytest
from support.processes import wait_until

from treadle import Fail, Retry, Run, TreadleError, User, current, each
from treadle.cli.views.runs import run_lines, run_table


def test_a_call_knows_its_run_and_counts_every_attempt(app, sandbox):
    seen = []

    @app.call
    def export() -> None:
        run = current()
        seen.append((run.id, run.job, run.attempt, run.user))
        if run.attempt < 3:
            raise Retry() if run.attempt == 1 else Fail("No.")

    box = sandbox()
    job = app.schedule(export.given())
    box.advance("1h")
    job.retry()
    box.advance("1h")
    assert seen == [(job.run, job.id, attempt, None) for attempt in (1, 2, 3)]


def test_both_kinds_of_function_know_the_user(app, sandbox):
    @app.call
    async def outside() -> str:
        return current().user.email

    @app.transaction
    def inside(run: Run) -> str:
        assert (current().id, current().job, current().attempt) == (run.id, run.job, 1)
        return current().user.email

    box = sandbox()
    ada = app.create(User, email="ada@example.com")
    jobs = [app.schedule(function.given(), user=ada) for function in (outside, inside)]
    box.advance("1m")
    assert [job.result for job in jobs] == ["ada@example.com"] * 2


def test_there_is_none_outside_a_function():
    with pytest.raises(TreadleError, match="only inside a function"):
        current()


def test_the_last_progress_stays_with_the_run_and_its_job(app, sandbox):
    @app.call
    def export(rows: int) -> None:
        current().progress(total=rows)
        for done in range(rows):
            current().progress(done + 1)

    box = sandbox()
    alone, listed = app.schedule(export.given(5000)), app.schedule(export.given(each([7, 9])))
    box.advance("1m")
    assert (alone.progress, listed.progress) == ((5000, 5000), (2, 2))
    assert [(run.progress, run.total) for run in app.engine.runs()] == [(5000, 5000), (7, 7), (9, 9)]
    assert "5,000 of 5,000" in "\n".join(run_lines(app.engine.run(alone.run), UTC))
    assert "9 of 9 done." in "\n".join(run_table(app.engine.runs(), UTC))


@pytest.mark.parametrize("done", [-1, 0.5, "3"])
def test_bad_progress_raises_in_the_call(app, sandbox, done):
    @app.call
    def export() -> None:
        with pytest.raises(TreadleError):
            current().progress(done)

    box = sandbox()
    job = app.schedule(export.given())
    box.advance("1m")
    assert job.state == "done"


def steps(app, job):
    return [(step.outcome, step.result, step.note) for step in app.engine.run(job.run).steps]


@pytest.mark.parametrize("what", ["job", "run"])
def test_a_call_shows_progress_sees_its_cancel_and_leaves_its_result(app, what):
    @app.call
    async def charge() -> str:
        run = current()
        run.progress(12, 80)
        while not run.cancelled:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)  # which nothing interrupts, since it is not safe to repeat
        return "ch_1"

    job = app.schedule(charge.given())
    with app.worker(grace=0):
        wait_until(lambda: job.progress == (12, 80))
        assert app.engine.run(job.run).to_json().items() >= {"state": "running", "progress": 12, "total": 80}.items()
        app.engine.cancel([job.id if what == "job" else job.run])
        wait_until(lambda: steps(app, job))
    assert steps(app, job) == [("done", "ch_1", "It ended after the run was cancelled.")]
    assert (job.state, app.engine.run(job.run).progress) == ("cancelled", 12)


def test_an_async_call_that_is_safe_to_repeat_is_cancelled(app):
    began = threading.Event()

    @app.call(safe_to_repeat=True)
    async def export() -> None:
        began.set()
        await asyncio.Event().wait()

    job = app.schedule(export.given())
    with app.worker(grace=0):
        assert began.wait(60)
        job.cancel()
        wait_until(lambda: steps(app, job))
    assert steps(app, job) == [("cut off", None, "It ended after the run was cancelled. `export` was stopped.")]


def test_a_held_run_says_what_its_call_returned_after_the_time_out(app, call_clock):
    began, release = threading.Event(), threading.Event()
    call_clock.runs = lambda: began.is_set() and not release.is_set()

    @app.call(timeout="1s")
    def charge() -> str:
        began.set()
        release.wait(60)
        return "ch_1"

    job = app.schedule(charge.given())
    with app.worker(grace=0):
        wait_until(lambda: job.state == "held")
        release.set()
        wait_until(lambda: steps(app, job))
    assert steps(app, job) == [("logged", None, 'The call ended after its time-out. It returned "ch_1".')]
    assert job.state == "held"
