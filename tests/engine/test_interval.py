"""A list's `interval` holds between any two items, whatever has made them late."""

from itertools import pairwise

import pytest

APP = """
types:
  Sent: {n: number, at: date}
  Block: {}
workflows:
  go:
    steps: [{schedule: send, for_each: "[1, 2, 3, 4, 5, 6]", interval: 10s, with: {n: "${this}"}}]
  send:
    parameters: {n: number}
    steps:
      - {fail: Blocked., only_when: "search for Block:count > 0"}
      - {create: Sent, set: {n: "${n}", at: "${current date/time}"}}
  block: {steps: [create: Block]}
  unblock: {steps: [delete: search for Block]}
"""


def gaps(app):
    assert sorted(app.eval("search for Sent's n")) == [1, 2, 3, 4, 5, 6]
    times = app.app.data.evaluate("search for Sent's at")
    return [(later - earlier).total_seconds() for earlier, later in pairwise(times)]


def test_after_downtime(start):
    app = start(APP)
    app.run("go")
    app.clock.millis += 45_000
    app.work("1s")
    assert {run.waiting_for for run in app.runs("waiting")[:3]} == {"the limit of the `interval` of job-2"}
    app.work("1h")
    assert app.eval("search for Sent's n") == [1, 2, 3, 4, 5, 6]
    assert gaps(app) == [45, 10, 10, 10, 10]


@pytest.mark.parametrize("everything", [False, True])
def test_after_a_pause(start, everything):
    app = start(APP)
    ids = [app.run("go").job]
    app.app.pause(None if everything else ids)
    app.work("100s")
    app.app.resume(None if everything else ids)
    app.work("1h")
    assert gaps(app) == [100, 10, 10, 10, 10]


def test_after_a_retry(start):
    app = start(APP)
    app.run("block")
    job = app.run("go").job
    app.work("1h")
    app.run("unblock")
    app.app.retry([job])
    app.work("1h")
    assert gaps(app) == [10] * 5


def test_after_waiting_for_another_limit(start, web):
    web.answer = lambda request: (429, {}, {"Retry-After": "45"}) if len(web.requests) == 1 else (200, {})
    text = APP.replace('{fail: Blocked., only_when: "search for Block:count > 0"}', "{http: {service: crm, url: /}}")
    app = start(f"services: {{crm: {{url: '{web.url}'}}}}" + text)
    app.run("go")
    app.work("1h")
    assert min(gaps(app)) == 10
