"""Evaluates the expressions of an outside step, which may read `env`."""

from typing import Any, cast
from urllib.parse import unquote_plus

from treadle.expression.model import Context, Expression, Term
from treadle.outside.environment import Environment, label
from treadle.outside.scrubber import Scrubber
from treadle.values.types import Value

_KEEPING = frozenset({"text", "list", "record", "if", "defaulting to"})  # these leave a variable's value whole


class Reader:
    """Stands in front of a run's context, and answers `env` itself."""

    def __init__(self, context: Context, environment: Environment, *, simulating: bool) -> None:
        self._context, self._environment, self._simulating = context, environment, simulating
        self._stand_in = ""
        self._read: set[str] = set()
        self._has_read = False
        self.derived: set[str] = set()  # texts that were made from a variable, in a way that a scrubber cannot know

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def env(self, name: str, stand_in: str = "") -> str:
        if self._simulating and not self._environment.get(name):
            return (stand_in or self._stand_in).format(name)
        value = self._environment.secret(name)
        self._read.add(name)
        self._has_read = True
        return value

    @property
    def scrubber(self) -> Scrubber:
        """Hides the variables that this step has read, and no others."""
        return Scrubber({self._environment[name]: label(name) for name in sorted(self._read)})

    def label_of(self, text: str) -> str | None:
        """Returns the label of a variable whose value is in `text`. A part of that text could not be scrubbed."""
        return next((label(name) for name in sorted(self._read) if self._environment[name] in text), None)

    def is_in_variable(self, text: str) -> bool:
        """Returns whether a text is a part of a variable that this step has read."""
        return any(text in unquote_plus(self._environment[name]) for name in self._read)

    def value(self, expression: Expression | None, stand_in: str = label("{}")) -> Value:
        """Evaluates an expression. In a simulation, an unset variable reads as `stand_in` with its name filled in."""
        if expression is None:
            return None
        self._stand_in, self._has_read = stand_in, False
        value = expression.evaluate(cast(Context, self))
        if self._has_read and _changes_variable(expression.term):
            self.derived.update(_texts_in(value))
        return value

    def text(self, expression: Expression | None, stand_in: str = label("{}")) -> str:
        return self.value(expression, stand_in) or ""

    def texts(self, expression: Expression | None, stand_in: str = label("{}")) -> list[str]:
        """Evaluates an expression of text or a list of text, and returns the texts that are not empty."""
        value = self.value(expression, stand_in)
        return [text for text in ([value] if isinstance(value, str) else value or ()) if text]


def _changes_variable(term: Term) -> bool:
    if term.op in _KEEPING:
        return any(map(_changes_variable, term.operands[term.op == "if" :]))
    return term.op != "env" and any(each.op == "env" for each in term.walk())


def _texts_in(value: Value) -> list[str]:
    if isinstance(value, tuple | dict):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in _texts_in(each)]
    return [value] if isinstance(value, str) else []
