"""The chain and the list as Python functions, beside the same in YAML."""

import time

from report import Figure

SIZE = 20_000


def measure(setting):
    size = setting.size(SIZE)
    starts = {
        "chain": ("chain", "python_chain", lambda app, name: app.schedule(name, {"total": float(size)})),
        "list": ("item", "python_item", lambda app, name: app.schedule(name, for_each=("number", numbers))),
    }
    numbers = tuple(map(float, range(size)))
    for workload, (*names, start) in starts.items():
        rates = [[_rate(setting, start, name, size) for name in names] for _ in setting.rounds]
        yield (yaml := Figure.median(f"{workload} in YAML, {size:,} runs", [each[0] for each in rates], "/s"))
        yield (python := Figure.median(f"{workload} in Python, {size:,} runs", [each[1] for each in rates], "/s"))
        yield Figure(f"{workload} in Python against YAML", python.value / yaml.value, "x")


def _rate(setting, start, name, size):
    with setting.place() as place, setting.python_site(*place) as site:
        began = time.monotonic()
        start(site.app, name)
        site.wait(site.rows, size)
        seconds = time.monotonic() - began
        site.verify(size)
    return size / seconds
