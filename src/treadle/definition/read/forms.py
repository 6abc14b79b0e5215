"""The forms that a part of an app can take. Each checks a node's structure, and describes itself as JSON Schema.

`conform` returns the node with whatever it refused marked, so later passes can rely on the structure. The editor draws
its fields from the same forms, with the hints that they carry.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal, Protocol, TypeAlias

from treadle.definition.read.nodes import AppPath, Node, Problems
from treadle.definition.read.traps import swallowed_expression, swallowed_value
from treadle.errors import suggest

JsonSchema: TypeAlias = dict[str, Any]
# What a scalar or a map's keys can name. A "type" is one of things, and a "value type" is any, such as `list of text`.
Named: TypeAlias = Literal["type", "value type", "workflow", "function", "service", "field", "parameter", "zone"]
# The notations that a value can be in. The editor has menus for each.
Notation: TypeAlias = Literal["cron", "duration", "rate", "size"]
NOTATIONS: Mapping[Notation, str] = {
    "cron": "Write five cron fields, six with seconds first, or @daily.",
    "duration": "Write one such as 5s, 2h, 3d or 1h30m.",
    "rate": "Write one such as 10/s, 100/m or 5/10s.",
    "size": "Write one such as 500 kB or 10 MB.",
}

_SCALARS = ["string", "number", "boolean"]
# What other tools call the same thing.
_SYNONYMS = {
    "if": "only_when",
    "when": "only_when",
    "condition": "only_when",
    "inputs": "parameters",
    "args": "with",
    "parameters": "with",
    "fields": "set",
    "delay": "after",
    "update": "change",
    "body": "json",
    "actions": "steps",
}


class Form(Protocol):
    def conform(self, node: Node, name: str, problems: Problems) -> Node: ...

    def schema(self) -> JsonSchema: ...


def _refuse(node: Node, message: str, problems: Problems) -> Node:
    if node.content is not None:
        problems.add(node, message)
    return node.refused()


def _nearest(key: str, known: Iterable[str]) -> str | None:
    known = list(known)
    if _SYNONYMS.get(key) in known:
        return _SYNONYMS[key]
    return next(iter(get_close_matches(key.lower(), known, n=1, cutoff=0.7)), None)


@dataclass(frozen=True)
class Scalar:
    """One value, never left blank."""

    example: str
    names: Named | None = None
    declares: bool = False  # it is a new name, which expressions can use
    notation: Notation | None = None
    suggested: tuple[tuple[str, str], ...] = ()  # values that the editor lists, each with what it means
    is_other: bool = False  # it cannot name the workflow that it is in
    takes_a_thing: bool = False  # the workflow that it names must need one thing, and nothing else

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        if not isinstance(node.content, str) or not node.content.strip():
            return _refuse(node, f"`{name}` needs one value, such as `{self.example}`.", problems)
        return node.stripped()

    def schema(self) -> JsonSchema:
        return {"type": _SCALARS, "examples": [self.example]}


@dataclass(frozen=True)
class Choice:
    choices: tuple[str, ...]
    labels: tuple[str, ...] = ()  # in the editor, where the choices' own words will not do

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        written = node.content.lower() if isinstance(node.content, str) else ""
        for choice in self.choices:
            if choice.lower() == {"true": "yes", "false": "no"}.get(written, written):
                return replace(node, content=choice)
        return _refuse(node, f"`{name}` must be {' or '.join(f'`{choice}`' for choice in self.choices)}.", problems)

    def schema(self) -> JsonSchema:
        flags = [choice == "yes" for choice in self.choices if choice in ("yes", "no")]
        return {"enum": [*dict.fromkeys([*self.choices, *map(str.lower, self.choices)]), *flags]}


class BareExpression:
    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        if isinstance(node.content, tuple) and node.written.startswith("["):
            return replace(node, content=node.written)  # the expression `[a, b]`, which YAML took for its own list
        if not isinstance(node.content, str) or not node.content.strip():
            return _refuse(node, f"`{name}` needs an expression after it.", problems)
        if trap := swallowed_expression(node):
            return _refuse(node, trap, problems)
        return node.stripped()

    def schema(self) -> JsonSchema:
        return {"type": [*_SCALARS, "array"]}


@dataclass(frozen=True)
class AnyValue:
    """A literal, text that holds `${…}`, or a list or map of those."""

    untyped: bool = False
    may_be_map: bool = True  # whether the editor offers to make it one

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        if isinstance(node.content, tuple):
            return Items(self).conform(node, name, problems)
        if isinstance(node.content, Mapping):
            return Names(self).conform(node, name, problems)
        if node.content is not None and (trap := swallowed_value(node)):
            return _refuse(node, trap, problems)
        return node if node.untyped == self.untyped else replace(node, untyped=self.untyped)

    def schema(self) -> JsonSchema:
        return {}


@dataclass(frozen=True)
class Text:
    """A literal, or text that holds `${…}`."""

    lines: bool = False  # it usually has several
    example: str = ""
    notation: Notation | None = None

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        if not isinstance(node.content, str):
            return _refuse(node, f"`{name}` needs text, and YAML reads this as a list or map. Quote it.", problems)
        return AnyValue().conform(node, name, problems)

    def schema(self) -> JsonSchema:
        return {"type": [*_SCALARS, "null"]}


def notation_of(form: Form | None) -> Notation | None:
    return form.notation if isinstance(form, Scalar | Text) else None


@dataclass(frozen=True)
class Items:
    item: Form
    noun: str = "item"
    declares: bool = False  # its items are new names, which other parts can use

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        if not isinstance(node.content, tuple):
            return _refuse(node, f"`{name}` needs a list. Start each item on its own line, with `- `.", problems)
        return replace(node, content=tuple(self.item.conform(item, name, problems) for item in node.content))

    def schema(self) -> JsonSchema:
        return {"type": "array", "items": self.item.schema()}


@dataclass(frozen=True)
class Names:
    """A map from the app's own names."""

    value: Form
    noun: str = "value"  # one entry, as in "Add a header"
    of: Named | None = None  # what its keys name, if they are declared elsewhere
    declares: bool = False  # its keys are new names, which other parts can use

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        if node.content != "" and not isinstance(node.content, Mapping):
            return _refuse(node, f"`{name}` needs `name: value` lines, indented under it and without `- `.", problems)
        entries = {key: self.value.conform(value, key, problems) for key, value in node.entries.items()}
        return replace(node, content=entries, ordered=True)

    def schema(self) -> JsonSchema:
        return {"type": ["object", "null"], "additionalProperties": self.value.schema()}


