"""An export's backend events: what each is called, takes and returns. Steps need that of the events that they start."""

from dataclasses import dataclass, field
from typing import Any

from treadle.bubble.describing import Describer, display_names
from treadle.bubble.export import Json, Table, dig, flag, is_deleted, label, sequence, table, word
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.names import Names
from treadle.bubble.pages import PageAction, page_actions
from treadle.bubble.report import Report
from treadle.bubble.schema import Member, Schema
from treadle.bubble.shapes import Shape, Shapes, parsed
from treadle.bubble.writing import on_one_line
from treadle.values.types import TEXT, Kind, ValueType, list_of

API, CUSTOM, TRIGGER = "APIEvent", "CustomEvent", "DatabaseTriggerEvent"
REQUEST = "_wf_request_data"  # the one parameter of a workflow that detects its data
IS_TEST, VERSION = "app_is_test", "app_version"  # constants


@dataclass(frozen=True, slots=True)
class SharedKey:
    """A key that callers must send."""

    name: str  # of the parameter or the header
    is_header: bool
    variable: str
    other_tests: list[Json]  # what is left of the workflow's condition


@dataclass
class Event:
    name: str
    kind: str
    node: Json
    names: Names  # of its parameters and its steps' results
    parameters: dict[str, Member] = field(default_factory=dict)  # by id
    required: set[str] = field(default_factory=set)  # names
    returns: dict[str, Member] = field(default_factory=dict)  # by id
    headers: dict[str, Member] = field(default_factory=dict)  # of a webhook: the parameter for each that is read
    gap: Gap | None = None  # why it cannot start as in Bubble
    is_exposed: bool = False  # in Bubble
    key: SharedKey | None = None
    page_actions: list[PageAction] = field(default_factory=list)  # that schedule it

    def declarations(self) -> dict[str, Any]:
        declared = {}
        for member in (*self.parameters.values(), *self.headers.values()):
            type = str(member.type or TEXT)
            optional = on_one_line({"type": type, "optional": "yes"})
            declared[member.name] = type if member.name in self.required else optional
        return declared


class Catalog:
    """All that a step may name outside its own workflow."""

    def __init__(self, export: Table, report: Report) -> None:
        self.report, self.secrets = report, report.secrets
        self.settings = dig(export, "settings", "client_safe")
        self.connectors = dig(self.settings, "apiconnector2")
        self.secure_connectors = dig(export, "settings", "secure", "apiconnector2")
        self.describer = Describer(self.secrets, display_names(export))
        self.schema = Schema(export, report)
        self.shapes = Shapes(self.schema, self.connectors)
        self.constants: dict[str, Any] = {}
        self.services: dict[str, dict[str, Any]] = {}
        self.service_names = Names(self.secrets)
        self.services_by_site: dict[tuple[str, str], str] = {}
        self.events: list[Event] = []
        self._by_id: dict[str, Event] = {}
        names = Names(self.secrets)
        for key, node in table(export.get("api")).items():
            if not is_deleted(node):
                self._read_event(key, node, names)
        for id, action in page_actions(export, self.describer):
            if id in self._by_id and self._by_id[id].kind == API:
                self._by_id[id].page_actions.append(action)

    def event(self, id: str, kind: str) -> Event:
        if (event := self._by_id.get(id)) is None or event.kind != kind:
            raise Gap("The workflow that it starts is not among the backend workflows.", Cause.DELETED)
        return event

    def _read_event(self, key: str, node: Json, names: Names) -> None:
        properties, kind = dig(node, "properties"), label(node, "type")
        watched = self.schema.types.get(label(properties, "data_trigger_type"))
        given = label(properties, "wf_name", "event_name")
        name = names.claim(given or (f"on {watched} change" if watched else f"event {key}"))
        if given and name != given:
            self.report.note(name, f"Bubble calls it `{given}`.")
        event = Event(name, kind, node, Names(self.secrets, [IS_TEST, VERSION], stand_alone=True))
        is_served = kind == API and dig(self.settings, "exposes_wf_api") is not False
        event.is_exposed = is_served and dig(properties, "expose") is True
        self.events.append(event)
        self._by_id[label(node, "id")] = event
        try:
            if dig(properties, "parameter_def") == "auto":
                self._read_request(event, properties)
            elif kind != TRIGGER:
                self._read_parameters(event, table(properties))
        except Gap as gap:
            event.gap = gap

    def _read_request(self, event: Event, properties: Table) -> None:
        sample = parsed(properties.get("raw_data"))
        if flag(properties, "include_headers") and dig(sample, "body") is not None:
            sample = sample["body"]
        registry = parsed(properties.get("data_type"))
        registry = dig(registry, "types") or registry
        described = registry[min(registry, key=len)] if registry and isinstance(registry, dict) else None
        body = self.shapes.new(f"{event.name} request", Shape({}, described, sample or {}, registry))
        event.parameters[REQUEST] = Member(event.names.claim("request"), body)

    def _read_parameters(self, event: Event, properties: Table) -> None:
        for node in sequence(properties.get("parameters")):
            wanted = label(node, "key") or word(node, "param_name")
            member = Member(event.names.claim(wanted), self._declared_type(node))
            event.parameters[label(node, "param_id") or wanted] = member
            if member.name != wanted:
                self.report.note(event.name, f"The parameter `{wanted}` is called `{member.name}` here.")
            if member.type and not flag(node, "optional"):
                event.required.add(member.name)
        names = Names(self.secrets)
        for node in sequence(properties.get("return_types")):
            id = word(node, "return_id")
            event.returns[id] = Member(names.claim(label(node, "display") or id), self._declared_type(node))

    def _declared_type(self, node: Table) -> ValueType | None:
        is_list = flag(node, "is_list")
        try:
            type = self.shapes.type_of(label(node, "btype_id", "value"))
        except Gap:
            return None  # the gap is in each step that uses it
        return list_of(type) if is_list and type.kind is not Kind.LIST else type
