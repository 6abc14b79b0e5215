"""A higher priority goes first, and the oldest work still gets one turn or place in ten."""

from itertools import groupby

import pytest
from support.progress import notes

from treadle.engine.worker import batch

APP = """
types:
  Note: {text: text}
workflows:
  low:
    parameters: {n: {type: number, default: 0}}
    steps: [{create: Note, set: {text: low}}]
  high:
    priority: 10
    steps: [{create: Note, set: {text: high}}]
  last:
    priority: -10
    steps: [{create: Note, set: {text: last}}]
  both:
    steps: [schedule: low, schedule: last, schedule: high]
  family:
    steps: [schedule: high, {schedule: low, for_each: "[1]", then: {schedule: last}}, {schedule: low, detach: yes}]
"""
CALLS = """
services: {s: {url: "%(url)s"%(service)s}}
workflows:
  call:
    parameters: {what: text}
    %(workflow)s
    steps: [{http: {service: s, url: "/${what}"}}]
"""


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """However slow the machine is."""
    for name in "SECONDS", "LONGEST":
        monkeypatch.setattr(batch, name, 1000)


def streaks(texts):
    return [(text, len(list(same))) for text, same in groupby(texts)]


def schedule(h, workflow, times, priority=None, **arguments):
    for _ in range(times):
        h.schedule(workflow, None, {"priority": priority}, **arguments)
    h.clock.millis += 1


def test_higher_goes_first_among_due_work(start):
    h = start(APP)
    for workflow, priority in ("last", None), ("low", None), ("high", None), ("last", 20), ("high", -20):
        schedule(h, workflow, 1, priority)
    h.work()
    assert notes(h) == ["last", "high", "low", "last", "high"]


def test_higher_goes_first_within_a_job(start):
    h = start(APP)
    h.run("both")
    assert notes(h) == ["high", "low", "last"]


def test_the_priority_of_a_start_holds_for_its_whole_job(start):
    h = start(APP)
    job = h.run("family", None, {"priority": 3})
    found = {(run.workflow, run.priority) for run in h.runs(job=job.job)}
    assert (job.priority, found) == (3, {("family", 3), ("high", 3), ("low", 3), ("last", 3)})
    assert [each.priority for each in h.app.jobs()] == [3, 0]  # a detached job is one of its own


def test_the_oldest_work_gets_every_tenth_turn(start):
    h = start(APP)
    schedule(h, "last", 2)
    schedule(h, "low", 1)
    schedule(h, "high", 22)
    h.work()
    assert streaks(notes(h)) == [("high", 9), ("last", 1), ("high", 9), ("last", 1), ("high", 4), ("low", 1)]


def test_newer_work_of_a_lower_priority_waits(start):
    h = start(APP)
    schedule(h, "high", 12)
    schedule(h, "low", 1)
    h.work()
    assert streaks(notes(h)) == [("high", 12), ("low", 1)]


def test_queues_of_one_priority_take_turns(start, monkeypatch):
    monkeypatch.setattr(batch, "MOST_RUNS", 1)
    h = start(APP.replace("priority: 10", "queue: other"))
    h.schedule("low", ("n", range(3)))
    schedule(h, "high", 3)
    h.work()
    assert notes(h) == ["low", "high"] * 3


def test_lists_in_one_lane_take_turns(start, monkeypatch):
    monkeypatch.setattr(batch, "MOST_RUNS", 1)
    h = start(APP.replace("text: low", 'text: "${n}"'))
    for n in 1, 2:
        h.schedule("low", ("n", [n] * 3), {"priority": 5})
    for _ in range(6):
        h.clock.millis += 10
        h.worker.step()
    assert notes(h) == ["1", "2"] * 3


LIMITS = {
    "room": {"service": "", "workflow": ""},
    "concurrency": {"service": "", "workflow": "concurrency: 1"},
    "rate": {"service": "", "workflow": "rate: 1/s"},
    "a service's concurrency": {"service": ", concurrency: 1", "workflow": ""},
    "a service's rate": {"service": ", rate: 1/s", "workflow": ""},
}


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("limit", LIMITS)
def test_higher_gets_the_next_place_and_the_oldest_every_tenth(start, web, limit, as_list):
    h = start(CALLS % (LIMITS[limit] | {"url": web.url}))
    worker = h.new_worker(calls=1 if limit == "room" else 50)
    for what, times, priority in ("low", 5, None), ("high", 20, 10):
        if as_list:
            h.schedule("call", ("what", [what] * times), {"priority": priority})
        else:
            schedule(h, "call", times, priority, what=what)
        if what == "low":
            worker.step()
        h.clock.millis += 1
    h.work("1m", worker)
    sent = streaks(request.path[1:] for request in web.requests)
    assert [what for what, _ in sent[:5]] == ["low", "high", "low", "high", "low"]
    assert [count for what, count in sent[:5] if what == "low"] == [1, 1, 1]
    assert all(7 <= count <= 9 for what, count in sent[:5] if what == "high")
    assert sum(count for _, count in sent) == 25
