"""Warnings: what is allowed, but is likely to be held, to go wrong or to be slow."""

import re
from collections.abc import Iterable, Iterator, Mapping

from treadle.definition.analysis.conditions import exclude_each_other
from treadle.definition.analysis.hops import Hop
from treadle.definition.analysis.indexes import missing_index
from treadle.definition.analysis.runaways import Runaways
from treadle.definition.compile.workflows import Compiled
from treadle.definition.model import Action, Create, Problem, Reply, Step, Use, Wait, is_outside, waits_for_answer
from treadle.definition.read.cron import cron_warnings
from treadle.definition.read.nodes import Node
from treadle.expression.model import Search, Test
from treadle.values.types import Schema

_FIELD_OF = re.compile(r"(.+?)['’]s ([^:'’]+)")  # noqa: RUF001 (expressions take either apostrophe)
_SOURCE = re.compile(r"this|current user|thing (before|now)|result of step \d+")


def find_warnings(
    compiled: Mapping[str, Compiled], hops: Mapping[str, list[Hop]], runaways: Runaways, schema: Schema
) -> Iterator[Problem]:
    repeated = {name for name in compiled if name in runaways.short_routes[name]}
    repeated.update(hop.target for each in hops.values() for hop in each if hop.on_a_list and hop.kind == "schedule")
    repeated.update(part.workflow.name for name in tuple(repeated) for part in _with_used(compiled, name))
    for name, each in compiled.items():
        found = [
            *((_place_of(compiled, hop), message) for hop, message in runaways.warnings(each.workflow)),
            *_schedule_before_call(compiled, each),
            *_undo_of_several_calls(each),
            *_reply_after_wait(each),
            *_slow_searches(each, schema, name in repeated),
            *_expressions_left_as_text(each, schema),
        ]
        if cron := each.workflow.cron:
            found += [(each.node["cron"], message) for message in cron_warnings(cron.line)]
        yield from dict.fromkeys(Problem(node.place, message, name) for node, message in found)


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


def _undo_of_several_calls(each: Compiled) -> Iterator[tuple[Node, str]]:
    def actions(steps: Iterable[Step]) -> Iterator[Action]:
        for step in steps:
            yield from actions(step.action.workflow.steps) if isinstance(step.action, Use) else [step.action]

    for step in each.workflow.steps:
        stops = [action for action in actions([step]) if waits_for_answer(action)] if step.undo else []
        if len(stops) > 1 or any(isinstance(action, Wait) for action in stops):
            yield (
                each.place_of(step)["undo"],
                f"A cancel can stop `{step.label}` part way, at a wait or between two calls, and then this `undo` does "
                "not run. Put `undo` on the steps inside that workflow.",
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
            search = Search(create.type, tuple((field, Test.EQUAL) for field in create.match))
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
