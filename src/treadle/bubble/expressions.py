"""Translates Bubble's expression trees: a source, then messages that apply strictly from left to right."""

from __future__ import annotations

import re
import string
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from treadle.bubble.code import (
    AND,
    COMPARISON,
    NOTHING,
    OR,
    PRODUCT,
    SUM,
    Code,
    as_text,
    choice,
    constant,
    fitted,
    listed,
    shown,
    template,
)
from treadle.bubble.events import IS_TEST, REQUEST, TRIGGER, VERSION, Catalog, Event
from treadle.bubble.export import (
    Json,
    Table,
    chained,
    dig,
    flag,
    is_set,
    known_keys,
    label,
    messages_of,
    objects,
    sequence,
    settings_of,
    table,
    word,
)
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.names import spelled
from treadle.bubble.report import INFERRED
from treadle.bubble.schema import Member
from treadle.bubble.secrets import SHORTEST, is_secret_name
from treadle.bubble.stand_ins import StandIns
from treadle.expression.operators import spellings_for
from treadle.expression.operators.dates import ON_THE_CALENDAR, UNITS
from treadle.expression.operators.model import resolve
from treadle.values.dates import from_millis, iso
from treadle.values.types import DATE, FILE, INTERVAL, NUMBER, TEXT, USER, YES_NO, Kind, ValueType, list_of, thing

MAX_NESTING = 30
NOW = Code("current date/time", DATE)

_ALPHABETS = {"letters": string.ascii_uppercase, "non_cap": string.ascii_letters, "numbers": string.digits}
_ALL_OPTIONS = "all values"
_SET_BY_A_PROXY = ("cf-", "x-forwarded-", "x-real-ip", "true-client-ip")
_OF_PAGES = ("ElementParent", "GetElement", "ThisElement", "ElementAncestor", "CurrentPageItem", "GetParamFromUrl")


@dataclass
class Result:
    """What a step returns. It gets a name when a later step first reads it."""

    step: dict[str, Any]
    hint: str
    type: Callable[[], ValueType]  # asked only where it is read, so that a reply which nothing reads is not described
    field: str | None = None  # of what the step returns, where Bubble's result is only that
    returns: dict[str, Member] | None = None  # of a custom event
    read: Callable[[Place, str], Code | None] | None = None  # the fields that a call has besides those of its type


