"""Which workflows can start which, as far as the app's files say. The engine's guards and `check` both go by it."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from treadle.definition.model import (
    THING_BEFORE,
    THING_NOW,
    Action,
    Change,
    Copy,
    Create,
    Delete,
    Fail,
    Loops,
    Recur,
    Return,
    Schedule,
    Step,
    Stop,
    Workflow,
)
from treadle.expression.model import Term
from treadle.values.types import MODIFIED, Kind


@dataclass(frozen=True, slots=True, eq=False)
class Hop:
    """A way in which a step starts runs of `target`."""

    target: str
    kind: Literal["schedule", "then", "undo", "trigger"]
    owner: Workflow  # has the step, and may be one that the running workflow uses
    step: Step

    @property
    def on_a_list(self) -> bool:
        """Returns whether the step can start several runs this way."""
        if self.kind == "undo":
            return False
        match self.step.action:
            case Schedule(for_each=items) | Create(for_each=items):
                return items is not None and self.kind != "then"
            case Change(target=target) | Delete(target=target) | Copy(target=target):
                return target.type.kind is Kind.LIST
        return False

    @property
    def is_always_taken(self) -> bool:
        """Returns whether a run that begins its owner's steps always starts one run this way."""
        may_end = any(isinstance(step.action, Stop | Return | Fail) for step in self.owner.steps[: self.step.number])
        return not (self.on_a_list or self.step.only_when or may_end or self.kind == "undo")


def find_hops(workflows: Mapping[str, Workflow]) -> dict[str, list[Hop]]:
    """Returns each workflow's hops, with those of the workflows that it uses."""
    triggers = [each for each in workflows.values() if each.trigger]
    return {name: hops_of(each, workflows, triggers) for name, each in workflows.items()}


def hops_of(workflow: Workflow, workflows: Mapping[str, Workflow], triggers: Sequence[Workflow]) -> list[Hop]:
    fired = () if workflow.trigger else triggers  # a trigger's own writes fire no triggers
    return [hop for part in sorted(workflow.source["workflows"]) for hop in _own_hops(workflows[part], fired)]


def set_ticking(workflow: Workflow) -> set[str]:
    """Returns the workflows that the calendar starts again and again because of this one."""
    recurring = (step.action for step in workflow.steps if isinstance(step.action, Recur))
    return {each.workflow for each in recurring if each.every != "none"} | ({workflow.name} if workflow.cron else set())


def find_loops(workflows: Mapping[str, Workflow], hops: Mapping[str, list[Hop]]) -> Loops:
    reach = {name: frozenset(routes(hops, name)) for name in workflows}
    python = {name for name, each in workflows.items() if each.schedules_unknown}
    certain = {name: [hop for hop in hops[name] if _is_certain(each, hop)] for name, each in workflows.items()}
    return Loops(
        reach,
        unknown=frozenset(name for name in workflows if name in python or reach[name] & python),
        ticking=frozenset().union(*map(set_ticking, workflows.values())),
        endless=frozenset(name for name in workflows if name in routes(certain, name)),
    )


def routes(hops: Mapping[str, list[Hop]], start: str) -> dict[str, str]:
    """Returns every workflow that one leads to, with the workflow before it on the shortest way there."""
    before: dict[str, str] = {}
    queue = [start]
    for name in queue:
        for hop in hops[name]:
            if hop.target not in before:
                before[hop.target] = name
                queue.append(hop.target)
    return before


