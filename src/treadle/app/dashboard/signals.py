"""The signals that a run waits for, as the form that sends one needs to know them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from treadle.app.view import View
from treadle.definition import model
from treadle.engine.deploy.changed_flows import replayed
from treadle.engine.state.deployment import Hold, steps_by_path
from treadle.engine.state.redaction import redact
from treadle.outside.bodies import Body
from treadle.store.records import HELD, Position, Run, Wait
from treadle.values.dates import from_millis
from treadle.values.types import Kind, ValueType


class DataField(NamedTuple):
    name: str
    type: ValueType | None  # None for any JSON
    required: bool = False
    choices: Sequence[str] = ()


Fields = list[DataField] | None  # None where the app does not say, or the data is no object


@dataclass(frozen=True, slots=True)
class AwaitedSignal:
    key: str = field(repr=False)
    shown_key: str  # without secrets
    until: datetime | None
    fields: Fields
    is_unfit: bool = False  # it has come, and the run is held for other data


class SignalView(View):
    def awaited_signals(self, number: int) -> list[AwaitedSignal]:
        """Returns the signals that could still reach a run, or else the one whose data it is held for."""
        tx, found = self._unit.tx, []
        run = tx.queue.find(number, lock=False)
        if not (run and run.position and isinstance(wait := run.position.call.status, Wait) and wait.keys):
            return []
        if not ((is_unfit := is_held_for_data(run)) or run.wait):
            return []
        sent, waits = tx.signals.find(wait.keys), self._waits(run, run.position, wait)
        for key in wait.keys:
            until, fields = waits[key]
            if is_unfit or not (key in sent or (until is not None and until <= tx.millis)):
                date = None if until is None else from_millis(until)
                found.append(AwaitedSignal(key, redact(self._unit.scrubber, key), date, fields, is_unfit))
        return found

    def has_signal(self, key: str) -> bool:
        return bool(self._unit.tx.signals.find([key]))

    def check_data(self, number: int, key: str, data: str, bodies: Mapping[str, Body]) -> None:
        """Raises BadValue where a flow's own type would refuse a signal's JSON. That takes its code, and a replay."""
        unit, run = self._unit, self._unit.tx.queue.find(number, lock=False)
        if run and run.position and run.position.flow and run.workflow in bodies:
            with suppress(Hold):  # the code no longer fits its steps, which is no fault of the data
                for request in replayed(unit.tx, unit.deployment, bodies, run):
                    if request.key == key and request.read_data:
                        request.read_data(data, None)

    def _waits(self, run: Run, position: Position, wait: Wait) -> dict[str, tuple[int | None, Fields]]:
        """Returns the deadline and the fields for each key."""
        tx, fields = self._unit.tx, None
        if position.flow:
            steps = tx.flow_steps.of_run(run.id, position.flow.await_from)
            return {step.key: (step.until, _stored(step.fields)) for step in steps if step.key}
        with suppress(Hold):  # its version no longer fits the app
            action = dict(steps_by_path(self._unit.deployment.workflow(tx, run.version)))[position.path].action
            if isinstance(action, model.Wait):
                types = self.definition.schema.shape_fields(action.returns) if action.returns else {}
                fields = [DataField(*each) for each in types.items()]
        return dict.fromkeys(wait.keys, (wait.until, fields))


def is_held_for_data(run: Run) -> bool:
    """Returns whether a run is held because a signal's data does not fit."""
    status = run.position and run.position.call.status
    at_it = run.state == HELD and run.checkpoint is not None and run.checkpoint.stopped_at == run.checkpoint.path
    return at_it and isinstance(status, Wait) and len(status.keys) == 1


def _stored(text: str | None) -> Fields:
    if text is None:
        return None
    return [DataField(name, kind and ValueType(Kind(kind)), *rest) for name, kind, *rest in json.loads(text)]
