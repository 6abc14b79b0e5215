"""Loops that pass a list on cost no more for each item when the list is ten times as long."""

import time
from typing import NamedTuple

from report import Figure

SIZE = 100_000
LOOPS = {"by index": "by_index", "minus the first": "minus_first"}


class Cost(NamedTuple):
    seconds: float
    storage: float  # MB
    memory: float  # MB: the peak of the worker or of the command that scheduled, whichever is higher


def measure(setting):
    sizes = setting.size(SIZE), setting.size(SIZE) * 10
    for name, workflow in LOOPS.items():
        rounds = [[_cost(setting, workflow, size) for size in sizes] for _ in setting.rounds]
        for what, field, unit in [("time", "seconds", " s"), ("storage", "storage", " MB")]:
            small, large = (
                Figure.median(
                    f"{name}: {what}, {size:,} items", [getattr(costs[place], field) for costs in rounds], unit
                )
                for place, size in enumerate(sizes)
            )
            yield from (small, large, Figure(f"{name}: growth in {what}", large.value / small.value, "x"))
        peak = max(cost.memory for costs in rounds for cost in costs)
        yield Figure(f"{name}: peak memory of any process", peak, " MB")


def _cost(setting, workflow, size):
    with setting.site() as site:
        with (site.folder / "names.txt").open("w") as file:
            file.writelines(f"{number:032}\n" for number in range(size))  # as long as a thing's id
        empty = setting.database.size(site.folder, site.environ)
        job = site.command("schedule", workflow, "names@names.txt")["job"]
        site.finish(job, size)
        # From the schedule call within the command: counting its start-up would flatter the ratio.
        seconds = time.time() - site.app.job(job).created.timestamp()
        site.stop()
        cost = Cost(seconds, (setting.database.size(site.folder, site.environ) - empty) / 1e6, site.peak_memory / 1e6)
        site.verify(size)
    return cost
