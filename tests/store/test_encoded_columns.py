"""Retention must search every column that can refer to a stored list, or it would delete a list that is in use."""

import importlib
import pkgutil

import pytest
import sqlalchemy as sa

import treadle.store
from treadle.store.codec import INLINE, encode
from treadle.store.queue import jobs, pruning, runs
from treadle.store.records import DONE, Job, Run
from treadle.store.table import Columns


def test_only_runs_and_jobs_have_encoded_columns():
    """A third table with some needs a place in `pruning.ENCODED`, and a stage that reads it."""
    names = [each.name for each in pkgutil.walk_packages(treadle.store.__path__, "treadle.store.")]
    modules = [importlib.import_module(name) for name in names if ".migrations" not in name]
    found = {each for module in modules for each in vars(module).values() if isinstance(each, Columns)}
    assert {each for each in found if each.encoded} == {jobs.COLUMNS, runs.COLUMNS}


@pytest.mark.parametrize(
    ("table", "columns"),
    [("treadle_job", jobs.COLUMNS), ("treadle_queue", runs.COLUMNS), ("treadle_history", runs.COLUMNS)],
)
def test_a_list_is_kept_whichever_column_refers_to_it(store, table, columns):
    with store.write() as tx:
        tx.jobs.save(Job(1, 1, None, "work", None, 0, None))
        tx.queue.save(Run(1, 1, 1, "work", "v1", {}, 0, 0))
        tx.history.add(Run(2, 1, 1, "work", "v1", {}, 0, 0, state=DONE))
    with store.write() as tx:
        present = [each["name"] for each in sa.inspect(tx.sqlalchemy()).get_columns(table)]
    with store.write() as tx:
        lists = {name: tx.codec.share((name,) * (INLINE + 1)) for name in columns.encoded if name in present}
        assert len(lists) >= 3
        for name, stored in lists.items():
            tx.journal.execute(f"UPDATE {table} SET {name} = ?", encode(stored))
        tx.codec.share(("unused",) * (INLINE + 1))
    with store.write() as tx:
        pruner, whole = pruning.Pruner(tx), pruning.Round(0, None, 0, 2**63 - 1, None, None)
        pruner.mark_lists(whole)
        pruner.unmark_from(table, whole)
        pruner.delete_lists()
        left = {number for (number,) in tx.journal.query("SELECT id FROM treadle_list")}
    assert left == {stored.list_id for stored in lists.values()}
