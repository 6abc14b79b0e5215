"""One segment of a flow: it takes the outcomes of the steps that it awaits, and starts those that it awaits next."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from treadle import fault_points
from treadle.engine.execute import waiting
from treadle.engine.execute.context import AtOnce, FunctionFailure, Reason, RunContext, Suspend
from treadle.engine.execute.flows import outcomes
from treadle.engine.execute.flows.model import MOST_STEPS, Awaited, Finished, FlowBug, FlowCode, StepRequest
from treadle.engine.execute.flows.replay import Execution, digest
from treadle.engine.execute.steps import schedule
from treadle.engine.lifecycle import flows, undoing
from treadle.engine.lifecycle.enqueue import enqueue
from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state.deployment import Hold
from treadle.errors import BadValue
from treadle.store.queue.flow_steps import DROPPED, FlowStep
from treadle.store.records import DONE, WAITING, CallState, FlowPlace, Position, Wait
from treadle.store.trace import FAILED
from treadle.values.types import Value

KEPT_FROM = 100  # steps. A flow with fewer is cheap to replay, so it leaves memory whenever it waits


def perform(context: RunContext, begin: Callable[[], FlowCode]) -> Value:
    """Returns the flow's result, or raises Suspend. `begin` gives a new execution of its function."""
    segment = _Segment(context, begin)
    try:
        return segment.perform()
    finally:
        if segment.execution:
            segment.execution.set_aside()


