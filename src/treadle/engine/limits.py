"""`rate` and `concurrency`, for workflows and services, and a worker's room for calls.

A run that a limit holds back leaves its job's line and waits at that limit's gate, so it delays nothing else and is
not looked at again until the gate may open. Nobody passes a gate while others wait at it.
"""

from datetime import timedelta
from math import ceil
from typing import Literal

from treadle.definition.model import Limits, Workflow
from treadle.expression.model import Context
from treadle.store import Transaction
from treadle.store.gates import Gate
from treadle.store.records import Run

ROOM = "room for a call"

_NO_LIMITS = Limits()


def service_gate(service: str) -> str:
    return f"service `{service}`"


def _workflow_gate(workflow: str) -> str:
    return f"workflow `{workflow}`"


def reason(gate: str) -> str:
    return "a worker with room for another call" if gate == ROOM else f"the limit of {gate}"


class Gatekeeper:
    """For one slice. Its methods give the gate that the run must wait at, or None where it may go."""

    def __init__(self, tx: Transaction, room: int) -> None:
        self._tx = tx
        self.room = room
        self.granted: str | None = None  # the gate whose line the present run has come to the front of
        self._paced: dict[str, int] = {}

    def start(self, run: Run, workflow: Workflow, context: Context) -> str | None:
        assert workflow.limits is not None
        name = _workflow_gate(workflow.name)
        if workflow.per:
            name += f" for `{workflow.per.evaluate(context) or ''}`"
        if not self._pass(Gate(name, for_calls=False), workflow.limits, "holds"):
            return name
        run.holds = name
        return None

    def call(self, service: str | None, limits: Limits | None) -> str | None:
        if self.room <= 0:
            return ROOM
        if service and not self._pass(Gate(service_gate(service), for_calls=True), limits or _NO_LIMITS, "service"):
            return service_gate(service)
        return None

    def queue_at(self, run: Run, name: str) -> None:
        run.gate = name
        if name == ROOM:
            gate = self._tx.gates.find(ROOM) or Gate(ROOM, for_calls=True)
            if gate.wake is None:
                gate.wake = self._tx.millis
                self._tx.gates.save(gate)

    def stops_siblings(self, run: Run) -> bool:
        """Whether the gate of a waiting item is also the next item's; with `per` it may not be."""
        return run.gate is not None and not run.gate.startswith(f"{_workflow_gate(run.workflow)} for ")

    def close(self, now: int) -> None:
        """Calls go out after the commit, so the gap to the next one counts from the end of the slice."""
        for name, gap in self._paced.items():
            if gate := self._tx.gates.find(name):
                shut(self._tx, gate, now + gap)

    def _pass(self, new: Gate, limits: Limits, holders: Literal["holds", "service"]) -> bool:
        gates, now = self._tx.gates, self._tx.millis
        known = gates.find(new.name)
        if known and self.granted != new.name and gates.has_line(new.name):
            return False
        gate = known or new
        if limits.concurrency and gates.holders(holders, gate.name) >= limits.concurrency:
            gate.wake = None
        elif gate.opens > now:
            gate.wake = gate.opens
        else:
            if limits.gap:
                self._paced[gate.name] = ceil(limits.gap / timedelta(milliseconds=1))
                shut(self._tx, gate, now + self._paced[gate.name])
            return True
        gates.save(gate)
        return False


def shut(tx: Transaction, gate: Gate, until: int) -> None:
    gate.opens = max(gate.opens, until)
    if gate.wake is not None:
        gate.wake = gate.opens
    tx.gates.save(gate)
