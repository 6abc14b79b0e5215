"""What can be told of a workflow before it runs: when it starts, whether its loop ends, and what it costs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from treadle.definition.analysis.hops import Hop, hops_of, routes, set_ticking
from treadle.definition.analysis.proof import explain_proof
from treadle.definition.model import Change, Copy, Create, Delete, Http, Python, Schedule, Step, Use
from treadle.editing.checking.checked import Checked
from treadle.engine.lifecycle.calendar import next_tick
from treadle.engine.state import prices
from treadle.expression.model import THIS, Term
from treadle.expression.terms import PER_ITEM
from treadle.outside.exchange import CALL_UNITS
from treadle.values.types import Kind
from treadle.values.words import counted

_AGGREGATES = ("count", "sum", "average", "min", "max")
_ONE_ITEM = ("first item", "last item", "item#", "is empty", "is not empty")


@dataclass(frozen=True, slots=True)
class Ending:
    loops: bool  # whether a run can lead to another run of it
    ends: bool
    reason: str


@dataclass(frozen=True, slots=True)
class Cost:
    """Workload units if no step is skipped. It leaves out the characters that are read and sent."""

    per_run: float
    per_item: float | None  # for each item of its lists, with the run that it starts; in a loop, for each round
    varies_with: tuple[str, ...]  # what adds to both


def next_ticks(checked: Checked, name: str, after: datetime, most: int = 3) -> list[datetime]:
    """Returns the next times at which the calendar would start a workflow, in its zone."""
    workflow, ticks = checked.workflows[name], list[datetime]()
    while workflow.cron and len(ticks) < most and (tick := next_tick(workflow.cron.line, workflow.zone, after)):
        ticks.append((after := tick).astimezone(workflow.zone))
    return ticks


def ending(checked: Checked, name: str) -> Ending:
    workflow, hops = checked.workflows[name], _Hops(checked)
    if name not in routes(hops, name):
        if any(name in set_ticking(each) for each in checked.workflows.values()):
            return Ending(False, True, "The calendar starts it again and again, and each of those jobs ends.")
        if workflow.schedules_unknown:
            return Ending(False, False, "It runs Python, which may schedule any workflow.")
        return Ending(False, True, "No run of it leads to another.")
    if name not in checked.whole:
        return Ending(True, False, "It has a problem. Mend that, to see whether its loop ends.")
    if other := next((hop for hop in hops[name] if hop.target != name and name in routes(hops, hop.target)), None):
        why = f"It leads back to itself through `{other.target}`, and the proof needs a workflow that schedules itself."
        return Ending(True, False, why)
    reason = explain_proof(workflow)
    if workflow.count_runs:
        is_known = not any(each.required for each in workflow.parameters.values())
        runs = workflow.count_runs({}) if is_known else None
        return Ending(
            True, True, reason + (f" With its defaults it has at most {counted(runs, 'run')}." if runs else "")
        )
    if workflow.max_loops is not None and workflow.max_loops < float("inf"):
        reason += f" `max_loops` holds it after {counted(int(workflow.max_loops), 'run')}."
    return Ending(True, False, reason)


class _Hops(dict[str, list[Hop]]):
    """Finds a workflow's hops when they are first asked for."""

    def __init__(self, checked: Checked) -> None:
        self._workflows = checked.workflows
        self._triggers = [each for each in checked.workflows.values() if each.trigger]

    def __missing__(self, name: str) -> list[Hop]:
        workflow = self._workflows.get(name)
        self[name] = hops_of(workflow, self._workflows, self._triggers) if workflow else []
        return self[name]


def cost(checked: Checked, name: str) -> Cost:
    bill = _Pricing(checked).of(name)
    per_item = bill.per_item or (bill.per_run if name in checked.workflows[name].schedules else 0)
    return Cost(round(bill.per_run, 6), round(per_item, 6) or None, tuple(dict.fromkeys(bill.varies_with)))


@dataclass
class _Bill:
    per_run: float = 0
    per_item: float = 0
    varies_with: list[str] = field(default_factory=list)
    read: list[Term] = field(default_factory=list)  # the things whose fields it has read: a run pays once for each

    def add(self, units: float, *, per_item: bool = False) -> None:
        self.per_item += units if per_item else 0
        self.per_run += 0 if per_item else units


