"""The types that an import proposes. Each is added to the app, and the same file is then imported into it."""

import csv
import io
import json
import textwrap
from datetime import UTC, date, datetime, time

import pytest
import xlsxwriter

from treadle.definition import load
from treadle.errors import TreadleError
from treadle.transfer import ImportOptions, MissingTypes, types_in

APP = "types:\n  Project: {name: text}\n"
P1, P2, N1, N2, GONE = (f"1700000000000x10000000000000000{number}" for number in range(5))


@pytest.fixture
def site(site):
    use(site, APP)
    return site


def use(site, text):
    (site.folder / "app.yaml").write_text(text)
    site.definition = load(site.folder, {})
    with site.store.write() as tx:
        tx.catalog.follow(site.definition.schema)


def adopt(site, importing):
    """Pastes the proposal from the message into the app, and imports again."""
    with pytest.raises(MissingTypes) as caught:
        importing()
    use(site, APP + textwrap.dedent(str(caught.value).split("\n\n")[1]).removeprefix("types:\n") + "\n")
    importing()
    return caught.value.proposal


def propose(site, content, **options):
    proposal = adopt(site, lambda: site.load(content, type="Note", **options))
    return proposal.types["Note"], "\n".join(proposal.notes)


def table(columns, **dialect):
    out, height = io.StringIO(), max(map(len, columns.values()))
    rows = zip(*([name, *cells, *[""] * (height - len(cells))] for name, cells in columns.items()), strict=True)
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


TEXTS = {
    "padded": ["10115", "01067"],
    "long": ["1", "12345678901234567890"],
    "calls": ["4155550123", "2125550199"],
    "abroad": ["+4930123", "+331234"],
    "spaced": ["612 345 678"],
    "hosts": ["192.168.100.200"],
    "parts": ["12E4", "7"],
    "rooms": ["R100", "TOP 10"],
    "precise": ["0.12345678901234567891"],
    "zip": ["10115"],
    "customerId": ["17"],
    "title": ["1984"],
    "mixed": ["$5.00", "6.00 €"],
    "unclear": ["1,234"],
    "days": ["01/02/2024"],
    "micro": ["2024-01-31T09:00:00.123456Z"],
    "late": ["1", "2", "n/a"],
    "site": ["https://example.com/about"],
    "prose": ["Well , " + "so " * 40 + "it is"],
    "brackets": ["[1] see below"],
    "blank": [""],
}
TYPED = {
    "count": (["0", "1"], "number", 0),
    "amount": (["(7.25)", "$1,234.50", "3"], "number", -7.25),
    "preis": (["1.234", "2,5"], "number", 1234),
    "share": (["0.30000000000000004", "1.5e-7"], "number", 0.1 + 0.2),
    "paid": (["yes", "", "FALSE"], "yes/no", True),
    "due": (["01/02/2024", "13/02/2024"], "date", datetime(2024, 2, 1, tzinfo=UTC)),
    "photo": (["//cdn.example.com/f1/a b", "https://example.com/b.PNG"], "file", "https://cdn.example.com/f1/a b"),
    "tags": (["red , blue", "green"], "list of text", ("red", "blue")),
    "scores": (["1 , 2.5", "3"], "list of number", (1, 2.5)),
    "lockers": (["01 , 2"], "list of text", ("01", "2")),
    "visits": (["Jan 5, 2030 , Jan 6, 2030"], "list of date", tuple(datetime(2030, 1, n, tzinfo=UTC) for n in (5, 6))),
}


@pytest.mark.parametrize("file", ["in.csv", "in.json"])
def test_each_column_gets_a_type_that_loses_nothing(site, file):
    content = table(TEXTS | {name: cells for name, (cells, _, _) in TYPED.items()})
    fields, notes = propose(
        site, content if "csv" in file else json.dumps([*csv.DictReader(io.StringIO(content))]), file=file
    )
    assert fields == dict.fromkeys(TEXTS, "text") | {name: type for name, (_, type, _) in TYPED.items()}
    for name, cells in TEXTS.items():
        assert [text or "" for text in site.column(name, "Note")[: len(cells)]] == cells
    assert site.rows(*TYPED, type="Note")[0] == tuple(first for _, _, first in TYPED.values())
    assert all(word in notes for word in ("--decimal-mark", "--date-order", "another currency", "microseconds"))