class _Segment:
    def __init__(self, context: RunContext, begin: Callable[[], FlowCode]) -> None:
        self._context, self._tx, self._run, self._begin = context, context.tx, context.run.id, begin
        self._place = (context.resumed and context.resumed.flow) or FlowPlace(0, 0, 0, 0, MOST_STEPS)
        self.execution = context.executions.take(self._run)  # None once it is kept for the next segment

    def perform(self) -> Value:
        self._context.unit.lock_root()
        before, now = self._look() if self._place.steps else ([], [])
        # With no step stored, a function in memory is from a batch that was rolled back.
        execution = self.execution if self.execution and before else self._start_anew()
        try:
            at = execution.resume(now, self._tx.codec.decode)
            if isinstance(at, Awaited) and self._place.steps >= self._place.most_steps:
                self._place = replace(self._place, most_steps=self._place.steps + MOST_STEPS)
                raise _too_long(self._context.workflow.name, self._place.steps)
        except (FunctionFailure, Hold) as stop:
            self._save(before, now, is_final=not any(map(outcomes.has_failed, now)))
            if isinstance(stop, FlowBug):
                self._context.trace.add(self._context.path, FAILED, stop.traceback)
                self._context.unit.note_exception(self._context.run, stop.raised)
            raise self._suspend(stop) from None
        self._save(before, now, is_final=True)
        if isinstance(at, Finished):
            return self._finish(at)
        raise self._start(execution, at)

    def _look(self) -> tuple[list[FlowStep], list[FlowStep]]:
        """Returns the awaited steps as they are stored and as they have ended, and has the function await them.

        Raises Suspend while any of them has yet to end.
        """
        context, place, kept = self._context, self._place, self.execution
        is_current = kept and kept.stamp == place.stamp and kept.definition is context.unit.deployment.definition
        before = kept.steps if kept and is_current else self._tx.flow_steps.of_run(self._run, place.await_from)
        # Until the function has gone past a failure, that is not final: the step may be retried.
        reopened = [step.reopened() if outcomes.has_failed(step) else step for step in before]
        now = outcomes.look_at(context, self._with_clock_corrected(reopened))
        is_over = all(step.state != WAITING for step in now)
        signalled = any(new.key and new.state == DONE and new is not old for old, new in zip(before, now, strict=True))
        if not is_current and (is_over or signalled):
            order = [step.number - place.await_from for step in self._catch_up()]
            before, now, is_current = [before[each] for each in order], [now[each] for each in order], True
        if signalled:
            self._check_data(before, now)
        if not is_over:
            self._save(before, now, is_final=False)
            raise self._wait_for(now, is_current=bool(is_current))
        return before, now

    def _with_clock_corrected(self, steps: list[FlowStep]) -> list[FlowStep]:
        """Moves the ends of delays by as much as the run's wait was moved, where the clock has been put back."""
        asked, wait = self._place.until, waiting.last_wait(self._context)
        if asked is None or wait is None or wait.until is None or not (shift := wait.until - asked):
            return steps
        return [
            replace(step, until=step.until + shift) if step.until and step.state == WAITING and not step.dated else step
            for step in steps
        ]

    def _catch_up(self) -> list[FlowStep]:
        """Replays what the function in memory lacks, as after another worker's turns; or else all of it."""
        kept, steps, decode = self.execution, self._tx.flow_steps, self._tx.codec.decode
        if kept and kept.definition is self._context.unit.deployment.definition:
            stored = steps.of_run(self._run, kept.steps[0].await_from)
            if stored and stored[0].stamp == kept.steps[0].stamp:
                return kept.replay(stored, decode)
        fault_points.reach(fault_points.before_replay, self._place.steps)
        return self._start_anew().replay(steps.of_run(self._run), decode)

    def _start_anew(self) -> Execution:
        if self.execution:
            self.execution.set_aside()
        self.execution = Execution(self._begin(), self._context.unit.deployment.definition)
        return self.execution

    def _check_data(self, before: Sequence[FlowStep], now: Sequence[FlowStep]) -> None:
        """Holds the run at the first new signal whose data does not fit. Those before it are stored."""
        assert self.execution and isinstance(self.execution.at, Awaited)
        fitting, misfit = list(before), None
        for place, (request, step) in enumerate(zip(self.execution.at.steps, now, strict=True)):
            if request.read_data and step.state == DONE and step is not before[place]:
                try:
                    step.result, step.renames = request.read_data(step.result or "", step.renames), None
                    fitting[place] = step
                except BadValue as error:
                    misfit = misfit or waiting.hold_for_data(self._context, step.key or "", step.until, error)
        if misfit and misfit.position:
            self._save(before, fitting, is_final=False)
            misfit.position.flow = self._new_place()
            raise misfit

    def _save(self, before: Sequence[FlowStep], now: Sequence[FlowStep], *, is_final: bool) -> None:
        """Stores the steps that have changed. Once that is final, it stops the work of those that did not succeed."""
        context = self._context
        for old, step in zip(before, now, strict=True):
            if step is old or (step.state == DROPPED and not is_final):
                continue
            self._tx.flow_steps.save(step)
            if is_final and step.job is not None and step.state != DONE:
                context.effects.append(partial(flows.leave_behind, context.unit, context.run, step))

    def _finish(self, finished: Finished) -> Value:
        context = self._context
        if finished.hop:
            schedule.start(context, finished.hop)
            context.effects.append(partial(flows.note_hop, context.unit, context.run))
        elif context.run.id != context.job.first_run:
            context.effects.append(partial(flows.hand_back, context.unit, context.run, finished.result))
        return finished.result

    def _start(self, execution: Execution, at: Awaited) -> Suspend:
        """Stores and starts the steps that the function now awaits."""
        place, first = self._place, self._place.steps + 1
        stamp, now, steps = secrets.randbits(62), self._tx.millis, []
        for number, (request, step_id) in enumerate(zip(at.steps, execution.ids, strict=True), first):
            step = FlowStep(self._run, number, first, stamp, *step_id, digest(request.arguments), at.is_first, now)
            self._start_step(execution, request, step)
            self._tx.flow_steps.save(step)
            steps.append(step)
        self._place = FlowPlace(first, steps[-1].number, stamp, 0, place.most_steps)
        fault_points.reach(fault_points.after_starting_steps)
        if self._context.unit.open_to is not None and all(map(self._may_end_at_once, at.steps)):
            suspend = self._suspend(AtOnce())
            self._keep(steps, suspend)
            return suspend
        return self._wait_for(steps, is_current=True)

    def _start_step(self, execution: Execution, request: StepRequest, step: FlowStep) -> None:
        context = self._context
        if request.start:
            request.start.flow = self._run
            context.effects.append(started := enqueue(context.unit, request.start, context, context.run))
            step.job = started.job
            if request.undo:
                context.effects.append(partial(self._add_undo, started.job, request.undo, request.undo_takes))
        elif request.key is not None:
            step.key, step.fields = waiting.key_to_wait_for(request.key, execution.received), request.fields
        if (end := request.end) is not None:
            step.until = waiting.deadline(context, end, is_for_signal=bool(step.key))
            step.dated = isinstance(end, datetime)

    def _add_undo(self, job: int, undo: StartRequest, takes_result: str | None) -> None:
        unit = self._context.unit
        undos = undoing.undos_of(undo, unit.deployment.definition.workflows[undo.workflow], takes_result)
        undoing.add_for_step(unit, self._context.run, unit.job(job), undos)

    def _may_end_at_once(self, request: StepRequest) -> bool:
        """Returns whether a step is likely to end in this batch, so that the flow need not be stored meanwhile."""
        if request.start is None or request.start.for_each:
            return False
        deployment = self._context.unit.deployment
        workflow = deployment.definition.workflows[request.start.workflow]
        return not (deployment.is_single_call(workflow.version) or workflow.is_flow)

    def _wait_for(self, steps: Sequence[FlowStep], *, is_current: bool) -> Suspend:
        """Returns the Suspend with which the run waits for those of the steps that have not ended."""
        left = [step for step in steps if step.state == WAITING]
        keys = tuple(dict.fromkeys(step.key for step in left if step.key is not None))
        until, dated = min(((step.until, step.dated) for step in left if step.until is not None), default=(None, False))
        jobs = [(step.name, step.job) for step in left if step.job is not None]
        suspend = self._suspend(Wait(keys, until, bool(dated)))
        assert suspend.position and suspend.position.flow
        (place := suspend.position.flow).until = until
        if jobs:
            place.left, place.step = 1 if steps[0].in_first else len(jobs), jobs[0] if len(jobs) == 1 else ("", 0)
        if self.execution and (len(jobs) == len(left) or self._place.steps >= KEPT_FROM):
            self._keep(list(steps) if is_current else None, suspend)
        return suspend

    def _keep(self, steps: list[FlowStep] | None, suspend: Suspend) -> None:
        """Keeps the function in memory, with the steps that it awaits; or with None, to catch up later."""
        assert self.execution and suspend.position and suspend.position.flow
        if steps is not None:
            self.execution.steps, self.execution.stamp = steps, suspend.position.flow.stamp
        self._context.executions.keep(self._run, self.execution, is_long=self._place.steps >= KEPT_FROM)
        self.execution = None

    def _suspend(self, reason: Reason) -> Suspend:
        position = Position(self._context.path, CallState(""))
        position.flow = self._new_place()
        return Suspend(reason, position)

    def _new_place(self) -> FlowPlace:
        place = self._place
        return FlowPlace(place.await_from, place.steps, secrets.randbits(62), 0, place.most_steps)


def _too_long(name: str, steps: int) -> Hold:
    return Hold(
        f"It has done {steps:,} steps, so its loop may have no end. Retry the run to allow {MOST_STEPS:,} more. For a "
        f"flow that is meant to go on, return `{name}.given(…)` now and then, which starts afresh."
    )
