"""Makes a checked app the current one, and changes stored data to follow it where a person says so."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal

from treadle.definition.model import Definition
from treadle.definition.naming.new_names import OPTIONS, TYPES
from treadle.definition.read.nodes import AppPath
from treadle.engine.deploy.carrying import carry_work
from treadle.engine.deploy.conversion import converter
from treadle.engine.deploy.data_plan import count_option, replaced
from treadle.engine.deploy.earlier_apps import record_renames
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.deploy.renames import (
    as_changes,
    names_given,
    noted_renames,
    others_unclear,
    owners_of,
    renaming_unclear,
    require_renamed,
)
from treadle.engine.lifecycle.recurring import follow_crons
from treadle.engine.state.deployment import version_of
from treadle.errors import BadValue, RunFailure, TreadleError, suggest
from treadle.store import Transaction
from treadle.store.data.layout import Column
from treadle.store.deploys import Deploys, Rename
from treadle.values.types import BUILT_IN_FIELDS, ID, MODIFIED, Kind, Schema, Value


class Unsettled(TreadleError):
    """The app cannot be loaded until a person says what becomes of some stored data."""


def deploy(tx: Transaction, before: Definition, definition: Definition, *, confirmed: bool = False) -> list[str]:
    """Makes an app current. Returns notes on data that the app has just left behind.

    `confirmed` says that a person asked for it, so that what looks renamed is new, unless its rename was given.
    """
    if tx.state.app == definition.digest:
        return []
    return _load(tx, definition, _settle(tx, before, definition, noted_renames(tx, definition), confirmed=confirmed))


def retyping_needed(tx: Transaction, definition: Definition) -> str | None:
    """Returns why the app cannot be loaded, if a field holds data of another type than the app gives it."""
    if not (retyped := tx.catalog.retyped(definition.schema)):
        return None
    column = retyped[0]
    renamed = ", or where the type that it refers to has a new name, use `treadle rename`"
    return (
        f"{column.type_name}'s `{column.field}` holds {column.type}, and the app now says "
        f"{definition.schema.types[column.type_name].fields[column.field].type}. Change it back, or convert the "
        f"data with `treadle retype`{renamed if column.kind is Kind.THING else ''}. "
        "Where the last deploy was from another folder, add --deploy to that."
    )


def rename(tx: Transaction, before: Definition, definition: Definition, given: Rename) -> None:
    """Carries data and work over to the new name that the app has for it, and loads the app.

    Raises Unsettled if the rename is sound, but the app needs more before it can be loaded.
    """
    Deploys(tx).note_rename(given)
    renames = list(dict.fromkeys([*noted_renames(tx, definition), given]))
    _load(tx, definition, _settle(tx, before, definition, renames, awaits_others=True))


def retype(
    tx: Transaction, before: Definition, definition: Definition, *, clear_bad: bool, confirmed: bool
) -> dict[str, int]:
    """Converts every field whose type differs from the app's. Returns how many things' values moved, for each."""
    return convert(tx, before, definition, True if clear_bad else (), confirmed=confirmed)


def convert(
    tx: Transaction,
    before: Definition,
    definition: Definition,
    cleared: Collection[Column] | Literal[True],
    *,
    confirmed: bool,
) -> dict[str, int]:
    """Does as `retype`, and empties the bad values of some fields, or all."""
    renamed = _settle(tx, before, definition, noted_renames(tx, definition), confirmed=confirmed)
    columns = tx.catalog.retyped(definition.schema)
    for column in columns:
        tx.catalog.rename_field(column, f"`{column.field}`")  # no app can name a field so
    _load(tx, definition, renamed)
    return {
        f"{column.type_name}'s {column.field}": _move(
            tx,
            tx.catalog.columns(column.type_name)[f"`{column.field}`"],
            column.field,
            _converter(tx, definition, column, clear_bad=cleared is True or column in cleared),
        )
        for column in columns
    }


def drop(tx: Transaction, before: Definition, definition: Definition, type_name: str, field: str | None) -> None:
    """Deletes the data of a field, or with None of a whole type, that has left the app."""
    require_unused(tx, definition, type_name, field)
    renames = [each for each in noted_renames(tx, definition) if (each.type, each.field) != (type_name, field)]
    _load(tx, definition, _settle(tx, before, definition, renames, dropped=[Rename(type_name, field, "")]))
    delete_data(tx, type_name, field)


def delete_data(tx: Transaction, type_name: str, field: str | None) -> None:
    if field is not None:
        tx.catalog.drop_field(tx.catalog.columns(type_name)[field])
        return
    for column in tx.catalog.referrers(type_name):  # none is in the app, which would not pass check
        tx.catalog.drop_field(column)
    tx.catalog.drop_type(type_name)
    tx.schedules.recheck_all(tx.millis)  # the recurrences that waited for it can now end


def require_unused(tx: Transaction, definition: Definition, type_name: str, field: str | None) -> None:
    """Raises unless a field, or with None the whole type, is stored and has left the app."""
    if type_name not in tx.catalog.types():
        raise TreadleError(f"No type `{type_name}` is stored. {suggest(type_name, tx.catalog.types())}")
    columns, declared = tx.catalog.columns(type_name), definition.schema.types.get(type_name)
    if field is None:
        if declared:
            raise TreadleError(f"The app still has the type {type_name}. Change the app file first.")
    elif field not in columns:
        raise TreadleError(f"No field `{field}` is stored for {type_name}. {suggest(field, columns)}")
    elif field in BUILT_IN_FIELDS or (declared and field in declared.fields):
        raise TreadleError(f"The app still has {type_name}'s `{field}`. Change the app file first.")


def _settle(
    tx: Transaction,
    before: Definition,
    definition: Definition,
    renames: Sequence[Rename],
    *,
    confirmed: bool = False,
    awaits_others: bool = False,
    dropped: Sequence[Rename] = (),
) -> Sequence[Rename]:
    """Makes the renames, but returns those of types' fields, whose values are yet to move.

    Raises Unsettled if there may be others of types or fields, or with `awaits_others` of anything.
    """
    owners = owners_of(tx, definition, renames)
    fields = [each for each, owner in owners.items() if owner == (*TYPES, each.type)]
    for each, owner in owners.items():
        if owner == TYPES:
            _rename_type(tx, definition, each.type, each.new)
        elif each in fields:
            _check_rename(tx, definition, each)
        else:
            require_renamed(tx, before, definition, owner, each)
            _rename_in_things(tx, before, owner, each)
    if not confirmed and (problem := renaming_unclear(tx, definition, [*renames, *dropped])):
        raise Unsettled(problem)
    names = names_given(owners)
    if awaits_others and (problem := others_unclear(before, definition, names)):
        raise Unsettled(problem)
    keeps_text = any(each.keeps_text for each in renames)
    carry_work(tx, RenamedRuns(tx, before, definition, names, keeps_text=keeps_text))
    record_renames(tx, as_changes(owners), before, definition)
    return fields


def _load(tx: Transaction, definition: Definition, renamed: Sequence[Rename]) -> list[str]:
    """Makes the tables follow the app, and moves the values of renamed fields. Returns notes."""
    if problem := retyping_needed(tx, definition):
        raise Unsettled(problem)
    before, lost = tx.catalog.schema, _lost_options(tx, definition)
    tx.catalog.follow(definition.schema)
    for each in renamed:
        _move(tx, tx.catalog.columns(each.type)[each.field or ""], each.new, lambda value: value)
    Deploys(tx).set_renames([])
    for workflow in definition.workflows.values():
        tx.versions.add(workflow.version, workflow.name, version_of(workflow))
    tx.versions.set_app(definition.source)
    tx.state.app = definition.digest
    follow_crons(tx, definition)
    tx.limiters.recheck_all()  # a service's limits may have changed
    return _left_behind(tx, before, definition) + lost


def _check_rename(tx: Transaction, definition: Definition, rename: Rename) -> None:
    """Raises unless a field's values can move to the new name."""
    type_name, old, new = rename.type, rename.field or "", rename.new
    require_unused(tx, definition, type_name, old)
    if type_name not in definition.schema.types or new not in definition.schema.types[type_name].declared:
        raise TreadleError(f"The app has no field `{new}` in {type_name}. Rename it in the app file first.")
    held, wanted = tx.catalog.columns(type_name)[old].type, definition.schema.types[type_name].declared[new].type
    if wanted != held:
        raise TreadleError(
            f"`{old}` holds {held}, and `{new}` is {wanted}. Rename it with the same type, and retype it after."
        )


