"""Starts for callers on a network, who may send a call twice, and may wait to hear how its first run went."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from treadle.app import things
from treadle.app.auth import may_reach_job
from treadle.app.resending import Key
from treadle.definition.model import Workflow
from treadle.engine.execute.context import SKIPPED
from treadle.engine.execute.limits import Limiters
from treadle.engine.execute.runner import Runner
from treadle.engine.lifecycle import starting
from treadle.engine.lifecycle.launch import Ids, Launch, earlier_start, launch
from treadle.engine.lifecycle.starting import Started, Timing
from treadle.engine.state import prices
from treadle.engine.state.deployment import Hold
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.outside import Caller
from treadle.store.auth.tokens import Token
from treadle.store.queries.overview import Overview
from treadle.store.records import DONE, RUNNING, WAITING, Run, job_name, number_in, run_name
from treadle.values.convert import to_json
from treadle.values.types import Value, list_of

NOT_RUN, STOPPED = "not run", "stopped"

ForEach: TypeAlias = tuple[str, Sequence[Value]]  # a parameter, and an item for it in each run


@dataclass(frozen=True, slots=True)
class Call:
    workflow: Workflow
    arguments: Mapping[str, Value]
    key: Key | None = None
    token: Token | None = None  # the caller's, if it may start the workflow


@dataclass(frozen=True, slots=True)
class Answer:
    job: int
    run: int
    state: str  # a run's; or NOT_RUN where the workflow's `only_when` was no, or STOPPED where its job waits
    result: Value = None  # with its things whole
    error: str | None = None
    failed_steps: int = 0
    is_another: bool = False  # `once_per` gave back a start with other arguments
    is_foreign: bool = False  # or one that the caller may not reach

    @property
    def is_coming(self) -> bool:
        return self.state in (WAITING, RUNNING)


def schedule(
    unit: UnitOfWork, call: Call, for_each: ForEach | None, timing: Timing, user: str | None
) -> Started | None:
    """Starts a job. Returns None for a repeat of a start that the caller may not reach."""
    tx = unit.tx
    if call.key and (earlier := call.key.earlier(tx)):
        job, run, is_foreign = earlier
        return None if is_foreign else Started(job_name(job), run_name(run) if run else None, repeat=True)
    _require_things(unit, call)
    if for_each:
        name, items = for_each
        things.require_things(unit, items, list_of(call.workflow.parameters[name].type), name)
    started = starting.start(unit, call.workflow, call.arguments, for_each, timing, user)
    job, run = numbers_of(started)
    is_foreign = started.repeat and not may_reach_job(call.token, unit.job(job))
    if call.key:
        call.key.claim(tx, (job, run, is_foreign), job)
    if not started.repeat:
        unit.job(job).token = call.token.id if call.token else None
    return None if is_foreign else started


def begin(unit: UnitOfWork, call: Call, caller: Caller | None) -> Answer:
    """Starts a job that is due now. With a caller, it performs the first run up to its first outside step or limit.

    That spares most calls the queue and a second commit.
    """
    tx, workflow = unit.tx, call.workflow
    arguments = {name: call.arguments.get(name, each.default) for name, each in workflow.parameters.items()}
    if call.key and (sent := call.key.earlier(tx)):
        return _repeat(unit, (sent[0], sent[1]), arguments, is_foreign=sent[2])
    _require_things(unit, call)
    ids, reader = (tx.new_job(), tx.new_runs()), Reader(tx, {})
    earlier = earlier_start(reader, workflow, arguments, tx.millis, ids)
    is_foreign = earlier is not None and not may_reach_job(call.token, unit.job(earlier[0]))
    if call.key:
        call.key.claim(tx, (*(earlier or ids), is_foreign), (earlier or ids)[0])
    if earlier:
        return _repeat(unit, earlier, arguments, is_foreign=is_foreign)
    unit.open_to = ids[0] if caller and not tx.state.paused else None
    job = launch(unit, Launch(ids[1], workflow.name, arguments, tx.millis, job=ids[0]), None)
    unit.open_to, job.token = None, call.token.id if call.token else None
    unit.spend(job, workflow.name, reader.workload + prices.SCHEDULED_RUN)
    if not (caller and unit.ready):
        return Answer(*ids, WAITING)
    run, limiters = unit.ready.pop(), Limiters(tx, room=0)  # with no room, a call waits for a worker
    Runner(unit, limiters, caller, "").perform(run, job)
    limiters.close(tx.millis)
    return _answer(unit, run, run.id)


def numbers_of(started: Started) -> Ids:
    """The job's and the first run's, which is 0 for an empty list."""
    return number_in(started.job, "job") or 0, number_in(started.run, "run") or 0


def answer(unit: UnitOfWork, job: int, number: int) -> Answer:
    run = _find(unit, number)
    return _answer(unit, run, number) if run else Answer(job, number, DONE)  # it has left the history


def answers(unit: UnitOfWork, runs: Collection[Ids]) -> dict[Ids, Answer]:
    """For those of these runs that are no longer worth waiting for."""
    going = () if unit.tx.state.paused else Overview(unit.tx).going([number for _, number in runs])
    found = {each: answer(unit, *each) for each in runs if each[1] not in going}
    return {each: answer for each, answer in found.items() if not answer.is_coming}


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


def _require_things(unit: UnitOfWork, call: Call) -> None:
    for name, value in call.arguments.items():
        things.require_things(unit, value, call.workflow.parameters[name].type, name)


def _repeat(unit: UnitOfWork, earlier: Ids, arguments: Mapping[str, Value], *, is_foreign: bool) -> Answer:
    run = _find(unit, earlier[1])
    differs = run is not None and to_json(dict(arguments)) != to_json(run.arguments)
    return replace(answer(unit, *earlier), is_another=differs, is_foreign=is_foreign)
