"""Lists of several shapes on PostgreSQL, with a proxy before the worker that adds 1 ms to each round trip.

The proxy counts the worker's round trips, other than its heartbeats. The driver connects directly.
"""

import sys
import time

from report import Figure

ITEMS, SECONDS, DELAY = 20_000, 4, 0.001
SHAPES = {  # by their workflows in functions.py
    "upsert": "create_or_change",
    "look_up": "one search",  # among the things that `upsert` has made
    "keyed": "concurrency with per",
    "empty_call": "calls that do nothing",
    "at_100": "rate 100/s",
    "at_1000": "rate 1000/s",
}


def measure(setting):
    if setting.database.name != "PostgreSQL":
        return
    rounds = [_round(setting) for _ in setting.rounds]
    for workflow, name in SHAPES.items():
        rates, trips = zip(*(each[workflow] for each in rounds), strict=True)
        yield Figure.median(f"{name}: runs", rates, "/s")
        yield Figure.median(f"{name}: round trips for 100 runs", [100 * each for each in trips], "")


def _round(setting):
    with (
        setting.place() as (folder, environ),
        setting.database.proxy(environ, DELAY) as proxy,
        setting.python_site(folder, environ, TREADLE_DATABASE_URL=proxy.url) as site,
    ):
        seconds = 1 if setting.quick else SECONDS
        return {workflow: _list(site, proxy, workflow, setting.size(ITEMS), seconds) for workflow in SHAPES}


def _list(site, proxy, workflow, size, seconds):
    """Returns runs a second and round trips a run, until the list ends or for that many seconds."""
    job = site.app.schedule(workflow, for_each=("number", tuple(map(float, range(size))))).job
    began, before = time.monotonic(), proxy.round_trips
    while True:
        time.sleep(0.02)
        report = site.app.job(job)
        spent, trips, done = time.monotonic() - began, proxy.round_trips - before, report.runs["done"]
        if report.state != "active" or (done and spent >= seconds):
            break
    if report.state not in ("active", "done"):
        sys.exit(f"The list of `{workflow}` is {report.state}.")
    site.app.cancel([job])
    return done / spent, trips / done
