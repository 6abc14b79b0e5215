"""Runs that went wrong, grouped by their cause."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from treadle.app.model import RunReport, cause_of
from treadle.app.simulation import SimulatedRun
from treadle.cli.output import one_line
from treadle.values.words import counted

MOST_SHOWN = 5
MOST_KEPT = 1000


@dataclass(slots=True)
class _Cause:
    first: RunReport | SimulatedRun
    count: int = 0


def cause_lines(runs: Iterable[RunReport | SimulatedRun]) -> Iterator[str]:
    causes: dict[str, _Cause] = {}
    rest = 0
    for run in runs:
        rest += 1
        key = cause_of(run.workflow, run.state, run.error)
        if key in causes or len(causes) < MOST_KEPT:
            causes.setdefault(key, _Cause(run)).count += 1
    for cause in sorted(causes.values(), key=lambda cause: -cause.count)[:MOST_SHOWN]:
        run, rest = cause.first, rest - cause.count
        which = run.run if cause.count == 1 else f"the first is {run.run}"
        yield f"{counted(cause.count, 'run')} of {run.workflow} {run.state} ({which}):"
        yield f"  {one_line(run.error or '')}"
    if rest:
        yield f"And {counted(rest, 'run')} with other errors."
