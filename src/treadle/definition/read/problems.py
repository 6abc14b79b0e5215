"""Gathers every problem of an app, so that one check shows them all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from treadle.definition.model import Problem
from treadle.definition.read.nodes import AlreadyReported, Node
from treadle.errors import TreadleError


class InvalidApp(TreadleError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Mistake(TreadleError):
    """A problem that knows its place."""

    def __init__(self, node: Node, message: str) -> None:
        super().__init__(message)
        self.node = node


class Problems:
    def __init__(self) -> None:
        self.found: list[tuple[Node, str]] = []

    def add(self, node: Node, message: str) -> None:
        self.found.append((node, message))

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Records what goes wrong in the block, and goes on after it."""
        try:
            yield
        except AlreadyReported:
            pass
        except TreadleError as error:
            self.add(error.node if isinstance(error, Mistake) else node, str(error))

    def raise_any(self) -> None:
        if self.found:
            in_order = sorted(self.found, key=lambda found: (found[0].file, found[0].line))
            # An alias repeats its anchor's problems.
            raise InvalidApp(dict.fromkeys(Problem(node.place, message) for node, message in in_order))
