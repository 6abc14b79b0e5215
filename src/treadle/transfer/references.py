"""What becomes of a reference, by its id or by a name, and of its row if it names no thing or several."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256

from treadle.definition.model import Problem
from treadle.errors import BadValue, quoted
from treadle.store.data.layout import Column
from treadle.store.staging.references import Directory, count_missing, dependents
from treadle.store.staging.tables import Staging
from treadle.transfer.files import Files
from treadle.transfer.model import ImportOptions
from treadle.transfer.names import column_key, fold
from treadle.values.convert import checked_text
from treadle.values.types import CREATOR, ID, SLUG, TEXT, USER, Schema, ThingType

USUAL_NAMES = ("name", "title", "email")
_USER_NAMES = ("username", "displayname", "fullname")
DELETED = "(deleted thing)"  # as Bubble exports a reference to one
AN_ID = re.compile("[0-9]{13}x[0-9]{10,20}")
_LONGEST_KEY = 100


def is_usual_name(field: str, type_name: str) -> bool:
    return fold(field) in USUAL_NAMES or (type_name == USER and column_key(field) in _USER_NAMES)


def name_fields(type: ThingType) -> list[str]:
    """Returns the fields that people know a thing by. Bubble's export does not say which one it shows."""
    texts = [field for field in type.declared.values() if field.type == TEXT]
    usual = [it.name for it in texts if is_usual_name(it.name, type.name)] or [it.name for it in texts[:1]]
    return list(dict.fromkeys([*usual, *(field.name for field in texts if field.unique), SLUG]))


def name_key(name: str) -> str:
    """Returns what is the same for all spellings of a name, and short enough for an index."""
    folded = fold(name)
    return folded if len(folded) <= _LONGEST_KEY else f" {sha256(folded.encode()).hexdigest()}"


class References:
    """The references of an import's rows. A link is one to a type that is being imported.

    With `is_whole`, the import holds all things of those types, so an id that it lacks pointed nowhere before.
    """

    def __init__(self, staging: Staging, files: Files, schema: Schema, options: ImportOptions, is_whole: bool) -> None:
        self._staging, self._files, self._schema = staging, files, schema
        self._options, self._is_whole = options, is_whole
        self._lost: defaultdict[str, set[str]] = defaultdict(set)  # by type, the ids and names of bad rows
        self._left_out: dict[Column, list[tuple[int, str]]] = {}  # with their lines
        self._has_usual: set[Column] = set()  # where what is usual in Bubble's exports was left out. It is only counted

    def columns(self, *, links: bool) -> list[Column]:
        types = self._staging.types
        return [it for staged in types.values() for it in staged.references if (it.target in types) is links]

    def lose(self, type_name: str, names: Iterable[str]) -> None:
        """Notes the id and the names of a row that is not imported."""
        for name in names:
            with suppress(BadValue):  # a text that cannot be stored is no thing's name
                self._lost[type_name].add(name_key(checked_text(name) or ""))

    def resolve(self, columns: Sequence[Column]) -> Iterator[tuple[int, str]]:
        """Finds the things that these fields refer to. Yields the bad rows, each with why."""
        for column in columns:
            self._left_out[column] = []
        for target in dict.fromkeys(column.target for column in columns):
            directory = Directory(self._staging, target, name_fields(self._schema.types[target]), name_key)
            to_it = [column for column in columns if column.target == target]
            for line, column, written, is_shared in directory.resolve(to_it, self._lost[target]):
                if reason := self._refusal(column, written, is_shared):
                    yield line, f"Column `{self._files.reader(line).column_of(column.field)}`: {reason}"
                elif written == DELETED or column.field == CREATOR:
                    self._has_usual.add(column)
                else:
                    self._left_out[column].append((line, written))

    def needing(self, lines: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Yields the rows that are bad since these are, each with why: a whole chain at once."""
        needed = [column for column in self.columns(links=True) if not self._may_miss(column)]
        for line, other in dependents(self._staging, needed, lines) if needed and lines else ():
            yield line, f"It refers to {self._files.place(other)}, which was skipped."

    def unresolved(self, lines: range) -> tuple[Problem, ...]:
        found = ((line, column, written) for column, each in self._left_out.items() for line, written in each)
        return tuple(
            self._described(line, column, written, "It was left out.")
            for line, column, written in sorted(found, key=lambda each: each[0])
            if line in lines and line not in self._files.bad
        )

    def counted(self, lines: range) -> tuple[list[str], int]:
        """Returns a note for each column with unknown creators or deleted things, and the number of those creators."""
        notes, creators = [], 0
        for column in sorted(self._has_usual, key=lambda column: (column.field == CREATOR, column.id)):
            if found := count_missing(self._staging, column, lines, None if column.field == CREATOR else DELETED):
                count, line, written = found
                end = "It was left out." if count == 1 else f"It was left out, as were others: {count:,} in all."
                if column.field == CREATOR:
                    creators = count
                    if count_missing(self._staging, column, lines, DELETED) != found:
                        end += f" Import users first, with the creator as their {self._known_by(USER)}."
                notes.append(str(self._described(line, column, written, end)))
        return notes, creators

    def _described(self, line: int, column: Column, written: str, end: str) -> Problem:
        name = self._files.reader(line).column_of(column.field)
        cause = f"Column `{name}`: {quoted(written)} is not a {column.target} in this app."
        return Problem(self._files.place(line), f"{cause} {end}")

    def _known_by(self, type_name: str) -> str:
        return ", ".join(f"`{name}`" for name in name_fields(self._schema.types[type_name])) + f" or `{ID}`"

    def _may_miss(self, column: Column) -> bool:
        return column.field == CREATOR or self._options.clear_missing_references

    def _refusal(self, column: Column, written: str, is_shared: bool) -> str | None:
        target, is_link = column.target, column.target in self._staging.types
        if is_shared:
            fix = "Write its unique id instead."
            if is_link and self._staging.types[target].lacks_ids:
                fix += f" If the {target} things without ids have been imported before, leave them out."
            return f"{quoted(written)} names more than one {target}. {fix}"
        is_dangling = self._is_whole and is_link and AN_ID.fullmatch(written) and written not in self._lost[target]
        if written == DELETED or is_dangling or self._may_miss(column):
            return None
        first = "Correct it" if is_link else f"Import the {target} things first"
        return (
            f"No {target} has {quoted(written)} as its {self._known_by(target)}. "
            f"{first}, or pass --clear-missing-references to leave it out."
        )
