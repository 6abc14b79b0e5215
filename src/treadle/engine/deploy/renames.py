"""Notices that a new app may have renamed a type or a field, whose data it would then read as empty."""

import shlex
from collections.abc import Collection, Iterator
from itertools import product

from treadle.definition.model import Definition
from treadle.store import Transaction
from treadle.store.data.layout import Column
from treadle.store.deploys import Deploys, Rename
from treadle.values.types import ID, Kind, Schema, ThingType, ValueType

MOST_SHOWN = 5


def noted_renames(tx: Transaction, definition: Definition) -> list[Rename]:
    """Returns the renames that a person has given ahead of a load, and that are in this app."""
    types = definition.schema.types

    def is_in_app(rename: Rename) -> bool:
        names = types if rename.field is None else types[rename.type].declared if rename.type in types else {}
        return rename.new in names and (rename.field or rename.type) not in names

    return [rename for rename in Deploys(tx).renames() if is_in_app(rename)]


def renaming_unclear(tx: Transaction, definition: Definition, settled: Collection[Rename]) -> str | None:
    """Returns why the app cannot load by itself, if it drops something that holds data and adds something like it.

    `settled` are the renames that a person has given, with "" as the new name of what is being dropped. Those of types
    must have been made.
    """
    if Deploys(tx).find(definition.digest) and tx.catalog.fits(definition.schema):
        return None  # it was current before, and none of its data has been moved since
    found: dict[tuple[str, str | None], list[str]] = {}
    for rename in _possible(tx, definition.schema, settled):
        found.setdefault((rename.type, rename.field), []).append(rename.new)
    if not found:
        return None
    lines = [_choices(name, field, new) for (name, field), new in list(found.items())[:MOST_SHOWN]]
    if len(found) > MOST_SHOWN:
        lines.append(f"There are {len(found) - MOST_SHOWN} more like these.")
    ending = "If nothing else was renamed, run `treadle deploy`: what is new starts empty, and the old data is kept."
    return "\n".join([*lines, ending])


def _choices(type_name: str, field: str | None, new: list[str]) -> str:
    what = f"The type {type_name}" if field is None else f"{type_name}'s `{field}`"
    words = [type_name, *(() if field is None else ("--field", field)), "--to", new[0] if len(new) == 1 else "NEW"]
    added = " and ".join(f"`{name}`" for name in new)
    return (
        f"{what} holds data and has left the app, while {added} would start empty. "
        f"If it was renamed, run `treadle rename {shlex.join(words)}`."
    )


def _possible(tx: Transaction, schema: Schema, settled: Collection[Rename]) -> Iterator[Rename]:
    catalog, new_names = tx.catalog, {each.type: each.new for each in settled if each.field is None}
    before = {new_names.get(name, name): each for name, each in catalog.schema.types.items()}
    fields = [each for each in settled if each.field is not None]
    taken = {(each.type, name) for each in fields for name in (each.field, each.new)}

    def filled(type_name: str, field: str) -> Column | None:
        column = catalog.columns(type_name).get(field)
        return column if column and catalog.has_data(column) else None

    gone = [name for name in before if name not in schema.types and filled(name, ID)]
    added = [name for name in schema.types if name not in before and not filled(name, ID)]
    for old, new in product(gone, added):
        if _are_alike(before[old], schema.types[new]):
            yield Rename(old, None, new)
    for name in (name for name in schema.types if name in before):
        was, now = before[name].declared, schema.types[name].declared
        columns = [filled(name, field) for field in was if field not in now and (name, field) not in taken]
        added = [field for field in now if field not in was and (name, field) not in taken and not filled(name, field)]
        for column, new in product(filter(None, columns), added):
            if _could_hold(now[new].type, column, schema):
                yield Rename(name, column.field, new)


def _are_alike(old: ThingType, new: ThingType) -> bool:
    """Returns whether two types share a field's name, or have fields of the same kinds."""
    kinds = [sorted(field.type.kind.value for field in each.declared.values()) for each in (old, new)]
    return kinds[0] == kinds[1] or not old.declared.keys().isdisjoint(new.declared)


def _could_hold(type_: ValueType, column: Column, schema: Schema) -> bool:
    if column.kind is Kind.OPTION and column.target not in schema.options:  # its option set may be renamed with it
        return (type_.kind, type_.single.kind) == (column.type.kind, Kind.OPTION)
    return type_ == column.type
