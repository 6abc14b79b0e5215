"""A worker's memory is flat over a long chain. Its peak is the highest of at least ten readings a second."""

import sys

from report import Figure

RUNS, QUICK_RUNS = 10_000_000, 50_000


def measure(setting):
    total, peak, peaks = QUICK_RUNS if setting.quick else RUNS, 0, []
    with setting.site() as site:
        job = site.app.schedule("chain", {"total": float(total)}).job

        def progress():
            nonlocal peak
            peak = max(peak, site.worker_memory())
            return site.app.job(job).runs["done"]

        for tenth in range(1, 11):
            site.wait(progress, total * tenth // 10)
            peaks.append(peak / 1e6)
        if (rows := site.rows()) != total:
            sys.exit(f"Treadle wrote {rows:,.0f} rows, and not {total:,}.")
    yield Figure(f"peak memory after {total // 10:,} runs", peaks[0], " MB")
    yield Figure(f"peak memory after {total:,} runs", peaks[-1], " MB")
    yield Figure("growth", peaks[-1] / peaks[0], "x")
