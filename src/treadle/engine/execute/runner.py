"""Performs one stretch of one run, and records how it ended."""

import logging
import secrets
from dataclasses import dataclass, field, replace
from itertools import takewhile
from time import perf_counter

from treadle.definition.actions import Return, Schedule, Stop
from treadle.definition.model import JOB, Workflow
from treadle.engine.execute.context import FAILED, SKIPPED, UNDONE, Break, FunctionFailure, NotHere, Stretch
from treadle.engine.execute.limits import Gatekeeper, service_gate
from treadle.engine.execute.poison import Suspicion
from treadle.engine.execute.steps import flow
from treadle.engine.execute.stored_values import check_stored_values
from treadle.engine.lifecycle import endings
from treadle.engine.lifecycle.launch import Launch, count_hops, earlier_start, enter_loop, launch, once_value
from treadle.engine.lifecycle.planning import evaluate
from treadle.engine.lifecycle.triggers import Change, Watch, fire_settled
from treadle.engine.state import prices
from treadle.engine.state.deployment import Hold, fit, step_number, steps_by_path, types_of
from treadle.engine.state.guards import Parent
from treadle.engine.state.unit_of_work import Ledger
from treadle.errors import RunFailure
from treadle.outside import Call, Caller
from treadle.store import StoreError
from treadle.store.queue.limiters import Place
from treadle.store.records import RUNNING, WAITING, Checkpoint, Job, Run, run_name
from treadle.values.types import Value

PUT_BACK = 1000  # milliseconds

log = logging.getLogger("treadle")


@dataclass(frozen=True, slots=True)
class Lease:
    run: int
    token: int
    gates: tuple[str, ...] = field(default=(), compare=False)  # where its call has a place in a `concurrency`
    suspicion: Suspicion = field(default=Suspicion.NONE, compare=False)