@dataclass(frozen=True)
class Place:
    """Where an expression stands."""

    catalog: Catalog
    event: Event
    step: int | None = None
    results: dict[str, Result | StandIns] = field(default_factory=dict)  # by the action's id
    fetch: Callable[[Place, Json], Result] | None = None  # puts a call before the step, where there is a step
    this: Code | Gap | None = None
    is_sent: bool = False  # in a call or an email
    is_tested: bool = False  # in a condition
    expected: ValueType | None = None  # of the value, which a stand-in for a gap's result then has
    depth: int = 0

    def note(self, text: str) -> None:
        self.catalog.report.note(self.event.name, text, self.step)

    def infer(self, text: str) -> None:
        """Notes a translation that neither the export nor Bubble's manual confirms."""
        self.note(INFERRED + text)

    def read(self, node: Json, needed: ValueType | None = None, name: str = "") -> Code:
        """Translates an expression. `name` is the field or parameter that the value is for, or is compared with."""
        if self.depth > MAX_NESTING:
            raise Gap("An expression in it is nested too deeply.")
        if not is_set(node):
            return NOTHING
        if isinstance(node, str):
            code = self.text(node, name)
        elif isinstance(node, bool | int | float):
            code = constant(node)
            if self.catalog.secrets.are_in(code.text):
                raise Gap("A number in it is also among the app's secrets.", Cause.SECRET)
            if len(code.text) >= SHORTEST and self._is_suspect(name):
                raise Gap(f"The number that it has for `{name}` looks like a secret.", Cause.SECRET)
        else:
            code = replace(self, depth=self.depth + 1, expected=needed or self.expected)._chain(table(node), name)
        return code if needed is None else fitted(code, needed)

    def require(self, properties: Table, key: str, needed: ValueType | None = None) -> Code:
        if (code := self.read(properties.get(key), needed)) is NOTHING:
            raise Gap(f"Its `{key}` is not set.", Cause.DELETED)
        return code

    def text(self, text: str, name: str = "") -> Code:
        """Returns a literal, with a variable in place of each secret."""
        pieces = list(self.catalog.secrets.split(text))
        if len(pieces) == 1 and self._is_suspect(name) and text.strip() not in ("", "Bearer", "Basic", "Token"):
            pieces = [(True, text)]
        return template(self._secret(piece, name) if is_secret else piece for is_secret, piece in pieces)

    def named(self, result: Result) -> Code:
        type = result.type()
        if "as" not in result.step:
            result.step["as"] = self.event.names.claim(result.hint)
        code = Code(spelled(result.step["as"]), type)
        return code.field(result.field, type) if result.field else code

    def _is_suspect(self, name: str) -> bool:
        """Returns whether a literal for this name may be a secret, such as an exposed workflow's `key` parameter."""
        is_received = self.event.is_exposed and any(name == member.name for member in self.event.parameters.values())
        return is_secret_name(name, is_sent=self.is_sent or is_received)

    def variable(self, identity: str, hint: str, where: str) -> Code:
        """Returns the variable for a secret. `where` says where its value is in Bubble."""
        return self._from_env(self.catalog.secrets.variable(identity, hint, where))

    def _secret(self, text: str, name: str) -> Code:
        part = f"step {self.step}" if self.step else "in its condition"
        where = f"The text that stands in its place in `{self.event.name}`, {part}{f', for `{name}`' if name else ''}."
        return self.variable(text, f"{self.event.name} {name or 'secret'}", where)

    def _from_env(self, variable: str) -> Code:
        if not (self.is_sent or self.is_tested):
            reason = "A text in it looks like a secret, and only calls, emails and conditions can read `env`."
            raise Gap(reason, Cause.SECRET)
        return Code(f"env {variable}", TEXT)

    def _chain(self, node: Table, name: str) -> Code:
        kind, messages = word(node, "type"), messages_of(node)
        inner = replace(self, expected=None)
        if kind in ("PreviousStep", "GetDataFromAPI"):
            code = self._of_a_step(node, messages)
        elif dig(node, "properties", "param_id") == REQUEST and messages:
            code = self._request(word(messages.pop(0), "name"))
        else:
            code = (self if kind == "TextExpression" else inner)._source(kind, node, name)
        for message in messages:
            code = _apply(inner, code, table(message))
        return code

    def _of_a_step(self, node: Table, messages: list[Json]) -> Code:
        """Reads a step's result, and takes from `messages` those that it has read."""
        result = self._result(node)
        if isinstance(result, StandIns):
            fields = [messages.pop(0) for _ in range(result.fields_in(messages))]
            describer = replace(self.catalog.describer, steps={word(node["properties"], "action_id"): result.step})
            self.note(f"It reads step {result.step}, which is a gap, through a `let` step that you must fill in.")
            result.readers.add(self.step)
            what = describer.value(chained(node, fields))
            return result.read(self.event.names, what, messages[0] if messages else None, self.expected)
        key = label(messages[0], "name") if messages else ""
        if result.returns is not None:
            if (returned := result.returns.get(key)) is None:
                raise Gap("It reads a value that the custom event does not return.", Cause.DELETED)
            code = self.named(result).field(returned.name, returned.usable)
        elif key and result.read and (own := result.read(self, key)):
            code = own
        else:
            return self.named(result)
        del messages[0]
        return code

    def _source(self, kind: str, node: Table, name: str) -> Code:
        match kind:
            case "TextExpression":
                entries = [entry for entry in sequence(node.get("entries")) if entry != ""]
                inner = self if len(entries) == 1 and not messages_of(node) else replace(self, expected=None)
                return template([inner.read(entry, name=name) for entry in entries])
            case "ArbitraryText":
                return self.read(settings_of(node, "arbitrary_text").get("arbitrary_text", ""), TEXT, name)
            case "APIEventParameter" | "CurrentWorkflowItem":
                return self._parameter(word(node.get("properties"), "param_id"))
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
                return _search(self, node)
            case "Formulas":
                return self._formula(node)
            case "DateTime":
                return self._date(settings_of(node, "parsed_date"))
        if kind in (*_OF_PAGES, "CurrentDataItem"):
            raise Gap("It reads a page or one of its elements, and a backend workflow has none.", Cause.PAGE)
        raise Gap(f"The source `{kind}` has no translation.")

    def _parameter(self, id: str) -> Code:
        if id.startswith(("_wf_body.", "_wf_headers.")) and REQUEST in self.event.parameters:
            return self._request(id)
        if (key := self.event.key) and key.name == id and not key.is_header:
            return self._from_env(key.variable)
        if (member := self.event.parameters.get(id)) is None:
            raise Gap(f"It reads the parameter `{id}`, which this workflow does not have.", Cause.DELETED)
        return Code(spelled(member.name), member.usable, name=member.name)

    def _request(self, key: str) -> Code:
        body, path = self._parameter(REQUEST), key.removeprefix("_wf_").split(".")
        has_headers = dig(self.event.node, "properties", "include_headers") is True
        sample = self.catalog.shapes.all[body.type.name].sample
        if path[0] == "headers" and has_headers and len(path) == 2 and not self.catalog.secrets.are_in(path[1]):
            if (shared := self.event.key) and shared.is_header and shared.name == path[1]:
                return self._from_env(shared.variable)
            if path[1].lower().startswith(_SET_BY_A_PROXY):
                self.note(
                    f"It reads the header `{path[1]}`, which Bubble's proxy set. Here that is absent, or is whatever "
                    "the caller sends, so it guards nothing unless your own proxy sets it. Use `webhook.signature`."
                )
            if path[1] not in self.event.headers:
                self.event.headers[path[1]] = Member(self.event.names.claim(path[1].replace("-", "_")), TEXT)
            return Code(spelled(self.event.headers[path[1]].name), TEXT, name=path[1])
        is_prefix = path[0] == "body" and len(path) > 1 and (has_headers or dig(sample, "body") is None)
        return self.catalog.shapes.read_sampled(body, path[1:] if is_prefix else path, key)

    def _result(self, node: Table) -> Result | StandIns:
        if node["type"] == "GetDataFromAPI":
            if self.fetch is None:
                raise Gap("It calls an API, which only a step can do.")
            return self.fetch(replace(self, expected=None), node)
        if (result := self.results.get(word(node.get("properties"), "action_id"))) is None:
            raise Gap("It reads the result of a step that is not before it, or that returns none.", Cause.DELETED)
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
        known = self.catalog.schema.option_sets[type.name].options
        if is_all or (properties.get("option_value") == _ALL_OPTIONS and _ALL_OPTIONS not in known):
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


