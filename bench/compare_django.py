"""Django tasks on Treadle, beside django-tasks' database backend and Procrastinate, on PostgreSQL.

    python bench/compare_django.py [TASK ...] [--count N] [--engines NAME ...]

The tasks are plain functions: `empty` does nothing, and `insert` creates a row through the ORM. One process enqueues
them one at a time, each in its own durable commit. Then workers drain the queue, timed from the first task's end to
the last one's, so that no start-up counts. Each engine is tried with each of its set-ups, and its best is shown.
Treadle and django-tasks keep every result, and Procrastinate deletes a job that succeeds, which is its fastest way.

It needs the `dev` extra, PostgreSQL's server and a machine with nothing else to do. The first time, it installs the
peers in .venv-peers.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psycopg
from databases import Postgres
from engines import peers_python
from report import describe_machine

PROCESS = Path(__file__).with_name("django_project") / "process.py"
TASKS = ("empty", "insert")

_TREADLE = "treadle work --until-idle"
_DB_WORKER = "db_worker --batch --no-startup-delay --no-reload --interval 0.01 --verbosity 0"
_PROCRASTINATE = "procrastinate worker --one-shot --delete-jobs successful --no-listen-notify --concurrency"
SET_UPS = {  # how many processes, and the command of each
    "treadle": [(1, _TREADLE), (2, _TREADLE)],
    "django-tasks-db": [(2, _DB_WORKER), (4, _DB_WORKER)],
    "procrastinate": [(2, f"{_PROCRASTINATE} 2"), (2, f"{_PROCRASTINATE} 8")],
}


class Rates(NamedTuple):
    """Tasks a second."""

    enqueued: float
    drained: float

    @property
    def both(self):
        return 1 / (1 / self.enqueued + 1 / self.drained)


def measure(server, python, engine, task, count, processes, command):
    with server.fresh() as variables, ExitStack() as stack:
        url = variables["TREADLE_DATABASE_URL"]
        environ = {**os.environ, "DJANGO_SETTINGS_MODULE": "settings", "BENCH_ENGINE": engine, "BENCH_URL": url}
        options = {"env": environ, "text": True, "stdout": subprocess.PIPE}
        enqueued = subprocess.run([python, PROCESS, "enqueue", task, str(count)], check=True, **options)
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("ANALYZE")  # as autovacuum would have by now, in a queue that is in use
        words = [python, PROCESS, "work", *command.split()]
        workers = []
        for _ in range(processes):
            workers.append(stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, **options)))
            stack.callback(workers[-1].kill)
        for worker in workers:
            worker.stdout.readline()
        for worker in workers:
            print(file=worker.stdin, flush=True)
        done = [each for worker in workers for each in _last_line(worker.communicate()[0])]
        with psycopg.connect(url) as connection:
            [rows] = connection.execute("SELECT count(*) FROM jobs_row").fetchone()
    numbers, times = zip(*done, strict=True)
    if sorted(numbers) != list(range(count)) or rows != (count if task == "insert" else 0):
        sys.exit(f"{engine} did not run each task once: {len(done):,} ran, and there are {rows:,} rows.")
    return Rates((count - 1) / _last_line(enqueued.stdout), (count - 1) / (max(times) - min(times)))


def _last_line(output):
    return json.loads(output.splitlines()[-1])


def show(task, best):
    print(f"\n| `{task}`, tasks a second | enqueued | drained | both |\n|---|--:|--:|--:|")
    rows = {engine: (*rates, rates.both) for engine, rates in best.items()}
    for engine, row in rows.items():
        print(f"| {engine} | {' | '.join(f'{rate:,.0f}' for rate in row)} |")
    if (own := rows.pop("treadle", None)) and rows:
        ratios = (rate / max(others) for rate, *others in zip(own, *rows.values(), strict=True))
        print(f"| Treadle over the faster peer | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=" or ".join(TASKS))
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--engines", nargs="+", choices=SET_UPS, default=list(SET_UPS))
    parser.add_argument("--peers-python", help="a Python that has the peers already")
    given = parser.parse_args()
    if not {*given.tasks} <= {*TASKS} or given.count < 2:
        parser.error(f"A task is {' or '.join(TASKS)}, and the count is at least 2.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that workers and the server are stopped
    with Postgres() as server:
        print(describe_machine(server))
        for task in given.tasks or TASKS:
            best = {}
            for engine in given.engines:
                python = sys.executable if engine == "treadle" else given.peers_python or peers_python()
                tried = []
                for processes, command in SET_UPS[engine]:
                    tried.append(rates := measure(server, python, engine, task, given.count, processes, command))
                    print(f"{processes} of `{command}`: {rates.enqueued:,.0f}, {rates.drained:,.0f}", file=sys.stderr)
                best[engine] = Rates(*map(max, zip(*tried, strict=True)))
            show(task, best)


if __name__ == "__main__":
    main()