class Runner:
    """For one slice."""

    def __init__(self, ledger: Ledger, gatekeeper: Gatekeeper, caller: Caller, worker: str) -> None:
        self._ledger, self._tx, self._gatekeeper, self._caller = ledger, ledger.tx, gatekeeper, caller
        self._worker = worker
        self.calls: list[tuple[Lease, Call]] = []  # to be made once the slice is committed

    def perform(self, run: Run, job: Job, failure: str | None = None) -> None:
        """Performs the run's next stretch or, with `failure`, fails the run with that message."""
        ledger, tx, began = self._ledger, self._tx, perf_counter()
        try:
            workflow = ledger.plans.workflow(tx, run.version)
        except Hold as hold:
            endings.hold(ledger, run, str(hold))
            return
        stretch = Stretch(ledger, self._gatekeeper, self._caller, run, job, workflow)
        # As in Bubble, a trigger's own writes fire no triggers.
        watch = Watch(tx, ledger.plans.triggers) if ledger.plans.triggers and not workflow.trigger else None
        result = stop = None
        mark = tx.mark()
        try:
            if failure:
                raise RunFailure(failure)
            result = self._go(stretch, run, job, workflow)
        except Break as reached:
            stop = reached
        except StoreError:
            raise
        except Exception as error:
            stretch.effects.clear()
            tx.undo(mark)
            tx.end_run()
            if watch:
                watch.stop()
            self._account(stretch, began, undone=True)
            self._fail(stretch, error)
            ledger.guard(job)
            return
        tx.end_run()
        tx.keep(mark)
        changes = run.checkpoint.changes if run.checkpoint else ()
        if watch:
            changes = watch.changes(changes)
        if changes or stretch.effects or stop:
            changes = self._apply(stretch, changes, stop.checkpoint if stop else None)
        self._account(stretch, began, undone=False)
        if stop:
            stop.checkpoint.changes = tx.codec.share(changes)
            self._break(run, workflow, stop)
        else:
            if run.id == job.first_run:
                job.result = tx.codec.share(result)
            endings.finish(ledger, run, job)
        ledger.guard(job)

    def lease(self, run: Run, *, alone: bool = False) -> Lease:
        """`alone` is for an isolated run, which is about to be performed; else it is for its call."""
        run.worker, run.alone = self._worker, alone
        run.lease = secrets.randbits(62)
        self._ledger.move(run, RUNNING, run.error)
        return Lease(run.id, run.lease, suspicion=Suspicion.of(run) if run.deaths else Suspicion.NONE)

    def _apply(self, stretch: Stretch, changes: tuple[Change, ...], stop: Checkpoint | None) -> tuple[Change, ...]:
        """Fires triggers and makes a stretch's changes to the queue. Returns the changes whose triggers still wait."""
        ledger, run, effects = self._ledger, stretch.run, stretch.effects
        hops = dict(run.checkpoint.hops or ()) if run.checkpoint else {}
        parent = Parent(run, hops, stop is None, ledger.origin(stretch.job).multiplying or ())
        count_hops(parent, [each for each in effects if isinstance(each, Launch)])
        ahead = _sure_hops(stretch.workflow, stop.path) if stop and (effects or changes) else []
        for name in ahead:
            parent.count(name)
        if changes:
            changes = fire_settled(ledger, changes, parent, stretch.workflow, stop.path if stop else None)
        for effect in effects:
            if isinstance(effect, Launch):
                launch(ledger, effect, parent)
            else:
                effect()
        effects.clear()  # some refer back to the stretch, and a cycle for each run would keep the collector busy
        if stop:
            for name in ahead:
                parent.count(name, -1)
            stop.hops = parent.hops or None
        return changes

    def _go(self, stretch: Stretch, run: Run, job: Job, workflow: Workflow) -> Value:
        checkpoint = run.checkpoint
        check_stored_values(self._tx, self._ledger.plans, run, workflow)
        if checkpoint and checkpoint.origin and not self._work_out_arguments(stretch, checkpoint):
            return None
        if workflow.count_runs and run.runs_left is None and run.started is None:
            enter_loop(self._ledger, job, run, workflow)
        frames = checkpoint.frames if checkpoint else ()
        if checkpoint and run.places and not checkpoint.has_outcome:
            # Where its last attempt is still running in a place, this one needs another.
            running = self._tx.gates.places_of(run.id)
            run.holds = None if run.holds in running else run.holds
            run.also_holds = run.also_holds and tuple(name for name in run.also_holds if name not in running)
        if workflow.limits and not run.holds and (gate := self._gatekeeper.start(run, workflow, stretch)):
            raise Break(replace(checkpoint) if checkpoint else Checkpoint(), gate=gate)
        if run.started is None:
            run.started = self._tx.millis
            if workflow.once_per:
                # A trigger or a tick leaves an error in it for here.
                once_value(stretch, workflow, run.arguments, run.due)
        if frames:
            stretch.values = frames[0][1] | run.arguments
        result = flow.perform(stretch, workflow, "", frames)
        if workflow.once_per and stretch.trace and stretch.trace[0][:3] == ("", None, SKIPPED):
            self._tx.once.free(run.job, run.id, workflow.name)  # nothing was done, so a later start may do it
        return result

    def _work_out_arguments(self, stretch: Stretch, checkpoint: Checkpoint) -> bool:
        """For a `then`, whose `with` sees the data as the job left it. False where `once_per` rules the run out."""
        origin, run, workflow = checkpoint.origin, stretch.run, stretch.workflow
        assert origin is not None
        stretch.workload += prices.SCHEDULED_RUN
        stretch.values = fit(*_then_arguments(stretch, origin), workflow)
        run.arguments = dict(stretch.values)
        if earlier_start(stretch, workflow, run.arguments, run.due, (run.job, run.id)):
            stretch.trace.append(("", None, SKIPPED, "once_per"))
            return False
        return True

    def _account(self, stretch: Stretch, began: float, *, undone: bool) -> None:
        run = stretch.run
        if undone:
            run.trace += tuple((*entry[:2], UNDONE, None) if len(entry) < 4 else entry for entry in stretch.trace)
        else:
            run.trace += tuple(stretch.trace)
            run.kept = len(run.trace)
        if run.checkpoint and run.checkpoint.origin:
            run.arguments = self._tx.codec.share(run.arguments)
        run.workload += stretch.workload
        run.seconds += perf_counter() - began
        self._ledger.spend(stretch.job, run.workflow, stretch.workload)

    def _fail(self, stretch: Stretch, error: Exception) -> None:
        run, message = stretch.run, str(error)
        if isinstance(error, NotHere):
            run.wake, run.trace = self._tx.millis + PUT_BACK, run.trace[: run.kept]
            self._ledger.move(run, WAITING, message)
            return
        if isinstance(error, Hold):
            endings.hold(self._ledger, run, message)
            return
        if not isinstance(error, RunFailure):
            log.exception("%s met a fault in Treadle", run_name(run.id))
            message = f"A fault in Treadle itself ({error!r}). Please report it, with the worker's log."
        run.checkpoint = run.checkpoint or Checkpoint()
        run.checkpoint.stopped_at = stretch.path or None
        told = f"{message}\n{error.traceback}" if isinstance(error, FunctionFailure) else message
        run.trace += ((stretch.path, None, FAILED, told),)
        if stretch.path:
            step = dict(steps_by_path(stretch.workflow))[stretch.path]
            message = f"Step {step_number(stretch.path)} ({step.label}): {message}"
        endings.fail(self._ledger, run, message)

    def _break(self, run: Run, workflow: Workflow, stop: Break) -> None:
        checkpoint = run.checkpoint = stop.checkpoint
        checkpoint.origin = None
        checkpoint.frames = tuple((place, self._tx.codec.share(values)) for place, values in checkpoint.frames)
        if stop.call:
            run.service = checkpoint.service and service_gate(checkpoint.service)
            lease = self.lease(run)
            self._gatekeeper.take_room(lease.suspicion)
            if run.places:
                own = run.holds if workflow.limits and workflow.limits.concurrency else None
                lease = replace(lease, gates=tuple(name for name in (own, *(run.also_holds or ())) if name))
            for gate in lease.gates:
                self._tx.gates.take_place(Place(lease.token, gate, run.id, self._worker))
            self.calls.append((lease, stop.call))
        elif stop.gate:
            self._gatekeeper.queue_at(run, stop.gate)
            self._ledger.move(run, WAITING, run.error)
        elif stop.wake:
            run.wake = stop.wake
            self._ledger.move(run, WAITING)
        else:
            checkpoint.stopped_at = checkpoint.path
            endings.hold(self._ledger, run, stop.hold or "")


