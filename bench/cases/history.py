"""Years of history, and much that waits for next year, slow down neither claiming work nor looking at it.

Both databases have the same jobs to list: the latest finished ones, and a few that wait. The full one also has older
finished jobs with their history, and a row for each of the many runs that those few jobs are waiting on.
"""

import statistics
import sys
import time
from datetime import timedelta

from report import Figure

from treadle.app.status import status

HISTORY, WAITING = 5_000_000, 1_000_000
RUNS_IN_A_JOB = 100  # finished
WAITING_JOBS = 10
LISTED = 20
CLAIMS = 2000  # jobs of one run each, since a chain claims only once a slice
LOOKS = 50


def measure(setting):
    with setting.site() as empty, setting.site() as full:
        for site in (empty, full):
            year = timedelta(days=365)
            waiting = [site.app.schedule("item", {"number": 0.0}, after=year) for _ in range(WAITING_JOBS)]
        _fill(full, waiting, setting.size(HISTORY), setting.size(WAITING))
        for name, cost in [
            ("claiming a job", lambda site: _claim(site, setting.size(CLAIMS))),
            ("listing jobs", lambda site: _look(lambda: site.app.jobs(latest=LISTED))),
            ("status", lambda site: _look(lambda: _status(site))),
        ]:
            small, large = zip(*([cost(empty), cost(full)] for _ in setting.rounds), strict=True)
            yield (small := Figure.median(f"{name}, empty", small, " ms"))
            yield (large := Figure.median(f"{name}, full", large, " ms"))
            yield Figure(f"{name}: growth", large.value / small.value, "x", at_most=1.5)


def _claim(site, count):
    """The jobs are scheduled during a pause, so that only the worker's part is timed."""
    site.finish(site.app.schedule("clear").job)
    site.app.pause(None)
    for number in range(count):
        site.app.schedule("item", {"number": float(number)})
    with site.app.database.write(load=False) as ledger:
        ledger.tx.state.paused = False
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
    with site.app.database.read() as ledger:
        return status(ledger.tx)


def _fill(site, waiting, history, later):
    """With copies of rows that the engine has written."""
    jobs, each = history // RUNS_IN_A_JOB, later // len(waiting) - 1
    for first in range(0, jobs, 1000):
        with site.app.database.write(load=False) as ledger:
            tx, count = ledger.tx, min(1000, jobs - first)
            job, run = [tx.new_job() for _ in range(count)], tx.new_runs(count * RUNS_IN_A_JOB)
            if job[-1] != job[0] + count - 1:
                sys.exit("The new jobs' ids are not in a row.")
            own = f"{job[0]} + n"
            _copy(tx, "job", "id = 1", count, id=own, root=own, done=RUNS_IN_A_JOB)
            own = f"{job[0]} + n / {RUNS_IN_A_JOB}"
            _copy(tx, "history", "last = 1", count * RUNS_IN_A_JOB, last=f"{run} + n", job=own, root=own)
    for started in waiting:
        with site.app.database.write(load=False) as ledger:
            tx, job = ledger.tx, int(started.job.removeprefix("job-"))
            run = f"{tx.new_runs(each)} + n"
            _copy(tx, "queue", f"job = {job}", each, last=run, id=run, due="due + n", wake="wake + n")
            ledger.job(job).runs["waiting"] += each
    with site.app.database.write(load=False) as ledger:
        if ledger.tx.journal.dialect.concurrent:  # as autovacuum would have by then
            ledger.tx.journal.all("ANALYZE")
        counts = [ledger.tx.journal.value(f"SELECT count(*) FROM treadle_{name}") for name in ("history", "queue")]
    if counts[0] < history or counts[1] != later:
        sys.exit(f"The database has {counts[0]:,} runs of history and {counts[1]:,} waiting.")


def _copy(tx, table, where, count, **changes):
    """`n` is the number of the copy."""
    names = "SELECT name FROM pragma_table_info(?)"
    if tx.journal.dialect.concurrent:
        names = "SELECT column_name FROM information_schema.columns WHERE table_name = ?"
    columns = [name for (name,) in tx.journal.all(names, f"treadle_{table}")]
    tx.journal.all(
        f"WITH RECURSIVE copies(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM copies WHERE n < {count - 1}) "
        f"INSERT INTO treadle_{table} ({', '.join(columns)}) "
        f"SELECT {', '.join(str(changes.get(name, name)) for name in columns)} "
        f"FROM (SELECT * FROM treadle_{table} WHERE {where} LIMIT 1) AS original, copies"
    )
