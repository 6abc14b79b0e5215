"""One event as a workflow. Whatever cannot be translated becomes a step that fails."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from treadle.bubble import actions, connector
from treadle.bubble.actions import Step
from treadle.bubble.code import AND, Code, constant
from treadle.bubble.events import API, CUSTOM, REQUEST, TRIGGER, Catalog, Event
from treadle.bubble.export import Gap, Json, dig, flag, is_set, known_keys, label, sequence, settings_of, table, word
from treadle.bubble.expressions import Place, Result
from treadle.bubble.names import spelled
from treadle.bubble.writing import value_of
from treadle.values.types import YES_NO

# Why the loader refused a workflow, its `only_when` or a step: by (workflow, None, "only_when" or the step's number).
Refusals = Mapping[Hashable, Sequence[str]]

_REPLY = "APIReturnData"
_OF_EVERY_NODE = ("type", "id", "name", "properties")
_SETTINGS = (
    *("wf_name", "event_name", "parameters", "return_types", "condition", "data_trigger_type", "tz_type", "tz_static"),
    *("expose", "auth_unecessary", "trigger_option", "return_200_if_not_run", "workflow_disabled"),
    *("parameter_def", "raw_data", "data_type", "include_headers", "wf_folder", "event_color"),
)


@dataclass
class Workflow:
    name: str
    keys: dict[str, Any] = field(default_factory=dict)
    only_when: str | None = None
    steps: list[tuple[int | None, Step]] = field(default_factory=list)  # each with the number of Bubble's step


class Translator:
    """Translates one event into a workflow."""

    def __init__(self, catalog: Catalog, event: Event, refusals: Refusals) -> None:
        self.catalog, self.event, self.refusals, self.report = catalog, event, refusals, catalog.report
        self.place = Place(catalog, event)
        self.workflow = Workflow(event.name)
        self.replies: list[tuple[int, Code | None, Step]] = []  # those that wait for the end, with their conditions

    def translate(self) -> Workflow:
        gaps = len(self.report.gaps)
        try:
            self._read_start()
        except Gap as gap:
            self._fail(None, gap, None)
        try:
            nodes = sequence(dig(self.event.node, "actions"))
        except Gap as gap:
            nodes = []
            self._fail(None, gap, None)
        self.report.steps += len(nodes)
        if len(self.refusals.get((self.event.name, None), ())) < 2:  # else its steps are the cause, by their number
            self._read_steps(nodes)
        parameters = self.event.declarations()
        self.workflow.keys |= {"parameters": parameters} if parameters else {}
        if REQUEST in self.event.parameters and "expose" in self.workflow.keys:
            headers = {member.name: header for header, member in self.event.headers.items()}
            body = {"body": self.event.parameters[REQUEST].name}
            self.workflow.keys["webhook"] = body | ({"headers": headers} if headers else {})
        self.report.workflows += 1
        self.report.whole_workflows += len(self.report.gaps) == gaps
        return self.workflow

    def _read_start(self) -> None:
        """Translates how the workflow starts. After a gap here, its first step fails."""
        event, keys = self.event, self.workflow.keys
        if event.kind not in (API, CUSTOM, TRIGGER):
            raise Gap(f"The event `{event.kind}` has no translation. For work that repeats, use `recur` or `cron`.")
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
        condition = self._condition(self.place, properties)
        if flag(properties, "workflow_disabled"):
            self.report.note(event.name, "It is disabled in Bubble, so its `only_when` is no.")
            condition = constant(False).join("and", condition, AND, YES_NO) if condition else constant(False)
        self.workflow.only_when = condition.text if condition else None

    def _read_endpoint(self, properties: dict[str, Json]) -> None:
        keys = self.workflow.keys
        if "expose" not in properties:
            note = "The export does not say whether it is exposed, so it is not. If it was, write `expose: token`."
            self.report.note(self.event.name, note)
        if not flag(properties, "expose") or dig(self.catalog.settings, "exposes_wf_api") is False:
            return
        keys["expose"] = "token"
        if label(properties, "trigger_option").upper() == "GET":
            keys["method"] = "GET"
        if flag(properties, "return_200_if_not_run"):
            keys["not_run"] = 200
        if properties.get("auth_unecessary") is True:
            note = "Anyone could call it in Bubble. Here it needs a token, until you write `expose: public`."
            self.report.note(self.event.name, note)

    def _read_steps(self, nodes: list[Json]) -> None:
        last_work = max((n for n, node in enumerate(nodes, 1) if label(node, "type") != _REPLY), default=0)
        for number, node in enumerate(nodes, 1):
            steps, replies, condition = len(self.workflow.steps), len(self.replies), None
            try:
                self._raise_refusal(number, times=2)  # the second time, only its condition was left
                condition = self._condition(self._place_of(number, None), table(table(node).get("properties")))
                steps = len(self.workflow.steps)
                self._raise_refusal(number)
                self._read_step(self._place_of(number, condition), node, condition, is_last=number > last_work)
                self.report.translated_steps += 1
            except Gap as gap:
                del self.workflow.steps[steps:], self.replies[replies:]
                self.place.results[label(node, "id")] = Gap(f"It reads the result of step {number}, which is a gap.")
                self._fail(number, gap, condition)
        self._send_replies(None)

    def _read_step(self, place: Place, node: Json, condition: Code | None, *, is_last: bool) -> None:
        assert place.step is not None
        known_keys(node, *_OF_EVERY_NODE)
        if label(node, "type") == _REPLY:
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
            condition = self._let(number, condition, f"step {number} replies", None)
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

    def _condition(self, place: Place, properties: dict[str, Json]) -> Code | None:
        try:
            return place.require(properties, "condition", YES_NO) if is_set(properties.get("condition")) else None
        except Gap as gap:
            raise Gap(f"Its condition was not translated. {gap}") from None

    def _add(self, number: int | None, step: Step, condition: Code | None) -> None:
        if condition:
            step["only_when"] = condition.text
        self.workflow.steps.append((number, step))

    def _fail(self, number: int | None, gap: Gap, condition: Code | None) -> None:
        reason = self.report.gap(self.event.name, gap, number)
        what = f"Bubble's step {number}" if number else "The start of this workflow"
        self._add(number, {"fail": value_of(constant(f"{what} was not translated. {reason}"))}, condition)

    def _raise_refusal(self, part: int | str | None, times: int = 1) -> None:
        if len(reasons := self.refusals.get((self.event.name, part), ())) >= times:
            raise Gap(f"Its translation does not pass `check`: {reasons[-1]}")
