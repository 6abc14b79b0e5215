"""What waits for an application's open transaction with a start or a cancel in it, and what goes on."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine
from support.proxy import Proxy

from treadle import App, Retry, Run, Thing, TreadleError, each
from treadle.engine.worker import worker
from treadle.store.queries.tallies import DAY

PATIENCE = 30
on_postgres = pytest.mark.parametrize("database", ["postgres"])
on_sqlite = pytest.mark.parametrize("database", ["sqlite"])


class Functions:
    def __init__(self, app):
        self.calling, self.may_return = threading.Event(), threading.Event()

        @app.type
        class User(Thing):
            email: str

        @app.transaction
        def note(run: Run, n: int, more: list[int] | None = None) -> int:
            return n

        @app.transaction(once_per="n")
        def once(run: Run, n: int) -> int:
            return n

        @app.transaction
        def remind(run: Run, key: str) -> None:
            run.schedule(note.given(0), after="1h", key=key)

        @app.transaction
        def start_once(run: Run, n: int) -> None:
            run.schedule(once.given(n))

        @app.transaction
        def sign_up(run: Run, email: str) -> None:
            run.create(User, email=email)

        @app.call
        def slow() -> None:
            self.calling.set()
            assert self.may_return.wait(PATIENCE)

        @app.call(concurrency=1)
        def limited(waits: bool) -> None:
            if waits:
                self.calling.set()
                assert self.may_return.wait(PATIENCE)

        self.note, self.once, self.remind, self.start_once, self.sign_up = note, once, remind, start_once, sign_up
        self.slow, self.limited = slow, limited


@pytest.fixture
def app(new_app, url):
    return new_app(database_url=url)


@pytest.fixture
def f(app):
    return Functions(app)


@pytest.fixture
def theirs(url):
    """The application's engine. On PostgreSQL, a statement fails where it would hang."""
    if url.startswith("sqlite"):
        engine = sa.create_engine(url)
    else:
        address = sa.make_url(url).set(drivername="postgresql+psycopg")
        engine = sa.create_engine(address, connect_args={"options": f"-c lock_timeout={PATIENCE}s"})
    yield engine
    engine.dispose()


@pytest.fixture
def threads():
    with ThreadPoolExecutor(12) as pool:
        yield pool


def async_engine(url):
    driver = "sqlite+aiosqlite" if url.startswith("sqlite") else "postgresql+asyncpg"
    return create_async_engine(sa.make_url(url).set(drivername=driver), poolclass=sa.NullPool)


def wait_until(is_so):
    until = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < until
        time.sleep(0.005)


def is_any(postgres, url, test):
    return postgres.execute(f"SELECT 1 FROM pg_stat_activity WHERE datname = '{url.rpartition('/')[2]}' AND {test}")


def waiting_runs(app):
    return len(list(app.engine.runs(state="waiting")))


def start_every_kind(app, f, connection, n):
    given = f.note.given(n)
    return [
        app.schedule(given, key=f"key {n}", connection=connection),
        app.schedule(f.once.given(n), connection=connection),
        app.schedule(given, user="ann@example.com", connection=connection),
        app.schedule(given, then=given, connection=connection),
        app.schedule(f.once.given(each(range(1000 * n, 1000 * n + 200))), connection=connection),
        app.schedule(f.note.given(n, list(range(3000))), connection=connection),
        *app.schedule_many([given, f.once.given(-n)], connection=connection),
    ]


@on_postgres
def test_starts_workers_and_commands_go_on_beside_starts_of_every_kind(app, f, theirs):
    app.run(f.sign_up.given("ann@example.com"))
    old = app.schedule(f.note.given(0), after="1h", key="old")
    with theirs.begin() as first, theirs.begin() as second:
        jobs = start_every_kind(app, f, first, 1) + start_every_kind(app, f, second, 2)
        with app.worker():
            for job in start_every_kind(app, f, None, 3):
                job.wait(PATIENCE)
        app.run(f.sign_up.given("bob@example.com"))
        old.pause(), old.resume(), old.retry(), app.engine.upgrade([old.id]), old.cancel(descendants=True)
        app.engine.auth.create_token("ci"), app.engine.auth.revoke_token("ci"), app.engine.auth.sign_in_link(None)
        app.engine.auth.claim_site("")
    with app.worker():
        for job in jobs:
            job.wait(PATIENCE)
    assert old.state == "cancelled"


