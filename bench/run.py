"""Treadle's benchmarks, with full durability and history, as an app has them by default.

    python bench/run.py [CASE ...] [--database sqlite|postgres] [--quick]

| case    | measures                                                                              |
|---------|---------------------------------------------------------------------------------------|
| chain   | runs a second in a chain that creates one thing per run, against the database's peer |
| list    | the same, on a list                                                                   |
| linear  | time, storage and memory of both list-passing loops, at 1,000,000 items and 100,000   |
| drain   | time to empty a list field from either end, at 200,000 items and 20,000               |
| import  | an import with unique fields against one without, and how long it holds up a run      |
| latency | how soon a new run starts while a big chain and a big list are running                |
| idle    | how soon it starts on an idle worker, and that worker's share of a core               |
| calls   | 2,000 HTTP calls of 100 ms, against the ideal time for 50 at once                     |
| trips   | speed and round trips of lists, chains and jobs, on a PostgreSQL 1 ms further away    |
| workers | one list on PostgreSQL with 4 and 16 workers, against one worker                      |
| python  | the chain and the list as Python functions, against the same in YAML                  |
| flows   | flows a second, each of five transaction steps, against DBOS                          |
| steps   | the time of a flow of 10,000 steps, against one of 1,000                              |
| waiting | what 100,000 waiting flows add to a worker's memory, and to the time of other work    |
| api     | calls of a workflow that creates a thing, against an empty endpoint                   |
| pages   | each page of the dashboard with 1,000,000 runs and things, against 1,000              |
| watched | how much an open dashboard slows a job                                                |
| editor  | checking and completion after an edit, in an app of 500 workflows against one of 5    |
| history | claiming, `jobs` and `status` beside 5,000,000 finished runs and 1,000,000 waiting    |
| memory  | a worker's peak memory over 10,000,000 runs. It takes minutes, so it must be named    |

Every measurement has a new database and a `treadle work` process that is already warm. Its clock runs from the schedule
call until the last row is seen committed, and it counts only if every row is then there once. Rates and times are
medians of 3, with the two sides of a ratio taking turns. `--quick` takes small sizes, once, to show that the cases
work: its figures mean little.

To add a case, write a function of a `Setting` that yields figures, and name it in CASES. compare.py runs all the peers;
they are listed in engines.py. It needs the `dev` extra and a machine with nothing else to do.
"""

import argparse
import signal
import sys

from cases import (
    api,
    calls,
    dashboard,
    draining,
    editor,
    flows,
    history,
    imports,
    latency,
    linear,
    memory,
    python,
    round_trips,
    throughput,
    workers,
)
from databases import DATABASES
from driver import Setting
from report import describe_machine, show

CASES = {
    "chain": throughput.chain,
    "list": throughput.on_a_list,
    "linear": linear.measure,
    "drain": draining.measure,
    "import": imports.measure,
    "latency": latency.busy,
    "idle": latency.idle,
    "calls": calls.measure,
    "trips": round_trips.measure,
    "workers": workers.measure,
    "python": python.measure,
    "flows": flows.rate,
    "steps": flows.length,
    "waiting": flows.waiting,
    "api": api.measure,
    "pages": dashboard.pages,
    "watched": dashboard.watched,
    "editor": editor.measure,
    "history": history.measure,
    "memory": memory.measure,
}
USUAL = [name for name in CASES if name != "memory"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all but `memory`, if none is named")
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    parser.add_argument("--quick", action="store_true", help="small sizes, once")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case `{unknown[0]}`. Choose from: {', '.join(CASES)}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that workers and servers are stopped

    with DATABASES[options.database]() as database:
        print(describe_machine(database), end="\n\n")
        setting = Setting(database, options.quick)
        show((name, figure) for name in options.cases or USUAL for figure in CASES[name](setting))
    if options.quick:
        print("\nThese are --quick figures: too small to judge by.")


if __name__ == "__main__":
    main()
