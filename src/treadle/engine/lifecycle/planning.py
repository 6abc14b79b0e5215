"""Works out what a `schedule` starts: when, with which arguments, and under which ids."""

from collections.abc import Iterator, Sequence
from math import ceil

from treadle.definition.actions import Expressions, Schedule
from treadle.definition.model import Workflow
from treadle.engine.lifecycle.launch import Ids, Launch, earlier_start
from treadle.engine.state import prices
from treadle.engine.state.guards import HOUR
from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.expression.model import THIS, Expression, Term
from treadle.store.codec import Snapshot
from treadle.store.records import FanOut, run_name
from treadle.values.dates import MILLISECOND, to_millis
from treadle.values.lists import check_length
from treadle.values.types import DATE, Value

LATEST = 253_370_764_800_000  # the year 9999

_MAY_BE_SNAPSHOTS = frozenset({Snapshot, tuple, dict})


def plan(
    reader: Reader, action: Schedule, target: Workflow | None, job: int | None, *, current: bool, loops: bool = False
) -> tuple[Launch | Ids, Value]:
    """Returns the start, or the earlier one that `once_per` makes it a repeat of, and the run's id or the list of ids.

    `job` is that of the run that schedules, if any. `current` says that the action was compiled against `target` as
    it is today, and `loops` that `target` can lead back to that run's workflow.
    """
    tx = reader.tx
    start = Launch(0, action.start.workflow, {}, tx.millis)
    if action.at or action.after:
        start.due, start.timed = _due(reader, action), action.at is not None
        start.dated = action.at is not None and not _is_delay(action.at.term, start.due - tx.millis)
    if job is None or action.for_each or action.then or action.detach:
        start.job, start.detach = tx.new_job(), action.detach
    if action.for_each:
        result = _plan_list(reader, action, target, start)
    else:
        start.arguments = arguments = evaluate(reader, action.start.arguments)
        if action.key:
            start.key = action.key.evaluate(reader)
        start.run = tx.new_runs()
        if target and target.once_per and (start.job or not loops):  # a loop's own hop is not a new start
            ids = (start.job or job or 0, start.run)
            if earlier := earlier_start(reader, target, arguments, start.due, ids):
                return earlier, run_name(earlier[1])
        result = run_name(start.run)
    if not current:
        start.made_for = action.start.parameters
    elif len(action.start.arguments) < len(action.start.parameters):
        for name, parameter in action.start.parameters.items():
            if name not in action.start.arguments:
                start.arguments[name] = parameter.default
    reader.workload += prices.SCHEDULED_RUN * start.count
    return start, result


def evaluate(reader: Reader, arguments: Expressions) -> dict[str, Value]:
    values = {}
    for name, expression in arguments.items():
        value = expression.evaluate(reader)
        values[name] = _plain(value) if type(value) in _MAY_BE_SNAPSHOTS else value
    return values


def _plain(value: Value) -> Value:
    """What is passed to another run is the thing itself, and not as a trigger saw it."""
    if type(value) is Snapshot:
        return str(value)
    if type(value) is dict:
        return {name: _plain(part) if type(part) in _MAY_BE_SNAPSHOTS else part for name, part in value.items()}
    check_length(len(value))
    if _MAY_BE_SNAPSHOTS.isdisjoint(map(type, value)):
        return value
    return tuple(_plain(item) if type(item) in _MAY_BE_SNAPSHOTS else item for item in value)


def _due(reader: Reader, action: Schedule) -> int:
    now = reader.tx.millis
    if action.at:
        if (date := action.at.evaluate(reader)) is None:
            raise RunFailure(
                f"`at: {action.at.source}` is empty, so there is no telling when to run. "
                "Add `only_when: … is not empty`, or `:defaulting to` a date."
            )
        return now if date is reader.now else _in_range(max(now, to_millis(date)))
    return _in_range(now + _length(reader, action.after))


def _is_delay(date: Term, ahead: int) -> bool:
    """Returns whether a date only adds to the clock. A daily hop from `scheduled date/time` keeps its time of day."""
    while date.op.startswith(("+", "-")):
        date = next(operand for operand in date.operands if operand.type == DATE)
    return date.op == "current date/time" or (date.op == "scheduled date/time" and ahead < HOUR)


def _length(reader: Reader, expression: Expression | None) -> int:
    length = expression and expression.evaluate(reader)
    return max(0, ceil(length / MILLISECOND)) if length else 0


def _in_range(due: int) -> int:
    if due >= LATEST:
        raise RunFailure("The run would be due after the year 9998. Check `at`, `after` and `interval`.")
    return due


def _plan_list(reader: Reader, action: Schedule, target: Workflow | None, start: Launch) -> Value:
    assert action.for_each is not None and start.job is not None
    items, batch, arguments = action.for_each.evaluate(reader), action.batch or 1, action.start.arguments
    ids, start.run = None, reader.tx.new_runs(ceil(len(items) / batch))
    if isinstance(items, tuple):
        items = _plain(items)
    if target and target.once_per:
        items, ids = _without_repeats(reader, action, target, start, items)
    whole = [name for name, value in arguments.items() if value.term.op == "name" and value.term.detail == THIS]
    varying = {name: value for name, value in arguments.items() if THIS in value.reads or _is_random(value)}
    start.arguments = evaluate(reader, {name: value for name, value in arguments.items() if name not in varying})
    each: dict[str, Value] = dict.fromkeys(whole, items)
    if worked_out := {name: value for name, value in varying.items() if name not in each}:
        rows = [tuple(evaluate(reader, worked_out).values()) for _ in _each_this(reader, items, action.batch)]
        each |= zip(worked_out, zip(*rows, strict=True), strict=False)
    start.items, start.count = len(items), ceil(len(items) / batch)
    start.fan_out = FanOut(each, tuple(whole) if action.batch else (), batch, _length(reader, action.interval))
    _in_range(start.due + start.count * start.fan_out.gap)
    return reader.tx.codec.run_names(start.run, start.count) if ids is None else ids


def _is_random(expression: Expression) -> bool:
    return any(term.op.startswith("random") for term in expression.term.walk())


def _each_this(reader: Reader, items: Sequence[Value], batch: int | None) -> Iterator[Value]:
    for this in items if batch is None else (items[first : first + batch] for first in range(0, len(items), batch)):
        reader.values[THIS] = this
        yield this
    reader.values.pop(THIS, None)


def _without_repeats(
    reader: Reader, action: Schedule, target: Workflow, start: Launch, items: Sequence[Value]
) -> tuple[tuple[Value, ...], tuple[str, ...]]:
    """The items that `once_per` lets through, and the id of the run that stands for each of all the items."""
    assert start.job is not None
    kept: list[Value] = []
    ids, number, gap = [], start.run, _length(reader, action.interval)
    for this in _each_this(reader, items, action.batch):
        arguments, due = evaluate(reader, action.start.arguments), start.due + (number - start.run) * gap
        if earlier := earlier_start(reader, target, arguments, due, (start.job, number)):
            ids.append(run_name(earlier[1]))
            continue
        kept += this if action.batch else (this,)
        ids.append(run_name(number))
        number += 1
    return tuple(kept), tuple(ids)
