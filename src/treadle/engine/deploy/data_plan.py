"""Works out what an edited app does to stored data, and says so with counts. It only reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

from treadle.definition.model import Definition
from treadle.definition.naming.new_names import OPTIONS, SHAPES, TYPES, WORKFLOWS
from treadle.engine.deploy.conversion import as_text, converter
from treadle.engine.deploy.following import KEEP_TEXT, DataChange, Deciding, follow, moved, new_names
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.deploy.unfollowed import unfollowed
from treadle.errors import BadValue, quoted
from treadle.expression.model import Search, Test
from treadle.store import Transaction
from treadle.store.data.layout import Column
from treadle.values.types import BUILT_IN_FIELDS, ID, Kind, Value, ValueType, list_of
from treadle.values.words import counted

MOST_EXAMPLES = 3


@dataclass(frozen=True, slots=True)
class Effect:
    """One thing that happens to stored data, with what a person may decide about it."""

    tag: Literal["renamed", "converted", "kept", "restored", "changed", "lost", "blocked"]
    text: str
    choices: tuple[tuple[DataChange, str], ...] = ()  # each with its label
    chosen: DataChange | None = None


class DataPlan:
    """Where each stored name ends up. Only that counts, so a name can be swapped, reused, or put back by a merge."""

    def __init__(
        self, tx: Transaction, before: Definition, definition: Definition, changes: Sequence[DataChange]
    ) -> None:
        self._tx, self._definition, self._before = tx, definition, tx.catalog.schema
        self._current, self.changes = before, changes
        self._decided = {(each.name, each.part): each for each in changes if not each.is_rename}
        catalog, schema, final = tx.catalog, definition.schema, partial(follow, changes)
        self._stored = {name: catalog.columns(name) for name in catalog.types()}
        self.types = final(TYPES, self._stored, schema.types)
        self.sets = final(OPTIONS, self._before.options, schema.options)
        self.shapes = final(SHAPES, self._before.shapes, schema.shapes)
        self.workflows = final(WORKFLOWS, before.workflows, definition.workflows)
        self.fields = {
            name: final((*TYPES, name), self._stored[name], schema.types[new].fields)
            for name, new in self.types.items()
        }
        self.options = {
            name: final((*OPTIONS, name), self._before.options[name].options, schema.options[new].options)
            for name, new in self.sets.items()
        }
        names = new_names(before, definition, changes)
        self.runs = RenamedRuns(tx, before, definition, names, keeps_text=KEEP_TEXT in changes)

    @property
    def new_types(self) -> dict[str, str]:
        """The types, option sets and shapes that are renamed."""
        return moved(self.types | self.sets | self.shapes)

    @cached_property
    def dropped(self) -> list[Column]:
        """The fields to delete, with a type's id for the whole type. Some are only empty, and in another's way."""
        return [
            column
            for column, is_in_the_way in self._left()
            if self._is(_decision("drop", column)) or (is_in_the_way and not self._tx.catalog.has_data(column))
        ]

    @cached_property
    def cleared(self) -> set[tuple[str, str]]:
        """The types and fields, by their new names, in which a value that does not convert is emptied."""
        return {(name, field) for column, name, field in self._carried() if self._is(_decision("clear", column))}

    def in_the_way(self) -> list[str]:
        """Returns the names that stored data has, and that a rename gives to something else."""
        columns = (column for column, is_in_the_way in self._left() if is_in_the_way and column not in self.dropped)
        options = (
            f"`{option}` in {name}"
            for name, kept in self.options.items()
            for option in kept.values()
            if option not in kept and self._count_option(name, option)
        )
        return [*(each.type_name + f"'s `{each.field}`" * (each.field != ID) for each in columns), *options]

    def new_options(self, column: Column) -> dict[str, str | None]:
        """Returns what the options that change in a stored field become."""
        if column.kind is not Kind.OPTION or column.target not in self.options:
            return {}
        changed: dict[str, str | None] = dict(moved(self.options[column.target]))
        for option in set(self._stored_options(column.target)) - self.options[column.target].keys():
            if decided := self._replacement(column.target, option):
                changed[option] = decided.new or None
        return changed

    def effects(self) -> Iterator[Effect]:
        """It reads every value of a field whose type changes."""
        for old, new in moved(self.types).items():
            if count := self._tx.catalog.count(self._stored[old][ID]):
                yield Effect("renamed", f"The type {old} becomes {new}, and keeps its {counted(count, 'thing')}.")
        for column, name, field in self._carried():
            yield from self._of_field(column, name, field)
        for column, is_in_the_way in self._left():
            if self._is_news(column, is_in_the_way=is_in_the_way):
                yield from self._of_left(column, is_in_the_way=is_in_the_way)
        for name in self.options:
            yield from self._of_options(name)
        for old, new in moved(self.workflows).items():
            if count := self._tx.schedules.count(old):
                yield Effect("renamed", f"`{old}` becomes `{new}`, which takes over its {counted(count, 'schedule')}.")
        if text := unfollowed(self._tx, self.runs):
            keep = DataChange("keep", KEEP_TEXT.name)
            choices = (keep, "Choose…"), (KEEP_TEXT, "All such text is right as it is")
            yield (
                Effect("kept", text, choices, KEEP_TEXT)
                if self._is(KEEP_TEXT)
                else Effect("blocked", text, choices, keep)
            )
        if self.runs.has_functions and (reused := self.runs.names.with_other_meanings(self._current, self._definition)):
            names = ", ".join(f"`{name}`" for name in dict.fromkeys(reused))
            yield Effect(
                "changed",
                f"These names mean something else from now on: {names}. The editor does not change the app's Python. "
                "Its functions wait for a restart, so change any use of these names in it before that.",
            )

    def kept(self) -> Iterator[Effect]:
        """Yields the data that an earlier app left behind, and that this plan leaves as it is."""
        for column, is_in_the_way in self._left():
            if not self._is_news(column, is_in_the_way=is_in_the_way):
                yield from self._of_left(column, is_in_the_way=False)

    def _is_news(self, column: Column, *, is_in_the_way: bool) -> bool:
        return self._was_declared(column) or is_in_the_way or self._is(_decision("drop", column))

    def _carried(self) -> Iterator[tuple[Column, str, str]]:
        """Yields each stored field that the app declares, with its type's new name and its own."""
        for name, fields in self.fields.items():
            for old, new in fields.items():
                if old not in BUILT_IN_FIELDS:
                    yield self._stored[name][old], self.types[name], new

    def _left(self) -> Iterator[tuple[Column, bool]]:
        """Yields each stored field or type's id that the app lacks, and whether another takes its name."""
        for name, columns in self._stored.items():
            if name not in self.types:
                yield columns[ID], name in self.types.values()
                continue
            for field, column in columns.items():
                if field not in self.fields[name]:
                    yield column, field in self.fields[name].values()

    def _of_field(self, column: Column, name: str, field: str) -> Iterator[Effect]:
        catalog, what = self._tx.catalog, f"{name}'s `{field}`"
        wanted = self._definition.schema.types[name].declared[field]
        if column.field != field and (count := catalog.count(column)):
            text = f"{name}'s `{column.field}` becomes `{field}`, and keeps its {counted(count, 'value')}."
            yield Effect("renamed", text)
        if not self._was_declared(column) and (count := catalog.count(column)):
            yield Effect("restored", f"{what} gets back {counted(count, 'value')} from when it was last in the app.")
        if self._type_after(column) != wanted.type and catalog.has_data(column):
            yield from self._of_conversion(column, what, wanted.type, is_unique=wanted.unique)
        elif wanted.unique and column.index != "unique" and (repeat := catalog.repeat(column)):
            yield _not_unique(what, *repeat)

    def _of_conversion(self, column: Column, what: str, wanted: ValueType, *, is_unique: bool) -> Iterator[Effect]:
        tx, held, options = self._tx, self._type_after(column), self.new_options(column)
        target = next((old for old, new in self.types.items() if new == wanted.single.name), None)

        def exists(thing: str) -> bool:
            return target is not None and tx.things(target).exists(thing)

        convert = converter(held, wanted, self._definition, exists)
        good, bad, reworded, seen, repeated = 0, _Examples(), _Examples(), set[Value](), None
        for (stored,) in tx.things(column.type_name).scan([column.field]):
            if (value := replaced(stored, options)) in (None, ()):
                continue
            try:
                new = convert(value)
            except BadValue:
                bad.add(value)
                continue
            good += 1
            if as_text(new) != as_text(value):
                reworded.add(value, new)
            if is_unique and new is not None:
                repeated = new if new in seen else repeated
                seen.add(new)
        text = f"{what} is converted from {column.type} to {wanted} in {counted(good, 'thing')}."
        if reworded.count:
            text += f" The way it is written changes in {reworded.count:,}, such as {reworded}."
        if good:
            yield Effect("converted", text)
        if repeated is not None:
            yield _not_unique(what, repeated, None)
        if bad.count:
            keep, clear = _decision("keep", column), _decision("clear", column)
            choices = (keep, "Choose…"), (clear, "Empty them")
            text = f"{what} cannot be converted to {wanted} in {counted(bad.count, 'thing')}, such as {bad}."
            if self._is(clear):
                yield Effect("lost", f"{text} What does not convert is emptied for good.", choices, clear)
            else:
                yield Effect("blocked", f"{text} Change those things first, or have the values emptied.", choices, keep)

    def _of_left(self, column: Column, *, is_in_the_way: bool) -> Iterator[Effect]:
        keep, drop, is_type = _decision("keep", column), _decision("drop", column), column.field == ID
        if not (count := self._tx.catalog.count(column)):
            return
        owner = self.types.get(column.type_name, column.type_name)
        what = f"The type {owner}" if is_type else f"{owner}'s `{column.field}`"
        what += f" is deleted, and has {counted(count, 'thing' if is_type else 'value')}."
        choices = (keep, "Choose…" if is_in_the_way else "Keep the data"), (drop, "Delete the data")
        if self._is(drop):
            links = " So are all links to them." * (is_type and bool(self._tx.catalog.referrers(column.type_name)))
            yield Effect("lost", f"{what} Its data is deleted for good.{links}", choices, drop)
        elif is_in_the_way:
            text = f"{what} Another takes its name. Have this data deleted, or give the other a different name."
            yield Effect("blocked", text, choices, keep)
        else:
            yield Effect("kept", f"{what} Its data is kept, and returns if you add it again.", choices, keep)

    def _of_options(self, name: str) -> Iterator[Effect]:
        new_name, kept = self.sets[name], self.options[name]
        for option in self._stored_options(name):
            if kept.get(option) == option or not (count := self._count_option(name, option)):
                continue
            what, values = f"The option `{option}` of {new_name}", counted(count, "stored value")
            if option in kept:
                yield Effect("renamed", f"{what} becomes `{kept[option]}` in {values}.")
                continue
            keep, others = DataChange("keep", name, option), self._definition.schema.options[new_name].options
            choices = (
                (keep, "Choose…" if option in others else "Leave them"),
                (DataChange("replace option", name, option), "Empty them"),
                *((DataChange("replace option", name, option, other), f"Change to {other}") for other in others),
            )
            what += f" is deleted, and is in {values}."
            if (chosen := self._replacement(name, option)) and chosen.new:
                yield Effect("changed", f"{what} It is replaced there by `{chosen.new}`.", choices, chosen)
            elif chosen:
                yield Effect("lost", f"{what} It is removed from there for good.", choices, chosen)
            elif option in others:
                yield Effect("blocked", f"{what} Another takes its name. Choose what becomes of them.", choices, keep)
            else:
                yield Effect("kept", f"{what} It stays there, without attributes.", choices, keep)

    def _count_option(self, name: str, option: str) -> int:
        columns = (column for columns in self._stored.values() for column in columns.values())
        return sum(
            count_option(self._tx, each, option) for each in columns if (each.kind, each.target) == (Kind.OPTION, name)
        )

    def _stored_options(self, name: str) -> list[str]:
        """Returns a set's current options, and those that a rename brings, which things may have from earlier."""
        return [*dict.fromkeys([*self._before.options[name].options, *self.options[name].values()])]

    def _replacement(self, name: str, option: str) -> DataChange | None:
        """Returns what was decided for a deleted option, unless the one to take its place has gone too."""
        decided, options = self._decided.get((name, option)), self._definition.schema.options[self.sets[name]].options
        return decided if decided and decided.kind == "replace option" and decided.new in ("", *options) else None

    def _type_after(self, column: Column) -> ValueType:
        """Returns the type of a stored field once types and option sets have their new names."""
        target = (self.types if column.kind is Kind.THING else self.sets).get(column.target, column.target)
        if column.kind is Kind.THING and column.target not in self.types:
            target = aside(target)
        return list_of(ValueType(column.kind, target)) if column.many else ValueType(column.kind, target)

    def _was_declared(self, column: Column) -> bool:
        return column.type_name in self._before.types and column.field in self._before.types[column.type_name].fields

    def _is(self, decision: DataChange) -> bool:
        return self._decided.get((decision.name, decision.part)) == decision


