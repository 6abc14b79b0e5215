"""`rate` and `concurrency`, for workflows and services, and a worker's room for calls.

A run that a limit holds back leaves its job's line and waits at that limit's gate, so it delays nothing else and is
not looked at again until the gate may open. Nobody passes a gate while others wait at it.
"""

from collections.abc import Collection
from math import ceil
from typing import Literal

from treadle.definition.actions import Return, Stop, Use
from treadle.definition.model import Limits, Workflow
from treadle.engine.execute.poison import Suspicion
from treadle.engine.state.deployment import steps_by_path
from treadle.expression.model import Context
from treadle.store import Transaction
from treadle.store.queue.limiters import Gate
from treadle.store.records import Job, Run, job_name, number_in, short_key
from treadle.values.dates import MILLISECOND

ROOM, SUSPECTS = "room for a call", "a worker with no other call"

_NO_LIMITS = Limits()


def service_gate(service: str) -> str:
    return f"service `{service}`"


def workflow_gate(workflow: Workflow, context: Context) -> str:
    per = f" for `{short_key(workflow.per.evaluate(context) or '')}`" if workflow.per else ""
    return _workflow_gate(workflow.name) + per


def _workflow_gate(workflow: str) -> str:
    return f"workflow `{workflow}`"


def _interval_gate(job: int) -> str:
    return f"the `interval` of {job_name(job)}"


def reason(gate: str) -> str:
    """Returns what a run at this gate waits for."""
    if gate == ROOM:
        return "a worker with room for another call"
    if gate == SUSPECTS:
        return f"{gate}, since workers have died on it"
    if number_in(gate, "run"):
        return f"{gate}, the first with its `once_per` value"
    return f"the limit of {gate}"


