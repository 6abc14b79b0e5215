"""Runs that went wrong, grouped by their cause."""

from collections.abc import Callable, Iterator, Sequence

from treadle.app.model import CauseReport
from treadle.cli.output import one_line
from treadle.values.words import counted

MOST_CAUSES = 5


def cause_lines(
    causes: Sequence[CauseReport], other_runs: int, retry: Callable[[str], str] | None = None
) -> Iterator[str]:
    """Yields each cause with its texts. `retry` returns the command that retries a group."""
    for cause in causes:
        first = cause.texts[0].run
        which = first if cause.count == 1 else f"the first is {first}"
        yield f"{counted(cause.count, 'run')} of {cause.workflow} {cause.state} ({which}):"
        yield from (f"  {one_line(each.text)}" for each in cause.texts)
        if cause.others and len(cause.texts) > 1:
            yield f"  And {cause.others:,} more like these."
        if retry:
            yield f"  Retry just these: {retry(cause.group)}"
    if other_runs:
        yield f"And {counted(other_runs, 'run')} with other errors."
