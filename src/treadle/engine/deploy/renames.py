"""The renames that a person gives by name, and those of types and fields that a new app may have made unsaid."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from itertools import product

from treadle.definition.model import Definition
from treadle.definition.naming.new_names import OPTIONS, SHAPES, TYPES, WORKFLOWS, NewNames, declarations
from treadle.definition.read.nodes import AppPath
from treadle.engine.deploy.following import KEEP_TEXT, DataChange
from treadle.errors import TreadleError, suggest
from treadle.store import Transaction
from treadle.store.data.layout import Column
from treadle.store.deploys import Deploys, Rename
from treadle.values.types import ID, Kind, Schema, ThingType, ValueType

MOST_SHOWN = 5
RESULT_DEPTH = 5  # of the path around a result's own fields. The command reaches none that are deeper


def noted_renames(tx: Transaction, definition: Definition) -> list[Rename]:
    """Returns the renames that a person has given ahead of a load, and that are in this app."""
    if not (noted := Deploys(tx).renames()):
        return []
    declared = declarations(definition)

    def is_in_app(rename: Rename) -> bool:
        names = declared.get(owner_of(tx, definition, rename), ())
        return rename.new in names and (rename.field or rename.type) not in names

    return [*filter(is_in_app, noted)]


def owner_of(tx: Transaction, definition: Definition, rename: Rename) -> AppPath:
    """Returns the path around what a rename is of. A stored type comes first, and then whatever has the new name."""
    name, declared = rename.type, declarations(definition)
    owners: list[AppPath]
    if rename.field is None:
        owners = [owner for owner in declared if len(owner) == 1]
    else:
        owners = [(*TYPES, name), (*OPTIONS, name), (*OPTIONS, name, "*"), (*SHAPES, name)]
        owners += [(*WORKFLOWS, name, "parameters"), (*WORKFLOWS, name, "steps", "*", "return")]
    found = [owner for owner in owners if rename.new in declared.get(owner, ())]
    if rename.field is not None:
        return [*found, *filter(declared.__contains__, owners), owners[0]][0]
    if tx.versions.has_workflow(name) and (WORKFLOWS in found or name not in tx.catalog.types()) and TYPES not in found:
        return WORKFLOWS
    return TYPES if name in tx.catalog.types() or not found else found[0]


def owners_of(tx: Transaction, definition: Definition, renames: Collection[Rename]) -> dict[Rename, AppPath]:
    """Returns each rename's owner. Those of parts come last, since they have the new name of what they are in."""
    return {each: owner_of(tx, definition, each) for each in sorted(renames, key=lambda each: each.field is not None)}


def as_changes(owners: Mapping[Rename, AppPath]) -> list[DataChange]:
    changes = (DataChange.renaming((*owner, each.field or each.type), each.new) for each, owner in owners.items())
    return [*filter(None, changes), *{KEEP_TEXT for each in owners if each.keeps_text}]


def require_renamed(tx: Transaction, before: Definition, after: Definition, owner: AppPath, rename: Rename) -> None:
    """Raises unless the app has the new name in place of the old one."""
    old, now = rename.field or rename.type, declarations(after).get(owner, ())
    where = f" in `{rename.type}`" if rename.field else ""
    if old in now:
        raise TreadleError(f"The app still has `{old}`{where}. Change the app file first.")
    if rename.new not in now:
        raise TreadleError(f"The app has no `{rename.new}`{where}. Rename it in the app file first.")
    # Once the app has been loaded, only a workflow has left a trace of its old name.
    was = declarations(before).get(owner)
    is_unknown = was is not None and old not in was and rename.new not in was
    if not tx.versions.has_workflow(old) if owner == WORKFLOWS else is_unknown:
        raise TreadleError(f"The app had no `{old}`{where}. {suggest(old, was or ())}")


def names_given(owners: Mapping[Rename, AppPath]) -> NewNames:
    """Returns renames as new names. A field's rename has the new name of its type."""
    old = {(*owner, each.new): each.type for each, owner in owners.items() if each.field is None}
    found: dict[AppPath, dict[str, str]] = {}
    for each, owner in owners.items():
        owner = (owner[0], old[owner[:2]], *owner[2:]) if owner[:2] in old else owner
        found.setdefault(owner, {})[each.field or each.type] = each.new
    return NewNames(found)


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


def others_unclear(before: Definition, after: Definition, names: NewNames) -> str | None:
    """Returns which other names may have changed along with these, apart from those of types and their fields."""
    lines, declared = [], declarations(after)
    for owner, stored in declarations(before).items():
        now, given = names.owner(owner), names.within(owner)
        added = [name for name in declared.get(now, ()) if name not in stored and name not in given.values()]
        gone = [name for name in stored if name not in declared.get(now, ()) and name not in given]
        if added and gone and owner[:1] != TYPES and len(owner) <= RESULT_DEPTH:
            flag = "--parameter" if owner[-1] == "parameters" else "--option" if owner[:1] == OPTIONS else "--field"
            for old in gone:
                words = [*([str(now[1]), flag] if owner[1:] else []), old, "--to", "NEW" if added[1:] else added[0]]
                lines.append(f"`{old}` has left the app. If it was renamed, run `treadle rename {shlex.join(words)}`.")
    return "\n".join([*lines[:MOST_SHOWN], "If nothing else was renamed, run `treadle deploy`."]) if lines else None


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