@dataclass(frozen=True)
class Key:
    form: Form
    meaning: str
    required: bool = False
    _: KW_ONLY
    default: str = ""  # what holds without it
    needs: tuple[str, ...] = ()  # it does nothing unless one of these keys stands beside it
    label: str = ""  # in the editor, where the key's own words will not do
    phrase: str = ""  # its part of a step's sentence, with {} for its value
    title: str = ""  # of a kind of step, where its phrase with its label does not read well
    usual: bool = False  # the editor shows its field even while it is not set
    usual_with: str = ""  # or does so while this key stands beside it
    common: bool = False  # the editor has a button for it, and not only a line in the menu of further keys
    applies: Callable[[Node], bool] | None = None  # a rule of offers.py: whether to offer it in a map
    fits: Callable[[Node, AppPath], bool] | None = None  # or in the map at a path, where more of the app decides that
    group: str = ""  # for a kind of step, its heading in the menu; for a workflow's key, its part of the page

    @property
    def description(self) -> str:
        needed = f" It needs `{'` or `'.join(self.needs)}`." if self.needs else ""
        written = f" {NOTATIONS[notation]}" if (notation := notation_of(self.form)) else ""
        return self.meaning + written + needed + (f" The default is {self.default}." if self.default else "")


@dataclass(frozen=True)
class Keys:
    """A map from Treadle's keys."""

    what: str
    keys: Mapping[str, Key]

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        if node.content != "" and not isinstance(node.content, Mapping):
            message = f"`{name}` needs `key: value` lines, such as `{next(iter(self.keys))}: …`, without `- `."
            return _refuse(node, message, problems)
        entries: dict[str, Node] = {}
        unknown = []
        for key, value in node.entries.items():
            if key in self.keys:
                entries[key] = self.keys[key].form.conform(value, key, problems)
            elif (meant := _nearest(key, self.keys)) and meant not in node:
                # Going on with the key that was meant keeps one slip from causing more problems.
                problems.add(value.as_name(), f"`{key}` is not a key of {self.what}. Did you mean `{meant}`?")
                entries[meant] = self.keys[meant].form.conform(value, meant, Problems())
            else:
                problems.add(
                    value.as_name(), f"`{key}` is not a key of {self.what}. Its keys are {', '.join(self.keys)}."
                )
                unknown.append(value.refused())
        for key, spec in self.keys.items():
            if spec.required and key not in entries and not unknown:
                problems.add(node.lacking(key), f"`{key}` is missing from {self.what}. Add it. {spec.meaning}")
        lost = frozenset(name for part in (node, *unknown, *entries.values()) for name in part.lost)
        return replace(node, content=entries, ordered=False, lost=lost)

    def schema(self) -> JsonSchema:
        required = [key for key, spec in self.keys.items() if spec.required]
        return {
            "type": "object" if required else ["object", "null"],
            "properties": {
                key: {"description": one.description, **one.form.schema()} for key, one in self.keys.items()
            },
            "required": required,
            "additionalProperties": False,
        }


