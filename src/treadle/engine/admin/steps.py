"""A run's steps as they are shown: its trace with each step's inputs in place, and the steps that it has not done."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import inf

from treadle.store.records import CANCELLED, HELD, RUNNING, WAITING, Run
from treadle.store.trace import (
    DONE,
    FAILED,
    GIVEN,
    LOGGED,
    RESUMED,
    ROLLED_BACK,
    SENT,
    SETTLED,
    WENT_ON,
    TraceEntry,
)

ATTEMPTED, UNFINISHED, NOT_RUN, NOT_RECORDED = "attempted", "unfinished", "not run", "not recorded"
PARTLY_ROLLED_BACK = "partly rolled back"
BY_HAND = "Settled by hand."

Labels = Mapping[str, str]  # of a version's steps, by path

_GOING_ON = (WAITING, RUNNING, HELD)
_ALONE = {GIVEN: HELD, SENT: ATTEMPTED, SETTLED: DONE}  # the outcome of each, where no entry of its step follows


def traced(run: Run, labels: Labels) -> list[TraceEntry]:
    """Returns the trace, with each row of inputs joined to the entry that says how its step ended."""
    entries: dict[int, TraceEntry] = {}
    waiting: dict[str, int] = {}  # for a path, the index of such a row
    kept: set[str] = set()  # the steps of which something is committed
    for index, entry in enumerate(_timed(run)):
        kind = labels.get(entry.path, "").partition(" ")[0]
        if entry.outcome == ROLLED_BACK and kind in ("http", "email", "wait"):
            entry.outcome = DONE  # no rollback takes a call or a wait back
        if entry.outcome == SENT and kind not in ("http", "email", "python"):
            entry.path = ""  # a retry has moved the run to a version without that step
        if entry.outcome == SETTLED:
            entry.note = BY_HAND
        if entry.outcome == WENT_ON:
            waiting.pop(entry.path, None)
        elif entry.outcome not in (GIVEN, SENT, LOGGED) and entry.path in waiting:
            _join(entries.pop(waiting.pop(entry.path)), entry)
        if entry.outcome == ROLLED_BACK and entry.path in kept:
            entry.outcome = PARTLY_ROLLED_BACK
        if entry.outcome in (SENT, DONE):
            kept |= {entry.path, *_around(entry.path)}
        if entry.outcome in _ALONE and (entry.path or entry.outcome == GIVEN):
            waiting[entry.path] = index
        entries[index] = entry
    last = next(reversed(entries.values()), None)
    if last and last.outcome == SENT and run.position:
        last.outcome, last.ended = run.state, None if run.state in _GOING_ON else last.ended
    shown = [each for each in entries.values() if each.outcome != SENT or each is last or _has_inputs(each)]
    for entry in shown:
        entry.outcome = _ALONE.get(entry.outcome, entry.outcome)
    return shown


def left(run: Run, labels: Labels, entries: Sequence[TraceEntry]) -> Iterator[TraceEntry]:
    """Yields the steps that have no entry. Those of a `use` count only once it has begun."""
    stands_at = run.position.path if run.position else ""
    ended = {entry.path for entry in entries}
    begun = {outer for path in (*ended, stands_at) for outer in _around(path)} | {""}
    # 0.1.0 left no trace of a call that was cancelled on its way.
    may_have_begun = run.state == CANCELLED and run.started is not None
    may_have_begun &= not (entries and entries[-1].outcome in (FAILED, HELD, ATTEMPTED))
    for path in sorted(labels.keys() - ended, key=order):
        if path.rpartition("#")[0] not in begun:
            continue
        if path == stands_at and (run.state in (RUNNING, HELD) or run.wait):
            yield TraceEntry(path, run.state, None, began=_start_of(path, run, entries))
        elif path in begun or path == stands_at:
            is_open = run.state in _GOING_ON and path in _around(stands_at)
            yield TraceEntry(path, UNFINISHED, None, began=_start_of(path, run, entries) if is_open else None)
        else:
            yield TraceEntry(path, NOT_RECORDED if may_have_begun else NOT_RUN, None)
        may_have_begun = False


def last_end(run: Run) -> float:
    """Returns when the last of a run's steps ended."""
    return max((entry.ended for entry in _timed(run) if entry.ended), default=run.started or run.due)


def order(path: str) -> tuple[float, ...]:
    """Returns what sorts steps as they end: a `use` after its own steps. It takes a path, or a number such as 2.1."""
    return (*map(int, path.replace("#", " ").replace(".", " ").split()), inf) if path else ()


def _timed(run: Run) -> Iterator[TraceEntry]:
    """Yields the entries with their times: within a segment, each step begins where the one before it ended."""
    now: float = (started := run.started or run.due)
    open_since: dict[str, float] = {}  # by the path of a step that has begun and has no outcome yet
    ended_at: dict[str, float] = {}  # by the path of a step that had ended before a retry traced it again
    for before, entry in pairwise([TraceEntry("", DONE, None), *run.trace.entries()]):
        if before.outcome == RESUMED and not entry.path and entry.outcome in (FAILED, HELD) and before.path:
            ended_at.setdefault(before.path, now)
        if entry.outcome == RESUMED:
            for path in (*_around(entry.path), entry.path):
                open_since.setdefault(path, now)
            now = max(now, started + entry.result)
            continue
        for path in _around(entry.path):
            open_since.setdefault(path, now)
        entry.began = open_since.get(entry.path, now)
        if entry.path not in open_since:  # else its seconds have passed already
            now += 1000 * (entry.seconds or 0)
        if entry.outcome not in (GIVEN, SENT, SETTLED, LOGGED):
            open_since.pop(entry.path, None)
        entry.ended = ended_at.pop(entry.path, now)
        if run.started is None:
            entry.began = entry.ended = None
        yield entry


def _start_of(path: str, run: Run, entries: Sequence[TraceEntry]) -> float | None:
    """Returns when a step that has not ended began: with the first step inside it, or else as the last step ended."""
    inside = (entry.began for entry in entries if path in _around(entry.path))
    ends = (entry.ended for entry in entries if entry.path and entry.ended)
    return next(inside, None) or max(ends, default=run.started)


def _around(path: str) -> list[str]:
    """Returns the paths of the `use` steps that a step is inside."""
    return [path[:index] for index, char in enumerate(path) if index and char == "#"]


def _join(earlier: TraceEntry, entry: TraceEntry) -> None:
    entry.inputs = earlier.inputs
    if earlier.outcome != GIVEN and entry.outcome == ROLLED_BACK:
        entry.outcome = DONE
    if earlier.outcome == SETTLED and entry.outcome == DONE:
        entry.note, entry.result = BY_HAND, entry.result if earlier.result is None else earlier.result or None


def _has_inputs(entry: TraceEntry) -> bool:
    return bool(entry.inputs and entry.inputs.values)
