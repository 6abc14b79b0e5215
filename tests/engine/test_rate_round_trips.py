"""A rate loses the slots that go by between two batches, so those batches take few round trips to PostgreSQL."""

from contextlib import closing

import pytest
from support.proxy import Proxy

from treadle.store import Conflict, Mode, Store
from treadle.store.locks import LIMITERS

pytestmark = pytest.mark.parametrize("database", ["postgres"])

APP = """
workflows:
  paced:
    parameters: {n: number}
    rate: 100/s
    steps: [{return: {n: "${n}"}}]
  call:
    parameters: {n: number}
    steps: [{http: {method: POST, url: "${env API}/${n}"}}]
"""


@pytest.fixture
def proxy(environ):
    with Proxy(environ["TREADLE_DATABASE_URL"]) as proxy:
        yield proxy


@pytest.fixture
def h(proxy, start, web, monkeypatch):
    monkeypatch.setattr("treadle.engine.worker.batch.SECONDS", 60)  # or the count would depend on the machine's speed
    return start(APP, API=web.url, TREADLE_DATABASE_URL=proxy.url)


def trips_of_a_step(h, proxy):
    before = proxy.round_trips
    h.worker.step()
    return proxy.round_trips - before


def test_a_batch_reads_a_line_together_with_its_lock(h, proxy):
    job = h.run("paced", ("n", range(10))).job
    h.clock.millis += 10
    assert (trips_of_a_step(h, proxy), h.app.job(job).runs["done"]) == (7, 2)


def test_what_was_read_with_a_lock_that_another_has_is_not_used(h, environ):
    h.run("paced", ("n", range(10)))
    h.run("paced", ("n", range(10)))
    url = environ["TREADLE_DATABASE_URL"]
    with closing(Store(url)) as first, closing(Store(url)) as second, first.write(mode=Mode.WORKER) as other:
        other.locks.job(2)
        other.locks.settle()
        with pytest.raises(Conflict), second.write(wait=1, mode=Mode.WORKER) as tx:
            tx.locks.acquire(LIMITERS)
            tx.locks.jobs({1, 2}, later=True)
            tx.queue.at_limiters([("workflow `paced`", 2, 1)])
            raise AssertionError


def test_the_outcomes_of_a_cancelled_list_are_kept_together(h, proxy, web):
    job = h.schedule("call", ("n", range(40)))
    h.worker.step()
    h.app.cancel([job])
    assert (len(web.requests), trips_of_a_step(h, proxy) < 15, h.worker.has_calls) == (40, True, False)
