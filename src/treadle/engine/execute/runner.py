"""Performs one segment of one run, and records how it ended."""

import logging
import secrets
from dataclasses import dataclass, field, replace
from itertools import takewhile
from time import perf_counter
from typing import Any

from treadle.causes import cause_of_exception, cause_of_text
from treadle.definition.model import Definition, Return, Schedule, Stop, Workflow
from treadle.engine.execute import stand_ins, undos
from treadle.engine.execute.admission import pass_own_limits
from treadle.engine.execute.contention import Contention
from treadle.engine.execute.context import (
    AroundStep,
    AtLimiter,
    AtOnce,
    CallFailure,
    ForCall,
    FunctionFailure,
    NotHere,
    RunContext,
    Suspend,
    Until,
)
from treadle.engine.execute.flows.replay import Executions
from treadle.engine.execute.limits import Limiters, service_limiter
from treadle.engine.execute.poison import Suspicion
from treadle.engine.execute.rates import Slot
from treadle.engine.execute.steps import continuations, flow
from treadle.engine.execute.stored_values import check_stored_values
from treadle.engine.execute.thens import then_arguments
from treadle.engine.lifecycle import endings, signals, undoing
from treadle.engine.lifecycle.enqueue import Enqueued, admit, count_hops, enter_loop
from treadle.engine.lifecycle.once_per import earlier_start, once_value
from treadle.engine.lifecycle.triggers import Change, Watch, fire_settled
from treadle.engine.state import prices
from treadle.engine.state.deployment import Hold, fit, step_number, steps_by_path
from treadle.engine.state.guards import Parent
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import RunFailure
from treadle.outside import Call, Caller
from treadle.store import Blocked, StoreError
from treadle.store.codec import encode
from treadle.store.queue.limiters import Place
from treadle.store.queue.starts import Start
from treadle.store.records import (
    RUNNING,
    WAITING,
    Checkpoint,
    Frame,
    InFlight,
    Job,
    Run,
    ThenOrigin,
    Wait,
    run_name,
)
from treadle.store.trace import FAILED, SKIPPED
from treadle.values.types import Value

PUT_BACK = 1000  # milliseconds

log = logging.getLogger("treadle")


@dataclass(slots=True, unsafe_hash=True)
class Lease:
    """A worker's claim on a run. Its token fences out earlier holders."""

    run: int
    token: int
    job: int = field(default=0, compare=False)
    root: int = field(default=0, compare=False)
    limiters: tuple[str, ...] = field(default=(), compare=False)  # where its call has a place in a `concurrency`
    suspicion: Suspicion = field(default=Suspicion.NONE, compare=False)
    slot: Slot | None = field(default=None, compare=False)  # of its call, under a `rate`
    start: Start | None = field(default=None, compare=False)  # where the lease is stored in its row
    path: str = field(default="", compare=False)  # of the step that makes its call
    repeatable: bool = field(default=True, compare=False)
    app: Definition | None = field(default=None, compare=False, repr=False)  # that was current when its call went out
    redefined: int | None = field(default=None, compare=False)  # as the state had it then
    workflow: Workflow | None = field(default=None, compare=False, repr=False)  # as its run had it then
    span: Any = field(default=None, compare=False)  # that its call is in, while tracing is on


