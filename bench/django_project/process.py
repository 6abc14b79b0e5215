"""One process of compare_django.py: `enqueue TASK COUNT`, or `work COMMAND ...`. Its last line of output is JSON."""

import json
import sys
import time

import django
from django.core.management import call_command


def enqueue(name, count):
    from jobs import tasks

    call_command("migrate", run_syncdb=True, verbosity=0)
    task = getattr(tasks, name)
    start = getattr(task, "enqueue", None) or task.defer
    start(number=0)  # which connects
    began = time.perf_counter()
    for number in range(1, int(count)):
        start(number=number)
    return time.perf_counter() - began


def work(*command):
    from jobs import tasks

    print("ready", flush=True)
    input()
    call_command(*command)
    return tasks.done


if __name__ == "__main__":
    django.setup()
    print(json.dumps({"enqueue": enqueue, "work": work}[sys.argv[1]](*sys.argv[2:])))
