"""Warnings: what is allowed, but is likely to be held, to go wrong or to be slow."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import TypeAlias

from treadle.definition.analysis.conditions import exclude_each_other
from treadle.definition.analysis.hops import Hop, Writing, circles, find_loops, hops_of, set_ticking, writings
from treadle.definition.analysis.indexes import missing_index
from treadle.definition.analysis.runaways import Runaways
from treadle.definition.compile.workflows import Compiled
from treadle.definition.model import CancelKey, Create, Reply, Step, Use, Wait, Workflow, is_outside
from treadle.definition.read.cron import cron_warnings
from treadle.definition.read.nodes import Node
from treadle.expression.model import Search, Test
from treadle.values.types import Schema

_FIELD_OF = re.compile(r"(.+?)['’]s ([^:'’]+)")  # noqa: RUF001 (expressions take either apostrophe)
_SOURCE = re.compile(r"this|current user|thing (before|now)|result of step \d+")


Found: TypeAlias = list[tuple[Node, str]]


@dataclass(eq=False)
class _Facts:
    """What follows from one workflow, those that it uses, and the app's triggers."""

    workflow: Workflow
    hops: list[Hop]
    writings: set[Writing]


@dataclass(frozen=True)
class _Circle:
    """Workflows that all lead to one another."""

    made_of: tuple[list[_Facts], set[str], float]  # with those that the calendar starts, and `max_depth`
    tick: str | None  # the first workflow that the calendar starts and that leads to them
    is_endless: bool  # only then does `tick` matter
    repeated: list[str]
    warnings: dict[str, Found]


