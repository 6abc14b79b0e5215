"""Reading a workbook."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from treadle.errors import BadValue, TreadleError, suggest
from treadle.transfer.grid import Header, Record, find_header, rows_below
from treadle.transfer.model import Cell, Row, Table
from treadle.transfer.names import ColumnNames
from treadle.transfer.zero_padding import padded, pads
from treadle.values.types import ID, Kind

# A cell that holds an error, or a formula with no saved result. calamine returns both as empty, which would lose data.
_NO_VALUE = re.compile(
    rb'<(?:\w+:)?c (?=[^>]*\br="([A-Z]+\d+)")'
    rb'(?:[^>]*\bt="e"|(?![^>]*\bt="str")[^>]*>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[\w:]+>)(?!\s*<(?:\w+:)?v>[^<]))'
)
_STYLED = re.compile(rb'<(?:\w+:)?c (?=[^>]*\bs="(\d+)")(?:[^>]*\br="([A-Z]+\d+)")?')


def read_xlsx(path: Path, names: ColumnNames, sheet_name: str | None) -> Table:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet, header, others = _choose_sheet(workbook, names, sheet_name)
        kinds = _kinds(header, names)
        with ZipFile(path) as archive:
            xml = _sheet_xml(archive, sheet.name)
            faults, formats = _faults(xml), _padding_formats(archive, xml, kinds)
    except BadValue as error:
        raise TreadleError(f"{path}: {error}") from None
    except (CalamineError, BadZipFile, ElementTree.ParseError, KeyError, OSError) as error:
        raise TreadleError(
            f"{path}: This cannot be read as an xlsx workbook ({error}). Save it again as .xlsx, without a password."
        ) from None

    # Stray spaces are typed by hand. A sheet with ids came from a database, where they are part of the text.
    keeps_spaces = ID in header.cells

    def rows() -> Iterator[Row]:
        records = _records(sheet, faults, trim=not keeps_spaces)
        records = (record for record in records if record[0] > header.line)
        records = _pad(records, formats) if formats else records
        return rows_below(header, _fill_merged(records, sheet, kinds) if sheet.merged_cell_ranges else records)

    where = f"{path}, sheet `{sheet.name}`, row"
    notes = tuple(f"{path}: The sheet `{name}` was left out. To import it, pass --sheet." for name in others)
    return Table(where, header.line, header.names, rows, keeps_spaces=keeps_spaces, notes=header.notes(where) + notes)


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


def _kinds(header: Header, names: ColumnNames) -> dict[int, Kind]:
    """Returns the kind of value in each column that fills a field."""
    kinds = {}
    for column, name in enumerate(header.keys):
        with suppress(BadValue):  # reported when the rows are read
            if name and (field := names.field(name)):
                kinds[column] = field.type.single.kind
    return kinds


def _pad(records: Iterator[Record], formats: Mapping[int, Mapping[int, str]]) -> Iterator[Record]:
    """Replaces each number that has one of the formats with the text that the sheet shows."""
    for line, cells in records:
        for column, by_row in formats.items():
            # A longer number has lost digits, and is refused as it is.
            if (format := by_row.get(line - 1)) and isinstance(number := cells[column], float) and number < 1e15:
                cells[column] = padded(number, format) or BadValue(
                    f"Cell {xl_rowcol_to_cell(line - 1, column)} holds {number:.15g} in the format `{format}`, whose "
                    "leading zeros would be lost. Format the column as text, and enter its values as they are shown."
                )
        yield line, cells


def _fill_merged(records: Iterator[Record], sheet: CalamineSheet, columns: Collection[int]) -> Iterator[Record]:
    """Copies a merged cell's value to its other rows. A row that has nothing else is not a record, so it gets none."""
    merged: dict[int, list[tuple[int, int, int]]] = {}
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        merged.setdefault(top + 1, []).append((left, right, bottom + 1))
    carried: dict[int, tuple[int, Cell]] = {}  # by column, the last line and the value
    for line, cells in records:
        for left, right, last in merged.get(line, ()):
            for column in columns:
                if column == left:
                    carried[column] = last, cells[left]
                elif left < column <= right and cells[left] != "":  # a value for both fields, or only a heading
                    area = f"{xl_rowcol_to_cell(line - 1, left)}:{xl_rowcol_to_cell(last - 1, right)}"
                    fault = f"Cells {area} are merged across columns. Unmerge them, and give each its own value."
                    carried[column] = last, BadValue(fault)
        for column, (last, value) in carried.items():
            if line <= last:
                cells[column] = value
        yield line, cells


def _sheet_xml(archive: ZipFile, sheet_name: str) -> bytes:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[sheet_name]
    link = next(value for name, value in attributes.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
    return archive.read(posixpath.join("/xl", target).lstrip("/"))


def _padding_formats(archive: ZipFile, xml: bytes, kinds: Mapping[int, Kind]) -> dict[int, dict[int, str]]:
    """Returns the formats that show leading zeros, by column and row, in the columns that are read as text."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {entry.get("numFmtId"): entry.attrib["formatCode"] for entry in styles.iterfind("{*}numFmts/*")}
    padding = {id: code for id, code in codes.items() if pads(code)}  # no built-in format does
    by_style = {b"%d" % n: padding.get(xf.get("numFmtId")) for n, xf in enumerate(styles.iterfind("{*}cellXfs/*"))}
    texts = {column for column, kind in kinds.items() if kind not in (Kind.NUMBER, Kind.DATE, Kind.YES_NO)}
    formats: dict[int, dict[int, str]] = {}
    for found in _STYLED.finditer(xml) if texts and any(by_style.values()) else ():
        if format := by_style.get(found[1]):
            if not found[2]:
                raise BadValue(f"A cell in the format `{format}` has no address. Open the file and save it again.")
            row, column = xl_cell_to_rowcol(found[2].decode())
            if column in texts:
                formats.setdefault(column, {})[row] = format
    return formats


def _faults(xml: bytes) -> dict[int, dict[int, BadValue]]:
    """Returns why a cell has no value, by row and column."""
    faults: dict[int, dict[int, BadValue]] = {}
    for found in _NO_VALUE.finditer(xml):
        row, column = xl_cell_to_rowcol(cell := found[1].decode())
        faults.setdefault(row, {})[column] = BadValue(
            f"Cell {cell} holds an error such as #N/A, or a formula that was never calculated. "
            "Correct or clear it in a spreadsheet program, and save the file."
        )
    return faults
