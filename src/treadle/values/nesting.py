"""The limit on how deeply lists and shapes lie inside each other."""

from typing import Any

from treadle.values.lists import ListView
from treadle.values.types import Kind, Schema, ValueType

MAX_NESTING = 200  # orjson writes 255 levels, and a stored run takes some of those itself
TOO_DEEP = f"It is nested more than {MAX_NESTING} levels deep. Make it flatter, as a list of items that name a parent."

_CONTAINERS = frozenset({dict, list, tuple, ListView})


def can_nest_freely(type_: ValueType, schema: Schema) -> bool:
    """Returns whether the type leaves a value's depth open, as one with a shape that holds itself does."""
    level = {type_}
    for _ in range(MAX_NESTING // 2):  # a field may be a list, which is one more level
        shapes = (each.single for each in level if each.single.kind is Kind.SHAPE)
        if not (level := {field for shape in shapes for field in schema.shape_fields(shape).values()}):
            return False
    return True


def is_too_deep(data: Any, most: int = MAX_NESTING) -> bool:
    """Returns whether a value, or parsed JSON, has more than `most` levels of lists and objects."""
    level = [data] if type(data) in _CONTAINERS else []
    for _ in range(most):
        if not level:
            break
        parts = (part for each in level for part in (each.values() if type(each) is dict else each))
        level = list({id(part): part for part in parts if type(part) in _CONTAINERS}.values())
    return bool(level)
