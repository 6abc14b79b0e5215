"""Checks that a value which was stored earlier still fits its type, whose shapes and options may have changed."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from treadle.errors import BadValue
from treadle.values.exact import Exact
from treadle.values.lists import ListView
from treadle.values.types import Kind, Schema, Value, ValueType, record

_MOST_REMEMBERED = 1000  # stored lists

_ANY_JSON = record({})  # what `:parsed as JSON` returns
_TEXTS = (Kind.TEXT, Kind.FILE, Kind.THING, Kind.OPTION)
_LISTS = (Kind.LIST,)
# The kinds that a value of each class can be of. The first names it.
_KINDS: dict[type, tuple[Kind, ...]] = {
    float: (Kind.NUMBER,),
    int: (Kind.NUMBER,),
    bool: (Kind.YES_NO,),
    datetime: (Kind.DATE,),
    timedelta: (Kind.INTERVAL,),
    dict: (Kind.SHAPE, Kind.MAP),
    tuple: _LISTS,
    ListView: _LISTS,
    type(None): _LISTS,  # inside an Exact
}


def can_change(type_: ValueType) -> bool:
    """Returns whether a value of a type with this name can stop fitting it."""
    return type_.single.kind in (Kind.SHAPE, Kind.OPTION)


def renamed(stored: Collection[str], current: Collection[str], shape: str) -> str | None:
    """Returns the problem where one field is gone while another is missing, as after a renaming."""
    gone = next((name for name in stored if name not in current), None)
    missing = [f"`{name}`" for name in current if name not in stored] if gone is not None else []
    if not missing:
        return None
    return f"It was given `{gone}`, which is gone from {shape}, and not {' or '.join(missing)}. Put that field back."


class ValueChecker:
    """Checks values against one schema. It reads each part of a stored list once, so a loop over it stays linear."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._checked: dict[tuple[int, ValueType], tuple[int, int]] = {}

    def check(self, value: Value, type_: ValueType) -> None:
        """Raises BadValue, naming the field and the fix."""
        if type(value) is Exact and value.unset:
            value = value.value
        if value is None or type_ == _ANY_JSON:
            return
        kinds = _KINDS.get(type(value.value if type(value) is Exact else value), _TEXTS)
        if type_.kind not in kinds:
            raise BadValue(f"It was given as {kinds[0].value}, and is now {type_}. Change it back.")
        if type(value) is Exact:
            return
        if type_.kind is Kind.OPTION and value not in self._schema.options[type_.name].options:
            raise BadValue(f"`{value}` is no longer an option of {type_}. Put it back.")
        if type_.kind is Kind.SHAPE:
            self._check_fields(value, type_)
        elif type_.item:
            self._check_items(value, type_.item)

    def _check_fields(self, fields: dict[str, Value], shape: ValueType) -> None:
        types = self._schema.shape_fields(shape)
        if problem := renamed(fields, types, str(shape)):
            raise BadValue(problem)
        for name, field in fields.items():
            try:
                if name in types:
                    self.check(field, types[name])
            except BadValue as error:
                raise BadValue(f"Field `{name}`: {error}") from None

    def _check_items(self, items: Sequence[Value], item: ValueType) -> None:
        if type(items) is ListView:
            start, stop = self._checked.get((items.list_id, item), (0, 0))
            if start <= items.start and items.stop <= stop:
                return
        for number, each in enumerate(items, 1):
            try:
                self.check(each, item)
            except BadValue as error:
                raise BadValue(f"Item {number}: {error}") from None
            if each is not None and not can_change(item):
                return  # its items are all of one kind
        if type(items) is ListView:
            if len(self._checked) >= _MOST_REMEMBERED:
                self._checked.clear()
            self._checked[items.list_id, item] = items.start, items.stop
