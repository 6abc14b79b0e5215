"""One event as a workflow. Whatever cannot be translated becomes a step that fails."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from treadle.bubble import actions, connector, guards
from treadle.bubble.actions import Step
from treadle.bubble.code import AND, Code, constant
from treadle.bubble.events import API, CUSTOM, REQUEST, TRIGGER, Catalog, Event, SharedKey
from treadle.bubble.export import Json, dig, flag, is_set, known_keys, label, sequence, settings_of, table, word
from treadle.bubble.expressions import translate_expression
from treadle.bubble.gaps import Cause, Gap, failure_message
from treadle.bubble.names import spelled
from treadle.bubble.pages import Start
from treadle.bubble.place import Place, Result
from treadle.bubble.secrets import is_secret_name
from treadle.bubble.stand_ins import StandIns
from treadle.bubble.writing import value_of
from treadle.values.types import NUMBER, TEXT, YES_NO

# Why the loader refused a workflow, its `only_when` or a step: by (workflow, None, "only_when" or the step's number).
Refusals = Mapping[Hashable, Sequence[str]]

_KEY_NAME = re.compile(r"(?i)(?:code|pass|pin|hash|key)$")  # of a parameter, where a condition compares it with a text
_FILL_IN = "Rewrite it below, fill in the `let` steps that stand for its result, and then remove this step."
_OF_EVERY_NODE = ("type", "id", "name", "properties")
_SETTINGS = (
    *("wf_name", "event_name", "parameters", "return_types", "condition", "data_trigger_type", "tz_type", "tz_static"),
    *("expose", "auth_unecessary", "trigger_option", "return_200_if_not_run", "workflow_disabled"),
    *("parameter_def", "raw_data", "data_type", "include_headers", "wf_folder", "event_color", "waiting_for_data"),
)


@dataclass
class Workflow:
    name: str
    keys: dict[str, Any] = field(default_factory=dict)
    only_when: str | None = None
    # Each with the number of Bubble's step. A text is a comment on what follows it.
    steps: list[tuple[int | None, Step | str]] = field(default_factory=list)


def find_shared_key(catalog: Catalog, event: Event) -> None:
    """Moves a test for a key out of an exposed workflow's condition. The key is then no parameter."""
    place = Place(catalog, event, translate_expression)
    condition = dig(event.node, "properties", "condition") if event.is_exposed else None
    with suppress(Gap):
        for test in guards.comparisons(condition, ("and_", "or_")):
            for literal in test.literals if _KEY_NAME.search(test.sent) or is_secret_name(test.sent) else ():
                catalog.secrets.add(literal)
        for test in guards.comparisons(condition):
            member = event.parameters.get(test.sent)
            if not (REQUEST in event.parameters if test.is_header else member and member.type in (TEXT, NUMBER)):
                continue
            try:
                place.read(test.fixed, name=test.sent)
                continue
            except Gap as gap:
                if gap.cause is not Cause.SECRET:
                    continue
            event.key = SharedKey(test.sent, test.is_header, _key_variable(place, test), test.others)
            event.parameters.pop(test.sent, None)
            return


def _key_variable(place: Place, test: guards.Comparison) -> str:
    with suppress(Gap):
        if variable := replace(place, is_sent=True).read(test.fixed, name=test.sent).variable:
            return variable
    where = f"What the condition of `{place.event.name}` compares `{test.sent}` with, in the live app."
    return place.catalog.secrets.variable(where, f"{place.event.name} {test.sent}", where)


def _failing(number: int | None, reason: str) -> Step:
    return {"fail": value_of(constant(failure_message(number, reason)))}


