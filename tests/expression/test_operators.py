"""Operators on single values, at their edges. The reference page holds the plain cases."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.sample import PROJECT, TASK, evaluate, prepare

from treadle.errors import RunFailure
from treadle.expression.compiler import compile_expression, compile_value
from treadle.expression.operators import OPERATORS, patterns
from treadle.expression.operators.formats import PARSED_AS_JSON
from treadle.expression.operators.model import resolve
from treadle.values.convert import MAX_TEXT, to_json
from treadle.values.lists import ListView
from treadle.values.types import DATE, FILE, INTERVAL, NUMBER, TEXT, YES_NO, Kind, list_of


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ('" ":trimmed', None),
        ('"":split by ","', []),
        ('"ab":split by ""', ["a", "b"]),
        ('"abc":truncated from end to 0', None),
        ('"abc":truncated to -1', None),
        ('"abc":truncated from end to 1e300', "abc"),
        ('"aa":find replace("a", "")', None),
        ('"aa":find replace("", "b")', "aa"),
        ('"":formatted as JSON-safe', '""'),
        ('"a" contains ""', False),
        ('"peppers" contains keyword(s) "pepp"', False),
        ('"Baked berries" contains keywords "berry baking"', True),
        (r'"ab":find replace with regex("(?<x>a)", "$<x>$&$$$10$2\1")', "aa$a0$2\\1b"),
        (r'"é1":extract with regex "\w*"', ["1"]),
        (r'"é1":extract with regex "(?u)\w+"', ["é1"]),
        (r'"É é e":extract with regex "(?i)é"', ["É", "é"]),
        (r'"ÀÉ Ж":extract with regex "(?i)[à-ÿж]+"', ["ÀÉ", "Ж"]),
        (r'"Éé":extract with regex "(?i)(é)\1"', ["Éé"]),
        (r'"É é":extract with regex "(?ai)é"', ["é"]),
        (r'"éa-1٣.":extract with regex "(?i)[\w-.]+"', ["a-1", "."]),
        (r'"sKé_1٣":extract with regex "(?i)ж?[^\W\d]+"', ["sK", "_"]),
        (r'"1٣":extract with regex "\D"', ["٣"]),
        (r'"éx ax":extract with regex "\bx"', ["x"]),
        (r'"é1":extract with regex "\p{L}"', ["é"]),
        ('"a\u00a0b":find replace with regex("\\s", "-")', "a-b"),
        ("0.5:rounded to 0", 1),
        ("-2.5:rounded to 0", -3),
        ("1250:rounded to -2", 1300),
        ("-2.3:ceiling", -2),
        ('2.5:formatted as("0")', "3"),
        ('7:formatted as("000")', "007"),
        ("task's done is empty and task's done is not yes", True),
        ("gone is empty and gone's name is empty and gone's tags is empty", True),
        ("gone is tasks:item# 9", True),
        ("task's done is in [no]", True),
        ("gone is task", False),
        ("gone:defaulting to task", "t3"),
        ("[task, gone, empty]:minus item empty", ["t3", "deleted"]),
        ("[gone, task]:minus item gone", ["t3"]),
        ("[page, page]:unique elements:count", 1),
        ("page's next", None),
        ("Status.Done's color", None),
        ("tasks's status's display", ["Done", "Open", "Open", None]),
        ("task's due date + days:1", None),
        ('date "2028-01-30T12:00Z" + months:1', "2028-02-29T12:00:00.000Z"),
        ('date "2027-01-01T12:00Z" + years:0.5', "2027-07-01T11:00:00.000Z"),
        ('date "2027-01-01T12:00Z" - years(1 / 3)', "2026-09-01T11:00:00.000Z"),
        ('date "2027-01-01T12:00Z" + hours:0.5', "2027-01-01T12:30:00.000Z"),
        ('date "2027-03-27T12:00Z" + hours:24', "2027-03-28T12:00:00.000Z"),
        ('date "2027-03-28 00:30":change hour to 12', "2027-03-28T10:30:00.000Z"),
        ('date "2027-10-31T01:30Z":rounded down to hour', "2027-10-31T01:00:00.000Z"),
        ('date "2027-01-01T12:00:05.5Z":change seconds to 61', "2027-01-01T12:01:01.000Z"),
        ('date "2027-01-31 12:00":change month to 14', "2028-02-29T11:00:00.000Z"),
        ('date "2027-01-06 12:00":rounded down to week', "2027-01-02T23:00:00.000Z"),
        ('date "2027-01-01":extract week', 53),
        ('current date/time + (date "2027-01-02" - date "2027-01-01")', "2027-02-01T09:00:00.000Z"),
    ],
)
def test_edges(source, value):
    assert to_json(evaluate(source)) == value


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("1 / 0", "Division by zero"),
        ("1 modulo page's next", "Division by zero"),
        ("0 ^ -1", "Division by zero"),
        ("-8 ^ 0.5", "not a real number"),
        ("1e308 * 10", "too large"),
        ("10 ^ 400", "too large"),
        ("[1e308, 1e308]:sum", "too large"),
        ("[1e308, 1e308]:product", "too large"),
        ("current date/time + years:9000", "1 to 9999"),
        ("current date/time - seconds:1e300", "1 to 9999"),
        ('"1,5":converted to number', "not a number"),
        ("search for Task(project = lost)", "deleted"),
        ("long:append long", "10,000,000 characters"),
        ('long:find replace("a", long)', "10,000,000 characters"),
        ("current date/time + days(1 / 2)", "whole days, and `days:0.5` is not that. Use `hours`"),
        ("current date/time - weeks(1 / 2)", "whole days"),
        ("current date/time + months(3 / 2)", "whole months"),
        ("current date/time + years(1 / 10)", "whole months"),
        ("current date/time:change hour to 9.5", "takes a whole number"),
        ('long:find replace with regex("a", long)', "10,000,000 characters"),
        ("prices:join with long", "10,000,000 characters"),
        ('prices:format as text(long, "")', "10,000,000 characters"),
        ('long:split by "a"', "1,000,000 items"),
    ],
)
def test_bad_data_fails_the_run(source, said):
    with pytest.raises(RunFailure, match=said):
        evaluate(source, long=(TEXT, "a" * (MAX_TEXT // 2 + 1)), lost=(PROJECT, "deleted"))


@pytest.mark.parametrize("text", ["${long}!", "${long}${i}"])
def test_a_template_cannot_pass_the_limit(text):
    scope, context = prepare(long=(TEXT, "a" * MAX_TEXT))
    with pytest.raises(RunFailure, match="10,000,000 characters"):
        compile_value(text, scope, TEXT).evaluate(context)


def test_a_runaway_pattern_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT", 0.01)
    with pytest.raises(RunFailure, match="was stopped"):
        evaluate('text:extract with regex "^(a|aa)+$"', text=(TEXT, "a" * 200 + "b"))


def test_two_deleted_things_are_equal_but_keep_their_identity_in_lists():
    assert evaluate("gone is other", other=(TASK, "also deleted")) is True
    assert evaluate("[gone, other]:minus item other", other=(TASK, "also deleted")) == ("deleted",)


def test_json_is_parsed_only_to_be_sent():
    assert evaluate('"[1, null, {}]":parsed as JSON', allow_env=True) == [1, None, {}]
    with pytest.raises(RunFailure, match="is not JSON, at character 1"):
        evaluate("env API_KEY:parsed as JSON", allow_env=True)


def test_dropping_a_first_item_that_has_no_repeat_keeps_the_stored_list():
    stored = ListView(lambda list_id, chunk: (1.0, 2.0, 3.0, 2.0), 1, 0, 4)
    rest = evaluate("ids:minus list [ids:first item]", ids=(list_of(NUMBER), stored))
    assert (type(rest), tuple(rest)) == (ListView, (2, 3, 2))
    assert evaluate("ids:minus list [ids:first item]", ids=(list_of(NUMBER), rest)) == (3,)


def test_random_strings_differ_and_use_the_whole_alphabet():
    drawn = {evaluate("random string(12)") for _ in range(50)}
    assert len(drawn) == 50
    assert all(len(text) == 12 and text.isalnum() for text in drawn)
    assert set(evaluate('random string(1000, "abc")')) == set("abc")


DATES = st.datetimes(timezones=st.just(UTC)).map(lambda date: date.replace(microsecond=0))
EDGES = st.sampled_from([datetime.min.replace(tzinfo=UTC), datetime.max.replace(microsecond=0, tzinfo=UTC)])
SINGLES = {
    TEXT: st.text(st.characters(min_codepoint=1, codec="utf-8"), min_size=1) | st.text("yMdE0#.,;'({$1", min_size=1),
    NUMBER: st.floats(allow_nan=False, allow_infinity=False) | st.integers(-40, 40).map(float),
    DATE: DATES | EDGES,
    INTERVAL: st.integers(-(10**11), 10**11).map(lambda seconds: timedelta(seconds=seconds)),
    YES_NO: st.booleans(),
}
CLASSES = {TEXT: str, FILE: str, NUMBER: float, DATE: datetime, INTERVAL: timedelta, YES_NO: bool}


def values(type_):
    return st.lists(values(type_.item), max_size=5).map(tuple) if type_.item else st.none() | SINGLES[type_]


def is_valid(value, type_):
    if type_.item:
        return isinstance(value, tuple) and all(is_valid(item, type_.item) for item in value)
    if value is None:
        return True
    return type(value) is CLASSES[type_] and value != "" and (type_.kind is not Kind.NUMBER or math.isfinite(value))


def calls():
    for operator in OPERATORS:
        if operator.apply and operator is not PARSED_AS_JSON:
            subject = next(filter(operator.works_on, [*SINGLES, list_of(NUMBER), list_of(DATE)]))
            arguments = {f"a{n}": resolve(each.type, subject) for n, each in enumerate(operator.parameters)}
            yield f"x:{operator.name}({', '.join(arguments)})", {"x": subject, **arguments}
    for op in ("+", "-", "*", "/", "^", "modulo"):
        yield f"x {op} y", {"x": NUMBER, "y": NUMBER}
    for unit in ("seconds", "days", "years"):
        yield f"x + {unit}:y", {"x": DATE, "y": NUMBER}
    yield "x + y", {"x": DATE, "y": INTERVAL}
    yield "x:converted to text", {"x": DATE}


@pytest.mark.parametrize(("source", "types"), list(calls()))
@settings(max_examples=25)
@given(data=st.data())
def test_any_values_give_a_valid_value_or_fail_the_run(source, types, data):
    scope, context = prepare(**{name: (type_, data.draw(values(type_))) for name, type_ in types.items()})
    expression = compile_expression(source, scope)
    try:
        result = expression.evaluate(context)
    except RunFailure:
        return
    assert is_valid(result, expression.type)
