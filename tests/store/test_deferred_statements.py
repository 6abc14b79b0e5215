"""Statements that wait for the next query, and share its round trip."""

from contextlib import closing

import pytest
from support.proxy import Proxy

from treadle.errors import RunFailure
from treadle.store.backends.address import backend_for
from treadle.store.backends.base import Mode
from treadle.store.backends.errors import Disconnected, Rejected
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
