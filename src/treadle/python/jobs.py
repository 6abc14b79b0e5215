"""A handle on a job, for the program that started it."""

import asyncio
import time
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

from treadle.engine.admin.reports import ACTIVE, PAUSED, JobReport, ThenReport
from treadle.errors import TreadleError
from treadle.python.connections import connection_of
from treadle.python.runtime.runtime import Runtime
from treadle.store.records import DONE, FAILED, HELD, RUNNING, WAITING

if TYPE_CHECKING:
    from treadle.python.connections import AsyncConnection, Connection

R_co = TypeVar("R_co", covariant=True)
T_co = TypeVar("T_co", covariant=True)

FIRST_PAUSE, LONGEST_PAUSE = 0.002, 0.1  # seconds between polls


class Progress(NamedTuple):
    done: int
    total: int | None


class JobError(TreadleError):
    """A job has no result, since it is not `done`."""

    def __init__(self, message: str, report: JobReport) -> None:
        super().__init__(message)
        self.report = report


class Job(Generic[R_co]):
    """A job, whose properties and methods each read the database anew. `run` is the first run's id."""

    def __init__(self, runtime: Runtime, id: str, run: str | None = None) -> None:
        self._runtime, self.id, self.run = runtime, id, run

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    @property
    def state(self) -> str:
        """Its state: active, paused, held, failed, done or cancelled."""
        return self.report().state

    @property
    def progress(self) -> Progress:
        report = self.report()
        return Progress(report.progress, report.total)

    @property
    def failed_steps(self) -> int:
        """How many steps `on_error: continue` has passed, in it and its child jobs."""
        return self.report().failed_steps

    @property
    def result(self) -> R_co:
        """What its first run returned. Raises JobError unless the job is done."""
        return self._result(self.report())

    def report(self) -> JobReport:
        return self._runtime.engine.job(self.id, self._runtime.own_app)

    def wait(self, timeout: float | None = None) -> R_co:
        """Waits, while some worker does the job, and returns its result. Raises JobError or TimeoutError."""
        pauses = self._pauses(timeout)
        while (report := self.report()).state in (ACTIVE, PAUSED):
            time.sleep(next(pauses))
        return self._result(report)

    def then_result(self, timeout: float | None = None) -> Any:
        """Waits for its `then`, and returns what that returned. Raises JobError or TimeoutError."""
        pauses = self._pauses(timeout)
        while _may_yet_end(then := self._then()):
            time.sleep(next(pauses))
        return self._then_result(then)

    def cancel(self, *, descendants: bool = False, connection: "Connection | None" = None) -> None:
        """Cancels the job, which then commits nothing more. `descendants` includes the jobs that it has detached.

        With `connection`, it is cancelled once that connection's transaction commits, and else goes on.
        """
        self._runtime.engine.cancel([self.id], descendants=descendants, through=connection_of(connection))

    def pause(self) -> None:
        self._runtime.engine.pause([self.id])

    def resume(self) -> None:
        self._runtime.engine.resume([self.id])

    def retry(self) -> None:
        """Retries its failed and held runs."""
        self._runtime.engine.retry([self.id])

    async def report_async(self) -> JobReport:
        return await self._runtime.in_thread(self.report)

    async def wait_async(self, timeout: float | None = None) -> R_co:
        pauses = self._pauses(timeout)
        while (report := await self.report_async()).state in (ACTIVE, PAUSED):
            await asyncio.sleep(next(pauses))
        return await self._runtime.in_thread(lambda: self._result(report))

    async def then_result_async(self, timeout: float | None = None) -> Any:
        pauses, runtime = self._pauses(timeout), self._runtime
        while _may_yet_end(then := await runtime.in_thread(self._then)):
            await asyncio.sleep(next(pauses))
        return await runtime.in_thread(lambda: self._then_result(then))

    async def cancel_async(self, *, descendants: bool = False, connection: "AsyncConnection | None" = None) -> None:
        await self._runtime.beside_loop(lambda sync: self.cancel(descendants=descendants, connection=sync), connection)

    def _then(self) -> ThenReport:
        return self._runtime.engine.then(self.id, self._runtime.own_app)

    def _pauses(self, timeout: float | None) -> Iterator[float]:
        pause, began = FIRST_PAUSE, time.monotonic()
        while timeout is None or time.monotonic() - began < timeout:
            yield pause
            pause = min(pause * 1.5, LONGEST_PAUSE)
        why = self._awaited() or "Is a worker running?"
        raise TimeoutError(f"{self.id} has not ended after {timeout:g} s, and goes on. {why}")

    def _result(self, report: JobReport) -> R_co:
        if report.state != DONE:
            raise JobError(f"{self.id} (`{report.workflow}`) is {report.state}. {self._why(report)}".strip(), report)
        return cast(R_co, self._runtime.bindings.result(report.workflow, report.result))

    def _then_result(self, then: ThenReport) -> Any:
        job, run = then.job, then.run
        if run and run.state == DONE:
            return self._runtime.bindings.result(run.workflow, then.result)
        if run and run.state not in (WAITING, RUNNING):
            why = f"The `then` of {self.id}, {run.run} (`{run.workflow}`), is {run.state}. {run.error or ''}"
        elif run or then.is_ahead:
            why = f"{self.id} (`{job.workflow}`) is {job.state}, so its `then` waits. {self._why(job)}"
        else:
            why = f"{self.id} has no `then`: it was given none, a cancel has dropped it, or its history is gone."
        raise JobError(why.strip(), job)

    def _why(self, report: JobReport) -> str:
        stopped = (self._runtime.engine.runs(job=self.id, state=state) for state in (HELD, FAILED))
        return (
            report.reason
            or next((f"{run.run}: {run.error}" for run in chain.from_iterable(stopped)), "")
            or self._awaited()
        )

    def _awaited(self) -> str:
        awaited = self._runtime.engine.awaited(self.id)
        return f"It waits for {awaited}." if awaited else ""


if TYPE_CHECKING:

    class JobWithThen(Job[R_co], Generic[R_co, T_co]):
        """What type checkers know of a job that was started with a `then`."""

        def then_result(self, timeout: float | None = None) -> T_co: ...
        async def then_result_async(self, timeout: float | None = None) -> T_co: ...


def _may_yet_end(then: ThenReport) -> bool:
    """Returns whether workers can bring a `then` to its end, without a retry."""
    if then.run is None:
        return then.is_ahead and then.job.state in (ACTIVE, PAUSED)
    return then.run.state in (WAITING, RUNNING) and not then.job.reason
