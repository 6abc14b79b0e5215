"""Warnings: what is allowed, but is likely to be held, to go wrong or to be slow."""

import math
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from treadle.definition.actions import Create, Python, Schedule, Use, is_outside
from treadle.definition.conditions import exclude_each_other, named_values, see_through
from treadle.definition.firing import may_fire
from treadle.definition.indexes import missing_index
from treadle.definition.model import Problem, Step, Workflow
from treadle.definition.nodes import Node
from treadle.definition.proof import starts
from treadle.definition.workflows import Compiled
from treadle.expression.model import Search, Term, Test
from treadle.values.types import Schema

LONG_HOP = timedelta(hours=1)  # a run that is due this much later starts again at depth 1

_OF_A_RUN = ("rate", "concurrency", "once_per", "budget", "retry")  # keys that hold only for a run of its own
_FIELD_OF = re.compile(r"(.+?)['’]s ([^:'’]+)")  # noqa: RUF001 (expressions take either apostrophe)
_SOURCE = re.compile(r"this|current user|thing (before|now)|result of step \d+")
_SHORTEST = {
    "+ seconds": timedelta(seconds=1),
    "+ minutes": timedelta(minutes=1),
    "+ hours": timedelta(hours=1),
    "+ days": timedelta(hours=23),
    "+ weeks": timedelta(days=6),
    "+ months": timedelta(days=27),
    "+ years": timedelta(days=364),
}


@dataclass(frozen=True, slots=True)
class Hop:
    target: str
    node: Node
    on_a_list: bool = False


def find_warnings(compiled: Mapping[str, Compiled], schema: Schema, max_depth: float) -> Iterator[Problem]:
    triggers = {name: each.workflow for name, each in compiled.items() if each.workflow.trigger}
    hops = {
        # A trigger's own writes fire no triggers.
        name: [hop for part in _with_used(compiled, name) for hop in _hops(part, {} if name in triggers else triggers)]
        for name in compiled
    }
    routes = {name: _routes(hops, name) for name in compiled}
    repeated = {name for name in compiled if name in routes[name]}
    repeated.update(hop.target for each in hops.values() for hop in each if hop.on_a_list)
    repeated.update(part.workflow.name for name in tuple(repeated) for part in _with_used(compiled, name))
    for name, each in compiled.items():
        found = [
            *_endless_loops(each.workflow, hops[name], routes, triggers, max_depth),
            *_schedule_before_call(compiled, each),
            *_unapplied_keys(compiled, each),
            *_slow_searches(each, schema, name in repeated),
            *_expressions_left_as_text(each, schema),
        ]
        yield from dict.fromkeys(Problem(node.place, message, name) for node, message in found)


def _with_used(compiled: Mapping[str, Compiled], name: str) -> list[Compiled]:
    return [compiled[other] for other in sorted(compiled[name].workflow.source["workflows"])]


def _hops(compiled: Compiled, triggers: Mapping[str, Workflow]) -> Iterator[Hop]:
    """Those that add to a run's depth, unless a proof or `max_loops` says otherwise."""
    values = named_values(compiled.workflow.steps)
    for step in compiled.workflow.steps:
        yield from (
            Hop(name, compiled.place_of(step)) for name, each in triggers.items() if may_fire(step.action, each)
        )
        if isinstance(schedule := step.action, Schedule):
            node, when = compiled.place_of(step), schedule.after or schedule.at
            if schedule.for_each or when is None or _delay(see_through(when.term, values)) < LONG_HOP.total_seconds():
                yield Hop(schedule.start.workflow, node, on_a_list=schedule.for_each is not None)
            if schedule.then:
                yield Hop(schedule.then.workflow, node["then"])


def _delay(term: Term) -> float:
    """The seconds that surely pass before a date, or in a length of time."""
    match term.op, term.operands:
        case "literal", _ if isinstance(term.detail, timedelta):
            return term.detail.total_seconds()
        case "current date/time" | "scheduled date/time", _:
            return 0
        case op, (date, Term(op="literal", detail=float(amount))) if op in _SHORTEST and amount >= 0:
            return _delay(date) + math.floor(amount) * _SHORTEST[op].total_seconds()
    return -math.inf


def _routes(hops: Mapping[str, list[Hop]], start: str) -> dict[str, str]:
    """Every workflow that one leads to, with the workflow that comes before it on the shortest way there."""
    before: dict[str, str] = {}
    queue = [start]
    for name in queue:
        for hop in hops[name]:
            if hop.target not in before:
                before[hop.target] = name
                queue.append(hop.target)
    return before


