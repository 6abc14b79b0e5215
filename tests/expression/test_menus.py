"""All of the language can be reached by choosing, with cases from its own tables. A piece can be swapped."""

import pytest
from support.sample import prepare

from treadle.expression.compiler import compile_expression
from treadle.expression.model import Test as Constraint
from treadle.expression.operators import OPERATORS
from treadle.expression.operators.dates import UNITS
from treadle.expression.operators.model import resolve
from treadle.expression.operators.text import RANDOM_STRING
from treadle.expression.syntax import parser
from treadle.expression.syntax.completion import complete
from treadle.expression.syntax.outline import outline
from treadle.expression.syntax.swapping import piece_at, replacements
from treadle.values.types import DATE, INTERVAL, TEXT, YES_NO, list_of

SCOPE, CONTEXT = prepare(
    allow_env=True,
    word=(TEXT, "a"),
    day=(DATE, None),
    dates=(list_of(DATE), ()),
    gap=(INTERVAL, None),
    flag=(YES_NO, True),
    **dict.fromkeys([*parser.PLACED, "result of step 1"], (TEXT, "a")),
)
NAME_OF = {binding.type: name for name, binding in reversed(SCOPE.names.items())}
NEXT = "the next empty slot"


class Builder:
    """Has only the mouse."""

    def __init__(self, *labels):
        self.text, self.cursor = "", 0
        self.choose(*labels)

    @property
    def offers(self):
        return {each.label: each for each in reversed(complete(self.text, self.cursor, SCOPE))}

    def choose(self, *labels):
        for label in labels:
            if label == NEXT:
                slots = (slot for piece in outline(self.text, SCOPE).slot.walk() for slot in piece.slots)
                self.cursor = next(slot.end for slot in slots if not slot.pieces)
            else:
                chosen = self.offers[label]
                self.text, self.cursor = chosen.applied(self.text), chosen.cursor
        return self

    @property
    def term(self):
        return compile_expression(self.text, SCOPE).term


def ways_to_write(operator):
    return range(sum(not each.optional for each in operator.parameters), len(operator.parameters) + 1)


@pytest.mark.parametrize(
    ("operator", "count"),
    [(each, count) for each in (*OPERATORS, RANDOM_STRING) for count in ways_to_write(each)],
    ids=lambda each: getattr(each, "name", each),
)
def test_every_operator_with_every_number_of_arguments(operator, count):
    subject = next(filter(operator.works_on, NAME_OF)) if operator is not RANDOM_STRING else TEXT
    you = Builder(*[NAME_OF[subject]] * (operator is not RANDOM_STRING), operator.name)
    for place, parameter in enumerate(operator.parameters[:count]):
        you.choose(*[parameter.name] if parameter.optional else [NEXT] if place else [])
        if parameter.per_item:
            you.choose("this", *["is empty"] * (parameter.type == YES_NO))
        else:
            you.choose(NAME_OF[resolve(parameter.type, subject)])
    if operator.name == "sorted by":
        you.choose("this")
    last = outline(you.text, SCOPE).slot.pieces[-1]
    assert (last.label, you.term.type) == (operator.name, resolve(operator.result, subject))
    assert len(last.slots) == count or operator.name.startswith("sorted")


def test_every_sample_of_an_argument_is_offered_and_works():
    for operator in OPERATORS:
        if any(each.samples for each in operator.parameters):
            you = Builder(NAME_OF[operator.subject], operator.name)
            for parameter in operator.parameters:
                you.choose(*[parameter.name] * parameter.optional)
                usual = [each for each in you.offers.values() if each.group.startswith("Usual")]
                assert sorted(each.insert for each in usual) == sorted(f'"{each}"' for each in parameter.samples)
                assert all(compile_expression(each.applied(you.text), SCOPE) for each in usual)
                you.choose(usual[0].label)
    assert Builder("current date/time", "formatted as", "31 January 2027").text.endswith('as("d MMMM yyyy")')


SOURCES = {
    "(": (["( )", "i"], "(i)"),
    "[": (["list", "i", "another item", "number"], "[i, 1]"),
    "-": (["negative", "i"], "-(i)"),
    "if": (["if", "flag", NEXT, "i", NEXT, "number"], "if flag then i else 1"),
    "env": (["env"], "env NAME"),
    "search for": (["search for Task"], "search for Task"),
    "random string": (["random string", "i"], "random string(i)"),
    "result of step": (["result of step 1"], "result of step 1"),
    "a text": (["text"], '""'),
    "a date": (["date"], 'date "2027-01-31 09:00"'),
    "a constant": (["page_size"], "page_size"),
    "an option": (["Status.In review", "color"], "Status.In review's color"),
    "all options": (["All Status"], "All Status"),
    "a header": (["headers", "header"], 'headers\'s ""'),
}


def test_every_source():
    phrases = {reader: phrase for phrase, reader in reversed([*parser._OPENERS.items(), *parser._PHRASES.items()])}
    assert set(phrases.values()) <= SOURCES.keys()
    for labels, text in SOURCES.values():
        assert (you := Builder(*labels)).text == text and you.term
    offered = Builder().offers
    assert parser.PLACED.keys() <= offered.keys()
    assert all(term in [parser.FIXED.get(label) for label in offered] for term in parser.FIXED.values())