# Messages: the fields and operators that follow a source. The type of the value so far tells the two apart

_DATE_PARTS = ("year", "month", "date", "hour", "minute", "second")
# Those that mean the same here. Treadle's own operator decides the types; an argument, if it takes one, is in `args`.
_OPERATORS = {
    "first_element": "first item",
    "last_element": "last item",
    "random_element": "random item",
    "specific_item": "item#",
    "limit_to": "items until#",
    "list_from": "items from#",
    "plus_element": "plus item",
    "minus_list": "minus list",
    "merged_with": "merged with",
    "intersect_with": "intersect with",
    "unique": "unique elements",
    "defaulting_to": "defaulting to",
    "truncated": "truncated to",
    "length": "number of characters",
    "to_lowercase": "lowercase",
    "to_uppercase": "uppercase",
    "to_capitalized_words": "capitalized words",
    "convert_to_number": "converted to number",
    "format_json_encode": "formatted as JSON-safe",
    "ceil": "ceiling",
    "round": "rounded to",
    **{name: name for name in ("count", "sum", "product", "average", "median", "min", "max", "floor", "trimmed")},
    **{f"change_{part}{plural}": f"change {part} to" for part in _DATE_PARTS for plural in ("", "s")},
}
_COMPARISONS = {
    "equals": "is",
    "not_equals": "is not",
    "greater_than": ">",
    "less_than": "<",
    "greater_or_equal_than": ">=",
    "less_or_equal_than": "<=",
}
_CHECKS = {
    "is_empty": ("is", NOTHING),
    "is_not_empty": ("is not", NOTHING),
    "is_true": ("is", constant(True)),
    "is_false": ("is", constant(False)),
}
_ARITHMETIC = {"plus": "+", "minus": "-", "times": "*", "divide": "/", "modulo": "modulo"}


