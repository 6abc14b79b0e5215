"""Loads an edited app together with the changes to stored data that its edits call for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from treadle.definition.model import Definition
from treadle.engine.deploy import apply
from treadle.engine.deploy.carrying import carry_work
from treadle.engine.deploy.data_plan import DataPlan, Effect, aside
from treadle.engine.deploy.doubtful_names import find_doubt
from treadle.engine.deploy.earlier_apps import record_renames
from treadle.engine.deploy.following import DataChange, moved
from treadle.errors import TreadleError
from treadle.store import Transaction
from treadle.values.types import ID


def plan_edits(
    tx: Transaction, before: Definition, definition: Definition, changes: Sequence[DataChange]
) -> tuple[DataPlan, list[Effect]]:
    """Returns the plan for a draft's changes, and its effects. Names that are in doubt come first."""
    if not (doubt := find_doubt(tx, before, definition, changes)):
        plan = DataPlan(tx, before, definition, changes)
        return plan, [*plan.effects()]
    question, changes = doubt.answered(changes)
    plan = DataPlan(tx, before, definition, changes)
    return plan, [question, *plan.effects()]


def load_with(tx: Transaction, before: Definition, definition: Definition, changes: Sequence[DataChange]) -> list[str]:
    """Does all that the plan says, and returns that. Raises if some of it waits for a decision."""
    plan, effects = plan_edits(tx, before, definition, changes)
    cleared = plan.cleared
    if blocked := [effect.text for effect in effects if effect.tag == "blocked"]:
        raise TreadleError("\n".join(["Stored data stands in the way.", *blocked]))
    with _renamed(tx, plan):
        retyped = tx.catalog.retyped(definition.schema)
        emptied = [column for column in retyped if (column.type_name, column.field) in cleared]
        apply.convert(tx, before, definition, emptied, confirmed=True)
    record_renames(tx, plan.changes, before, definition)
    return [effect.text for effect in effects]


def rename_for(tx: Transaction, before: Definition, definition: Definition, renames: Sequence[DataChange]) -> None:
    """Gives data and work the names of an app that is about to be loaded."""
    plan = DataPlan(tx, before, definition, renames)
    if taken := plan.in_the_way():
        raise apply.Unsettled(
            f"Data and work cannot get the names in these files: {taken[0]} has since been given to other data. "
            "Rename or drop that first, with the current files. "
            "If each name is to keep its data and work, run `treadle deploy --no-rename`."
        )
    with _renamed(tx, plan):
        record_renames(tx, renames, before, definition)


@contextmanager
def _renamed(tx: Transaction, plan: DataPlan) -> Iterator[None]:
    """Makes a plan's renames and deletions. A deleted type goes last, since fields that refer to it may convert."""
    catalog, dropped = tx.catalog, plan.dropped
    carry_work(tx, plan.runs)
    for name in catalog.types():
        for column in catalog.columns(name).values():
            apply.replace_options(tx, column, plan.new_options(column))
    for column in dropped:
        if column.field == ID:
            catalog.rename_type(column.type_name, aside(column.type_name))
        else:
            apply.delete_data(tx, column.type_name, column.field)
    for name, fields in plan.fields.items():
        _rename_all(fields, partial(_rename_field, tx, name))
    _rename_all(plan.new_types, partial(apply.carry_type, tx))
    yield
    for column in dropped:
        if column.field == ID:
            apply.delete_data(tx, aside(column.type_name), None)


def _rename_all(names: Mapping[str, str], rename: Callable[[str, str], object]) -> None:
    """Frees every old name before it gives a new one, since two may swap."""
    for old in moved(names):
        rename(old, aside(aside(old)))
    for old, new in moved(names).items():
        rename(aside(aside(old)), new)


def _rename_field(tx: Transaction, type_name: str, old: str, new: str) -> None:
    tx.catalog.rename_field(tx.catalog.columns(type_name)[old], new)
