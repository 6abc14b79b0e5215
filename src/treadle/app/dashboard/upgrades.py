"""What an upgrade of many runs would take in."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from treadle.app.view import View
from treadle.store.queries.versions import waiting_by_version
from treadle.store.records import WAITING, Run, job_name, number_in


@dataclass(frozen=True, slots=True)
class OutdatedRuns:
    """Waiting runs that are not on their workflow's current version."""

    counts: Counter[str]  # by workflow
    ids: list[str] | None  # of the runs, or of a job where it has no other waiting run; None for all


class UpgradeView(View):
    def outdated(self, among: Sequence[str] | None) -> OutdatedRuns:
        """Returns the outdated runs among those with these ids, or among all."""
        counts: Counter[str] = Counter()
        if among is None:
            for workflow, version, count in waiting_by_version(self._unit.tx):
                if self._is_outdated(workflow, version):
                    counts[workflow] += count
            return OutdatedRuns(counts, None)
        by_job: dict[int, list[str]] = defaultdict(list)
        run: Run | None = None
        for name in among:
            number = number_in(name, "run") or 0
            if not (run and run.id <= number <= run.last):  # a list's runs share a row
                run = self._unit.tx.queue.find(number, lock=False)
            if run and self._is_outdated(run.workflow, run.version):
                counts[run.workflow] += 1
                by_job[run.job].append(name)
        ids: list[str] = []
        for job, names in by_job.items():
            ids += [job_name(job)] if 1 < len(names) == self._unit.job(job).runs[WAITING] else names
        return OutdatedRuns(counts, ids)

    def _is_outdated(self, workflow: str, version: str) -> bool:
        current = self.definition.workflows.get(workflow)
        return current is not None and current.version != version