@on_postgres
def test_workflows_that_are_scheduled_in_opposite_order_do_not_deadlock(app, f, theirs):
    with theirs.begin() as first, theirs.begin() as second:  # which are also the first to use the app
        app.schedule(f.note.given(1), key="a", connection=first)
        app.schedule(f.once.given(1), connection=second)
        app.schedule(f.once.given(2), connection=first)
        app.schedule(f.note.given(2), key="b", connection=second)
    assert waiting_runs(app) == 4


@on_postgres
def test_eight_async_requests_are_open_together(app, f, url):
    async def main():
        engine, started, all_started = async_engine(url), [], asyncio.Event()

        async def request(n):
            async with engine.begin() as connection:
                started.append(await app.schedule_async(f.once.given(n), key=f"key {n}", connection=connection))
                if len(started) == 8:
                    all_started.set()
                await all_started.wait()

        await asyncio.wait_for(asyncio.gather(*map(request, range(8))), PATIENCE)

    asyncio.run(main())
    assert waiting_runs(app) == 8


@on_postgres
@pytest.mark.parametrize("end", ["commit", "rollback"])
@pytest.mark.parametrize("through", [False, True])
def test_a_start_waits_for_the_same_key_or_value(app, f, theirs, threads, postgres, url, end, through):
    def schedule(given, **options):
        with theirs.begin() as connection:
            return app.schedule(given, connection=connection if through else None, **options)

    with theirs.connect() as connection:
        app.schedule(f.note.given(1), key="k", connection=connection)
        first = app.schedule(f.once.given(1), connection=connection)
        keyed, repeat = threads.submit(schedule, f.note.given(2), key="k"), threads.submit(schedule, f.once.given(1))
        wait_until(lambda: is_any(postgres, url, "wait_event = 'transactionid'"))
        assert not keyed.done() and not repeat.done()
        getattr(connection, end)()
    assert (repeat.result().id == first.id, keyed.result().state) == (end == "commit", "active")
    assert waiting_runs(app) == 2


@on_postgres
def test_starts_that_wait_for_a_key_do_not_use_up_the_connections(app, f, theirs, threads, postgres, url):
    with theirs.begin() as connection:
        app.schedule(f.note.given(0), key="k", connection=connection)
        waiting = [threads.submit(app.schedule, f.note.given(n), key="k") for n in range(8)]
        wait_until(lambda: is_any(postgres, url, "wait_event = 'transactionid'"))
        threads.submit(app.schedule, f.note.given(9), key="other").result(PATIENCE)
    assert all(each.result() for each in waiting)
    assert waiting_runs(app) == 2


@on_postgres
def test_a_worker_that_needs_a_taken_key_or_value_does_other_work(app, f, theirs):
    with app.worker(), theirs.connect() as connection:
        replaced = app.schedule(f.note.given(1), after="1h", key="k", connection=connection)
        app.schedule(f.once.given(1), connection=connection)
        blocked = [app.schedule(f.remind.given("k")), app.schedule(f.start_once.given(1))]
        assert [app.schedule(f.once.given(n)).wait(PATIENCE) for n in (2, 3)] == [2, 3]
        assert [(job.state, job.report().runs["done"]) for job in blocked] == [("active", 0)] * 2
        connection.commit()
        blocked[1].wait(PATIENCE)
        wait_until(lambda: replaced.state == "cancelled")
    assert blocked[1].report().runs["done"] == 1


@on_postgres
def test_a_deploy_that_waits_for_a_transaction_keeps_nobody_waiting(app, f, theirs, threads, postgres, url):
    with app.worker(), theirs.connect() as connection:
        job = app.schedule(f.note.given(1), key="k", connection=connection)
        deploy = threads.submit(app.engine.database.deploy)
        wait_until(lambda: is_any(postgres, url, "query ~ 'pg_locks'"))
        for n in range(3):
            assert app.schedule(f.once.given(n)).wait(PATIENCE) == n
            assert not is_any(postgres, url, "wait_event = 'advisory'")
        assert not deploy.done()
        connection.commit()
        deploy.result(PATIENCE)
        assert job.wait(PATIENCE) == 1


@on_postgres
@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("kind", ["key", "once_per", "cancel"])
def test_a_snapshot_that_has_missed_a_change_fails_and_can_be_tried_again(app, f, theirs, level, kind):
    old = app.schedule(f.note.given(0), after="1h", key="old")

    def act(connection):
        if kind == "cancel":
            return old.cancel(connection=connection) if connection else old.pause()
        given, key = (f.note.given(1), "k") if kind == "key" else (f.once.given(1), None)
        return app.schedule(given, key=key, after="1h", connection=connection)

    with theirs.connect().execution_options(isolation_level=level) as connection:
        app.schedule(f.note.given(2), key="other", connection=connection)
        act(None)
        with app.worker():  # which sweeps
            app.schedule(f.note.given(3)).wait(PATIENCE)
        with pytest.raises(TreadleError, match="could not serialize"):
            act(connection)
        connection.rollback()
        act(connection)
        connection.commit()
    assert waiting_runs(app) == (0 if kind == "cancel" else 2)


