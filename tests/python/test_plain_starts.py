"""A start without `key`, `once_per`, `user`, `then` or a list is one statement, and nothing waits for it."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine
from support.proxy import Proxy
from support.starts import count_starts, with_driver

from treadle import App, Run, TreadleError, each
from treadle.app import starting
from treadle.app.backups import back_up, restore
from treadle.engine.lifecycle.request import StartRequest

on_postgres = pytest.mark.parametrize("database", ["postgres"])


def declare(app):
    @app.transaction
    def double(run: Run, n: int, tags: list[str] | None = None) -> int:
        return 2 * n

    return double


@pytest.fixture
def app(new_app, url):
    return new_app(database_url=url)


@pytest.fixture
def double(app):
    double = declare(app)
    app.engine.load()
    return double


@pytest.fixture
def theirs(url):
    yield (engine := sa.create_engine(with_driver(url, "postgresql+psycopg", "sqlite")))
    engine.dispose()


def test_the_short_form_gives_the_job_and_the_run_that_enqueue_would(start):
    h = start("""
        workflows:
          count:
            parameters: {total: number, current: {type: number, default: 1}, names: list of text}
            budget: 50
            steps:
              - schedule: count
                with: {total: "${total}", current: "${current + 1}", names: "${names}"}
                only_when: current < total
    """)
    for options in {}, {"after": timedelta(hours=1)}, {"at": h.now + timedelta(1)}, {"at": h.now - timedelta(1)}:
        request = StartRequest("count", {"total": 4.0, "names": None}, **options)
        h.app.start(request, None)
        with h.app.database.write(load=False) as unit:
            unit.tx.expand_starts()
            job, run, _ = starting.start(unit, request)
            unit.flush()
            jobs = [replace(unit.tx.jobs.find(job - n), id=0, root=0, first_run=0) for n in (0, 1)]
            runs = [replace(unit.tx.queue.find(run - n), id=0, root=0, job=0) for n in (0, 1)]
        assert repr(jobs[0]) == repr(jobs[1])
        assert repr(runs[0]) == repr(runs[1])
        assert (jobs[0].total, jobs[0].budget) == (4, 50)


@on_postgres
def test_a_start_is_one_round_trip(tmp_path, url):
    with Proxy(url) as proxy, App(tmp_path, database_url=proxy.url, environ={}) as app:
        double = declare(app)
        app.schedule(double.given(0))
        before = proxy.round_trips
        for n in range(20):
            app.schedule(double.given(n, ["a"]), after="1h" if n % 2 else None)
        assert proxy.round_trips - before == 20


def test_a_start_through_a_connection_is_one_statement(app, double, theirs):
    sent = []
    with theirs.begin() as connection:
        app.schedule(double.given(1), connection=connection)
        sa.event.listen(connection, "before_cursor_execute", lambda _, cursor, sql, *rest: sent.append(sql))
        job = app.schedule(double.given(2), connection=connection)
    assert len(sent) == 1
    assert (job.state, count_starts(app.engine)) == ("active", 2)


@on_postgres
def test_nothing_waits_for_an_open_transaction_with_a_start(new_app, url, double, theirs, app):
    old = app.schedule(double.given(0), after="1h")
    fresh = new_app(database_url=url)  # as a web process is at its first request
    with theirs.begin() as first, theirs.begin() as second:
        jobs = [fresh.schedule(declare(fresh).given(1), connection=first)]
        jobs.append(app.schedule(double.given(2), connection=second))
        old.cancel()
        app.engine.database.deploy()
        assert app.run(double.given(3)) == 6
    with app.worker():
        assert [job.wait(60) for job in jobs] == [2, 4]
    assert old.state == "cancelled"


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_start_is_seen_while_another_has_the_write_lock(app, double, theirs):
    job = app.schedule(double.given(1))
    with theirs.begin() as connection:
        app.schedule(double.given(2), connection=connection)
        assert (job.state, [each.job for each in app.engine.jobs()]) == ("active", [job.id])


def test_starts_of_both_forms_from_many_threads_get_ids_of_their_own(app, double):
    def schedule(n):
        return app.schedule(double.given(n), key=f"key {n}" if n % 5 == 0 else None)

    with app.worker(), ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(schedule, range(200)))
        assert [job.wait(60) for job in jobs] == [2 * n for n in range(200)]
    assert len({job.id for job in jobs}) == len({job.run for job in jobs}) == len(list(app.engine.runs())) == 200


def test_jobs_go_in_the_order_of_their_starts_whatever_their_form(app, sandbox):
    order = []

    @app.transaction
    def note(run: Run, n: int) -> None:
        order.append(n)

    box = sandbox()
    for n in range(150):
        app.schedule(note.given(n), key=f"key {n}" if n % 7 == 0 else None)
    box.work()
    assert order == list(range(150))


def test_a_start_can_be_cancelled_by_its_job_or_its_run_or_from_a_step(app):
    double = declare(app)

    @app.transaction
    def stop(run: Run, name: str) -> None:
        run.cancel(name)

    jobs = [app.schedule(double.given(n), after="1h") for n in range(3)]
    app.run(stop.given(jobs[0].run))
    jobs[1].cancel()
    app.engine.cancel([jobs[2].run])
    assert [job.state for job in jobs] == ["cancelled"] * 3


def test_a_backup_has_the_starts(app, double, tmp_path):
    job = app.schedule(double.given(4))
    back_up(app.engine.database, file := io.BytesIO())
    file.seek(0)
    restore(app.engine.database, file, "backup", replace=True, resume=True)
    later = app.schedule(double.given(5))
    with app.worker():
        assert (job.wait(60), later.wait(60)) == (8, 10)


def test_a_start_follows_a_deploy_by_another_process(app, double, new_app, url):
    app.schedule(double.given(1))
    newer = new_app(database_url=url)

    @newer.transaction
    def double(run: Run, n: int, tags: list[str] | None = None, times: int = 3) -> int:
        return times * n

    newer.engine.database.deploy()
    job = app.schedule(app.workflow("double").given(n=2))
    assert not newer.engine.run(job.run).outdated


def test_schedule_many_starts_a_job_for_each(app, double):
    at = datetime(2100, 1, 1, tzinfo=UTC)
    later = app.schedule_many([double.given(7)], at=at)
    jobs = app.schedule_many([*(double.given(n) for n in range(40)), double.given(each([1, 2]))])
    with app.worker():
        assert [job.wait(60) for job in jobs[:40]] == [2 * n for n in range(40)]
        jobs[-1].wait(60)
    assert (jobs[-1].progress, later[0].report().next_due, app.schedule_many([])) == ((2, 2), at, [])


def test_schedule_many_starts_all_or_none(app, double, theirs):
    with pytest.raises(TreadleError, match="Start 2 of `schedule_many`: Argument `n` of `double`"):
        app.schedule_many([double.given(1), double.given("two")])
    with theirs.connect() as connection:
        app.schedule_many([double.given(1), double.given(2)], connection=connection)
        connection.rollback()
    assert app.engine.jobs() == []


def test_schedule_many_from_async_code(app, double, url):
    async def main():
        engine = create_async_engine(with_driver(url, "postgresql+asyncpg", "sqlite+aiosqlite"))
        async with engine.begin() as connection:
            jobs = await app.schedule_many_async([double.given(1), double.given(2)], connection=connection)
        await engine.dispose()
        return jobs + await app.schedule_many_async([double.given(3)])

    jobs = asyncio.run(main())
    with app.worker():
        assert [job.wait(60) for job in jobs] == [2, 4, 6]
