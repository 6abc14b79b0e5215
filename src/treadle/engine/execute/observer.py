"""Notes what each step is given and writes, which history leaves out, and stops a step that takes too long.

Only a trial has an observer, so other runs pay nothing for it.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from treadle.definition import model
from treadle.engine.execute import inputs
from treadle.engine.execute.context import RunContext, Suspend
from treadle.engine.lifecycle import signals
from treadle.engine.lifecycle.triggers import Watch
from treadle.engine.state.deployment import step_number
from treadle.engine.state.time_limits import TimedValues, sharing_the_gil, timed_loops
from treadle.store import StoreError, Transaction
from treadle.store.codec import sampled
from treadle.store.data.things import Things
from treadle.store.queries.names import Names
from treadle.store.records import Wait
from treadle.store.trace import Inputs
from treadle.values.types import CREATED, ID, MODIFIED, Value

MOST_WRITES = 10  # that are kept of one step


class SlowStep(BaseException):
    """No handler of a run's failures may take it for one, so it is no Exception."""


@dataclass(frozen=True, slots=True)
class Written:
    type: str
    thing: str
    was: str  # "created", "changed" or "deleted"
    fields: dict[str, tuple[Value, Value]]  # before and after


@dataclass(slots=True)
class Observed:
    condition: Inputs  # what its `only_when` read
    inputs: Inputs
    writes: list[Written] = field(default_factory=list)
    more_writes: int = 0


class Observer:
    """Raises SlowStep in a step that has taken its `seconds`, or once `stopping` is set.

    `signal_for` returns the JSON of a made-up signal for a step, which is then sent whenever the step waits.
    """

    def __init__(
        self, seconds: float, stopping: threading.Event, signal_for: Callable[[model.Action], str | None]
    ) -> None:
        self._seconds, self._stopping, self._signal_for = seconds, stopping, signal_for
        self.steps: dict[tuple[int, str], Observed] = {}  # by run and step number
        self.names: dict[tuple[str, str], str] = {}  # of things that were written, and may be gone by the end

    def __call__(self, context: RunContext, step: model.Step, perform: Callable[[], Value], is_resumed: bool) -> Value:
        key = context.run.id, step_number(context.path)
        with self._in_time(context, key[1]) as check:
            if not is_resumed or key not in self.steps:
                self.steps[key] = Observed(*inputs.before_step(context, step))
            if not isinstance(step.action, model.Use):
                return self._watch(context, step.action, perform, self.steps[key], check)
        return perform()  # each of its steps comes here too

    def _watch(
        self,
        context: RunContext,
        action: model.Action,
        perform: Callable[[], Value],
        observed: Observed,
        check: Callable[[], None],
    ) -> Value:
        writes = _Writes(context.tx, self.names, check)
        try:
            with timed_loops(check) if isinstance(action, model.Python) else nullcontext():
                result = perform()
        except Suspend as stop:
            writes.add_to(observed)
            if isinstance(stop.reason, Wait) and (data := self._signal_for(action)) is not None:
                for key in stop.reason.keys:
                    context.tx.signals.forget(key)
                    signals.send(context.tx, key, data)
            raise
        finally:
            writes.stop()
        writes.add_to(observed)
        return result

    @contextmanager
    def _in_time(self, context: RunContext, number: str) -> Iterator[Callable[[], None]]:
        end, name = time.monotonic() + self._seconds, context.workflow.name

        @sharing_the_gil
        def check() -> None:
            if time.monotonic() >= end or self._stopping.is_set():
                raise SlowStep(f"Step {number} of `{name}` took over {self._seconds:g} s") from None

        outer = context.values
        context.values = timed = TimedValues(outer, check)
        try:
            with context.tx.journal.connection.time_limit(self._seconds):
                yield check
        except StoreError:
            check()
            raise
        finally:
            outer.update(timed)
            context.values = outer if context.values is timed else context.values


class _Writes(Watch):
    """Keeps the first few things that a step writes, and counts the rest. The triggers' own watch goes on."""

    def __init__(self, tx: Transaction, names: dict[tuple[str, str], str], check: Callable[[], None]) -> None:
        self._outer, self._names, self._check = tx.data.watchers, names, check
        self._rest: set[str] = set()
        super().__init__(tx, tx.catalog.schema.types)

    def stop(self) -> None:
        self._tx.data.watchers = self._outer

    def add_to(self, observed: Observed) -> None:
        for type_name, thing, before, after in self.changes():
            self._name(type_name, thing)
            was = "deleted" if after is None else "changed" if before else "created"
            observed.writes.append(Written(type_name, thing, was, _differences(before or {}, after or {})))
        observed.more_writes += len(self._rest)

    def _note(self, things: Things, thing: str) -> None:
        self._check()
        if outer := self._outer.get(things.type_name):
            outer(things, thing)
        if len(self._before) < MOST_WRITES:
            super()._note(things, thing)
            if self._before[things.type_name, thing]:
                self._name(things.type_name, thing)
        elif (things.type_name, thing) not in self._before:
            self._rest.add(thing)

    def _name(self, type_name: str, thing: str) -> None:
        if name := Names(self._tx, type_name).of([thing]).get(thing):
            self._names[type_name, thing] = name


def _differences(before: Mapping[str, Value], after: Mapping[str, Value]) -> dict[str, tuple[Value, Value]]:
    def shown(value: Value) -> Value:
        return None if (value := sampled(value)) == () else value

    pairs = {name: (shown(before.get(name)), shown(value)) for name, value in after.items()}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name not in (ID, CREATED, MODIFIED)}
