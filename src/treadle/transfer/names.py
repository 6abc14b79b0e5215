"""Which field a column's name stands for."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import count

from treadle.definition.compile.names import MAX_NAME
from treadle.errors import BadValue, quoted, suggest
from treadle.values.types import BUILT_IN_FIELDS, CREATED, CREATOR, TEXT, Field, ThingType

BUBBLE_NAMES = {"Creation Date": CREATED, "Creator": CREATOR}


def has_built_in(header: Collection[str]) -> bool:
    return any(name in BUILT_IN_FIELDS or name in BUBBLE_NAMES for name in header)


def is_bubbles(header: Collection[str]) -> bool:
    return CREATED not in header and not BUBBLE_NAMES.keys().isdisjoint(header)


def fold(name: str) -> str:
    """Returns a form of a name that ignores letter case, spacing, and how its accents are stored."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def _fold_column(name: str) -> str:
    return fold(name.replace("_", " "))


def field_name(column: str) -> str:
    """Returns a column's name, changed only where a field could not have it."""
    text = "".join(char if char.isprintable() else " " for char in " ".join(column[: 2 * MAX_NAME].split()))
    text = re.sub(r"^ *#(?= |$)", "number", text).lstrip("# ").replace("`", "'").replace("${", "$ {")
    return " ".join(text[:MAX_NAME].split()) or "unnamed"


def column_key(name: str) -> str:
    """Returns what is the same for a field and all the columns that fill it."""
    return _fold_column(field_name(name)).replace(" ", "")


def stand_in(built_in: str) -> str:
    """Returns the name of the field that takes a built-in field's column, in a type that declares it."""
    return f"{built_in} (imported)"


class ColumnNames:
    def __init__(self, type: ThingType, ignored: Iterable[str], *, is_new: bool = False) -> None:
        """With `is_new`, the type's fields are yet to be proposed, so any other column is a text field."""
        self.type, self.is_new = type, is_new
        self._fields = type.fields
        self._ignored = {_fold_column(name) for name in ignored}
        self._meant: dict[str, str] = {}
        self._alike: dict[str, list[Field]] = {}
        for name, field in self._fields.items():
            self._alike.setdefault(column_key(name), []).append(field)
        for name, built_in in BUBBLE_NAMES.items():
            self._alike.setdefault(column_key(name), [self._fields[built_in]])

    def count_known(self, cells: Iterable[object]) -> int:
        """Counts the cells that name a field, which says how much a row looks like the header."""
        names = {column_key(cell): cell for cell in cells if isinstance(cell, str) and cell.strip()}
        return sum(key in self._alike or _fold_column(name) in self._ignored for key, name in names.items())

    def distinct(self, header: Sequence[str]) -> list[str]:
        """Returns a header with `Name 2` for a second `Name`, and with each `stand_in`, if the type has such fields."""
        keys, taken, names = set(map(column_key, header)), set[str](), []
        for name in header:
            if name and _fold_column(name) not in self._ignored:
                if (own := self._identity(name)) in taken:
                    numbered = (f"{field_name(name)[: MAX_NAME - 10].rstrip()} {number}" for number in count(2))
                    other = next(each for each in numbered if column_key(each) not in keys)
                    keys.add(column_key(other))
                    name = other if self.is_new or self.count_known([other]) else name
                elif own in BUILT_IN_FIELDS and stand_in(own) in self._fields and column_key(stand_in(own)) not in keys:
                    name = stand_in(own)
                taken.add(own)
            names.append(name)
        return names

    def meant(self, columns: Collection[str]) -> dict[str, str]:
        """Returns the `distinct` names of a row's columns. In JSON, any row may bring new ones."""
        if new := [name for name in columns if name not in self._meant]:
            header = [name or field_name(name) for name in (*self._meant, *new)]
            self._meant.update(zip(new, self.distinct(header)[-len(new) :], strict=True))
        return {name: self._meant[name] for name in columns}

    def field(self, name: str) -> Field | None:
        """Returns the field that a column fills, or None for a column that is ignored."""
        if _fold_column(name) in self._ignored:
            return None
        if not (alike := self._candidates(name)) and self.is_new:
            return Field(field_name(name), TEXT)
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise BadValue(
                f"The column {quoted(name)} could be `{alike[0].name}` or `{alike[1].name}`. Spell it as one of them."
            )
        raise BadValue(
            f"The column {quoted(name)} is not a field of {self.type.name}. {suggest(name[:200], self._fields)} "
            f'Rename the column, add the field to the app, or pass --ignore-column "{quoted(name)[1:-1]}".'
        )

    def _candidates(self, name: str) -> list[Field]:
        if name in self._fields:
            return [self._fields[name]]
        alike = self._alike.get(column_key(name), [])
        return [field for field in alike if _fold_column(field.name) == _fold_column(name)] or alike

    def _identity(self, name: str) -> str:
        return alike[0].name if len(alike := self._candidates(name)) == 1 else column_key(name)

    def no_header(self) -> str:
        if self.is_new:
            return "No row near the top looks like a header. Put the columns' names above the data."
        fields = ", ".join(f"`{name}`" for name in list(self._fields)[:12])
        return (
            f"No row near the top names a field of {self.type.name}. "
            f"Check --type, or put a header above the data, with names such as {fields}."
        )
