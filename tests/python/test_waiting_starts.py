"""Starts stay in short form beside sole writes, restores and applications' transactions, and each is done once."""

import threading

import pytest
import sqlalchemy as sa
from support.processes import wait_until
from support.starts import count_starts

from treadle import Run, TreadleError
from treadle.store import Store

on_postgres = pytest.mark.parametrize("database", ["postgres"])


@pytest.fixture
def app(new_app, url):
    return new_app(database_url=url)


@pytest.fixture
def theirs(url):
    engine = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"))
    yield engine
    engine.dispose()


@pytest.fixture
def go_on():
    yield (event := threading.Event())
    event.set()


def double(run: Run, n: int) -> int:
    return 2 * n


def execute(app, sql):
    app.engine.database.transact(lambda unit: unit.tx.journal.execute(sql))


def test_a_deploy_and_a_pause_of_all_work_rewrite_no_start(app, new_app, url):
    workflow, later = app.transaction(double), new_app(database_url=url)
    jobs = app.schedule_many(workflow.given(n) for n in range(4))
    jobs[0].pause()
    later.transaction(max_loops=20)(double)
    later.engine.load()
    assert (later.engine.pause(None).jobs, later.engine.resume(None).jobs) == (4, 3)
    assert count_starts(app.engine) == 3
    with later.worker():
        assert [job.wait(30) for job in jobs[1:]] == [2, 4, 6]


def test_a_sole_write_takes_the_starts_that_it_changes(app):
    workflow = app.transaction(double)
    jobs = app.schedule_many(workflow.given(n) for n in range(3))
    with app.engine.database.write(load=False) as unit:
        unit.job(1).paused = True
    assert ([job.state for job in jobs], count_starts(app.engine)) == (["paused", "active", "active"], 2)
    assert app.engine.cancel(None).runs == 3
    assert [job.state for job in jobs] == ["cancelled"] * 3


def test_an_outcome_does_not_end_another_start_with_the_same_id(app, go_on):
    @app.call
    def echo(n: int) -> int:
        go_on.wait(30)
        return n

    job, worker = app.schedule(echo.given(1)), app.engine.worker()
    with worker.present():
        worker.step()
        execute(app, "UPDATE treadle_start SET worker = NULL, lease = NULL, started = NULL")  # a new start with its id
        go_on.set()
    assert app.engine.run(job.run).state == "waiting"


@on_postgres
def test_a_command_does_not_wait_for_its_own_threads_cancel(app, theirs):
    job = app.schedule(app.transaction(double).given(1))
    with theirs.begin() as connection:
        job.cancel(connection=connection)
        with pytest.raises(TreadleError, match="connection="):
            job.pause()
    assert job.state == "cancelled"


@on_postgres
def test_an_open_cancel_of_a_lost_workers_call_holds_up_no_other_work(app, theirs, go_on, monkeypatch):
    monkeypatch.setattr(Store, "may_judge_workers", lambda _: True)

    @app.call(safe_to_repeat=True)
    def slow() -> None:
        go_on.wait(30)

    workflow = app.transaction(double)
    job, lost = app.schedule(slow.given()), app.engine.worker()
    with pytest.raises(SystemExit), lost.present():
        lost.step()
        raise SystemExit
    execute(app, "DELETE FROM treadle_worker")
    go_on.set()
    with theirs.connect() as connection:
        job.cancel(connection=connection)
        other = app.schedule(workflow.given(1))
        with app.worker():
            assert other.wait(30) == 2
            connection.rollback()
            wait_until(lambda: job.state == "done")
