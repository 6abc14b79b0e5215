"""What an import takes and returns, and the one form that every kind of file is read into."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from treadle.definition.model import Problem
from treadle.errors import BadValue, TreadleError, suggest
from treadle.values.types import Schema, ThingType
from treadle.values.words import counted

Format: TypeAlias = Literal["csv", "xlsx", "jsonl"]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
DecimalMark: TypeAlias = Literal[".", ","]

# Text, parsed JSON, a spreadsheet's number or date, or a BadValue for a cell that cannot be read.
Cell: TypeAlias = Any
# The line that a row starts on, with its cells under their columns' names or with why it cannot be read.
Row: TypeAlias = tuple[int, Mapping[str, Cell] | BadValue]

FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """Each field is the command-line flag of the same name, which messages refer to."""

    skip_bad_rows: bool = False
    clear_missing_references: bool = False
    ignore_columns: tuple[str, ...] = ()  # --ignore-column, once for each
    format: Format | None = None  # by default, from the file's extension
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    list_separator: str | None = None


@dataclass(frozen=True, slots=True)
class Imported:
    created: int
    changed: int  # things that were there already and now differ
    skipped: tuple[Problem, ...] = ()  # one for each row left out, in the file's order
    notes: tuple[str, ...] = ()  # what else was left out, or is to be known
    unresolved: tuple[Problem, ...] = ()  # one for each reference that pointed nowhere, and was left out
    unknown_creators: int = 0  # rows whose creator is no user, and was left out
    duplicates: int = 0  # things that were created from rows without ids, and have the values of an earlier thing

    def __str__(self) -> str:
        parts = [f"{self.created:,} created", f"{self.changed:,} changed"]
        for count, noun, fate in (
            (len(self.skipped), "bad row", "skipped"),
            (len(self.unresolved), "reference", "left out"),
            (self.unknown_creators, "creator", "left out"),
            (self.duplicates, "row", "imported twice"),
        ):
            if count:
                parts.append(f"{counted(count, noun)} {fate}")
        return ", ".join(parts)

    @property
    def remarks(self) -> tuple[str | Problem, ...]:
        return *self.notes, *self.unresolved, *self.skipped


@dataclass(frozen=True, slots=True)
class Table:
    """A file's rows. They are read again for each pass, so that a text file is never held in memory."""

    where: str  # a row's place, less its number: "tasks.csv, line"
    header_line: int
    header: Sequence[str]  # in JSON, the first row's keys
    rows: Callable[[], Iterator[Row]]
    untouched: bool = False  # as Bubble or Treadle wrote it, so the notation of its numbers and lists is known
    from_bubble: bool = False  # untouched, and surely Bubble's: it has none of the escapes that Treadle's export adds
    keeps_spaces: bool = False  # a program wrote it, so spaces around a list's items are part of them
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.where.rpartition(", ")[0]

    def place(self, line: int) -> str:
        return f"{self.where} {line}"


def format_of(path: Path) -> Format:
    if (format := FORMATS.get(path.suffix.lower())) is None:
        raise TreadleError(
            f"{path}: The name does not end in .csv, .xlsx, .json or .jsonl. "
            "Save the file as one of those, or say which it is with --format csv, xlsx or jsonl."
        )
    return format


def find_type(schema: Schema, name: str) -> ThingType:
    if name not in schema.types:
        raise TreadleError(f"The app has no type `{name}`. {suggest(name, schema.types)}")
    return schema.types[name]
