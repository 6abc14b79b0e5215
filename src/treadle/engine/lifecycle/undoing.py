"""Keeps a run's undos, and starts the job that performs them.

An undo is a row, written when its run suspends and deleted when that is done. When the run is cancelled or ends by
`fail`, a new root job takes its rows. `UnitOfWork.flush` gives that job the newest one whenever it has nothing
unfinished, so they go one at a time and a failure stops the rest.

A run that ends during a call leaves a *stand-in* in the undo job: a run with its checkpoint and its lease, which gets
the call's outcome or is held in doubt as any other would be. So does one that ends inside a `use` which has an
`undo` and has committed a part. `engine/execute/stand_ins.py` performs it.

The undo of a flow's step is added as the step starts, and is due once the step's runs have succeeded. Undoing a flow
cancels its unfinished steps. Their undos and their stand-ins go to the same job as the flow's own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import islice
from math import ceil
from typing import NamedTuple

from treadle import fault_points
from treadle.definition.model import Workflow, acts
from treadle.engine.lifecycle import cancelling
from treadle.engine.lifecycle.enqueue import later_run
from treadle.engine.lifecycle.request import StartRequest, without_snapshots
from treadle.engine.state.deployment import Hold, steps_by_path, types_of
from treadle.engine.state.guards import Parent
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.records import (
    FAILED,
    RUNNING,
    UNFINISHED,
    Answered,
    CallState,
    Checkpoint,
    InFlight,
    Job,
    PythonOrigin,
    Routing,
    Run,
    StandIn,
    Wait,
)
from treadle.store.trace import CONTINUED, DONE, ROLLED_BACK
from treadle.values.doubt import Doubt


class Undo(NamedTuple):
    """A workflow with its arguments, which are fixed."""

    workflow: str
    origin: PythonOrigin
    outlasts_rollback: bool = False  # its step has made a call or committed a part, which no rollback takes back
    hold: str | None = None  # why a person must decide on it


def lasting_undos(effects: Iterable[object]) -> list[Undo]:
    return [each for each in effects if isinstance(each, Undo) and each.outlasts_rollback]


def undos_of(request: StartRequest, workflow: Workflow, takes_result: str | None) -> list[Undo]:
    """Returns the undo that a request for this workflow stands for or, with a list, one for each of its runs.

    `takes_result` is the parameter that its step's result is to fill.
    """
    texts, items = dict(workflow.function.texts) if workflow.function else None, request.for_each
    own = [items.arguments(place, part) for place, part in enumerate(items.parts())] if items else [{}]
    given, left_open = types_of(workflow.parameters, request.given), {takes_result: "result"} if takes_result else {}
    origins = (PythonOrigin(without_snapshots(request.arguments | each), given, left_open, texts=texts) for each in own)
    return [Undo(request.workflow, origin) for origin in origins]


def is_partly_done(workflow: Workflow, run: Run, path: str) -> bool:
    """Returns whether a `use` step has committed something that no `undo` inside it takes back."""
    inside = {each: step for each, step in steps_by_path(workflow) if each.startswith(f"{path}#")}
    undone = tuple(f"{each}#" for each, step in inside.items() if step.undo)
    acting = {each for each, step in inside.items() if acts(step.action) and not f"{each}#".startswith(undone)}
    return any(entry.outcome == DONE and entry.path in acting for entry in islice(run.trace.entries(), run.kept))


def open_steps(run: Run) -> tuple[str, ...]:
    """Returns the steps with an `undo` that a run was suspended in, but for those that ended before a rollback."""
    assert run.checkpoint
    ended = tuple(f"{each.path}#" for each in run.trace.entries(run.kept) if each.outcome in (ROLLED_BACK, CONTINUED))
    return tuple(path for path in run.checkpoint.undo_at if not f"{path}#".startswith(ended))


def add(unit: UnitOfWork, run: Run, undo: Undo, pending: int = 0) -> int:
    """Stores an undo of a run, which the caller saves, and returns its number."""
    unit.lock_root()
    root = unit.job(run.job).ancestors[-1]
    root.last_undo += 1
    run.undos = (run.undos or 0) + 1
    start = later_run(unit, undo.workflow, undo.origin, Parent(run, {undo.workflow: run.undos}))
    start = replace(start, hold=undo.hold) if undo.hold else start
    unit.tx.undos.add(root.id, root.last_undo, run.id, start, pending, run.job if run.stand_in else None)
    return root.last_undo


def add_for_step(unit: UnitOfWork, run: Run, step: Job, undos: Sequence[Undo]) -> None:
    """Stores the undos of a flow's step, whose job has just been opened. The caller saves the run.

    With one for each run of the step's list, each is due if its own run succeeds. Otherwise they need all to succeed.
    """
    runs = 1 if step.items is None else ceil(step.items / step.batch)
    if runs and undos:
        undos = [*undos] * runs if undos[0].origin.counts else undos  # each takes its own run's result
        assert len(undos) in (1, runs)
        numbers = [add(unit, run, undo, runs if len(undos) == 1 else 1) for undo in undos]
        step.undos = numbers[0], len(numbers)


def note_done(unit: UnitOfWork, run: Run, job: Job) -> None:
    """Forgets the undos of a run that is done, and counts its success for the step that it is."""
    if run.undos:
        unit.lock_root()
        unit.tx.undos.forget(run.id)
    if (number := _undo_of_step(run, job)) is None:
        return
    is_for_several = job.undos and job.undos[1] == 1 and (job.items or 1) > job.batch
    if is_for_several or not run.trace.was_skipped:
        unit.lock_root()
        unit.tx.undos.count_success(run.root, number, result=None if is_for_several else run.result)


def undo_failed(unit: UnitOfWork, run: Run) -> None:
    """Starts to undo a run that has just failed by `fail`, and moves it to history, unless it has nothing to undo."""
    job = unit.job(run.job)
    if job.undoes is not None:  # an undo that fails must stop the rest, and be open to a retry
        return
    steps = _unfinished_steps(unit, run)
    may_yet_be_due = any(sum(map(step.runs.__getitem__, UNFINISHED)) > step.runs[FAILED] for step in steps)
    is_in_step = _steps_in_question(run) or _steps_begun(unit, run)
    if is_in_step or may_yet_be_due or (run.undos and unit.tx.undos.any_due(run.id)):
        close(unit, run)
        start(unit, [run, *_cancel(unit, steps)])


def add_after_wait(unit: UnitOfWork, run: Run, undos: Sequence[Undo]) -> None:
    """Stores the lasting undos of a segment that began at a wait and has ended by `fail`.

    After a call, a stand-in adds them instead. A run of an undo job can be retried, and adds them then.
    """
    assert run.checkpoint and run.position
    if isinstance(run.position.call.status, Wait) and unit.job(run.job).undoes is None:
        run.checkpoint.undo_at = open_steps(run)
        for undo in undos:
            add(unit, run, undo)


def close(unit: UnitOfWork, run: Run) -> None:
    """Moves a failed run to history. It can no longer be retried, and blocks nothing."""
    job = unit.job(run.job)
    unit.remove(run)
    unit.tx.history.add(run)
    unit.tx.once.free(job.id, run.id)
    if job.items is None and job.first_run is not None and run.workflow == job.workflow:
        unit.tx.once.free(job.id, job.first_run)
    for each in job.ancestors:
        each.undone += 1
    cancelling.end_anew(job.ancestors)


def undo_cancelled(unit: UnitOfWork, run: Run) -> list[Job]:
    """Starts to undo a run that has just been cancelled by itself. `run` is as it was before."""
    return start(unit, [run, *_cancel(unit, _unfinished_steps(unit, run))])


def end_step(unit: UnitOfWork, step: Job, *, undo: bool) -> None:
    """Cancels what is left of a flow's step and, with `undo`, undoes what has succeeded of it. The flow goes on."""
    is_unfinished = any(step.runs[state] for state in UNFINISHED)
    if is_unfinished:
        unit.write_within(step)
    start(unit, _cancel(unit, [step] if is_unfinished else []), step if undo else None)


