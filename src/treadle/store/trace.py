"""A run's trace: what became of each of its steps. With codec.py, this is all that knows the stored encoding."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, cast

from treadle.values.types import Value

# What became of a step. The run as a whole has the path "", and may also be noted as "held".
DONE, SKIPPED, PASSED_OVER, CONTINUED, ROLLED_BACK = "done", "skipped", "passed over", "continued", "rolled back"
FAILED, CUT_OFF, WENT_ON, LOGGED = "failed", "cut off", "went on", "logged"
# These say more of the step's next entry: the inputs with which it stopped, its call, and what a person said of that.
GIVEN, SENT, SETTLED = "given", "sent", "settled"
# The entries after this one are of a later segment. Its result is the milliseconds from the run's start to that
# segment's, and its path the step that the run had been suspended in, if any. Where a retry has left only the run's
# error after it, that step had ended.
RESUMED = "resumed"


class Inputs(NamedTuple):
    """Values by name, already cut to size and without secrets."""

    values: dict[str, Value]
    things: dict[str, str]  # the type's name for each that is a thing or a list of things


@dataclass(slots=True)
class TraceEntry:
    path: str
    outcome: str
    result: Value
    note: str | None = None  # the condition that did not hold, the error or the logged line
    seconds: float | None = None
    workload: float | None = None
    inputs: Inputs | None = None
    began: float | None = None  # milliseconds since 1970. These two are worked out for showing, and are not stored
    ended: float | None = None


class Trace(list[object]):
    """A list of rows to count and cut, but to read only through `entries`.

    A row is kept as it is stored: (path, result, outcome, note) or, for a step that is done, (path, result) and then
    its microseconds and millionths of a unit as a pair. A record for each step would add 3% to a run's instructions.
    A row of inputs is (path, values, outcome, None, things).
    """

    __slots__ = ()

    def add(self, path: str, outcome: str, note: str | None = None, result: Value = None) -> None:
        self.append((path, result) if outcome == DONE and note is None else (path, result, outcome, note))

    def add_done(self, path: str, result: Value, seconds: float, workload: float) -> None:
        self.append((path, result, (int(seconds * 1e6), int(workload * 1e6 + 0.5))))

    def add_inputs(self, path: str, outcome: str, inputs: Inputs) -> None:
        self.append((path, inputs.values, outcome, None, inputs.things))

    def mark_resumed(self, start: int, path: str, millis: int) -> None:
        """Says that the rows from this one on are of a segment which began so long after the run did."""
        self.insert(start, (path, millis, RESUMED, None))

    def is_resumed_at(self, row: int) -> bool:
        return any(entry.outcome == RESUMED for entry in islice(self.entries(row), 1))

    def ends_with(self, path: str, outcome: str) -> bool:
        return any((entry.path, entry.outcome) == (path, outcome) for entry in self.entries(-1))

    def has_just_done(self, path: str) -> bool:
        """Returns whether this step is the last that was done, and is no `use` of a workflow that skipped itself."""
        outcomes = [entry.outcome for entry in self.entries(-2) if entry.path == path]
        return self.ends_with(path, DONE) and SKIPPED not in outcomes

    def entries(self, start: int = 0) -> Iterator[TraceEntry]:
        for path, result, *rest in cast(list[Any], self[start:]):
            if len(rest) == 2:
                yield TraceEntry(path, ROLLED_BACK if rest[0] == "undone" else rest[0], result, rest[1])  # as in 0.1.0
            elif len(rest) == 3:
                yield TraceEntry(path, rest[0], None, inputs=Inputs(result, rest[2]))
            else:
                yield TraceEntry(path, DONE, result, None, *(each / 1e6 for cost in rest for each in cost))

    @property
    def was_skipped(self) -> bool:
        """Whether the whole run was skipped, by its workflow's `only_when` or `once_per`."""
        return self.ends_with("", SKIPPED)

    def mark_rolled_back(self, start: int) -> None:
        """Marks the steps that are done, from this row on, as rolled back."""
        self[start:] = [
            (entry.path, entry.result, ROLLED_BACK, None) if entry.outcome == DONE else row
            for row, entry in zip(self[start:], self.entries(start), strict=True)
        ]

    def with_results(self, change: Callable[[str, Value], Value]) -> "Trace":
        """Returns the trace with each step's result changed by a function, which takes its path too."""
        rows = cast(list[Any], self)
        return Trace(row if len(row) == 5 else (row[0], change(row[0], row[1]), *row[2:]) for row in rows)

    def redacted(self, hide: Callable[[Value], Value]) -> "Trace":
        """Returns the trace with `hide` applied to its results and notes."""
        rows = cast(list[Any], self)
        return Trace(row if len(row) == 5 else (row[0], hide(row[1]), *row[2:3], *map(hide, row[3:])) for row in rows)
