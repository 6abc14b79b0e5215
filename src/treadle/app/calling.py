"""Starts for callers on a network, who may send a call twice, and may wait to hear how its first run went."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from treadle.app import starting, things
from treadle.app.auth import may_reach_job
from treadle.app.resending import Key
from treadle.app.starting import Started
from treadle.engine.execute.context import SKIPPED
from treadle.engine.execute.limits import Limiters
from treadle.engine.execute.runner import Runner
from treadle.engine.lifecycle.once_per import Ids
from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state.deployment import Hold
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.outside import Caller
from treadle.store.auth.tokens import Token
from treadle.store.queries.overview import Overview
from treadle.store.records import DONE, RUNNING, WAITING, Run, number_in
from treadle.values.convert import to_json
from treadle.values.types import Value, list_of

NOT_RUN, STOPPED = "not run", "stopped"


@dataclass(frozen=True, slots=True)
class Call:
    """A request to start a job, with its idempotency key and its sender."""

    request: StartRequest
    key: Key | None = None
    token: Token | None = None  # the caller's, if it may start the workflow


@dataclass(frozen=True, slots=True)
class Answer:
    """How a job's first run went, or stands."""

    job: int
    run: int
    state: str  # a run's; or NOT_RUN where the workflow's `only_when` was no, or STOPPED where its job waits
    result: Value = None  # with its things whole
    error: str | None = None
    failed_steps: int = 0
    is_another: bool = False  # `once_per` returned a start with other arguments
    is_foreign: bool = False  # or one that the caller may not reach

    @property
    def is_coming(self) -> bool:
        return self.state in (WAITING, RUNNING)


def schedule(unit: UnitOfWork, call: Call, user: str | None) -> Started | None:
    """Starts a job. Returns None for a repeat of a start that the caller may not reach."""
    (job, run), is_repeat, is_foreign = _start(unit, call, user)
    return None if is_foreign else Started.of(job, run, repeat=is_repeat)


def begin(unit: UnitOfWork, call: Call, caller: Caller | None) -> Answer:
    """Starts a job that is due now. With a caller, it performs the first run up to its first outside step or limit.

    That spares most calls the queue and a second commit.
    """
    tx, name = unit.tx, call.request.workflow
    parameters = unit.deployment.definition.workflows[name].parameters
    arguments = {key: call.request.arguments.get(key, each.default) for key, each in parameters.items()}
    request = StartRequest(name, arguments, keep_ready=caller is not None and not tx.state.paused)
    ids, is_repeat, is_foreign = _start(unit, Call(request, call.key, call.token), None)
    unit.open_to = None
    if is_repeat:
        return _repeat(unit, ids, arguments, is_foreign=is_foreign)
    if not (caller and unit.ready):
        return Answer(*ids, WAITING)
    run, limiters = unit.ready.pop(), Limiters(tx, room=0)  # with no room, a call waits for a worker
    Runner(unit, limiters, caller, "").perform(run, unit.job(run.job))
    limiters.close(tx.millis)
    return _answer(unit, run, run.id)


def numbers_of(started: Started) -> Ids:
    """Returns the job's number and the first run's, which is 0 for an empty list."""
    return number_in(started.job, "job") or 0, number_in(started.run, "run") or 0


def answer(unit: UnitOfWork, job: int, number: int) -> Answer:
    run = _find(unit, number)
    return _answer(unit, run, number) if run else Answer(job, number, DONE)  # it has left the history


def answers(unit: UnitOfWork, runs: Collection[Ids]) -> dict[Ids, Answer]:
    """Returns the answers of those of these runs that are no longer worth waiting for."""
    going = () if unit.tx.state.paused else Overview(unit.tx).going([number for _, number in runs])
    found = {each: answer(unit, *each) for each in runs if each[1] not in going}
    return {each: answer for each, answer in found.items() if not answer.is_coming}


def _start(unit: UnitOfWork, call: Call, user: str | None) -> tuple[Ids, bool, bool]:
    """Starts a job unless the call is a repeat. Returns the ids, whether it is one, and whether that is foreign."""
    tx, definition, request = unit.tx, unit.deployment.definition, call.request
    if call.key and (sent := call.key.earlier(tx)):
        return (sent[0], sent[1]), True, sent[2]
    parameters = definition.workflows[request.workflow].parameters
    for name, value in request.arguments.items():
        things.require_things(tx, definition.schema, value, parameters[name].type, name)
    for name, items in request.for_each.columns.items() if request.for_each else ():
        things.require_things(tx, definition.schema, items, list_of(parameters[name].type), name)
    job, run, is_repeat = starting.start(unit, request, user)
    is_foreign = is_repeat and not may_reach_job(call.token, unit.job(job))
    if call.key:
        call.key.claim(tx, (job, run, is_foreign), job)
    if not is_repeat:
        unit.job(job).token = call.token.id if call.token else None
    return (job, run), is_repeat, is_foreign


def _answer(unit: UnitOfWork, run: Run, number: int) -> Answer:
    job = unit.job(run.job)
    if run.state in (WAITING, RUNNING):
        return Answer(job.id, number, STOPPED if job.stopped or unit.tx.state.paused else run.state)
    if run.state != DONE:
        return Answer(job.id, number, run.state, error=run.error)
    if run.trace and run.trace[-1][0] == "" and run.trace[-1][2:3] == (SKIPPED,):
        return Answer(job.id, number, NOT_RUN)
    if job.result is None or job.first_run != number:
        return Answer(job.id, number, DONE, failed_steps=run.failed_steps)
    try:
        returns = unit.deployment.workflow(unit.tx, run.version).returns
    except Hold:  # its version no longer fits the app, so nothing says which of its values are things
        returns = None
    result = things.expand(unit, job.result, returns) if returns else to_json(job.result)
    return Answer(job.id, number, DONE, result, failed_steps=run.failed_steps)


def _find(unit: UnitOfWork, number: int) -> Run | None:
    return unit.tx.queue.find(number) or unit.tx.history.find(number)


def _repeat(unit: UnitOfWork, earlier: Ids, arguments: Mapping[str, Value], *, is_foreign: bool) -> Answer:
    run = _find(unit, earlier[1])
    differs = run is not None and to_json(dict(arguments)) != to_json(run.arguments)
    return replace(answer(unit, *earlier), is_another=differs, is_foreign=is_foreign)
