"""What the parts of the closure builder share."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from treadle.expression.model import Context, Scope, Term
from treadle.values.types import Value

Evaluate: TypeAlias = Callable[[Context], Value]


class Build(Protocol):
    """Returns the closure of any term."""

    scope: Scope

    def __call__(self, term: Term) -> Evaluate: ...