def start(unit: UnitOfWork, runs: Sequence[Run], step: Job | None = None) -> list[Job]:
    """Starts an undo job for each of these ended runs that needs one. A flow shares its job with its steps' runs."""
    ended = {run.id for run in runs}
    groups: dict[int | Job, list[Run]] = defaultdict(list, {step: []} if step else {})
    for run in runs:
        if not run.stand_in:
            groups[_group_of(unit, run, ended)].append(run)
    jobs = (_start_job(unit, key, group, step if key is step else None) for key, group in groups.items())
    return list(filter(None, jobs))


def _group_of(unit: UnitOfWork, run: Run, ended: Set[int]) -> int | Job:
    """Returns the outermost of the ended runs that a run is part of, or else the step that that one is part of."""
    top = run.id
    for job in unit.job(run.job).ancestors:
        if job.flow is not None:
            if job.flow not in ended:
                return job
            top = job.flow
    return top


def _start_job(unit: UnitOfWork, key: int | Job, runs: Sequence[Run], whole: Job | None) -> Job | None:
    tx = unit.tx
    ranges = list(_undos_of_steps(unit, runs, whole))
    owners = [run.id for run in runs if run.undos]
    calling = [run for run in runs if _may_have_called(run)]
    begun = {run: steps for run in runs if (steps := _steps_begun(unit, run))}
    is_in_question = bool(begun) or any(map(_steps_in_question, calling))
    if not (owners or ranges or is_in_question):
        return None
    if isinstance(key, Job):
        home, undone, workflow = key, runs[0].id if len(runs) == 1 else key.first_run, key.workflow
    else:
        top = next(run for run in runs if run.id == key)
        home, undone, workflow = unit.job(top.job), top.id, top.workflow
    number, root = tx.new_job(), home.ancestors[-1]
    pending = tx.undos.take(number, owners, root.id, ranges)
    if not (0 in pending or (pending and calling) or is_in_question):
        tx.undos.drop(number)
        return None
    job = Job(number, number, None, workflow, home.user_id, tx.millis, undoes=undone, last_undo=root.last_undo)
    if root.routing and root.routing.priority is not None:
        job.routing = Routing(priority=root.routing.priority)
    unit.open(job)
    for run in runs:
        tx.history.set_undo_job(run.id, number)
    for run in dict.fromkeys([*calling, *begun]):
        _add_stand_in(unit, job, run, begun.get(run, ()))
    fault_points.reach(fault_points.after_undoing_starts)
    return job


