"""The types that an app lacks for some files, worked out from the files."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from treadle.definition.compile.declarations import BUILT_IN, is_built_in_type
from treadle.definition.compile.names import folded
from treadle.definition.model import Definition
from treadle.errors import BadValue, TreadleError, quoted, suggest
from treadle.store.staging.references import has_thing, stored_names
from treadle.store.staging.tables import Staging
from treadle.transfer.columns import Column
from treadle.transfer.files import open_table
from treadle.transfer.folders import is_named_after
from treadle.transfer.inference import Survey, Trial, words_of
from treadle.transfer.model import Cell, ImportOptions, Table
from treadle.transfer.names import ColumnNames, column_key, field_name, stand_in
from treadle.transfer.notation import BUBBLE_SEPARATOR
from treadle.transfer.references import AN_ID, is_usual_name, name_fields, name_key
from treadle.transfer.rows import ADMIN
from treadle.values.types import BUILT_IN_FIELDS, CREATOR, ID, USER, Field, ThingType, thing
from treadle.values.words import counted

_LONG_ID = re.compile(r"\S{16,100}")  # too long to be a thing's id by chance
_PLAIN_YAML = re.compile(r"[^\W\d][\w ./()'-]*")


@dataclass(frozen=True, slots=True)
class Proposal:
    types: Mapping[str, Mapping[str, str]]  # each one's fields, with their types as an app file spells them
    notes: tuple[str, ...]  # why a column is not what it looks like

    def __str__(self) -> str:
        lines = ["types:"]
        for name, fields in self.types.items():
            lines.append(f"  {_yaml(name)}:{'' if fields else ' {}'}")
            lines += (f"    {_yaml(field)}: {_yaml(type_)}" for field, type_ in fields.items())
        return "\n".join(lines)


class MissingTypes(TreadleError):
    def __init__(self, causes: list[str], proposal: Proposal) -> None:
        fits = "This type fits the file" if len(causes) == 1 else "These types fit the files"
        fix = "Add that to app.yaml, or pass --add-type to have it added."
        super().__init__("\n".join([*causes, f"Nothing was imported. {fits}:\n\n{proposal}\n", *proposal.notes, fix]))
        self.proposal = proposal


def require_types(
    staging: Staging, definition: Definition, types: Mapping[Path, str], options: ImportOptions, *, in_folder: bool
) -> None:
    """Raises MissingTypes if a file's type is not in the app, or is a User whose fields have yet to be declared."""
    schema, causes = definition.schema, {}
    taken = {folded(name): name for name in (*schema.types, *schema.options, *schema.shapes)}
    for path, name in types.items():
        if name not in schema.types:
            cause = f"The app has no type `{name}`. {suggest(name, schema.types)}"
            if in_folder:
                cause = f"{path}: No type has its name. If it holds a type of the app, name it after that."
            if taken.setdefault(folded(name), name) != name or name in (*schema.options, *schema.shapes):
                raise TreadleError(f"{cause} The name `{taken[folded(name)]}` is taken, so a new type needs another.")
            if name != field_name(name) or is_built_in_type(name):
                raise TreadleError(f"{cause} A new type cannot have that name.")
            causes[path] = cause
        elif schema.types[name] == BUILT_IN.types[USER] and (
            column := _unknown_column(path, schema.types[name], options)
        ):
            causes[path] = f"{path}: The column {quoted(column)} is not a field of {USER}, which has only `email`."
    if causes:
        proposal = _Proposer(staging, definition, types, options, set(causes)).propose()
        raise MissingTypes(list(causes.values()), proposal)


def _unknown_column(path: Path, type: ThingType, options: ImportOptions) -> str | None:
    names = ColumnNames(type, options.ignore_columns, is_new=True)
    header = open_table(path, ColumnNames(type, options.ignore_columns), options).header
    return next((name for name in header if (it := names.field(name)) and it.name not in type.fields), None)


class _File(NamedTuple):
    type_name: str
    table: Table
    names: ColumnNames

    def rows(self) -> Iterator[tuple[int, list[tuple[str, Field, Cell]]]]:
        """Yields each row's cells, with their columns and fields. The import will report the rows that are bad."""
        fields: dict[str, Field | None] = {}
        for line, cells in self.table.rows():
            if not isinstance(cells, BadValue):
                if not cells.keys() <= fields.keys():
                    fields |= {name: self.names.field(meant) for name, meant in self.names.meant(cells).items()}
                yield line, [(name, it, cell) for name, cell in cells.items() if (it := fields[name])]


