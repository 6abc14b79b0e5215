"""Calls that wait after their slots do not reach their receiver together. The clock moves only when a test moves it."""

import threading
from collections import Counter

import pytest
from support.processes import wait_until
from support.web import PATIENCE, WebServer

from treadle.engine.execute import rates
from treadle.engine.execute.rates import Slot
from treadle.engine.worker import calls, throttle, timer
from treadle.engine.worker.throttle import Throttle
from treadle.outside import connections
from treadle.outside.permits import Refused
from treadle.store.queue.limiters import Limiter

GAP = 10_200  # milliseconds between the slots of 1/10s
APP = """
settings:
  allow_hosts: [127.0.0.1]
  email: {from: shop@example.com}
services:
  api: {url: "${env API}", rate: 1/10s}
  books:
    url: ${env API}
    rate: 1/10s
    oauth2: {token_url: "${env OTHER}/token", client_id: shop, client_secret: "${env SECRET}"}
workflows:
  post:
    steps: [{http: {service: api, method: POST, url: /orders}}]
  with_token:
    steps: [{http: {service: books, method: POST, url: /orders}}]
  upload:
    parameters: {scan: file}
    steps: [{http: {service: api, method: POST, url: /orders, multipart: {document: "${scan}"}}}]
  mail:
    rate: 1/10s
    steps: [{email: {to: ada@example.com, subject: Hello, body: Hello}}]
  attach:
    parameters: {scan: file}
    rate: 1/10s
    steps: [{email: {to: ada@example.com, subject: Hello, body: Hello, attachments: "${scan}"}}]
"""


class Sender:
    """Workers whose calls go in threads, as they do on the system's clock."""

    def __init__(self, h, count):
        self.h, self.workers, self.begun = h, [h.new_worker(in_threads=True) for _ in range(count)], 0

    def begin(self, count):
        """Begins that many calls, each at its slot. The workers take turns."""
        for _ in range(count):
            self.h.clock.millis += GAP
            for each in self.workers:
                each._heartbeat.beat(self.h.clock.millis)
            self.step(self.workers[self.begun % len(self.workers)])
            self.begun += 1

    def step(self, worker):
        worker.step()
        wait_until(lambda: not worker._calls.timer.waiting)

    def endings(self):
        """Waits for the calls to end."""
        for worker in self.workers:
            while len(worker._calls.ended) < len(worker._calls.open):
                worker._calls.wait(PATIENCE)
        return Counter(each.outcome.ending.name for worker in self.workers for each in worker._calls.ended)

    def finish(self):
        """Sends the rest, and returns the states of all runs."""
        for _ in range(20):
            for worker in self.workers:
                self.step(worker)
            self.begin(1)
            self.endings()
        return Counter(run.state for run in self.h.runs())


@pytest.fixture
def other():
    """Serves files and tokens."""
    with WebServer() as server:
        server.answer = lambda _: (200, {"access_token": f"token-{len(server.requests)}"})
        yield server


@pytest.fixture
def sender(start, web, mail, other, monkeypatch):
    def sender(workflow, runs, *, workers=1, **arguments):
        h = start(APP, API=web.url, OTHER=other.url, SECRET="a-secret", TREADLE_SMTP_URL=f"{mail.url}?connections=1")
        began, make = h.clock.millis, rates.Rates.__init__

        def make_real(self, tx):
            make(self, tx)
            self._is_real = True

        monkeypatch.setattr(rates.Rates, "__init__", make_real)
        for module in rates, timer, throttle, calls:
            monkeypatch.setattr(module, "perf_counter", lambda: (h.clock.millis - began) / 1000)
        if workers == 1:  # the harness has another, which does nothing
            monkeypatch.setattr("treadle.store.queue.workers.Workers.are_several", False)
        for _ in range(runs):
            h.schedule(workflow, **arguments)
        return Sender(h, workers)

    return sender


@pytest.fixture
def slow_connect(monkeypatch):
    """Holds up new connections until the event is set."""
    connect, event = connections.connect, threading.Event()
    monkeypatch.setattr(connections, "connect", lambda *given, **more: event.wait(PATIENCE) and connect(*given, **more))
    return event


def test_requests_that_wait_for_their_connections(sender, web, slow_connect):
    s = sender("post", 3)
    s.begin(3)
    slow_connect.set()
    assert (s.endings(), len(web.requests)) == ({"ANSWERED": 1, "NOT_SENT": 2}, 1)
    assert (s.finish(), len(web.requests)) == ({"done": 3}, 3)


