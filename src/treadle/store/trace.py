"""A run's trace: what became of each of its steps. With codec.py, this is all that knows the stored encoding."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

from treadle.values.types import Value

# What became of a step. The run as a whole has the path "", and may also be noted as "held".
DONE, SKIPPED, PASSED_OVER, CONTINUED, UNDONE = "done", "skipped", "passed over", "continued", "undone"
FAILED, CUT_OFF, WENT_ON, LOGGED = "failed", "cut off", "went on", "logged"


class TraceEntry(NamedTuple):
    path: str
    outcome: str
    result: Value
    note: str | None = None  # the condition that did not hold, the error or the logged line
    seconds: float | None = None
    workload: float | None = None


class Trace(list[object]):
    """A list of rows to count and cut, but to read only through `entries`.

    A row is kept as it is stored: (path, result, outcome, note) or, for a step that is done, (path, result) and then
    its microseconds and millionths of a unit as a pair. A record for each step would add 3% to a run's instructions.
    """

    __slots__ = ()

    def add(self, path: str, outcome: str, note: str | None = None, result: Value = None) -> None:
        self.append((path, result) if outcome == DONE else (path, result, outcome, note))

    def add_done(self, path: str, result: Value, seconds: float, workload: float) -> None:
        self.append((path, result, (int(seconds * 1e6), int(workload * 1e6 + 0.5))))

    def entries(self, start: int = 0) -> Iterator[TraceEntry]:
        for path, result, *rest in cast(list[Any], self[start:]):
            if len(rest) == 2:
                yield TraceEntry(path, rest[0], result, rest[1])
            else:
                yield TraceEntry(path, DONE, result, None, *(each / 1e6 for cost in rest for each in cost))

    @property
    def was_skipped(self) -> bool:
        """Whether the whole run was skipped, by its workflow's `only_when` or `once_per`."""
        return any((entry.path, entry.outcome) == ("", SKIPPED) for entry in self.entries(-1))

    def mark_undone(self, start: int) -> None:
        """Marks the steps that are done, from this row on, as rolled back."""
        self[start:] = [
            (entry.path, entry.result, UNDONE if entry.outcome == DONE else entry.outcome, entry.note)
            for entry in self.entries(start)
        ]

    def redacted(self, hide: Callable[[Value], Value]) -> "Trace":
        """Returns the trace with `hide` applied to its results and notes."""
        rows = cast(list[Any], self)
        return Trace((path, hide(result), *rest[:1], *map(hide, rest[1:])) for path, result, *rest in rows)