def _apply(place: Place, subject: Code, message: Table) -> Code:
    name, catalog, owner = word(message, "name"), place.catalog, subject.type.single
    if owner.kind in (Kind.THING, Kind.OPTION) and (member := catalog.schema.members[owner.name].get(name)):
        if member.secrets is not None:
            return _secret_attribute(place, subject, member.name, member.secrets)
        return _attribute(subject, member) if owner.kind is Kind.OPTION else subject.field(member.name, member.usable)
    if owner.kind is Kind.SHAPE and name.startswith(("_api_c2_", "_wf_")):
        return catalog.shapes.read(subject, name)
    if code := _with_settings(place, subject, name, message) or _formatted(place, subject, name, message):
        return code
    settings_of(message)
    if code := _condition(place, subject, name, message) or _calculation(place, subject, name, message):
        return code
    if name == "format_json_encode" and subject.type.kind in (Kind.DATE, Kind.THING, Kind.OPTION):
        place.infer("As JSON-safe, a date is taken to be in ISO 8601, a thing its id, and an option its name.")
        subject = subject.apply("formatted as ISO", TEXT) if subject.type == DATE else as_text(subject)
    if name == "format_json_encode" and subject.type.kind not in (Kind.TEXT, Kind.FILE, Kind.NUMBER, Kind.YES_NO):
        raise Gap(f"How Bubble writes {shown(subject.type)} as JSON is not known.")
    if operator := spellings_for(subject.type).get(_OPERATORS.get(name, "")):
        if not operator.parameters and is_set(message.get("args")):
            raise Gap(f"`{name}` on {shown(subject.type)} has an argument, which has no translation.")
        needed = [resolve(each.type, subject.type) for each in operator.parameters]
        arguments = [place.require(message, "args", type) for type in needed]
        return subject.apply(_OPERATORS[name], resolve(operator.result, subject.type), *arguments)
    if name in catalog.schema.deleted.get(owner.name, ()):
        raise Gap(f"It reads the field `{name}` of {owner}, which is deleted.", Cause.DELETED)
    raise Gap(f"`{name}` on {shown(subject.type)} has no translation.")


def _secret_attribute(place: Place, option: Code, name: str, secrets: dict[str, str]) -> Code:
    """Reads an attribute that holds secrets, from the variable of whichever option it is."""
    if option.type.item:
        raise Gap(f"It reads the secret attribute `{name}` of a list of options.", Cause.SECRET)
    value, options = NOTHING, option.type.name
    for each, secret in reversed(secrets.items()):
        literal = Code(f"{spelled(options)}.{spelled(each)}", option.type)
        where = f"Option set {options}: the `{name}` of {each}."
        variable = place.variable(secret or where, f"{options} {each} {name}", where)
        if option.text == literal.text:
            return variable
        value = choice(option.compare("is", literal), variable, value)
    return value


def _attribute(subject: Code, member: Member) -> Code:
    """Reads an option's attribute. That is a literal here, so a date or another option is held as text."""
    type = member.usable
    if type == FILE and not subject.type.item:
        return subject.field(member.name, TEXT).apply("converted to file", FILE)
    if type.single.kind not in (Kind.OPTION, Kind.DATE):
        return subject.field(member.name, type)
    held = subject.field(member.name, TEXT)
    if subject.type.item or type.item or (type != DATE and re.search(r"\bthis\b", held.text)):
        raise Gap(f"The attribute `{member.name}` is held as text here, and cannot be read back in this place.")
    if type == DATE:
        return held.apply("converted to date", DATE)
    return Code(f"All {spelled(type.name)}:filtered(this's display is {held.text}):first item", type)