def test_beside_other_workers_only_the_call_whose_slot_it_is_goes(sender, web, slow_connect):
    s = sender("post", 3, workers=3)
    s.begin(3)
    slow_connect.set()
    assert (s.endings(), len(web.requests)) == ({"ANSWERED": 1, "NOT_SENT": 2}, 1)
    assert (s.finish(), len(web.requests)) == ({"done": 3}, 3)


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize("workflow", ["upload", "attach"])
def test_calls_that_wait_for_their_files(sender, web, mail, other, workflow):
    s, receiver = sender(workflow, 3, scan=f"{other.url}/scan.pdf"), web if workflow == "upload" else mail
    other.block()
    for count in 1, 2, 3:
        s.begin(1)
        other.wait_for(count)
    other.release()
    assert (s.endings(), len(receiver.received)) == ({"ANSWERED": 1, "NOT_SENT": 2}, 1)
    assert (s.finish(), len(receiver.received)) == ({"done": 3}, 3)


@pytest.mark.parametrize("database", ["sqlite"])
def test_emails_that_wait_for_a_connection(sender, mail):
    s = sender("mail", 4)
    mail.block()
    s.begin(1)
    mail.wait_for(1)
    s.begin(3)
    mail.release()
    assert (s.endings(), len(mail.mails), mail.connections) == ({"ANSWERED": 2, "NOT_SENT": 2}, 2, 1)
    assert (s.finish(), len(mail.mails)) == ({"done": 4}, 4)


@pytest.mark.parametrize("database", ["sqlite"])
def test_requests_that_wait_for_a_token(sender, web, other):
    s = sender("with_token", 3)
    other.block()
    s.begin(3)
    other.release()
    assert (s.endings(), len(web.requests)) == ({"ANSWERED": 1, "NOT_SENT": 2}, 1)
    assert (s.finish(), len(web.requests), len(other.requests)) == ({"done": 3}, 3, 1)


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(("second", "state"), [(200, "done"), (401, "failed")])
def test_a_request_that_gets_a_401_is_sent_again_at_another_slot(sender, web, monkeypatch, second, state):
    monkeypatch.setattr("treadle.outside.oauth.PAUSE", 1)  # so that the new token's trial is over by then
    s = sender("with_token", 1)
    web.script((401, {}), (second, {}))
    s.begin(1)
    assert (s.endings(), len(web.requests)) == ({"NOT_SENT": 1}, 1)
    assert (s.finish(), len(web.requests)) == ({state: 1}, 2)


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_redirect_is_part_of_its_request(sender, web):
    s = sender("post", 1)
    web.script((303, {}, {"Location": "/orders/1"}), (200, {}))
    s.begin(1)
    assert (s.endings(), len(web.requests)) == ({"ANSWERED": 1}, 2)


class Clock:
    now = 0.0

    def send(self, permit, at):
        """Returns when a call that is ready at that time goes, or None."""
        self.now = at
        try:
            while seconds := permit.ask():
                self.now += seconds + 1e-9
        except Refused:
            return None
        return round(self.now, 4)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(throttle, "perf_counter", lambda: clock.now)
    return (clock := Clock())


def slot(at, *, is_shared=False, name="api"):
    """Returns a slot of about 50/s."""
    return Slot(0, [Limiter(name, True, gap=20_000)], earliest=at, latest=at + 0.01, is_shared=is_shared)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("delay", [0, 0.08])
def test_calls_that_all_take_about_as_long_are_not_held(clock, delay, is_shared):
    shared, ready = Throttle(), [round(n * 0.02 + delay + n % 2 * 0.009, 4) for n in range(100)]
    assert [
        clock.send(shared.permit(n, slot(n * 0.02, is_shared=is_shared)), at) for n, at in enumerate(ready)
    ] == ready


def test_calls_that_are_ready_together_wait_in_turn_but_only_for_a_moment(clock):
    shared, waits, clock.now = Throttle(), [], 5
    with pytest.raises(Refused):
        for n in range(100):
            waits.append(shared.permit(n, slot(n * 0.02)).ask())
    assert waits == pytest.approx([0, 0.01, 0.03, 0.05, 0.07, 0.09])
    assert shared.permit(100, slot(0, name="another")).ask() == 0


def test_calls_that_oversleep_do_not_go_together(clock):
    shared = Throttle()
    permits = [shared.permit(n, slot(0)) for n in range(3)]
    assert [bool(permit.ask()) for permit in permits] == [False, True, True]
    assert [clock.send(permit, 0.05) for permit in permits[1:]] == [0.05, 0.06]


def test_beside_other_workers_a_delay_must_be_usual_for_the_limit_or_for_the_run(clock):
    shared = Throttle()

    def is_sent(run, at, delay):
        return clock.send(shared.permit(run, slot(at, is_shared=True)), at + delay) is not None

    assert [is_sent(1, 0, 3), is_sent(2, 10, 3)] == [False, True]
    assert all(is_sent(n, n, 0) for n in range(20, 20 + throttle.RECENT))
    assert [is_sent(1, 100, 3), is_sent(3, 110, 30)] == [True, False]
