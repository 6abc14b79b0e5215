"""The types of values, and an app's declarations of things, options and shapes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any, TypeAlias

# Types are checked when an app is compiled, so running code does not narrow values again.
Value: TypeAlias = Any


class Kind(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    INTERVAL = "interval"
    YES_NO = "yes/no"
    FILE = "file"
    THING = "thing"
    OPTION = "option"
    SHAPE = "shape"
    MAP = "map"  # text under any name, in any letter case: a reply's headers. Keys are held in lower case
    LIST = "list"
    EMPTY = "empty"  # of the literal `empty` and of the items of `[]`: fits any type


@dataclass(frozen=True, slots=True)
class ValueType:
    kind: Kind
    name: str = ""  # of a type, an option set or a declared shape
    item: ValueType | None = None  # of a list
    fields: tuple[tuple[str, ValueType], ...] = ()  # of a shape without a name, such as what `use` returns
    exact: bool = field(default=False, compare=False)  # Python reads it, so its values may hold an Exact
    origin: tuple[str | int, ...] = field(default=(), compare=False)  # the keys that lead to `fields` in the app

    def __str__(self) -> str:
        """Returns the type as the app file spells it."""
        if self.item is not None:
            return f"list of {self.item}"
        if self.kind is Kind.SHAPE and not self.name:
            return "{" + ", ".join(f"{name}: {type_}" for name, type_ in self.fields) + "}"
        return self.name or self.kind.value

    @property
    def single(self) -> ValueType:
        """Returns a list's item type; any other type itself."""
        return self.item or self

    @property
    def declared_at(self) -> tuple[str | int, ...]:
        """Returns the keys that lead to a shape's fields in the app, or none if it is Treadle's own."""
        return ("shapes", self.name) if self.kind is Kind.SHAPE and self.name else self.origin

    @property
    def empty(self) -> Value:
        return () if self.kind is Kind.LIST else None


TEXT = ValueType(Kind.TEXT)
NUMBER = ValueType(Kind.NUMBER)
DATE = ValueType(Kind.DATE)
INTERVAL = ValueType(Kind.INTERVAL)
YES_NO = ValueType(Kind.YES_NO)
FILE = ValueType(Kind.FILE)
MAP = ValueType(Kind.MAP)
EMPTY = ValueType(Kind.EMPTY)


def list_of(item: ValueType) -> ValueType:
    return ValueType(Kind.LIST, item=item)


@lru_cache(maxsize=1024)
def as_exact(type_: ValueType, exact: bool = True) -> ValueType:
    return replace(type_, item=type_.item and as_exact(type_.item, exact), exact=exact)


def thing(name: str) -> ValueType:
    return ValueType(Kind.THING, name)


def record(fields: Mapping[str, ValueType], origin: tuple[str | int, ...] = ()) -> ValueType:
    return ValueType(Kind.SHAPE, fields=tuple(fields.items()), origin=origin)


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: ValueType
    default: Value = None
    index: bool = False
    unique: bool = False


USER = "User"
ID, CREATED, MODIFIED, CREATOR, SLUG = "unique id", "Created Date", "Modified Date", "Created By", "Slug"
BUILT_IN_FIELDS = {
    ID: Field(ID, TEXT, unique=True),
    CREATED: Field(CREATED, DATE, index=True),
    MODIFIED: Field(MODIFIED, DATE),
    CREATOR: Field(CREATOR, thing(USER)),
    SLUG: Field(SLUG, TEXT, unique=True),
}


@dataclass(frozen=True, slots=True)
class ThingType:
    name: str
    declared: Mapping[str, Field]  # for `User`, with `email`

    @property
    def fields(self) -> dict[str, Field]:
        return {**self.declared, **BUILT_IN_FIELDS}


@dataclass(frozen=True, slots=True)
class OptionSet:
    name: str
    options: Mapping[str, Mapping[str, Value]]  # each option's attributes, in the order written
    attributes: Mapping[str, ValueType] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Schema:
    types: Mapping[str, ThingType] = field(default_factory=dict)
    options: Mapping[str, OptionSet] = field(default_factory=dict)
    shapes: Mapping[str, Mapping[str, ValueType]] = field(default_factory=dict)

    def shape_fields(self, shape: ValueType) -> Mapping[str, ValueType]:
        fields = self.shapes[shape.name] if shape.name else dict(shape.fields)
        return {name: as_exact(type_) for name, type_ in fields.items()} if shape.exact else fields

    def known_fields(self, shape: ValueType | None) -> Mapping[str, ValueType]:
        """As `shape_fields`, but with none for what is no shape, or has left the app."""
        if shape and shape.kind is Kind.SHAPE and shape.name in ("", *self.shapes):
            return self.shape_fields(shape)
        return {}
