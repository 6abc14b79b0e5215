"""Treadle inside an application that has tables, requests and an event loop of its own."""

import asyncio
from contextlib import suppress

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from support.starts import with_driver

from treadle import Fail, JobError, Run, Thing, TreadleError, each, include_name
from treadle.engine.worker.worker import Worker
from treadle.python.runtime import hosting


class Base(DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "user"
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)


@pytest.fixture
def app(new_app, url):
    return new_app(database_url=url)


@pytest.fixture
def engine(url):
    engine = sa.create_engine(with_driver(url, "postgresql+psycopg", "sqlite"))
    Base.metadata.create_all(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def double(app):
    @app.transaction
    def double(run: Run, id: int) -> int:
        run.connection.execute(sa.insert(User).values(id=id * 2))
        if id == 13:
            raise Fail("Unlucky.")
        return id * 2

    return double


def ids(engine):
    with engine.connect() as connection:
        return sorted(connection.scalars(sa.select(User.id)))


def test_writes_to_own_tables_commit_with_their_run(app, engine, double):
    with pytest.raises(JobError, match="Unlucky"):
        app.run(double.given(each([1, 13, 2])))
    assert ids(engine) == [2, 4]


def test_a_session_on_the_runs_connection_cannot_commit_ahead_of_it(app, engine):
    @app.transaction
    def work(run: Run, id: int) -> None:
        with Session(run.connection) as session, session.begin():
            session.add(User(id=id))
        assert id != 2

    with pytest.raises(JobError):
        app.run(work.given(each([1, 2, 3])))
    assert ids(engine) == [1, 3]


@pytest.mark.parametrize("kind", ["connection", "session"])
def test_a_job_exists_only_if_the_callers_transaction_commits(app, engine, double, kind):
    for id in (1, 3):
        with engine.connect() if kind == "connection" else Session(engine) as connection:
            connection.execute(sa.insert(User).values(id=id))
            job = app.schedule(double.given(id), connection=connection)
            connection.commit() if id == 3 else connection.rollback()
    with app.worker():
        assert job.wait(60) == 6
    assert (ids(engine), len(app.engine.jobs())) == ([3, 6], 1)


@pytest.mark.parametrize("kind", ["connection", "session"])
def test_the_same_from_async_code(app, engine, url, double, kind):
    async def main():
        theirs = create_async_engine(with_driver(url, "postgresql+asyncpg", "sqlite+aiosqlite"))
        async with app.worker():
            for id in (1, 3):
                async with theirs.connect() if kind == "connection" else AsyncSession(theirs) as connection:
                    with pytest.raises(TreadleError, match="schedule_async"):
                        app.schedule(double.given(id), connection=connection)
                    await connection.execute(sa.insert(User).values(id=id))
                    job = await app.schedule_async(double.given(id), connection=connection)
                    await (connection.commit() if id == 3 else connection.rollback())
            await theirs.dispose()
            return await job.wait_async(60)

    assert asyncio.run(main()) == 6
    assert (ids(engine), len(app.engine.jobs())) == ([3, 6], 1)


def test_one_line_keeps_treadles_tables_out_of_alembic(app, engine, double):
    app.run(double.given(1))
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) != []
        context = MigrationContext.configure(connection, opts={"include_name": include_name})
        assert compare_metadata(context, Base.metadata) == []


def test_async_calls_run_on_the_hosts_loop_and_end_before_it_stops(app):
    began, go_on = asyncio.Event(), asyncio.Event()

    @app.call
    async def work() -> str:
        began.set()
        await go_on.wait()
        return "whole"

    async def main():
        async with app.worker():
            job = await app.schedule_async(work.given())
            await began.wait()
            asyncio.get_running_loop().call_later(0.05, go_on.set)
        return await job.report_async()

    report = asyncio.run(main())
    assert report.runs["running"] == report.runs["held"] == 0
    with app.worker():
        assert app.job(report.job).wait(60) == "whole"


def test_a_job_is_waited_for_paused_and_cancelled(app, double):
    job = app.schedule(double.given(1), after="1h")
    with pytest.raises(TimeoutError, match="Is a worker running"):
        job.wait(0.01)
    job.pause()
    assert app.job(job.run).state == "paused"
    job.resume()
    assert job.state == "active"
    asyncio.run(job.cancel_async())
    with pytest.raises(JobError, match="is cancelled"):
        job.wait()


def test_a_hosted_worker_outlives_a_fault(app, engine, double, monkeypatch, caplog):
    step, faults = Worker.step, [OSError("disk")]

    def faulty(worker):
        if faults:
            raise faults.pop()
        step(worker)

    monkeypatch.setattr(Worker, "step", faulty)
    monkeypatch.setattr(hosting, "RESTART_AFTER", 0.01)
    with app.worker():
        assert app.schedule(double.given(1)).wait(60) == 2
    assert "starts again" in caplog.text


def test_a_statement_may_fail_inside_a_savepoint_and_takes_a_list_argument(app, engine):
    @app.transaction
    def work(run: Run, wanted: list[int]) -> list[int]:
        for id in (1, 1, 2):
            with suppress(sa.exc.IntegrityError), run.connection.begin_nested():
                run.connection.execute(sa.insert(User).values(id=id))
        return run.connection.scalars(sa.select(User.id).where(User.id.in_(wanted))).all()

    assert (app.run(work.given(range(2, 50))), ids(engine)) == ([2], [1, 2])


@pytest.mark.parametrize(
    ("end", "message"),
    [(sa.Connection.rollback, "was rolled back"), (lambda connection: connection.execute(sa.text("COMMIT")), "commit")],
    ids=["rollback", "COMMIT"],
)
def test_ending_the_runs_transaction_fails_the_run(app, engine, end, message):
    @app.transaction
    def work(run: Run) -> None:
        run.connection.execute(sa.insert(User).values(id=1))
        end(run.connection)

    with pytest.raises(JobError, match=message):
        app.run(work.given())
    assert ids(engine) == []


def test_a_savepoint_cannot_take_the_runs_writes_with_it(app, engine):
    @app.type
    class Note(Thing):
        text: str

    @app.transaction
    def work(run: Run) -> None:
        connection = run.connection
        run.create(Note)
        with suppress(Exception), connection.begin_nested():
            connection.execute(sa.insert(User), [{"id": run.count(Note)}] * 2)

    with pytest.raises(JobError, match="Only your own statements"):
        app.run(work.given())


@pytest.mark.parametrize("database", ["postgres"])  # SQLite goes on after a failed statement
def test_a_failed_statement_that_is_swallowed_fails_only_its_run(app, engine):
    @app.type
    class Note(Thing):
        text: str

    @app.transaction
    def work(run: Run, id: int) -> None:
        with suppress(sa.exc.IntegrityError):
            run.connection.execute(sa.insert(User).values(id=id))
        run.create(Note, text=str(run.count(Note)))

    with pytest.raises(JobError, match="begin_nested"):
        app.run(work.given(each([1, 1, 2])))
    assert (ids(engine), app.count(Note)) == ([1, 2], 2)
