"""Cancelling some items of a list leaves the rest as they were."""

from datetime import timedelta

import pytest
from support.harness import START

APP = """
types:
  Note: {n: number, at: date, text: text}
workflows:
  note:
    parameters: {n: number}
    steps: [{create: Note, set: {n: "${n}", at: "${current date/time}"}}]
  limited:
    rate: 1/s
    parameters: {n: number}
    steps: [{create: Note, set: {n: "${n}"}}]
  all:
    parameters: {items: list of number}
    steps:
      - schedule: note
        for_each: items
        after: 1h
        with: {n: "${this}"}
        then: {schedule: report, with: {text: "${job's done} done, ${job's failed} failed"}}
  report:
    parameters: {text: text}
    steps: [{create: Note, set: {text: "${text}"}}]
"""
GONE = [1, 4, 5, 9, 12]
LEFT = [n for n in range(1, 13) if n not in GONE]


def cancel(h, job, items):
    runs = [run.run for run in h.runs("waiting", job)]
    assert h.app.cancel([runs[n - 1] for n in items]).runs == len(items)


@pytest.mark.parametrize("workflow", ["note", "limited"])
@pytest.mark.parametrize("interval", [None, timedelta(minutes=1)])
@pytest.mark.parametrize("late", [0, 86_400_000])
def test_the_rest_run_in_order(start, workflow, interval, late):
    h = start(APP)
    job = h.schedule(workflow, ("n", range(1, 13)), {"after": timedelta(hours=1), "interval": interval})
    cancel(h, job, GONE[::-1])
    assert [h.app.run(run.run).arguments["n"] for run in h.runs("waiting")] == LEFT
    h.clock.millis += late
    h.work("2h")
    assert h.eval("search for Note's n") == LEFT
    report = h.app.job(job)
    assert (report.state, report.runs["done"], report.runs["cancelled"], report.runs["waiting"]) == ("done", 7, 5, 0)


def test_the_rest_keep_their_times(start):
    h = start(APP)
    cancel(h, h.schedule("note", ("n", range(1, 13)), {"interval": timedelta(minutes=1)}), GONE)
    h.work("1h")
    assert h.eval("search for Note's at") == [f"{START + timedelta(minutes=n - 1):%FT%T}.000Z" for n in LEFT]


def test_items_that_wait_at_a_limit_keep_their_order(start):
    h = start(APP)
    job = h.run("limited", ("n", range(1, 13))).job
    cancel(h, job, [3, 6])  # of those that wait
    h.work("1m")
    assert h.eval("search for Note's n") == [1, 2, 3, 5, 6, 8, 9, 10, 11, 12]


def test_then_counts_only_what_was_done(start):
    h = start(APP)
    cancel(h, h.run("all", items=list(range(1, 13))).job, GONE)
    h.work("2h")
    assert h.eval("search for Note(text is not empty)'s text") == ["7 done, 0 failed"]
