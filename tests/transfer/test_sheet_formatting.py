"""Formatting that carries data: leading zeros and merged cells."""

import io
import re
from zipfile import ZipFile

import pytest
import xlsxwriter

from treadle.definition import load
from treadle.transfer import ImportOptions

XLSX = {"file": "in.xlsx"}


def workbook(rows, merged=()):
    """A cell may be a pair of a value and its number format. `merged` has pairs of a range and its value."""
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        sheet = book.add_worksheet()
        for area, value in merged:
            sheet.merge_range(area, value)
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if isinstance(cell, tuple):
                    sheet.write(row, column, cell[0], book.add_format({"num_format": cell[1]}))
                elif cell is not None:
                    sheet.write(row, column, cell)
    return out.getvalue()


@pytest.mark.parametrize(
    ("number", "format", "text"),
    [
        (1234, "00000", "01234"),
        (0, "00000", "00000"),
        (1234567, "00000;@", "1234567"),
        (12345678, r"00000\-0000", "01234-5678"),
        (1234567, "00-00", "12345-67"),
        (12, '"{No.} "0000', "{No.} 0012"),
        (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78"),
        (171234, r"\0#", "0171234"),
        ("12", "00000", "12"),
        (1234, "0", "1234"),
        (1234.5, "#,##0.00 [$€-407];[Red]-#,##0.00", "1234.5"),
        (1234, "##0.000E+00", "1234"),
    ],
)
def test_leading_zeros_are_kept_in_text_and_leave_numbers_alone(site, number, format, text):
    site.load(workbook([[None, "name", "tags", "price"], [None, *[(number, format)] * 3]]), **XLSX)
    assert site.rows("name", "price") == [(text, float(number))]
    assert list(site.column("tags")[0]) == [text]


def test_ids_and_references_are_matched_as_shown(site):
    site.create({"name": "7"}, "Project")
    project = site.create({"name": "007"}, "Project")
    rows = [["unique id", "project", "parent"], [(1, "000"), (7, "000"), (2, "000")], [(2, "000")]]
    site.load(workbook(rows), **XLSX)
    assert site.rows("unique id", "project", "parent") == [("001", project, "002"), ("002", None, None)]


def test_options_are_matched_as_shown(site, tmp_path):
    (tmp_path / "app.yaml").write_text("{options: {Area: ['1', '01']}, types: {Shop: {area: Area}}}")
    (path := tmp_path / "in.xlsx").write_bytes(workbook([["area"], [(1, "00")], [1]]))
    site.definition = load(tmp_path, {})
    with site.store.write() as tx:
        tx.catalog.follow(site.definition.schema)
    site.load_files({path: "Shop"}, ImportOptions())
    assert site.column("area", "Shop") == ["01", "1"]


@pytest.mark.parametrize(
    ("number", "format"),
    [(12.5, "00000"), (-12, "00000"), (12, "000.00"), (12, "[>99999]0;00000"), (12, '"0"General')],
)
def test_leading_zeros_that_cannot_be_reproduced_are_refused(site, number, format):
    message = site.refusal(workbook([["price", "name"], [1, (number, format)]]), **XLSX)
    assert f"Cell B2 holds {number} in the format `{format}`" in message
    assert "Format the column as text" in message


def test_a_format_does_not_hide_that_digits_were_lost(site):
    assert "only 15 digits" in site.refusal(workbook([["name"], [(1234567890123456, "0" * 18)]]), **XLSX)


def test_leading_zeros_in_a_cell_without_an_address_are_refused(site):
    out = io.BytesIO()
    with ZipFile(io.BytesIO(workbook([["name"], [(12, "000")]]))) as source, ZipFile(out, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb'<c r="\w+"', b"<c", source.read(name)))
    assert "`000` has no address" in site.refusal(out.getvalue(), **XLSX)


def test_every_row_of_a_merged_cell_gets_its_value(site):
    rows = [[], ["name", "code", "price"], [(12, "000"), "a"], [None, "b"], [None, "c"], [None, "d"]]
    imported = site.load(workbook(rows, [("A1:C1", "name"), ("A3:A5", ""), ("C4:C900", 5)]), **XLSX)
    assert site.rows("name", "code", "price") == [("012", "a", None), ("012", "b", 5), ("012", "c", 5), (None, "d", 5)]
    assert "row 2: This is the header" in imported.notes[0]


def test_cells_that_are_merged_only_for_their_size_are_read_once(site):
    merged = [("A1:B2", "name"), ("C1:C2", "price"), ("A3:B4", "a"), ("C3:C4", 1), ("A5:C5", "")]
    site.load(workbook([], merged), **XLSX)
    assert site.rows("name", "price") == [("a", 1)]


def test_a_cell_merged_across_fields_is_refused(site):
    message = site.refusal(workbook([["name", "code"], [], ["a", "b"]], [("A2:B2", "Fruit")]), **XLSX)
    assert "row 2: Column `code`: Cells A2:B2 are merged across columns. Unmerge them" in message


def test_an_error_in_a_merged_cell_makes_all_its_rows_bad(site):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["code", "a", "b", "c"])
        sheet.write("B1", "name")
        sheet.merge_range("B2:B3", "")
        sheet.write_formula("B2", "=NA()", None, "#N/A")
    assert len(site.load(out.getvalue(), skip_bad_rows=True, **XLSX).skipped) == 2
    assert site.column("code") == ["c"]
