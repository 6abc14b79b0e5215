"""Brings a flow's function to where its stored steps stand, and says so where the two no longer fit."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from hashlib import sha256

import orjson

from treadle.definition.model import Definition
from treadle.engine.execute.flows.model import Awaited, Decode, Finished, FlowCode
from treadle.engine.state.deployment import Hold
from treadle.errors import RunFailure
from treadle.store.codec import encode
from treadle.store.queue.flow_steps import DROPPED, WAIT, FlowStep
from treadle.store.records import CANCELLED, DONE, FAILED
from treadle.values.types import Value

MOST_KEPT = 1000  # long flows in a worker's memory, and as many short ones
LONGEST_ARGUMENT = 200  # characters that are stored as they are
SHOWN = 60  # of a longer one
RENAMED = "… (from before a rename)"  # stands for a longer one whose digest can no longer be compared

StepId = tuple[str, str, int]  # a kind, a name and an occurrence


class Execution:
    """A flow's function in memory, and what it awaits."""

    def __init__(self, code: FlowCode, definition: Definition) -> None:
        self._code, self.definition = code, definition
        self._counts: dict[tuple[str, str], int] = {}
        self.received: set[str] = set()  # the keys of the signals that it has got
        self.at: Awaited | Finished | None = None
        self.ids: list[StepId] = []  # of the steps that it awaits
        self.steps: list[FlowStep] = []  # their rows, in the same order
        self.stamp = 0  # the run's checkpoint has the same while those rows are the committed ones
        self.set_aside = code.set_aside

    def resume(self, ended: Sequence[FlowStep], decode: Decode) -> Awaited | Finished:
        for step in ended:
            if step.kind == WAIT and step.state == DONE:
                self.received.add(step.key or "")
        at = self.at = self._code.resume(ended, decode)
        self.ids = []
        for request in at.steps if isinstance(at, Awaited) else ():
            name = request.kind, request.name
            count = self._counts[name] = self._counts.get(name, 0) + 1
            self.ids.append((*name, count))
        return at

    def replay(self, stored: Sequence[FlowStep], decode: Decode) -> list[FlowStep]:
        """Gives it stored steps until it awaits the last of them, which it returns in its own order. Raises Hold."""
        left, last = {(step.kind, step.name, step.occurrence): step for step in stored}, stored[-1].await_from
        try:
            at = self.at or self.resume((), decode)
            while isinstance(at, Awaited):
                steps = self._match(at, left)
                if any(step.await_from == last for step in steps):
                    if left:
                        raise _misfit(f"it no longer awaits {_next(left)} before or with {named(steps[0])}")
                    if moved := [step for step in steps if step.await_from != last]:
                        raise _misfit(f"it now awaits {named(moved[0])} together with later steps")
                    return steps
                _check_outcomes(at, steps)
                at = self.resume(steps, decode)
        except RunFailure as failure:  # it did not the first time, and undoing must not start for it
            raise _misfit(f"before it comes to {_next(left)}, it now fails with: {str(failure).rstrip('.')}") from None
        raise _misfit(f"it now returns before it comes to {_next(left)}")

    def _match(self, at: Awaited, left: dict[StepId, FlowStep]) -> list[FlowStep]:
        """Takes the rows of the steps that it awaits out of `left`."""
        for kind, name, occurrence in self.ids:
            if (kind, name, occurrence) not in left:
                others = {key: step for key, step in left.items() if key not in self.ids} or left
                raise _misfit(f"it now awaits {_named(name, occurrence)}, where it awaited {_next(others)}")
        steps = [left.pop(key) for key in self.ids]
        for request, step in zip(at.steps, steps, strict=True):
            if (now := digest(request.arguments)) != step.arguments and (said := _difference(step.arguments, now)):
                raise _misfit(f"for {named(step)}, {said}")
            if step.in_first != at.is_first:
                raise _misfit(f"{named(step)} {'was' if step.in_first else 'was not'} in a `flow.first`")
        return steps


class Executions:
    """The functions that a worker keeps between steps, so that it need not replay them.

    The oldest make room, but a long flow never does for short ones, which are cheap to replay.
    """

    def __init__(self) -> None:
        self._short, self._long = OrderedDict[int, Execution](), OrderedDict[int, Execution]()

    def take(self, run: int) -> Execution | None:
        return self._short.pop(run, None) or self._long.pop(run, None)

    def keep(self, run: int, execution: Execution, *, is_long: bool) -> None:
        kept = self._long if is_long else self._short
        kept[run] = execution
        if len(kept) > MOST_KEPT:
            kept.popitem(last=False)[1].set_aside()

    def close(self) -> None:
        while kept := self._short or self._long:
            kept.popitem()[1].set_aside()


def digest(arguments: dict[str, Value]) -> str:
    """Returns a step's arguments as they are stored: short, and different wherever they differ."""
    if len(text := encode(arguments)) <= LONGEST_ARGUMENT:
        return text
    return encode({name: _shortened(value) for name, value in arguments.items()})


def is_shortened(value: Value) -> bool:
    return isinstance(value, str) and bool(re.search(r"… \([\d,]+ characters, [0-9a-f]{16}\)$", value))


def named(step: FlowStep) -> str:
    return _named(step.name, step.occurrence)


def _named(name: str, occurrence: int) -> str:
    return f"the step `{name}`" if occurrence == 1 else f"the step `{name}` (occurrence {occurrence:,})"


def _next(left: dict[StepId, FlowStep]) -> str:
    return named(next(iter(left.values())))


def _shortened(value: Value) -> Value:
    if len(text := encode(value)) <= LONGEST_ARGUMENT:
        return value
    # Cut between words or items, since only a whole secret can be found and hidden.
    start = text[: max(text.rfind(" ", 0, SHOWN), text.rfind(",", 0, SHOWN), 0)]
    return f"{start}… ({len(text):,} characters, {sha256(text.encode()).hexdigest()[:16]})"


def _difference(stored: str, given: str) -> str | None:
    """Returns how arguments differ; None if it is only in their order."""
    before, now = orjson.loads(stored), orjson.loads(given)
    for name in (*before, *now):
        if (name in before, before.get(name)) != (name in now, now.get(name)) and before.get(name) != RENAMED:
            was, is_now = (orjson.dumps(each[name]).decode() if name in each else "left out" for each in (before, now))
            return f"`{name}` was {was.removesuffix('.0')}, and is now {is_now.removesuffix('.0')}"
    return None


def _check_outcomes(at: Awaited, steps: Sequence[FlowStep]) -> None:
    """Raises Hold where ended steps are now grouped in a way that gives them no outcome."""
    kept = [step for step in steps if step.state != DROPPED]
    if at.is_first and len(kept) != 1:
        raise _misfit(f"the `flow.first` with {named(steps[0])} had other steps")
    if not at.is_first and len(kept) < len(steps) and not any(step.state in (FAILED, CANCELLED) for step in kept):
        raise _misfit(f"the `flow.all` with {named(steps[0])} had other steps")


def _misfit(problem: str) -> Hold:
    return Hold(
        f"The flow's code no longer fits its stored steps: {problem}. If the code has changed, put it back and retry "
        "the run, or cancel the run. If not, it reads something that differs on replay: read that in a step."
    )
