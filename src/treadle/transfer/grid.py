"""What CSV files and sheets share: a header somewhere near the top, and rows of cells below it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import multimode
from typing import TypeAlias

from treadle.errors import BadValue, quoted
from treadle.transfer.amounts import split_amount
from treadle.transfer.model import Cell, Row
from treadle.transfer.names import ColumnNames

Record: TypeAlias = tuple[int, list[Cell]]  # the line that it starts on, and its cells, of which one is not empty

_TOP = 50  # records in which the header is looked for
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d]")
_AMOUNT = re.compile(r"[-\d.,\s]+")


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    cells: Sequence[str]  # "" where a column has no name
    keys: Sequence[str]  # the same, with repeated names told apart
    known: int  # how many name a field or, for a new type, how well the rows below agree with it
    skipped: int  # records above it
    widest: int  # the most cells that a row may have

    @property
    def names(self) -> list[str]:
        return [name for name in self.keys if name]

    def notes(self, where: str) -> tuple[str, ...]:
        return (f"{where} {self.line}: This is the header. What is above it was left out.",) if self.skipped else ()


def find_header(records: Iterable[Record], names: ColumnNames) -> Header | None:
    """Returns the first record that names the most fields."""
    if names.is_new:
        return _guess_header(islice(records, _TOP), names)
    best, known, widths = None, 0, list[int]()
    for line, cells in islice(records, _TOP):  # only the best is kept, since cells may be long
        if (count := names.count_known(cells)) > known:
            best, known = (len(widths), line, cells), count
        widths.append(len(cells))
    return _header(*best, known, widths, names) if best else None


def _guess_header(records: Iterable[Record], names: ColumnNames) -> Header | None:
    """Returns the first record that has a word and is about as full as those below it, as a title is not."""
    top = [(line, [str(cell).strip()[:1000] for cell in cells]) for line, cells in records]
    if not top:
        return None
    widths = [len(cells) for _, cells in top]
    usual = max(multimode(widths))
    # A table's first column may have no name, as when it numbers the rows.
    filled = [len(_filled(cells)) + (len(cells) > 1 and not cells[0] and bool(cells[1])) for _, cells in top]
    wordy = [all(map(_LETTER.match, _filled(cells))) for _, cells in top]
    for index, (line, cells) in enumerate(top):
        # Rows with stray separators are wider than their header, which then shows by having only words.
        is_wide = len(cells) >= min(usual, max(filled)) or (wordy[index] and not any(wordy[index + 1 : index + 2]))
        if is_wide and filled[index] * 2 > max(filled) and any(map(_LETTER.search, cells)):
            rows = sum(not any(row[len(cells) :]) and not any(cells[len(row) :]) for _, row in top[index:])
            return _header(index, line, cells, rows * 10_000 * (len(cells) > 1) + filled[index], widths, names)
    return None


def _header(index: int, line: int, cells: list[Cell], known: int, widths: list[int], names: ColumnNames) -> Header:
    # Some programs end every row but the header with a separator. One wider row alone has a stray separator in it.
    narrowest = min(widths[index + 1 :], default=0)
    texts = [str(cell).strip() for cell in cells]
    return Header(line, texts, names.distinct(texts), known, index, max(len(cells), narrowest))


def rows_below(header: Header, records: Iterator[Record]) -> Iterator[Row]:
    """Yields a row for each of the records that follow the header."""
    named = [(index, name) for index, name in enumerate(header.keys) if name]
    least = named[-1][0] + 1
    unnamed = [index for index in range(header.widest) if index >= least or not header.cells[index]]
    following = next(records, None)
    while following:
        (line, cells), following = following, next(records, None)
        if not least <= len(cells) <= header.widest or any(cell != "" for cell in cells[len(header.cells) :]):
            yield line, _wrong_width(len(cells), least)
        elif cells == header.cells:
            yield line, BadValue("This row repeats the header. Delete it.")
        elif not following and _is_total(cells):
            yield line, BadValue(f"This last row, {quoted(_filled(cells)[0])}, looks like totals. Delete or move it.")
        else:
            row = {name: cells[index] for index, name in named}
            for index in unnamed:
                if index < len(cells) and cells[index] != "":
                    row[f"column {index + 1}"] = cells[index]
            yield line, row


def _wrong_width(count: int, columns: int) -> BadValue:
    fix = "Put quotes around a cell that holds the separator." if count > columns else "Complete it, or delete it."
    return BadValue(f"The header has {columns} column{'s' * (columns > 1)}, but this row has {count}. {fix}")


def _filled(cells: Sequence[Cell]) -> list[str]:
    return [str(cell) for cell in cells if cell != ""]


def _is_total(cells: Sequence[Cell]) -> bool:
    label, *amounts = _filled(cells)
    digits = (amount.digits if (amount := split_amount(text.strip())) else text for text in amounts)
    return bool(_TOTAL.fullmatch(label) and amounts) and all(map(_AMOUNT.fullmatch, digits))
