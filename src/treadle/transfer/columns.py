"""A column's cells as the values of its field."""

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from treadle.definition.model import Definition
from treadle.errors import BadValue, TreadleError, quoted
from treadle.transfer.amounts import groups_with_comma, split_amount, why_not_a_number
from treadle.transfer.json_array import DECODER, JSON_ERRORS
from treadle.transfer.model import Cell, ImportOptions, Table
from treadle.transfer.notation import (
    BUBBLE_SEPARATOR,
    DATE_ORDER,
    DECIMAL_MARK,
    LIST_SEPARATOR,
    Notation,
    has_short_year,
)
from treadle.values.convert import checked_text, from_json, from_text
from treadle.values.dates import parse_date
from treadle.values.lists import MAX_ITEMS
from treadle.values.numbers import MAX_EXACT, number_text
from treadle.values.types import BUILT_IN_FIELDS, Field, Kind, Value

# The usual number has one reading and is not too long, so it is read in 0.3 µs instead of 2.7.
_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(?:\.(?:\d\d?|\d{4,20}))?")
_DAY_COUNT = re.compile(r"\d{5}(?:[.,]\d+)?")
_DOTTED_DATE = re.compile(r"\d+\.")


class Ambiguous(TreadleError):
    """A cell with two readings. It stops the import, as skipping it would skip every row like it."""


