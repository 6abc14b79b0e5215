"""Writing a workbook."""

import io
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from tempfile import TemporaryDirectory
from typing import BinaryIO

from xlsxwriter import Workbook

from treadle.errors import TreadleError
from treadle.transfer.cells import cell_text
from treadle.values.numbers import DIGITS
from treadle.values.types import ID, Value

MAX_ROWS = 1_048_575  # below the header
MAX_CELL = 32_767  # UTF-16 units

_OTHER_FORMAT = "Export with --format csv or --format jsonl."
# xlsx spells a control character _x0001_. XlsxWriter escapes text that looks like that, but not where two overlap.
_UNESCAPABLE = re.compile(r"_x[0-9a-fA-F]{4}(?:_x[0-9a-fA-F]{4}_|[\x00-\x08\x0b-\x1f\ufffe\uffff])")


class _AllDigits(float):
    """XlsxWriter formats a number to 16 digits, and a double can need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self).upper()


def write_xlsx(names: Sequence[str], rows: Iterable[Sequence[Value]], out: BinaryIO, zone: tzinfo) -> None:
    """Writes nothing to `out` unless everything fits."""
    packed = io.BytesIO()
    with (
        TemporaryDirectory() as scratch,
        Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}) as workbook,
    ):
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(names) - 1, 20)
        as_text = workbook.add_format({"num_format": "@"})  # so that it stays text when someone edits it, too
        as_date = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        as_header = workbook.add_format({"num_format": "@", "bold": True})
        for column, name in enumerate(names):
            sheet.write_string(0, column, name, as_header)
        for count, row in enumerate(rows, 1):
            if count > MAX_ROWS:
                raise TreadleError(f"A sheet holds at most {MAX_ROWS:,} things, and there are more. {_OTHER_FORMAT}")
            for column, value in enumerate(row):
                if isinstance(value, float) and abs(value) < 10**DIGITS:  # a spreadsheet would round a longer one
                    sheet.write_number(count, column, _AllDigits(value))
                elif isinstance(value, datetime) and (clock := _clock_time(value, zone)):
                    sheet.write_datetime(count, column, clock, as_date)
                elif text := cell_text(value):
                    if reason := _cannot_hold(text):
                        place = f"`{names[column]}` of the thing {row[names.index(ID)]}"
                        raise TreadleError(f"{place} does not fit in xlsx: {reason}. {_OTHER_FORMAT}")
                    sheet.write_string(count, column, text, as_text)
    out.write(packed.getbuffer())


def _clock_time(date: datetime, zone: tzinfo) -> datetime | None:
    """Returns a date without a zone, as a spreadsheet has it, or None if that is ambiguous or out of its range."""
    if not 1900 < date.year < 9999:
        return None
    clock = date.astimezone(zone)
    return clock.replace(tzinfo=None) if clock.replace(fold=0).astimezone(UTC) == date else None


def _cannot_hold(text: str) -> str | None:
    if (length := len(text.encode("utf-16-le")) // 2) > MAX_CELL:
        return f"it has {length:,} characters, and a cell holds {MAX_CELL:,}"
    if found := _UNESCAPABLE.search(text):
        return f"{found[0]!r} would be read back as other characters"
    return None
