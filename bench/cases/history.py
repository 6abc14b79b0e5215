"""Years of history, and much that waits for next year, slow down neither claiming work nor looking at it.

Each waiting run is a job of its own, as with one reminder for each user. The empty database has just enough of them to
fill the plain listing, so that both list as many jobs. `jobs --all` and `jobs --json` list all, and are not timed.
"""

import statistics
import sys
import time
from datetime import timedelta

from report import Figure

from treadle.app.engine import MOST_UNFINISHED
from treadle.app.status import status

HISTORY, WAITING = 5_000_000, 1_000_000
RUNS_IN_A_JOB = 100  # finished
LISTED = 20
CLAIMS = 2000  # jobs of one run each, since a chain claims only once a batch
LOOKS = 50


def measure(setting):
    with setting.site() as empty, setting.site() as full:
        _fill(empty, 0, 2 * MOST_UNFINISHED)  # the latest, and the next due
        _fill(full, setting.size(HISTORY), setting.size(WAITING))
        for name, cost in [
            ("claiming a job", lambda site: _claim(site, setting.size(CLAIMS))),
            ("listing jobs", lambda site: _look(lambda: site.app.jobs(latest=LISTED))),
            ("status", lambda site: _look(lambda: _status(site))),
        ]:
            small, large = zip(*([cost(empty), cost(full)] for _ in setting.rounds), strict=True)
            yield (small := Figure.median(f"{name}, empty", small, " ms"))
            yield (large := Figure.median(f"{name}, full", large, " ms"))
            yield Figure(f"{name}: growth", large.value / small.value, "x")
        if len(empty.app.jobs(latest=LISTED)) != len(full.app.jobs(latest=LISTED)):
            sys.exit("The two listings are not of the same length.")


def _claim(site, count):
    """The jobs are scheduled during a pause, so that only the worker's part is timed."""
    site.finish(site.app.schedule("clear").job)
    site.app.pause(None)
    for number in range(count):
        site.app.schedule("item", {"number": float(number)})
    with site.app.database.write(load=False) as unit:
        unit.tx.state.paused = False
    began = time.perf_counter()
    site.wait(site.rows, count)
    seconds = time.perf_counter() - began
    site.verify(count)
    return seconds / count * 1000


def _look(at):
    samples = []
    for _ in range(LOOKS):
        began = time.perf_counter()
        at()
        samples.append((time.perf_counter() - began) * 1000)
    return statistics.median(samples)


def _status(site):
    with site.app.database.read() as unit:
        return status(unit.tx)


def _fill(site, history, later):
    """With copies of rows that the engine has written."""
    for tx, count, job in _new_jobs(site, history // RUNS_IN_A_JOB):
        run, own = tx.new_runs(count * RUNS_IN_A_JOB), f"{job} + n"
        _copy(tx, "job", "id = 1", count, id=own, root=own, done=RUNS_IN_A_JOB)
        own = f"{job} + n / {RUNS_IN_A_JOB}"
        _copy(tx, "history", "last = 1", count * RUNS_IN_A_JOB, last=f"{run} + n", job=own, root=own)
    first = site.app.schedule("item", {"number": 0.0}, after=timedelta(days=365)).job.removeprefix("job-")
    for tx, count, job in _new_jobs(site, later - 1):
        run, own = f"{tx.new_runs(count)} + n", f"{job} + n"
        wakes = {name: f"{name} + {own}" for name in ("due", "wake", "root_wake")}
        _copy(tx, "job", f"id = {first}", count, id=own, root=own, first_run=run, **wakes)
        _copy(tx, "queue", f"job = {first}", count, last=run, id=run, job=own, root=own, **wakes)
    with site.app.database.write(load=False) as unit:
        if unit.tx.journal.dialect.keeps_statistics:  # as autovacuum would have by then
            unit.tx.journal.execute("ANALYZE")
        counts = [unit.tx.journal.value(f"SELECT count(*) FROM treadle_{name}") for name in ("history", "queue")]
    if counts[0] < history or counts[1] != later:
        sys.exit(f"The database has {counts[0]:,} runs of history and {counts[1]:,} waiting.")


def _new_jobs(site, total):
    """A transaction for each thousand, with how many ids it has taken and the first of them."""
    for done in range(0, total, 1000):
        with site.app.database.write(load=False) as unit:
            jobs = [unit.tx.new_job() for _ in range(min(1000, total - done))]
            if jobs[-1] != jobs[0] + len(jobs) - 1:
                sys.exit("The new jobs' ids are not in a row.")
            yield unit.tx, len(jobs), jobs[0]


def _copy(tx, table, where, count, **changes):
    """`n` is the number of the copy."""
    columns = [name for owner, name, _ in tx.journal.query(tx.journal.dialect.columns) if owner == f"treadle_{table}"]
    tx.journal.execute(
        f"WITH RECURSIVE copies(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM copies WHERE n < {count - 1}) "
        f"INSERT INTO treadle_{table} ({', '.join(columns)}) "
        f"SELECT {', '.join(str(changes.get(name, name)) for name in columns)} "
        f"FROM (SELECT * FROM treadle_{table} WHERE {where} LIMIT 1) AS original, copies"
    )
