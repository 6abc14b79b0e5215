"""Files as people save and type them."""

import csv
import io
from datetime import UTC, date, datetime

import pytest
import xlsxwriter

CLEAN = 'name,price,due\nZoë,1234.5,2024-01-31\n"B, b",2,\n'
DUE = datetime(2024, 1, 30, 23, tzinfo=UTC)
EXPECTED = [("Zoë", 1234.5, DUE), ("B, b", 2, None)]


def one_column(name, cells):
    out = io.StringIO()
    csv.writer(out).writerows([[name], *([cell] for cell in cells)])
    return out.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "name;price;due\nZoë;1.234,5;31.01.2024\nB, b;2;\n;;\n",
        "name\tprice\tdue\nZoë\t1\xa0234,5\t31/1/2024\nB, b\t2\t\n",
        "sep=:\nname:price:due\nZoë:1,234.5:1/31/2024\nB, b:2:",
        '"Tasks" of May\n\nPrice,list\n' + CLEAN,
        ' NAME , Price, due,,\n Zoë , 1.2345E+03, 31 Jan 2024,,\n\n   \n "B, b", 2,,,\n',
        'name,price,due\nZoë,1234.5,2024-01-31,\n"B, b",2,,\n',
        ',due,name,price\n,2024/01/31,Zoë,1234.5\n,,"B, b",\uff12\n',
    ],
)
def test_csv_forms(site, content):
    site.load(content)
    assert site.rows("name", "price", "due") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(site, encoding):
    assert "--encoding" in site.refusal(CLEAN.encode(encoding))
    site.load(CLEAN.encode(encoding), encoding=encoding)
    assert site.rows("name", "price", "due") == EXPECTED


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"name\n" + b"abc\n" * 5000 + b"Zo\xeb\n", {}, "line 5002: This is not UTF-8"),
        (CLEAN, {"encoding": "nonsense"}, "no encoding `nonsense`"),
        ("", {}, "empty"),
        ("a,b\n1,2\n", {}, "No row near the top names a field of Task"),
        ('name\nA\n"B\nC\n', {"skip_bad_rows": True}, "line 3: A cell's opening quote"),
        ("name,code\nA,a\nSmith, John,\n", {}, "line 3: The header has 2 columns, but this row has 3"),
        ("name,Name\nA,B\n", {}, "both `name`"),
        (",name\n0,A\n", {}, '--ignore-column "column 1"'),
        ("name,code\nA,a\nname,code\n", {}, "line 3: This row repeats the header"),
        ("name,price\nA,1\nTotal,1\n", {}, "line 3: This last row, `Total`, looks like totals"),
        ("due\n45293\n", {}, "count of days"),
        ("due\n31/02/2024\n", {}, "not a date"),
        ("price\n1e999\n", {}, "finite"),
        ("price\n1.5\n", {"decimal_mark": ","}, "does not fit --decimal-mark"),
        ("status\nOpne\n", {}, "Did you mean `Open`?"),
        (CLEAN, {"file": "in.pdf"}, "--format"),
        (CLEAN, {"file": "in.xlsx"}, "cannot be read as an xlsx workbook"),
        ('[\n{"name": "A"}', {"file": "in.json"}, "line 2: Expecting `,` or a final `]`"),
        ('{"name": "A"}\n{"name": "B"},\n', {"file": "in.jsonl"}, "line 2: "),
        ('{"name": "A"}\n{"nmae": "B"}\n', {"file": "in.jsonl"}, "line 2: The column `nmae`"),
        ('{"name": "A", "name": "B"}\n', {"file": "in.jsonl"}, "`name` is there twice"),
        ('{"price": NaN}\n', {"file": "in.jsonl"}, "finite"),
        ('{"name": "\\ud800"}\n', {"file": "in.jsonl"}, "not text"),
        ('{"tags": [["a"]]}\n', {"file": "in.jsonl"}, "Expected text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(site, content, options, message):
    assert message in site.refusal(content, **options)


@pytest.mark.parametrize(
    ("field", "cells", "options", "first"),
    [
        ("price", ["1.234", "2,5"], {}, 1234),
        ("price", ["1.234", "0.125"], {}, 1.234),
        ("price", ["1,234", "1,000,000"], {}, 1234),
        ("price", ["1,234", "1 000,5"], {}, 1.234),
        ("price", ["-1,234"], {"decimal_mark": ","}, -1.234),
        ("price", ["12,34,567.5"], {}, 1234567.5),
        ("price", ["1'234"], {}, 1234),
        ("scores", ["1.234 , 2,5"], {}, (1234, 2.5)),
        ("due", ["01/02/2024 1:00", "13/02/2024"], {}, datetime(2024, 2, 1, tzinfo=UTC)),
        ("due", ["01/02/2024 1:00 AM", "02/13/2024"], {}, datetime(2024, 1, 2, tzinfo=UTC)),
        ("due", ["01.02.2024 01:00"], {}, datetime(2024, 2, 1, tzinfo=UTC)),
        ("due", ["02/02/2024 1:00"], {}, datetime(2024, 2, 2, tzinfo=UTC)),
        ("due", ["1/2/24 1:00"], {"date_order": "mdy"}, datetime(2024, 1, 2, tzinfo=UTC)),
        ("days", ["Jan 31, 2024"], {}, (DUE,)),
        ("tags", ["a, b", "c , d"], {}, ("a, b",)),
        ("tags", ["a, b"], {"list_separator": ","}, ("a", "b")),
        ("tags", ["[1]"], {}, ("[1]",)),
        ("name", ["'tis"], {}, "'tis"),
    ],
)
def test_the_column_or_a_flag_settles_the_notation(site, field, cells, options, first):
    site.load(one_column(field, cells), **options)
    assert site.column(field)[0] == first


@pytest.mark.parametrize(
    ("field", "cells", "flag"),
    [
        ("price", ["1.234", "5"], "--decimal-mark"),
        ("price", ["1,234", "1,5", "2.5"], "--decimal-mark"),
        ("due", ["01/02/2024", "2024-01-13"], "--date-order"),
        ("due", ["13/01/24"], "--date-order"),
        ("tags", ["a, b"], "--list-separator"),
    ],
)
def test_ambiguity_stops_even_an_import_that_skips_bad_rows(site, field, cells, flag):
    message = site.refusal(one_column(field, cells), skip_bad_rows=True)
    assert f"line 2: Column `{field}`: `{cells[0]}`" in message
    assert flag in message


def test_json_lines(site):
    content = '\ufeff{"Name": 12345678901234567890123, "price": 1.234, "tags": ["a", null]}\r\n\r\n{"done": true}'
    site.load(content, file="in.JSONL")
    assert site.rows("name", "price", "tags", "done", "rank") == [
        ("12345678901234567890123", 1.234, ("a", None), None, 7),
        (None, None, (), True, 7),
    ]


def test_a_sheet_with_a_title_a_margin_and_other_sheets(site):
    data = [[], [None, "Tasks"], [None, "Name ", "price", "due"], [None, " Zoë", 1234.5, date(2024, 1, 31)], []]
    imported = site.load_sheets({"Notes": [["Read me"]], "Empty": [], "Data": [*data, [None, "B, b", "2"]]})
    assert site.rows("name", "price", "due") == EXPECTED
    assert ["row 3" in imported.notes[0], "`Notes` was left out" in imported.notes[1]] == [True, True]


def test_a_sheets_own_kinds_of_cell(site):
    site.load_sheets({"A": [["name", "code", "done", "scores", "price"], [12, date(2024, 1, 2), True, 1.234, 0]]})
    assert site.rows("name", "code", "done", "scores", "price") == [("12", "2024-01-02", True, (1.234,), 0)]


def test_two_sheets_that_fit_need_a_choice(site):
    sheets = {"May": [["name"], ["A"]], "June": [["name"], ["B"]]}
    assert "--sheet" in site.refusal(sheets)
    assert "Did you mean `June`?" in site.refusal(sheets, sheet="Jun")
    site.load_sheets(sheets, sheet="june")
    assert site.column("name") == ["B"]


@pytest.mark.parametrize(
    ("cell", "message"), [("#N/A", "Cell C3"), ("=1+1", "Cell C3"), (1.2345678901234567e17, "only 15 digits")]
)
def test_a_cell_that_lost_its_value_is_a_bad_row(site, cell, message):
    refusal = site.refusal({"A": [[], [None, "name", "code"], [None, "A", cell]]})
    assert "sheet `A`, row 3: Column `code`" in refusal
    assert message in refusal


def test_a_formula_gives_its_saved_result(site):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["name", "price"])
        sheet.write_formula(1, 0, '="a"&"b"', None, "ab")
        sheet.write_formula(1, 1, "=1+1", None, 2)
    site.load(out.getvalue(), file="in.xlsx")
    assert site.rows("name", "price") == [("ab", 2)]
