"""Translates Bubble's expression trees: a source, then messages that apply strictly from left to right."""

import string
from dataclasses import replace

from treadle.bubble.code import Code, constant, template
from treadle.bubble.events import IS_TEST, REQUEST, TRIGGER, VERSION
from treadle.bubble.export import (
    Json,
    Table,
    chained,
    dig,
    flag,
    label,
    messages_of,
    sequence,
    settings_of,
    table,
    word,
)
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.messages import apply_message
from treadle.bubble.names import spelled
from treadle.bubble.place import Place, Result
from treadle.bubble.schema import Member
from treadle.bubble.searches import search
from treadle.bubble.stand_ins import StandIns
from treadle.values.dates import from_millis, iso
from treadle.values.types import DATE, NUMBER, TEXT, USER, YES_NO, list_of, thing

NOW = Code("current date/time", DATE)

_ALPHABETS = {"letters": string.ascii_uppercase, "non_cap": string.ascii_letters, "numbers": string.digits}
_ALL_OPTIONS = "all values"
_SET_BY_A_PROXY = ("cf-", "x-forwarded-", "x-real-ip", "true-client-ip")
_OF_PAGES = ("ElementParent", "GetElement", "ThisElement", "ElementAncestor", "CurrentPageItem", "GetParamFromUrl")


def translate_expression(place: Place, node: Table, name: str) -> Code:
    """Translates a source and its messages. `Place.read` calls it."""
    kind, messages = word(node, "type"), messages_of(node)
    inner = replace(place, expected=None)
    if kind in ("PreviousStep", "GetDataFromAPI"):
        code = _of_a_step(place, node, messages)
    elif dig(node, "properties", "param_id") == REQUEST and messages:
        code = _request(place, word(messages.pop(0), "name"))
    else:
        code = _source(place if kind == "TextExpression" else inner, kind, node, name)
    for message in messages:
        code = apply_message(inner, code, table(message))
    return code


def _of_a_step(place: Place, node: Table, messages: list[Json]) -> Code:
    """Reads a step's result, and takes from `messages` those that it has read."""
    result = _result(place, node)
    if isinstance(result, StandIns):
        fields = [messages.pop(0) for _ in range(result.fields_in(messages))]
        describer = replace(place.catalog.describer, steps={word(node["properties"], "action_id"): result.step})
        place.note(f"It reads step {result.step}, which is a gap, through a `let` step that you must fill in.")
        result.readers.add(place.step)
        what = describer.value(chained(node, fields))
        return result.read(place.event.names, what, messages[0] if messages else None, place.expected)
    key = label(messages[0], "name") if messages else ""
    if result.returns is not None:
        if (returned := result.returns.get(key)) is None:
            raise Gap("It reads a value that the custom event does not return.", Cause.DELETED)
        code = place.named(result).field(returned.name, returned.usable)
    elif key and result.read and (own := result.read(place, key)):
        code = own
    else:
        return place.named(result)
    del messages[0]
    return code


def _source(place: Place, kind: str, node: Table, name: str) -> Code:
    match kind:
        case "TextExpression":
            entries = [entry for entry in sequence(node.get("entries")) if entry != ""]
            inner = place if len(entries) == 1 and not messages_of(node) else replace(place, expected=None)
            return template([inner.read(entry, name=name) for entry in entries])
        case "ArbitraryText":
            return place.read(settings_of(node, "arbitrary_text").get("arbitrary_text", ""), TEXT, name)
        case "APIEventParameter" | "CurrentWorkflowItem":
            return _parameter(place, word(node.get("properties"), "param_id"))
        case "PageData":
            return _page_data(place, word(node.get("properties"), "name"))
        case "InjectedValue":
            if not isinstance(place.this, Code):
                raise place.this or Gap("It reads `This item` where there is none.")
            return place.this
        case "CurrentUser":
            return Code("current user", thing(USER))
        case "CurrentDataItem" | "OldDataItem" if place.event.kind == TRIGGER:
            watched = place.catalog.schema.type_of(word(place.event.node.get("properties"), "data_trigger_type"))
            return Code("thing before" if kind == "OldDataItem" else "thing now", watched)
        case "OneOptionValue" | "OptionValue" | "AllOptionValue":
            return _option(place, settings_of(node, "option_set", "option_value"), is_all=kind == "AllOptionValue")
        case "Search":
            return search(place, node)
        case "Formulas":
            return _formula(place, node)
        case "DateTime":
            return _date(place, settings_of(node, "parsed_date"))
    if kind in (*_OF_PAGES, "CurrentDataItem"):
        raise Gap("It reads a page or one of its elements, and a backend workflow has none.", Cause.PAGE)
    raise Gap(f"The source `{kind}` has no translation.")


