"""A page costs no more with a thousand times the runs and things, and an open one barely slows a job.

The server is `treadle serve`, with its own worker. A search that finds nothing reads a whole window of rows, which a
small database does not have, so those pages have a time and no ratio.
"""

import json
import statistics
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from itertools import cycle

import httpx
from driver import PATIENCE, TREADLE
from report import Figure

from treadle.app import Engine

SMALL, LARGE, LOOP = 1000, 1_000_000, 500_000
OTHER_JOBS = 60  # enough to fill a page of jobs, and one of the scheduler
LOOKS = 15
SOONEST, REST = 1.0, 10  # as in dashboard.js

PAGES = {
    "overview": "/",
    "jobs": "/jobs",
    "a job": "/jobs/job-1",
    "scheduler": "/scheduler",
    "logs": "/logs",
    "logs of a job": "/logs?job=job-1",
    "logs of a workflow": "/logs?workflow=chain",
    "logs of failed runs": "/logs?state=failed",
    "a run": "/runs/run-500",
    "workflows": "/workflows",
    "a workflow": "/workflows/chain",
    "data": "/data/Row",
    "data, oldest first": "/data/Row?order=up",
    "data, filtered": "/data/Row?field=number&test=>&value=10",
    "workload": "/workload",
}
WINDOWED = {
    "a text that no run has": "/logs?text=nowhere",
    "a filter that nothing matches": "/data/Row?field=name&test=contains&value=nowhere",
    "a sort by a field with no index": "/data/Row?sort=name",
}


def pages(setting):
    with _served(setting) as small, _served(setting) as large:
        for (app, _), size in (small, SMALL), (large, setting.size(LARGE)):
            _loop(app, size)
            for number in range(OTHER_JOBS):
                app.schedule("item", {"number": float(number)}, after=timedelta(days=1))
        for name, path in (PAGES | WINDOWED).items():
            looks = [[_look(client, path) for _, client in (small, large)] for _ in range(LOOKS)]
            few, many = (statistics.median(times) * 1000 for times in zip(*looks, strict=True))
            if name in WINDOWED:
                yield Figure(f"{name} ({few:.1f} ms when small)", many, " ms")
            else:
                yield Figure(f"{name}: growth ({few:.1f} to {many:.1f} ms)", many / few, "x")


def watched(setting):
    alone, beside, looks = [], [], []
    for _ in setting.rounds:
        with _served(setting) as (app, _):
            alone.append(_loop(app, setting.size(LOOP)))
        with _served(setting) as (app, client), _watching(client, looks):
            beside.append(_loop(app, setting.size(LOOP)))
    yield (alone := Figure.median("a loop alone", alone, " s"))
    yield (beside := Figure.median("a loop with a dashboard open", beside, " s"))
    yield Figure("slowed by", 100 * (beside.value / alone.value - 1), "%")
    yield Figure.median("a page, meanwhile", [look * 1000 for look in looks], " ms")


@contextmanager
def _served(setting):
    with setting.place() as (folder, environ), ExitStack() as stack:
        app = stack.enter_context(Engine(folder, environ=environ))
        app.load()
        headers = {"Authorization": f"Bearer {app.auth.create_token('bench')}"}
        command = [TREADLE, "serve", "--port", "0", "--json"]
        server = subprocess.Popen(command, cwd=folder, env=environ, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        stack.enter_context(server)
        stack.callback(server.kill)
        url = json.loads(server.stdout.readline())["url"]
        client = stack.enter_context(httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False))
        _look(client, "/")
        yield app, client


def _loop(app, size):
    """Returns the seconds that it took, by the job's own record."""
    job, began = app.schedule("chain", {"total": float(size)}).job, time.monotonic()
    while (report := app.job(job)).state == "active" and time.monotonic() - began < PATIENCE:
        time.sleep(0.1)
    if report.state != "done" or app.data.evaluate("search for Row:count") != size:
        sys.exit(f"{job} is {report.state}, and did not write {size:,} rows.")
    return (report.ended - report.created).total_seconds()


def _look(client, path):
    began = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - began


@contextmanager
def _watching(client, looks):
    """Asks as often as the page's script does, for each of the live pages in turn."""
    ended, errors = threading.Event(), []

    def watch():
        paths, pause = cycle(["/", "/jobs/job-1", "/data/Row", "/logs", "/scheduler"]), 0.1
        try:
            while not ended.wait(pause):
                looks.append(_look(client, next(paths)))
                pause = max(SOONEST, REST * looks[-1])
        except httpx.HTTPError as error:
            errors.append(error)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    if errors:
        sys.exit(f"A page failed: {errors[0]}")
