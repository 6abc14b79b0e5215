"""The proof that a loop ends, and its number of runs.

A workflow goes round again only while every comparison that its conditions imply is true. If the two sides of one of
them only ever move toward its being false, and read nothing but parameters, then the first run at which it is false
can be found by bisection, without running the loop.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from treadle.definition.analysis.conditions import ABOVE, BELOW, EQUAL, Comparison, implied, named_values, see_through
from treadle.definition.analysis.progress import (
    Progression,
    Quantity,
    Sizes,
    Unprovable,
    find_progressions,
    measure,
    size,
    sum_of_trends,
)
from treadle.definition.model import Parameter, Return, Schedule, Step, Stop, Workflow
from treadle.expression.model import Expression, Term
from treadle.values.numbers import MAX_EXACT, number_text
from treadle.values.types import Value
from treadle.values.words import counted


@dataclass(frozen=True, slots=True)
class Bound:
    """The loop goes on only while `low` is under `high`, and the gap between them never widens."""

    low: Quantity
    high: Quantity
    orders: frozenset[int]  # with ABOVE it is `is not`, which ends the loop only if the two meet exactly
    progressions: Mapping[str, Progression]  # of the parameters that the two read

    def order(self, sizes: Sizes) -> int:
        low, high = self.low.value(sizes), self.high.value(sizes)
        return (low > high) - (low < high)

    def count_runs(self, first: Sizes) -> int:
        def order_after(hops: int) -> int:
            return self.order(
                {name: progression.after(first[name], hops) for name, progression in self.progressions.items()}
            )

        def is_past(hops: int) -> bool:
            order = order_after(hops)
            return order == ABOVE or order not in self.orders

        # The first run is apart from the rest, since a parameter that is not passed on has another value there.
        if order_after(0) not in self.orders:
            return 1
        most = 1
        while not is_past(most):
            if (most := most * 2) > MAX_EXACT:
                raise Unprovable
        hops = bisect_left(range(most), True, lo=most // 2 + 1, key=is_past)
        if ABOVE in self.orders:
            is_exact = all(progression.is_exact(first[name], hops) for name, progression in self.progressions.items())
            if not is_exact or order_after(hops) != EQUAL:
                raise Unprovable
        return hops + 1


def prove_finite(
    name: str, parameters: Mapping[str, Parameter], only_when: Expression | None, steps: Sequence[Step]
) -> Callable[[Mapping[str, Value]], int | None] | None:
    """Returns a workflow's `count_runs`."""
    bounds = [bound for _, bound in _bounds(name, parameters, only_when, steps)]
    return partial(_count_runs, parameters, bounds) if bounds else None


def explain_proof(workflow: Workflow) -> str:
    """Returns why a workflow that schedules itself provably ends, or what keeps that from being proven."""
    name, steps = workflow.name, workflow.steps
    for condition, bound in _bounds(name, workflow.parameters, workflow.only_when, steps):
        moves = [_movement(each, progression) for each, progression in sorted(bound.progressions.items())]
        return f"Each run {' and '.join(filter(None, moves))}, so `{condition.source}` ends the loop."
    if why := _why_no_proof(name, steps):
        return why
    [step] = [step for step in steps if name in step.schedules]
    if not (conditions := [f"`{each.source}`" for each, _ in _conditions(workflow.only_when, steps, step)]):
        return f"Step {step.number} always schedules the next run. Give it a condition."
    return (
        f"Nothing shows that {' or '.join(conditions)} ever changes. A condition must compare a counter, or the "
        "length of a shrinking list, with a number that is not read from the database."
    )


def _movement(name: str, progression: Progression) -> str:
    amount = number_text(abs(progression.step))
    if progression.step > 0:
        return f"adds {amount} to `{name}`"
    if progression.step < 0:
        return f"takes {counted(int(-progression.step), 'item') if progression.is_list else amount} off `{name}`"
    return ""


def _why_no_proof(name: str, steps: Sequence[Step]) -> str | None:
    """Returns what is wrong with the steps that lead back to a workflow, whatever their conditions."""
    again = [step for step in steps if name in step.schedules]
    if len(again) != 1:
        return f"{counted(len(again), 'step')} schedule the next run, and the proof needs exactly one."
    step, schedule = again[0], again[0].action
    if not isinstance(schedule, Schedule) or schedule.start.workflow != name:
        return f"Step {step.number} leads back to it, and the proof needs a `schedule` step that names it."
    if schedule.for_each or schedule.then or schedule.detach:
        return f"Step {step.number} has `for_each`, `then` or `detach`, and the proof needs one plain next run."
    return None


def _bounds(
    name: str, parameters: Mapping[str, Parameter], only_when: Expression | None, steps: Sequence[Step]
) -> list[tuple[Expression, Bound]]:
    """Returns each bound of a loop, with the condition that sets it."""
    if _why_no_proof(name, steps):
        return []
    [step] = [step for step in steps if name in step.schedules]
    assert isinstance(step.action, Schedule)
    values = named_values(steps)
    arguments = {key: see_through(given.term, values) for key, given in step.action.start.arguments.items()}
    progressions = find_progressions(parameters, arguments)
    return [
        (condition, bound)
        for condition, holds in _conditions(only_when, steps, step)
        for comparison in implied(see_through(condition.term, values), holds)
        if (bound := _bound(comparison, progressions))
        and not (ABOVE in bound.orders and _may_jump(comparison.left, comparison.right, *arguments.values()))
    ]


def _conditions(only_when: Expression | None, steps: Sequence[Step], last: Step) -> Iterator[tuple[Expression, bool]]:
    """Yields each condition on the way to a step, and whether it must hold or fail for that step to run."""
    yield from ((condition, True) for condition in (only_when, last.only_when) if condition)
    for step in steps:
        ends = isinstance(step.action, Stop | Return) and not step.continue_on_error
        if ends and step.number < last.number and step.only_when:
            yield step.only_when, False


def _bound(comparison: Comparison, progressions: Mapping[str, Progression]) -> Bound | None:
    left, right = measure(comparison.left, progressions), measure(comparison.right, progressions)
    if left is None or right is None or not (trend := sum_of_trends(left.trend, -right.trend)):
        return None
    low, high, orders = (left, right, comparison.orders) if trend > 0 else (right, left, comparison.swapped().orders)
    if BELOW not in orders:
        return None
    bound = Bound(low, high, orders, {name: progressions[name] for name in low.reads | high.reads})
    return None if _outlasts_its_lists(bound) else bound


def _may_jump(*terms: Term) -> bool:
    """Returns whether a list may lose more than the proof counts on, and so step over an `is not`."""
    return any(part.op == "minus list" for term in terms for part in term.walk())


def _outlasts_its_lists(bound: Bound) -> bool:
    """Returns whether the bound still holds when its lists are empty, as `items:count >= 0` does."""
    if all(progression.is_list and progression.step for progression in bound.progressions.values()):
        with suppress(Unprovable):
            return bound.order(dict.fromkeys(bound.progressions, 0)) in bound.orders - {ABOVE}
    return False


def _count_runs(
    parameters: Mapping[str, Parameter], bounds: Sequence[Bound], arguments: Mapping[str, Value]
) -> int | None:
    counts = []
    for bound in bounds:
        with suppress(Unprovable):
            first = {name: size(arguments.get(name, parameters[name].default)) for name in bound.progressions}
            counts.append(bound.count_runs(first))
    return min(counts, default=None)
