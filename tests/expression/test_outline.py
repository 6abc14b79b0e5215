"""An expression as pieces, with its mistakes in place and its searches as rows."""

import re
from pathlib import Path

import pytest
from support.sample import prepare

from treadle.expression.model import ExpressionError
from treadle.expression.syntax.outline import outline
from treadle.expression.syntax.parser import parse
from treadle.expression.syntax.spelling import quoted_text, spelled

SCOPE, _ = prepare()
PAGE = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
EXAMPLES = [
    row.split("|")[-3].strip().strip("`").strip()
    for table in re.findall(r"^.*\| example \| result \|\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    for row in table.splitlines()
]


def drawn(slot):
    return " · ".join(
        piece.label + "".join(f"<{inner.name}: {drawn(inner)}>" for inner in piece.slots) for piece in slot.pieces
    )


def check_spans(slot, start, end):
    assert start <= slot.start <= slot.end <= end
    position = slot.start
    for piece in slot.pieces:
        assert position <= piece.start < piece.end <= slot.end
        position = piece.end
        for inner in piece.slots:
            check_spans(inner, piece.start, piece.end)


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("", ""),
        ("task's project's name:uppercase", "task · project · name · uppercase"),
        ("tasks:each item's rank:item# i", "tasks · rank · item#<position: i>"),
        (
            "prices:item#(i + 1) > 2 and yes",
            "prices · item#<position: i · +<value: 1>> · ><value: 2> · and<condition: yes>",
        ),
        ("(i + 1) * (2)", "( )<value: i · +<value: 1>> · *<value: ( )<value: 2>>"),
        ("current date/time + days:1:extract year", "current date/time · + days<days: 1> · extract year"),
        ('"a":find replace(, )', "a · find replace<find: ><replacement: >"),
        ("if  then 1 else ", "if<condition: ><then: 1><else: >"),
        ("task is not empty", "task · is not empty"),
        ("task is not ", "task · is not<value: >"),
        ("[]", "[ ]<item: >"),
        ("[1, -2, -i]", "[ ]<item: 1><item: -2><item: -<number: i>>"),
        ("tasks:filtered(this's rank > ", "tasks · filtered<condition: this · rank · ><value: >>"),
        ("tasks:sorted by rank descending, name", "tasks · sorted by<key: rank><key: name>"),
        ("search for Task(rank > user, done = ):count", "search for Task<rank: user><done: > · count"),
        ("task's project's nam:uppercase", "task · project · 's nam:uppercase"),
    ],
)
def test_pieces(text, pieces):
    assert drawn(outline(text, SCOPE).slot) == pieces


def test_a_piece_has_its_span_and_the_type_so_far():
    text = "Hello ${ tasks:item#(i)'s name }"
    slot = outline(text, SCOPE, span=(8, len(text) - 1)).slot
    assert [(text[each.start : each.end], str(each.type)) for each in slot.pieces] == [
        ("tasks", "list of Task"),
        (":item#(i)", "Task"),
        ("'s name", "text"),
    ]
    [position] = slot.pieces[1].slots
    assert (text[position.start : position.end], str(position.wanted)) == ("i", "number")


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("task's due dat is empty", ["due dat"]),
        ("task:shout", ["shout"]),
        ("search for Task(rank > user, name = task's rank)", ["user", "task's rank"]),
        ("i + task > 1", ["i + task"]),
        ('date "soon" > 1', ['"soon"', "1"]),
        ('i is "a', ['"a']),
        ("1 + 2 * 3", ["1 + 2"]),
        ("task's ", []),
        ("tasks:filtered()", []),
    ],
)
def test_mistakes_are_marked(text, marked):
    assert [text[mark.start : mark.end] for mark in outline(text, SCOPE).mistakes] == marked


def test_it_agrees_with_the_parser_on_every_start_of_every_example():
    for example in EXAMPLES:
        for end in {len(example), *(found.end() for found in re.finditer(r"\w\w?\b|\W", example))}:
            text, error = example[:end], None
            seen = outline(text, SCOPE)
            check_spans(seen.slot, 0, end)
            try:
                term = parse(text, SCOPE)
            except ExpressionError as raised:
                error = str(raised)
            if error is None:
                assert (seen.mistakes, seen.is_unfinished, seen.slot.type) == ([], False, term.type), text
            else:
                assert seen.is_unfinished or seen.mistakes[0].message == error, text


def test_the_deepest_expression_can_be_outlined():
    text = "yes and 1 < 1 + tasks:filtered(" * 29 + "this's done" + "):count" * 29
    assert outline(text, SCOPE).is_readable


def test_a_search_is_rows_that_map_back_to_its_text():
    text = 'search for Task(name is  "a", project is empty, rank > ):sorted by rank descending:first item'
    search = outline(text, SCOPE).slot.pieces[0].search
    rows = [
        (row.field, row.comparison, text[row.value.start : row.value.end] if row.value else "") for row in search.rows
    ]
    assert rows == [("name", "=", '"a"'), ("project", "is empty", ""), ("rank", ">", "")]
    assert search.sort == (("rank", True),)
    assert search.rewritten(text, [], []) == "search for Task:first item"
    assert search.rewritten(text, [rows[0], ("cost ($)", "<=", "i")], [("name", False), ("due date", True)]) == (
        'search for Task(name is  "a", `cost ($)` <= i):sorted by(name, due date descending):first item'
    )
    with pytest.raises(ExpressionError, match="cannot compare `tags` by `>`"):
        search.rewritten(text, [("tags", ">", "1")], [])


def test_a_row_has_exactly_the_comparisons_that_the_parser_takes():
    search = outline("search for Task", SCOPE).slot.pieces[0].search
    every = {comparison for comparisons in search.fields.values() for comparison in comparisons}
    for field, comparisons in search.fields.items():
        value, taken = f"task's `{field}`", set()
        for comparison in every:
            for right in [""] if comparison.endswith("empty") else [value, f"[{value}]", f"{value}:first item"]:
                if not outline(f"search for Task(`{field}` {comparison} {right})", SCOPE).mistakes:
                    taken.add(comparison)
        assert taken == set(comparisons), field


@pytest.mark.parametrize(
    ("before", "name", "after", "needs_backticks"),
    [
        ("", "due date", " is empty", False),
        ("task's ", "is done", "", False),
        ("", "größe 2", "", False),
        ("", "cost ($)", "", True),
        ("", "2024", "", True),
        ("Size.", "1", "", False),
        ("Tier 2.", "1", "", True),
        ("flag is ", "not done", "", True),
        ("day + ", "days", ":floor", True),
        ("tasks:sorted by ", "rank", " descending", True),
    ],
)
def test_a_name_has_backticks_only_where_it_needs_them(before, name, after, needs_backticks):
    assert spelled(name, before, after, ["rank descending"]) == (f"`{name}`" if needs_backticks else name)


def test_a_text_stays_that_text():
    text = 'a "b" \\d \\n\n\u201cc\u201d ${x} `y`'
    assert parse(quoted_text(text), SCOPE).detail == text
