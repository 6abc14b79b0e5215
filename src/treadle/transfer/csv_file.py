"""Reading and writing CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from treadle.errors import TreadleError
from treadle.transfer.cells import cell_text
from treadle.transfer.grid import Header, Record, find_header, rows_below
from treadle.transfer.lines import read_lines
from treadle.transfer.model import Row, Table
from treadle.transfer.names import ColumnNames, has_built_in, is_bubbles
from treadle.values.types import Value

_SEPARATORS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=([^"\r\n ])"?[,;\s]*', re.IGNORECASE)
# Text that a spreadsheet would run gets one apostrophe in front. So does text that only looks as if it had been given
# one, which is what lets `import` take it off again without ever taking one too many.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def read_csv(path: Path, names: ColumnNames, encoding: str) -> Table:
    csv.field_size_limit(2**31 - 1)  # the default, 128 KB, is less than a text may hold
    first = next(read_lines(path, encoding), "")
    declared = _SEP_LINE.fullmatch(first)
    above = 1 if declared else 0
    found: list[tuple[Header, str]] = []
    for separator in declared[1] if declared else _SEPARATORS:
        if header := find_header(_records(path, encoding, separator, above, strict=False), names):
            found.append((header, separator))
    if not found:
        raise TreadleError(f"{path}: {names.no_header() if first else 'The file is empty. Export or save it again.'}")
    header, separator = max(found, key=lambda candidate: candidate[0].known)

    written = next(islice(read_lines(path, encoding), header.line - 1, None)).rstrip("\r\n")
    is_quoted = written.startswith('"') and written.count('","') == len(header.cells) - 1
    untouched = is_quoted and has_built_in(header.cells)
    from_bubble = untouched and is_bubbles(header.cells)

    def rows() -> Iterator[Row]:
        records = _records(path, encoding, separator, header.line - 1, guarded=not from_bubble)
        next(records, None)
        return rows_below(header, records)

    where = f"{path}, line"
    return Table(where, header.line, header.names, rows, untouched, from_bubble, is_quoted, header.notes(where))


def _records(
    path: Path, encoding: str, separator: str, above: int, *, strict: bool = True, guarded: bool = True
) -> Iterator[Record]:
    """Yields the records after the first `above` lines. Spaces around a cell count only inside its quotes."""
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for text in islice(read_lines(path, encoding), above, None):
            taken.append(text)
            yield text

    line = above + 1
    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict):
            written = "".join(taken)
            if (bare := list(map(str.strip, cells))) != cells:
                cells = [cell if _in_quotes(cell) in written else cell.strip() for cell in cells]
            if guarded and "'" in written:
                cells = [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]
            if any(bare):
                yield line, cells
            line += len(taken)
            taken.clear()
    except csv.Error:
        # Not a row to skip: from here on there is no telling where a row starts.
        raise TreadleError(
            f"{path}, line {line}: A cell's opening quote is not closed just before a separator or a line end. "
            'Close it, and write a quote inside a cell twice: "5"" nail".'
        ) from None


def _in_quotes(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def write_csv(names: Sequence[str], rows: Iterable[Sequence[Value]], out: BinaryIO) -> None:
    text = io.TextIOWrapper(out, encoding="utf-8", newline="")
    try:
        writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(map(_guarded, names))
        writer.writerows(map(_guarded, row) for row in rows)
    finally:
        text.detach()  # flushes, and leaves `out` open


def _guarded(value: Value) -> str:
    text = cell_text(value)
    return "'" + text if _FORMULA.match(text) and not isinstance(value, float) else text
