"""How text is read: names, arguments, templates, terms and the errors that people see."""

import contextlib
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.sample import NAMES, PAGE, PROJECT, SCHEMA, STATUS, TASK, evaluate, prepare

from treadle.errors import RunFailure
from treadle.expression.compiler import (
    compile_expression,
    compile_value,
    convert,
    list_expression,
    literal,
    record_expression,
)
from treadle.expression.model import ExpressionError
from treadle.expression.operators import OPERATORS
from treadle.expression.syntax.parser import SPELLINGS
from treadle.expression.syntax.tokens import split_template
from treadle.values.types import DATE, FILE, INTERVAL, NUMBER, TEXT, YES_NO, list_of

SCOPE, CONTEXT = prepare()


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("tasks:item # i", "t2"),
        ("tasks:item#i", "t2"),
        ("tasks :first   item\n's name", "Plan"),
        ("user\u2019s email is \u201cAda@Example.com\u201d", True),
        ("\u201ea\u201c doesn\u2019t contain \u201cb\u201d", True),
        ('"a \u201cb\u201d"', "a \u201cb\u201d"),
        ("Search for Task:Count \u2265 4", True),
        ("Current User's email", "bo@example.com"),
        ("tasks:each item's name:last item", "Rest"),
        ("prices:item# i > 15 and prices:item# 1 < 15", True),
        ("1 + prices:item# i", 21),
        ("prices:item# prices:count", 30),
        ("tasks:minus item (tasks):last item:count", 3),
        ('"a,b":split by ",":last item:uppercase', "B"),
        ("10 - 2 - 3", 5),
        ("12 / 2 * 3", 18),
        ("1 - -i", 3),
        ("7 <-modulo-> 4", 3),
        ("i > 1 is no", False),
        ("page_size + 1", 101),
        ("if no then 1 else if no then 2 else 3", 3),
        ("if no then tasks else empty", ()),
        ("current date/time +(days): 1 + hours(2):extract hour", 12),
        ("[tasks:sorted by rank descending:first item, task]", ("t2", "t3")),
        ("(tasks:sorted by done, name):first item", "t4"),
        ("search for Task(rank > 1 and rank < 5):count", 2),
    ],
)
def test_readings(source, value):
    assert evaluate(source) == value


@pytest.mark.parametrize("name", ["Größe", "单价", "मूल्य सूची", "2nd try", "terms and conditions", "i 2", "date", "job"])
def test_names_hold_spaces_and_any_letters(name):
    assert evaluate(f"{name} + i", **{name: (NUMBER, 5.0)}) == 7


def test_an_accent_matches_however_it_is_encoded():
    assert evaluate("cafe\u0301", café=(NUMBER, 5.0)) == 5


