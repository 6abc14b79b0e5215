import contextlib
from datetime import UTC, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.memory import NOW, StoredList
from support.sample import BERLIN, PAGE, SCHEMA, STATUS, TASK

from treadle.errors import BadValue
from treadle.values.convert import MAX_TEXT, from_json, from_text, to_json, to_text
from treadle.values.lists import MAX_ITEMS
from treadle.values.types import DATE, INTERVAL, MAP, NUMBER, TEXT, YES_NO, list_of


@pytest.mark.parametrize(
    ("text", "type_", "value"),
    [
        (" 01234 ", TEXT, " 01234 "),
        ("", TEXT, None),
        (" ", NUMBER, None),
        (" \u22121.5e2 ", NUMBER, -150),
        ("TRUE", YES_NO, True),
        ("no", YES_NO, False),
        ("in review", STATUS, "In review"),
        (" t1 ", TASK, "t1"),
        ("", list_of(TEXT), ()),
        ('["a", "", null, 1.50, 9007199254740993]', list_of(TEXT), ("a", None, None, "1.50", "9007199254740993")),
        ('{"next": "3", "other": 1}', PAGE, {"next": 3}),
        ('{"ETag": "x"}', MAP, {"etag": "x"}),
    ],
)
def test_from_text(text, type_, value):
    assert from_text(text, type_, SCHEMA, UTC) == value


@pytest.mark.parametrize(
    ("text", "type_", "said"),
    [
        *((text, NUMBER, "not a number") for text in ("1,234", "1_000", "nan", "inf", "0x10")),
        ("1e999", NUMBER, "finite"),
        ("[NaN]", list_of(NUMBER), "finite"),
        ("maybe", YES_NO, "Write yes or no"),
        ("Opn", STATUS, "Did you mean `Open`"),
        ("a\0b", TEXT, r"U\+0000 at character 2"),
        ('["\\ud800"]', list_of(TEXT), r"Item 1: .*U\+D800"),
        ("a, b", list_of(TEXT), "as JSON"),
        ('{"names": ["a", []]}', PAGE, "Field `names`: Item 2: Expected text, but got a list"),
        ("[true]", list_of(NUMBER), "Expected number, but got true"),
        pytest.param("[" * 100_000, list_of(TEXT), "more than 200 levels", id="deep"),
    ],
)
def test_bad_text_is_refused(text, type_, said):
    with pytest.raises(BadValue, match=said):
        from_text(text, type_, SCHEMA, UTC)


def test_limits():
    with pytest.raises(BadValue, match="10,000,000 characters"):
        from_json("a" * (MAX_TEXT + 1), TEXT, SCHEMA, UTC)
    with pytest.raises(BadValue, match="1,000,000 items"):
        from_json([1] * (MAX_ITEMS + 1), list_of(NUMBER), SCHEMA, UTC)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, ""),
        (0.1 + 0.2, "0.3"),
        (-0.0, "0"),
        (1e15, "1000000000000000"),
        (0.00001, "0.00001"),
        (1.5e21, "1.5e+21"),
        (False, "no"),
        (NOW, "Jan 31, 2027 10:00 am"),
        (timedelta(minutes=-90), "-1h30m"),
        (StoredList((1.0, None, 2.5)).view, "1, , 2.5"),
    ],
)
def test_to_text(value, text):
    assert to_text(value, BERLIN) == text


@pytest.mark.parametrize(
    ("value", "type_", "data"),
    [
        ((1.0, 1.5, 1e300, None), list_of(NUMBER), [1, 1.5, 1e300, None]),
        (NOW, DATE, "2027-01-31T09:00:00.000Z"),
        (timedelta(seconds=2), INTERVAL, 2000),
        ({"names": ("a",), "next": 2.0}, PAGE, {"names": ["a"], "next": 2}),
    ],
)
def test_json_both_ways(value, type_, data):
    assert repr(to_json(value)) == repr(data)
    assert repr(from_json(data, type_, SCHEMA, BERLIN)) == repr(value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["names", "next", "X"]), inner),
    max_leaves=5,
)


@given(JSON)
def test_any_json_is_refused_or_gives_a_value_that_round_trips(data):
    for type_ in (TEXT, NUMBER, DATE, INTERVAL, YES_NO, STATUS, TASK, PAGE, MAP, list_of(NUMBER)):
        value = type_.empty
        with contextlib.suppress(BadValue):
            value = from_json(data, type_, SCHEMA, BERLIN)
        assert from_json(to_json(value), type_, SCHEMA, BERLIN) == value
