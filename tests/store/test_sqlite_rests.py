"""In a file that an application shares, workers leave gaps for its own writers."""

from contextlib import ExitStack, closing

import pytest

from treadle.store.backends.address import backend_for
from treadle.store.backends.base import Mode
from treadle.store.backends.sqlite import connection as module


class Clock:
    """Stands in for `time`. Only a sleep moves it."""

    def __init__(self):
        self.now, self.on_sleep = 1000.0, []

    def monotonic(self):
        return self.now

    def monotonic_ns(self):
        return int(self.now * 1e9)

    def sleep(self, seconds):
        self.now += seconds
        while self.on_sleep:
            self.on_sleep.pop()()


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(module, "time", clock := Clock())
    return clock


@pytest.fixture
def connect(tmp_path):
    backend = backend_for(tmp_path / "app.db")
    with ExitStack() as stack:
        yield lambda shared=True: stack.enter_context(closing(backend.connect(durable=False, shared_file=shared)))


@pytest.mark.parametrize("is_waiting", [False, True])
@pytest.mark.parametrize(
    ("shared", "mode", "rest"), [(True, Mode.WORKER, 0.01), (True, Mode.SHORT, 0), (False, Mode.WORKER, 0)]
)
def test_every_worker_rests_after_one_has_committed(clock, connect, is_waiting, shared, mode, rest):
    first, second = connect(shared), connect(shared)
    first.begin(Mode.WORKER, 1)
    clock.now += 0.04
    began = clock.now
    if is_waiting:
        clock.on_sleep.append(lambda: first.commit(wrote=True))
    else:
        first.commit(wrote=True)
    second.begin(mode, 1)
    assert clock.now - began == pytest.approx(rest, abs=0.002)


def test_a_rest_from_before_a_restart_is_over(clock, connect, tmp_path):
    (tmp_path / "app.db-gate").write_bytes((2**60).to_bytes(8))
    connect().begin(Mode.WORKER, 1)
    assert clock.now == 1000
