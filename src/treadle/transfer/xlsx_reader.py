"""Reading a workbook."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol

from treadle.errors import BadValue, TreadleError, suggest
from treadle.transfer.grid import Header, Record, find_header, rows_below
from treadle.transfer.model import Row, Table
from treadle.transfer.names import ColumnNames
from treadle.values.types import ID

# A cell that holds an error, or a formula with no saved result. calamine returns both as empty, which would lose data.
_NO_VALUE = re.compile(
    rb'<(?:\w+:)?c (?=[^>]*\br="([A-Z]+\d+)")'
    rb'(?:[^>]*\bt="e"|(?![^>]*\bt="str")[^>]*>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[\w:]+>)(?!\s*<(?:\w+:)?v>[^<]))'
)


def read_xlsx(path: Path, names: ColumnNames, sheet_name: str | None) -> Table:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet, header, others = _choose_sheet(workbook, names, sheet_name)
        faults = _faults(path, sheet.name)
    except BadValue as error:
        raise TreadleError(f"{path}: {error}") from None
    except (CalamineError, BadZipFile, ElementTree.ParseError, KeyError, OSError) as error:
        raise TreadleError(
            f"{path}: This cannot be read as an xlsx workbook ({error}). Save it again as .xlsx, without a password."
        ) from None

    def rows() -> Iterator[Row]:
        # Stray spaces are typed by hand. A sheet with ids came from a database, where they are part of the text.
        records = _records(sheet, faults, trim=ID not in header.cells)
        return rows_below(header, (record for record in records if record[0] > header.line))

    where = f"{path}, sheet `{sheet.name}`, row"
    notes = tuple(f"{path}: The sheet `{name}` was left out. To import it, pass --sheet." for name in others)
    return Table(where, header.line, header.names, rows, notes=header.notes(where) + notes)


def _choose_sheet(
    workbook: CalamineWorkbook, names: ColumnNames, wanted: str | None
) -> tuple[CalamineSheet, Header, list[str]]:
    """Returns the one sheet whose header fits best, and the names of the others that hold anything."""
    worksheets = [about for about in workbook.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        candidates = [about.name for about in worksheets if about.visible == SheetVisibleEnum.Visible]
    elif not (candidates := [about.name for about in worksheets if about.name.casefold() == wanted.casefold()]):
        raise BadValue(f"There is no sheet `{wanted}`. {suggest(wanted, (about.name for about in worksheets))}")
    sheets = [sheet for sheet in map(workbook.get_sheet_by_name, candidates) if sheet.start is not None]
    found = [(sheet, header) for sheet in sheets if (header := find_header(_records(sheet, {}, trim=True), names))]
    if not found:
        raise BadValue(names.no_header() if sheets else "There is nothing in it. Export or save it again.")
    most = max(header.known for _, header in found)
    (sheet, header), *rivals = (candidate for candidate in found if candidate[1].known == most)
    if rivals:
        raise BadValue(
            f"The sheets `{sheet.name}` and `{rivals[0][0].name}` both fit {names.type.name}. "
            f'Choose one, as with --sheet "{sheet.name}".'
        )
    return sheet, header, [other.name for other in sheets if other is not sheet]


def _records(sheet: CalamineSheet, faults: Mapping[int, Mapping[int, BadValue]], *, trim: bool) -> Iterator[Record]:
    margin = [""] * (sheet.start[1] if sheet.start else 0)  # calamine starts at row 1, but at the first used column
    for index, found in enumerate(sheet.iter_rows()):
        cells: list[object] = [*margin, *found]
        for column, fault in faults.get(index, {}).items():
            cells[column : column + 1] = [fault]
        bare = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
        if bare.count("") < len(bare):
            yield index + 1, bare if trim else cells


def _faults(path: Path, sheet_name: str) -> dict[int, dict[int, BadValue]]:
    """Returns why a cell has no value, by row and column."""
    with ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[sheet_name]
        link = next(value for name, value in attributes.items() if name.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
        xml = archive.read(posixpath.join("/xl", target).lstrip("/"))
    faults: dict[int, dict[int, BadValue]] = {}
    for found in _NO_VALUE.finditer(xml):
        row, column = xl_cell_to_rowcol(cell := found[1].decode())
        faults.setdefault(row, {})[column] = BadValue(
            f"Cell {cell} holds an error such as #N/A, or a formula that was never calculated. "
            "Correct or clear it in a spreadsheet program, and save the file."
        )
    return faults
