"""Treadle behind PgBouncer, beside other clients of the same pool."""

import signal
from contextlib import ExitStack, closing

import psycopg
import pytest
import sqlalchemy
from concurrency import wrappers
from concurrency.hosting_functions import MESS, declare
from support.processes import SHORT_LEASE, Site, short_leases, wait_until
from support.proxy import Proxy
from support.web import PATIENCE

from treadle import App
from treadle.store import Disconnected, Store
from treadle.store.backends.postgres import connection

APP = """
types:
  Note: {n: number}
workflows:
  add:
    parameters: {n: number}
    steps:
      - {create: Note, set: {n: "${n}"}}
  charge:
    steps:
      - http: {method: POST, url: "${env API}"}
"""
SHORT = (short_leases,)
NOTES = "search for Note's n"
SESSION = """
    SELECT name || '=' || setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
    UNION SELECT 'channel' FROM pg_listening_channels()
    UNION SELECT 'lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    UNION SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
    UNION SELECT name FROM pg_prepared_statements
"""


@pytest.fixture
def pooled(tmp_path, postgres_url, open_pooler, web):
    """Returns a Site behind a pool, in a database that has no tables yet."""
    with ExitStack() as stack:

        def open_site(mode="transaction", size=3, database=""):
            url = open_pooler(postgres_url, mode, size, database).url
            return stack.enter_context(Site(tmp_path, APP, {"TREADLE_DATABASE_URL": url, "API": web.url}, declare))

        yield open_site


def url_of(site):
    return site.environ["TREADLE_DATABASE_URL"]


def on_each_backend(url, count, sql):
    """Returns the rows that other clients get, each from another backend, since each keeps its transaction open."""
    with ExitStack() as stack:
        clients = [stack.enter_context(psycopg.connect(url, prepare_threshold=None)) for _ in range(count)]
        return {row for client in clients for row in client.execute(sql)}


def result(site, workflow, **arguments):
    job = site.schedule(workflow, **arguments)
    assert site.ended(job).state == "done", list(site.app.runs())
    return site.python.job(job).result


@pytest.mark.parametrize("size", [1, 3])
def test_all_kinds_of_work_get_done_and_leave_nothing_on_the_backends(pooled, tmp_path, size):
    site = pooled(size=size)
    site.workers(2)
    assert site.ended(site.schedule("add", ("n", (1.0, 2.0)))).state == "done"
    assert result(site, "charge") is None
    result(site, "leave_a_mess", last="SELECT 1")
    assert site.ended(site.schedule("leave_a_mess", last="SELECT nonsense")).state == "failed"
    (tmp_path / "notes.csv").write_text("n\n" + "3\n" * 300)
    (tmp_path / "wrong.csv").write_text("n\n4\nfive\n")
    assert site.start("import", str(tmp_path / "notes.csv"), "--type", "Note").wait() == 0
    assert site.start("import", str(tmp_path / "wrong.csv"), "--type", "Note").wait() == 2
    assert site.start("backup", str(tmp_path / "backup")).wait() == 0

    assert sorted(site.eval(NOTES)) == [1, 2, *[3] * 300]
    assert on_each_backend(url_of(site), size, SESSION) == set()


def test_a_transaction_that_is_rolled_back_in_a_run_leaves_nothing_on_its_backend(pooled):
    site = pooled()
    on_each_backend(url_of(site), 3, "SELECT 1")
    with closing(Store(url_of(site))) as store, pytest.raises(KeyError), store.write() as tx:
        tx.sqlalchemy().exec_driver_sql(MESS)
        raise KeyError
    assert on_each_backend(url_of(site), 3, SESSION) == set()


def test_a_run_leaves_the_search_path_that_the_pooler_has_set(pooled, postgres, postgres_url):
    postgres.execute("CREATE SCHEMA shop", postgres_url)
    site = pooled(size=1, database="connect_query='SET search_path = shop'")
    site.workers(1)
    assert [result(site, "show", name="search_path") for _ in range(2)] == ["shop"] * 2
    assert on_each_backend(url_of(site), 1, SESSION) == {("search_path=shop",)}