def _rename_type(tx: Transaction, definition: Definition, old: str, new: str) -> None:
    require_unused(tx, definition, old, None)
    if new not in definition.schema.types:
        raise TreadleError(f"The app has no type `{new}`. Rename it in the app file first.")
    carry_type(tx, old, new)


def _rename_in_things(tx: Transaction, before: Definition, owner: AppPath, rename: Rename) -> None:
    if owner == OPTIONS:
        carry_type(tx, rename.type, rename.new)
    elif owner == (*OPTIONS, rename.type):
        current = before.schema.options.get(rename.type)
        is_new = not (current and rename.new in current.options)  # or else the app was loaded ahead of the rename
        for column in [column for name in tx.catalog.types() for column in tx.catalog.columns(name).values()]:
            if (column.kind, column.target) != (Kind.OPTION, rename.type):
                continue
            if is_new and (count := count_option(tx, column, rename.new)):
                raise TreadleError(
                    f"{count:,} of {column.type_name} still have the deleted option `{rename.new}` in "
                    f"`{column.field}`, and could not be told from those with `{rename.field}`. Nothing was changed. "
                    "Choose another name. If the two are to be one, run `treadle deploy` and then this command again."
                )
            replace_options(tx, column, {rename.field or "": rename.new})


def carry_type(tx: Transaction, old: str, new: str) -> None:
    """Gives a type or an option set a new name among the things."""
    if old in tx.catalog.types() and new in tx.catalog.types():
        if tx.catalog.has_data(tx.catalog.columns(new)[ID]):
            raise TreadleError(f"{old} and {new} both have things. Export one of them and import it into the other.")
        tx.catalog.drop_type(new)
    tx.catalog.rename_type(old, new)