def _condition(place: Place, subject: Code, name: str, message: Table) -> Code | None:
    def compared(operator: str, needed: ValueType) -> Code:
        other = place.read(message.get("args"), needed, subject.name)
        # A literal was read before the name beside it was known.
        first = subject if subject.literal is None else place.read(subject.literal, name=other.name)
        return first.compare(operator, other)

    if name == "is_true" and subject.top in (COMPARISON, AND, OR):
        return subject
    if name in _CHECKS:
        return subject.compare(*_CHECKS[name])
    if name in _COMPARISONS:
        if "args" not in message:
            raise Gap("A comparison in it has no right side.")
        return compared(_COMPARISONS[name], subject.type)
    match name:
        case "and_" | "or_":
            return subject.join(name[:-1], place.require(message, "args", YES_NO), name[:-1], YES_NO)
        case "contains" | "not_contains":
            return compared("contains" if name == "contains" else "doesn't contain", subject.type.item or TEXT)
        case "contains_list":
            return compared("contains list", subject.type)
        case "is_contained_by_list" | "is_not_contained_by_list":
            return compared("is not in" if "not" in name else "is in", list_of(subject.type))
        case "logged_in" | "not_logged_in" if subject.type == thing(USER):
            return subject.compare("is" if "not" in name else "is not", NOTHING)
    return None


def _calculation(place: Place, subject: Code, name: str, message: Table) -> Code | None:
    type = subject.type
    if name in _ARITHMETIC and type == NUMBER:
        other = place.require(message, "args", NUMBER)
        result = subject.join(_ARITHMETIC[name], other, SUM if name in ("plus", "minus") else PRODUCT, NUMBER)
        if name in ("divide", "modulo") and not other.literal:  # by zero it is empty in Bubble, and a failure here
            return choice(other.apply("defaulting to", NUMBER, constant(0)).compare("is", constant(0)), NOTHING, result)
        return result
    if name == "minus" and type == DATE:
        return subject.join("-", place.require(message, "args", DATE), SUM, INTERVAL)
    if name.startswith("plus_") and (unit := name.removeprefix("plus_")) in UNITS and type == DATE:
        return subject.join("+", _amount_of(unit, place.require(message, "args", NUMBER)), SUM, DATE)
    if name == "minus_element" and type.item:  # Bubble drops every occurrence, and `:minus item` only the first
        return subject.apply("minus list", type, listed([place.require(message, "args", type.item)], type.item))
    if name == "convert_to_list" and not type.item:
        return choice(subject.compare("is", NOTHING), listed([], type), listed([subject], type))
    if name == "append" and type in (TEXT, FILE):
        return template([subject, place.read(message.get("args"), TEXT)])
    if name == "to_base64" and type.single == FILE:
        raise Gap("It reads the contents of a file, and here a file is only its address.", Cause.FILES)
    if name == "to_base64" and type == TEXT:
        return subject.apply("formatted as base64", TEXT)
    if name in ("url", "file_name") and type.single == FILE:
        return subject.field(name.replace("_", " "), TEXT)
    return None


def _amount_of(unit: str, amount: Code) -> Code:
    """Returns what is added to a date. Bubble rounds it to whole days or months."""
    if unit in ON_THE_CALENDAR and not (isinstance(amount.literal, int | float) and amount.literal % 1 == 0):
        unit, size = ON_THE_CALENDAR[unit]
        amount = amount if size == 1 else amount.join("*", constant(size), PRODUCT, NUMBER)
        amount = amount.apply("rounded to", NUMBER, constant(0))
    return Code(f"{unit}({amount.text})", DATE)