@on_postgres
def test_a_worker_folds_the_tallies_and_deletes_the_rows_of_locks(app, f, theirs, monkeypatch):
    def stored():
        with app.engine.database.read() as unit:
            rows = "SELECT (SELECT count(*) FROM treadle_lock), count(*) FROM treadle_tally WHERE writer < 0"
            return unit.tx.journal.one(rows), round(sum(each.workload for each in unit.tx.tallies.since(DAY, 0)), 6)

    for n in range(3):
        with theirs.begin() as connection:
            app.schedule(f.note.given(n), after="1h", key=f"key {n}", connection=connection)
    rows, workload = stored()
    assert rows == (3, 6) and workload > 0
    monkeypatch.setattr(worker, "SWEEP_EVERY", 0)
    with app.worker():
        wait_until(lambda: stored() == ((0, 0), workload))


@pytest.mark.parametrize("key", [None, "k"])
def test_a_cancel_takes_effect_only_if_the_transaction_commits(app, f, theirs, key):
    job = app.schedule(f.note.given(1), after="1h", key=key)
    with theirs.connect() as connection:
        job.cancel(connection=connection)
        assert job.state == "active"
        connection.rollback()
        assert job.state == "active"
        job.cancel(connection=connection)
        own = app.schedule(f.note.given(2), key=key, connection=connection)
        own.cancel(connection=connection, descendants=True)
        connection.commit()
    assert (job.state, own.state) == ("cancelled", "cancelled")


def test_a_cancel_from_async_code(app, f, url):
    jobs = [app.schedule(f.note.given(n), after="1h") for n in range(2)]

    async def main():
        async with async_engine(url).connect() as connection:
            for job, end in zip(jobs, (connection.rollback, connection.commit), strict=True):
                await job.cancel_async(connection=connection, descendants=True)
                await end()

    asyncio.run(main())
    assert [job.state for job in jobs] == ["active", "cancelled"]


@on_postgres
@pytest.mark.parametrize("end", ["commit", "rollback"])
@pytest.mark.parametrize("limited", [False, True])
def test_a_worker_goes_on_while_the_job_of_its_call_is_being_cancelled(app, f, theirs, end, limited):
    with app.worker(), theirs.connect() as connection:
        job = app.schedule(f.limited.given(True) if limited else f.slow.given())
        assert f.calling.wait(PATIENCE)
        job.cancel(connection=connection)
        f.may_return.set()
        behind = app.schedule(f.limited.given(False))
        for _ in range(3):
            app.schedule(f.slow.given()).wait(PATIENCE)
        assert job.state == "active"
        getattr(connection, end)()
        behind.wait(PATIENCE)
        wait_until(lambda: job.state != "active")
    assert job.state == ("cancelled" if end == "commit" else "done")


@on_postgres
def test_a_cancel_frees_the_place_of_a_run_that_waits(app, theirs):
    @app.call(concurrency=1, retry={"backoff": "1h"})
    def call(n: int) -> int:
        if not n:
            raise Retry
        return n

    with app.worker(), theirs.connect() as connection:
        first = app.schedule(call.given(0))
        wait_until(lambda: (due := first.report().next_due) and due.timestamp() > time.time() + 60)
        second = app.schedule(call.given(1))
        first.cancel(connection=connection)
        connection.commit()
        assert second.wait(PATIENCE) == 1


@on_postgres
def test_a_cancel_waits_for_a_start_that_its_jobs_call_is_making(app, f, theirs, threads, postgres, url):
    started = []

    @app.call
    def outer() -> None:
        with theirs.begin() as connection:
            started.append(app.schedule(f.note.given(1), after="1h", connection=connection))
            f.calling.set()
            assert f.may_return.wait(PATIENCE)

    with app.worker():
        job = app.schedule(outer.given())
        assert f.calling.wait(PATIENCE)
        assert app.schedule(f.once.given(1)).wait(PATIENCE) == 1
        cancel = threads.submit(job.cancel, descendants=True)
        wait_until(lambda: is_any(postgres, url, "wait_event = 'advisory'"))
        f.may_return.set()
        cancel.result(PATIENCE)
    assert started[0].state == "cancelled"


