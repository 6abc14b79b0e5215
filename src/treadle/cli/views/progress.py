"""Where a job is, on stderr: a live bar in a terminal, and a line now and then anywhere else."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, tzinfo

from treadle.cli.output import tell
from treadle.cli.views.text import counts_text, date_text, span_text
from treadle.engine.admin.reports import JobReport
from treadle.store.records import DONE, FAILED, HELD, RUNNING
from treadle.values.words import counted

RATE_WINDOW = 20.0  # seconds
FIRST_LINE, MOST_BETWEEN_LINES = 2.0, 60.0  # seconds; the gap doubles from one to the other
NARROWEST_BAR, WIDEST_BAR = 10, 30


class Progress:
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._marks: deque[tuple[datetime, int]] = deque()  # when the count was seen to move, and to what
        self._total: int | None = None

    def describe(self, job: JobReport, now: datetime) -> str:
        done = job.progress if job.total else job.runs[DONE]
        parts = [f"{done:,} of {job.total:,}" if job.total else f"{counted(done, 'run')} done"]
        parts.append(counts_text({state: job.runs[state] for state in (FAILED, HELD)}))
        parts.append(counted(job.failed_steps, "failed step") if job.failed_steps else "")
        dealt_with = done + job.runs[FAILED] + job.runs[HELD]
        rate = self._rate(dealt_with, job.total, now)
        wait = (job.next_due - now).total_seconds() if job.next_due and not job.runs[RUNNING] else 0
        if job.next_due and wait > RATE_WINDOW:
            parts.append(f"next run in {span_text(wait)}, at {date_text(job.next_due, self._zone)}")
        else:
            parts.append(_rate_text(rate) if rate else "")
            if rate and job.total and dealt_with < job.total:
                parts.append(f"{span_text(max(1, (job.total - dealt_with) / rate))} left")
            parts.append(f"next run in {span_text(wait)}" if wait >= 1 else "")
            parts.append(f"{counted(job.runs[RUNNING], 'call')} open" if job.runs[RUNNING] else "")
        return ", ".join(filter(None, parts))

    def _rate(self, done: int, total: int | None, now: datetime) -> float:
        """Per second, between moves of the count, so that a paced loop's rate does not sag as it waits."""
        marks = self._marks
        if (total is None) != (self._total is None):  # it now counts something else
            marks.clear()
        self._total = total
        if not marks or marks[-1][1] != done:
            marks.append((now, done))
        while len(marks) > 2 and (now - marks[0][0]).total_seconds() > RATE_WINDOW:
            marks.popleft()
        (began, before), (latest, _) = marks[0], marks[-1]
        seconds = (latest - began).total_seconds()
        return max(0, done - before) / seconds if seconds > 0 else 0


@contextmanager
def showing_progress(zone: tzinfo) -> Iterator[Callable[[JobReport], None]]:
    """Returns the function to call with each new report."""
    if sys.stderr.isatty():
        with _bar(Progress(zone)) as show:
            yield show
    else:
        yield plain_lines(Progress(zone))


def plain_lines(progress: Progress, clock: Callable[[], float] = time.monotonic) -> Callable[[JobReport], None]:
    gap, due = FIRST_LINE, clock() + FIRST_LINE
    told: dict[str, int] | None = None

    def show(job: JobReport) -> None:
        nonlocal gap, due, told
        text = progress.describe(job, datetime.now(UTC))
        if clock() >= due and job.runs != told:
            gap = min(2 * gap, MOST_BETWEEN_LINES)
            due, told = clock() + gap, job.runs
            tell(f"{job.job}: {text}")

    return show


@contextmanager
def _bar(progress: Progress) -> Iterator[Callable[[JobReport], None]]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    console = Console(stderr=True, markup=False, highlight=False)

    def show(job: JobReport) -> None:
        text = Text(progress.describe(job, datetime.now(UTC)), no_wrap=True, overflow="ellipsis")
        room = console.width - len(job.job) - len(text) - 5  # leaves space for a ^C
        line = Table.grid(padding=(0, 1))
        if job.total and room >= NARROWEST_BAR:
            line.add_row(job.job, ProgressBar(job.total, job.progress, min(room, WIDEST_BAR)), text)
        else:
            line.add_row(Text.assemble(f"{job.job}: ", text, no_wrap=True, overflow="ellipsis"))
        live.update(line)

    with Live(console=console, transient=True, refresh_per_second=8, redirect_stdout=False) as live:
        yield show


def _rate_text(rate: float) -> str:
    for unit, seconds in (("s", 1), ("min", 60)):
        if rate * seconds >= 1:
            return f"{rate * seconds:,.{0 if rate * seconds >= 10 else 1}f}/{unit}"
    return f"{rate * 3600:.1f}/h"
