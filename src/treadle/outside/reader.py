"""Evaluates the expressions of an outside step, the only ones that may read `env`."""

from typing import Any, cast

from treadle.expression.model import Context, Expression
from treadle.outside.environment import Environment, label
from treadle.outside.scrubber import Scrubber
from treadle.values.types import Value


class Reader:
    """Stands in front of a run's context, and answers `env` itself."""

    def __init__(self, context: Context, environment: Environment, *, rehearsing: bool) -> None:
        self._context, self._environment, self._rehearsing = context, environment, rehearsing
        self._stand_in = ""
        self._read: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def env(self, name: str) -> str:
        if self._rehearsing and not self._environment.get(name):
            return self._stand_in.format(name)
        value = self._environment.secret(name)
        self._read.add(name)
        return value

    @property
    def scrubber(self) -> Scrubber:
        """Hides the variables that this step has read, and no others."""
        return Scrubber({self._environment[name]: label(name) for name in sorted(self._read)})

    def label_of(self, text: str) -> str | None:
        """What to show for any part of `text`, if it holds a variable's value: a part could not be scrubbed."""
        return next((label(name) for name in sorted(self._read) if self._environment[name] in text), None)

    def value(self, expression: Expression | None, stand_in: str = label("{}")) -> Value:
        """In a rehearsal an unset variable reads as `stand_in` with its name filled in: a form that suits the place."""
        self._stand_in = stand_in
        return None if expression is None else expression.evaluate(cast(Context, self))

    def text(self, expression: Expression | None, stand_in: str = label("{}")) -> str:
        return self.value(expression, stand_in) or ""

    def texts(self, expression: Expression | None, stand_in: str = label("{}")) -> list[str]:
        """Of an expression that gives text or a list of text, without the empty ones."""
        value = self.value(expression, stand_in)
        return [text for text in ([value] if isinstance(value, str) else value or ()) if text]
