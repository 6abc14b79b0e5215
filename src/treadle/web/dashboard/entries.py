"""Values in and out of a form's fields. Dates are in the app's zone, and things go by name."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from treadle.values.convert import from_text, to_json, to_text
from treadle.values.exact import Exact
from treadle.values.local_dates import WORDS_FOR_DATES, read_date, typed_date
from treadle.values.types import Kind, Schema, Value, ValueType
from treadle.web.dashboard.context import RequestContext
from treadle.web.dashboard.pickers import Picker

_HINTS = {Kind.DATE: "2027-01-31 09:00", Kind.INTERVAL: "1h30m", Kind.LIST: '["a", "b"]'}


@dataclass(frozen=True, slots=True)
class Entry:
    """One field of a form, which is sent as `field`."""

    context: RequestContext
    name: str
    type: ValueType
    field: str
    text: str
    picker: Picker | None

    @classmethod
    def showing(cls, context: RequestContext, name: str, value_type: ValueType, value: Value) -> "Entry":
        picker = Picker.showing(context, value_type, value) if value_type.single.kind is Kind.THING else None
        text = picker.text if picker else as_typed(value, context.zone)
        return cls(context, name, value_type, f"value:{name}", text, picker)

    @classmethod
    def sent(cls, context: RequestContext, name: str, value_type: ValueType, field: str = "") -> "Entry":
        field = field or f"value:{name}"
        picker = Picker.sent(context, value_type, field) if value_type.single.kind is Kind.THING else None
        return cls(context, name, value_type, field, picker.text if picker else context.field(field), picker)

    @property
    def hint(self) -> str:
        if self.picker:
            return "a name or id on each line" if self.type.item else "name or id"
        return _HINTS.get(self.type.kind, "")

    @property
    def choices(self) -> Sequence[str]:
        return choices(self.type, self.context.definition.schema)

    def read(self) -> Value:
        context = self.context
        if self.picker:
            return self.picker.read()
        if self.type.kind is Kind.DATE and self.text.strip().lower() in WORDS_FOR_DATES:
            return read_date(self.text, context.zone, context.now)
        value = from_text(self.text, self.type, context.definition.schema, context.zone)
        context.app.data.require_things(value, self.type)
        return value


def choices(value_type: ValueType, schema: Schema) -> list[str]:
    """Returns every value of a type that has few."""
    if value_type.kind is Kind.OPTION:
        return list(schema.options[value_type.name].options)
    return ["yes", "no"] if value_type.kind is Kind.YES_NO else []


def as_typed(value: Value, zone: tzinfo) -> str:
    """Returns text that `from_text` reads back as the same value."""
    if isinstance(value, Exact):
        return as_typed(value.value, zone)
    if isinstance(value, datetime):
        return typed_date(value, zone)
    if isinstance(value, float | tuple | dict):
        return "" if value == () else json.dumps(_local_json(value, zone), ensure_ascii=False)
    return to_text(value, zone)


def _local_json(value: Value, zone: tzinfo) -> Any:
    if isinstance(value, tuple):
        return [_local_json(item, zone) for item in value]
    if isinstance(value, dict):
        return {name: _local_json(item, zone) for name, item in value.items()}
    return typed_date(value, zone) if isinstance(value, datetime) else to_json(value)
