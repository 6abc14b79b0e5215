"""Bubble's expression trees: a source, then messages that apply strictly from left to right."""

from __future__ import annotations

import string
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from treadle.bubble import messages, searches
from treadle.bubble.code import NOTHING, Code, constant, fitted, template
from treadle.bubble.events import IS_TEST, REQUEST, TRIGGER, VERSION, Catalog, Event
from treadle.bubble.export import Gap, Json, Table, dig, flag, is_set, label, sequence, settings_of, table, word
from treadle.bubble.names import spelled
from treadle.bubble.schema import Member
from treadle.bubble.secrets import SHORTEST, is_secret_name
from treadle.values.dates import from_millis, iso
from treadle.values.types import DATE, NUMBER, TEXT, USER, YES_NO, ValueType, list_of, thing

MAX_NESTING = 30
NOW = Code("current date/time", DATE)

_ALPHABETS = {"letters": string.ascii_uppercase, "non_cap": string.ascii_letters, "numbers": string.digits}
_OF_PAGES = ("ElementParent", "GetElement", "ThisElement", "ElementAncestor", "CurrentPageItem", "GetParamFromUrl")


@dataclass
class Result:
    """What a step gives. It gets a name when a later step first reads it."""

    step: dict[str, Any]
    hint: str
    type: Callable[[], ValueType]  # asked only where it is read, so that a reply which nothing reads is not described
    field: str | None = None  # of what the step gives, where Bubble's result is only that
    returns: dict[str, Member] | None = None  # of a custom event


