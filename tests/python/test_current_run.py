"""`treadle.current()`: what a function knows of its run."""

import pytest

from treadle import Fail, Retry, Run, TreadleError, User, current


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
