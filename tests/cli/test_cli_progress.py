"""What the progress line says, at instants that the tests choose."""

from datetime import UTC, datetime, timedelta

import pytest

from treadle.cli.views.progress import Progress, plain_lines
from treadle.engine.admin.reports import JobReport
from treadle.store.records import STATES
from treadle.values.words import span_text

START = datetime(2027, 1, 4, 9, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def job(done, total=None, due=None, **runs):
    counts = dict.fromkeys(STATES, 0) | runs | {"done": done}
    return JobReport(
        "job-1", "active", "w", counts, total, done, 0, None, None, None, None, START, None, due, 0, "default", 0
    )


def test_the_rate_counts_only_what_it_has_seen_done():
    progress = Progress(UTC)
    assert progress.describe(job(5000, 10_000), at(0)) == "5,000 of 10,000"
    assert progress.describe(job(5100, 10_000), at(2)) == "5,100 of 10,000, 50/s, 1m38s left"


def test_failed_and_held_items_are_not_left_to_do():
    progress = Progress(UTC)
    progress.describe(job(0, 100), at(0))
    assert progress.describe(job(10, 100, failed=30, held=10), at(10)) == (
        "10 of 100, 30 failed, 10 held, 5.0/s, 10s left"
    )


def test_the_rate_follows_the_recent_pace():
    progress = Progress(UTC)
    progress.describe(job(0), at(0))
    lines = [progress.describe(job(100_000 + second, running=2), at(second)) for second in range(1, 60)]
    assert lines[-1] == "100,059 runs done, 1.0/s, 2 calls open"


def test_it_says_what_it_waits_for():
    progress = Progress(UTC)
    progress.describe(job(1, 4), at(0))
    progress.describe(job(2, 4), at(10))
    assert progress.describe(job(2, 4, at(20)), at(16)) == "2 of 4, 6.0/min, 20s left, next run in 4s"
    assert progress.describe(job(2, 4, at(7216)), at(16)) == "2 of 4, next run in 2h, at 2027-01-04 11:00:16 UTC"


def test_plain_lines_grow_sparse_and_do_not_repeat(capsys):
    second = 0
    show = plain_lines(Progress(UTC), lambda: second)
    for second in range(1000):
        show(job(min(second, 200)))
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == [
        *("2", "6", "14", "30", "62", "122", "182", "200")
    ]


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.00004, "0.04ms"), (0.25, "250ms"), (0.9999, "1s"), (3601, "1h"), (90_061, "1d1h")]
)
def test_spans(seconds, text):
    assert span_text(seconds) == text