def test_an_application_that_has_all_the_pools_connections_can_start_jobs_in_them(pooled):
    site = pooled(size=2)
    url = url_of(site).replace("postgresql:", "postgresql+psycopg:")
    engine = sqlalchemy.create_engine(url, connect_args={"prepare_threshold": None}, poolclass=sqlalchemy.NullPool)
    with App(site.folder, environ=site.environ) as app, engine.begin() as first, engine.begin() as second:
        given = declare(app, site.folder).given("jit")
        jobs = [app.schedule(given, connection=first)]  # which needs a free connection, this once
        second.exec_driver_sql("SELECT 1")
        jobs += [app.schedule(given, connection=second), app.schedule(given, connection=second, key="one")]
    site.workers(1)
    assert [site.ended(job.id).state for job in jobs] == ["done"] * 3


def test_a_pool_with_no_free_connection_is_named_as_the_cause(postgres_url, open_pooler, monkeypatch):
    url = open_pooler(postgres_url, "session", 1).url
    monkeypatch.setattr(connection, "FIRST_ANSWER", 0.1)
    with psycopg.connect(url) as other:
        other.execute("SELECT 1")
        with pytest.raises(Disconnected, match="the pool has a free connection"):
            Store(url)


def test_an_idle_connection_notices_a_commit(pooled):
    site = pooled()
    with closing(Store(url_of(site))) as store:
        seen = store.changes_by_others()
        site.schedule("add", n=1.0)
        wait_until(lambda: store.changes_by_others() != seen)


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_a_reconnect_ends_no_other_clients_backend(migrated_url, open_pooler, mode):
    url = open_pooler(migrated_url, mode, 2).url
    with Proxy(url) as proxy, closing(Store(proxy.url)) as store:
        with store.read() as tx:
            former = tx.journal.value("SELECT pg_backend_pid()")
        proxy.cut()

        def take_former_backend():
            other = psycopg.connect(url)
            if other.execute("SELECT pg_backend_pid()").fetchone() == (former,):
                return other
            return other.close()

        with wait_until(take_former_backend) as other:
            with store.write():
                pass
            assert other.execute("SELECT pg_backend_pid()").fetchone() == (former,)


def test_a_live_worker_keeps_its_call_and_a_killed_one_loses_it_by_the_lease(pooled, web):
    site = pooled()
    web.block()
    [caller] = site.workers(1)
    job = site.schedule("charge")
    web.wait_for(1)
    with site.app.database.read() as unit:
        assert [(each.dead, each.frozen, each.missing) for each in unit.tx.workers.all()] == [(False, False, False)]
    caller.kill()
    [other] = site.workers(1, wrappers=[SHORT])
    assert site.ended(job, PATIENCE + SHORT_LEASE).state == "held"
    wait_until(lambda: "died" in other.stderr)
    assert len(web.requests) == 1


def test_a_frozen_worker_loses_its_transaction(pooled):
    site, stop = pooled(), wrappers.Stop()
    job = site.schedule("add", n=1.0)
    frozen = site.start("work", wrappers=[SHORT, (wrappers.stop_after_a_run, stop)])
    stop.wait()
    frozen.freeze()
    site.workers(1, wrappers=[SHORT])
    assert site.ended(job).state == "done"
    stop.release()
    frozen.signal(signal.SIGCONT)
    wait_until(lambda: "The database is back" in frozen.stderr)
    assert site.eval(NOTES) == [1]


def test_a_commit_that_arrives_after_its_worker_has_reconnected_strands_no_run(pooled, web):
    site = pooled()
    with Proxy(url_of(site)) as proxy:
        worker = site.start("work", wrappers=[(wrappers.say_at_work,)], TREADLE_DATABASE_URL=proxy.url)
        wait_until(lambda: wrappers.AT_WORK in worker.stderr)
        proxy.delay_commit()
        job = site.schedule("charge")
        wait_until(lambda: "The database is back" in worker.stderr)
        proxy.deliver_commit()
        assert (site.ended(job).state, len(web.requests)) == ("done", 1)
