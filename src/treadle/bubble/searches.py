"""Translates searches and `:filtered`, which share their constraints and their order."""

from dataclasses import dataclass, replace
from functools import reduce

from treadle.bubble.code import AND, COMPARISON, NOTHING, OR, Code
from treadle.bubble.export import (
    Json,
    Table,
    flag,
    is_set,
    known_keys,
    label,
    objects,
    sequence,
    settings_of,
    table,
    word,
)
from treadle.bubble.gaps import Gap
from treadle.bubble.names import spelled
from treadle.bubble.place import Place
from treadle.bubble.schema import Member
from treadle.values.types import TEXT, YES_NO, Kind, ValueType, list_of

_ADVANCED = "_advanced_search_constraint"  # its value is a yes/no about each item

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


def search(place: Place, node: Table) -> Code:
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
    return label(constraint, "key") == _ADVANCED or label(constraint, "constraint_type") in _KEYWORDS


def filtered_or_sorted(place: Place, items: Code, message: Table) -> Code:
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
        elif label(node, "key") == _ADVANCED:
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