class _Guess:
    """What is known of one field, from the files that have its column."""

    def __init__(self, field: Field, survey: Survey, table: Table) -> None:
        """`field` is a built-in one, or else a text."""
        self.field, self.survey, self.place = field, survey, f"{table.name}: Column {quoted(survey.name)}"
        self.is_bubbles = "Creator" in table.header and ("Creation Date" in table.header or ID in table.header)
        self.trials: list[Trial] = []
        self.has_repeats = False
        self._seen: set[int] | None = set() if field.unique and not (self.is_bubbles and table.untouched) else None

    def add(self, cell: Cell) -> None:
        self.survey.add(cell)
        if self._seen is not None and cell not in (None, ""):
            self.has_repeats |= (key := hash(str(cell).strip())) in self._seen
            self._seen.add(key)


class _Proposer:
    def __init__(
        self,
        staging: Staging,
        definition: Definition,
        types: Mapping[Path, str],
        options: ImportOptions,
        new: set[Path],
    ) -> None:
        self._definition, self._options, self._notes = definition, options, list[str]()
        files = {}
        for path, name in types.items():
            type = definition.schema.types.get(name) or ThingType(name, {})
            names = ColumnNames(type, options.ignore_columns, is_new=path in new)
            files[path] = _File(name, open_table(path, names, options), names)
        self._files = [file for path, file in files.items() if path in new]
        self._things = _Things(staging, definition, list(files.values()))

    def propose(self) -> Proposal:
        types = {}
        for name in dict.fromkeys(file.type_name for file in self._files):
            files, guesses = [file for file in self._files if file.type_name == name], dict[str, _Guess]()
            for file in files:
                self._survey(file, guesses)
            for guess in guesses.values():
                guess.trials = self._trials(guess, files[0].names.type)
            for file in files:
                self._try(file, guesses)
            fields = (self._decide(guess, files[0].names.type) for guess in guesses.values())
            types[name] = dict(filter(None, fields))
        return Proposal(types, tuple(self._notes))

    def _survey(self, file: _File, guesses: dict[str, _Guess]) -> None:
        table, separator = file.table, self._options.list_separator or BUBBLE_SEPARATOR
        by_column: dict[str, _Guess] = {}

        def guess_for(name: str, field: Field) -> _Guess:
            new = _Guess(field, Survey(name, separator), table)
            return by_column.setdefault(name, guesses.setdefault(column_key(field.name), new))

        for name, meant in file.names.meant(table.header).items():  # a file may have no rows
            if field := file.names.field(meant):
                guess_for(name, field)
        for line, cells in file.rows():
            for name, field, cell in cells:
                guess = by_column.get(name) or guess_for(name, field)
                guess.add(cell)
                if guess.survey.is_nested:
                    raise TreadleError(
                        f"{table.place(line)}: No type fits, since the column {quoted(name)} has nested JSON. "
                        f'Give each of its values a column, or pass --ignore-column "{quoted(name)[1:-1]}".'
                    )
        if not by_column and (first := next(table.rows(), None)) and isinstance(first[1], BadValue):
            raise TreadleError(f"{table.place(first[0])}: {first[1]}")

    def _trials(self, guess: _Guess, type: ThingType) -> list[Trial]:
        if guess.field.name in type.fields:
            return [Trial(guess.field.type, self._things.has, is_built_in=True)]
        things = [thing(name) for name in self._things.likely_types(guess.survey)]
        return [Trial(candidate, self._things.has) for candidate in guess.survey.candidates(things)]

    def _try(self, file: _File, guesses: dict[str, _Guess]) -> None:
        readers: dict[str, list[tuple[Trial, Column]]] = {}
        for _, cells in file.rows():
            for name, field, cell in cells:
                if name not in readers:
                    readers[name] = [
                        (trial, Column(name, Field(name, trial.type), file.table, self._definition, self._options))
                        for trial in guesses[column_key(field.name)].trials
                    ]
                if not isinstance(cell, BadValue) and (field.name != CREATOR or cell != ADMIN):
                    for trial, column in readers[name]:
                        if trial.fits:
                            trial.add(column, cell)

    def _decide(self, guess: _Guess, type: ThingType) -> tuple[str, str] | None:
        """Returns the field to declare for a column, if it needs one."""
        name, survey, fitting = guess.field.name, guess.survey, [trial for trial in guess.trials if trial.fits]
        best = next((trial.type for trial in fitting if not (trial.doubt or trial.missing)), None)
        if name in type.fields:
            if name == CREATOR and guess.is_bubbles and fitting and not best:
                count = counted(fitting[0].missing, "row")
                self._notes.append(
                    f"{guess.place} names no user in {count}. To keep those creators, import users first."
                )
                return None
            if (best and not guess.has_repeats) or name in type.declared:
                return None
            own = field_name(survey.name)
            name, best = stand_in(name) if folded(own) in map(folded, BUILT_IN_FIELDS) else own, None
            self._notes.append(
                f"{guess.place} does not fit the built-in `{guess.field.name}`, so it has its own field."
            )
        chosen = best or survey.fallback
        first = next((it for it in fitting if it.doubt or it.found or not it.missing), None)
        if first and first.type != chosen and (first.doubt or first.found):
            why = first.doubt or (
                f"{counted(first.missing, 'reference')} in it would not be found. "
                f"To leave those out, declare it as `{first.type}` and pass --clear-missing-references."
            )
            self._notes.append(f"{guess.place} is `{chosen}` and not `{first.type}`. {why}")
        elif chosen.single.name == "" and survey.samples and all(map(AN_ID.fullmatch, survey.samples)):
            self._notes.append(f"{guess.place} is `{chosen}`, since no type has its ids. Import their type first.")
        return name, str(chosen)


