"""List operators against plain Python lists, and what they cost on a stored list."""

import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.memory import StoredList
from support.sample import TASK, evaluate, prepare

from treadle.errors import RunFailure
from treadle.expression.compiler import compile_expression
from treadle.values.lists import MAX_ITEMS, ListView
from treadle.values.types import NUMBER, list_of

NUMBERS = list_of(NUMBER)
ITEMS = st.none() | st.integers(-2, 4).map(float)
LISTS = st.lists(ITEMS, max_size=8)


def without_first(items, item):
    return [each for index, each in enumerate(items) if each != item or item in items[:index]]


def unique(items):
    return [each for index, each in enumerate(items) if each not in items[:index]]


def summary(function):
    return lambda a, b, x: function(present) if (present := [each for each in a if each is not None]) else None


def lowest_first(item):
    return -99 if item is None else item


MODELS = {
    "a:count": lambda a, b, x: len(a),
    "a is empty": lambda a, b, x: a == [],
    "a is b": lambda a, b, x: a == b,
    "a:first item": lambda a, b, x: [*a, None][0],
    "a:last item": lambda a, b, x: [None, *a][-1],
    "a:item# x": lambda a, b, x: dict(enumerate(a, 1)).get(x),
    "a:items until# x": lambda a, b, x: [each for n, each in enumerate(a, 1) if n <= (x or 0)],
    "a:items from# x": lambda a, b, x: [each for n, each in enumerate(a, 1) if n >= (x or 0)],
    "a:plus item x": lambda a, b, x: a if x is None or x in a else [*a, x],
    "a:minus item x": lambda a, b, x: without_first(a, x),
    "a:minus item a:first item": lambda a, b, x: a[1:],
    "a:minus list b": lambda a, b, x: [each for each in a if each not in b],
    "a:intersect with b": lambda a, b, x: [each for each in a if each in b],
    "a:merged with b": lambda a, b, x: unique(a + b),
    "a:unique elements": lambda a, b, x: unique(a),
    "a contains x": lambda a, b, x: x in a,
    "x is not in a": lambda a, b, x: x not in a,
    "a contains list b": lambda a, b, x: all(each in a for each in b),
    "a:filtered(this is not x)": lambda a, b, x: [each for each in a if each != x],
    "a:sorted": lambda a, b, x: sorted(a, key=lowest_first),
    "a:sorted descending": lambda a, b, x: sorted(a, key=lowest_first, reverse=True),
    "a:sum": summary(sum),
    "a:average": summary(statistics.fmean),
    "a:median": summary(statistics.median),
    "a:min": summary(min),
    "a:max": summary(max),
}
SCOPE, CONTEXT = prepare(a=(NUMBERS, ()), b=(NUMBERS, ()), x=(NUMBER, None))
COMPILED = {source: compile_expression(source, SCOPE) for source in MODELS}


@given(LISTS, LISTS, ITEMS, st.booleans())
def test_operators_agree_with_plain_lists(a, b, x, stored):
    first = StoredList((9.0, *a, 9.0)).view[1:-1] if stored else tuple(a)
    CONTEXT.values.update(a=first, b=tuple(b), x=x)
    for source, model in MODELS.items():
        result = COMPILED[source].evaluate(CONTEXT)
        assert (list(result) if isinstance(result, tuple | ListView) else result) == model(a, b, x), source


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("big:count", MAX_ITEMS),
        ("big is not empty", True),
        ("big:item# 600000", 599_999),
        ("big:last item", MAX_ITEMS - 1),
        ("big:items from# 11:items until# 500000:count", 500_000),
        ("big:minus item:big:first item:first item", 1),
    ],
)
def test_a_stored_list_is_not_walked(source, value):
    big = StoredList(range(MAX_ITEMS))
    assert evaluate(source, big=(NUMBERS, big.view)) == value
    assert big.reads <= 3


@pytest.mark.parametrize(
    ("source", "value", "fields_read"),
    [
        ("big's name:item# 2", "Build", 1),
        ("big's project's name:first item", "Launch", 2),
        ("big's name:items from# 3:first item", "Ship", 1),
        ("big's name:items until# 2", ("Plan", "Build"), 2),
        ("big's name:count", 3000, 0),
        ("big's name is not empty", True, 0),
        ("big's tags:count", 3000, 3000),
    ],
)
def test_only_the_needed_items_are_mapped(source, value, fields_read):
    scope, context = prepare(big=(list_of(TASK), StoredList(("t1", "t2", "t3") * 1000).view))
    assert compile_expression(source, scope).evaluate(context) == value
    assert len(context.calls) == fields_read


@pytest.mark.parametrize("source", ["big:plus item -1", "big:merged with [-1]"])
def test_a_list_cannot_grow_past_the_limit(source):
    with pytest.raises(RunFailure, match="at most 1,000,000 items"):
        evaluate(source, big=(NUMBERS, tuple(range(MAX_ITEMS))))
