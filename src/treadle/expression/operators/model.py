"""How an operator that follows a colon is declared."""

from collections.abc import Callable
from dataclasses import dataclass

from treadle.expression.terms import fits, printable
from treadle.values.types import Kind, Value, ValueType, list_of

# Stand-ins for types that depend on the subject: the value that an operator applies to.
ANY = ValueType(Kind.EMPTY, "any")  # the subject's own type
PRINTABLE = ValueType(Kind.EMPTY, "printable")
ITEM = ValueType(Kind.EMPTY, "item")
LIST = list_of(ITEM)


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    type: ValueType
    optional: bool = False
    prints: bool = False  # anything printable becomes text
    per_item: bool = False  # `this` is each item of the subject
    check: Callable[[Value], object] | None = None  # raises RunFailure, which for a literal is an error in the app
    samples: tuple[str, ...] = ()  # that the editor offers. Where `check` returns a text, that is their label


@dataclass(frozen=True, slots=True)
class Operator:
    name: str
    subject: ValueType
    result: ValueType
    # Takes the subject and the arguments that are written. None where arguments are not simply evaluated first.
    apply: Callable[..., Value] | None
    parameters: tuple[Parameter, ...] = ()
    aliases: tuple[str, ...] = ()
    takes_empty: bool = False  # otherwise the result is empty where the subject is
    zoned: bool = False  # `apply` takes the app's time zone first
    meaning: str = ""  # one line, which the editor shows beside its name

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name, *self.aliases)

    def works_on(self, subject: ValueType) -> bool:
        if subject.kind is Kind.EMPTY:
            return False
        if self.subject == PRINTABLE:
            return printable(subject)
        if self.subject.item in (ITEM, PRINTABLE):
            return subject.item is not None and (self.subject == LIST or printable(subject))
        return self.subject == ANY or fits(subject, self.subject)


def resolve(declared: ValueType, subject: ValueType) -> ValueType:
    if declared in (ANY, LIST):
        return subject
    return subject.single if declared == ITEM else declared
