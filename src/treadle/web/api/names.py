"""Bubble's names for types and fields."""

import re

from treadle.definition.compile.names import folded
from treadle.values.types import BUILT_IN_FIELDS, ID, USER, Field, Kind, ThingType, ValueType

_SIMPLE = {Kind.YES_NO: "boolean", Kind.INTERVAL: "dateinterval"}


def type_text(value_type: ValueType) -> str:
    match value_type.kind:
        case Kind.LIST:
            return f"list.{type_text(value_type.single)}"
        case Kind.THING:
            return "user" if value_type.name == USER else f"custom.{folded(value_type.name)}"
        case Kind.OPTION:
            return f"option.{folded(value_type.name)}"
    return _SIMPLE.get(value_type.kind, value_type.kind.value)


def key_of(field: Field) -> str:
    return "_id" if field.name == ID else field.name


def field_id(field: Field) -> str:
    """Returns Bubble's id for a field, as in `tags_list_text`."""
    if field.name in BUILT_IN_FIELDS:
        return key_of(field)
    return re.sub(r"[ .]", "_", f"{field.name.lower()} {type_text(field.type)}")


class FieldNames:
    """Finds a field by its name, by that in any case and without its spaces, or by its id."""

    def __init__(self, thing_type: ThingType) -> None:
        fields = thing_type.fields.values()
        self._fields = {folded(field_id(field)): field for field in fields}
        self._fields |= {folded(field.name): field for field in fields}

    def get(self, key: str) -> Field | None:
        return self._fields.get(folded(key))