class Warnings:
    """Finds an app's warnings. Asked again, it works only on the workflows that are new, and on their loops."""

    def __init__(self) -> None:
        self._facts: dict[str, _Facts] = {}
        self._compiled: dict[str, Compiled] = {}
        self._workflows: dict[str, Workflow] = {}
        self._triggers: list[Workflow] = []
        self._targets: dict[str, list[str]] = {}
        self._on_lists: dict[str, set[str]] = {}  # the workflows that each runs on a list
        self._ticking: dict[str, set[str]] = {}
        self._started: set[str] = set()  # again and again, by a loop or a list
        self._repeated: set[str] = set()  # those, and the workflows that they use
        self._own: dict[str, Found] = {}  # the warnings that are not about a loop
        self._groups: list[list[str]] = []
        self._circles: dict[str, _Circle] = {}

    def find(self, compiled: Mapping[str, Compiled], schema: Schema, max_depth: float) -> dict[str, Found]:
        """Returns the warnings of each workflow that has any. One that is only scheduled may be left out of the app."""
        new = {name for name, each in compiled.items() if self._compiled.get(name) is not each}
        self._compiled = dict(compiled)
        self._regroup(rerouted := self._update_facts(compiled, new))
        self._update_circles(compiled, max_depth)
        circled = (circle.repeated for circle in self._circles.values())
        started, repeated = set[str]().union(*circled, *filter(None, self._on_lists.values())), self._repeated
        if started != self._started or not started.isdisjoint(new | rerouted):
            used = (compiled[name].workflow.source["workflows"] for name in started if name in compiled)
            self._started, repeated = started, started.union(*used)
            new |= repeated ^ self._repeated
        for name in filter(compiled.__contains__, new):
            self._own[name] = _own_warnings(compiled, compiled[name], schema, name in repeated)
        self._repeated = repeated
        of_loops = {name: found for circle in self._circles.values() for name, found in circle.warnings.items()}
        return {
            name: of_loops.get(name, []) + self._own[name] for name in compiled if self._own[name] or name in of_loops
        }

    def _update_facts(self, compiled: Mapping[str, Compiled], new: set[str]) -> set[str]:
        """Returns the workflows that lead to others than they did."""
        facts, targets, workflows = self._facts, self._targets, self._workflows
        rerouted = facts.keys() - compiled.keys()
        for name in rerouted:
            del workflows[name], facts[name], targets[name], self._on_lists[name], self._ticking[name], self._own[name]
        workflows.update({name: compiled[name].workflow for name in new})
        watching = new.union(each.name for each in self._triggers)
        triggers = [workflows[name] for name in filter(watching.__contains__, compiled) if workflows[name].trigger]
        for name in new.union(self._take_triggers(triggers)):
            workflow, hops = workflows[name], hops_of(workflows[name], workflows, self._triggers)
            steps = (step for part in workflow.source["workflows"] for step in workflows[part].steps)
            facts[name] = _Facts(workflow, hops, {made for step in steps for made in writings(step.action)})
            self._on_lists[name] = {hop.target for hop in hops if hop.on_a_list and hop.kind == "schedule"}
            self._ticking[name] = set_ticking(workflow)
            if targets.get(name) != (onward := [hop.target for hop in hops]):
                targets[name] = onward
                rerouted.add(name)
        return rerouted

    def _take_triggers(self, triggers: list[Workflow]) -> list[str]:
        """Returns the workflows whose writes may fire other triggers than they did."""
        earlier, self._triggers = self._triggers, triggers
        if list(map(id, earlier)) == list(map(id, triggers)):
            return []
        changed = {
            writing
            for writing in set[Writing]().union(*(facts.writings for facts in self._facts.values()))
            if [each.name for each in earlier if writing.may_fire(each)]
            != [each.name for each in triggers if writing.may_fire(each)]
        }
        return [name for name, facts in self._facts.items() if not changed.isdisjoint(facts.writings)]

    def _regroup(self, rerouted: set[str]) -> None:
        """Finds the circles again, among the workflows that were in one with these, or that these lead round to."""
        targets = self._targets
        entered = rerouted.intersection(chain.from_iterable(targets.values())) if rerouted else rerouted
        onward = _first_to_reach((target for name in entered for target in targets.get(name, ())), targets)
        among = set() if rerouted.isdisjoint(onward) else set(onward)
        among.update(*(group for group in self._groups if not rerouted.isdisjoint(group)))
        self._groups = [group for group in self._groups if group[0] not in among]
        self._groups += map(sorted, circles({name: targets[name] for name in among if name in targets}))

    def _update_circles(self, compiled: Mapping[str, Compiled], max_depth: float) -> None:
        ticking = set[str]().union(*filter(None, self._ticking.values()))
        first_ticks = cache(lambda: _first_to_reach(sorted(ticking), self._targets))
        earlier, self._circles = self._circles, {}
        for names in self._groups:
            made_of = [self._facts[name] for name in names], ticking.intersection(names), max_depth
            circle = earlier.get(names[0])
            if (
                not circle
                or circle.made_of != made_of
                or (circle.is_endless and circle.tick != first_ticks().get(names[0]))
            ):
                circle = _examine(compiled, *made_of, first_ticks().get(names[0]))
            self._circles[names[0]] = circle


def _examine(
    compiled: Mapping[str, Compiled], facts: list[_Facts], ticking: set[str], max_depth: float, tick: str | None
) -> _Circle:
    workflows = {each.workflow.name: each.workflow for each in facts}
    hops = {
        name: [hop for hop in each.hops if hop.target in workflows] for name, each in zip(workflows, facts, strict=True)
    }
    loops, ticks = find_loops(workflows, hops), frozenset(filter(None, [*ticking, tick]))
    loops = replace(loops, ticking=ticks, reach=dict.fromkeys([*ticks, *workflows], frozenset(workflows)))
    runaways = Runaways(workflows, hops, loops, max_depth)
    warnings = {
        name: found
        for name, each in workflows.items()
        if (found := [(_place_of(compiled, hop), message) for hop, message in runaways.warnings(each)])
    }
    repeated = [name for name in workflows if name in runaways.short_routes[name]]
    return _Circle((facts, ticking, max_depth), tick, bool(loops.endless), repeated, warnings)


