"""From just before the schedule call, in another process than the worker's, to the new run's start.

History has the start of the run's batch, which in a busy worker can be some milliseconds before the run's own. So
the case also reports the moment when the run is seen committed, which is surely after it.
"""

import random
import sys
import time

from engines import TREADLE
from report import Figure

SAMPLES = 100
IDLE_SECONDS = 10


def busy(setting):
    with setting.site() as site:
        (site.folder / "numbers.txt").write_text("\n".join(map(str, range(1_000_000))))
        big = [
            site.command("schedule", "item", "--for-each", "number@numbers.txt")["job"],
            site.app.schedule("chain", {"total": 1e9}).job,
        ]
        before = [site.app.job(job).progress for job in big]
        started, committed = _sample(setting, site)
        for job, progress in zip(map(site.app.job, big), before, strict=True):
            if job.state != "active" or job.progress == progress:
                sys.exit(f"`{job.workflow}` was not running all the while, so the worker was not busy: {job}")
    yield Figure.median("until its batch begins, median", started, " ms")
    yield Figure.median("until it is seen committed, median", committed, " ms")
    yield Figure(f"until it is seen committed, worst of {len(committed)}", max(committed), " ms")


def idle(setting):
    """As the peers are measured: until the step's first line."""
    database = setting.database
    result = TREADLE[database.name].run(
        "latency", setting.size(SAMPLES), database.variables, idle_seconds=setting.size(IDLE_SECONDS)
    )
    yield Figure(f"until its first line, median of {result['n']}", result["median_ms"], " ms")
    yield Figure("the idle worker's share of a core", result["idle_cpu_percent"], "%")


def _sample(setting, site):
    started, committed = [], []
    for number in range(setting.size(SAMPLES)):
        time.sleep(random.uniform(0.02, 0.08))
        began = time.time()
        probe = site.app.schedule("item", {"number": float(number)})
        site.finish(probe.job)
        committed.append((time.time() - began) * 1000)
        started.append((site.app.run(probe.run).started.timestamp() - began) * 1000 + 1)  # history rounds down to 1 ms
    return started, committed
