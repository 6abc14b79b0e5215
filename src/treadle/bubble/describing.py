"""A part of an export in words close to those of Bubble's editor, for a comment or the report. It hides secrets."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from treadle.bubble.export import WITHOUT_MEANING, Json, Table, dig, entries_of, is_set, label, messages_of, objects
from treadle.bubble.secrets import HIDDEN, SHORTEST, Secrets, is_secret_name

MAX_NESTING = 40
LONGEST = 20_000  # characters of one setting
THIS_ITEM = "This item"

_SOURCES = {
    "CurrentUser": "Current User",
    "InjectedValue": THIS_ITEM,
    "CurrentDataItem": "Thing now",
    "OldDataItem": "Thing before change",
    "ElementParent": "Parent group's thing",
}
_NAMING = ("key", "param_id", "param_name", "name")  # the entries that name a field or a parameter
_IDS = (
    *("key", "thing_type", "type_to_find", "type_to_change", "type_to_delete", "type_of_list", "data_trigger_type"),
    *("api_event", "custom_event", "param_id", "return_id", "sort_field", "constraint_type", "action", "provider"),
)
_LEFT_OUT = ("raw_data", "data_type", "parameters", "return_types")  # a captured request, and what is declared


def display_names(export: Table) -> dict[str, str]:
    """Returns what the editor shows for each key of a type, a field, a workflow or a returned value."""
    names = {}
    for section, prefix, members in (("user_types", "custom", "fields"), ("option_sets", "option", "attributes")):
        for key, node in entries_of(export.get(section)):
            names[f"{prefix}.{key}"] = label(node, "display")
            names |= {own: label(member, "display") for own, member in entries_of(dig(node, members))}
    for _, event in entries_of(export.get("api")):
        properties = dig(event, "properties")
        names[label(event, "id")] = label(properties, "wf_name", "event_name")
        for _, node in (*entries_of(dig(properties, "parameters")), *entries_of(dig(properties, "return_types"))):
            names[label(node, "param_id", "return_id")] = label(node, "param_name", "display")
    return {key: name for key, name in names.items() if key and name}


@dataclass(frozen=True)
class Describer:
    secrets: Secrets
    names: Mapping[str, str]
    steps: Mapping[str, int] = field(default_factory=dict)  # each action's number, by its id
    secret_keys: frozenset[str] = frozenset()  # of settings that hold a secret, whatever they are called
    hides_literals: bool = False
    depth: int = 0

    def settings(self, properties: Json) -> Iterator[str]:
        """Yields a line for each setting, and for each item of one that is a list."""
        for key, value in _meaningful(properties):
            if key in _LEFT_OUT:
                continue
            title = "Only when" if key == "condition" else key.removeprefix("_wf_param_")
            is_list = isinstance(value, dict) and "type" not in value
            for _, item in entries_of(value) if is_list else [("", value)]:
                yield f"{self.secrets.hide(title)}: {self.value(item, key)}"

    def value(self, node: Json, key: str = "") -> str:
        """Describes one setting. Its literals are all hidden if any name in it is that of a secret."""
        keys = [key, *(label(each, entry) for each in objects(node) for entry in _NAMING)]
        words = (re.sub(r"(_list)?_(text|number)$", "", self.names.get(each, each)) for each in keys)
        hides = key not in _IDS and any(is_secret_name(word, is_sent=True) for word in words)
        text = self.secrets.hide(replace(self, hides_literals=hides or key in self.secret_keys)._node(node, key))
        return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"

    def _node(self, node: Json, key: str = "") -> str:
        if not is_set(node):
            return "empty"
        if self.depth > MAX_NESTING:
            return "…"
        if isinstance(node, str) and key in _IDS:
            return self.names.get(node, node)
        if not isinstance(node, dict | list):
            return self._literal(node)
        inner = replace(self, depth=self.depth + 1)
        if isinstance(node, list) or not label(node, "type"):
            return f"({inner._pairs(node)})"
        return inner._source(node) + "".join(map(inner._message, messages_of(node)))

    def _literal(self, value: Json) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if self.hides_literals and (isinstance(value, str) or len(str(value)) >= SHORTEST):
            return HIDDEN
        return json.dumps(self.secrets.hide(value), ensure_ascii=False) if isinstance(value, str) else str(value)

    def _pairs(self, node: Json) -> str:
        pairs = ((key, self._node(value, key)) for key, value in _meaningful(node))
        return ", ".join(text if key.isdigit() else f"{key}: {text}" for key, text in pairs)

    def _source(self, node: Table) -> str:
        kind, properties = node["type"], node.get("properties")
        match kind:
            case "TextExpression":
                parts = [self._node(each) for _, each in entries_of(node.get("entries")) if each != "" and is_set(each)]
                return f"({' + '.join(parts)})" if len(parts) > 1 else "".join(parts) or '""'
            case "ArbitraryText":
                return self._node(dig(properties, "arbitrary_text"))
            case "APIEventParameter" | "CurrentWorkflowItem":
                return label(properties, "param_name", "param_id")
            case "PreviousStep":
                return f"Result of step {self.steps.get(label(properties, 'action_id'), '?')}"
            case "PageData":
                return label(properties, "name")
            case "OptionValue" | "OneOptionValue":
                options = label(properties, "option_set")
                return f"{self.names.get(options, options)}.{label(properties, 'option_value')}"
        settings = self._pairs(properties)
        return str(_SOURCES.get(kind, kind)) + (f"({settings})" if settings else "")

    def _message(self, message: Json) -> str:
        name = label(message, "name")
        if name in self.names or name.startswith("_"):
            return f"'s {self.names.get(name) or re.sub('^_(api_c2|wf|p)_', '', name)}"
        given = [self._node(message["args"])] if dig(message, "args") is not None else []
        arguments = ", ".join(filter(None, [*given, self._pairs(dig(message, "properties"))]))
        return f":{name}({arguments})" if arguments else f":{name}"


def _meaningful(node: Json) -> Iterator[tuple[str, Json]]:
    for key, value in entries_of(node):
        if is_set(value) and key not in WITHOUT_MEANING and not key.endswith("_friendly"):
            yield key, value