@dataclass(frozen=True)
class Place:
    """Where an expression stands."""

    catalog: Catalog
    event: Event
    step: int | None = None
    results: dict[str, Result | Gap] = field(default_factory=dict)  # by the action's id
    fetch: Callable[[Place, Json], Result] | None = None  # puts a call before the step, where there is a step
    this: Code | Gap | None = None
    allows_env: bool = False
    depth: int = 0

    def read(self, node: Json, needed: ValueType | None = None, name: str = "") -> Code:
        """`name` is that of the field or parameter that the value is for, or is compared with."""
        if self.depth > MAX_NESTING:
            raise Gap("An expression in it is nested too deeply.")
        if not is_set(node):
            return NOTHING
        if isinstance(node, str):
            code = self.text(node, name)
        elif isinstance(node, bool | int | float):
            code = constant(node)
            if self.catalog.secrets.are_in(code.text):
                raise Gap("A number in it is also among the app's secrets.")
            if len(code.text) >= SHORTEST and self._is_suspect(name):
                raise Gap(f"The number that it has for `{name}` looks like a secret.")
        else:
            code = replace(self, depth=self.depth + 1)._chain(table(node), name)
        return code if needed is None else fitted(code, needed)

    def require(self, properties: Table, key: str, needed: ValueType | None = None) -> Code:
        if (code := self.read(properties.get(key), needed)) is NOTHING:
            raise Gap(f"Its `{key}` is not set.")
        return code

    def text(self, text: str, name: str = "") -> Code:
        """A literal, with a variable in place of each secret."""
        pieces = list(self.catalog.secrets.split(text))
        if len(pieces) == 1 and self._is_suspect(name) and text.strip() not in ("", "Bearer", "Basic", "Token"):
            pieces = [(True, text)]
        return template(self._variable(piece, name) if is_secret else piece for is_secret, piece in pieces)

    def named(self, result: Result) -> Code:
        type = result.type()
        if "as" not in result.step:
            result.step["as"] = self.event.names.claim(result.hint)
        code = Code(spelled(result.step["as"]), type)
        return code.field(result.field, type) if result.field else code

    def _is_suspect(self, name: str) -> bool:
        """An exposed workflow often checks its caller by comparing a parameter called `key` with a literal."""
        is_exposed = dig(self.event.node, "properties", "expose") is True
        is_received = is_exposed and any(name == member.name for member in self.event.parameters.values())
        return is_secret_name(name, is_sent=self.allows_env or is_received)

    def _variable(self, secret: str, name: str) -> Code:
        if not self.allows_env:
            raise Gap("A text in it looks like a secret, and only `http` and `email` steps can read `env`.")
        where = f"The text that stands in its place in `{self.event.name}`, step {self.step}."
        variable = self.catalog.secrets.variable(secret, f"{self.event.name} {name or 'secret'}", where)
        return Code(f"env {variable}", TEXT)

    def _chain(self, node: Table, name: str) -> Code:
        kind = word(node, "type")
        message: Json = node.get("next")
        if kind == "PreviousStep" and (result := self._result(node)).returns is not None:
            if (returned := result.returns.get(label(message, "name"))) is None:
                raise Gap("It reads a value that the custom event does not return.")
            code, message = self.named(result).field(returned.name, returned.usable), message.get("next")
        elif dig(node, "properties", "param_id") == REQUEST and is_set(message):
            code, message = self._request(word(message, "name")), message.get("next")
        else:
            code = self._source(kind, node, name)
        while is_set(message):
            code, message = messages.apply(self, code, table(message)), message.get("next")
        return code

    def _source(self, kind: str, node: Table, name: str) -> Code:
        match kind:
            case "TextExpression":
                return template([self.read(entry, name=name) for entry in sequence(node.get("entries"))])
            case "ArbitraryText":
                return self.read(settings_of(node, "arbitrary_text").get("arbitrary_text", ""), TEXT, name)
            case "APIEventParameter" | "CurrentWorkflowItem":
                return self._parameter(word(node.get("properties"), "param_id"))
            case "PreviousStep":
                return self.named(self._result(node))
            case "PageData":
                return self._page_data(word(node.get("properties"), "name"))
            case "InjectedValue":
                if not isinstance(self.this, Code):
                    raise self.this or Gap("It reads `This item` where there is none.")
                return self.this
            case "CurrentUser":
                return Code("current user", thing(USER))
            case "CurrentDataItem" | "OldDataItem" if self.event.kind == TRIGGER:
                watched = self.catalog.schema.type_of(word(self.event.node.get("properties"), "data_trigger_type"))
                return Code("thing before" if kind == "OldDataItem" else "thing now", watched)
            case "OneOptionValue" | "OptionValue" | "AllOptionValue":
                return self._option(settings_of(node, "option_set", "option_value"), is_all=kind == "AllOptionValue")
            case "Search":
                return searches.search(self, node)
            case "Formulas":
                return self._formula(node)
            case "DateTime":
                return self._date(settings_of(node, "parsed_date"))
            case "GetDataFromAPI":
                if self.fetch is None:
                    raise Gap("It calls an API, which only a step can do.")
                return self.named(self.fetch(self, node))
        if kind in (*_OF_PAGES, "CurrentDataItem"):
            raise Gap("It reads a page or one of its elements, and a backend workflow has none.")
        raise Gap(f"The source `{kind}` has no translation.")

    def _parameter(self, id: str) -> Code:
        if id.startswith(("_wf_body.", "_wf_headers.")) and REQUEST in self.event.parameters:
            return self._request(id)
        if (member := self.event.parameters.get(id)) is None:
            raise Gap(f"It reads the parameter `{id}`, which this workflow does not have.")
        return Code(spelled(member.name), member.usable, name=member.name)

    def _request(self, key: str) -> Code:
        body, path = self._parameter(REQUEST), key.removeprefix("_wf_").split(".")
        has_headers = dig(self.event.node, "properties", "include_headers") is True
        sample = self.catalog.shapes.all[body.type.name].sample
        if path[0] == "headers" and has_headers and len(path) == 2 and not self.catalog.secrets.are_in(path[1]):
            if path[1] not in self.event.headers:
                self.event.headers[path[1]] = Member(self.event.names.claim(path[1].replace("-", "_")), TEXT)
            return Code(spelled(self.event.headers[path[1]].name), TEXT, name=path[1])
        is_prefix = path[0] == "body" and len(path) > 1 and (has_headers or dig(sample, "body") is None)
        return self.catalog.shapes.read_sampled(body, path[1:] if is_prefix else path)

    def _result(self, node: Table) -> Result:
        result = self.results.get(word(node.get("properties"), "action_id"))
        if not isinstance(result, Result):
            raise result or Gap("It reads the result of a step that is not before it, or that gives none.")
        return result

    def _page_data(self, name: str) -> Code:
        if name == "Current Date/Time":
            return NOW
        if name not in ("AppIsTest", "AppVersion"):
            raise Gap(f"The source `{name}` has no translation.")
        own, value, type = (IS_TEST, "no", YES_NO) if name == "AppIsTest" else (VERSION, "live", TEXT)
        self.catalog.constants[own] = value
        return Code(own, type)

    def _option(self, properties: Table, *, is_all: bool) -> Code:
        type = self.catalog.schema.type_of("option." + word(properties, "option_set").removeprefix("option."))
        if is_all:
            return Code(f"All {spelled(type.name)}", list_of(type))
        option = self.catalog.schema.option(type, properties.get("option_value"))
        return Code(f"{spelled(type.name)}.{spelled(option)}", type)

    def _formula(self, node: Table) -> Code:
        if (formula := word(node.get("properties"), "formula_type")) != "RandomString":
            raise Gap(f"The formula `{formula}` has no translation.")
        properties = settings_of(node, "formula_type", "length", *_ALPHABETS)
        alphabet = "".join(dict.fromkeys("".join(each for key, each in _ALPHABETS.items() if flag(properties, key))))
        if not alphabet:
            raise Gap("Its random string does not say which characters it has.")
        characters = "" if len(alphabet) == len(string.ascii_letters + string.digits) else f', "{alphabet}"'
        return Code(f"random string({self.require(properties, 'length', NUMBER).text}{characters})", TEXT)

    def _date(self, properties: Table) -> Code:
        moment = self.require(properties, "parsed_date")
        if moment.literal is None:
            raise Gap("Its date is not a fixed one.")
        if isinstance(moment.literal, float) and abs(moment.literal) < 6e13:  # milliseconds, within the calendar
            moment = constant(iso(from_millis(int(moment.literal))))
        return Code(f"date {moment.text}", DATE)
