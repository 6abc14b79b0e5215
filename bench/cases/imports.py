"""An import is as quick with unique fields as without, and holds up other writers only for its last moments."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from report import Figure

ROWS, MANY_ROWS = 100_000, 1_000_000


def measure(setting):
    size = setting.size(ROWS)
    rounds = [[_import(setting, name, size)[0] for name in ("Lead", "Contact")] for _ in setting.rounds]
    plain, unique = (
        Figure.median(f"{size:,} rows, {name}", [each[place] for each in rounds], " s")
        for place, name in enumerate(("no unique field", "two unique fields"))
    )
    yield from (plain, unique, Figure("unique fields against none", unique.value / plain.value, "x"))
    seconds, wait = _import(setting, "Contact", size := setting.size(MANY_ROWS))
    yield Figure(f"{size:,} rows, two unique fields", seconds, " s")
    yield Figure("longest that a run on another type waited", wait, " s")
    yield Figure("that wait against the import", wait / seconds, "x")


def _import(setting, type_name, size):
    """Returns the seconds that the command took, and the longest that a run took from its start meanwhile."""
    with setting.site() as site, ThreadPoolExecutor(1) as thread:
        with (site.folder / "rows.csv").open("w") as file:
            file.write("name,email,number\n")
            file.writelines(f"Person {n},{n * 7919 % size}@example.com,{n}\n" for n in range(size))
        began, longest = time.perf_counter(), 0.0
        command = thread.submit(lambda: (site.command("import", "rows.csv", "--type", type_name), time.perf_counter()))
        while not command.done():
            asked = time.perf_counter()
            site.finish(site.app.schedule("item", {"number": 1.0}).job)
            longest = max(longest, time.perf_counter() - asked)
            time.sleep(0.1)
        result, ended = command.result()
        if result["created"] != size:
            sys.exit(f"Treadle imported {result['created']:,} rows, and not {size:,}.")
    return ended - began, longest
