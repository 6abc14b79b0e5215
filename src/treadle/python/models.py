"""Converters that pydantic does the work of. It is slow to import, so this module is loaded only where needed."""

import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter, ValidationError

from treadle.errors import BadValue
from treadle.python.converters import BOOL, Converter, empty, mismatch
from treadle.values.convert import checked_text
from treadle.values.types import TEXT, Kind, Value, ValueType

# Each field of a model: its attribute, its key in the shape, and its converter.
Fields = list[tuple[str, str, Converter]]


def is_shape(annotation: Any) -> bool:
    """Whether it is a model with a fixed set of fields."""
    if not isinstance(annotation, type) or not issubclass(annotation, BaseModel) or issubclass(annotation, RootModel):
        return False
    return annotation.model_config.get("extra") != "allow"


def fields_of(model: type[BaseModel]) -> Mapping[str, tuple[str, Any]]:
    """Each attribute's key, which is what JSON from outside calls it, and its annotation."""
    model.model_rebuild()
    return {name: (field.alias or name, field.annotation) for name, field in model.model_fields.items()}


def shaped(model: type[BaseModel], fields: Fields) -> Converter:
    """`fields` may be filled in later, since a model can hold itself."""
    name = model.__name__
    with_default = {attribute for attribute, field in model.model_fields.items() if not field.is_required()}

    def dump(instance: Any) -> Value:
        if type(instance) is not model:  # a subclass would lose its own fields
            raise mismatch(instance, name)
        values, given = {}, {}
        for attribute, key, converter in fields:
            value = getattr(instance, attribute)
            if value is None and attribute not in instance.model_fields_set:
                continue  # so that `exclude_unset` still leaves it out
            try:
                values[key], given[attribute] = converter.dump(value), value
            except BadValue as error:
                raise BadValue(f"Field `{attribute}`: {error}") from None
        _check_stable(model, given)
        return values

    def load(values: Value) -> Any:
        if values is None:
            raise empty(name)
        given = {}
        for attribute, key, converter in fields:
            unsaid = key not in values or (values[key] is None and converter is BOOL)
            if unsaid and attribute in with_default:
                continue
            try:
                given[attribute] = converter.load(values.get(key))
            except BadValue as error:
                if values.get(key) is not None:  # else the model has a default, or says what is missing
                    raise BadValue(f"Field `{attribute}`: {error}") from None
        try:
            return model.model_validate(given, by_alias=False, by_name=True)
        except ValidationError as error:
            raise _invalid(name, error) from None

    return Converter(ValueType(Kind.SHAPE, name), name, dump, load)


def _check_stable(model: type[BaseModel], given: Mapping[str, Any]) -> None:
    """A model is validated again when it is read, and a validator that converts would then convert twice."""
    fix = f"A {model.__name__} is validated again when it is read, so its validators must accept their own results."
    try:
        again = model.model_validate(dict(given), by_alias=False, by_name=True)
    except ValidationError as error:
        raise BadValue(f"{_invalid(model.__name__, error)} {fix}") from None
    except (TypeError, AttributeError) as error:
        raise BadValue(f"A validator raised {error!r}. {fix}") from None
    for attribute, value in given.items():
        if (back := getattr(again, attribute)) != value:
            raise BadValue(f"Field `{attribute}`: {reprlib.repr(value)} would come back as {reprlib.repr(back)}. {fix}")


def as_text(annotation: Any) -> Converter:
    """For what Treadle has no type of its own for: plain text where JSON would hold a string, and else JSON."""
    label = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    try:
        adapter = TypeAdapter(annotation)
        is_string = adapter.json_schema(mode="serialization").get("type") == "string"
    except PydanticUserError:
        raise BadValue(
            f"A `{label}` cannot be stored. Use scalars, dates, things, lists, enums or pydantic models, or pass an id."
        ) from None

    def load(text: Value) -> Any:
        if text is None:
            raise empty(label)
        try:
            return adapter.validate_strings(text) if is_string else adapter.validate_json(text)
        except ValidationError as error:
            raise _invalid(label, error) from None

    def dump(value: Any) -> Value:
        try:
            if is_string:
                text = adapter.dump_python(value, mode="json", by_alias=True, warnings="error")
            else:
                text = adapter.dump_json(value, by_alias=True, warnings="error").decode()
        except (ValueError, TypeError):
            raise mismatch(value, label) from None
        if not isinstance(text, str):
            raise mismatch(value, label)
        if load(text) != value:
            raise BadValue(
                f"{reprlib.repr(value)} would come back from JSON as {reprlib.repr(load(text))}. "
                f"Annotate it more exactly than `{label}`, as with a pydantic model."
            )
        return checked_text(text)

    return Converter(TEXT, label, dump, load)


def _invalid(label: str, error: ValidationError) -> BadValue:
    first = error.errors()[0]
    where = f" in `{'.'.join(map(str, first['loc']))}`" if first["loc"] else ""
    return BadValue(f"It is not a valid {label}{where}: {first['msg']}.")