def replace_options(tx: Transaction, column: Column, options: Mapping[str, str | None]) -> None:
    things = tx.things(column.type_name)
    for thing, modified, value in things.scan([ID, MODIFIED, column.field]) if options else ():
        if (new := replaced(value, options)) != value:
            things.change(thing, {column.field: new, MODIFIED: modified})


def _left_behind(tx: Transaction, before: Schema, definition: Definition) -> list[str]:
    notes = []
    for name, old in before.types.items():
        columns, new = tx.catalog.columns(name), definition.schema.types.get(name)
        if new is None:
            gone = [(f'"{name}"', name)] if columns and tx.catalog.has_data(columns[ID]) else []
        else:
            gone = [
                (f'"{name}" --field "{field}"', f"{name}'s `{field}`")
                for field in old.declared
                if field not in new.declared and field in columns and tx.catalog.has_data(columns[field])
            ]
        notes += [
            f"{what} has left the app, and its data is kept. To carry it over to a new name: "
            f"`treadle rename {words} --to NEW`. To delete it: `treadle drop {words}`."
            for words, what in gone
        ]
    return notes


def _lost_options(tx: Transaction, definition: Definition) -> list[str]:
    notes = []
    for name, thing_type in definition.schema.types.items():
        for field in thing_type.declared.values():
            if (column := tx.catalog.columns(name).get(field.name)) is None or column.type != field.type:
                continue
            old, new = (schema.options.get(field.type.single.name) for schema in (tx.catalog.schema, definition.schema))
            for option in old.options.keys() - new.options.keys() if old and new else ():
                if count := count_option(tx, column, option):
                    notes.append(
                        f"The option `{option}` has left the app, and {count:,} of {name} still have it in "
                        f"`{field.name}`, where its attributes are now empty. Put it back, and change them first."
                    )
    return notes


def _move(tx: Transaction, old: Column, new: str, convert: Callable[[Value], Value]) -> int:
    things, moved = tx.things(old.type_name), 0
    default = tx.catalog.schema.types[old.type_name].declared[new].default
    for thing, modified, value, present in things.scan([ID, MODIFIED, old.field, new]):
        if value in (None, ()):
            continue
        try:
            value = convert(value)
            if present not in (None, (), default, value):
                raise BadValue(f"it has a value under both names, and `{present}` would be lost.")
            things.change(thing, {new: value, MODIFIED: modified})
        except (BadValue, RunFailure) as error:
            raise TreadleError(f"{old.type_name} {thing}, field `{new}`: {error} Nothing was changed.") from None
        moved += 1
    tx.catalog.drop_field(tx.catalog.columns(old.type_name)[old.field])
    return moved


def _converter(tx: Transaction, definition: Definition, old: Column, *, clear_bad: bool) -> Callable[[Value], Value]:
    wanted = definition.schema.types[old.type_name].declared[old.field].type

    def exists(thing: str) -> bool:
        return tx.things(wanted.single.name).exists(thing)

    return converter(old.type, wanted, definition, exists, clear_bad=clear_bad)
