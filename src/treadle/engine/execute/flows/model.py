"""What the engine and a flow's function say to each other."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state.deployment import Hold
from treadle.outside.raised import Raised
from treadle.store.queue.flow_steps import FlowStep
from treadle.values.types import Value

MOST_STEPS = 50_000  # and then a flow is held, since its loop may have no end

Decode = Callable[[str | None], Value]


class StepRequest(NamedTuple):
    """A step as the function asks for it."""

    kind: str
    name: str
    arguments: dict[str, Value]  # those that must be the same on replay
    start: StartRequest | None = None  # of a `do`
    undo: StartRequest | None = None
    undo_takes: str | None = None  # the undo's parameter that gets the step's result
    key: str | None = None  # of a `wait`
    end: timedelta | datetime | None = None
    # Takes a signal's JSON and its renames, and gives the JSON to store. Raises BadValue.
    read_data: Callable[[str, str | None], str] | None = None
    fields: str | None = None  # of that data, for a form


class Awaited(NamedTuple):
    steps: Sequence[StepRequest]
    is_first: bool  # only the first to end counts


class Finished(NamedTuple):
    result: Value
    hop: StartRequest | None = None  # where it has returned its own `.given(…)`


class FlowBug(Hold):
    """The function itself has raised something that is no failure of a step, and no `Fail`."""

    def __init__(self, message: str, traceback: str, raised: Raised) -> None:
        super().__init__(message)
        self.traceback, self.raised = traceback, raised


class FlowCode(Protocol):
    """One execution of a flow's function."""

    def resume(self, ended: Sequence[FlowStep], decode: Decode) -> Awaited | Finished:
        """Gives it how the steps that it awaits have ended, or at first none. Raises FunctionFailure or Hold."""

    def set_aside(self) -> None:
        """Ends it where it stands. It starts no step after this."""
