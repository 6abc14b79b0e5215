"""Which field a column's name stands for."""

import unicodedata
from collections.abc import Collection, Iterable

from treadle.errors import BadValue, quoted, suggest
from treadle.values.types import BUILT_IN_FIELDS, CREATED, CREATOR, Field, ThingType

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


class ColumnNames:
    def __init__(self, type: ThingType, ignored: Iterable[str]) -> None:
        self.type = type
        self._fields = type.fields
        self._ignored = {_fold_column(name) for name in ignored}
        self._alike: dict[str, list[Field]] = {}
        for name, field in self._fields.items():
            self._alike.setdefault(_fold_column(name), []).append(field)
        for name, built_in in BUBBLE_NAMES.items():
            self._alike.setdefault(_fold_column(name), [self._fields[built_in]])

    def count_known(self, cells: Iterable[object]) -> int:
        """Counts the cells that name a field, which says how much a row looks like the header."""
        names = {_fold_column(cell) for cell in cells if isinstance(cell, str)}
        return sum(name in self._alike or name in self._ignored for name in names)

    def field(self, name: str) -> Field | None:
        """Returns the field that a column fills, or None for a column that is ignored."""
        folded = _fold_column(name)
        if folded in self._ignored:
            return None
        if name in self._fields:
            return self._fields[name]
        alike = self._alike.get(folded, [])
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

    def no_header(self) -> str:
        fields = ", ".join(f"`{name}`" for name in list(self._fields)[:12])
        return (
            f"No row near the top names a field of {self.type.name}. "
            f"Check --type, or put a header above the data, with names such as {fields}."
        )
