"""From plain data to typed values, with Bubble's ways of writing them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from treadle.definition.model import Definition, Workflow
from treadle.errors import BadValue
from treadle.outside.bodies import Body
from treadle.values.convert import from_json
from treadle.values.types import Kind, Schema, Value, ValueType
from treadle.web.api.bodies import Typed, parse_json
from treadle.web.api.replies import Refusal, invalid

_MONTH_FIRST = re.compile(r"\A\s*([0-9]{1,2})/([0-9]{1,2})/([0-9]{4})\b")
_ZONE_NAME = re.compile(r"(?<=[0-9]{4}) \([^()]{1,100}\)\Z")  # as JavaScript ends a date: GMT-0500 (EST)


def read_value(data: Any, value_type: ValueType, definition: Definition) -> Value:
    """Returns plain data as a value of the type. Raises BadValue."""
    schema = definition.schema
    return from_json(_plain(data, value_type, schema), value_type, schema, definition.settings.zone)


def read_arguments(
    given: Mapping[str, Any], workflow: Workflow, definition: Definition, *, but: str | None = None
) -> dict[str, Value]:
    """Returns the arguments that have a value. As in Bubble, a name that is not a parameter is ignored."""
    arguments = {}
    for name, parameter in workflow.parameters.items():
        data = given.get(name)
        try:
            value = None if data is None else read_value(data, parameter.type, definition)
        except BadValue as error:
            raise invalid_argument(workflow, name, error) from None
        if value is not None or (data is not None and parameter.type.kind is Kind.TEXT):
            arguments[name] = value
        elif parameter.required and name != but:
            raise Refusal(400, "MISSING_DATA", f"Missing parameter for workflow {workflow.name}: parameter {name}")
    return arguments


def check_for_function(arguments: Iterable[tuple[str, Value]], workflow: Workflow, bodies: Mapping[str, Body]) -> None:
    """Refuses an argument that would only hold the run, such as a model without a required field."""
    if workflow.function and (body := bodies.get(workflow.name)) and body.signature == workflow.function.signature:
        for name, value in arguments:
            try:
                body.check(name, value)
            except BadValue as error:
                raise invalid_argument(workflow, name, error) from None


def invalid_argument(workflow: Workflow, name: str | None, error: Exception) -> Refusal:
    return invalid(f"Invalid data for workflow {workflow.name}, parameter {name}: {error}")


def _plain(data: Any, value_type: ValueType, schema: Schema) -> Any:
    kind = value_type.kind
    if type(data) is Typed:
        data = _from_form(data, kind)
    if kind is Kind.DATE and isinstance(data, str):
        return _MONTH_FIRST.sub(r"\3-\1-\2", _ZONE_NAME.sub("", data))
    if kind is Kind.LIST and isinstance(data, list) and value_type.single.kind in (Kind.DATE, Kind.SHAPE):
        return [_plain(item, value_type.single, schema) for item in data]
    if kind is Kind.SHAPE and isinstance(data, dict):
        # A field that is left out is empty, unless a Python model is to read it: that has its own default.
        types = schema.shape_fields(value_type).items()
        return {name: _plain(data.get(name), each, schema) for name, each in types if name in data or not each.exact}
    return data


def _from_form(texts: Typed, kind: Kind) -> Any:
    """Returns a form's value as plain data. A list is its name repeated, or JSON."""
    if kind is Kind.LIST and (len(texts) > 1 or not texts[0].startswith("[")):
        return [] if texts == [""] else list(texts)
    if len(texts) > 1:
        raise BadValue(f"It is given {len(texts)} times. Give it once.")
    try:
        return parse_json(texts[0]) if texts[0] and kind in (Kind.LIST, Kind.SHAPE) else texts[0]
    except Refusal as refusal:
        raise BadValue(str(refusal)) from None
