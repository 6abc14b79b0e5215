"""Runs that went wrong, grouped by their cause."""

from collections import Counter
from collections.abc import Iterable, Iterator

from treadle.app.model import RunReport, cause_of
from treadle.app.simulation import SimulatedRun
from treadle.cli.output import one_line
from treadle.values.words import counted

MOST_SHOWN = 5
MOST_KEPT = 1000


def cause_lines(runs: Iterable[RunReport | SimulatedRun]) -> Iterator[str]:
    first: dict[str, RunReport | SimulatedRun] = {}
    counts, rest = Counter[str](), 0
    for run in runs:
        rest += 1
        key = cause_of(run.workflow, run.state, run.error)
        if key in first or len(first) < MOST_KEPT:
            first.setdefault(key, run)
            counts[key] += 1
    for key, count in counts.most_common(MOST_SHOWN):
        run, rest = first[key], rest - count
        which = run.run if count == 1 else f"the first is {run.run}"
        yield f"{counted(count, 'run')} of {run.workflow} {run.state} ({which}):"
        yield f"  {one_line(run.error or '')}"
    if rest:
        yield f"And {counted(rest, 'run')} with other errors."