class Translator:
    """Translates one event into a workflow."""

    def __init__(self, catalog: Catalog, event: Event, refusals: Refusals) -> None:
        self.catalog, self.event, self.refusals, self.report = catalog, event, refusals, catalog.report
        self.place = Place(catalog, event, translate_expression)
        self.workflow, self.describer = Workflow(event.name), catalog.describer
        self.replies: list[tuple[int, Code | None, Step]] = []  # those that wait for the end, with their conditions

    def translate(self) -> Workflow:
        gaps = len(self.report.gaps)
        try:
            self._read_start()
        except Gap as gap:
            self._fail(None, self.event.node, gap, None)
        try:
            nodes = sequence(dig(self.event.node, "actions"))
        except Gap as gap:
            nodes = []
            self._fail(None, self.event.node, gap, None)
        self.report.steps += len(nodes)
        if len(self.refusals.get((self.event.name, None), ())) < 2:  # else its steps are the cause, by their number
            self._read_steps(nodes)
        parameters = self.event.declarations()
        self.workflow.keys |= {"parameters": parameters} if parameters else {}
        if REQUEST in self.event.parameters and "expose" in self.workflow.keys:
            headers = {member.name: header for header, member in self.event.headers.items()}
            body = {"body": self.event.parameters[REQUEST].name}
            webhook = self.workflow.keys.get("webhook", {})
            self.workflow.keys["webhook"] = body | ({"headers": headers} if headers else {}) | webhook
        if self.event.page_actions:
            self._expose_to_pages()
        self.report.workflows += 1
        self.report.whole_workflows += len(self.report.gaps) == gaps
        return self.workflow

    def _read_start(self) -> None:
        """Translates how the workflow starts. After a gap here, its first step fails."""
        event, keys = self.event, self.workflow.keys
        if event.kind not in (API, CUSTOM, TRIGGER):
            cause = Cause.RECURRING if event.kind == "RecurringEvent" else Cause.OTHER
            raise Gap(f"The event `{event.kind}` has no translation.", cause)
        self._raise_refusal(None)
        properties = table(event.node.get("properties"))
        if event.kind == TRIGGER:
            keys["trigger"] = self.catalog.schema.type_of(word(properties, "data_trigger_type")).name
        if event.kind == API:
            self._read_endpoint(properties)
        if event.gap:
            raise event.gap
        settings_of(known_keys(event.node, *_OF_EVERY_NODE, "actions"), *_SETTINGS)
        if is_set(properties.get("tz_type")):
            if properties["tz_type"] != "static":
                raise Gap("Its time zone is not a fixed one.")
            keys["timezone"] = self.catalog.secrets.hide(word(properties, "tz_static"))
        self._raise_refusal("only_when")
        tests = event.key.other_tests if event.key else [properties.get("condition")]
        parts = [part for test in tests if (part := self._condition(self.place, test))]
        condition = reduce(lambda one, other: one.join("and", other, AND, YES_NO), parts) if parts else None
        if flag(properties, "workflow_disabled"):
            self.report.note(event.name, "It is disabled in Bubble, so its `only_when` is no.")
            condition = constant(False).join("and", condition, AND, YES_NO) if condition else constant(False)
        self.workflow.only_when = condition.text if condition else None

    def _read_endpoint(self, properties: dict[str, Json]) -> None:
        keys = self.workflow.keys
        if "expose" not in properties:
            note = "The export does not say whether it is exposed, so it is not. If it was, write `expose: token`."
            self.report.note(self.event.name, note)
        if not flag(properties, "expose") or not self.event.is_exposed:
            return
        keys["expose"] = "token"
        if label(properties, "trigger_option").upper() == "GET":
            keys["method"] = "GET"
        if flag(properties, "return_200_if_not_run"):
            keys["not_run"] = 200
        is_open = properties.get("auth_unecessary") is True
        if key := self.event.key:
            sent = {"header" if key.is_header else "parameter": key.name, "secret": f"${{env {key.variable}}}"}
            keys |= {"expose": "public" if is_open else "token", "webhook": {"key": sent}}
            self.place.note(
                "The key in its condition became `webhook.key`. A request without it gets 401, and a step that "
                "schedules the workflow needs no key."
            )
        elif is_open:
            self.place.note("Anyone could call it in Bubble. Here it needs a token, until you write `expose: public`.")

    def _expose_to_pages(self) -> None:
        """Lets pages start the workflow with a request, and reports which ones do."""
        event, keys, key = self.event, self.workflow.keys, self.event.key
        if "expose" not in keys and not self.refusals.get((event.name, None)):
            replies = any(isinstance(step, dict) and "reply" in step for _, step in self.workflow.steps)
            keys |= {"expose": "token"} | ({} if replies else {"respond": "early"})
        names = {id: member.name for id, member in event.parameters.items()}
        found = [
            replace(each, arguments={names[id]: value for id, value in each.arguments.items() if id in names})
            for each in event.page_actions
        ]
        how = f"Also send `{key.name}`, with the value of {key.variable}." if key else None
        self.report.starts.append(Start(event.name, keys.get("method", "POST"), list(names.values()), how, found))

    def _read_steps(self, nodes: list[Json]) -> None:
        last_work = max((n for n, node in enumerate(nodes, 1) if not actions.is_json_reply(node)), default=0)
        numbers = {label(node, "id"): number for number, node in enumerate(nodes, 1)}
        self.describer = replace(self.describer, steps=numbers)
        translated = set()
        for number, node in enumerate(nodes, 1):
            steps, replies, condition = len(self.workflow.steps), len(self.replies), None
            try:
                self._raise_refusal(number, times=2)  # the second time, only its condition was left
                condition = self._condition(self._place_of(number, None), dig(table(node), "properties", "condition"))
                steps = len(self.workflow.steps)
                self._raise_refusal(number)
                self._read_step(self._place_of(number, condition), node, condition, is_last=number > last_work)
                translated.add(number)
            except Gap as gap:
                del self.workflow.steps[steps:], self.replies[replies:]
                type = actions.result_type(replace(self.place, step=number), node)
                self.place.results[label(node, "id")] = StandIns(number, type, condition)
                self._fail(number, node, gap, condition)
        self._send_replies(None)
        read = [each for each in self.place.results.values() if isinstance(each, StandIns) and each.values]
        for stand_ins in read:
            self._add_stand_ins(stand_ins)
        self.report.translated_steps += len(translated)
        self.report.waiting_steps += sum(any(number in each.readers for each in read) for number in translated)

    def _add_stand_ins(self, stand_ins: StandIns) -> None:
        steps, number = self.workflow.steps, stand_ins.step
        after = max(place for place, (own, _) in enumerate(steps, 1) if own == number)
        for (what, _), (name, empty) in reversed(stand_ins.values.items()):
            comment = f"Once step {number} is rewritten, put here what Bubble had as: {what}"
            steps[after:after] = [(number, comment), (number, {"let": empty, "as": name})]
        # Before the gap, since the step that replaces it may make a call, or change what the condition reads.
        before = next(place for place, (own, step) in enumerate(steps) if own == number and isinstance(step, str))
        self._add(number, _failing(number, _FILL_IN), stand_ins.condition)
        steps.insert(before, steps.pop())

    def _read_step(self, place: Place, node: Json, condition: Code | None, *, is_last: bool) -> None:
        assert place.step is not None
        known_keys(node, *_OF_EVERY_NODE)
        if actions.is_json_reply(node):
            self._reply(place.step, actions.reply(place, node), condition, is_last=is_last)
            return
        step, result = actions.translate(place, node)
        if node["type"] == "TerminateWorkflow":
            self._send_replies(condition, place.step)
        self._add(place.step, step, condition)
        if result:
            self.place.results[label(node, "id")] = result

    def _reply(self, number: int, values: dict[str, Code], condition: Code | None, *, is_last: bool) -> None:
        """Translates "Return data". Bubble goes on after it, so the values wait in `let` steps for the end."""
        if is_last and not self.replies:
            self._add(number, actions.ending(values), condition)
            return
        if condition:
            condition = self._let(number, constant(True), f"step {number} replies", condition)
        kept = {
            key: value if value.literal is not None else self._let(number, value, f"reply {key}", condition)
            for key, value in values.items()
        }
        self.replies.append((number, condition, actions.ending(kept)))

    def _send_replies(self, ending: Code | None, step: int | None = None) -> None:
        for number, condition, reply in self.replies:
            both = ending.join("and", condition, AND, YES_NO) if ending and condition else ending or condition
            self._add(step or number, dict(reply), both)

    def _let(self, number: int, value: Code, hint: str, condition: Code | None) -> Code:
        name = self.event.names.claim(hint)
        self._add(number, {"let": value.text, "as": name}, condition)
        return Code(spelled(name), value.type)

    def _place_of(self, number: int, condition: Code | None) -> Place:
        def fetch(place: Place, node: Json) -> Result:
            outside = replace(place, this=Gap("It calls an API for each item of a list."))
            provider = word(node.get("properties"), "provider").removeprefix("apiconnector2.")
            result = connector.call(outside, provider, node)
            self._add(number, result.step, condition)
            return result

        return replace(self.place, step=number, fetch=fetch)

    def _condition(self, place: Place, node: Json) -> Code | None:
        try:
            tested = replace(place, is_tested=True)
            return tested.require({"condition": node}, "condition", YES_NO) if is_set(node) else None
        except Gap as gap:
            raise gap.within("Its condition was not translated.") from None

    def _add(self, number: int | None, step: Step, condition: Code | None) -> None:
        if condition:
            step["only_when"] = condition.text
        self.workflow.steps.append((number, step))

    def _fail(self, number: int | None, node: Json, gap: Gap, condition: Code | None) -> None:
        reason = self.report.gap(self.event.name, gap, number)
        self.workflow.steps += [(number, line) for line in self._original(number, node)]
        self._add(number, _failing(number, reason), condition)

    def _original(self, number: int | None, node: Json) -> Iterator[str]:
        """Yields the lines that describe an action or an event as it was in Bubble."""
        kind, hide = label(node, "type"), self.catalog.secrets.hide
        title = f"{kind} ({label(node, 'name')})" if label(node, "name") else kind
        yield hide(f"Bubble's step {number}: {title}" if number else f"Bubble's event: {title}")
        properties = dig(node, "properties")
        if kind.startswith(connector.PREFIX):
            lines = connector.described(self.catalog, self.describer, kind.removeprefix(connector.PREFIX), properties)
        else:
            lines = self.describer.settings(properties)
        yield from (f"  {line}" for line in lines)

    def _raise_refusal(self, part: int | str | None, times: int = 1) -> None:
        if len(reasons := self.refusals.get((self.event.name, part), ())) >= times:
            raise Gap(f"Its translation does not pass `check`: {reasons[-1]}", Cause.REFUSED)
