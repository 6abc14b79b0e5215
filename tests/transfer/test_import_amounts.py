"""Numbers with a currency, or with a sign that is not in front."""

import pytest

NEGATIVE = "(7.25)|( 7,25 )|7.25-|7,25 -|-$7.25|$-7.25|($7.25)|$ (7.25)|(7,25 €)|(7,25) €|7,25- €|€ 7,25-|-7,25\xa0€"
NEGATIVE += "|\u22127,25 kr|\u20137.25|USD -7.25|7.25 EUR-|-R$ 7,25|CHF-7.25|\u200f\u200e-7.25 ₪|\uff087.25\uff09"
POSITIVE = "$1,234.50|1.234,50 €|1\u202f234,50 $ US|£1234.5|CHF 1\u2019234.50|1 234,50 zł|Rs.1,234.50|kr. 1.234,50"
POSITIVE += "|1234.50+|+$1,234.50|1234.5usd|S/.1,234.50|CA$1,234.50|1,234.5円"
OTHERS = {"7,-": 7, "CHF 12.\u2013": 12, "€ 1.234,--": 1234, "-7,- €": -7, "Rs. 500/-": 500, "Rs.500": 500}
OTHERS |= {"$.50": 0.5, " $-   ": 0, "- €": 0, "(0.00)": 0, "₹1,23,456": 123456, "(1.5E+03)": -1500}


def column(*cells):
    return "price\n" + "".join(f'"{cell}"\n' for cell in cells)


def test_amounts(site):
    expected = dict.fromkeys(NEGATIVE.split("|"), -7.25) | dict.fromkeys(POSITIVE.split("|"), 1234.5) | OTHERS
    for text in expected:
        site.load(column(text))
    assert dict(zip(expected, map(repr, site.column("price")), strict=True)) == {
        text: repr(float(number)) for text, number in expected.items()
    }


def test_what_is_no_amount_is_a_bad_row(site):
    cells = (
        "(-7)|-7-|--7|(7|7)|(7)-|-|()|$|$$7|$7€|$5M|5 M€|5k|5%|50¢|7 kg|5 TEUR|USD.50|7-8|1,23.4|(555) 123|<7>|7.5.-"
    )
    skipped = site.load(column(*cells.split("|")), skip_bad_rows=True).skipped
    assert site.column("price") == []
    assert all("is not a number" in problem.message for problem in skipped)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234 $"], '--decimal-mark "." for 1234.0 or --decimal-mark "," for 1.234'),
        (["R$ 1,234"], "ambiguous"),
        (["€1,234"], "ambiguous"),
        (["$3.499"], "ambiguous"),
        (["(1.234)"], '--decimal-mark "." for -1.234 or --decimal-mark "," for -1234.0'),
        (["$5", "6", "7 €"], "line 4: Column `price`: `7 €` is in another currency than `$5`"),
        (["$5", "CA$5"], "another currency"),
    ],
)
def test_an_unclear_amount_stops_the_import(site, cells, message):
    assert message in site.refusal(column(*cells), skip_bad_rows=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("7.25 CR"), "depends on the account"),
        (column("($12,345,678,901,234,567)"), "too long for a number"),
        ('"price","unique id"\n"1.234 €","a"\n', "ambiguous"),  # Bubble writes no number so
        ('name,price\nA,$1.50\nB,(2.50)\nTotal,"($1.00)"\n', "looks like totals"),
    ],
)
def test_refusals(site, text, message):
    assert message in site.refusal(text)


def test_other_amounts_settle_the_decimal_mark(site):
    site.load(column("1.234 €", "(2,50 EUR)", "3"))
    site.load('{"scores": "$1,234 , (0.5)"}', file="in.jsonl")
    assert site.rows("price", "scores") == [(1234, ()), (-2.5, ()), (3, ()), (None, (1234, -0.5))]


def test_a_comma_after_a_dollar_sign_groups_thousands_unless_shown_otherwise(site):
    for cells in (["$1,234", "($12,000)", "-US$ 1,001"], ["£999,999"], ["$1,234", "$2,5"]):
        site.load(column(*cells))
    site.load(column("$1,234"), decimal_mark=",")
    assert site.column("price") == [1234, -12000, -1001, 999999, 1.234, 2.5, 1.234]
