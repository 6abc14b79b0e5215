"""Taking an item off a list field, at either end, costs no more when the list is ten times as long."""

import time

from report import Figure

SIZE = 20_000
ENDS = {"from the front": "take_first", "from the back": "take_last"}


def measure(setting):
    sizes = setting.size(SIZE), setting.size(SIZE) * 10
    for name, workflow in ENDS.items():
        rounds = [[_seconds(setting, workflow, size) for size in sizes] for _ in setting.rounds]
        small, large = (
            Figure.median(f"{name}: time, {size:,} items", [each[place] for each in rounds], " s")
            for place, size in enumerate(sizes)
        )
        yield from (small, large, Figure(f"{name}: growth in time", large.value / small.value, "x"))


def _seconds(setting, workflow, size):
    with setting.site() as site:
        queue, _ = site.app.data.write("Queue", lambda it: it.create({"numbers": tuple(map(float, range(size)))}))
        began = time.perf_counter()
        site.finish(site.app.schedule(workflow, {"queue": queue, "left": float(size)}).job, size)
        seconds = time.perf_counter() - began
        site.verify(size)
    return seconds
