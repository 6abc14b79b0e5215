"""What only a database in a file has: its settings, the writer lock to its write lock, damage, and a full disk."""

import fcntl
import threading
from contextlib import closing

import pytest
from support.processes import wait_until

from treadle.expression.model import Search
from treadle.store import Mode, Store, StoreError


@pytest.fixture
def database():
    return "sqlite"


def count(store):
    with store.read() as tx:
        return tx.things("Task").aggregate(Search("Task"), [], "count")


def is_held(writer_lock):
    with writer_lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_commits_are_fully_synchronous(store):
    with store.read() as tx:
        assert [tx.journal.value(f"PRAGMA {name}") for name in ("journal_mode", "synchronous")] == ["wal", 2]


def test_the_data_folder_is_private_and_kept_out_of_git(store, path):
    assert path.parent.stat().st_mode & 0o077 == 0
    assert (path.parent / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("mode", [Mode.SHORT, Mode.WORKER], ids=["a command", "another worker"])
def test_a_waiting_writer_goes_before_a_worker_that_comes_straight_back(store, connect, path, monkeypatch, mode):
    monkeypatch.setattr("treadle.store.backends.sqlite.connection.WRITER_LOCK_PATIENCE", 60)
    monkeypatch.setattr("treadle.store.backends.sqlite.connection.WORKER_PATIENCE", 0)
    other, order = connect(), []

    def write():
        with other.write(mode=mode):
            order.append("the waiting writer")

    waiting = threading.Thread(target=write)
    with store.write(mode=Mode.WORKER):
        waiting.start()
        wait_until(lambda: is_held(path.with_name("treadle.db-gate")))
    with store.write(mode=Mode.WORKER):
        order.append("the busy worker")
    waiting.join()
    assert order == ["the waiting writer", "the busy worker"]


def test_a_frozen_holder_of_the_gate_is_passed(store, path):
    with path.with_name("treadle.db-gate").open() as writer_lock:
        fcntl.flock(writer_lock, fcntl.LOCK_EX)
        with store.write(wait=30) as tx:
            tx.things("Task").create({})
    assert count(store) == 1


def test_a_file_that_is_no_database_is_refused_and_left_alone(path, connect):
    path.parent.mkdir()
    path.write_bytes(content := b"name,rank\n" * 1000)
    with pytest.raises(StoreError, match=r"treadle\.db: file is not a database\. Put back a copy"):
        connect()
    assert path.read_bytes() == content


def test_a_file_that_was_cut_short_is_reported(path, opener, connect):
    opener().close()
    path.write_bytes(path.read_bytes()[:10_000])
    with pytest.raises(StoreError, match=r"treadle\.db: .*malformed.*Put back a copy"):
        connect()


def test_a_folder_that_cannot_be_made_is_reported(path, connect):
    path.parent.write_text("a file is in the way")
    with pytest.raises(StoreError, match="needs to write in that folder"):
        connect()


@pytest.mark.parametrize("under_a_mark", [False, True])
def test_a_full_disk_keeps_what_was_committed_and_work_goes_on_once_there_is_room(store, under_a_mark):
    def limit(pages):
        with store.read() as tx:
            tx.journal.execute(f"PRAGMA max_page_count = {pages}")

    def write(things):
        with store.write() as tx:
            if under_a_mark:
                tx.savepoint()
            for _ in range(things):
                tx.things("Task").create({"name": "x" * 10_000})

    write(1)
    limit(1)  # SQLite takes this for the present size
    with pytest.raises(StoreError, match=r"full\. Free some space"):
        write(100)
    assert count(store) == 1
    limit(1_000_000)
    write(100)
    assert count(store) == 101


def test_a_copy_has_what_was_committed_and_goes_its_own_way(store, connect, tmp_path):
    with store.write() as tx:
        tx.things("Task").create({})
    with closing(Store(tmp_path / "copy.db")) as copy:
        with store.write() as tx:
            tx.things("Task").create({})
            tx.things("Task").search(Search("Task"), [])
            connect().copy_to(copy)
        assert (count(copy), count(store)) == (1, 2)