def test_an_ambiguous_column_that_is_called_after_a_type_has_its_note(site):
    fields, notes = propose(site, 'users\n"2,500"\n')
    assert fields == {"users": "text"} and "--decimal-mark" in notes


def test_flags_count(site):
    content = 'a,b,c,d\n"1,234",01/02/2024,x|y,z\n'
    fields, _ = propose(site, content, decimal_mark=".", date_order="dmy", list_separator="|", ignore_columns=("d",))
    assert fields == {"a": "number", "b": "date", "c": "list of text"}


def test_json_has_types_of_its_own(site):
    rows = '{"n": 1700000000000, "big": 9007199254740993, "ok": true, "list": [], "Key": 1}\n'
    rows += '{"n": 0.5, "either": true, "list": [1, null], "key": "b", "": "c"}\n{"either": 1, "key": "d"}'
    assert propose(site, rows, file="in.jsonl")[0] == {
        "n": "number",
        "big": "text",
        "ok": "yes/no",
        "list": "list of number",
        "Key": "number",
        "either": "text",
        "key 2": "text",
        "unnamed": "text",
    }
    expected = [("9007199254740993", 1, None), (None, None, "b"), (None, None, "d")]
    assert site.rows("big", "Key", "key 2", type="Note") == expected


def test_a_sheet_has_types_of_its_own(site):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["Notes of May"])
        sheet.write_row(2, 0, ["n", "day", "ok", "calls", "area", "at"])
        sheet.write_row(3, 0, [1.234, date(2024, 1, 2), True, 4155550123])
        sheet.write(3, 4, 1067, workbook.add_format({"num_format": "00000"}))
        sheet.write(3, 5, time(9, 30), workbook.add_format({"num_format": "hh:mm"}))
    fields, _ = propose(site, out.getvalue(), file="in.xlsx")
    assert list(fields.values()) == ["number", "date", "yes/no", "text", "text", "text"]
    assert site.rows("calls", "area", "at", type="Note") == [("4155550123", "01067", "09:30:00")]


def test_odd_column_names(site):
    names = ["", "#", "# of items", "a: b", "Name", "Name", "name", "First Name", "firstname", "`x` ${y}", "two\nlines"]
    names += ["yes", "2024", "*", "名前", "x" * 300, "x" * 301, "- a #b", "Name 3", "'q\"", "<<", "null"]
    out = io.StringIO()
    csv.writer(out).writerows([names, [f"cell {number}" for number in range(len(names))]])
    fields, _ = propose(site, out.getvalue())
    assert list(fields)[:8] == [
        "number",
        "number of items",
        "a: b",
        "Name",
        "Name 2",
        "name 4",
        "First Name",
        "firstname 2",
    ]
    assert site.rows("column 1", *list(fields)[:-1], type="Note") == [tuple(f"cell {n}" for n in range(len(names)))]


@pytest.mark.parametrize(
    "content",
    [
        "Notes of May\n\nwho;sum\nAnn, B.;1,5\nBo, C.;2,5\n",
        "Notes;\nwho;sum\nAnn, B.;1,5\nBo, C.;2,5\n",
        "who\tsum\r\nAnn, B.\t1.5\t\r\nBo, C.\t2.5\t\r\n",
        'who,sum,,\n"Ann, B.",1.5,,\n"Bo, C.",2.5,,\n',
    ],
)
def test_the_header_and_the_separator_are_found_without_fields(site, content):
    assert propose(site, content)[0] == {"who": "text", "sum": "number"}
    assert site.rows("who", "sum", type="Note") == [("Ann, B.", 1.5), ("Bo, C.", 2.5)]