def _undos_of_steps(unit: UnitOfWork, runs: Sequence[Run], whole: Job | None) -> Iterator[range]:
    """Yields the numbers of the undos that depend on these runs, and all those of a step that is undone whole."""
    if whole and whole.undos:
        yield range(whole.undos[0], sum(whole.undos))
    for run in runs:
        job = unit.job(run.job)
        # One undo for a whole list stays with its flow while the other items go on.
        if (number := _undo_of_step(run, job)) is not None and job.undos and (job.undos[1] > 1 or not job.live):
            yield range(number, number + 1)


def _undo_of_step(run: Run, job: Job) -> int | None:
    """Returns the number of the undo that depends on a run's success, as a flow's step or an item of one."""
    return undo_of_item(run, job) if run.items or run.id == job.first_run else None


def undo_of_item(run: Run, job: Job) -> int | None:
    """Returns the number of the undo of the flow's step that a run is in, or of its item in that step's list."""
    if job.undos is None:
        return None
    first, count = job.undos
    return first + (run.item or 0) if count > 1 else first


def _add_stand_in(unit: UnitOfWork, job: Job, run: Run, begun: tuple[str, ...]) -> None:
    assert run.checkpoint and run.position
    own = unit.new_run(unit.tx.new_runs(), job, run.workflow, run.arguments, unit.tx.millis, run.depth)
    own.version, own.due, own.loops, own.lineage = run.version, min(run.due, own.due), run.loops, run.lineage
    position, step = run.position, None if run.checkpoint.by_fail else _undo_of_step(run, unit.job(run.job))
    if not _may_have_called(run):
        position, step = replace(position, call=CallState(""), continuation=None), None
    own.checkpoint = Checkpoint(position, undo_at=_steps_in_question(run), undo_reads=run.checkpoint.undo_reads)
    own.checkpoint.stand_in = StandIn(run.id, run.root, step, begun)
    unit.admit(own, job, None)
    if isinstance(position.call.status, InFlight):
        own.worker, own.lease = run.worker, run.lease
        unit.move(own, RUNNING)


def _may_have_called(run: Run) -> bool:
    """Returns whether the step that a run stood at may have had an effect which no stored undo accounts for."""
    position = run.position
    if position is None or not position.entered or isinstance(position.call.status, Wait):
        return False
    if position.path in _passed(run) or (run.checkpoint and position.path in run.checkpoint.skip):
        return False
    call = position.call
    if isinstance(call.status, InFlight | Answered) or call.doubt >= Doubt.OPEN or position.continuation:
        return True
    # It may stand at an email that comes after the call which matters.
    undo_at = run.checkpoint.undo_at if run.checkpoint else ()
    inside = f"{undo_at[-1] if undo_at else ''}#"
    return any(entry.outcome == DONE and entry.path.startswith(inside) for entry in run.trace.entries())


def _steps_in_question(run: Run) -> tuple[str, ...]:
    """Returns the steps with an `undo` that a run was suspended in, but for those that are known to have failed."""
    if not (run.checkpoint and run.checkpoint.undo_at and _may_have_called(run)):
        return ()
    failed = f"{run.checkpoint.stopped_at}#" if run.checkpoint.by_fail else ""
    return tuple(path for path in run.checkpoint.undo_at if not failed.startswith(f"{path}#"))


def _steps_begun(unit: UnitOfWork, run: Run) -> tuple[str, ...]:
    """Returns the `use` steps with an `undo` that a run was suspended in, and that are partly done."""
    checkpoint = run.checkpoint or Checkpoint()
    if not (around := tuple(path for path in checkpoint.undo_at if path != checkpoint.path)):
        return ()
    try:
        workflow = unit.deployment.workflow(unit.tx, run.version)
    except Hold:  # and so its stand-in is held too
        return around
    return tuple(path for path in around if is_partly_done(workflow, run, path))


def _passed(run: Run) -> set[str]:
    """Returns the steps that `on_error: continue` passed in a segment that then failed."""
    return {entry.path for entry in run.trace.entries(run.kept) if entry.outcome == CONTINUED}


def _unfinished_steps(unit: UnitOfWork, run: Run) -> list[Job]:
    awaited = map(unit.job, unit.tx.flow_steps.awaited_jobs(run))
    if steps := [job for job in awaited if any(job.runs[state] for state in UNFINISHED)]:
        unit.write_within(unit.job(run.job))
    return steps


def _cancel(unit: UnitOfWork, steps: Sequence[Job]) -> list[Run]:
    if not steps:
        return []
    unit.tx.jobs.lock_with_calls(steps[0].id, descendants=False)
    return cancelling.cancel_jobs(unit, steps)
