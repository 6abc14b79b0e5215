"""How fast a job is going, from its reports over time."""

from collections import deque
from datetime import datetime

from treadle.engine.admin.reports import JobReport
from treadle.store.records import DONE, FAILED, HELD

RATE_WINDOW = 20.0  # seconds


def processed(job: JobReport) -> int:
    """Returns how many of a job's items, or without a total its runs, are done, failed or held."""
    return (job.progress if job.total else job.runs[DONE]) + job.runs[FAILED] + job.runs[HELD]


class RateEstimate:
    """One job's recent rate. It is measured between changes of the count, so it does not fall as a paced loop waits."""

    def __init__(self, least_seconds: float = 0) -> None:
        self._least_seconds = least_seconds
        self._changes: deque[tuple[datetime, int]] = deque()  # when the count was seen to change, and to what
        self._has_total = False

    def update(self, job: JobReport, now: datetime) -> float:
        """Takes in a report. Returns `processed` per second, or 0 until it has changes `least_seconds` apart."""
        changes, count = self._changes, processed(job)
        if self._has_total != (job.total is not None):  # it now counts something else
            changes.clear()
        self._has_total = job.total is not None
        if not changes or changes[-1][1] != count:
            changes.append((now, count))
        while len(changes) > 2 and (now - changes[0][0]).total_seconds() > RATE_WINDOW:
            changes.popleft()
        seconds = (changes[-1][0] - changes[0][0]).total_seconds()
        return max(0, count - changes[0][1]) / seconds if seconds and seconds >= self._least_seconds else 0
