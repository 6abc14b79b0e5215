"""What follows a search is folded into it, and gives what it would give on the loaded list."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.sample import TASK, prepare

from treadle.expression.compiler import compile_expression
from treadle.expression.model import Search, Test
from treadle.values.types import list_of

BY_RANK = (("rank", True), ("name", False))


@pytest.mark.parametrize(
    ("rest", "call"),
    [
        (":sorted by rank:count", ("count", Search("Task"))),
        ("'s rank:sum", ("sum", Search("Task", pick="rank"))),
        ("'s due date:max", ("max", Search("Task", pick="due date"))),
        ("'s name", ("search", Search("Task", pick="name"), 0, None)),
        (" is not empty", ("search", Search("Task"), 0, 1)),
        (":last item", ("search", Search("Task", backward=True), 0, 1)),
        ("'s name:item# 3", ("search", Search("Task", pick="name"), 2, 1)),
        (":items until# 10:items from# 5", ("search", Search("Task"), 4, 6)),
        (":sorted by rank descending, name:first item", ("search", Search("Task", order=BY_RANK), 0, 1)),
        (":sorted by name:sorted by(this's rank descending)", ("search", Search("Task", order=BY_RANK), 0, None)),
    ],
)
def test_one_query_answers(rest, call):
    scope, context = prepare()
    compile_expression(f"search for Task{rest}", scope).evaluate(context)
    assert context.calls == [call]


@pytest.mark.parametrize(
    ("constraint", "test"),
    [
        ("rank is i", Test.EQUAL),
        ("rank != i", Test.NOT_EQUAL),
        ("rank = prices", Test.IN),
        ("rank is not prices", Test.NOT_IN),
        ("rank isn't in prices", Test.NOT_IN),
        ("rank = empty", Test.EMPTY),
        ("tags is not empty", Test.NOT_EMPTY),
        ('name doesn\'t contain "a"', Test.NOT_CONTAINS),
        ("Created Date >= current date/time - days:7", Test.AT_LEAST),
    ],
)
def test_constraints(constraint, test):
    [(_, found)] = compile_expression(f"search for Task({constraint})", prepare()[0]).term.detail.constraints
    assert found is test


TASKS = st.lists(
    st.fixed_dictionaries(
        {
            "name": st.sampled_from([None, "a", "B", "é"]),
            "rank": st.sampled_from([None, 1.0, 2.0]),
            "done": st.sampled_from([None, False, True]),
        }
    ),
    max_size=7,
)
PLACES = st.integers(-1, 5)
LINKS = st.one_of(
    PLACES.map(":items from# {}".format),
    PLACES.map(":items until# {}".format),
    st.sampled_from([":sorted by name", ":sorted by rank descending", ":sorted by done descending then by name"]),
)
PICKS = st.sampled_from(["", "'s rank", "'s rank:sorted descending", "'s rank:items from# 2"])
ENDS = st.sampled_from(["", ":count", " is empty", ":first item", ":last item"]) | PLACES.map(":item# {}".format)


@settings(max_examples=300)
@given(TASKS, st.lists(LINKS, max_size=3), PICKS, ENDS | st.sampled_from([":sum", ":average", ":min"]))
def test_a_folded_search_agrees_with_the_loaded_list(tasks, links, pick, end):
    if end in (":sum", ":average", ":min"):
        pick = pick or "'s rank"
    things = {f"t{number}": task for number, task in enumerate(tasks)}
    scope, context = prepare(things={"Task": things}, loaded=(list_of(TASK), tuple(things)))
    rest = "".join(links) + pick + end
    folded, loaded = (compile_expression(start + rest, scope) for start in ("search for Task", "loaded"))
    assert folded.evaluate(context) == loaded.evaluate(context)


@pytest.mark.parametrize(
    ("rest", "expected"), [("", ("t2", "t3")), (":count", 2), (":sorted by rank:first item", "t3")]
)
def test_constraints_with_empty_values_can_be_left_out(rest, expected):
    scope, context = prepare(none=(list_of(TASK), ()))
    search = "search for Task(unique id is in none's unique id, rank > prices:item# 9, done = no, project is not empty)"
    assert compile_expression(search, scope).evaluate(context) == ()
    assert compile_expression(f"{search}:ignoring empty constraints{rest}", scope).evaluate(context) == expected
