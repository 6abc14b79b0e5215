"""Building an expression by choosing from what is offered."""

import random

import pytest
from support.sample import NAMES, prepare

from treadle.expression.compiler import compile_expression
from treadle.expression.model import ExpressionError
from treadle.expression.operators import OPERATORS
from treadle.expression.operators.text import RANDOM_STRING
from treadle.expression.syntax.completion import complete
from treadle.expression.syntax.outline import outline
from treadle.expression.syntax.parser import ARITHMETIC, SPELLINGS, parse
from treadle.values.types import DATE, INTERVAL, TEXT, YES_NO, list_of

MORE = {
    "word": (TEXT, "a"),
    "words": (list_of(TEXT), ("a",)),
    "day": (DATE, None),
    "days off": (list_of(DATE), ()),
    "gap": (INTERVAL, None),
    "flag": (YES_NO, True),
    "in stock": (YES_NO, True),
    "e-mail": (TEXT, "a"),
}
SCOPE, _ = prepare(**MORE)


def offers(marked, wanted=None):
    """Takes a text with a `|` for the cursor."""
    return {each.label: each for each in complete(marked.replace("|", ""), marked.index("|"), SCOPE, wanted)}


def choose(marked, *labels):
    for label in labels:
        chosen = offers(marked)[label]
        text = chosen.applied(marked.replace("|", ""))
        marked = f"{text[: chosen.cursor]}|{text[chosen.cursor :]}"
    return marked


def parses(text):
    try:
        return parse(text, SCOPE)
    except ExpressionError:
        return None


def slots(slot):
    yield slot
    for piece in slot.pieces:
        for inner in piece.slots:
            yield from slots(inner)


@pytest.mark.parametrize(
    ("before", "labels", "after"),
    [
        ("|", ["task", "project", "name", "uppercase"], "task's project's name:uppercase|"),
        ("|", ["task", "cost ($)", ">", "i"], "task's `cost ($)` > i|"),
        ("|", ["e-mail"], "`e-mail`|"),
        ("|", ["search for Task", "with constraints", "rank", ">", "i"], "search for Task(rank > i|)"),
        (
            "search for Task(done = no|)",
            ["another constraint", "status", "=", "empty"],
            "search for Task(done = no, status = empty|)",
        ),
        ("tasks|", ["filtered", "this", "done"], "tasks:filtered(this's done|)"),
        ("tasks|", ["sorted by", "rank", "descending"], "tasks:sorted by(rank descending|)"),
        ("word|", ["find replace", "text"], 'word:find replace("|", )'),
        ("|", ["if", "flag"], "if flag| then  else "),
        ("day|", ["+ months", "number"], "day + months(1|)"),
        ("i + i|", ["*"], "(i + i) * |"),
        ("i + i|", ["(i + i)", "floor"], "(i + i):floor|"),
        ("flag or flag|", ["and"], "(flag or flag) and |"),
        ("prices:item# i|", ["+"], "(prices:item# i) + |"),
        ("flag is |", ["in stock"], "flag is `in stock`|"),
        ("task's due d|", ["due date"], "task's due date|"),
        ("task's r|nk > 1", ["rank"], "task's rank| > 1"),
        ("current da|", ["current date/time"], "current date/time|"),
        ("rev|", ["Status.In review"], "Status.In review|"),
        ("Status.|", ["Status.Done"], "Status.Done|"),
        ("tasks:FIR|", ["first item"], "tasks:first item|"),
        ("tasks cou|", ["count"], "tasks:count|"),
        ("i is n|", ["is not empty"], "i is not empty|"),
        ("i +|", ["page_size"], "i + page_size|"),
        ('day:formatted as("d"|)', ["locale"], 'day:formatted as("d", |)'),
        ("search for Task(rank > user, name = |)", ["word"], "search for Task(rank > user, name = word|)"),
    ],
)
def test_choosing(before, labels, after):
    assert choose(before, *labels) == after


