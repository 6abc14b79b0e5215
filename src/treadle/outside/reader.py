"""Evaluates the expressions of an outside step, the only ones that may read `env`."""

from typing import Any, cast

from treadle.expression.model import Context, Expression
from treadle.outside.environment import Environment, label
from treadle.outside.scrubber import Scrubber
from treadle.values.types import Value


class Reader:
    """Stands in front of a run's context, and answers `env` itself."""

    def __init__(self, context: Context, environment: Environment, *, simulating: bool) -> None:
        self._context, self._environment, self._simulating = context, environment, simulating
        self._stand_in = ""
        self._read: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def env(self, name: str) -> str:
        if self._simulating and not self._environment.get(name):
            return self._stand_in.format(name)
        value = self._environment.secret(name)
        self._read.add(name)
        return value

    @property
    def scrubber(self) -> Scrubber:
        """Hides the variables that this step has read, and no others."""
        return Scrubber({self._environment[name]: label(name) for name in sorted(self._read)})

    def label_of(self, text: str) -> str | None:
        """Returns the label of a variable whose value is in `text`. A part of that text could not be scrubbed."""
        return next((label(name) for name in sorted(self._read) if self._environment[name] in text), None)

    def value(self, expression: Expression | None, stand_in: str = label("{}")) -> Value:
        """Evaluates an expression. In a simulation, an unset variable reads as `stand_in` with its name filled in."""
        self._stand_in = stand_in
        return None if expression is None else expression.evaluate(cast(Context, self))

    def text(self, expression: Expression | None, stand_in: str = label("{}")) -> str:
        return self.value(expression, stand_in) or ""

    def texts(self, expression: Expression | None, stand_in: str = label("{}")) -> list[str]:
        """Evaluates an expression of text or a list of text, and returns the texts that are not empty."""
        value = self.value(expression, stand_in)
        return [text for text in ([value] if isinstance(value, str) else value or ()) if text]
