"""Whole numbers of 16 digits and more, in and out of files."""

import io

import openpyxl
import pytest

LONG, HUGE = 1234567890123456, 820982911946154508


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (f"price\n{HUGE}\n", {}),
        (f"price\n{HUGE}.00\n", {}),
        (f'price\n"{HUGE:,}"\n', {}),
        (f"price\n-{HUGE}\n", {"decimal_mark": ","}),
        (f'scores\n"1 , {HUGE}"\n', {}),
        (f'scores\n"[1, {HUGE}]"\n', {}),
        (f'{{"price": {2**64 + 1}}}\n', {"file": "in.jsonl"}),
        (f'{{"scores": ["{HUGE}"]}}\n', {"file": "in.jsonl"}),
        ({"Sheet": [["price"], [HUGE]]}, {}),
        ({"Sheet": [["price"], [2**53 + 1]]}, {}),
        ({"Sheet": [["price"], [str(HUGE)]]}, {}),
    ],
)
def test_a_cell_past_the_limit_is_refused_for_a_number(site, content, options):
    assert "too long for a number" in (message := site.refusal(content, **options))
    assert "as text" in message


def test_it_is_kept_for_a_text(site):
    site.load(f"name\n{HUGE}\n")
    site.load(f'{{"name": {2**64 + 1}}}\n', file="in.jsonl")
    site.load_sheets({"Sheet": [["name"], [str(HUGE)]]})
    assert site.column("name") == [str(HUGE), str(2**64 + 1), str(HUGE)]


@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl"])
def test_stored_numbers_of_any_size_come_back_from_an_export(site, new_site, format):
    numbers = (float(LONG), 2.0**53, 2.0**53 + 2, 12345678901234568.0, float(HUGE), -1e20, 0.1 + 0.2)
    for number in numbers:
        site.create({"price": number, "scores": (number, 1.0)})
    with new_site() as other:
        other.load(site.export(format), file=f"in.{format}")
        assert other.rows("price", "scores") == [(number, (number, 1.0)) for number in numbers]


def test_a_number_that_a_spreadsheet_would_round_is_exported_as_text(site):
    for number in (LONG, LONG // 10):
        site.create({"price": float(number)})
    header, *rows = openpyxl.load_workbook(io.BytesIO(site.export("xlsx"))).active.values
    assert [row[header.index("price")] for row in rows] == [str(LONG), LONG // 10]