def _with_settings(place: Place, subject: Code, name: str, message: Table) -> Code | None:
    def texts(*keys: str, beside: tuple[str, ...] = ()) -> list[Code]:
        properties = settings_of(message, *keys, *beside)
        return [place.read(properties.get(key, ""), TEXT) for key in keys]

    match name:
        case "split_by":
            return subject.apply("split by", list_of(TEXT), *texts("separator"))
        case "extract_regex":
            return subject.apply("extract with regex", list_of(TEXT), *texts("regex"))
        case "find_replace":
            operator = "find replace with regex" if flag(message.get("properties"), "use_regex") else "find replace"
            return subject.apply(operator, TEXT, *texts("find", "replace", beside=("use_regex",)))
        case "format_boolean":
            return subject.apply("formatted as text", TEXT, *texts("formatting_for_true", "formatting_for_false"))
        case "format_as_text" if subject.type.item:
            properties = settings_of(message, "content", "delimiter")
            content = replace(place, this=Code("this", subject.type.item)).require(properties, "content", TEXT)
            return subject.apply("format as text", TEXT, content, *texts("delimiter", beside=("content",)))
        case "use_text_as" if word(settings_of(message, "data_type"), "data_type") in ("file", "image"):
            return subject.apply("converted to file", FILE)
        case "extract_from_date" | "rounded_down":
            properties = settings_of(message, "component_to_extract", *_ZONE)
            part = word(properties, "component_to_extract")
            if part not in ("UNIX", "second", "millisecond") and (zone := _zone(place, properties)):
                if name == "rounded_down" or part not in _PART_PATTERNS:
                    raise Gap(f"`{name}` by `{part}` has a time zone of its own, which has no translation.")
                digits = subject.apply("formatted as", TEXT, constant(_PART_PATTERNS[part]), *zone)
                return digits.apply("converted to number", NUMBER)
            operator = f"extract {part}" if name != "rounded_down" else f"rounded down to {part.replace('date', 'day')}"
            if not (found := spellings_for(DATE).get(operator)):
                raise Gap(f"The part `{part}` of a date has no translation.")
            return subject.apply(operator, found.result)
        case "filtered" | "sorted" if subject.type.item:
            return _filtered_or_sorted(place, subject, message)
    return None


# `:formatted as` for numbers, dates and text, whose settings become patterns

_SEPARATORS = {"comma": ",", "period": ".", "dot": ".", "space": " "}
_ZONE = ("tz_type", "tz_static", "tz_dynamic")
_PART_PATTERNS = {"year": "y", "month": "M", "date": "d", "hour": "H", "minute": "m"}
# From the letters of Bubble's date formats to Unicode's.
_DATE_LETTERS = {
    **{same: same for same in ("yyyy", "yy", "dd", "d", "HH", "H", "hh", "h", "ss", "s")},
    **{"m" * size: "M" * size for size in range(1, 5)},
    "MM": "mm",
    "M": "m",
    "dddd": "EEEE",
    "ddd": "EEE",
    "TT": "a",
}


def _formatted(place: Place, subject: Code, name: str, message: Table) -> Code | None:
    match name:
        case "format_number" if subject.type == NUMBER:
            keys = ("formatting_type", "decimal_place", "thousand_separator", "decimal_separator", "currency_symbol")
            return _formatted_number(place, subject, settings_of(message, *keys))
        case "format_date" if subject.type == DATE:
            return _formatted_date(place, subject, settings_of(message, "formatting_type", "custom_format", *_ZONE))
        case "format_text" if word(settings_of(message, "formatting_type"), "formatting_type") == "url_encode":
            return subject.apply("formatted as URL-encoded", TEXT)
        case "format_boolean_number":
            defaults = {"formatting_for_true": 1, "formatting_for_false": 0}
            properties = settings_of(message, *defaults)
            numbers = [place.read(properties.get(key, default), NUMBER) for key, default in defaults.items()]
            return subject.apply("formatted as number", NUMBER, *numbers)
    return None


def _zone(place: Place, properties: Table) -> list[Code]:
    """Returns the last arguments of `:formatted as` for an operator that has a time zone of its own."""
    if (kind := label(properties, "tz_type")) not in ("static", "dynamic"):
        return []
    return [constant("en"), place.require(properties, f"tz_{kind}", TEXT)]