def test_an_empty_slot_has_the_sources_with_those_that_fit_first():
    found = complete("prices:item#()", 13, SCOPE)
    assert [each.label for each in found if each.fits] == [each.label for each in found[:4]]
    assert {each.label for each in found[:4]} == {"i", "page_size", "number", "negative"}
    labels = {each.label for each in found}
    assert labels >= {*NAMES, "current user", "search for Task", "All Status", "Status.Open"}
    assert not labels & {"this", "env", "count", "true"}


def test_what_fits_is_judged_by_the_innermost_slot():
    found = offers("search for Task(rank > task|", list_of(TEXT))
    assert found["rank"].fits and not found["tags"].fits


def test_nothing_is_offered_inside_a_text_or_after_a_word_that_means_nothing():
    assert offers('word:append "a|b"') == offers("nonsense:|") == {}


@pytest.mark.parametrize("subject", [*NAMES, *sorted(MORE.keys() - {"e-mail"}), "Status.Open", "All Status"])
def test_exactly_the_operators_that_fit_are_offered(subject):
    values = ['"d"', '"0"', '"USD"', "i", "day", "gap", "flag", subject, f"{subject}:first item", f"[{subject}]"]
    fields = ["this is empty", "name", "email", "next", "display", "this"]
    offered = offers(f"{subject}|")

    def works(*forms):
        return any(parses(f"{subject}{form}") for form in forms)

    def forms(name):
        arguments = [*values, *fields, '"d", "d"']
        return [f":{name}", *(f":{name}({each})" for each in arguments)]

    names = {operator.name for operator in OPERATORS}
    # A spelling of another operator is offered under that one's name.
    own = {name for name in names if works(*forms(name))}
    own -= {"formatted as JSON-safe", "formatted as text"} - offered.keys()
    assert {label for label, each in offered.items() if each.group == "Operators"} == own
    comparisons = {op for op in SPELLINGS.values() if works(*(f" {op} ({value})" for value in values))}
    comparisons -= {"is in", "is not in"} if parse(subject, SCOPE).type.item else set()
    assert comparisons == {op for op in SPELLINGS.values() if op in offered}
    signs = {op for op in ARITHMETIC.values() if works(*(f" {op} ({value})" for value in values))}
    assert signs == {op for op in ARITHMETIC.values() if op in offered}


def test_every_operator_has_a_line_of_help():
    assert [operator.name for operator in (*OPERATORS, RANDOM_STRING) if not operator.meaning] == []


@pytest.mark.parametrize("seed", range(12))
def test_every_offer_parses_and_has_the_type_that_it_says(seed):
    chance, text, cursor = random.Random(seed), "", 0
    for _ in range(8):
        if not (found := complete(text, cursor, SCOPE)):
            assert "empty" in text
            break
        for offer in found:
            made = offer.applied(text)
            seen = outline(made, SCOPE)
            assert offer.label
            assert offer.help
            # What follows the cursor may have suited only the type that was there before.
            assert outline(made[: offer.start + len(offer.insert)], SCOPE).is_readable, (text, made)
            assert seen.is_readable or text[cursor:].strip(")], "), (text, made)
            if not seen.is_unfinished:
                assert bool(parses(made)) == (not seen.mistakes), made
            if not seen.is_unfinished and not seen.mistakes and offer.group == "Operators":
                pieces = [piece for slot in slots(seen.slot) for piece in slot.pieces if piece.end == offer.cursor]
                assert offer.type in [piece.type for piece in pieces], made
                compile_expression(made, SCOPE)
        group = chance.choice(sorted({each.group for each in found}))
        chosen = chance.choice([each for each in found if each.group == group])
        text, cursor = chosen.applied(text), chosen.cursor
        if text[cursor : cursor + 1] == '"' or chance.random() < 0.3:
            cursor = chance.choice(list(slots(outline(text, SCOPE).slot))).end


def test_parentheses_depend_on_the_value_at_the_cursor_alone():
    assert choose("[1 + 2 * 3, 1 + 2|", "+") == "[1 + 2 * 3, 1 + 2 + |"
    assert choose(f"[{'1, ' * 1000}1 + 2|", "*").endswith("1, (1 + 2) * |")
    assert parses(choose(f'word:append "{"a" * 2000}"|', "uppercase")[:-1]).op == "uppercase"
