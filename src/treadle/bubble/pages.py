"""The actions of pages and reusable elements that start backend workflows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from treadle.bubble.describing import Describer
from treadle.bubble.export import Table, dig, entries_of, label, objects

_SECTIONS = {"pages": "page", "element_definitions": "reusable element", "mobile_views": "mobile view"}
_ARGUMENT = "_wf_param_"


@dataclass(frozen=True, slots=True)
class PageAction:
    page: str
    event: str
    step: int
    arguments: dict[str, str]  # described, by their parameters' ids
    at: str | None  # unless it is now
    for_each: str | None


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
        action = PageAction(page, event, number, arguments, None if at == "Current Date/Time" else at, items)
        yield label(properties, "api_event"), action
