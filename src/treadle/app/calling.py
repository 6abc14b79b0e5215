"""Starts for callers on a network, who may send a call twice, and may wait to hear how its first run went."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from treadle.app import things
from treadle.app.access import may_reach_job
from treadle.app.resending import Key
from treadle.definition.model import Workflow
from treadle.engine.execute.context import SKIPPED
from treadle.engine.execute.limits import Gatekeeper
from treadle.engine.execute.runner import Runner
from treadle.engine.lifecycle import starting
from treadle.engine.lifecycle.launch import Ids, Launch, earlier_start, launch
from treadle.engine.lifecycle.starting import Started, Timing
from treadle.engine.state import prices
from treadle.engine.state.deployment import Hold
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import Ledger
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


def schedule(ledger: Ledger, call: Call, for_each: ForEach | None, timing: Timing, user: str | None) -> Started | None:
    """Starts a job. Returns None for a repeat of a start that the caller may not reach."""
    tx = ledger.tx
    if call.key and (earlier := call.key.earlier(tx)):
        job, run, is_foreign = earlier
        return None if is_foreign else Started(job_name(job), run_name(run) if run else None, repeat=True)
    _require_things(ledger, call)
    if for_each:
        name, items = for_each
        things.require_things(ledger, items, list_of(call.workflow.parameters[name].type), name)
    started = starting.start(ledger, call.workflow, call.arguments, for_each, timing, user)
    job, run = numbers_of(started)
    is_foreign = started.repeat and not may_reach_job(call.token, ledger.job(job))
    if call.key:
        call.key.claim(tx, (job, run, is_foreign), job)
    if not started.repeat:
        ledger.job(job).token = call.token.id if call.token else None
    return None if is_foreign else started


def begin(ledger: Ledger, call: Call, caller: Caller | None) -> Answer:
    """Starts a job that is due now. With a caller, it performs the first run up to its first outside step or limit.

    That spares most calls the queue and a second commit.
    """
    tx, workflow = ledger.tx, call.workflow
    arguments = {name: call.arguments.get(name, each.default) for name, each in workflow.parameters.items()}
    if call.key and (sent := call.key.earlier(tx)):
        return _repeat(ledger, (sent[0], sent[1]), arguments, is_foreign=sent[2])
    _require_things(ledger, call)
    ids, reader = (tx.new_job(), tx.new_runs()), Reader(tx, {})
    earlier = earlier_start(reader, workflow, arguments, tx.millis, ids)
    is_foreign = earlier is not None and not may_reach_job(call.token, ledger.job(earlier[0]))
    if call.key:
        call.key.claim(tx, (*(earlier or ids), is_foreign), (earlier or ids)[0])
    if earlier:
        return _repeat(ledger, earlier, arguments, is_foreign=is_foreign)
    ledger.open_to = ids[0] if caller and not tx.state.paused else None
    job = launch(ledger, Launch(ids[1], workflow.name, arguments, tx.millis, job=ids[0]), None)
    ledger.open_to, job.token = None, call.token.id if call.token else None
    ledger.spend(job, workflow.name, reader.workload + prices.SCHEDULED_RUN)
    if not (caller and ledger.in_hand):
        return Answer(*ids, WAITING)
    run, gatekeeper = ledger.in_hand.pop(), Gatekeeper(tx, room=0)  # with no room, a call waits for a worker
    Runner(ledger, gatekeeper, caller, "").perform(run, job)
    gatekeeper.close(tx.millis)
    return _answer(ledger, run, run.id)


def numbers_of(started: Started) -> Ids:
    """The job's and the first run's, which is 0 for an empty list."""
    return number_in(started.job, "job") or 0, number_in(started.run, "run") or 0


def answer(ledger: Ledger, job: int, number: int) -> Answer:
    run = _find(ledger, number)
    return _answer(ledger, run, number) if run else Answer(job, number, DONE)  # it has left the history


def answers(ledger: Ledger, runs: Collection[Ids]) -> dict[Ids, Answer]:
    """For those of these runs that are no longer worth waiting for."""
    going = () if ledger.tx.state.paused else Overview(ledger.tx).going([number for _, number in runs])
    found = {each: answer(ledger, *each) for each in runs if each[1] not in going}
    return {each: answer for each, answer in found.items() if not answer.is_coming}


def _answer(ledger: Ledger, run: Run, number: int) -> Answer:
    job = ledger.job(run.job)
    if run.state in (WAITING, RUNNING):
        return Answer(job.id, number, STOPPED if job.stopped or ledger.tx.state.paused else run.state)
    if run.state != DONE:
        return Answer(job.id, number, run.state, error=run.error)
    if run.trace and run.trace[-1][0] == "" and run.trace[-1][2:3] == (SKIPPED,):
        return Answer(job.id, number, NOT_RUN)
    if job.result is None or job.first_run != number:
        return Answer(job.id, number, DONE, failed_steps=run.failed_steps)
    try:
        returns = ledger.plans.workflow(ledger.tx, run.version).returns
    except Hold:  # its version no longer fits the app, so nothing says which of its values are things
        returns = None
    result = things.expand(ledger, job.result, returns) if returns else to_json(job.result)
    return Answer(job.id, number, DONE, result, failed_steps=run.failed_steps)


def _find(ledger: Ledger, number: int) -> Run | None:
    return ledger.tx.queue.find(number) or ledger.tx.history.find(number)


def _require_things(ledger: Ledger, call: Call) -> None:
    for name, value in call.arguments.items():
        things.require_things(ledger, value, call.workflow.parameters[name].type, name)


def _repeat(ledger: Ledger, earlier: Ids, arguments: Mapping[str, Value], *, is_foreign: bool) -> Answer:
    run = _find(ledger, earlier[1])
    differs = run is not None and to_json(dict(arguments)) != to_json(run.arguments)
    return replace(answer(ledger, *earlier), is_another=differs, is_foreign=is_foreign)
