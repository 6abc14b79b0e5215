"""Works on one job until it ends, or is held or paused."""

import time
from collections.abc import Callable

from treadle.engine.admin.reports import ACTIVE, JobReport
from treadle.engine.worker.worker import Worker

LOOK_EVERY = 0.1  # seconds, while there is work to do


class Follower:
    def __init__(self, worker: Worker, report: Callable[[], JobReport]) -> None:
        self._worker, self._report = worker, report
        self._looked = 0.0
        self.stop = worker.stop

    def run(
        self,
        on_progress: Callable[[JobReport], object] = lambda report: None,
        *,
        gives_way: Callable[[], bool] = lambda: False,
    ) -> JobReport:
        """Returns the job's last report. It ends early where `gives_way` says so while no call is open."""

        def is_over() -> bool:
            if self._worker.is_busy and time.monotonic() - self._looked < LOOK_EVERY:
                return False
            self._looked = time.monotonic()
            on_progress(report := self._report())
            return report.state != ACTIVE or (gives_way() and not self._worker.has_calls)

        self._worker.run(is_over)
        return self._report()