@pytest.mark.parametrize("through", [False, True])
def test_a_cancel_catches_descendants_that_keep_detaching_more(new_app, url, theirs, through):
    app = new_app(database_url=url, settings={"max_depth": 1_000_000})

    @app.transaction
    def hop(run: Run, n: int) -> None:
        run.schedule(hop.given(n + 1), detach=True)

    @app.transaction
    def fork(run: Run) -> None:
        for _ in range(3):
            run.schedule(hop.given(0), detach=True)

    with app.worker(), app.worker():
        job = app.schedule(fork.given())
        wait_until(lambda: len(list(app.engine.runs(state="done"))) > 30)
        with theirs.begin() as connection:
            job.cancel(descendants=True, connection=connection if through else None)
        runs = [run.state for run in app.engine.runs()]
    assert (runs.count("cancelled"), set(runs)) == (3, {"done", "cancelled"})


@on_sqlite
def test_a_write_beside_ones_own_open_transaction_says_so(app, f, theirs, threads):
    old = app.schedule(f.note.given(0), after="1h")
    for key in None, "k":
        with theirs.begin() as connection:
            app.schedule(f.note.given(1), key=key, connection=connection)
            for write in old.cancel, lambda: app.schedule(f.note.given(2)):
                with pytest.raises(TreadleError, match=r"your own open transaction.*Pass it"):
                    write()
            other = threads.submit(old.pause)  # another thread may well wait
        other.result(PATIENCE)
    old.cancel()
    assert old.state == "cancelled"


@on_postgres
def test_a_write_that_needs_a_lock_of_ones_own_open_transaction_says_so(app, f, theirs):
    old = app.schedule(f.note.given(0), after="1h", key="k")
    with theirs.begin() as connection:
        app.schedule(f.note.given(1), key="k", connection=connection)
        for write in old.cancel, lambda: app.schedule(f.note.given(2), key="k"), app.engine.database.deploy:
            with pytest.raises(TreadleError, match="your own open transaction"):
                write()
    assert old.state == "cancelled"


def test_a_task_is_told_the_same_and_other_tasks_wait(app, f, url):
    old = app.schedule(f.note.given(0), after="1h", key="k")

    async def main():
        async with async_engine(url).begin() as connection:
            await app.schedule_async(f.note.given(1), key="k", connection=connection)
            with pytest.raises(TreadleError, match="your own open transaction"):
                await old.cancel_async()
            other = asyncio.create_task(app.schedule_async(f.note.given(2), key="k"))
            await asyncio.sleep(0)
        return await other

    assert asyncio.run(main()).state == "active"
    assert waiting_runs(app) == 1


@on_postgres
def test_other_starts_send_few_statements(app, f, theirs):
    sent = []
    with theirs.begin() as connection:
        app.schedule(f.note.given(1), key="first", connection=connection)
        sa.event.listen(connection, "before_cursor_execute", lambda _, cursor, sql, *rest: sent.append(sql))
        app.schedule(f.note.given(2), key="second", connection=connection)
        assert len(sent) <= 15
        sent.clear()
        app.schedule_many(map(f.note.given, range(500)), connection=connection)
        app.schedule(f.once.given(each(range(500))), connection=connection)
    assert len(sent) < 40


@on_postgres
@pytest.mark.parametrize("kind", ["new keys", "used keys", "values", "list of values"])
@pytest.mark.parametrize("separate", [False, True])
def test_keys_and_values_cost_about_a_round_trip_each(tmp_path, url, kind, separate, monkeypatch):
    monkeypatch.setattr("treadle.engine.worker.batch.SECONDS", 1000)  # so that a slow machine makes no more batches
    count = 200
    with Proxy(url) as proxy, App(tmp_path, database_url=proxy.url, environ={}) as app:
        f, keys = Functions(app), [f"key {n}" for n in range(count)]
        for key in keys if kind == "used keys" else keys[:1]:
            app.schedule(f.note.given(0), after="1h", key=key)
        function, items = (f.remind, keys) if "keys" in kind else (f.start_once, range(count))
        working = app.engine.worker()
        working.retention, before = None, proxy.round_trips
        if kind == "list of values":
            app.schedule(f.once.given(each(items)))
        elif separate:
            app.schedule_many(map(function.given, items))
        else:
            app.schedule(function.given(each(items)))
        working.run(until=lambda: working.is_idle)
        assert proxy.round_trips - before <= (0 if kind == "list of values" else count) + 70
        assert len(list(app.engine.runs(state="done"))) == count * (2 if kind == "values" else 1)
