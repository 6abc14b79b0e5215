"""How fast a job is going, from the times that pages have looked at it."""

import threading
from collections import OrderedDict, deque
from dataclasses import dataclass
from datetime import datetime

from treadle.app.dashboard import DashboardView
from treadle.app.model import ACTIVE, DONE, FAILED, HELD, JobReport

WINDOW = 20.0  # seconds
MOST_JOBS = 1000


@dataclass(frozen=True, slots=True)
class JobLine:
    job: JobReport
    rate: float | None = None  # per second
    left: float | None = None  # seconds

    @property
    def troubles(self) -> int:
        return self.job.runs[FAILED] + self.job.runs[HELD]


class Paces:
    def __init__(self) -> None:
        self._marks: OrderedDict[tuple[int, bool], deque[tuple[datetime, int]]] = OrderedDict()
        self._lock = threading.Lock()

    def line(self, view: DashboardView, number: int) -> JobLine:
        job, now = view.job(number), view.now
        assert job is not None
        count = (job.progress if job.total else job.runs[DONE]) + job.runs[FAILED] + job.runs[HELD]
        key = number, job.total is None  # with a total it counts something else
        if job.state != ACTIVE or not count:
            with self._lock:
                self._marks.pop(key, None)
            return JobLine(job)
        rate = self._recent(key, now, count) or _average(view, number, count)
        return JobLine(job, rate, max(1, (job.total - count) / rate) if rate and job.total else None)

    def _recent(self, key: tuple[int, bool], now: datetime, count: int) -> float | None:
        """Between moves of the count, so that a paced loop's rate does not sag as it waits."""
        with self._lock:
            marks = self._marks[key] = self._marks.pop(key, deque())
            if len(self._marks) > MOST_JOBS:
                self._marks.popitem(last=False)
            if not marks or marks[-1][1] != count:
                marks.append((now, count))
            while len(marks) > 2 and (now - marks[0][0]).total_seconds() > WINDOW:
                marks.popleft()
            (began, before), (latest, _) = marks[0], marks[-1]
        seconds = (latest - began).total_seconds()
        return max(0, count - before) / seconds if seconds >= 0.5 else None


def _average(view: DashboardView, number: int, count: int) -> float | None:
    seconds = (view.now - view.job_start(number)).total_seconds()
    return count / seconds if count > 1 and seconds >= 0.5 else None