def _endless_loops(
    workflow: Workflow,
    hops: list[Hop],
    routes: Mapping[str, Mapping[str, str]],
    triggers: Container[str],
    max_depth: float,
) -> Iterator[tuple[Node, str]]:
    name = workflow.name
    fate = f"so it is held at depth {max_depth:.0f}" if max_depth < math.inf else "and `max_depth` does not stop it"
    for hop in hops:
        if hop.target == name and workflow.count_runs is None and workflow.max_loops is None:
            yield (
                hop.node,
                f"`{name}` schedules itself with no provable end, {fate}. Let `only_when` bound a counter or test a "
                "shrinking list, or give the workflow `max_loops`.",
            )
        elif hop.target != name and name in routes[hop.target]:
            circle = [name]
            while circle[0] != hop.target:
                circle.insert(0, routes[hop.target][circle[0]])
            fix = "Let one workflow schedule itself, with a bound or `max_loops`, and `use` the others."
            if trigger := next((each for each in circle if each in triggers), None):
                fix = (
                    f"A write fires the trigger `{trigger}` again. Give that an `only_when` that the write does not "
                    "meet, or make the write in the trigger itself, where it fires nothing."
                )
            yield hop.node, f"The loop {' → '.join([name, *circle])} has no provable end, {fate}. {fix}"


def _schedule_before_call(compiled: Mapping[str, Compiled], each: Compiled) -> Iterator[tuple[Node, str]]:
    name = each.workflow.name
    for part in _with_used(compiled, name):
        steps = part.workflow.steps
        again = [step for step in steps if starts(step, name)]
        calls = [step for step in steps if again and _calls_out(compiled, step)]
        for step in again:
            if call := next((call for call in calls if _may_follow(call, step)), None):
                yield (
                    part.place_of(step),
                    f"`{name}` schedules itself before step {call.number} ({call.label}). The next run can start "
                    "before that call ends, and goes on even if it fails. Move this step after it.",
                )


def _calls_out(compiled: Mapping[str, Compiled], step: Step) -> bool:
    steps = [step]
    if isinstance(step.action, Use):
        steps = [inner for part in _with_used(compiled, step.action.workflow.name) for inner in part.workflow.steps]
    return any(is_outside(inner.action) for inner in steps)


def _may_follow(later: Step, step: Step) -> bool:
    if later.number <= step.number:
        return False
    return not (step.only_when and later.only_when and exclude_each_other(step.only_when.term, later.only_when.term))


def _unapplied_keys(compiled: Mapping[str, Compiled], each: Compiled) -> Iterator[tuple[Node, str]]:
    for step in each.workflow.steps:
        if isinstance(step.action, Use):
            name = step.action.workflow.name
        elif isinstance(step.action, Python) and each.workflow.function is None:
            name = step.action.function.name
        else:
            continue
        if keys := [f"`{key}`" for key in _OF_A_RUN if key in compiled[name].node and key not in each.node]:
            yield (
                each.place_of(step),
                f"This runs `{name}` inline, without its {', '.join(keys)}. "
                f"Schedule it, or give `{each.workflow.name}` the same.",
            )


def _slow_searches(compiled: Compiled, schema: Schema, is_repeated: bool) -> Iterator[tuple[Node, str]]:
    searches: list[tuple[Node, Search]] = []
    if is_repeated:
        for node, expression in compiled.expressions:
            searches += [(node, term.detail) for term in expression.term.walk() if term.op == "search"]
    for step in compiled.workflow.steps:
        if isinstance(create := step.action, Create) and create.match and (is_repeated or create.for_each):
            search = Search(create.type, tuple((field, Test.EQUAL) for field in create.match))
            searches.append((compiled.place_of(step)["match"], search))
    for node, search in searches:
        if fix := missing_index(search, schema):
            yield node, f"This reads every {search.type} each time round a loop, since no index serves it. {fix}"


def _expressions_left_as_text(compiled: Compiled, schema: Schema) -> Iterator[tuple[Node, str]]:
    """`name: user's email` is well typed as text, so nothing else would notice the missing `${…}`."""
    if compiled.workflow.function is not None:
        return
    steps = [compiled.place_of(step) for step in compiled.workflow.steps]
    names = {*compiled.workflow.parameters, *(step["as"].text for step in steps if "as" in step)}
    for node, expression in compiled.expressions:
        if node.quoted or expression.term.op != "literal" or expression.term.detail != node.content:
            continue
        if (found := _FIELD_OF.match(node.text)) is None or not (found[1] in names or _SOURCE.fullmatch(found[1])):
            continue
        if any(found[2] in each.fields for each in schema.types.values()):
            yield node, f"This is the text `{node.text}`. For its value, write `${{{node.text}}}`; for text, quote it."
