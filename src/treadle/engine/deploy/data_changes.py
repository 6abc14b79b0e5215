"""Loads an app together with the changes to stored data that its edits were noted to need, in the order of those edits.

Each new name is that of the moment of its edit, so names can be reused and swapped. What is not stored is passed over.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from treadle.definition.model import Definition
from treadle.engine.deploy import apply
from treadle.errors import TreadleError
from treadle.store import Transaction
from treadle.values.types import ID, MODIFIED, Kind, Value
from treadle.values.words import counted


class DataChange(NamedTuple):
    kind: Literal["rename", "rename option", "rename workflow", "retype", "drop"]
    name: str  # of a type, an option set or a shape; or of a workflow
    part: str | None = None  # a field or an option
    new: str = ""
    clear_bad: bool = False  # a retype empties the values that do not convert


def load_with(tx: Transaction, definition: Definition, changes: Sequence[DataChange]) -> list[str]:
    """Makes the changes, converts each field whose type differs, and loads the app. Says what it did."""
    said: list[str] = []
    clearing = set()
    for index, change in enumerate(changes):
        later = changes[index + 1 :]
        if change.kind == "retype":
            clearing |= {_last_name(change, later)} if change.clear_bad else set()
        elif _is_due(tx, definition, change, later):
            said += _drop(tx, change) if change.kind == "drop" else _rename(tx, change)
    retyped = tx.catalog.retyped(definition.schema)
    cleared = [column for column in retyped if (column.type_name, column.field) in clearing]
    counts, notes = apply.convert(tx, definition, cleared, confirmed=True)
    for column, count in zip(retyped, counts.values(), strict=True):
        wanted = definition.schema.types[column.type_name].declared[column.field].type
        bad = " Values that do not convert are emptied." if column in cleared else ""
        what = f"{column.type_name}'s `{column.field}`"
        said.append(f"{what} is converted from {column.type} to {wanted} in {counted(count, 'thing')}.{bad}")
    return said + notes


def _is_due(tx: Transaction, definition: Definition, change: DataChange, later: Sequence[DataChange]) -> bool:
    """Returns whether the app still calls for a change. A later edit, or a merge, may have put the old name back."""
    owner = _last_name(change._replace(part=None), later)[0] if change.part else change.name
    if not _is_declared(definition, change.kind, owner, change.part):
        return True
    if change.kind == "drop":  # its name may have gone to something else
        renamed = (_last_name(each, later[index:]) for index, each in enumerate(later) if each.new)
        return (owner, change.part) in renamed
    return _is_declared(definition, change.kind, *_last_name(change, [change, *later]))


def _last_name(of: DataChange, renames: Sequence[DataChange]) -> tuple[str, str | None]:
    name, part = of.name, of.part
    for each in renames:
        if each.new and each.name == name and (each.kind == "rename workflow") == (of.kind == "rename workflow"):
            name, part = (each.new, part) if each.part is None else (name, each.new if each.part == part else part)
    return name, part


def _is_declared(definition: Definition, kind: str, name: str, part: str | None) -> bool:
    schema = definition.schema
    if kind == "rename workflow":
        return name in definition.workflows
    if name in schema.types:
        return part is None or part in schema.types[name].fields
    if name in schema.options:
        return part is None or part in schema.options[name].options
    return name in schema.shapes


def _rename(tx: Transaction, change: DataChange) -> Iterator[str]:
    kind, name, part, new, _ = change
    catalog, columns = tx.catalog, tx.catalog.columns(name)
    if kind == "rename workflow":
        tx.once.rename(name, new)
        if count := tx.schedules.rename(name, new):
            yield f"`{name}` becomes `{new}`, which takes over its {counted(count, 'schedule')}."
    elif kind == "rename option":
        if count := _rename_option(tx, name, part or "", new):
            yield f"The option `{part}` of {name} becomes `{new}` in {counted(count, 'stored value')}."
    elif part is None:
        if columns and catalog.has_data(columns[ID]):
            yield f"The type {name} becomes {new}, and keeps its things."
        apply.carry_type(tx, name, new)
    elif part in columns and catalog.has_data(columns[part]):
        if new in columns and catalog.has_data(columns[new]):
            raise TreadleError(
                f"{name} still has the data of an earlier field `{new}`, so `{part}` cannot take that name. "
                "Choose another name, or delete that data first."
            )
        if new in columns:
            catalog.drop_field(columns[new])
        catalog.rename_field(columns[part], new)
        yield f"{name}'s `{part}` becomes `{new}`, and keeps its values."


def _rename_option(tx: Transaction, set_name: str, old: str, new: str) -> int:
    def renamed(value: Value) -> Value:
        return tuple(map(renamed, value)) if isinstance(value, tuple) else new if value == old else value

    count = 0
    for type_name in tx.catalog.types():
        for field, column in tx.catalog.columns(type_name).items():
            if (column.kind, column.target) == (Kind.OPTION, set_name):
                things = tx.things(type_name)
                for thing, modified, value in things.scan([ID, MODIFIED, field]):
                    if (changed := renamed(value)) != value:
                        count += things.change(thing, {field: changed, MODIFIED: modified})
    return count


def _drop(tx: Transaction, change: DataChange) -> Iterator[str]:
    if column := tx.catalog.columns(change.name).get(change.part or ID):
        if tx.catalog.has_data(column):
            what = f"{change.name}'s `{change.part}`" if change.part else f"the type {change.name}"
            yield f"All the data of {what} is deleted for good."
        apply.delete_data(tx, change.name, change.part)