def _formatted_number(place: Place, number: Code, properties: Table) -> Code:
    kind, places = label(properties, "formatting_type") or "number", properties.get("decimal_place")
    if kind == "number" and not any(is_set(properties[key]) for key in properties.keys() - {"formatting_type"}):
        return as_text(number)
    thousands, point = label(properties, "thousand_separator"), label(properties, "decimal_separator") or "period"
    symbol = label(properties, "currency_symbol") if kind == "currency" else ""
    is_known = kind in ("number", "percentage") or bool(re.fullmatch(r"[^0-9.,'%¤]{1,8}", symbol))
    is_known &= point in _SEPARATORS and thousands in ("", *_SEPARATORS)
    if not is_known or places.__class__ is not int or not 0 <= places <= 20:
        raise Gap("Its number format has no translation. Write it with `:formatted as` or `:formatted as currency`.")
    pattern = f"{'#,##0' if thousands else '0'}{'.' if places else ''}{'0' * places}{'%' * (kind == 'percentage')}"
    if symbol:
        place.infer("The currency's symbol goes before the number.")
        pattern = f"'{symbol}'{pattern}"
    is_german = point == "comma"  # its separators are the other way round
    code = number.apply("formatted as", TEXT, constant(pattern), *[constant("de")] * is_german)
    if thousands and _SEPARATORS[thousands] != (given := "." if is_german else ","):
        return code.apply("find replace", TEXT, constant(given), constant(_SEPARATORS[thousands]))
    return code


def _formatted_date(place: Place, date: Code, properties: Table) -> Code:
    written = label(properties, "formatting_type")
    if not written and not _zone(place, properties):
        return as_text(date)
    if written == "iso_date":
        return date.apply("formatted as ISO", TEXT)
    given = place.require(properties, "custom_format", TEXT) if written == "custom" else place.text(written)
    parts = [found[0] for found in re.finditer(r"(?s)([A-Za-z'\"])\1*|.", str(given.literal or "'"))]
    if any(re.match("[A-Za-z'\"]", part) and part not in _DATE_LETTERS for part in parts):
        raise Gap("Its date format has no translation. Write it with `:formatted as`.")
    pattern = constant("".join(_DATE_LETTERS.get(part, part) for part in parts))
    return date.apply("formatted as", TEXT, pattern, *_zone(place, properties))


# Searches and `:filtered`, which share their constraints

ADVANCED = "_advanced_search_constraint"  # its value is a yes/no about each item

_SETTINGS = ("constraints", "ignore_empty_constraints", "sort_field", "descending", "additional_sort_fields")
_LOOK_UPS = {"equals": "=", "email_equals": "=", "greater than": ">", "less than": "<", "gte": ">=", "lte": "<="}
_WITHOUT_VALUE = {"is_empty": "is", "empty": "is", "is_not_empty": "is not", "not empty": "is not"}
_KEYWORDS = {"text contains": "contains keyword(s)", "not text contains": "doesn't contain keyword(s)"}
_TESTS = {
    **_LOOK_UPS,
    **_WITHOUT_VALUE,
    **_KEYWORDS,
    "not equal": "is not",
    "in": "is in",
    "not in": "is not in",
    **dict.fromkeys(("contains", "text contains string"), "contains"),
    **dict.fromkeys(("not contains", "not text contains string"), "doesn't contain"),
}


@dataclass(frozen=True, slots=True)
class _Constraint:
    field: Member
    of_this: Code  # the field of `this`
    test: str
    value: Code
    is_optional: bool  # it is left out where its value is empty

    def on_this(self) -> Code:
        holds = self.of_this.compare("is" if self.test == "=" else self.test, self.value)
        return self.value.compare("is", NOTHING).join("or", holds, OR, YES_NO) if self.is_optional else holds


def _search(place: Place, node: Table) -> Code:
    properties = settings_of(node, "type_to_find", *_SETTINGS)
    item = place.catalog.schema.type_of(word(properties, "type_to_find"))
    if item.kind is not Kind.THING:
        raise Gap("It searches for something that is not a type of thing.")
    nodes = sequence(properties.get("constraints"))
    found = _found(item, [_constraint(place, item, each, properties) for each in nodes if not _is_late(each)])
    return _filtered(place, _sorted(place, found, properties), list(filter(_is_late, nodes)), properties)