def _first_to_reach(starts: Iterable[str], targets: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Returns, for each workflow that the starts lead to, the first that does."""
    first: dict[str, str] = {}
    for start in starts:
        pending = [start]
        for name in pending:
            if name not in first:
                first[name] = start
                pending += targets.get(name, ())
    return first


def _own_warnings(compiled: Mapping[str, Compiled], each: Compiled, schema: Schema, is_repeated: bool) -> Found:
    found = [
        *_schedule_before_call(compiled, each),
        *_reply_after_wait(each),
        *_cancel_without_key(each),
        *_slow_searches(each, schema, is_repeated),
        *_expressions_left_as_text(each, schema),
    ]
    if cron := each.workflow.cron:
        found += [(each.node["cron"], message) for message in cron_warnings(cron.line)]
    return found


def _place_of(compiled: Mapping[str, Compiled], hop: Hop) -> Node:
    step = compiled[hop.owner.name].place_of(hop.step)
    return step[hop.kind] if hop.kind in ("then", "undo") else step


def _with_used(compiled: Mapping[str, Compiled], name: str) -> list[Compiled]:
    return [compiled[other] for other in sorted(compiled[name].workflow.source["workflows"])]


def _schedule_before_call(compiled: Mapping[str, Compiled], each: Compiled) -> Iterator[tuple[Node, str]]:
    name = each.workflow.name
    for part in _with_used(compiled, name):
        steps = part.workflow.steps
        again = [step for step in steps if name in step.schedules]
        calls = [step for step in steps if again and _calls_out(compiled, step)]
        for step in again:
            if call := next((call for call in calls if _may_follow(call, step)), None):
                yield (
                    part.place_of(step),
                    f"`{name}` schedules itself before step {call.number} ({call.label}). The next run can start "
                    "before that call ends, and goes on even if it fails. Move this step after it.",
                )


def _reply_after_wait(each: Compiled) -> Iterator[tuple[Node, str]]:
    wait = None
    for step in each.workflow.steps:
        if isinstance(step.action, Wait) and not step.only_when:
            wait = wait or step
        elif isinstance(step.action, Reply) and wait:
            yield (
                each.place_of(step),
                f"A request is answered when its run comes to the `wait` in step {wait.number}, so it does not get "
                "this reply. Move this step before that one.",
            )


def _cancel_without_key(each: Compiled) -> Iterator[tuple[Node, str]]:
    for step in each.workflow.steps:
        if isinstance(step.action, CancelKey) and not (key := each.place_of(step)["cancel_key"]).content:
            yield key, "This step has no key, so it cancels nothing. Give it the key of the run."


def _calls_out(compiled: Mapping[str, Compiled], step: Step) -> bool:
    steps = [step]
    if isinstance(step.action, Use):
        steps = [inner for part in _with_used(compiled, step.action.workflow.name) for inner in part.workflow.steps]
    return any(is_outside(inner.action) for inner in steps)


def _may_follow(later: Step, step: Step) -> bool:
    if later.number <= step.number:
        return False
    return not (step.only_when and later.only_when and exclude_each_other(step.only_when.term, later.only_when.term))


def _slow_searches(compiled: Compiled, schema: Schema, is_repeated: bool) -> Iterator[tuple[Node, str]]:
    searches: list[tuple[Node, Search]] = []
    if is_repeated:
        for node, expression in compiled.expressions:
            searches += [(node, term.detail) for term in expression.term.walk() if term.op == "search"]
    for step in compiled.workflow.steps:
        if isinstance(create := step.action, Create) and create.match and (is_repeated or create.for_each):
            search = Search(create.type, tuple((name, Test.EQUAL) for name in create.match))
            searches.append((compiled.place_of(step)["match"], search))
    for node, search in searches:
        if fix := missing_index(search, schema):
            yield node, f"This reads every {search.type} each time round a loop, since no index serves it. {fix}"


def _expressions_left_as_text(compiled: Compiled, schema: Schema) -> Iterator[tuple[Node, str]]:
    """Warns of a missing `${…}` in the likes of `name: user's email`, which is well typed as text."""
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
