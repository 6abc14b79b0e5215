"""A thing's class, checked against the app's current type: converts its fields to values and back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from treadle.definition.naming.new_names import OPTIONS, TYPES, NewNames
from treadle.engine.deploy.renamed_runs import outdated
from treadle.engine.state.reader import Reader
from treadle.errors import BadValue, suggest
from treadle.python.things import BUILT_IN, Thing
from treadle.python.types.annotations import Annotations
from treadle.python.types.converters import Converter
from treadle.values.lists import ListView
from treadle.values.types import BUILT_IN_FIELDS, FILE, SLUG, TEXT, Schema, Value, ValueType, list_of

How = Literal["set", "add", "remove"]
View = Callable[
    [str, ListView, Converter], Sequence[Any] | None
]  # takes an attribute, its list and its items' converter


def agrees(annotated: ValueType, declared: ValueType) -> bool:
    """Returns whether an annotation fits a field's type. A file is its address, which is text."""
    return annotated == declared or (annotated, declared) in ((TEXT, FILE), (list_of(TEXT), list_of(FILE)))


def _has_new_names(current: ValueType, names: NewNames) -> bool:
    """Returns whether a field holds options that have been renamed, or a type whose name was another's."""
    name, sets = current.single.name, (str(owner[1]) for owner in names.in_values() if owner[:1] == OPTIONS)
    return names.type(name) != name or name in map(names.type, sets)


class Table:
    """The fields of a thing's class. Raises BadValue where the class does not describe the type."""

    def __init__(
        self, cls: type[Thing], annotations: Annotations, schema: Schema, names: NewNames | None = None
    ) -> None:
        """It refuses what `names` have changed since the class was written."""
        self.name = name = cls.__name__
        names = names or NewNames()
        if name in names.within(TYPES):
            raise outdated(f"The type {name} has been renamed")
        if name not in schema.types:
            raise BadValue(f"The app has no type {name}. Put `@app.type` on its class, or declare it in app.yaml.")
        fields = schema.types[name].fields
        self.thing = annotations.thing(cls)
        # Under a field's own name, and under its attribute's.
        self._columns = {key: (key, annotations.unannotated(each.type, schema)) for key, each in fields.items()}
        self._columns = {attribute: self._columns[key] for attribute, key in BUILT_IN.items()} | self._columns
        self._outdated = {key for key, each in fields.items() if _has_new_names(each.type, names)}
        self._outdated |= names.within((*TYPES, name)).keys()
        has_new_json = any(own[1] in annotations.options or own[1] in annotations.shapes for own in names.in_values())
        for attribute, (key, converter) in annotations.fields(cls).items():
            if key in self._outdated or (has_new_json and (converter.item or converter).mutable):
                self._outdated |= {attribute, key}
                continue
            if key not in fields:
                raise BadValue(f"The type {name} has no field `{key}`. {suggest(key, fields)}")
            if not agrees(converter.type, fields[key].type):
                raise BadValue(f"{name}'s `{key}` holds {fields[key].type}, and its annotation is `{converter.label}`.")
            if fields[key].unique and not converter.equals_as_stored:
                raise BadValue(
                    f"{name}'s `{key}` cannot be unique, since equal values of `{converter.label}` can be stored as "
                    "different texts. Leave out `unique` and write it with `create_or_change`, or make it a `str`."
                )
            self._columns[attribute] = key, converter
        self._dumps = {
            attribute: (key, converter.dump)
            for attribute, (key, converter) in self._columns.items()
            if (key not in BUILT_IN_FIELDS or key == SLUG) and attribute not in self._outdated
        }

    def column(self, name: str) -> tuple[str, Converter]:
        if name in self._outdated:
            raise outdated(f"{self.name}'s `{name}`, or a name that it can hold, has been renamed")
        if name not in self._columns:
            raise BadValue(f"{self.name} has no field `{name}`. {suggest(name, self._columns)}")
        return self._columns[name]

    def dump(self, fields: Mapping[str, Any], how: How = "set") -> dict[str, Value]:
        """Returns the values to write, under the fields' own names."""
        if how != "set" and (plain := [key for key, converter in map(self.column, fields) if not converter.type.item]):
            raise BadValue(f"`{how}` is for list fields, and {self.name}'s `{plain[0]}` is not one. Use `change`.")
        values, dumps = {}, self._dumps
        for name, value in fields.items():
            if name not in dumps:
                self.column(name)
                raise BadValue(f"Treadle sets a thing's `{name}` itself. Leave it out.")
            key, dump = dumps[name]
            try:
                values[key] = dump(value)
            except BadValue as error:
                raise BadValue(f"{self.name}'s `{name}`: {error}") from None
        return values

    def read(self, reader: Reader, id: str, name: str, view: View | None = None) -> Any:
        """Returns a thing's field as Python's value. `view` may give something to stand for a long `list[T]`."""
        key, converter = self.column(name)
        try:
            value = reader.field(self.name, id, key)
            if view and type(value) is ListView and converter.item and converter.label.startswith("list["):
                return view(name, value, converter.item) or converter.load(value)
            return converter.load(value)
        except BadValue as error:
            thing = f"{self.name}({str(id)!r})"
            if not reader.exists(self.name, id):
                raise BadValue(f"{thing} was deleted, so it has no `{name}`. Test it with `if thing:` first.") from None
            raise BadValue(f"The `{name}` of {thing}: {error}") from None

    def single(self, name: str, purpose: str) -> str:
        """Returns a field's own name, and refuses a list field."""
        key, converter = self.column(name)
        if converter.item:
            raise BadValue(f"{self.name}'s `{name}` is a list, which `{purpose}` cannot go by.")
        return key
