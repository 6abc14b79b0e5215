from pathlib import Path

import pytest
from alembic.script import ScriptDirectory
from support.processes import FORKS, open_together
from support.web import PATIENCE

from treadle.store import StoreError, migrations
from treadle.store.queue import alerts, jobs, limiters, runs, schedules
from treadle.store.records import STATES


def sql(tx, statement):
    return tx.journal.query(statement)


def test_head_is_the_last_migration():
    assert ScriptDirectory(Path(migrations.__file__).parent).get_heads() == [migrations.HEAD]


def test_a_fresh_database_is_at_head_and_empty(connect):
    with connect().read() as tx:
        assert sql(tx, f"SELECT version_num FROM {migrations.VERSION_TABLE}") == [(migrations.HEAD,)]
        assert (tx.state.app, tx.state.paused, tx.versions.app(), tx.catalog.types()) == (None, False, None, [])
        assert list(tx.history.listing(None, None)) == []


def test_opening_an_up_to_date_database_does_not_wait_for_a_writer(store, connect, monkeypatch):
    monkeypatch.setattr("treadle.store.store.WRITE_WAIT", 0)
    with store.write(), connect().read() as tx:
        assert "Task" in tx.catalog.types()


@pytest.mark.parametrize("attempt", range(3))
def test_processes_that_open_a_new_database_at_once_all_get_in(opener, connect, attempt):
    barrier = FORKS.Barrier(6)
    processes = [FORKS.Process(target=open_together, args=(opener, barrier), daemon=True) for _ in range(6)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(PATIENCE)
    assert [process.exitcode for process in processes] == [0] * 6
    with connect().write() as tx:
        assert tx.new_job() == 7


def test_a_migration_that_fails_leaves_nothing_behind(connect, monkeypatch):
    def fail(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("alembic.op.create_index", fail)
        with pytest.raises(KeyboardInterrupt):
            connect()
    with connect().write() as tx:
        assert tx.new_job() == 1


def test_a_newer_database_is_refused_and_left_alone(store, connect):
    with store.write() as tx:
        sql(tx, f"UPDATE {migrations.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(StoreError, match=f"newer Treadle.*9999.*{migrations.HEAD}.*Upgrade Treadle"):
        connect()
    with pytest.raises(StoreError, match=r"newer Treadle.*9999"), store.write():  # and by one that was already open
        pass


@pytest.mark.parametrize(
    ("table", "names"),
    [
        (runs.TABLE, ["last", *runs.COLUMNS.names]),
        (jobs.TABLE, [*jobs.COLUMNS.names, *(state.replace("cancelled", "cancelled_runs") for state in STATES)]),
        (limiters.TABLE, list(limiters.Limiter.__annotations__)),
        (alerts.TABLE, list(alerts.Alert.__annotations__)),
        (schedules.TABLE, list(schedules.Schedule.__annotations__)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_has_exactly_the_fields_of_its_record(store, table, names):
    with store.read() as tx:
        cursor = tx.journal.connection.raw.execute(f"SELECT * FROM {table} LIMIT 0")
        assert sorted(column[0] for column in cursor.description) == sorted(names)


@pytest.fixture
def environ(request, database):
    """A database that has not been migrated yet."""
    return {"TREADLE_DATABASE_URL": request.getfixturevalue("postgres_url")} if database == "postgres" else {}
