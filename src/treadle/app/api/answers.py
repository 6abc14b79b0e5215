"""How a job's first run went, for a caller who waits to hear."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from treadle.app import things
from treadle.engine.lifecycle.once_per import Ids
from treadle.engine.state.deployment import Hold
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.records import DONE, RUNNING, WAITING, HttpReply, Run
from treadle.values.convert import to_json
from treadle.values.types import Value

NOT_RUN, STOPPED = "not run", "stopped"


@dataclass(frozen=True, slots=True)
class Answer:
    """How a job's first run went, or stands."""

    job: int
    run: int
    state: str  # a run's; or NOT_RUN where the workflow's `only_when` was no, or STOPPED where it may wait for long
    result: Value = None  # with its things whole
    error: str | None = None
    failed_steps: int = 0
    reply: HttpReply | None = None  # it stands, whatever has become of the run since
    is_another: bool = False  # `once_per` returned a start with other arguments
    is_foreign: bool = False  # or one that the caller may not reach

    @property
    def is_coming(self) -> bool:
        return self.state in (WAITING, RUNNING) and not self.reply


def find_answer(unit: UnitOfWork, job: int, number: int) -> Answer:
    run = _find(unit, number)
    return answer_of(unit, run, number) if run else Answer(job, number, DONE)  # it has left the history


def answer_of(unit: UnitOfWork, run: Run, number: int) -> Answer:
    job = unit.job(run.job)
    if job.reply and job.first_run == number:
        return Answer(job.id, number, run.state, reply=job.reply)
    if run.state in (WAITING, RUNNING):
        waits = run.wait and (run.wait.keys or run.wait.until is not None)
        return Answer(job.id, number, STOPPED if waits or job.stopped or unit.tx.state.paused else run.state)
    if run.state != DONE:
        return Answer(job.id, number, run.state, error=run.error)
    if run.trace.was_skipped:
        return Answer(job.id, number, NOT_RUN)
    if job.result is None or job.first_run != number:
        return Answer(job.id, number, DONE, failed_steps=run.failed_steps)
    try:
        returns = unit.deployment.workflow(unit.tx, run.version).returns
    except Hold:  # its version no longer fits the app, so nothing says which of its values are things
        returns = None
    result = (
        things.expand(unit.tx, unit.deployment.definition.schema, job.result, returns)
        if returns
        else to_json(job.result)
    )
    return Answer(job.id, number, DONE, result, failed_steps=run.failed_steps)


def _find(unit: UnitOfWork, number: int) -> Run | None:
    return unit.tx.queue.find(number) or unit.tx.history.find(number)


def answer_to_repeat(unit: UnitOfWork, earlier: Ids, arguments: Mapping[str, Value], *, is_foreign: bool) -> Answer:
    run = _find(unit, earlier[1])
    differs = run is not None and to_json(dict(arguments)) != to_json(run.arguments)
    return replace(find_answer(unit, *earlier), is_another=differs, is_foreign=is_foreign)
