import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from treadle.app.api.batching import Batcher
from treadle.errors import BadValue
from treadle.store import StoreError


@pytest.fixture
def harness(start, monkeypatch):
    monkeypatch.setattr("treadle.app.api.batching.SECONDS", 3600)
    return start("types: {Note: {text: text}}")


def note(text, error=None):
    def work(writer):
        writer.write_things("Note", None, lambda notes: notes.create({"text": text}))
        if error:
            raise error
        return text

    return work


def submit_all(transact, works):
    async def submit():
        with ThreadPoolExecutor(1) as thread:
            batcher = Batcher(SimpleNamespace(transact=transact), thread)
            return await asyncio.gather(*(batcher.submit(work, 3600) for work in works), return_exceptions=True)

    return asyncio.run(submit())


def transactions(harness, begun):
    def transact(work, waits=True):
        begun.append(work)
        with harness.app.database.write(load=True) as unit:
            work(unit)

    return transact


@pytest.mark.parametrize(("error", "count"), [(BadValue("no"), 1), (KeyError("fault"), 4), (StoreError("too big"), 4)])
def test_waiting_writes_share_a_commit_but_no_error(harness, error, count):
    begun = []
    assert submit_all(transactions(harness, begun), [note("a"), note("b", error), note("c")]) == ["a", error, "c"]
    assert harness.eval("search for Note's text") == ["a", "c"]
    assert len(begun) == count


def test_a_transaction_that_is_tried_again_does_each_write_once(harness):
    def transact(work, waits=True):
        with pytest.raises(InterruptedError), harness.app.database.write(load=True) as unit:
            work(unit)
            raise InterruptedError
        transactions(harness, [])(work)

    assert submit_all(transact, [note("a"), note("b")]) == ["a", "b"]
    assert harness.eval("search for Note's text") == ["a", "b"]


def test_a_commit_in_doubt_is_not_repeated(harness):
    error = StoreError("The connection was lost.")

    def transact(work, waits=True):
        transactions(harness, [])(work)
        raise error

    assert submit_all(transact, [note("a"), note("b")]) == [error, error]
    assert harness.eval("search for Note's text") == ["a", "b"]
