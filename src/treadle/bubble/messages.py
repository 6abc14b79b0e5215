"""Translates messages: the fields and operators that follow a source. The type so far tells the two apart."""

import re
from dataclasses import replace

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
    listed,
    shown,
    template,
)
from treadle.bubble.export import Table, flag, is_set, settings_of, word
from treadle.bubble.formats import ZONE_SETTINGS, formatted, zone_arguments
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.names import spelled
from treadle.bubble.place import Place
from treadle.bubble.schema import Member
from treadle.bubble.searches import filtered_or_sorted
from treadle.expression.operators import spellings_for
from treadle.expression.operators.dates import ON_THE_CALENDAR, UNITS
from treadle.expression.operators.model import resolve
from treadle.values.types import DATE, FILE, INTERVAL, NUMBER, TEXT, USER, YES_NO, Kind, ValueType, list_of, thing

_PART_PATTERNS = {"year": "y", "month": "M", "date": "d", "hour": "H", "minute": "m"}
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


def apply_message(place: Place, subject: Code, message: Table) -> Code:
    name, catalog, owner = word(message, "name"), place.catalog, subject.type.single
    if owner.kind in (Kind.THING, Kind.OPTION) and (member := catalog.schema.members[owner.name].get(name)):
        if member.secrets is not None:
            return _secret_attribute(place, subject, member.name, member.secrets)
        return _attribute(subject, member) if owner.kind is Kind.OPTION else subject.field(member.name, member.usable)
    if owner.kind is Kind.SHAPE and name.startswith(("_api_c2_", "_wf_")):
        return catalog.shapes.read(subject, name)
    if code := _with_settings(place, subject, name, message) or formatted(place, subject, name, message):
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
            properties = settings_of(message, "component_to_extract", *ZONE_SETTINGS)
            part = word(properties, "component_to_extract")
            if part not in ("UNIX", "second", "millisecond") and (zone := zone_arguments(place, properties)):
                if name == "rounded_down" or part not in _PART_PATTERNS:
                    raise Gap(f"`{name}` by `{part}` has a time zone of its own, which has no translation.")
                digits = subject.apply("formatted as", TEXT, constant(_PART_PATTERNS[part]), *zone)
                return digits.apply("converted to number", NUMBER)
            operator = f"extract {part}" if name != "rounded_down" else f"rounded down to {part.replace('date', 'day')}"
            if not (found := spellings_for(DATE).get(operator)):
                raise Gap(f"The part `{part}` of a date has no translation.")
            return subject.apply(operator, found.result)
        case "filtered" | "sorted" if subject.type.item:
            return filtered_or_sorted(place, subject, message)
    return None