class _Examples:
    """Counts values, and keeps the first few for a message. A second value is what the first becomes."""

    def __init__(self) -> None:
        self.count, self._first = 0, dict[str, None]()

    def add(self, *values: Value) -> None:
        self.count += 1
        if len(self._first) < MOST_EXAMPLES:
            self._first[" → ".join(quoted(as_text(value)) for value in values)] = None

    def __str__(self) -> str:
        return ", ".join(self._first)


def count_option(tx: Transaction, column: Column, option: str) -> int:
    """Returns how many things have an option in a field."""
    search = Search(column.type_name, ((column.field, Test.CONTAINS if column.many else Test.EQUAL),))
    return int(tx.things(column.type_name).aggregate(search, [option], "count"))


def aside(name: str) -> str:
    """Returns a name that no app can have, under which data waits while another takes its own."""
    return f"``{name}"


def replaced(value: Value, options: Mapping[str, str | None]) -> Value:
    """Returns an option or a list of them with some replaced. A list holds each once, and loses those with None."""
    if not options:
        return value
    if isinstance(value, tuple):
        if options.keys().isdisjoint(value):
            return value
        return tuple(dict.fromkeys(filter(None, (options.get(item, item) for item in value))))
    return options.get(value, value)


def _decision(kind: Deciding, column: Column) -> DataChange:
    return DataChange(kind, column.type_name, None if column.field == ID else column.field)


def _not_unique(what: str, value: Value, count: int | None) -> Effect:
    have = f"{count:,} things have" if count else "several things would have"
    return Effect("blocked", f"{what} cannot be unique: {have} the value {quoted(as_text(value))}. Change them first.")