class Gatekeeper:
    """For one slice. Its methods give the gate that the run must wait at, or None where it may go."""

    def __init__(self, tx: Transaction, room: int, company: Suspicion | None = None) -> None:
        """`company` is the suspicion of the runs whose calls the worker has open."""
        self._tx, self._room, self._company = tx, room, company
        self.holds_calls_back = False  # but for suspects'
        self.suspect = False  # whether the present run is one
        self.granted: str | None = None  # the gate whose line the present run has come to the front of
        self._paced: dict[str, Gate] = {}

    @property
    def room(self) -> int:
        """How many more calls may go out."""
        return 0 if (self._company or self.holds_calls_back) and not self.suspect else self._room

    def take_room(self, suspicion: Suspicion) -> None:
        self._room -= 1
        self._company = suspicion

    def admits(self, suspect: Run) -> bool:
        """Returns whether a run that workers have died on may go beside the calls that are open."""
        beside_its_like = self._company == Suspicion.of(suspect) == Suspicion.SUSPECT and self._room > 0
        return self._company is None or beside_its_like

    def start(self, run: Run, workflow: Workflow, context: Context) -> str | None:
        assert workflow.limits is not None
        name = workflow_gate(workflow, context)
        if run.also_holds and name in run.also_holds:  # a run counts once
            run.also_holds = tuple(each for each in run.also_holds if each != name)
        elif not self.pass_workflow(name, workflow.limits):
            return name
        run.holds = name
        return None

    def pass_workflow(self, name: str, limits: Limits) -> bool:
        return self._pass(Gate(name, for_calls=False), limits, "holds")

    def pass_rate(self, name: str, limits: Limits) -> int | None:
        """Passes a `rate` ahead of its line, or returns when to try again."""
        if limits.gap:
            gate, gap = self._tx.gates.find(name) or Gate(name, for_calls=False), ceil(limits.gap / MILLISECOND)
            if (opens := (self._tx.millis if name in self._paced else gate.passed) + gap) > self._tx.millis:
                return opens
            self._pace(gate, gap)
        return None

    def item(self, run: Run, job: Job) -> str | None:
        """Keeps a list's `interval` between two items, however late they are: at a start, and at a later attempt."""
        if not run.items or (run.checkpoint and run.checkpoint.has_outcome):
            return None
        gate, granted = Gate(_interval_gate(job.id), for_calls=False), self.granted
        if job.last_item == run.id:
            self._pace(self._tx.gates.find(gate.name) or gate, job.gap)
            return None
        self.granted = granted and gate.name  # one that has waited at another limit is ahead of those that have not
        passes = self._pass(gate, Limits(job.gap * MILLISECOND), "holds")
        self.granted = granted
        if not passes:
            return gate.name
        job.last_item = run.id
        return None

    def call(self, service: str | None, limits: Limits | None) -> str | None:
        if self.room <= 0:
            return ROOM
        if service and not self._pass(Gate(service_gate(service), for_calls=True), limits or _NO_LIMITS, "service"):
            return service_gate(service)
        return None

    def queue_at(self, run: Run, name: str) -> None:
        run.gate = name
        if name in (ROOM, SUSPECTS):
            gate = self._tx.gates.find(name) or Gate(name, for_calls=name == ROOM)
            if gate.wake is None:
                gate.wake = self._tx.millis
                self._tx.gates.save(gate)

    def close(self, now: int) -> None:
        """Calls go out after the commit, so the gap to the next one counts from the end of the slice."""
        for name, paced in self._paced.items():
            gate = self._tx.gates.find(name) or paced
            gate.passed, gate.gap = now, paced.gap
            shut(self._tx, gate)

    def _pass(self, new: Gate, limits: Limits, holders: Literal["holds", "service"]) -> bool:
        gates, now = self._tx.gates, self._tx.millis
        known = gates.find(new.name)
        if known and self.granted != new.name and not self.suspect and gates.has_line(new.name):
            return False
        gate = known or new
        gate.concurrency = limits.concurrency
        gate.gap = ceil(limits.gap / MILLISECOND) if limits.gap else 0
        if gate.name in self._paced:  # its row may not say so, if the run that passed was undone
            gate.passed = now
        if limits.concurrency and gates.holders(holders, gate.name) >= limits.concurrency:
            gate.wake = None
        elif gate.opens > now:
            gate.wake = gate.opens
        else:
            if gate.gap:
                self._pace(gate, gate.gap)
            return True
        gates.save(gate)
        return False

    def _pace(self, gate: Gate, gap: int) -> None:
        gate.passed, gate.gap, self._paced[gate.name] = self._tx.millis, gap, gate
        shut(self._tx, gate)


def shut(tx: Transaction, gate: Gate) -> None:
    if gate.wake is not None:
        gate.wake = gate.opens
    tx.gates.save(gate)


def free_places(tx: Transaction, own: str, running: Collection[int], *, may_judge: bool) -> None:
    """Frees the places of this worker's calls that are not among the leases `running`, and those of lost workers."""
    places = tx.gates.places()  # first, since a worker registers before it takes one
    lost = {place.worker for place in places if may_judge} - {own}
    if lost:
        registered = {worker.id: worker.dead or worker.frozen for worker in tx.workers.all()}
        lost = {name for name in lost if (registered[name] if name in registered else not tx.workers.is_present(name))}
    for place in places:
        if place.worker in lost or (place.worker == own and place.lease not in running):
            tx.gates.nudge(place.gate, tx.millis)
            tx.gates.free_place(place.lease)


def stops_siblings(run: Run, workflow: Workflow) -> bool:
    """Whether the gate that an item waits at is sure to be the next item's too."""
    if run.gate in (ROOM, _workflow_gate(run.workflow), _interval_gate(run.job)):
        return True
    if not (run.checkpoint and run.checkpoint.frames) or workflow.only_when:
        return False
    until = run.checkpoint.path
    for path, step in steps_by_path(workflow):
        on_the_way = path == until or until.startswith(f"{path}#")
        guarded = step.only_when or (isinstance(step.action, Use) and step.action.workflow.only_when)
        if (on_the_way and guarded) or isinstance(step.action, Stop | Return):
            return False
        if path == until:
            break
    return True
