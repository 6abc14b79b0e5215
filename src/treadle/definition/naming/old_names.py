"""Puts old names back into an app that was loaded before anyone said what they had become."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from treadle.definition.model import Definition
from treadle.definition.naming.new_names import CONSTANTS, OPTIONS, SERVICES, SHAPES, TYPES, NewNames
from treadle.definition.read.nodes import AppPath
from treadle.values.types import Kind, OptionSet, Schema, ThingType, ValueType

Declared = TypeVar("Declared")


def with_old_names(app: Definition, names: NewNames) -> Definition:
    """Returns the app with all that a version is compiled against as it was. Its workflows stay as they are."""
    schema = app.schema
    sections: dict[Kind, tuple[AppPath, Mapping[str, object]]] = {
        Kind.THING: (TYPES, schema.types),
        Kind.OPTION: (OPTIONS, schema.options),
        Kind.SHAPE: (SHAPES, schema.shapes),
    }

    def old(owner: AppPath, declared: Mapping[str, object], name: str) -> str:
        return next((was for was, new in names.within(owner).items() if new == name and was not in declared), name)

    def keys(owner: AppPath, declared: Mapping[str, Declared]) -> dict[str, Declared]:
        return {old(owner, declared, name): each for name, each in declared.items()}

    def typed(type_: ValueType) -> ValueType:
        if type_.item:
            return replace(type_, item=typed(type_.item))
        return replace(type_, name=old(*sections[type_.kind], type_.name)) if type_.kind in sections else type_

    types, options, shapes = {}, {}, {}
    for name, thing_type in keys(TYPES, schema.types).items():
        fields = keys((*TYPES, name), thing_type.declared).items()
        types[name] = ThingType(name, {key: replace(each, name=key, type=typed(each.type)) for key, each in fields})
    for name, own in keys(OPTIONS, schema.options).items():
        values = {key: keys((*OPTIONS, name, "*"), each) for key, each in keys((*OPTIONS, name), own.options).items()}
        options[name] = OptionSet(name, values, keys((*OPTIONS, name, "*"), own.attributes))
    for name, shape in keys(SHAPES, schema.shapes).items():
        shapes[name] = {key: typed(each) for key, each in keys((*SHAPES, name), shape).items()}
    constants, services = keys(CONSTANTS, app.constants), keys(SERVICES, app.services)
    return replace(app, schema=Schema(types, options, shapes), constants=constants, services=services)