@dataclass(frozen=True)
class Either:
    """The second form for a node that has `key` or, without one, its structure (a list or a map); else the first."""

    short: Form
    long: Items | Names | Keys
    key: str = ""

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        structure = tuple if isinstance(self.long, Items) else Mapping
        is_long = self.key in node if self.key else isinstance(node.content, structure)
        return (self.long if is_long else self.short).conform(node, name, problems)

    def schema(self) -> JsonSchema:
        return {"anyOf": [self.short.schema(), self.long.schema()]}


@dataclass(frozen=True)
class Steps:
    """A map whose keys depend on the one among them that names a kind of step."""

    kinds: Mapping[str, Keys]

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        named = [key for key in node.entries if key in self.kinds]
        if len(named) > 1:
            message = f"A step does one thing, and this has both `{named[0]}` and `{named[1]}`. Start each with `- `."
            problems.add(node[named[1]], message)
        elif named and (stray := self._not_indented(node, named[0])):
            problems.add(node[stray], f"`{stray}` belongs under `{named[0]}`. Indent it and its like two more spaces.")
        elif named:
            return self.kinds[named[0]].conform(node, named[0], problems)
        elif not node.entries:
            return _refuse(node, "A step needs a key that says what it does, as in `- create: Task`.", problems)
        else:
            known = {key for kind in self.kinds.values() for key in kind.keys}
            key = next((key for key in node.entries if key not in known), next(iter(node.entries)))
            meant = None if key in known else _nearest(key, self.kinds)
            fix = suggest(meant, [meant]) if meant else f"A step starts with one of {', '.join(self.kinds)}."
            problems.add(node[key].as_name(), f"`{key}` is not a kind of step. {fix}")
        return replace(node, content=None, lost=node["as"].refused().lost if "as" in node else frozenset())

    def _not_indented(self, node: Node, kind: str) -> str | None:
        """Returns a key that stands beside an empty `email:` or `http:`, and not under it."""
        beside = self.kinds[kind].keys
        under = beside[kind].form
        if node[kind].content != "" or not isinstance(under, Keys):
            return None
        return next((key for key in node.entries if key in under.keys and key not in beside), None)

    def schema(self) -> JsonSchema:
        return {"oneOf": [kind.schema() for kind in self.kinds.values()]}


def inner_form(form: Form | None, data: Any, part: str | int) -> Form | None:
    """Returns the form of one key or item of a value."""
    match form:
        case Either():
            return inner_form(form.long, data, part) or inner_form(form.short, data, part)
        case Steps():
            keys: list[Any] = [*data, part] if isinstance(data, dict) else [part]
            return inner_form(next((form.kinds[key] for key in keys if key in form.kinds), None), data, part)
        case Keys() if isinstance(part, str) and part in form.keys:
            return form.keys[part].form
        case Names() if isinstance(part, str):
            return form.value
        case Items() if isinstance(part, int):
            return form.item
        case AnyValue():
            return form
    return None
