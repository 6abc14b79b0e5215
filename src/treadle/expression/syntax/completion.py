"""What can be written at a cursor: the sources for an empty slot, and after a value all that fits its type."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from treadle.expression.fields import field_types
from treadle.expression.model import Scope
from treadle.expression.operators import spellings_for
from treadle.expression.operators.dates import UNITS
from treadle.expression.operators.formats import PARSED_AS_JSON
from treadle.expression.operators.model import Operator, resolve
from treadle.expression.operators.text import RANDOM_STRING
from treadle.expression.syntax.meanings import MEANINGS
from treadle.expression.syntax.outline import HERE, Opening, outline
from treadle.expression.syntax.parser import (
    ARITHMETIC,
    FIXED,
    PLACED,
    SORTABLE,
    SPELLINGS,
    calculations,
    compared_with,
    constraint_tests,
)
from treadle.expression.syntax.spelling import quoted_text, spelled
from treadle.expression.syntax.tokens import tokenize
from treadle.expression.terms import fits, named
from treadle.values.convert import to_text
from treadle.values.types import DATE, EMPTY, NUMBER, TEXT, YES_NO, Kind, ValueType, list_of, thing

_LONGEST_TYPED = 500  # characters; an option with its set's name has fewer
LONGEST_TRIED = 1000  # characters; a longer value gets parentheses, rather than being read again for each offer
FOLLOW_A_VALUE = ("chain", "arithmetic", "comparison", "logic")
_SAMPLE_DATE = "2027-01-31 09:00"
_MAY_STAND_ALONE = ("is empty", "is not empty")


@dataclass(frozen=True, slots=True)
class Completion:
    """Replaces a span of the text. `cursor` is an offset in the text that results."""

    label: str
    help: str
    type: ValueType | None  # of the value so far, once it is chosen
    group: str
    fits: bool  # whether that is the type that its slot wants
    start: int
    end: int
    insert: str
    cursor: int
    selected: int = 0  # how many characters before the cursor are a sample, which typing replaces

    @property
    def is_quoting(self) -> bool:
        """Whether it leaves the cursor between the quotes of a text."""
        return self.insert[self.cursor - self.start :].startswith('"')

    def applied(self, text: str) -> str:
        return text[: self.start] + self.insert + text[self.end :]


@dataclass(frozen=True, slots=True)
class _Offer:
    group: str
    label: str
    help: str
    type: ValueType | None
    text: str
    selected: int = 0


def complete(text: str, cursor: int, scope: Scope, wanted: ValueType | None = None, start: int = 0) -> list[Completion]:
    """Returns what can stand at a cursor, in the expression that begins at `start`. What follows it plays no part.

    A name or a phrase of several words may be half typed, so each opening shortly before the cursor is tried.
    """
    openings = sorted(outline(text, scope, wanted, (start, cursor)).openings, key=lambda each: -each.at)
    near = [opening for opening in openings if cursor - opening.at <= _LONGEST_TYPED]
    values = [opening for opening in near if opening.kind in FOLLOW_A_VALUE and opening.at == cursor]
    offers = (made for opening in near for made in completions_at(opening, text, cursor))
    return changes_among((*offers, *_enclosing(values, text, cursor)), text)


def completions_at(opening: Opening, text: str, cursor: int) -> Iterator[Completion]:
    """Yields what can stand at one opening, in place of what has been typed between it and the cursor."""
    typed = _Typed(text[opening.at : cursor])
    may_mix = opening.kind in ("arithmetic", "logic") or (opening.kind in FOLLOW_A_VALUE and opening.may_join)
    matching = filter(typed.leads_to, _offers(opening, text, cursor))
    for offer in sorted(matching, key=lambda each: opening.kind == "source" and not _fits(each.type, opening)):
        made = _placed(offer, opening, text, cursor)
        yield _unambiguous(made, opening, text) if may_mix else made


def changes_among(offers: Iterable[Completion], text: str) -> list[Completion]:
    """Returns the offers that change a text. Of those that would look the same in a list, it keeps the first."""
    found: dict[tuple[str, str], Completion] = {}
    for offer in offers:
        if "".join(offer.insert.split()) != "".join(text[offer.start : offer.end].split()):
            found.setdefault((offer.group, offer.label), offer)
    return list(found.values())


class _Typed:
    """What stands between an opening and the cursor."""

    def __init__(self, text: str) -> None:
        values = [token.value.casefold() if token.kind != "text" else '"' for token in tokenize(text)]
        self.sign = ":" if values[:1] == [":"] else "'" if values[:1] == ["'"] else ""
        self.words = " ".join(values[2 if self.sign == "'" else len(self.sign) :])
        self.words += " " if self.words and text[-1].isspace() else ""

    def leads_to(self, offer: _Offer) -> bool:
        if not offer.text.startswith(self.sign):
            return False
        label = " ".join(token.value for token in tokenize(offer.label)).casefold() if self.words else ""
        return f" {self.words}" in f" {label}"


def _fits(type_: ValueType | None, opening: Opening) -> bool:
    return bool(opening.wanted and type_ and type_ != EMPTY and fits(type_, opening.wanted))


def _placed(offer: _Offer, opening: Opening, text: str, cursor: int) -> Completion:
    start, end, insert = opening.at, cursor, offer.text
    while start < cursor and text[cursor - 1].isalnum() and text[end : end + 1].isalnum():  # the rest of the word
        end += 1
    if opening.kind not in ("source", "argument", "constraint", "sort key"):
        start = opening.after
    elif start == opening.after and text[start - 1 : start] not in ("", "(", "[", "{", ":", " "):
        insert = f" {insert}"
    before, _, after = insert.partition(HERE)
    space = " " if text[end : end + 1].isalnum() and not insert.endswith(" ") else ""
    described = offer.label, offer.help, offer.type, offer.group, _fits(offer.type, opening)
    return Completion(*described, start, end, before + after + space, start + len(before), offer.selected)


def _unambiguous(made: Completion, opening: Opening, text: str) -> Completion:
    """Puts the value so far in parentheses, if the completion could otherwise be read in another way."""
    subject = text[opening.subject_start : made.start]
    if len(subject) <= LONGEST_TRIED and outline(subject + made.insert, opening.scope).is_readable:
        return made
    enclosed = f"({subject}){made.insert}"
    return replace(made, start=opening.subject_start, insert=enclosed, cursor=made.cursor + 2)


def _enclosing(values: list[Opening], text: str, cursor: int) -> Iterator[Completion]:
    """Offers parentheses around a calculation, since an operator after it would apply to its last operand alone."""
    for whole in {each.subject_start: each for each in values if each.subject_start < values[0].subject_start}.values():
        start, enclosed = whole.subject_start, f"({text[whole.subject_start : whole.after]})"
        described = enclosed, "So that what comes next applies to all of it.", whole.subject, "Parentheses"
        yield Completion(*described, _fits(whole.subject, whole), start, cursor, enclosed, start + len(enclosed))


def _offers(opening: Opening, text: str, cursor: int) -> Iterator[_Offer]:
    subject, scope = opening.subject, opening.scope
    before = text[max(opening.at - 100, 0) : opening.at]
    match opening.kind:
        case "source":
            yield from _sources(scope, before, text[cursor:])
        case "argument" if parameter := opening.parameter:
            for sample in parameter.samples:
                shown, written = parameter.check and parameter.check(sample), quoted_text(sample)
                label = shown if isinstance(shown, str) else sample
                yield _Offer(f"Usual {parameter.name}s", label, f"The {parameter.name} {written}.", TEXT, written)
        case "chain":
            yield from _fields(subject, scope, text[cursor:])
            yield from _operators(subject, scope)
        case "arithmetic":
            yield from _arithmetic(subject)
        case "comparison" if subject != EMPTY:
            tests = [op for op in dict.fromkeys(SPELLINGS.values()) if compared_with(op, subject)]
            tests = [op for op in tests if not (subject.item and op.endswith(" in"))]  # no list holds lists
            yield from (_comparison(op, op) for op in (*tests, *_MAY_STAND_ALONE))
        case "logic" if subject == YES_NO:
            yield from (_comparison(op, op) for op in ("and", "or"))
        case "constraint" | "sort key":
            fields = field_types(subject, scope.schema)
            for name, type_ in fields.items():
                if opening.kind == "constraint" or type_.kind in SORTABLE:
                    yield _Offer("Fields", name, _field_help(type_, subject), type_, spelled(name, before))
        case "test":
            yield from (_comparison(op, "=" if op == "is" else op) for op in constraint_tests(subject))
        case "word":
            label, word = opening.word
            yield _Offer("More", label, MEANINGS.get(label, "An optional argument."), None, word)


def _sources(scope: Scope, before: str, after: str) -> Iterator[_Offer]:
    names = [*scope.names, *scope.constants]
    for name, binding in scope.names.items():
        if name in PLACED:
            yield _Offer("Here", name, MEANINGS[name], binding.type, name)
        elif binding.step:
            meaning = f"The result of step {binding.step}."
            yield _Offer("Steps", name, meaning, binding.type, spelled(name, before, after, names))
        else:
            meaning = "A parameter of this workflow."
            yield _Offer("Parameters", name, meaning, binding.type, spelled(name, before, after, names))
    for name, constant in scope.constants.items():
        if name not in scope.names:
            meaning = f"The constant {to_text(constant.value, scope.zone)[:60] or 'empty'}."
            yield _Offer("Constants", name, meaning, constant.type, spelled(name, before, after, names))
    for name in scope.schema.types:
        text = f"search for {spelled(name, 'search for ', after, scope.schema.types)}"
        yield _Offer("Search", f"search for {name}", f"Each {name} in the database.", list_of(thing(name)), text)
    for name, options in scope.schema.options.items():
        type_, owner = ValueType(Kind.OPTION, name), f"{spelled(name, before, '.')}."
        for option in options.options:
            text = owner + spelled(option, owner, after, options.options)
            yield _Offer("Options", f"{name}.{option}", f"An option of {name}.", type_, text)
        text = f"All {spelled(name, 'All ', after, scope.schema.options)}"
        yield _Offer("Options", f"All {name}", f"Every option of {name}.", list_of(type_), text)
    for phrase, term in FIXED.items():
        if phrase in MEANINGS:
            yield _Offer("Values" if term.op == "literal" else "Run", phrase, MEANINGS[phrase], term.type, phrase)
    yield _Offer("Values", "text", "A text that you type.", TEXT, f'"{HERE}"')
    yield _Offer("Values", "number", "A number that you type.", NUMBER, "1", selected=1)
    yield _Offer("Values", "negative", MEANINGS["negative"], NUMBER, f"-({HERE})")
    yield _Offer("Values", "date", "A date that you type.", DATE, f'date "{_SAMPLE_DATE}{HERE}"', len(_SAMPLE_DATE))
    yield _Offer("Values", "list", MEANINGS["[ ]"], None, f"[{HERE}]")
    yield _Offer("Values", RANDOM_STRING.name, RANDOM_STRING.meaning, TEXT, _called(RANDOM_STRING))
    yield _Offer("Values", "if", MEANINGS["if"], None, f"if {HERE} then  else ")
    yield _Offer("Values", "( )", MEANINGS["( )"], None, f"({HERE})")
    if scope.allow_env:
        yield _Offer("Values", "env", MEANINGS["env"], TEXT, "env NAME", selected=len("NAME"))


def _fields(subject: ValueType, scope: Scope, after: str) -> Iterator[_Offer]:
    if subject.single.kind is Kind.MAP:
        yield _Offer("Fields", "header", "The header whose name you type.", TEXT, f'\'s "{HERE}"')
    fields = field_types(subject.single, scope.schema)
    for name, type_ in fields.items():
        if "`" not in name:  # a shape's field may have any name
            result = list_of(type_.single) if subject.item else type_
            yield _Offer("Fields", name, _field_help(type_, subject), result, f"'s {spelled(name, '', after, fields)}")


def _field_help(type_: ValueType, owner: ValueType) -> str:
    return f"A field of each item: {named(type_)}." if owner.item else f"A field: {named(type_)}."


def _operators(subject: ValueType, scope: Scope) -> Iterator[_Offer]:
    for spelling, operator in spellings_for(subject).items():
        if spelling != operator.name or (operator is PARSED_AS_JSON and not scope.allow_env):
            continue
        if operator.name == "sorted" and subject.single.kind not in SORTABLE:
            continue
        text = f"sorted by({HERE})" if operator.name == "sorted by" else _called(operator)
        yield _Offer("Operators", operator.name, operator.meaning, resolve(operator.result, subject), f":{text}")


def _called(operator: Operator) -> str:
    """Returns an operator with an empty slot for each argument that it needs. Parentheses show where they end."""
    needed = sum(not parameter.optional for parameter in operator.parameters)
    return f"{operator.name}({HERE}{', ' * (needed - 1)})" if needed else operator.name


def _arithmetic(subject: ValueType) -> Iterator[_Offer]:
    for op in dict.fromkeys(ARITHMETIC.values()) if subject != EMPTY else ():
        if subject == DATE and op in "+-":
            for unit in UNITS:
                yield _Offer("Arithmetic", f"{op} {unit}", MEANINGS[f"{op} unit"], DATE, f" {op} {unit}({HERE})")
        if forms := calculations(subject, op):
            yield _Offer("Arithmetic", op, MEANINGS[op], forms[0][2], f" {op} ")


def _comparison(op: str, written: str) -> _Offer:
    return _Offer(
        "Comparisons", written, MEANINGS[op], YES_NO, f" {written}" if op in _MAY_STAND_ALONE else f" {written} "
    )
