"""`connection=` takes psycopg's own connections."""

import asyncio

import psycopg
import pytest
from psycopg.rows import dict_row

from treadle import Run, TreadleError, each

pytestmark = pytest.mark.parametrize("database", ["postgres"])

AFTER_A_COMMIT = ["cancelled", "active", "active", "active", "active"]


@pytest.fixture
def double(app):
    @app.transaction
    def double(run: Run, n: int) -> int:
        return 2 * n

    return double


def states(app):
    return [job.state for job in app.engine.jobs()]


@pytest.mark.parametrize("options", [{}, {"row_factory": dict_row, "cursor_factory": psycopg.ClientCursor}], ids=len)
def test_starts_and_a_cancel_share_the_fate_of_the_transaction(app, double, url, options):
    old = app.schedule(double.given(0), after="1h")
    with psycopg.connect(url, **options) as connection:
        for end, after in (connection.rollback, ["active"]), (connection.commit, AFTER_A_COMMIT):
            job = app.schedule(double.given(1), connection=connection)
            app.schedule(double.given(1), key="100%?", connection=connection)
            app.schedule(double.given(each(range(500))), connection=connection)
            app.schedule_many([double.given(1)], connection=connection)
            old.cancel(connection=connection)
            assert states(app) == ["active"]
            end()
            assert states(app) == after
    with app.worker():
        assert job.wait(120) == 2


def test_an_async_connection_does_the_same(app, double, url):
    old = app.schedule(double.given(0), after="1h")

    async def main():
        async with await psycopg.AsyncConnection.connect(url) as connection:
            for end, after in (connection.rollback, ["active"]), (connection.commit, AFTER_A_COMMIT):
                await app.schedule_async(double.given(1), connection=connection)
                await app.schedule_async(double.given(1), key="k", connection=connection)
                await app.schedule_many_async([double.given(1)] * 2, connection=connection)
                await old.cancel_async(connection=connection)
                with pytest.raises(TreadleError, match="your own open transaction"):
                    await old.cancel_async()
                await end()
                assert states(app) == after
            with pytest.raises(TreadleError, match="await `schedule_async`"):
                app.schedule(double.given(1), connection=connection)

    asyncio.run(main())


def test_a_connection_with_no_transaction_to_join_is_refused(app, double, url):
    with psycopg.connect(url, autocommit=True) as connection:
        with pytest.raises(TreadleError, match="autocommit"):
            app.schedule(double.given(1), connection=connection)
        with connection.transaction():
            with connection.pipeline(), pytest.raises(TreadleError, match="pipeline"):
                app.schedule(double.given(1), connection=connection)
            app.schedule(double.given(1), connection=connection)
    with pytest.raises(TreadleError, match="closed"):
        app.schedule(double.given(1), connection=connection)
    assert states(app) == ["active"]


def test_another_database_is_refused(app, double, postgres_url):
    with psycopg.connect(postgres_url) as connection, pytest.raises(TreadleError, match="another database"):
        app.schedule(double.given(1), connection=connection)