def test_a_row_with_a_stray_separator_is_not_taken_for_the_header(site):
    content = "who,sum\nAnn, B.,1\nBo, C.,2\nCy,3\n"
    assert propose(site, content, skip_bad_rows=True)[0] == {"who": "text", "sum": "number"}


def test_a_built_in_field_takes_only_a_column_that_fits_it(site):
    columns = {"Slug": ["a", "a"], "Creator": ["Monet"], "Modified Date": ["never"], "created_date": ["2024-01-31"]}
    fields, notes = propose(site, table(columns))
    assert fields == dict.fromkeys(["Slug (imported)", "Creator", "Modified Date (imported)"], "text")
    [first, _] = site.rows(*fields, "Created Date", type="Note")
    assert first == ("a", "Monet", "never", datetime(2024, 1, 31, tzinfo=UTC))
    assert "does not fit the built-in `Slug`" in notes
    assert site.load(site.export("csv", "Note"), type="Note").changed == 0


def test_references(site_on_each_database):
    use(site := site_on_each_database, APP)
    site.load(f"name,unique id\nShop,{P1}\nBlog,{P2}\nOld,1\n", type="Project")
    site.load("email\nada@example.com\n", type="User")
    columns = {
        "for": [P1, "(deleted thing)"],
        "also": [f"{P1} , {P2}"],
        "Project": ["shop", "Blog"],
        "project_id": ["1"],
        "reply to": ["", N1],
        "owner": ["ada@example.com"],
        "email": ["ada@example.com"],
        "quantity": ["1"],
        "was": [P1, GONE],
        "other": [GONE],
        "Creator": ["(App admin)", "bob"],
        "unique id": [N1, N2],
    }
    fields, notes = propose(site, table(columns, quoting=csv.QUOTE_ALL))
    assert list(fields.values()) == [
        *("Project", "list of Project", "Project", "Project", "Note", "User", "text", "number", "text", "text")
    ]
    assert site.rows("Project", "reply to", "was", type="Note") == [(P1, None, P1), (P2, N1, GONE)]
    assert all(text in notes for text in ("1 reference in it would not", "no type has its ids", "no user in 1 row"))


def test_a_folder_gets_all_its_types_and_the_fields_of_its_users(site):
    files = {
        "Line-Items": {"of": [N1], "Category": ["Tea"], "Creator": ["ada"], "unique id": [P1]},
        "Categories-modified--": {"name": ["Tea"], "first": [P1], "unique id": [N1]},
        "Subscribers": {"email": ["bo@example.com"]},
        "Users": {"email": ["ada@example.com"], "username": ["ada"], "unique id": [P2]},
    }
    (folder := site.folder / "exports").mkdir()
    for name, columns in files.items():
        (folder / f"export_All-{name}_2030-01-01_10-00-00.csv").write_text(table(columns, quoting=csv.QUOTE_ALL))
    options = ImportOptions()
    proposal = adopt(
        site, lambda: site.load_files(types_in(folder, site.definition.schema, options), options, is_whole=True)
    )
    assert proposal.types == {
        "Category": {"name": "text", "first": "Line Item"},
        "Line Item": {"of": "Category", "Category": "Category"},
        "Subscriber": {"email": "text"},
        "User": {"username": "text"},
    }
    assert site.rows("of", "Category", "Created By", type="Line Item") == [(N1, N1, P2)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a\n1\n", {"type": "project"}, "Did you mean `Project`?"),
        ("a\n1\n", {"type": "text"}, "cannot have that name"),
        ('{\n"a": 1\n}', {"type": "Note", "file": "in.json"}, "line 1: `{` is not JSON"),
        ("1,2\n3,4\n", {"type": "Note"}, "looks like a header"),
        ('[{"a": 1}, {"b": {"c": 1}}]', {"type": "Note", "file": "in.json"}, 'item 2: .* --ignore-column "b"'),
    ],
)
def test_where_no_type_can_be_proposed(site, content, options, message):
    with pytest.raises(TreadleError, match=message) as caught:
        site.load(content, **options)
    assert not isinstance(caught.value, MissingTypes)
