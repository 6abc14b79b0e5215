"""The type of field that holds all of a column's cells, with nothing lost. In doubt that is text."""

import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal

from treadle.errors import BadValue
from treadle.transfer.amounts import split_amount
from treadle.transfer.columns import Ambiguous, Column
from treadle.transfer.model import Cell
from treadle.transfer.notation import DECIMAL_MARK
from treadle.transfer.references import DELETED
from treadle.values.dates import parse_microseconds
from treadle.values.types import DATE, FILE, NUMBER, TEXT, YES_NO, Kind, ValueType, list_of

_SAMPLES = 5
_LONGEST_ITEM = 80  # characters. A longer one is prose
_NAME = re.compile("name|title|email")
_CODE = re.compile(  # a column of digits that are not for counting
    r"(?:^| )(?:id|code|zip|zipcode|postcode|plz|phone|telephone|tel|mobile|fax|sku|isbn|ean|upc|barcode"
    r"|ssn|pin|version|(?:account|card|phone|serial|tracking) (?:number|no))s?(?: \d+)?$"
)
_FILE = re.compile(
    r"//[\w.-]+\.\w+/\S.*|https?://(?:\S*(?:cdn\.bubble\.io|/appforest_uf|/fileupload)/.+"
    r"|[^/\s]+/[^?#]+\.(?:png|jpe?g|gif|webp|svg|heic|pdf|docx?|xlsx?|pptx?|csv|zip|mp[34]|mov|wav)(?:\?\S*)?)",
    re.IGNORECASE,
)
_SMALL_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,8})(?:\.[0-9]{1,6})?")


def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


class Survey:
    """What a first pass over a column shows: whether it has lists, and a few of its items."""

    def __init__(self, name: str, separator: str) -> None:
        self.name, self._separator = name, separator
        self.samples: list[str] = []
        self.is_nested = False  # it has a JSON object, or an array in an array
        self._filled = self._joined = 0
        self._has_array = self._has_prose = self._has_faults = False

    def add(self, cell: Cell) -> None:
        if isinstance(cell, BadValue):
            self._has_faults = True
            return
        if isinstance(cell, str):
            items = cell.split(self._separator)
            self._joined += len(items) > 1 or (cell.startswith("[") and cell.endswith("]"))
            self._has_prose |= "\n" in cell or (len(cell) > _LONGEST_ITEM and max(map(len, items)) > _LONGEST_ITEM)
        else:
            items = cell if isinstance(cell, list) else [cell]
            self._has_array |= items is cell
            self.is_nested |= any(isinstance(item, dict | list) for item in items)
        self._filled += cell is not None and cell != ""
        if len(self.samples) < _SAMPLES:
            texts = (str(item).strip() for item in items[:_SAMPLES] if item is not None)
            self.samples += [text for text in texts if text and text != DELETED]

    @property
    def fallback(self) -> ValueType:
        return list_of(TEXT) if self._has_array else TEXT

    def candidates(self, things: list[ValueType]) -> list[ValueType]:
        """Returns the types to try, the best first. `things` are those that it may refer to."""
        words = words_of(self.name)
        if not self.samples:
            return [NUMBER] if self._has_faults else []  # numbers whose format a text cannot follow
        if _NAME.fullmatch(words):
            return []
        items = things if _CODE.search(words) else [*things, YES_NO, NUMBER, DATE, FILE]
        if not (self._joined or self._has_array):
            return items
        # Text too has ` , ` now and then.
        is_list = not self._has_prose and (self._joined * 10 >= self._filled or words.endswith("s"))
        return [list_of(item) for item in (*items, *[TEXT] * is_list)]


class Trial:
    """Finds out whether one type holds a column, by reading its cells as an import would."""

    def __init__(self, type: ValueType, is_known: Callable[[str, str], bool], *, is_built_in: bool = False) -> None:
        """`is_known` says whether a text names one thing of a type."""
        self.type, self._item, self._is_known, self._is_built_in = type, type.single, is_known, is_built_in
        self.fits = True
        self.doubt: str | None = None  # why it is not proposed, although it fits
        self.found = self.missing = 0  # references

    def add(self, column: Column, cell: Cell) -> None:
        try:
            items = column.items(cell)
            self.fits = all(self._looks_right(item) for item in items if item is not None and item != "")
            value = column.read(cell) if self.fits else None
        except Ambiguous as error:
            self.doubt = self.doubt or str(error)
        except BadValue:
            self.fits = False
        else:
            if self._item.kind is Kind.THING:
                for written in filter(None, value if isinstance(value, tuple) else (value,)):
                    if self._is_known(self._item.name, written):
                        self.found += 1
                    elif written != DELETED:
                        self.missing += 1

    def _looks_right(self, item: Cell) -> bool:
        """Returns whether an item is of this type, and not merely one that could be read so."""
        if isinstance(item, str) and not (item := item.strip()):
            return True
        match self._item.kind:
            case Kind.YES_NO:
                return isinstance(item, bool) or (isinstance(item, str) and not item.isdigit())
            case Kind.NUMBER:
                return _is_quantity(item)
            case Kind.DATE if not self._is_built_in:
                if isinstance(item, str) and parse_microseconds(item):
                    self.doubt = self.doubt or "It has microseconds, and a date keeps only milliseconds."
                return isinstance(item, date) or (isinstance(item, str) and not item.lstrip("-").isdigit())
            case Kind.FILE:
                return isinstance(item, str) and bool(_FILE.fullmatch(item))
        return True


def _is_quantity(item: Cell) -> bool:
    """Returns whether a number would keep all that a cell says, as it does not of a code, an id or a phone number."""
    if isinstance(item, float):  # from a sheet, which makes a number of any digits that are typed
        return not (item.is_integer() and 1e9 <= item < 1e15)
    if isinstance(item, int | Decimal):
        return isinstance(item, int) or Decimal(repr(float(item))) == item
    if not isinstance(item, str):
        return False
    if _SMALL_NUMBER.fullmatch(item):
        return True
    if not (amount := split_amount(item)) or not (readings := DECIMAL_MARK.readings(item)):
        return False
    written, _, exponent = amount.digits.lstrip("-").lower().partition("e")
    digits, has_cents = re.sub(r"\D", "", written), bool(re.search(r"[.,](?:\d{0,2}|\d{4,})$", written))
    if re.match(r"0\d", written) or (exponent.isdigit() and not has_cents):  # 007, 12E4
        return False
    if len(digits) > 15 and any(digits.strip("0") not in re.sub(r"\D", "", each) for each in readings.values()):
        return False
    if has_cents or exponent or (amount.currency and not re.search(r"[^\W\d]", item)):
        return True
    if amount.currency or "+" in item:  # R100, +4930123456
        return bool(amount.currency) and item[0].isdigit() and " " in item
    return "," in written or len(digits) < 9