class Runner:
    """Performs the runs of one batch."""

    around_step: AroundStep | None = None

    def __init__(
        self,
        unit: UnitOfWork,
        limiters: Limiters,
        caller: Caller,
        worker: str,
        contention: Contention,
        executions: Executions,
    ) -> None:
        self._unit, self._tx, self._limiters, self._caller = unit, unit.tx, limiters, caller
        self.worker = worker
        self._contention, self._executions = contention, executions
        self.was_blocked = False  # so it must commit soon: the other transaction may wait for its earlier runs
        self.calls: list[tuple[Lease, Call]] = []  # to be made once the batch is committed

    def perform(self, run: Run, job: Job, failure: str | None = None) -> None:
        """Performs the run's next segment or, with `failure`, fails the run with that message."""
        unit, tx, began = self._unit, self._tx, perf_counter()
        try:
            workflow = unit.deployment.workflow(tx, run.version)
        except Hold as hold:
            endings.hold(unit, run, str(hold))
            return
        if run.checkpoint:
            signals.stop_waiting(unit, run)
        context = RunContext(unit, self._limiters, self._caller, self._contention, self._executions, run, job, workflow)
        if self.around_step:
            context.around_step = self.around_step
        # As in Bubble, a trigger's own writes fire no triggers.
        watch = Watch(tx, unit.deployment.triggers) if unit.deployment.triggers and not workflow.trigger else None
        result = stop = None
        tx.locks.loop = run.job if run.loops > 1 and run.item is None else None
        mark = tx.savepoint()
        try:
            if failure:
                raise RunFailure(failure).with_cause(cause_of_text(failure))
            try:
                result = self._run_steps(context, run, job, workflow)
            except Suspend as reached:
                stop = reached.with_traceback(None)  # which leads back here, and would keep the whole batch alive
            tx.end_run()
        except Exception as error:
            if isinstance(error, StoreError) and not isinstance(error, Blocked):
                raise
            lasting = undoing.lasting_undos(context.effects)
            context.effects.clear()
            cause = tx.undo_run(mark) or error
            if watch:
                watch.stop()
            if isinstance(cause, Blocked):
                self._step_aside(context, began, cause)
            else:
                self._account(context, began, rolled_back=True)
                if isinstance(error, RunFailure) and context.path and run.checkpoint and run.checkpoint.undo_at:
                    undos.keep_reads(context)  # now also what depends on the call's answer
                    if error.by_fail:
                        undoing.add_after_wait(unit, run, lasting)
                self._fail(context, error)
            unit.guard(job)
            return
        tx.release(mark)
        changes = run.checkpoint.changes if run.checkpoint else ()
        if watch:
            changes = watch.changes(changes)
        if changes or context.effects or stop:
            self._apply(context, changes, stop)
        self._account(context, began, rolled_back=False)
        if stop:
            self._suspend(context, stop)
        elif run.checkpoint and run.checkpoint.stand_in:
            stand_ins.finish(unit, run)
        else:
            if run.id == job.first_run:
                job.result = tx.codec.share(flow.outgoing(context, result))
            if job.keeps_results or run.keeps_result:
                _keep_result(context, result)
            endings.finish(unit, run, job)
        unit.guard(job)

    def lease(self, run: Run, *, alone: bool = False) -> Lease:
        """Leases a run to this worker for its call or, with `alone`, to be performed in isolation."""
        run.worker, run.alone = self.worker, alone
        run.lease = secrets.randbits(62)
        self._unit.move(run, RUNNING, run.error)
        return Lease(run.id, run.lease, run.job, run.root, (), Suspicion.of(run) if run.deaths else Suspicion.NONE)

    def _apply(self, context: RunContext, changes: tuple[Change, ...], stop: Suspend | None) -> None:
        """Fires triggers and makes a segment's changes to the queue. A run that suspends keeps what still waits."""
        unit, run, effects = self._unit, context.run, context.effects
        multiplying = unit.origin(context.job).multiplying or ()
        is_plain = not (changes or stop or run.checkpoint) and len(effects) == 1
        if is_plain and isinstance(only := effects[0], Enqueued) and not only.request.then:  # saves 2% of a chain
            admit(unit, only, Parent(run, {only.request.workflow: only.count}, True, multiplying))
            return
        parent = Parent(run, dict(run.checkpoint.hops or ()) if run.checkpoint else {}, stop is None, multiplying)
        count_hops(parent, effects)
        position = stop and (stop.position or run.position)
        path = position.path if position else ""
        ahead = _sure_hops(context.workflow, path) if path and (effects or changes) else []
        for name in ahead:
            parent.count(name)
        if changes:
            is_brief = stop and not isinstance(stop.reason, Wait)  # no trigger is put off for a wait, which may be days
            changes = fire_settled(unit, changes, parent, context.workflow, path if is_brief else None)
        for effect in effects:
            if isinstance(effect, Enqueued):
                admit(unit, effect, parent)
            elif not isinstance(effect, undoing.Undo):
                effect()
            elif stop:  # else the run is done, and nothing of it will be undone
                undoing.add(unit, run, effect)
        effects.clear()  # some refer back to the context, and a cycle for each run would keep the collector busy
        if stop:
            for name in ahead:
                parent.count(name, -1)
            run.checkpoint = run.checkpoint or Checkpoint()
            run.checkpoint.hops, run.checkpoint.changes = parent.hops or None, self._tx.codec.share(changes)

    def _run_steps(self, context: RunContext, run: Run, job: Job, workflow: Workflow) -> Value:
        """Takes the run through its workflow's guards, and performs its steps from where it stands."""
        if run.checkpoint or self._unit.deployment.has_changeable_parameters(workflow):
            check_stored_values(self._tx, self._unit.deployment, run, workflow)
        position, stage = context.resumed, run.checkpoint and run.checkpoint.stage
        if position and run.stand_in:
            stand_ins.perform(context)
            return None
        if stage and isinstance(stage, ThenOrigin) and not self._work_out_arguments(context, stage):
            return None
        if workflow.count_runs and run.runs_left is None and run.started is None:
            enter_loop(self._unit, job, run, workflow)
        frames = position.frames if position else ()
        if run.checkpoint and run.places and not (position and position.has_outcome):
            # Where its last attempt is still running in a place, this one needs another.
            running = [name for name in run.places if self._tx.limiters.is_overrun(name, run.id)]
            run.holds = None if run.holds in running else run.holds
            run.also_holds = run.also_holds and tuple(name for name in run.also_holds if name not in running)
        is_first = workflow.once_per and job.flow and not position and (run.items or run.id == job.first_run)
        if is_first and (first := earlier_start(context, workflow, run.arguments, run.due, (run.job, run.id))):
            return continuations.repeat_as_step(context, first)
        if workflow.limits:
            pass_own_limits(context)
        if run.started is None:
            run.started = self._tx.millis
            if workflow.once_per:
                # A trigger or a tick leaves an error in it for here.
                once_value(context, workflow, run.arguments, run.due)
        if frames:
            context.values = frames[0].values | run.arguments
        result = flow.perform(context, workflow, "", frames)
        if workflow.once_per and run.trace.was_skipped:
            self._unit.lock_root()  # a cancel frees the value too
            self._tx.once.free(run.job, run.id, workflow.name)  # nothing was done, so a later start may do it
        return result

    def _work_out_arguments(self, context: RunContext, origin: ThenOrigin) -> bool:
        """Evaluates a `then`'s arguments, on the data as the job left it. Returns False for a `once_per` repeat."""
        run, workflow = context.run, context.workflow
        context.workload += prices.SCHEDULED_RUN
        context.values = fit(*then_arguments(context, origin), workflow)
        run.arguments = dict(context.values)
        if earlier_start(context, workflow, run.arguments, run.due, (run.job, run.id)):
            run.trace.add("", SKIPPED, "once_per")
            return False
        return True

    def _account(self, context: RunContext, began: float, *, rolled_back: bool) -> None:
        run = context.run
        if context.traced is not None and (rolled_back or len(run.trace) > context.traced):
            at, millis = run.position, self._tx.millis - (run.started or 0)
            run.trace.mark_resumed(context.traced, at.path if at and at.entered else "", millis)
        if rolled_back:
            run.trace.mark_rolled_back(run.kept)
        else:
            run.kept = len(run.trace)
        self._keep_arguments(run)
        run.workload += context.workload
        run.seconds += (seconds := perf_counter() - began)
        self._unit.spend(context.job, run.workflow, context.workload)
        self._contention.note_unblocked(run, seconds)

    def _keep_arguments(self, run: Run) -> None:
        if run.checkpoint and isinstance(run.checkpoint.stage, ThenOrigin):
            run.arguments = self._tx.codec.share(run.arguments)

    def _step_aside(self, context: RunContext, began: float, blocked: Blocked) -> None:
        """Has a run try again later. This try leaves no trace, and costs no workload."""
        run, self.was_blocked = context.run, True
        del run.trace[run.kept :]
        self._keep_arguments(run)
        self._contention.put_off(self._unit, run, str(blocked), perf_counter() - began)

    def _fail(self, context: RunContext, error: Exception) -> None:
        run, message = context.run, str(error)
        if isinstance(error, NotHere):
            run.wake = self._tx.millis + PUT_BACK
            del run.trace[run.kept :]
            self._unit.move(run, WAITING, message)
            return
        if isinstance(error, Hold):
            endings.hold(self._unit, run, message)
            return
        if not isinstance(error, RunFailure):
            log.warning("%s met a fault in Treadle", run_name(run.id), exc_info=error)  # its failure is the error
            message = f"A fault in Treadle itself ({error!r}). Please report it, with the worker's log."
        if isinstance(error, FunctionFailure | CallFailure) and error.raised:
            self._unit.note_exception(run, error.raised)
        run.checkpoint = run.checkpoint or Checkpoint()
        run.checkpoint.stopped_at = context.path or None
        run.checkpoint.by_fail = isinstance(error, RunFailure) and error.by_fail
        told = f"{message}\n{error.traceback}" if isinstance(error, FunctionFailure) else message
        run.trace.add(context.path, FAILED, told)
        if context.path:
            step = dict(steps_by_path(context.workflow))[context.path]
            message = f"Step {step_number(context.path)} ({step.label}): {message}"
        endings.fail(self._unit, run, message, cause_of_exception(error))

    def _suspend(self, context: RunContext, stop: Suspend) -> None:
        """Stores where the run stands, and has it wait for its reason."""
        run, workflow = context.run, context.workflow
        checkpoint, position, share = run.checkpoint, stop.position, self._tx.codec.share
        assert checkpoint is not None
        if position:
            position.frames = tuple(Frame(place, share(values)) for place, values in position.frames)
            position.continuation = share(position.continuation)
            checkpoint.undo_at, checkpoint.undo_reads = stop.undo_at, None
            if run.undos is None and (stop.undo_at or position.flow or self._unit.job(run.job).flow is not None):
                run.undos = 0
        if position or isinstance(checkpoint.stage, ThenOrigin):  # whose arguments are now the run's
            checkpoint.stage = position
        if stop.undo_at:
            undos.keep_reads(context)
        match stop.reason:
            case ForCall(call):
                assert position is not None
                run.service = position.call.service and service_limiter(position.call.service)
                self.calls.append((self._lease_for_call(run, workflow), call))
            case AtLimiter(name):
                self._limiters.queue_at(run, name)
                self._unit.move(run, WAITING, run.error)
            case Until(wake):
                run.wake = wake
                self._unit.route(run, self._unit.job(run.job))  # it may be going on in another queue
                self._unit.move(run, WAITING)
            case AtOnce():
                run.wake = self._tx.millis
                self._unit.move(run, WAITING, ready=True)
                if run.places:  # a limiter counts them in the queue
                    self._tx.queue.save(run)
            case RunFailure() as failure:
                self._fail(context, failure)
            case Wait() as wait:
                signals.start_waiting(self._unit, run, wait)
            case Hold() as hold:
                checkpoint.stopped_at = checkpoint.path
                endings.hold(self._unit, run, str(hold))

    def _lease_for_call(self, run: Run, workflow: Workflow) -> Lease:
        lease, position = self.lease(run), run.position
        assert position is not None
        lease.app, lease.workflow = self._unit.deployment.definition, workflow
        lease.redefined = self._unit.tx.state.redefined
        lease.path, lease.repeatable = position.path, position.call.status == InFlight(True)
        if run.undos is not None and ((run.checkpoint and run.checkpoint.undo_at) or self._unit.job(run.job).undos):
            lease.repeatable = False  # to cut it off would leave an undo in doubt
        if slot := self._limiters.take_room(run, lease.suspicion):
            lease = replace(lease, slot=slot)
        if run.places:
            own = run.holds if workflow.limits and workflow.limits.concurrency else None
            lease = replace(lease, limiters=tuple(name for name in (own, *(run.also_holds or ())) if name))
        for limiter in lease.limiters:
            self._tx.limiters.take_place(Place(lease.token, limiter, run.id, self.worker))
        return lease


def _sure_hops(workflow: Workflow, path: str) -> list[str]:
    """Returns the workflows that the steps after a call will schedule whatever happens, a list counting as one."""
    later = workflow.steps[int(path.split("#")[1]) :]
    sure = takewhile(lambda step: not isinstance(step.action, Stop | Return), later)
    return [step.action.start.workflow for step in sure if isinstance(step.action, Schedule) and not step.only_when]


def _keep_result(context: RunContext, result: Value) -> None:
    """Has history keep what a `then`, or the first run for an item, has returned."""
    run = context.run
    has_returned = result is not None or (context.workflow.function and not run.trace.was_skipped)
    if run.keeps_result:
        run.result = encode(context.tx.codec.share(flow.outgoing(context, result)))
    elif has_returned and (run.items or run.id == context.job.first_run):
        run.result = encode(context.tx.codec.share(result))
