"""Apps in two schemas of one database, and a role whose defaults do not suit Treadle."""

from contextlib import closing

import pytest
from concurrency import wrappers
from concurrency.hosting_functions import declare
from support.processes import Site, wait_until

from treadle.store import Mode, Store
from treadle.store.backends.base import NewStart

APP = """
types:
  Note: {n: number}
workflows:
  add:
    steps:
      - {create: Note, set: {n: "${search for Note:count + 1}"}}
"""
ADVISORY = "SELECT classid, objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
# Each default, and what a run must find in its place.
DEFAULTS = {
    "statement_timeout": ("20s", "0"),
    "idle_in_transaction_session_timeout": ("20s", "0"),
    "transaction_timeout": ("20s", "0"),  # since PostgreSQL 17
    "synchronous_commit": ("off", "on"),
    "extra_float_digits": ("-5", "3"),
}


@pytest.fixture
def sites(tmp_path, postgres, postgres_url):
    def open_site(schema):
        postgres.execute(f"CREATE SCHEMA {schema}", postgres_url)
        (folder := tmp_path / schema).mkdir()
        return Site(folder, APP, {"TREADLE_DATABASE_URL": f"{postgres_url}?options=-csearch_path%3D{schema}"})

    with open_site("live") as live, open_site("trial") as trial:
        yield live, trial


def store_of(site):
    return closing(Store(site.environ["TREADLE_DATABASE_URL"]))


def test_an_app_neither_waits_for_nor_ends_the_transaction_of_one_in_another_schema(sites, postgres):
    (live, trial), stop = sites, wrappers.Stop()
    job = live.schedule("add")
    worker = live.start("work", wrappers=[(wrappers.stop_after_a_run, stop)])
    stop.wait()
    old = "SELECT 1 FROM pg_stat_activity WHERE application_name ~ '^treadle' AND xact_start < now() - interval '1 s'"
    wait_until(lambda: postgres.execute(old))
    with store_of(trial) as store:
        assert store.may_judge_workers()
        with store.write(wait=0):
            pass
    assert trial.start("run", "add").wait() == 0
    stop.release()
    assert live.ended(job).state == "done"
    assert "keeps trying" not in worker.stderr


def test_apps_in_two_schemas_share_no_advisory_lock(sites):
    def locks_of(site):
        with store_of(site) as store, store.write(mode=Mode.SHORT) as tx:
            tx.locks.acquire("workers")
            backend, start = tx.journal.connection.backend, NewStart(0, 0, ("add", "one", "{}", 0.0))
            tx.journal.connection.execute(*backend.start_statement("", "", None, start))
            return set(tx.journal.query(ADVISORY))

    live, trial = map(locks_of, sites)
    assert len(live) == len(trial) >= 3 and live.isdisjoint(trial)


def test_a_commit_wakes_only_the_workers_of_its_own_schema(sites):
    live, trial = sites
    with store_of(live) as store:
        seen = store.changes_by_others()
        for site in (trial, trial, live):  # notices arrive in order
            site.schedule("add")
        assert wait_until(lambda: store.changes_by_others() - seen) == 1


@pytest.mark.parametrize("is_pooled", [False, True], ids=["direct", "pooled"])
def test_the_roles_defaults_do_not_reach_a_run_or_a_lone_statement(
    request, tmp_path, postgres, postgres_url, is_pooled
):
    known = {name for (name,) in postgres.execute("SELECT name FROM pg_settings")}
    defaults = {name: values for name, values in DEFAULTS.items() if name in known}
    given = {name: default for name, (default, _) in defaults.items()}
    given |= {"default_transaction_isolation": "serializable", "DateStyle": "German", "quote_all_identifiers": "on"}
    for name, value in given.items():
        role = f"ROLE treadle IN DATABASE {postgres_url.rpartition('/')[2]}"
        postgres.execute(f"ALTER {role} SET {name} = '{value}'")
    url = request.getfixturevalue("open_pooler")(postgres_url, "transaction", 3).url if is_pooled else postgres_url
    expected = {name: ours for name, (_, ours) in defaults.items()} | {"transaction_isolation": "read committed"}

    with Site(tmp_path, APP, {"TREADLE_DATABASE_URL": url}, declare) as site, store_of(site) as store:
        jobs = {name: site.schedule("show", name=name) for name in expected}
        assert site.start("work", "--until-idle").wait() == 0
        assert {name: site.python.job(job).result for name, job in jobs.items()} == expected
        with store.read() as tx:
            connection = tx.journal.connection
        assert {name: connection.query(f"SHOW {name}")[0][0] for name in expected} == expected


@pytest.mark.parametrize("is_full", [False, True])
def test_a_workers_settings_are_its_sessions_defaults_unless_no_connection_is_free(postgres, postgres_url, is_full):
    role = f"of_{postgres_url.rpartition('/')[2]}"
    postgres.execute(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT {2 if is_full else 3}")
    postgres.execute(f"CREATE SCHEMA own AUTHORIZATION {role}; ALTER ROLE {role} SET jit = on", postgres_url)
    url = postgres_url.replace("treadle@", f"{role}@") + "?options=-csearch_path%3Down"
    with closing(Store(url)) as store, closing(store.register_worker()), store.read() as tx:
        sql = "SELECT setting, reset_val FROM pg_settings WHERE name IN ('jit', 'search_path') ORDER BY name"
        assert tx.journal.query(sql) == [("off", "on" if is_full else "off"), ("own", "own")]