def _found(item: ValueType, constraints: list[_Constraint]) -> Code:
    kept = [each for each in constraints if each.value is not NOTHING or not each.is_optional]
    for each in kept:
        each.field.is_searched |= each.test in (*_LOOK_UPS.values(), "is in")
    written = ", ".join(f"{spelled(each.field.name)} {each.test} {each.value.inside(COMPARISON)}" for each in kept)
    ignoring = ":ignoring empty constraints" if any(each.is_optional for each in kept) else ""
    return Code(f"search for {spelled(item.name)}{f'({written})' if written else ''}{ignoring}", list_of(item))


def _is_late(constraint: Json) -> bool:
    """Returns whether the database cannot take it, so that it is tried on each thing that is found."""
    return label(constraint, "key") == ADVANCED or label(constraint, "constraint_type") in _KEYWORDS


def _filtered_or_sorted(place: Place, items: Code, message: Table) -> Code:
    properties = settings_of(message, *_SETTINGS)
    items = _filtered(place, items, sequence(properties.get("constraints")), properties)
    if message["name"] == "sorted" and not is_set(properties.get("sort_field")):
        return items.apply("sorted descending" if flag(properties, "descending") else "sorted", items.type)
    return _sorted(place, items, properties)


def _filtered(place: Place, items: Code, nodes: list[Json], properties: Table) -> Code:
    item, conditions, searched = items.type.single, [], []
    hidden = replace(place, this=Gap("It reads the outer `This item` inside a filter, where `this` is the filter's."))
    for node in nodes:
        reads_this = isinstance(place.this, Code) and any(
            label(each, "type") == "InjectedValue" for each in objects(node)
        )
        if reads_this and item.kind is Kind.THING and not _is_late(node):  # in a search, `this` stays the outer one
            searched.append(_constraint(place, item, node, properties))
        elif label(node, "key") == ADVANCED:
            conditions.append(replace(place, this=Code("this", item)).require(node, "value", YES_NO))
        else:
            conditions.append(_constraint(hidden, item, node, properties).on_this())
    if searched:
        ids = items.field("unique id", TEXT)
        among = _Constraint(Member(ids.name, TEXT), ids, "is in", ids, is_optional=False)
        items = items.apply("intersect with", items.type, _found(item, [among, *searched]))
    if not conditions:
        return items
    return items.apply(
        "filtered", items.type, reduce(lambda one, other: one.join("and", other, AND, YES_NO), conditions)
    )


def _constraint(place: Place, item: ValueType, node: Json, properties: Table) -> _Constraint:
    key = word(known_keys(node, "key", "constraint_type", "value"), "key")
    kind = "equals" if key == "_id" and not is_set(node.get("constraint_type")) else word(node, "constraint_type")
    if kind not in _TESTS:
        raise Gap(f"The constraint `{kind}` has no translation.")
    if item.kind is Kind.SHAPE:
        of_this = place.catalog.shapes.read(Code("this", item), key)
        field = Member(of_this.name, of_this.type)
    else:
        field = place.catalog.schema.member(item, key)
        of_this = Code("this", item).field(field.name, field.usable)
    type, test = field.usable, _TESTS[kind]
    if kind in _WITHOUT_VALUE:
        return _Constraint(field, of_this, test, NOTHING, is_optional=False)
    needed = list_of(type) if test.endswith(" in") else (type.item or TEXT) if "contain" in test else type
    value = place.read(node.get("value"), needed, field.name)
    if value.literal == "":
        value = NOTHING
    is_optional = flag(properties, "ignore_empty_constraints") and value.literal is None
    return _Constraint(field, of_this, test, value, is_optional)


def _sorted(place: Place, items: Code, properties: Table) -> Code:
    keys = []
    for node in (properties, *sequence(properties.get("additional_sort_fields"))):
        if is_set(table(node).get("sort_field")):
            field = place.catalog.schema.member(items.type, word(node, "sort_field"))
            keys.append(Code(spelled(field.name) + (" descending" if flag(node, "descending") else ""), field.usable))
    return items.apply("sorted by", items.type, *keys) if keys else items
