"""HTTP calls overlap as far as they may. A POST is not safe to repeat, so each opens a connection of its own."""

import statistics
import sys
import time

from peers.harness import http_server
from report import Figure

SIZE, AT_ONCE, SECONDS = 2000, 50, 0.1


def measure(setting):
    size, results = setting.size(SIZE), {"get": [], "post": []}
    ideal = size / AT_ONCE * SECONDS
    for _ in setting.rounds:
        for method, samples in results.items():
            samples.append(_calls(setting, method, size))
    for method, samples in results.items():
        name, (times, answers) = method.upper(), zip(*samples, strict=True)
        yield Figure.median(f"{name}: {size:,} calls, {AT_ONCE} at once", times, " s")
        yield Figure.median(f"{name}: the server's mean time to answer", answers, " ms")
        yield Figure(f"{name}: against the ideal {ideal:g} s", statistics.median(times) / ideal, "x")


def _calls(setting, method, size):
    with http_server(SECONDS) as (url, stop), setting.site("--calls", str(AT_ONCE), API=url) as site:
        began = time.monotonic()
        site.app.schedule(method, for_each=("number", tuple(map(float, range(size)))))
        site.wait(site.rows, size)
        seconds = time.monotonic() - began
        site.verify(size)
        seen = stop()
    if not seen["calls"] == seen["distinct"] == size or seen["most_at_once"] > AT_ONCE:
        sys.exit(f"The server did not get {size:,} calls, once each and at most {AT_ONCE} at once: {seen}")
    return seconds, seen["mean_seconds"] * 1000
