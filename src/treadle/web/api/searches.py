"""A Data API search's constraints and sorting."""

import re
import string
from typing import Any

from treadle.errors import BadValue
from treadle.expression.model import Search, Test
from treadle.values.types import Field, Kind, ThingType, Value, list_of
from treadle.web.api import bodies
from treadle.web.api.context import RequestContext
from treadle.web.api.names import FieldNames
from treadle.web.api.replies import Refusal, invalid, short
from treadle.web.api.values import read_value

MOST = 100  # constraints, and sort fields
LONGEST_WORDS = 256  # characters

# Of the scripts that put spaces between their words. In the others, any part of a text is found.
_LETTERS = r"0-9A-Za-z\u00c0-\u0dff\u1e00-\u1fff"
_LETTER = re.compile(f"[{_LETTERS}]")

_EMPTINESS = {"is_empty": Test.EMPTY, "is_not_empty": Test.NOT_EMPTY, "empty": Test.EMPTY, "not empty": Test.NOT_EMPTY}
_ANY = _EMPTINESS | {"equals": Test.EQUAL, "not equal": Test.NOT_EQUAL, "in": Test.IN, "not in": Test.NOT_IN}
_ORDERED = _ANY | {"greater than": Test.GREATER, "less than": Test.LESS}
_TEXT = _ORDERED | {"text contains": Test.MATCHES, "not text contains": Test.NOT_MATCHES}
_LIST = _EMPTINESS | {"contains": Test.CONTAINS, "not contains": Test.NOT_CONTAINS}
_TESTS = {Kind.TEXT: _TEXT, Kind.FILE: _TEXT, Kind.NUMBER: _ORDERED, Kind.DATE: _ORDERED, Kind.LIST: _LIST}


def read_search(context: RequestContext, thing_type: ThingType) -> tuple[Search, list[Value]]:
    names = FieldNames(thing_type)

    def field_in(entry: dict[str, Any], key: str) -> Field:
        if not isinstance(name := entry.get(key), str):
            raise invalid(f"Each entry needs `{key}`, the name of a field.")
        if (field := names.get(name)) is None:
            raise Refusal(404, "NOT_FOUND", f"Field not found {short(name)} for type {thing_type.name}")
        return field

    constraints, values = [], []
    for entry in _entries(context, "constraints"):
        field = field_in(entry, "key")
        test = _test(thing_type, field, str(entry.get("constraint_type")))
        constraints.append((field.name, test))
        values.append(_value(context, field, test, entry.get("value")))
    sorts = _entries(context, "additional_sort_fields")
    if first := context.option("sort_field"):
        sorts.insert(0, {"sort_field": first, "descending": context.flag("descending")})
    order = [(field_in(entry, "sort_field"), bodies.flag(entry.get("descending"), "descending")) for entry in sorts]
    if lists := [field.name for field, _ in order if field.type.item]:
        raise invalid(f"`{lists[0]}` is a list, which has no order. Sort by another field.")
    backward = not order and context.flag("descending")
    keys = tuple((field.name, descending) for field, descending in order)
    return Search(thing_type.name, tuple(constraints), keys, backward), values


def _entries(context: RequestContext, name: str) -> list[dict[str, Any]]:
    entries = bodies.parse_json(context.option(name) or "[]")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise invalid(f"`{name}` must be a JSON array of objects.")
    if len(entries) > MOST:
        raise invalid(f"`{name}` has at most {MOST} entries. Use `in` for many values.")
    return entries


def _test(thing_type: ThingType, field: Field, name: str) -> Test:
    if (test := _TESTS.get(field.type.kind, _ANY).get(name)) is None:
        message = f"Constraint type not found {short(name)} for field {field.name} and type {thing_type.name}"
        raise Refusal(404, "NOT_FOUND", message)
    return test


def _value(context: RequestContext, field: Field, test: Test, data: Any) -> Value:
    if test in (Test.EMPTY, Test.NOT_EMPTY):
        return None
    wanted = list_of(field.type) if test in (Test.IN, Test.NOT_IN) else field.type.single
    try:
        value = read_value(data, wanted, context.definition)
        return _pattern_for(value or "") if test in (Test.MATCHES, Test.NOT_MATCHES) else value
    except BadValue as error:
        raise invalid(f"Invalid value in the constraint on {field.name}: {error}") from None


def _pattern_for(text: str) -> str | None:
    """Returns a pattern for texts with all these words, in any order and letter case; None if there is no word.

    It is Bubble's `text contains`, written so that Python and PostgreSQL read it alike in any locale.
    """
    if len(text) > LONGEST_WORDS:
        raise BadValue(f"The words to find have at most {LONGEST_WORDS} characters. Give fewer, or use `equals`.")
    words = dict.fromkeys(word.strip(string.punctuation) or word for word in text.split())
    return "(?s)^" + "".join(f"(?={_anywhere(word)})" for word in words) if words else None


def _anywhere(word: str) -> str:
    before = f"(?:.*[^{_LETTERS}])?" if _LETTER.match(word[0]) else ".*"
    after = f"(?:[^{_LETTERS}]|$)" if _LETTER.match(word[-1]) else ""
    return before + "".join(map(_in_any_case, word)) + after


def _in_any_case(character: str) -> str:
    forms = sorted({character, character.lower(), character.upper()})
    return "[" + "".join(rf"\U{ord(form):08x}" for form in forms if len(form) == 1) + "]"
