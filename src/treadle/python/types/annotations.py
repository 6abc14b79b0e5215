"""Finds the converter for an annotation, or for one of the app file's types where there is no annotation."""

from __future__ import annotations

import collections.abc
import enum
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, Literal, get_args, get_origin

from treadle.errors import BadValue, suggest
from treadle.python.things import Thing, ThingSource, User, declared_fields
from treadle.python.types import converters
from treadle.python.types.converters import (
    Converter,
    Finish,
    Items,
    bounded,
    empty,
    listed,
    load_items,
    mismatch,
    optional,
    plain,
)
from treadle.values.types import USER, Kind, Schema, Value, ValueType, thing

Place = Literal["parameter", "field", "model"]

_VIEWS = (collections.abc.Sequence, collections.abc.Iterable, collections.abc.Collection)
_UNANNOTATED = {
    Kind.TEXT: converters.STR,
    Kind.FILE: converters.STR,
    Kind.NUMBER: converters.ANY_NUMBER,
    Kind.DATE: converters.DATETIME,
    Kind.INTERVAL: converters.TIMEDELTA,
    Kind.YES_NO: converters.BOOL,
}


def alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (typing.Union, types.UnionType) else (annotation,)


def union(parts: collections.abc.Iterable[Any]) -> Any:
    return reduce(or_, parts)


def has_own_order(cls: type) -> bool:
    """Returns whether the class defines `<` in Python. An enum that does not is ordered by its members' values."""
    return inspect.isfunction(inspect.getattr_static(cls, "__lt__"))


