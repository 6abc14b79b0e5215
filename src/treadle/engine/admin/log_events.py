"""What the log says of runs and jobs. It is said after the commit, so nothing is logged that was then undone."""

import logging
from typing import Any

from treadle.engine.admin.reports import job_state
from treadle.engine.state.deployment import Deployment
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.records import CANCELLED, DONE, FAILED, HELD, Job, Run, job_name, run_name
from treadle.values.words import with_failed_steps

log = logging.getLogger("treadle")


class LoggingUnitOfWork(UnitOfWork):
    def __init__(self, tx: Transaction, deployment: Deployment) -> None:
        super().__init__(tx, deployment)
        self._events: list[tuple[int, str, dict[str, Any]]] = []

    def move(
        self, run: Run, state: str, error: str | None = None, cause: str | None = None, *, ready: bool = False
    ) -> None:
        UnitOfWork.move(self, run, state, error, cause, ready=ready)
        if state in (FAILED, HELD):
            name, job = run_name(run.id), job_name(run.job)
            text = f"{name} of `{run.workflow}` in {job} is {state}. {run.error}"
            facts = {"run": name, "job": job, "workflow": run.workflow, "error": run.error}
            self._events.append((logging.WARNING, text, {"event": f"run {state}", **facts}))

    def flush(self) -> None:
        going = [job for job in self._jobs.values() if job.parent is None and job.ended is None]
        super().flush()
        for job in going:
            # A job of one run that went well, as most calls of the API are, is not worth a line.
            if job.ended is not None and not (job.runs[DONE] == sum(job.runs.values()) == 1 and not job.failed_steps):
                self._ended(job)

    def _ended(self, job: Job) -> None:
        name, state = job_name(job.id), job_state(self, job)[0]
        runs = {each: count for each, count in job.runs.items() if count}
        counts = ", ".join(f"{count:,} {each}" for each, count in runs.items()) or "none"
        said = with_failed_steps(state, job.failed_steps, job.runs[CANCELLED] if state == DONE else 0)
        text = f"{name} ({job.workflow}) is {said}. Runs: {counts}."
        facts = {"event": "job ended", "job": name, "workflow": job.workflow, "state": state, "runs": runs}
        level = logging.WARNING if state in (FAILED, HELD) or job.failed_steps else logging.INFO
        self._events.append((level, text, facts | {"failed_steps": job.failed_steps}))

    def _on_job_held(self, job: Job) -> None:
        super()._on_job_held(job)
        name = job_name(job.id)
        facts = {"event": "job held", "job": name, "workflow": job.workflow, "error": job.hold}
        self._events.append((logging.WARNING, f"{name} ({job.workflow}) is held. {job.hold}", facts))

    def log(self) -> None:
        for level, text, facts in self._events:
            log.log(level, "%s", text, extra={"facts": facts})
