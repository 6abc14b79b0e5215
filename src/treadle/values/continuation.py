"""What is left of a `python` step once a function has returned. Checkpoints keep it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from treadle.values.types import Value


@dataclass(frozen=True, slots=True)
class NextFunction:
    """A function that another returned, for the same run to continue with."""

    function: str
    arguments: Mapping[str, Value]
    given: Mapping[str, str]  # the arguments' types, since the function may change before it is reached
    entered: bool = False  # its `only_when` held
    passed: bool = False  # it has also passed its `once_per` and its limits
    texts: Mapping[str, str] | None = None  # what the arguments' texts stand for, as the function had it


@dataclass(slots=True)
class Continuation:
    """The emails to send, and then the next function or else the step's result."""

    result: Value = None
    next: NextFunction | None = None
    emails: Sequence[Mapping[str, Value]] = ()
    sender: str = ""  # the function whose `retry` the emails take, if it is not the run's workflow
    count: int = 0  # of the returned functions that the step has run
    claims: Sequence[str] = ()  # the functions whose `once_per` values the step has taken
