"""What `Backend` promises, asked of each database in the same words."""

from contextlib import ExitStack, closing
from itertools import repeat

import pytest
from support.processes import wait_until

from treadle.store import Busy, Mode
from treadle.store.backends.address import backend_for
from treadle.store.backends.base import FIRST_NAME, READ, WRITE, Liveness
from treadle.store.backends.dialect import listed


@pytest.fixture
def backend(opener, store):
    return backend_for(opener.args[0])


@pytest.fixture
def begin(backend):
    """Returns a new connection, in a transaction."""

    def begin(mode):
        connection = stack.enter_context(closing(backend.connect(durable=False, shared_file=False)))
        connection.begin(mode, 0)
        return connection

    with ExitStack() as stack:
        yield begin


def test_ids_follow_each_other_within_and_across_transactions(backend, begin):
    connection = begin(Mode.SOLE)
    runs, jobs = backend.ids(connection, "run"), backend.ids(connection, "job")
    assert [runs.take(1), runs.take(5), jobs.take(1), runs.take(1)] == [1, 2, 1, 7]
    runs.finish()
    connection.commit(wrote=False)
    runs = backend.ids(begin(Mode.SOLE), "run")
    assert runs.last() == 7
    runs.set_last(70)
    assert runs.take(1) == 71


def test_a_rollback_to_a_savepoint_does_not_repeat_an_id(backend, begin):
    connection = begin(Mode.SOLE)
    ids = backend.ids(connection, "run")
    connection.execute("SAVEPOINT test")
    first = ids.take(1)
    connection.execute("ROLLBACK TO test")
    assert ids.take(1) == first + 1


def test_a_sole_writer_needs_no_locks_and_keeps_out_only_writers(backend, begin):
    assert backend.locker(begin(Mode.SOLE), Mode.SOLE) is None
    assert begin(Mode.READ).query("SELECT count(*) FROM treadle_job") == [(0,)]
    with pytest.raises(Busy):
        begin(Mode.SHORT)


@pytest.mark.parametrize(("held", "wanted"), [(WRITE, READ), (READ, WRITE), (WRITE, WRITE)])
def test_a_second_writer_is_kept_out_or_is_refused_the_lock(backend, begin, held, wanted):
    if lock := backend.locker(first := begin(Mode.SHORT), Mode.SHORT):
        other, answers = backend.locker(second := begin(Mode.SHORT), Mode.SHORT), []
        lock.take((False, FIRST_NAME), held, answers.append, wait=False)
        first.send_deferred()
        for name in (FIRST_NAME, FIRST_NAME + 1):
            other.take((False, name), wanted, answers.append, wait=False)
        second.send_deferred()
        assert list(map(bool, answers)) == [True, False, True]
    else:
        with pytest.raises(Busy):
            begin(Mode.SHORT)


def test_a_commit_is_noticed_by_others(begin):
    listener, writer = begin(Mode.READ), begin(Mode.SOLE)
    listener.roll_back()
    before = listener.changes_by_others()
    writer.execute("UPDATE treadle_state SET deaths = 1")
    assert listener.changes_by_others() == before
    writer.commit(wrote=True)
    wait_until(lambda: listener.changes_by_others() != before)


def test_a_worker_lives_until_its_heartbeat_closes(backend, connect, clock, begin):
    def state(now):
        with closing(begin(Mode.READ)) as connection:
            return backend.has_heartbeat(connection, heartbeat.worker), backend.liveness(connection, now)

    seen = clock() + 5
    with closing(connect().register_worker()) as heartbeat:
        heartbeat.beat(seen)
        assert state(seen + 60_000) == (True, {heartbeat.worker: Liveness(seen, dead=False)})
    wait_until(lambda: not state(seen)[0])
    assert state(seen + 60_000)[1][heartbeat.worker].dead


@pytest.mark.parametrize(("count", "sizes"), [(0, []), (4, [2, 2]), (5, [2, 2, 1])])
def test_rows_come_in_pages_of_the_asked_length(backend, begin, count, sizes):
    pages = list(begin(Mode.READ).pages(backend.dialect.values(), repeat(2), [listed(range(count))]))
    assert [len(page) for page in pages] == sizes
    assert [value for page in pages for (value,) in page] == list(range(count))


def test_dropping_the_tables_leaves_those_of_an_application(backend, begin):
    connection = begin(Mode.SOLE)
    connection.execute("CREATE TABLE own (id BIGINT)")
    tables = {table for table, _, _ in connection.query(backend.dialect.columns)}
    assert {"treadle_job", "treadle_thing_task"} <= tables
    backend.drop_tables(connection, tables)
    assert connection.query(backend.dialect.columns) == []
    assert connection.query(backend.dialect.has_table, ["own"])