def _parameter(place: Place, id: str) -> Code:
    if id.startswith(("_wf_body.", "_wf_headers.")) and REQUEST in place.event.parameters:
        return _request(place, id)
    if (key := place.event.key) and key.name == id and not key.is_header:
        return place.from_env(key.variable)
    if (member := place.event.parameters.get(id)) is None:
        raise Gap(f"It reads the parameter `{id}`, which this workflow does not have.", Cause.DELETED)
    return Code(spelled(member.name), member.usable, name=member.name)


def _request(place: Place, key: str) -> Code:
    body, path = _parameter(place, REQUEST), key.removeprefix("_wf_").split(".")
    has_headers = dig(place.event.node, "properties", "include_headers") is True
    sample = place.catalog.shapes.all[body.type.name].sample
    if path[0] == "headers" and has_headers and len(path) == 2 and not place.catalog.secrets.are_in(path[1]):
        if (shared := place.event.key) and shared.is_header and shared.name == path[1]:
            return place.from_env(shared.variable)
        if path[1].lower().startswith(_SET_BY_A_PROXY):
            place.note(
                f"It reads the header `{path[1]}`, which Bubble's proxy set. Here that is absent, or is whatever "
                "the caller sends, so it guards nothing unless your own proxy sets it. Use `webhook.signature`."
            )
        if path[1] not in place.event.headers:
            place.event.headers[path[1]] = Member(place.event.names.claim(path[1].replace("-", "_")), TEXT)
        return Code(spelled(place.event.headers[path[1]].name), TEXT, name=path[1])
    is_prefix = path[0] == "body" and len(path) > 1 and (has_headers or dig(sample, "body") is None)
    return place.catalog.shapes.read_sampled(body, path[1:] if is_prefix else path, key)


def _result(place: Place, node: Table) -> Result | StandIns:
    if node["type"] == "GetDataFromAPI":
        if place.fetch is None:
            raise Gap("It calls an API, which only a step can do.")
        return place.fetch(replace(place, expected=None), node)
    if (result := place.results.get(word(node.get("properties"), "action_id"))) is None:
        raise Gap("It reads the result of a step that is not before it, or that returns none.", Cause.DELETED)
    return result


def _page_data(place: Place, name: str) -> Code:
    if name == "Current Date/Time":
        return NOW
    if name not in ("AppIsTest", "AppVersion"):
        raise Gap(f"The source `{name}` has no translation.")
    own, value, type = (IS_TEST, "no", YES_NO) if name == "AppIsTest" else (VERSION, "live", TEXT)
    place.catalog.constants[own] = value
    return Code(own, type)


def _option(place: Place, properties: Table, *, is_all: bool) -> Code:
    type = place.catalog.schema.type_of("option." + word(properties, "option_set").removeprefix("option."))
    known = place.catalog.schema.option_sets[type.name].options
    if is_all or (properties.get("option_value") == _ALL_OPTIONS and _ALL_OPTIONS not in known):
        return Code(f"All {spelled(type.name)}", list_of(type))
    option = place.catalog.schema.option(type, properties.get("option_value"))
    return Code(f"{spelled(type.name)}.{spelled(option)}", type)


def _formula(place: Place, node: Table) -> Code:
    if (formula := word(node.get("properties"), "formula_type")) != "RandomString":
        raise Gap(f"The formula `{formula}` has no translation.")
    properties = settings_of(node, "formula_type", "length", *_ALPHABETS)
    alphabet = "".join(dict.fromkeys("".join(each for key, each in _ALPHABETS.items() if flag(properties, key))))
    if not alphabet:
        raise Gap("Its random string does not say which characters it has.")
    characters = "" if len(alphabet) == len(string.ascii_letters + string.digits) else f', "{alphabet}"'
    return Code(f"random string({place.require(properties, 'length', NUMBER).text}{characters})", TEXT)


def _date(place: Place, properties: Table) -> Code:
    moment = place.require(properties, "parsed_date")
    if moment.literal is None:
        raise Gap("Its date is not a fixed one.")
    if isinstance(moment.literal, float) and abs(moment.literal) < 6e13:  # milliseconds, within the calendar
        moment = constant(iso(from_millis(int(moment.literal))))
    return Code(f"date {moment.text}", DATE)
