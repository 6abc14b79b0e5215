"""However an app is used, it keeps a bounded number of connections and files open."""

import asyncio
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from treadle import Run, TreadleError
from treadle.app import pool
from treadle.python.runtime import followers

POOL = pool.READERS + pool.WRITERS
FILES_EACH = 4  # an SQLite connection's: the database, its log, the shared memory and the limiter

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.* may lead to deadlocks:DeprecationWarning")


@pytest.fixture
def numbers(app):
    @app.transaction
    def numbers(run: Run, count: int) -> list[int]:
        return list(range(count))

    return numbers


def open_files():
    """Sockets count too."""
    gc.collect()
    return len(list(Path("/dev/fd").iterdir()))


def at_once(count, work):
    together = threading.Barrier(count)

    def start(number):
        together.wait()
        return work(number)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(start, range(count)))


def in_child(work):
    """Returns whether `work` gave True in a forked process."""
    if not (child := os.fork()):
        try:
            os._exit(0 if work() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def test_runs_and_workers_that_have_ended_keep_nothing_open(app, numbers):
    app.run(numbers.given(1))
    before = open_files()
    for _ in range(15):
        app.run(numbers.given(1))
        with app.worker():
            pass
    assert open_files() <= before + FILES_EACH


def test_threads_and_tasks_share_the_pool(app, numbers):
    async def wait(job):
        return await job.wait_async(60)

    async def wait_for_all(jobs):
        return await asyncio.gather(*map(wait, jobs))

    with app.worker():
        before = open_files()
        jobs = at_once(120, lambda n: app.schedule(numbers.given(n)))
        assert at_once(120, lambda n: len(jobs[n].wait(60))) == list(range(120))
        assert asyncio.run(wait_for_all(jobs))[3] == [0, 1, 2]
        assert open_files() <= before + (POOL + 2) * FILES_EACH


def test_many_threads_can_run_at_once_even_from_calls(app, numbers):
    @app.call
    def outer(count: int) -> int:
        return len(app.run(numbers.given(count)))

    assert at_once(60, lambda n: app.run(outer.given(n))) == list(range(60))  # PostgreSQL takes 100 connections


def test_a_run_that_waits_gives_way_to_others(app, numbers, monkeypatch):
    monkeypatch.setattr(followers, "AT_ONCE", 1)
    monkeypatch.setattr(followers, "TURN", 0)
    began = threading.Event()

    @app.transaction
    def slow(run: Run) -> None:
        run.schedule(numbers.given(1), after="30m", key="later")
        began.set()

    @app.transaction
    def end_slow(run: Run) -> None:
        run.cancel(key="later")

    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(app.run, slow.given())
        assert began.wait(30)
        app.run(end_slow.given())
        waiting.result(30)


def test_one_thread_can_hold_more_than_the_pool(app, numbers):
    job = app.schedule(numbers.given(1))
    listings = [app.engine.runs() for _ in range(POOL + 2)]
    assert {next(listing).job for listing in listings} == {job.id}
    assert app.run(numbers.given(2)) == [0, 1]


def test_a_stored_list_can_be_read_in_any_thread_after_its_connection_has_gone(app, numbers):
    job = app.schedule(numbers.given(5000))
    app.engine.follower(job.id).run()
    stored = job.report().result
    app.engine.database.pool.close_idle()
    assert at_once(20, lambda n: sum(stored)) == [sum(range(5000))] * 20


@pytest.mark.parametrize("database", ["postgres"])
def test_connections_that_the_server_dropped_are_replaced(app, numbers, url):
    job = app.schedule(numbers.given(5000))
    app.engine.follower(job.id).run()
    stored = job.report().result
    with psycopg.connect(url, autocommit=True) as admin:
        for use in (lambda: stored[4999], lambda: job.state, lambda: app.run(numbers.given(1))):
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
            assert use()


def test_a_forked_process_opens_its_own_connections(app, numbers):
    @app.call
    async def echo(n: int) -> int:
        return n

    assert app.run(echo.given(1)) == 1
    assert in_child(lambda: app.run(echo.given(2)) == 2 and not app.close())
    assert app.run(echo.given(3)) == 3
    assert len(app.engine.jobs()) == 3


def test_a_fork_beside_an_open_connection_leaves_it_to_the_parent(app, numbers, database):
    def use():
        if database == "postgres":
            return app.run(numbers.given(2)) == [0, 1]
        with pytest.raises(TreadleError, match="Fork before the worker starts"):
            app.schedule(numbers.given(2))
        return True

    jobs = [app.schedule(numbers.given(n)).id for n in range(2)]
    listing = app.engine.runs()
    assert next(listing).job == jobs[0]
    assert in_child(use)
    assert [run.job for run in listing] == jobs[1:]