def test_a_name_may_start_with_a_word_of_a_comparison():
    names = {"in stock": (YES_NO, True), "keyword": (TEXT, "b"), "empty seats": (NUMBER, 2.0)}
    assert evaluate('yes is in stock and "abc" contains keyword and i is empty seats', **names) is True


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("pricez:count", "Did you mean `prices`?"),
        ("task's nme is empty", "`nme` is not a field of Task. Did you mean `name`?"),
        ("task's cost ($)", "Put it in backticks"),
        ("search for Tasks", "Did you mean `Task`?"),
        ("Status.Opn", "Did you mean `Open`?"),
        ("task's status is Open", "Did you mean `Status.Open`?"),
        ('task\'s status is "Open"', "Write an option like `Status.Name`"),
        ("tasks:frist item", "Did you mean `first item`?"),
        ("task:name", "write `task's name`"),
        ("i:uppercase", "It takes text."),
        ("current date/time - current date/time:formatted as days", "It takes an interval."),
        ("current date/time:extract day", "`extract weekday`"),
        ("tasks:contains task", "without a colon"),
        ("2 + 3 * 4", "`(2 + 3) * 4`, as Bubble reads it, or `2 + (3 * 4)`"),
        ("i > 1 or no and yes", "`(i > 1 or no) and yes`, as Bubble reads it, or `i > 1 or (no and yes)`"),
        ("2 ^ 3 ^ 2", "two ways"),
        ("prices:item# i + 1", "`prices:item# (i + 1)`, or `prices:item# (i) + 1`"),
        ("tasks:item# i + 1", "`tasks:item# (i + 1)`"),
        ('"a":append "b":uppercase', "two ways"),
        ("current date/time + days:i * 2", "two ways"),
        ("task's done:defaulting to yes and no", "two ways"),
        ("tasks:item# task", "`task` is a Task, but `item#` needs a number"),
        ("current date/time + 1", "as in `+ days:1`"),
        ('"a" + "b"', "`:append`"),
        ("i and yes", "`i is not empty`"),
        ("tasks > 1", "compare its `:count`"),
        ('[1, "a"]', "this list needs a number"),
        ('if yes then 1 else "a"', "both branches"),
        ("if yes then 1", "Expected `else`"),
        ("(1 + 2", "Expected `)`"),
        ('"abc', "never closed"),
        ("user's email is 'a'", "double quotes"),
        ("task.name", "A field follows `'s`"),
        ("${i}", "leave out the `${`"),
        ("not yes", "is no"),
        ("", "Expected a value"),
        ("1e999", "finite"),
        ('date "01/02/2024"', "ambiguous"),
        ("this's name", "a step with `for_each`"),
        ("job's done", "`then`"),
        ("thing now's name", "`trigger`"),
        ("result of step 3", "only the steps before it"),
        ("env API_KEY", "`http` step"),
        ("tasks:filtered(rank > 3)", "Did you mean `this's rank`?"),
        ("tasks:filtered(This Task's rank > 3)", "write `this's rank`."),
        ("tasks:filtered(this Task\u2019s rank is 3)", "write `this's rank`."),
        ("tasks:filtered(task is This Task)", "write `this`."),
        ("This Task's rank", "a step with `for_each`"),
        ("tasks:filtered(i > 3)", "never mentions `this`"),
        ("tasks:sorted by project", "cannot be sorted by a Project"),
        ("tasks:sorted by(rnk)", "Did you mean `rank`?"),
        ('"a":find replace("a")', "`find replace(find, replacement)`"),
        ("search for Task(rank > 1 or rank < 0)", "`or` has no place"),
        ('search for Task(tags = "a")', "`tags` is a list"),
        ('search for Task(project\'s name = "a")', ":filtered(this's project"),
        ('search for Task(rank = "a")', "`rank is` needs a number"),
        ('"a":extract with regex "("', "not a regular expression"),
        ('"a":extract with regex "((a{999}){999}){999}"', "repeats"),
        ('i:formatted as("0", "xx")', "not a locale"),
        ('i:formatted as("abc")', "not a pattern"),
        ('i:formatted as currency("$")', "not a currency"),
        ('current date/time:formatted as("YYYY-MM-dd")', "the calendar year is `yyyy`"),
        ('current date/time:formatted as("DD.MM.yyyy")', "the day of the month is `dd`"),
        ('current date/time:formatted as("yyyy", "en", "Mars/Base")', "not a time zone"),
        ("random string(0)", "from 1 to 1,000"),
        pytest.param("(" * 4000 + "1" + ")" * 4000, "nests at most", id="parentheses"),
        pytest.param("-" * 9000 + "i", "nests at most", id="signs"),
        pytest.param("prices:item# " * 700 + "1", "nests at most", id="arguments"),
        pytest.param("i" + ":floor" * 1500, "chains at most", id="operators"),
        pytest.param("1" + "+1" * 5000, "10,000 characters", id="length"),
    ],
)
def test_errors_name_the_cause_and_the_fix(source, said):
    with pytest.raises(ExpressionError) as caught:
        compile_expression(source, SCOPE)
    assert said in str(caught.value)


def test_expressions_at_the_limits_run():
    assert evaluate("prices:item#(" * 15 + "0" + ")" * 15) is None
    assert evaluate("search for Task(rank = " * 29 + "1" + "):count" * 29) == 0
    assert evaluate("i" + " + i" * 99) == 200


def test_env_is_read_where_it_is_allowed():
    assert evaluate("[env API_KEY, env MISSING]", allow_env=True) == ("s3cret", None)


def shape(term):
    return (term.op, *map(shape, term.operands)) if term.operands else term.detail


@pytest.mark.parametrize(
    ("source", "term"),
    [
        ("i = page_size", ("is", "i", 100)),
        ("i \u2260 1", ("is not", "i", 1)),
        ("empty is not tasks", ("is not empty", "tasks")),
        ("i + -1 <= tasks:count", ("<=", ("+", "i", -1), ("count", "tasks"))),
        ("tasks:minus item:tasks:first item", ("minus item", "tasks", ("first item", "tasks"))),
        ("tasks:items from # 2", ("items from#", "tasks", 2)),
        ("search for Task(rank > i):count", ("count", ("search", "i"))),
    ],
)
def test_terms_have_one_spelling(source, term):
    assert shape(compile_expression(source, SCOPE).term) == term