def test_every_comparison_and_calculation():
    wanted = {*parser.SPELLINGS.values(), *parser.ARITHMETIC.values(), "and", "or"}
    wanted |= {f"{sign} {unit}" for sign in "+-" for unit in UNITS}
    for name in NAME_OF.values():
        for label in wanted & Builder(name).offers.keys():
            you = Builder(name, label)
            fitting = next((each.label for each in reversed(you.offers.values()) if each.fits), "list")
            assert you.choose(fitting).term.op == label
            wanted.remove(label)
    assert not wanted


@pytest.mark.parametrize(
    "test", [each for each in Constraint if each.value in parser.SPELLINGS or "empty" in each.value]
)
def test_every_comparison_of_a_constraint(test):
    you = Builder("search for Task", "with constraints", "name", test.value)
    you.choose(*[] if test.value.endswith("empty") else ["list", "word"] if test.value.endswith(" in") else ["word"])
    assert you.term.detail.constraints == (("name", test),)


def test_every_way_to_sort():
    assert Builder("prices", "sorted", "descending").term.detail == (True,)
    you = Builder("tasks", "sorted by", "rank", "descending", "then by", "this", "project", "name")
    assert (you.text, you.term.detail) == ("tasks:sorted by(rank descending, this's project's name)", (True, False))


def swaps(marked):
    text = marked.replace("|", "")
    piece = piece_at(outline(text, SCOPE), marked.index("|"))
    found = piece and {each.label: each for each in reversed(replacements(text, piece, SCOPE, None, (0, len(text))))}
    return text, found


@pytest.mark.parametrize(
    ("before", "label", "after"),
    [
        ("ta|sk's name:uppercase", "project", "project|'s name:uppercase"),
        ("task's due d|ate is empty", "cost ($)", "task's `cost ($)`| is empty"),
        ("task's pro|ject's name", "rank", "task's rank|'s name"),
        ("word:upp|ercase:trimmed", "lowercase", "word:lowercase|:trimmed"),
        ("i |> 3 and flag", "<=", "i <= 3| and flag"),
        ("i >| 3 and flag", "is empty", "i is empty| and flag"),
        ("i |> 3", "is in", "i is in |"),
        ("i is not em|pty or flag", ">", "i > | or flag"),
        ("i > |3", "page_size", "i > page_size|"),
        ("flag a|nd i > 3", "or", "flag or i > 3|"),
        ("prices:it|em#(i + 1):count", "items until#", "prices:items until#(i + 1)|:count"),
        ('word:app|end "x"', "find replace", 'word:find replace("x"|, )'),
        ('word:find re|place("a", "b")', "find replace with regex", 'word:find replace with regex("a", "b")|'),
        ("day + d|ays:3 > day", "- months", "day - months(3)| > day"),
        ("1 |+ 2 + 3", "*", "(1 * 2|) + 3"),
        ("1 + 2 |+ 3", "*", "(1 + 2) * 3|"),
        ("i:ma|x(3):floor", "+", "(i + 3|):floor"),
        ("i:fl|oor:ceiling > 3", "*", "(i * |):ceiling > 3"),
        ("i:ma|x(3) > 2 and flag", "+", "i + 3| > 2 and flag"),
        ('word:app|end("x"):formatted as text("a", "b")', "is", '(word is "x"|):formatted as text("a", "b")'),
        ("wo|rd:uppercase", "if", "(if | then  else ):uppercase"),
        ("page_|size + 1", "if", "(if | then  else ) + 1"),
        ("page_|size:floor", "negative", "(-(|)):floor"),
        ("wo|rd:uppercase", "text", '"|":uppercase'),
        ("tasks:filtered(this's ra|nk > 3):count", "cost ($)", "tasks:filtered(this's `cost ($)`| > 3):count"),
        ("tasks:sorted by ra|nk descending", "name", "tasks:sorted by name| descending"),
        ("search for Ta|sk(rank > 1):count", "search for Project", "search for Project|:count"),
        ("search for Task(status = Status.Op|en)", "Status.Done", "search for Task(status = Status.Done|)"),
        ('day:formatted as("H|H", "de")', "January 2027", 'day:formatted as("MMMM yyyy"|, "de")'),
        ("task's pro|jet's name", "project", "task's project|'s name"),
        ("tasks:filtered(this's r|nk > 3)", "rank", "tasks:filtered(this's rank| > 3)"),
        ("ts|ak's name", "task", "task|'s name"),
    ],
)
def test_swapping(before, label, after):
    text, offers = swaps(before)
    made, cursor = offers[label].applied(text), offers[label].cursor
    assert f"{made[:cursor]}|{made[cursor:]}" == after


def test_a_piece_is_offered_what_fits_the_value_before_it():
    _, offers = swaps("task's name:number of ch|aracters > 3")
    assert "uppercase" in offers and not {"floor", "number of characters", "task"} & offers.keys()
    assert swaps("task|'s name")[1] is swaps("task's name|")[1] is None