class Annotations:
    """Makes one app's converters, and notes the classes that it meets, since the app must declare them too."""

    def __init__(self, source: ThingSource, of_framework: Callable[[type], Converter | None] | None = None) -> None:
        self._source, self._of_framework = source, of_framework
        self.things: dict[str, type[Thing]] = {}
        self.options: dict[str, list[str]] = {}
        self.shapes: dict[str, list[tuple[str, str, Converter]]] = {}
        self._named: dict[str, tuple[type, Converter]] = {}

    def hints(self, annotated: Any) -> dict[str, Any]:
        try:
            return typing.get_type_hints(annotated, localns=self.things)
        except (NameError, TypeError, AttributeError, SyntaxError) as error:
            raise BadValue(
                f"An annotation of `{annotated.__name__}` cannot be read: {error}. Treadle needs it when the app "
                "runs, so import it at the top of the module, and not under TYPE_CHECKING."
            ) from None

    def fields(self, cls: type[Thing]) -> dict[str, tuple[str, Converter]]:
        """Returns each attribute's field name and converter."""
        hints, fields = self.hints(cls), {}
        for attribute, options in declared_fields(cls).items():
            try:
                if attribute == "id":
                    raise BadValue("Every thing has an `id` of Treadle's. Give this field another name.")
                fields[attribute] = options.name or attribute, self.converter(hints[attribute], "field")
            except BadValue as error:
                raise BadValue(f"Field `{attribute}` of {cls.__name__}: {error}") from None
        return fields

    def converter(self, annotation: Any, place: Place = "parameter") -> Converter:
        """Returns an annotation's converter. Raises BadValue for one that cannot be stored."""
        while isinstance(annotation, typing.NewType) or get_origin(annotation) is typing.Annotated:
            annotation = getattr(annotation, "__supertype__", None) or get_args(annotation)[0]
        if isinstance(annotation, type):
            if annotation in converters.SCALARS:
                return (converters.SCALARS if place == "field" else converters.EXACT_SCALARS)[annotation]
            if issubclass(annotation, Thing):
                self.things.setdefault(annotation.__name__, annotation)
                return self.thing(annotation)
            if issubclass(annotation, enum.Enum) and not issubclass(annotation, enum.Flag):
                return self._known(annotation) or self._option(annotation)
            if self._of_framework and (converter := self._of_framework(annotation)):
                if place == "field":
                    raise _only_as_argument(converter)
                return converter
        parts, origin, arguments = alternatives(annotation), get_origin(annotation), get_args(annotation)
        if type(None) in parts and len(parts) > 1:
            return self._optional(union(part for part in parts if part is not type(None)), place)
        if arguments and (origin is list or origin in _VIEWS or (origin is tuple and arguments[1:] == (...,))):
            return self._list(origin, arguments[0], place)

        from treadle.python.types import models

        if place != "field" and models.is_shape(annotation):
            shape = self._known(annotation) or self._shape(annotation)
            return bounded(shape) if place == "parameter" else shape
        return self._as_text(annotation, place)

    def unannotated(self, type_: ValueType, schema: Schema) -> Converter:
        """Returns the converter for an app file's type: an option is its name, a shape a dict, and empty is None."""
        if type_.item:
            return listed(replace(self.unannotated(type_.item, schema), takes_all=True), "list", load_items)
        if type_.kind is Kind.THING:
            known = self.things.get(type_.name) or (User if type_.name == USER else type(type_.name, (Thing,), {}))
            return optional(self.thing(known))
        if type_.kind is Kind.OPTION:
            return optional(_option_names(type_, schema))
        if type_.kind is Kind.SHAPE:
            return optional(self._dict(type_, schema))
        return optional(_UNANNOTATED.get(type_.kind) or Converter(type_, str(type_), dict, dict))

    def thing(self, cls: type[Thing]) -> Converter:
        name, source = cls.__name__, self._source

        def dump(value: Any) -> Value:
            if not isinstance(value, Thing) or type(value).__name__ != name:
                raise mismatch(value, f"a {name}")
            return converters.STR.dump(value.id)

        def load(value: Value) -> Thing:
            if value is None:
                raise empty(name)
            return cls(value, source)

        return Converter(thing(name), name, dump, load)

    def _optional(self, inner: Any, place: Place) -> Converter:
        converter = self.converter(inner, place)
        if converter.item is None or place == "parameter":
            return optional(converter)
        if place == "field":
            raise BadValue("In a thing's field, an empty list and no list are the same. Leave out the `| None`.")
        return optional(self._as_text(inner, place))

    def _list(self, origin: Any, inner: Any, place: Place) -> Converter:
        item = self.converter(inner, "model" if place == "parameter" else place)
        if item.item and item.rows:
            raise _only_as_argument(item.item)
        if item.item:  # Treadle's lists hold no lists
            item = self._as_text(inner, place)
        elif place == "parameter":
            item = bounded(item)
        of_sequence = _copied(_ListOrTuple) if place == "model" or item.rows else Items
        finish = _copied(tuple) if origin is tuple else load_items if origin is list else of_sequence
        return listed(item, origin.__name__, finish)

    def _as_text(self, annotation: Any, place: Place) -> Converter:
        from treadle.python.types import models

        return plain(models.as_text(annotation)) if place == "field" else models.as_text(annotation)

    def _known(self, cls: type) -> Converter | None:
        first, converter = self._named.get(cls.__name__, (cls, None))
        if first is not cls:
            raise BadValue(f"Both {first.__module__} and {cls.__module__} have a `{cls.__name__}`. Rename one of them.")
        return converter

    def _option(self, cls: type[enum.Enum]) -> Converter:
        name, by_value = cls.__name__, all(isinstance(member.value, str) and member.value for member in cls)
        names = {member: member.value if by_value else member.name for member in cls}
        members = {option: member for member, option in names.items()}

        def dump(member: Any) -> Value:
            if not isinstance(member, cls):
                raise mismatch(member, f"a {name}")
            return names[member]

        def load(option: Value) -> enum.Enum:
            if option is None:
                raise empty(name)
            if option not in members:
                raise BadValue(f"`{option}` is not an option of {name}. {suggest(option, members)}")
            return members[option]

        self.options[name] = list(members)
        sorts = by_value and not has_own_order(cls)
        self._named[name] = cls, Converter(ValueType(Kind.OPTION, name), name, dump, load, sorts_as_stored=sorts)
        return self._named[name][1]

    def _shape(self, model: Any) -> Converter:
        from treadle.python.types import models

        name = model.__name__
        fields = self.shapes[name] = []
        self._named[name] = model, models.shaped(model, fields)
        for attribute, (key, annotation) in models.fields_of(model).items():
            try:
                if (converter := self.converter(annotation, "model")).rows:
                    raise _only_as_argument(converter.item or converter)
                fields.append((attribute, key, converter))
            except BadValue as error:
                raise BadValue(f"Field `{attribute}` of {name}: {error}") from None
        return self._named[name][1]

    def _dict(self, type_: ValueType, schema: Schema) -> Converter:
        fields = schema.shape_fields(type_)

        def dump(given: Any) -> Value:
            if not isinstance(given, Mapping):
                raise mismatch(given, f"a dict with the fields of {type_}")
            if unknown := [key for key in given if key not in fields]:
                raise BadValue(f"`{unknown[0]}` is not a field of {type_}. {suggest(str(unknown[0]), fields)}")
            return {key: self.unannotated(fields[key], schema).dump(value) for key, value in given.items()}

        def load(values: Value) -> dict[str, Any]:
            return {key: self.unannotated(each, schema).load(values.get(key)) for key, each in fields.items()}

        return Converter(type_, str(type_), dump, load)


def _only_as_argument(row: Converter) -> BadValue:
    return BadValue(f"A {row.label} can be an argument or a result, alone or in a list. Here, store its key.")


def _option_names(type_: ValueType, schema: Schema) -> Converter:
    options = schema.options[type_.name].options

    def dump(given: Any) -> Value:
        if isinstance(given, enum.Enum):
            given = given.value if given.value in options else given.name
        if not isinstance(given, str) or given not in options:
            raise BadValue(f"`{given}` is not an option of {type_}. {suggest(str(given), options)}")
        return given

    return Converter(type_, str(type_), dump, str)


def _copied(cls: Callable[[list[Any]], Any]) -> Finish:
    return lambda values, item: cls(load_items(values, item))


class _ListOrTuple(list[Any]):
    """A model's `Sequence` field, which may have been given as either, and equals both."""

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other
