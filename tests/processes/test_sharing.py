"""Limits and calendars are one for all workers. Times are only lower bounds, which a slow machine cannot break."""

import time
from datetime import datetime, timedelta
from itertools import pairwise

from support.apps import EVERY_SECOND
from support.processes import wait_until

LIMITED = """
services:
  api:
    url: ${env API}
    rate: 10/s
    headers:
      Worker: ${env WORKER}
workflows:
  call:
    parameters: {n: number}
    steps:
      - http:
          service: api
          url: /${n}
"""

ONE_AT_A_TIME = """
types:
  Event: {name: text}
workflows:
  call:
    concurrency: 1
    parameters: {n: number}
    steps:
      - {create: Event, set: {name: start}}
      - http:
          url: ${env API}/${n}
      - {create: Event, set: {name: end}}
"""


def numbers(count):
    return "n", tuple(map(float, range(count)))


def test_four_workers_keep_one_limit_of_10_calls_a_second(open_site, web):
    site = open_site(LIMITED)
    site.workers(4, "--calls", "1")
    web.block()  # each worker is stuck on its one call, so all four must take part
    job = site.schedule("call", numbers(44))
    web.wait_for(4)
    released = time.monotonic()
    web.release()
    assert site.ended(job).state == "done"

    assert sorted(request.path for request in web.requests) == sorted(f"/{n}" for n in range(44))
    assert {request.headers["Worker"] for request in web.requests} == set("0123")
    times = sorted(request.at for request in web.requests[4:])
    assert all(at - released > place * 0.099 for place, at in enumerate(times))
    # Up to four calls may have been let through, and not yet have arrived, when any second begins.
    assert all(later - earlier > 0.99 for earlier, later in zip(times, times[10 + 4 :], strict=False))


def test_a_concurrency_of_one_means_no_overlap_across_workers(open_site):
    site = open_site(ONE_AT_A_TIME)
    site.workers(3)
    for job in [site.schedule("call", numbers(20)) for _ in range(3)]:
        assert site.ended(job).state == "done"
    assert site.eval("search for Event's name") == ["start", "end"] * 60


def test_each_tick_is_one_run_however_many_workers_there_are_and_die(open_site):
    site = open_site(EVERY_SECOND)
    workers = site.workers(4)
    first = site.eval("search for Tick:count")
    wait_until(lambda: site.eval("search for Tick:count") >= first + 3)
    for worker in workers[:2]:
        worker.kill()
    wait_until(lambda: site.eval("search for Tick:count") >= first + 6)
    ticks = sorted(map(datetime.fromisoformat, site.eval("search for Tick's due")))
    assert {later - earlier for earlier, later in pairwise(ticks)} == {timedelta(seconds=1)}
