"""Arithmetic against the same sums in Decimal and Fraction, and numbers from and to their digits."""

import math
import operator
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.sample import evaluate

from treadle.errors import BadValue, RunFailure
from treadle.values.convert import to_json
from treadle.values.numbers import exact_text, number_text, parse_number
from treadle.values.types import NUMBER, list_of

AMOUNTS = st.builds(lambda digits, places: digits / 10**places, st.integers(-(10**7), 10**7), st.integers(0, 6))
WHOLE = st.integers(-(2**53), 2**53).map(float)
ANY = st.floats(allow_nan=False, allow_infinity=False)
NUMBERS = AMOUNTS | WHOLE | st.floats(-1e17, 1e17) | ANY
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "modulo": operator.mod}


def by_the_rule(function, *numbers):
    with localcontext(prec=2000, rounding=ROUND_HALF_UP):
        exact = function(*(Decimal(repr(number)) for number in numbers))
        return float(exact.quantize(Decimal(10) ** min(exact.adjusted() - 14, 0))) + 0.0


def check(source, wanted, **names):
    if math.isinf(wanted):
        with pytest.raises(RunFailure, match="too large"):
            evaluate(source, **names)
    else:
        assert repr(evaluate(source, **names)) == repr(wanted)  # so -0.0 is not 0.0


@settings(max_examples=400)
@given(NUMBERS, NUMBERS.filter(bool))
@example(2.0**53 - 1, 2.0)
@example(1234567890123456.0, 0.5)
@example(-6.0, 3.0)
@example(0.0, -3.0)
def test_operators_agree_with_decimal(a, b):
    names = {"a": (NUMBER, a), "b": (NUMBER, b)}
    for sign, function in OPERATORS.items():
        check(f"a {sign} b", by_the_rule(function, a, b), **names)
    exact = Fraction(repr(a)) / Fraction(repr(b))
    check("a / b", math.inf if abs(exact) >= 2**1024 - 2**970 else float(exact) + 0.0, **names)


@given(st.lists(NUMBERS, min_size=1, max_size=20))
def test_sums_and_averages_agree_with_decimal(numbers):
    names = {"xs": (list_of(NUMBER), tuple(numbers))}
    check("xs:sum", by_the_rule(lambda *each: sum(each), *numbers), **names)
    check("xs:average", float(sum(Fraction(repr(each)) for each in numbers) / len(numbers)) + 0.0, **names)


@pytest.mark.parametrize(
    ("source", "data"),
    [
        ("19.99 * 100", 1999),
        ("(1.1 * 100):ceiling", 110),
        ("0.1 + 0.2 is 0.3", True),
        ("0.3 - 0.1 - 0.2 is 0", True),
        ("((1 / 3) * 3):floor", 1),
        ("0.3 / 0.1", 3),
        ("0.3 modulo 0.1", 0),
        ("1.1 ^ 2", 1.21),
        ("(1000 ^ (1 / 3)):floor", 10),
        ("(2 ^ 0.5) ^ 2", 2),
        ("((3 ^ -1) * 3):floor", 1),
        ("(343 ^ (1 / 3)):floor", 7),
        ("(0 - 3) ^ 33", -(3**33)),
        ("0 ^ 0", 1),
        ("[1.1, 1.1, 100]:product", 121),
        ("[0.1, 0.2]:median", 0.15),
        ("[0.1, 0.7, 0.2]:median", 0.2),
        ("1234567890123456 + 1", 1234567890123457),
        ("1234567890123456:rounded to -1", 1234567890123460),
        ("1234567890123456:converted to text", "1234567890123456"),
        ('[1234567890123456, 2]:join with "-"', "1234567890123456-2"),
        ('1234567890123456:formatted as("#,##0")', "1,234,567,890,123,456"),
        ('1234567890123456:formatted as currency("USD")', "$1,234,567,890,123,456.00"),
        ('-0.004:formatted as currency("USD")', "$0.00"),
        ('-0.005:formatted as currency("USD")', "-$0.01"),
        ('-0.4:formatted as currency("JPY")', "¥0"),
        ('-0:formatted as("0")', "0"),
        ('-0.001:formatted as("0.00;(0.00)")', "0.00"),
        ('-0.001:formatted as("0.0%")', "-0.1%"),
        ("-0.4:rounded to 0:converted to text", "0"),
    ],
)
def test_numbers_act_as_they_are_shown(source, data):
    assert repr(to_json(evaluate(source))) == repr(data)


def test_an_application_s_decimal_context_changes_nothing():
    with localcontext(prec=2):
        assert evaluate("(1234.56 * 3):rounded to(1) + [0.001, 100.5]:sum") == 3804.201


@given(WHOLE)
def test_a_whole_number_keeps_every_digit(number):
    assert number_text(number) == exact_text(number) == str(int(number))
    assert parse_number(number_text(number)) == number


@given(ANY)
def test_any_stored_number_is_read_back_from_its_json(number):
    assert parse_number(str(to_json(number))) == float(exact_text(number)) == number


@pytest.mark.parametrize(
    "text",
    [
        "9007199254740993",
        "-9007199254740993",
        "9007199254740994",
        "1" + "0" * 20,
        "9" * 5000,
        "820982911946154508.0",
        "8.20982911946154508e17",
        "9007199254740992.5",
    ],
    ids=lambda text: text[:30],
)
def test_a_number_whose_digits_may_be_lost_is_refused(text):
    with pytest.raises(BadValue, match="Declare it as text"):
        parse_number(text)


@pytest.mark.parametrize("text", ["9007199254740992", "1e20", "6.02214076e23", "6.0221407599999999e23"])
def test_a_large_number_whose_digits_are_all_kept_is_taken(text):
    assert parse_number(text) == float(text)
