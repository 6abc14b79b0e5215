"""Gives new names to the options and the fields in a value, by its type.

What to do is first worked out as a translation. That is done once for a type, however many values it has.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from treadle.definition.naming.new_names import OPTIONS, TYPES, NewNames, owner_of_fields
from treadle.store.codec import Sample, Snapshot
from treadle.values.continuation import Continuation
from treadle.values.exact import Exact
from treadle.values.lists import ListView
from treadle.values.types import Kind, Schema, Value, ValueType

# An entry for each type that a value can hold, its own first: the new names of its options, and for each of its fields
# the new name and the number of that field's entry. It is empty where nothing changes.
Translation = Sequence[tuple[Mapping[str, str], Mapping[str, tuple[str, int]]]]
CopyList = Callable[[ListView, Translation, int], Sequence[Value]]


def translation(type_: ValueType | None, schema: Schema, names: NewNames) -> Translation:
    types, entries, changes = [type_.single] if type_ else [], [], False
    places = {(each, each.origin): 0 for each in types}

    def place(inner: ValueType) -> int:
        if (key := (inner.single, inner.single.origin)) not in places:
            places[key] = len(types)
            types.append(inner.single)
        return places[key]

    for each in types:
        fields = schema.known_fields(each)
        new = names.within((*OPTIONS, each.name) if each.kind is Kind.OPTION else owner_of_fields(each))
        if each.kind is Kind.THING and each.name in schema.types:  # for a trigger's things, which carry their fields
            declared, new = schema.types[each.name].declared.items(), names.within((*TYPES, each.name))
            fields = {name: field.type for name, field in declared if field.type.single.kind is Kind.OPTION}
        if each.kind is not Kind.OPTION:
            fields = {**dict.fromkeys(new, ValueType(Kind.EMPTY)), **fields}
        changes |= bool(new)
        renamed = {name: (new.get(name, name), place(inner)) for name, inner in fields.items()}
        entries.append((dict(new) if each.kind is Kind.OPTION else {}, renamed))
    return tuple(entries) if changes else ()


def translated(value: Value, steps: Translation, entry: int = 0, copy: CopyList | None = None) -> Value:
    """Returns the value with new names. A stored list is made by `copy`, or else read into memory."""
    if not steps or not any(steps[entry]):
        return value
    options, fields = steps[entry]
    match value:
        case Snapshot():
            return Snapshot.of(value, translated(value.fields, steps, entry, copy))
        case Continuation():
            return replace(value, result=translated(value.result, steps, entry, copy))
        case str():
            return options.get(value, value)
        case dict():
            kept = {name: each for name, each in value.items() if name not in fields}
            return kept | {
                fields[name][0]: translated(each, steps, fields[name][1], copy)
                for name, each in value.items()
                if name in fields
            }
        case ListView() if copy and value.list_id > 0:
            return copy(value, steps, entry)
        case tuple() | list() | ListView():
            return tuple(translated(each, steps, entry, copy) for each in value)
        case Sample():
            return replace(value, first=translated(value.first, steps, entry, copy))
        case Exact(unset=True):
            return replace(value, value=translated(value.value, steps, entry, copy))
    return value


def name_in_json(value: Value, names: Collection[str]) -> str | None:
    """Returns one of some names that a value has in JSON text, where no translation reaches it."""
    match value:
        case str() if value.startswith(("{", "[", '"')):
            return next((name for name in names if json.dumps(name, ensure_ascii=False) in value), None)
        case Continuation():
            return name_in_json((value.result, value.next and value.next.arguments), names)
        case Exact():
            return name_in_json(value.value, names)
        case dict() | tuple() | list() | ListView() if names:
            items = value.values() if isinstance(value, dict) else value
            return next(filter(None, (name_in_json(each, names) for each in items)), None)
    return None