def _sure_hops(workflow: Workflow, path: str) -> list[str]:
    """Returns the workflows that the steps after a call will schedule whatever happens, a list counting as one."""
    later = workflow.steps[int(path.split("#")[1]) :] if path else ()
    sure = takewhile(lambda step: not isinstance(step.action, Stop | Return), later)
    return [step.action.start.workflow for step in sure if isinstance(step.action, Schedule) and not step.only_when]


def _then_arguments(stretch: Stretch, origin: dict[str, Value]) -> tuple[dict[str, Value], dict[str, str]]:
    """The arguments and their types."""
    if "arguments" in origin:  # from Python, which can leave only the job's counts open
        counts = {name: origin["values"][JOB][count] for name, count in origin["counts"].items()}
        return origin["arguments"] | counts, origin["given"]
    workflow = stretch.ledger.plans.workflow(stretch.tx, origin["version"])
    action = dict(steps_by_path(workflow))[origin["path"]].action
    assert isinstance(action, Schedule) and action.then is not None
    stretch.values = dict(origin["values"])
    try:
        given = evaluate(stretch, action.then.arguments)
    except RunFailure as failure:
        where = f"step {step_number(origin['path'])} of `{origin['workflow']}`"
        raise RunFailure(f"In the `then` of {where}: {failure}") from None
    return given, types_of(action.then.parameters, given)