class Column:
    """Reads one column's cells. References come out as they are written: an id or a name."""

    def __init__(self, name: str, field: Field, table: Table, definition: Definition, options: ImportOptions) -> None:
        self.name, self.field = name, field
        self._table, self._options = table, options
        self._schema, self._zone = definition.schema, definition.settings.zone
        self._item = field.type.single
        self._evidence: dict[Notation, set[str]] = {}
        self._currency: tuple[str, str] | None = None  # the first, and its cell
        self._from_treadle = BUILT_IN_FIELDS.keys() <= set(table.header)
        readers: dict[Kind, Callable[[str], Value]] = {
            Kind.TEXT: checked_text,
            Kind.FILE: self._file,
            Kind.NUMBER: self._number,
            Kind.DATE: lru_cache(1024)(self._date),  # a parse takes 4 µs, and Bubble's dates repeat
        }
        self._from_text = readers.get(self._item.kind) or lru_cache(1024)(self._plain)
        self.read: Callable[[Cell], Value] = self._list if field.type.kind is Kind.LIST else self._single

    def items(self, cell: Cell) -> list[Cell]:
        """Returns a cell's items as they are written. It is itself the one item, unless it is a list."""
        if isinstance(cell, str) and self.field.type.kind is Kind.LIST:
            return self._split(cell)
        return cell if isinstance(cell, list) else [cell]

    def _single(self, cell: Cell) -> Value:
        if isinstance(cell, str):
            return self._from_text(cell)
        if isinstance(cell, BadValue):
            raise BadValue(*cell.args)
        if isinstance(cell, date | time | timedelta):
            return self._spreadsheet_date(cell)
        if isinstance(cell, float) and self._item.kind is Kind.NUMBER:
            if abs(cell) >= MAX_EXACT and not self._from_treadle:  # the sheet has already rounded it
                raise BadValue(
                    f"`{cell:.15g}` is too long for a number cell, which keeps only 15 digits. "
                    "Format the column as text and enter its values again. For an id, declare the field as text."
                )
        elif isinstance(cell, float):
            if abs(cell) >= 1e15:
                raise BadValue(
                    f"`{cell:.15g}` is stored as a number, which keeps only 15 digits. "
                    "Format the column as text, and enter its values again."
                )
            return self._from_text(number_text(cell))
        return from_json(cell, self._item, self._schema, self._zone)

    def _plain(self, text: str) -> Value:
        return from_text(text.strip(), self._item, self._schema, self._zone)

    def _file(self, text: str) -> Value:
        # Bubble leaves the scheme to the browser. Treadle's own export holds what was stored, whatever that was.
        return checked_text("https:" + text if text.startswith("//") and not self._from_treadle else text)

    def _number(self, text: str) -> Value:
        if _PLAIN_NUMBER.fullmatch(text) and self._options.decimal_mark != ",":
            return float(text)
        if not (text := text.strip()):
            return None
        amount = split_amount(text)
        has_point = self._table.untouched if amount and amount.is_bare else groups_with_comma(text)
        usual = "." if has_point else None
        if not amount or not (reading := self._settle(DECIMAL_MARK, text, self._options.decimal_mark, usual)):
            raise BadValue(why_not_a_number(text))
        if amount.currency:
            currency, first = self._currency = self._currency or (amount.currency, text)
            if currency != amount.currency:
                raise Ambiguous(
                    f"{quoted(text)} is in another currency than {quoted(first)}, and a number keeps none. "
                    "Move the currencies to a column of their own, or declare the field as text."
                )
        return self._plain(reading)

    def _date(self, text: str) -> Value:
        if not (text := text.strip()):
            return None
        if _DAY_COUNT.fullmatch(text):
            raise BadValue(
                f"{quoted(text)} looks like a spreadsheet's count of days. Format the column as dates, and save again."
            )
        if has_short_year(text) and not self._options.date_order:
            raise Ambiguous(
                f"{quoted(text)} does not show its century. Write years in full, or pass --date-order dmy, mdy or ymd "
                "to read them as 1969 to 2068."
            )
        usual = "dmy" if _DOTTED_DATE.match(text) else None
        return parse_date(self._settle(DATE_ORDER, text, self._options.date_order, usual) or text, self._zone)

    def _spreadsheet_date(self, cell: date | time | timedelta) -> Value:
        if self._item.kind is Kind.DATE and isinstance(cell, datetime):
            return parse_date((cell + timedelta(microseconds=500)).isoformat(timespec="milliseconds"), self._zone)
        return self._from_text(str(cell))

    def _list(self, cell: Cell) -> Value:
        items = [] if cell is None else self.items(cell)
        if len(items) > MAX_ITEMS:
            raise BadValue(f"A list holds at most {MAX_ITEMS:,} items, and this one has {len(items):,}. Split it.")
        return tuple(map(self._single, items))

    def _split(self, text: str) -> list[Cell]:
        if not text.strip():
            return []
        if (items := self._json_list(text)) is not None:
            return items
        is_known = self._table.untouched or self._options.list_separator
        if not is_known and self._item.kind is not Kind.DATE:  # "Aug 7, 2025" is one date
            self._settle(LIST_SEPARATOR, text, None)
        return self._pieces(text)

    def _json_list(self, text: str) -> list[Cell] | None:
        if not text.startswith("[") or self._table.from_bubble:
            return None
        try:
            items: list[Cell] = DECODER.decode(text)
        except (BadValue, *JSON_ERRORS):
            return None
        if self._item.kind is Kind.TEXT and not all(item is None or isinstance(item, str) for item in items):
            return None  # the text "[1]"
        return items

    def _pieces(self, text: str) -> list[str]:
        pieces = text.split(separator := self._options.list_separator or BUBBLE_SEPARATOR)
        return pieces if self._table.keeps_spaces and separator == BUBBLE_SEPARATOR else list(map(str.strip, pieces))

    def _settle(self, notation: Notation, text: str, given: str | None, usual: str | None = None) -> str | None:
        """Returns the reading that the flag, the text or the rest of the column calls for, or None if it has none."""
        if not (readings := notation.readings(text)):
            return None
        if given is not None:
            if given not in readings:
                raise BadValue(f'{quoted(text)} does not fit {notation.flag} "{given}". Correct one or the other.')
            return readings[given]
        if len(meanings := set(readings.values())) == 1:
            return meanings.pop()
        if notation not in self._evidence:
            others = map(notation.readings, self._texts(whole=notation is LIST_SEPARATOR))
            self._evidence[notation] = {key for other in others if len(other) == 1 for key in other}
        shown = self._evidence[notation] or ({usual} if usual else set())
        if len(shown) == 1:
            return readings[next(iter(shown))]
        choices = " or ".join(f'{notation.flag} "{key}" for {reading}' for key, reading in readings.items())
        why = "the column has both forms" if shown else "nothing else in the column settles it"
        raise Ambiguous(f"{quoted(text)} is ambiguous, and {why}. Pass {choices}.")

    def _texts(self, whole: bool) -> Iterator[str]:
        """Yields the column's texts, in one more pass over the file. Only an ambiguous cell makes that necessary."""
        split = self.field.type.kind is Kind.LIST and not whole
        for _, cells in self._table.rows():
            if not isinstance(cells, BadValue) and isinstance(text := cells.get(self.name), str):
                yield from map(str.strip, self._pieces(text) if split else (text,))