def circles(targets: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Returns each largest group of workflows that all lead to one another, by Tarjan's algorithm."""
    found: list[list[str]] = []
    unplaced: list[str] = []
    lowest: dict[str, float] = {}  # the earliest place in `unplaced` that each leads to
    pending = [("", -1, iter(targets))]
    while pending:
        name, place, onward = pending[-1]
        for target in onward:
            if target in targets and target not in lowest:
                lowest[target] = len(unplaced)
                pending.append((target, len(unplaced), iter(targets[target])))
                unplaced.append(target)
                break
        else:
            pending.pop()
            if pending:
                lowest[name] = min([place, *(lowest.get(target, math.inf) for target in targets[name])])
                if lowest[name] == place:
                    group, unplaced[place:] = unplaced[place:], []
                    lowest.update(dict.fromkeys(group, math.inf))
                    found += [group] if len(group) > 1 or name in targets[name] else []
    return found


def _is_certain(workflow: Workflow, hop: Hop) -> bool:
    """Returns whether every run of a workflow takes a hop, with nothing that could end, replace or bound its loop."""
    if hop.kind == "trigger" or hop.owner.name != workflow.name or not hop.is_always_taken:
        return False
    has_key = isinstance(hop.step.action, Schedule) and hop.step.action.key
    return not (has_key or workflow.only_when or workflow.once_per or workflow.max_loops is not None)


def _own_hops(workflow: Workflow, triggers: Iterable[Workflow]) -> Iterator[Hop]:
    for step in workflow.steps:
        if made := list(writings(step.action)):
            fired = (each for each in triggers if any(writing.may_fire(each) for writing in made))
            yield from (Hop(each.name, "trigger", workflow, step) for each in fired)
        if step.undo:
            yield Hop(step.undo.workflow, "undo", workflow, step)
        if isinstance(schedule := step.action, Schedule):
            yield Hop(schedule.start.workflow, "schedule", workflow, step)
            if schedule.then:
                yield Hop(schedule.then.workflow, "then", workflow, step)


class Writing(NamedTuple):
    """All that decides which triggers a write may fire."""

    type: str
    absent: str | None  # `thing before` for a new thing, and `thing now` for a deleted one
    fields: frozenset[str] | None = None  # of a change

    def may_fire(self, trigger: Workflow) -> bool:
        """Returns whether it may, as far as the trigger's `only_when` plainly says."""
        if self.type != trigger.trigger or trigger.only_when is None:
            return self.type == trigger.trigger
        condition = trigger.only_when.term
        return _may_hold(condition if self.fields is None else _keeping(condition, self.fields), self.absent)


def writings(action: Action) -> Iterator[Writing]:
    match action:
        case Create():
            yield Writing(action.type, THING_BEFORE)
            if action.match:
                yield Writing(action.type, None, frozenset({*action.set, MODIFIED}))
        case Change():
            fields = frozenset({*action.set, *action.add, *action.remove, MODIFIED})
            yield Writing(action.target.type.single.name, None, fields)
        case Copy() | Delete():
            yield Writing(action.target.type.single.name, THING_BEFORE if isinstance(action, Copy) else THING_NOW)


def _keeping(term: Term, written: Container[str]) -> Term:
    """Spells a field that is not written in one way, since it is the same before and now."""
    match term.op, term.operands:
        case "field", (Term(op="name") as owner,) if owner.detail == THING_BEFORE and term.detail not in written:
            return replace(term, operands=(replace(owner, detail=THING_NOW),))
    return replace(term, operands=tuple(_keeping(operand, written) for operand in term.operands))


def _may_hold(term: Term, absent: str | None) -> bool:
    """Returns whether a condition can hold. `absent` names `thing before` or `thing now` if one is empty."""
    match term.op, term.operands:
        case "or", operands:
            return any(_may_hold(operand, absent) for operand in operands)
        case "and", _:
            parts = list(_parts(term))
            clash = any(part.op == "is" and replace(part, op="is not") in parts for part in parts)
            return not clash and all(_may_hold(part, absent) for part in parts)
        case "is not" | "<" | ">", (left, right):
            return left != right
        case "is empty" | "is not empty", (Term(op="name", detail=name),) if name in (THING_BEFORE, THING_NOW):
            return bool(name == absent) == (term.op == "is empty")
    return True


def _parts(term: Term) -> Iterator[Term]:
    if term.op == "and":
        for operand in term.operands:
            yield from _parts(operand)
    else:
        yield term