class _Pricing:
    def __init__(self, checked: Checked) -> None:
        self._checked = checked
        self._triggers = [each.trigger for each in checked.workflows.values() if each.trigger]
        self._bills: dict[tuple[str, bool], _Bill] = {}

    def of(self, name: str, *, with_items: bool = True) -> _Bill:
        """Returns a run's bill. `with_items` adds the runs that it starts for a list's items."""
        if (name, with_items) not in self._bills:
            compiled, bill = self._checked.compiled[name], _Bill()
            workflow = compiled.workflow
            lists = {step.number - 1 for step in workflow.steps if _is_on_a_list(step)}
            for (path, _), each in {(node.path, each.source): each for node, each in compiled.expressions}.items():
                if path[4:5] != ("then",):  # the `then` pays for its own arguments
                    per_item = THIS in each.reads and path[3] in lists
                    bill.add(sum(self._reading(each.term, bill)), per_item=per_item)
            for step in workflow.steps:
                self._add_step(step, bill, fires=not workflow.trigger, with_items=with_items)
            self._bills[name, with_items] = bill
        return self._bills[name, with_items]

    def _add_step(self, step: Step, bill: _Bill, *, fires: bool, with_items: bool) -> None:
        bill.add(prices.ACTION)
        per_item = _is_on_a_list(step)
        match step.action:
            case Create() | Change() | Copy() | Delete() as write:
                type_name = write.type if isinstance(write, Create) else write.target.type.single.name
                units = prices.THING_DELETED if isinstance(write, Delete) else prices.THING_WRITTEN
                units += prices.SEARCH if isinstance(write, Create) and write.match else 0
                if triggers := self._triggers.count(type_name) if fires else 0:
                    bill.varies_with.append(f"the runs of the triggers on {type_name}")
                bill.add(units + prices.TRIGGER * triggers, per_item=per_item)
            case Schedule(start=start, batch=batch):
                units = prices.SCHEDULED_RUN
                if per_item and with_items and start.workflow in self._checked.compiled:
                    item = self.of(start.workflow, with_items=False)
                    units += item.per_run
                    bill.varies_with += item.varies_with + [f"the lists in `{start.workflow}`"] * bool(item.per_item)
                bill.add(units / (batch or 1), per_item=per_item)
            case Use(workflow=workflow):
                used = self.of(workflow.name, with_items=with_items)
                bill.add(used.per_run)
                bill.add(used.per_item, per_item=True)
                bill.varies_with += used.varies_with
            case Http():
                bill.add(CALL_UNITS)
            case Python(function=function):
                bill.varies_with.append(f"what the function `{function.name}` does")

    def _reading(self, term: Term, bill: _Bill, user: str = "") -> Iterator[float]:
        """Yields the price of each search and each thing that a term reads. `user` is the operator that takes it."""
        operands = list(term.operands)
        if term.op == "search":
            yield prices.AGGREGATE if user in _AGGREGATES else prices.SEARCH + prices.THING_READ * (user in _ONE_ITEM)
            if user not in (*_AGGREGATES, *_ONE_ITEM):
                bill.varies_with.append(f"how many things a search for {term.detail.type} finds")
        elif term.op == "field" and (owner := operands[0]).type.single.kind is Kind.THING:
            if owner.op == "search":  # one query returns the field
                yield from self._reading(operands.pop(), bill, user)
            elif owner.type.item:
                bill.varies_with.append(f"how many things it reads from a list of {owner.type.single}")
            elif owner not in bill.read:
                bill.read.append(owner)
                yield prices.THING_READ
        if each_item := operands[PER_ITEM.get(term.op, slice(0))]:
            del operands[PER_ITEM[term.op]]
            if any(inner.op in ("field", "search") for operand in each_item for inner in operand.walk()):
                bill.varies_with.append(f"what `:{term.op}` reads for each item")
        for index, operand in enumerate(operands):
            yield from self._reading(operand, bill, "" if index or term.op == "search" else term.op)


def _is_on_a_list(step: Step) -> bool:
    match step.action:
        case Create(for_each=items) | Schedule(for_each=items):
            return items is not None
        case Change(target=target) | Copy(target=target) | Delete(target=target):
            return target.type.kind is Kind.LIST
    return False
