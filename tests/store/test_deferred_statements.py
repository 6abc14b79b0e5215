"""Statements that wait for the next query, and share its round trip."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from support.processes import wait_until
from support.proxy import Proxy

from treadle.errors import RunFailure
from treadle.store.backends.address import backend_for
from treadle.store.backends.base import Mode
from treadle.store.backends.dialect import Fixed
from treadle.store.backends.errors import Disconnected, Rejected
from treadle.store.backends.postgres import pipeline
from treadle.store.table import insert


@pytest.fixture
def proxy(postgres_url):
    with Proxy(postgres_url) as proxy:
        yield proxy


@pytest.fixture
def connection(proxy):
    with closing(backend_for(proxy.url).connect(durable=False, shared_file=False)) as connection:
        connection.execute("CREATE TABLE t (n BIGINT PRIMARY KEY, words TEXT)")
        connection.begin(Mode.SHORT, 1)
        yield connection


def test_deferred_statements_go_in_order_in_the_round_trip_of_the_next_query(connection, proxy):
    before, seen = proxy.round_trips, []
    connection.defer("INSERT INTO t VALUES (?, ?)", [1, "it's; ?"])
    connection.defer("SELECT words FROM t", then=seen.extend)
    connection.execute_many(insert("t", ["n", "words"]), [(2, None), (3, "é")])
    connection.execute_many("DELETE FROM t WHERE n = ?", [(1,), (2,)])
    assert connection.query("SELECT * FROM t") == [(3, "é")]
    assert (seen, proxy.round_trips - before) == ([("it's; ?",)], 1)


def test_more_than_the_sockets_hold_passes_both_ways(connection):
    seen = []
    for _ in range(40):
        connection.defer("SELECT ?", ["x" * 500_000], seen.extend)
    connection.send_deferred()
    assert seen == [("x" * 500_000,)] * 40


def test_an_error_fails_the_run_only_if_it_is_the_querys_own(connection):
    connection.defer("SAVEPOINT s")
    with pytest.raises(RunFailure, match="too large"):
        connection.query("SELECT CAST(? AS float8) * 10", [1e308])
    connection.defer("ROLLBACK TO s")
    connection.defer("SELECT CAST(? AS float8) * 10", [1e308])
    with pytest.raises(Rejected, match="too large"):
        connection.query("SELECT 1")
    with pytest.raises(Rejected, match="too large"):
        connection.execute("ROLLBACK TO s")


def test_a_commit_sends_what_is_deferred_and_a_rollback_drops_it(connection):
    connection.defer("INSERT INTO t VALUES (1)")
    connection.commit(wrote=True)
    connection.begin(Mode.SHORT, 1)
    connection.defer("INSERT INTO t VALUES (2)")
    connection.roll_back()
    assert connection.query("SELECT n FROM t") == [(1,)]


@pytest.mark.parametrize("last_words", [False, True])
def test_a_connection_that_breaks_says_so_and_keeps_nothing(connection, proxy, last_words):
    connection.defer("INSERT INTO t VALUES (1)")
    if last_words:
        connection.defer("SELECT pg_terminate_backend(pg_backend_pid())")
    else:
        proxy.cut()
    with pytest.raises(Disconnected):
        connection.query("SELECT 1")
    connection.roll_back()
    connection.begin(Mode.SHORT, 1)
    assert connection.query("SELECT n FROM t") == []


@pytest.mark.parametrize("keep", [True, False])
def test_pushed_statements_run_at_once_and_end_with_their_transaction(connection, postgres_url, keep):
    seen = []
    connection.defer("INSERT INTO t VALUES (1)")
    connection.defer("SELECT 7 FROM pg_advisory_xact_lock(7)", then=seen.extend)
    connection.push()
    with closing(backend_for(postgres_url).connect(durable=False, shared_file=False)) as other:
        wait_until(lambda: other.query("SELECT NOT pg_try_advisory_xact_lock_shared(7)")[0][0])
    connection.defer("INSERT INTO t VALUES (2)")
    if keep:
        connection.commit(wrote=True)
    connection.roll_back()
    assert (seen, connection.query("SELECT n FROM t")) == (([(7,)], [(1,), (2,)]) if keep else ([], []))


def prepared(connection):
    return [sql for (sql,) in connection.query("SELECT statement FROM pg_prepared_statements")]


def test_a_fixed_statement_is_prepared_for_a_while(connection, monkeypatch):
    monkeypatch.setattr(pipeline, "time", clock := SimpleNamespace(monotonic=lambda: 2.0**40))
    for n in 1, 2:
        assert connection.query(Fixed("SELECT ? + 1"), [n]) == [(n + 1,)]
        connection.query("SELECT ? + 2", [n])
    assert prepared(connection) == ["SELECT $1 + 1"]
    clock.monotonic = lambda: 2.0**40 + pipeline.KEEP_PREPARED
    assert connection.query(Fixed("SELECT 5")) == [(5,)]
    assert prepared(connection) == ["SELECT 5"]


def test_a_fixed_statement_works_after_an_error_kept_it_from_being_prepared(connection):
    connection.defer(Fixed("SELECT n FROM missing"))
    with pytest.raises(Rejected, match='"missing" does not exist'):
        connection.query(Fixed("SELECT 5"))
    connection.roll_back()
    assert connection.query(Fixed("SELECT 5")) == [(5,)]


def test_a_fixed_statement_follows_a_table_that_is_made_anew(connection):
    write = insert("t", ["n", "words"])
    connection.execute_many(write, [(1, "1"), (2, "2")])
    connection.execute("DROP TABLE t; CREATE TABLE t (first TEXT, words FLOAT8, n BIGINT)")
    connection.execute_many(write, [(3, 0.5), (4, 1.5)])
    assert connection.query("SELECT * FROM t") == [(None, 0.5, 3), (None, 1.5, 4)]


def test_nothing_is_prepared_behind_a_pooler(connection):
    connection.is_pooled = True
    assert connection.query(Fixed("SELECT 5")) == [(5,)]
    assert "SELECT 5" not in prepared(connection)