def test_an_inner_this_is_not_read_from_outside_and_the_outer_comes_back():
    scope, context = prepare(this=(TASK, "t1"))
    inner = compile_expression('tasks:filtered(this\'s rank > i):sorted by name:format as text(this, "")', scope)
    assert inner.reads == {"tasks", "i"}
    both = compile_expression("this's tags:filtered(this is \"b\"):plus item this's name", scope)
    assert (both.reads, both.evaluate(context)) == ({"this"}, ("b", "Plan"))
    with pytest.raises(RunFailure):
        compile_expression("prices:filtered(this / 0 > 1)", scope).evaluate(context)
    assert context.values["this"] == "t1"
    inner.evaluate(CONTEXT)
    assert "this" not in CONTEXT.values


@pytest.mark.parametrize(
    ("text", "expected", "value"),
    [
        ("01234", TEXT, "01234"),
        ("01234", None, "01234"),
        ("01234", NUMBER, 1234),
        ("Open", STATUS, "Open"),
        ("", list_of(TEXT), ()),
        ("${i}", None, 2),
        ("${i}", TEXT, "2"),
        (" ${ i }\n", NUMBER, 2),
        ("${i}\n", TEXT, "2\n"),
        ("${empty}", list_of(TASK), ()),
        ("${prices}", list_of(TEXT), ("10", "20", "30")),
        ("${upload}", TEXT, NAMES["upload"][1]),
        ("/files/${i}", FILE, "/files/2"),
        ("$${i} of ${prices}, ${task's done}${yes}", TEXT, "$2 of 10, 20, 30, yes"),
        ("at ${current date/time}", TEXT, "at Jan 31, 2027 10:00 am"),
        ("${gone's name}${gone's rank}", TEXT, None),
        ('${"${"}x${"}"}', TEXT, "${x}"),
        ("${i}m", INTERVAL, timedelta(minutes=2)),
    ],
)
def test_values(text, expected, value):
    expression = compile_value(text, SCOPE, expected)
    assert expression.evaluate(CONTEXT) == value
    assert expected in (None, expression.type)


@pytest.mark.parametrize(
    ("text", "expected", "said"),
    [
        ("abc", NUMBER, "not a number"),
        ("i + 1", NUMBER, "write `${i + 1}`"),
        ("project", PROJECT, "write `${project}`"),
        ("${i} + 1", NUMBER, "inside one"),
        ("${tasks}", TASK, "`:first item`"),
        ("${task}", list_of(TASK), "`[task]`"),
        ("${user's email}", DATE, "`:converted to date`"),
        ("a ${page}", TEXT, "`:formatted as JSON`"),
        ("a ${i", TEXT, "no closing"),
        ("a ${}", TEXT, "Expected a value"),
        ("${{ i }}", NUMBER, "Use single ones: `${i}`."),
        ("Task ${{task's name}} is due", TEXT, "Use single ones: `${task's name}`."),
    ],
)
def test_values_that_do_not_fit(text, expected, said):
    with pytest.raises(ExpressionError) as caught:
        compile_value(text, SCOPE, expected)
    assert said in str(caught.value)


def test_templates_split_around_quoted_braces():
    assert split_template('a${"}"}${`}`} {b}') == [(False, "a"), (True, '"}"'), (True, "`}`"), (False, " {b}")]


def test_expressions_compose():
    number = compile_expression("i", SCOPE)
    names = list_expression([literal("a", TEXT), convert(number, TEXT)], TEXT)
    page = record_expression({"names": names, "next": number}, PAGE, SCHEMA)
    assert (page.type, page.reads, page.evaluate(CONTEXT)) == (PAGE, {"i"}, {"names": ("a", "2"), "next": 2})


PIECES = st.sampled_from(
    [
        *NAMES,
        *SPELLINGS,
        *(f":{operator.name}" for operator in OPERATORS),
        *"()[],+-*/^:`\"'.",
        *("'s name", "'s rank", "'s tags", "search for Task", "(rank", "this", "if", "then", "else", "and", "or"),
        *(
            "empty",
            "yes",
            "0",
            "1e308",
            '"a"',
            "current date/time",
            "+ days:",
            "All Status",
            "random string",
            "${",
            "}",
        ),
    ]
)


@settings(max_examples=500)
@given(st.text(st.characters()) | st.lists(PIECES, max_size=8).map(" ".join))
def test_any_text_compiles_or_is_refused(text):
    for compile_ in (compile_expression, compile_value):
        with contextlib.suppress(ExpressionError):
            expression = compile_(text, SCOPE, None)
            with contextlib.suppress(RunFailure):
                expression.evaluate(CONTEXT)
