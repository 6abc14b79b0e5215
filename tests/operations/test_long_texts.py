"""Whatever reads or writes a whole table holds only a few megabytes of it at a time, however long its texts are."""

import io
import tracemalloc

import pytest

from treadle.app import Simulation
from treadle.app.backups import back_up, restore
from treadle.store.backup import backup_file
from treadle.transfer import ImportOptions

TEXTS = [*["short"] * 1500, *(f"{n} {'x' * 100_000}" for n in range(200)), *["short"] * 10]  # 20 MB


@pytest.fixture
def h(start, monkeypatch):
    for name in (
        "page_size.BATCH_BYTES",
        "staging.tables.BATCH_BYTES",
        "data.cache.BATCH_BYTES",
        "data.cache.MOST_CACHED_BYTES",
    ):
        monkeypatch.setattr(f"treadle.store.{name}", 250_000)
    h = start("types: {Doc: {body: text}}")
    with h.app.database.write(load=True) as unit:
        for text in TEXTS:
            unit.tx.things("Doc").create({"body": text})
    return h


def peak(work):
    """Returns the most megabytes that the work held."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_backup_and_its_restore(h):
    with h.app.database.write(load=False) as unit:
        for worker in unit.tx.workers.all():
            unit.tx.workers.leave(worker.id)
    file = io.BytesIO()
    assert peak(lambda: back_up(h.app.database, file)) < 10
    file.seek(0)
    assert max(len(str(rows)) for _, rows in backup_file.BackupFile(file, "backup").pages()) < 400_000
    file.seek(0)
    assert peak(lambda: restore(h.app.database, file, "backup", replace=True)) < 10
    assert h.eval("search for Doc's body") == TEXTS


def test_a_scan_as_for_an_export(h):
    def scan():
        with h.app.database.read() as unit:
            assert all(body == text for (body,), text in zip(unit.tx.things("Doc").scan(["body"]), TEXTS, strict=True))

    assert peak(scan) < 5


@pytest.mark.parametrize("times", [1, 2], ids=["created", "changed"])
def test_an_import(h, tmp_path, times):
    def load():
        h.app.data.import_file(tmp_path / "docs.csv", "Doc", ImportOptions(skip_bad_rows=True))

    for turn in range(times):
        texts = [f"{turn} {n} {'y' * 200_000}" for n in range(100)]
        rows = (f"{n if times > 1 else ''},{text}\n" for n, text in enumerate(texts))
        (tmp_path / "docs.csv").write_text("unique id,body\n" + "".join(rows))
        assert peak(load) < 8
    assert h.eval("search for Doc's body") == TEXTS + texts


def test_a_simulation(h):
    def simulate():
        with Simulation(h.app, h.now) as simulation:
            assert simulation.run(h.now).things == {}

    simulate()  # which imports what it needs
    assert peak(simulate) < 10
