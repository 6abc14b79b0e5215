"""Gives new names to the options and the fields in a signal's data.

The data has no type until a wait reads it. So a rename only notes its names beside the data, and the wait applies them.
"""

import json
from collections.abc import Mapping
from typing import Any

from treadle.definition.naming.new_names import NewNames
from treadle.values.types import Kind, Schema, ValueType

# For each option set and shape, by its current name: what the names in it have become since the data was sent.
Renames = Mapping[str, Mapping[str, str]]


def with_renames(noted: str | None, names: NewNames) -> str | None:
    """Returns the stored form of some Renames, followed by these."""
    earlier, found = json.loads(noted or "{}"), {}
    later = {str(owner[1]): new for owner, new in names.in_values().items()}
    for name in (*earlier, *later):
        then = later.get(name, {})
        both = {**then, **{old: then.get(new, new) for old, new in earlier.get(name, {}).items()}}
        found[names.type(name)] = {old: new for old, new in both.items() if old != new}
    return json.dumps(found, ensure_ascii=False) if found else None


def renamed_data(data: Any, type_: ValueType, schema: Schema, renames: Renames) -> Any:
    """Returns parsed JSON with new names. It is as it was sent, so its options may be in any letter case."""
    single = type_.single
    own = renames.get(single.name, {})
    if isinstance(data, list):
        return [renamed_data(each, single, schema, renames) for each in data]
    if isinstance(data, str) and single.kind is Kind.OPTION:
        alike = (new for old, new in own.items() if old.casefold() == data.strip().casefold())
        return own.get(data) or next(alike, data)
    if isinstance(data, dict) and single.kind is Kind.SHAPE:
        types = schema.shape_fields(single)
        return {
            name: renamed_data(each, types[name], schema, renames) if name in types else each
            for name, each in renamed_fields(data, own).items()
        }
    return data


def renamed_fields(data: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    kept = {name: each for name, each in data.items() if name not in names}
    return kept | {names[name]: each for name, each in data.items() if name in names}
