import csv
import io
from datetime import UTC, datetime

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from treadle.errors import TreadleError
from treadle.transfer import xlsx_writer

FORMULAS = ["=1+1", "+49 30", "-x", "@SUM(A1)", "\t=1", "\r=1", " =1", "{=1}", "\uff1d1"]
TRAPS = [*FORMULAS, "'", "'=", "007", " ", " , ", ",", ";", '"', "\r\n", "\n", "[", '["a"]', "//", "_x0041_ ", "1.234"]

characters = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
texts = st.lists(st.sampled_from(TRAPS) | characters, min_size=1, max_size=3).map("".join)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([1.234, 0.1 + 0.2, -1234.0])
dates = (
    st.datetimes() | st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1))  # noqa: DTZ001
).map(lambda date: date.replace(microsecond=date.microsecond // 1000 * 1000, tzinfo=UTC, fold=0))


def lists(items):
    return st.lists(st.none() | items, max_size=3).map(tuple)


tasks = st.fixed_dictionaries(
    {
        "name": st.none() | texts,
        "photo": st.none() | texts,
        "price": st.none() | numbers,
        "rank": st.none() | numbers,
        "due": st.none() | dates,
        "done": st.none() | st.booleans(),
        "status": st.sampled_from([None, "Open", "Done"]),
        "tags": lists(texts),
        "scores": lists(numbers),
        "days": lists(dates),
        "checks": lists(st.booleans()),
        "Modified Date": dates,
    }
)


@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl"])
@settings(max_examples=25)
@given(things=st.lists(tasks, max_size=8))
@example(things=[{"name": text, "photo": text, "tags": (text,)} for text in TRAPS])
@example(things=[{"due": datetime(2024, 10, 27, hour, 30, tzinfo=UTC)} for hour in (0, 1)])  # 2:30 in Berlin, twice
@example(things=[{"price": 1.234, "scores": (1.234,)}, {"price": 0.1 + 0.2, "name": "x" * 32_767}])
def test_an_export_imports_as_the_same_things(new_site, format, things):
    with new_site() as source, new_site() as copy:
        with source.store.write() as tx:
            ids = [tx.things("Task").create(values) for values in things]
            for id, other in zip(ids[::2], reversed(ids), strict=False):
                tx.things("Task").change(id, {"parent": other, "after": (other, id, other)})
        exported = source.export(format)

        assert copy.load(exported, file=f"out.{format}").created == len(things)
        assert copy.everything() == source.everything()
        again = source.load(exported, file=f"out.{format}")
        assert (again.created, again.changed) == (0, 0)


def test_csv_cells_are_not_formulas(site):
    for text in FORMULAS:
        site.create({"name": text, "tags": (text.strip(), "a"), "price": -5.0, "scores": (-1.0, 2.0)})
    rows = list(csv.DictReader(io.StringIO(site.export("csv").decode(), newline="")))
    assert len(rows) == len(FORMULAS)
    for row in rows:
        assert row.pop("price") == "-5"
        assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r\uff1d")) for cell in row.values())


def test_xlsx_cells_are_text_numbers_and_dates(site):
    for text in FORMULAS:
        site.create({"name": text, "price": 1.5, "due": datetime(2024, 1, 1, tzinfo=UTC)})
    _, *rows = openpyxl.load_workbook(io.BytesIO(site.export("xlsx"))).active.iter_rows()
    assert [row[0].data_type for row in rows] == ["s"] * len(FORMULAS)
    assert [rows[0][0].value, rows[0][1].value, rows[0][3].value.isoformat()] == ["=1+1", 1.5, "2024-01-01T01:00:00"]


@pytest.mark.parametrize("text", ["x" * 32_768, "\U0001f600" * 16_384, "_x0041_x0042_"], ids=["long", "wide", "escape"])
def test_xlsx_refuses_text_that_it_cannot_hold(site, text):
    id = site.create({"name": text})
    with pytest.raises(TreadleError, match=f"`name` of the thing {id} does not fit.*--format csv"):
        site.export("xlsx")


def test_xlsx_refuses_more_things_than_a_sheet_has_rows(site, monkeypatch):
    monkeypatch.setattr(xlsx_writer, "MAX_ROWS", 2)
    site.load("name\nA\nB\n")
    site.export("xlsx")
    site.load("name\nC\n")
    with pytest.raises(TreadleError, match="at most 2 things"):
        site.export("xlsx")


def test_csv_holds_a_long_text(site, new_site):
    site.create({"name": "x" * 200_000})
    with new_site() as copy:
        copy.load(site.export("csv"))
        assert copy.column("name") == ["x" * 200_000]
