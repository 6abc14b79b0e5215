"""One list on PostgreSQL, with more and more workers. It has 400 items for each, or 800 where all change one row.

The items sleep for 5 ms, which stands for work on the worker's own machine, so few cores are enough. The last three
lists do not sleep. One shows what this machine's cores allow, which the workers and the server share. The others are
3,000 transfers between random rows, which block each other.
"""

import random
import sys
import time
from typing import NamedTuple

import psutil
import psycopg
from report import Figure

ITEMS = 400  # for each worker
QUICK_ITEMS = 50_000  # of the list whose items do not sleep
TRANSFERS = 3000
WARM_UP = 50  # items for each worker, since new ones have yet to set up SQLAlchemy
WORKERS = (1, 4, 16)


class Shape(NamedTuple):
    name: str
    workflow: str  # in functions.py
    is_hot: bool = False  # all items change the same thing or row


SHAPES = (
    Shape("each changes its thing", "slow_change"),
    Shape("each changes its own row", "slow_own"),
    Shape("each changes its own row, and the statement sleeps", "slow_statement"),
    Shape("all change one thing", "slow_change", is_hot=True),
    Shape("all change one row", "slow_own", is_hot=True),
    Shape("no sleep", "quick_change"),
    Shape("transfers among 10 rows", "transfer_among_few"),
    Shape("transfers among 5,000 rows", "transfer_among_many"),
)


def measure(setting):
    if setting.database.name != "PostgreSQL":
        return
    rounds = [_round(setting) for _ in setting.rounds]
    for shape in SHAPES:
        yield Figure.median(f"{shape.name}: 1 worker", [each[shape, 1][0] for each in rounds], "/s")
        for count in WORKERS[1:]:
            ratios = [each[shape, count][0] / each[shape, 1][0] for each in rounds]
            yield Figure.median(f"{shape.name}: {count} workers", ratios, "x")
        micros = [each[shape, WORKERS[-1]][1] * 1e6 for each in rounds]
        yield Figure.median(f"{shape.name}: server CPU a run, with {WORKERS[-1]}", micros, " µs")


def _round(setting):
    found = {}
    with (
        setting.place() as (folder, environ),
        setting.python_site(folder, environ) as site,
        psycopg.connect(environ["TREADLE_DATABASE_URL"], autocommit=True) as own,
    ):
        own.execute("CREATE TABLE own (id integer PRIMARY KEY, n integer NOT NULL)")
        own.execute("INSERT INTO own SELECT id, 0 FROM generate_series(0, %s) id", [ITEMS * WORKERS[-1]])
        size = setting.size(QUICK_ITEMS)
        site.finish(site.app.schedule("item", for_each=("number", (0.0,) * size)).job, size)
        rows = tuple(site.app.data.evaluate("search for Row"))
        for count in WORKERS:
            site.add_workers(count)
            _list(site, own, "slow_own", ("number", tuple(map(float, range(WARM_UP * count)))))
            for shape in SHAPES:
                found[shape, count] = _list(site, own, shape.workflow, _items(setting, shape, rows, count))
    return found


def _items(setting, shape, rows, workers):
    """Returns the parameter that a list's items are for, and the items."""
    workflow = shape.workflow
    if workflow.startswith("transfer"):
        return "number", tuple(map(float, random.Random(0).sample(range(10**9), setting.size(TRANSFERS))))
    size = len(rows) if workflow == "quick_change" else setting.size(ITEMS) * (2 if shape.is_hot else workers)
    parameter, values = ("row", rows) if workflow.endswith("_change") else ("number", tuple(map(float, range(size))))
    return parameter, values[:1] * size if shape.is_hot else values[:size]


def _list(site, own, workflow, items):
    """Returns runs a second, and the seconds of processor that the server spent on each."""
    size = len(items[1])

    def total():
        return (
            site.app.data.evaluate("search for Row's number:sum") + own.execute("SELECT sum(n) FROM own").fetchone()[0]
        )

    before, cpu, began = total(), _server_seconds(own), time.perf_counter()
    site.finish(site.app.schedule(workflow, for_each=items).job, size)
    seconds, cpu = time.perf_counter() - began, _server_seconds(own) - cpu
    if (changes := total() - before) != size:
        sys.exit(f"The list of `{workflow}` made {changes:,.0f} changes, and not {size:,}.")
    return size / seconds, cpu / size


def _server_seconds(connection):
    server = psutil.Process(connection.info.backend_pid).parent()
    return sum(server.cpu_times()[:4]) + sum(sum(each.cpu_times()[:2]) for each in server.children())
