"""Work of several shapes on PostgreSQL, with a proxy before the worker that adds 1 ms to each round trip.

The proxy counts the worker's round trips, other than its heartbeats. The driver connects directly.
"""

import sys
import time
from datetime import timedelta
from math import inf

from report import Figure

from treadle.engine.lifecycle.request import StartRequest

ITEMS, SECONDS, DELAY = 20_000, 4, 0.001
LISTS = {  # by their workflows in functions.py
    "upsert": "create_or_change",
    "look_up": "one search",  # among the things that `upsert` has made
    "keyed": "concurrency with per",
    "empty_call": "calls that do nothing",
    "at_100": "rate 100/s",
    "at_1000": "rate 1000/s",
    "call_at_1000": "calls at rate 1000/s",
    "async_call_at_1000": "async calls at rate 1000/s",
}
SETTLE = 0.3  # seconds for the calls that a cancelled list has booked to end, before the next work is timed
INTERVALS = 1, 10  # milliseconds


def measure(setting):
    if setting.database.name != "PostgreSQL":
        return
    rounds = [_round(setting) for _ in setting.rounds]
    for name in rounds[0]:
        rates, trips = zip(*(each[name] for each in rounds), strict=True)
        yield Figure.median(f"{name}: runs", rates, "/s")
        yield Figure.median(f"{name}: round trips for 100 runs", [100 * each for each in trips], "")


def _round(setting):
    with (
        setting.place() as (folder, environ),
        setting.database.proxy(environ, DELAY) as proxy,
        setting.python_site(folder, environ, TREADLE_DATABASE_URL=proxy.url) as site,
    ):
        seconds, numbers = 1 if setting.quick else SECONDS, tuple(map(float, range(setting.size(ITEMS))))
        figures = {
            name: _job(site, proxy, site.app.schedule(workflow, for_each=("number", numbers)).job, seconds)
            for workflow, name in LISTS.items()
        }
        for millis in INTERVALS:
            spaced = site.app.schedule("nothing", for_each=("number", numbers), interval=timedelta(milliseconds=millis))
            figures[f"interval of {millis} ms"] = _job(site, proxy, spaced.job, seconds)
        chain = site.app.schedule("look_up_next", {"number": 0.0, "total": float(len(numbers))})
        figures["one search, in a chain"] = _job(site, proxy, chain.job, seconds)
        for workflow in "look_up", "at_1000", "call_at_1000":
            name = f"{LISTS[workflow]}, in separate jobs"
            figures[name] = _separate_jobs(site, proxy, workflow, numbers[: len(numbers) // 4])
        return figures


def _separate_jobs(site, proxy, workflow, numbers):
    """Does as `_job`, until the last of them has ended. One worker takes them in order."""
    started = site.app.start_many([StartRequest(workflow, {"number": number}) for number in numbers], None)
    rate, trips = _job(site, proxy, started[-1].job, inf)
    return rate * len(numbers), trips / len(numbers)


def _job(site, proxy, job, seconds):
    """Returns runs a second and round trips a run, until the job ends or first commits after that many seconds."""
    began, before, done = time.monotonic(), proxy.round_trips, 0
    while True:
        time.sleep(0.02)
        report = site.app.job(job)
        spent, trips = time.monotonic() - began, proxy.round_trips - before
        has_committed, done = report.runs["done"] > done, report.runs["done"]
        if report.state != "active" or (has_committed and spent >= seconds):
            break
    if report.state not in ("active", "done"):
        sys.exit(f"The job of `{report.workflow}` is {report.state}.")
    if report.state == "active":
        site.app.cancel([job])
        time.sleep(SETTLE)
    return done / spent, trips / done
