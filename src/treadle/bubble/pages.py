"""The actions of pages and reusable elements that start backend workflows, and the calls that replace them."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import quote

from treadle.bubble.describing import THIS_ITEM, Describer
from treadle.bubble.export import Table, dig, entries_of, is_set, label, objects

_SECTIONS = {"pages": "page", "element_definitions": "reusable element", "mobile_views": "mobile view"}
_ARGUMENT = "_wf_param_"
_OWN_WORKFLOW = "# This starts one run, at once. For a date or a list, call a workflow with a `schedule` step.\n"


@dataclass(frozen=True, slots=True)
class PageAction:
    page: str
    event: str
    step: int
    arguments: dict[str, str]  # described, by their parameters' ids
    at: str | None  # unless it is now
    for_each: str | None
    interval: str | None


@dataclass(frozen=True, slots=True)
class Start:
    """A workflow that pages start. The arguments of its actions go by their names here."""

    workflow: str
    method: str
    parameters: list[str]
    key: str | None  # how to send the workflow's shared key
    actions: list[PageAction]

    def calls(self) -> dict[str, list[PageAction]]:
        """Returns each request with the actions that it replaces."""
        calls = defaultdict(list)
        for action in self.actions:
            calls[self._call(action)].append(action)
        return calls

    def _call(self, action: PageAction) -> str:
        headers = "Authorization: Bearer TOKEN\nTreadle-User: <Current User's unique id>"
        path, values = f"/api/1.1/wf/{quote(self.workflow)}", {name: f"<{name}>" for name in self.parameters}
        each = [name for name, value in action.arguments.items() if action.for_each and THIS_ITEM in value]
        advice = ""
        if self.key or (action.for_each and len(each) != 1):  # the jobs API cannot do these
            advice = _OWN_WORKFLOW if action.at or action.for_each else ""
        elif action.at or action.for_each:
            items = {name: f"[{values.pop(name)}]" for name in each}
            job = {"workflow": json.dumps(self.workflow, ensure_ascii=False), "with": _object(values)}
            job |= {"at": '"<date>"'} if action.at else {}
            job |= {"for_each": _object(items)} if items else {}
            path, values = "/api/1.1/jobs", job | ({"interval": '"<interval>s"'} if action.interval else {})
        if self.method == "GET" and "/wf/" in path:
            query = "&".join(f"{quote(name)}=[{name}]" for name in values)
            return f"{advice}GET {path}{'?' if query else ''}{query}\n{headers}"
        return f"{advice}POST {path}\n{headers}\nContent-Type: application/json\n\n{_object(values)}"


def _object(members: dict[str, str]) -> str:
    return f"{{{', '.join(f'{json.dumps(name, ensure_ascii=False)}: {value}' for name, value in members.items())}}}"


def page_actions(export: Table, describer: Describer) -> Iterator[tuple[str, PageAction]]:
    """Yields each action with the id of the workflow that it schedules."""
    for section, kind in _SECTIONS.items():
        for key, page in entries_of(export.get(section)):
            nodes = list(objects(page))
            elements = {label(node, "id"): label(node, "name", "default_name") for node in nodes}
            for event in reversed([node for node in nodes if isinstance(node.get("actions"), dict)]):
                properties = event.get("properties")
                subject = label(properties, "event_name") or elements.get(label(properties, "element_id") or "?")
                place = f"{kind} {label(page, 'name') or key}", f"{label(event, 'type')} {subject or ''}".strip()
                yield from _of_event(event["actions"], place, describer)


def _of_event(actions: Table, place: tuple[str, str], describer: Describer) -> Iterator[tuple[str, PageAction]]:
    steps = [step for _, step in entries_of(actions) if step]
    describer = replace(describer, steps={label(step, "id"): number for number, step in enumerate(steps, 1)})
    page, event = map(describer.secrets.hide, place)
    for number, step in enumerate(steps, 1):
        if (kind := label(step, "type")) not in ("ScheduleAPIEvent", "ScheduleAPIEventOnList"):
            continue
        properties = dict(entries_of(step.get("properties")))
        arguments = {
            key.removeprefix(_ARGUMENT).replace("^{p1}", "."): describer.value(value, key)
            for key, value in properties.items()
            if key.startswith(_ARGUMENT)
        }
        at = describer.value(properties.get("date"))
        items = describer.value(dig(properties, "data_source")) if kind.endswith("List") else None
        gap = describer.value(properties["interval"]) if items and is_set(properties.get("interval")) else None
        action = PageAction(page, event, number, arguments, None if at == "Current Date/Time" else at, items, gap)
        yield label(properties, "api_event"), action