class _Things:
    """The things that a column may refer to: those that are stored, and the rows of the import's files."""

    def __init__(self, staging: Staging, definition: Definition, files: list[_File]) -> None:
        self._staging, self._stored, self._files = staging, definition.schema.types, files
        self._read: dict[str, tuple[set[str], dict[str, object]]] = {}

    def likely_types(self, survey: Survey) -> list[str]:
        """Returns the types that a column is named after, or has long ids of, or may have the emails of."""
        words = words_of(survey.name)
        stem = re.sub(" (?:ids?|names?)$", "", words)
        ids = [text for text in survey.samples if _LONG_ID.fullmatch(text) and text.isprintable()]
        has_emails = "mail" not in words and all("@" in text for text in survey.samples)
        in_files = dict.fromkeys(file.type_name for file in self._files if ID in file.table.header)
        return [
            name
            for name in {**self._stored, **dict.fromkeys(file.type_name for file in self._files)}
            if is_named_after(stem, name)
            or (name == USER and has_emails)
            or (name in self._stored and any(has_thing(self._staging, name, text) for text in ids))
            or (name in in_files and any(AN_ID.fullmatch(text) and self.has(name, text) for text in ids))
        ]

    def has(self, type_name: str, written: str) -> bool:
        """Returns whether a text is the id or a name of just one thing."""
        if type_name not in self._read:
            ids, names = self._read[type_name] = set(), {}
            for id, *texts in self._ids_and_names(type_name):
                ids.add(id)
                own = id or object()
                for key in map(name_key, filter(None, texts)):
                    names[key] = own if names.get(key, own) == own else None
        ids, names = self._read[type_name]
        return written in ids or names.get(name_key(written)) is not None

    def _ids_and_names(self, type_name: str) -> Iterator[tuple[str, ...]]:
        fields = name_fields(self._stored[type_name]) if type_name in self._stored else []
        if type_name in self._stored:
            yield from stored_names(self._staging, type_name, fields)
        for file in self._files:
            for _, cells in file.rows() if file.type_name == type_name else ():
                texts = {it.name: cell for _, it, cell in cells if isinstance(cell, str)}
                named = (text for name, text in texts.items() if name in fields or is_usual_name(name, type_name))
                yield texts.get(ID, "").strip(), *named


def _yaml(text: str) -> str:
    return text if _PLAIN_YAML.fullmatch(text) else json.dumps(text, ensure_ascii=False)
