"""The state of a segment, and the exceptions that end one. A segment is a run's steps up to its next call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from treadle.definition.model import Step, Workflow
from treadle.engine.execute.contention import Contention
from treadle.engine.execute.flows.replay import Executions
from treadle.engine.execute.limits import Limiters
from treadle.engine.lifecycle.enqueue import Enqueued
from treadle.engine.lifecycle.undoing import Undo
from treadle.engine.state.deployment import Hold
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import RunFailure
from treadle.outside import Call, Caller, MissingSetting
from treadle.outside.raised import Raised
from treadle.store.records import Job, Position, Run, Wait
from treadle.values.dates import from_millis
from treadle.values.types import Value

_date: Callable[[int], datetime] = lru_cache(maxsize=8)(from_millis)

# Performs a step by calling what it is given. It is also told whether the run was suspended at that step.
AroundStep: TypeAlias = Callable[["RunContext", Step, Callable[[], Value], bool], Value]


class RunContext(Reader):
    """What the steps of one segment share. It commits whole or not at all."""

    around_step: AroundStep | None = None

    def __init__(
        self,
        unit: UnitOfWork,
        limiters: Limiters,
        caller: Caller,
        contention: Contention,
        executions: Executions,
        run: Run,
        job: Job,
        workflow: Workflow,
    ) -> None:
        Reader.__init__(self, unit.tx, dict(run.arguments), job.user_id, _date(run.due))
        self.unit, self.limiters, self.caller, self.contention = unit, limiters, caller, contention
        self.run, self.job, self.workflow, self.executions = run, job, workflow, executions
        self.inside: tuple[Workflow, ...] = (workflow,)  # and the workflows that it is running inline
        self.path = ""  # of the step at work
        self.resumed = run.position if run.checkpoint else None  # until its call's outcome is taken
        self.skip = run.checkpoint.skip if run.checkpoint else ()
        self.trace = run.trace
        # Where a later segment's entries begin. A function is one step, so the times of its run say as much.
        self.traced = len(run.trace) if run.checkpoint and run.started and not workflow.function else None
        self.is_in_other_lane = False  # a returned function has taken it there, and has ended
        # Changes to the queue. No step can see them, so they wait until the segment is sure to be kept.
        self.effects: list[Enqueued | Undo | Callable[[], object]] = []

    def env(self, name: str) -> str:
        """Returns a variable for an `only_when`. A step that makes a call has a reader of its own."""
        try:
            return self.caller.secret(name)
        except MissingSetting as missing:
            raise Hold(str(missing)) from None

    @contextmanager
    def entering(self, workflow: Workflow | None) -> Iterator[None]:
        """Counts a workflow among those that the run is inside, for the length of the block."""
        outer, self.inside = self.inside, (*self.inside, workflow) if workflow else self.inside
        try:
            yield
        finally:
            self.inside = outer


class ForCall(NamedTuple):
    call: Call


class AtLimiter(NamedTuple):
    name: str


class Until(NamedTuple):
    wake: int


class AtOnce:
    """The run goes on in this turn if there is time, behind the runs that it has started."""


Reason = ForCall | AtLimiter | Until | AtOnce | Wait | Hold | RunFailure


class Suspend(Exception):
    """Ends a segment and commits it. The run continues at `position` or, with None, from where the segment began."""

    def __init__(self, reason: Reason, position: Position | None = None) -> None:
        self.reason, self.position = reason, position
        self.undo_at: tuple[str, ...] = ()  # as the checkpoint is to have it


class Returned(Exception):
    """Ends a workflow before its last step."""

    def __init__(self, value: Value) -> None:
        self.value = value


class CallFailure(RunFailure):
    """An outside step failed, and `on_error: continue` has something to show of it."""

    def __init__(self, reason: str, value: Value, raised: Raised | None) -> None:
        super().__init__(reason)
        self.value, self.raised = value, raised


class FunctionFailure(RunFailure):
    """A Python function raised. The run's error is the message, and its history has the traceback too."""

    def __init__(self, message: str, traceback: str, raised: Raised) -> None:
        super().__init__(message)
        self.traceback, self.raised = traceback, raised


class NotHere(Exception):
    """This worker lacks the code that the run needs, and another may have it. The run is put back for a while."""
