"""What a step does: one class for each kind of step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, TypeAlias

from treadle.expression.model import Expression
from treadle.values.types import Value, ValueType

if TYPE_CHECKING:
    from treadle.definition.model import Workflow

Expressions: TypeAlias = Mapping[str, Expression]
# Text in pieces, so that what is inserted can be escaped for its place. Each expression gives text.
Template: TypeAlias = tuple[str | Expression, ...]
# A JSON body as written; a literal in it is an expression too.
Json: TypeAlias = "Expression | tuple[Json, ...] | Mapping[str, Json]"


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    type: ValueType
    required: bool
    default: Value  # the type's empty value where none is written


@dataclass(frozen=True, slots=True)
class Create:
    """Returns the thing, or with `for_each` the list of things."""

    type: str
    set: Expressions
    match: tuple[str, ...]  # fields in `set` that are not lists
    for_each: Expression | None


@dataclass(frozen=True, slots=True)
class Let:
    value: Expression


@dataclass(frozen=True, slots=True)
class Change:
    """Returns its target."""

    target: Expression  # a thing or a list of things
    set: Expressions
    add: Expressions  # each gives an item or a list: its type says which
    remove: Expressions


@dataclass(frozen=True, slots=True)
class Delete:
    target: Expression


@dataclass(frozen=True, slots=True)
class Copy:
    """Returns the copy, or the list of copies."""

    target: Expression


@dataclass(frozen=True, slots=True)
class Start:
    """A workflow to start later, with its parameters as they were when this version was made."""

    workflow: str
    parameters: Mapping[str, Parameter]
    arguments: Expressions  # only those that are written


@dataclass(frozen=True, slots=True)
class Schedule:
    """Returns the run's id, or with `for_each` the list of ids."""

    start: Start
    at: Expression | None
    after: Expression | None  # gives an interval
    key: Expression | None  # gives text; never with `for_each`
    for_each: Expression | None  # only `start.arguments` can read its `this`
    batch: int | None
    interval: Expression | None  # gives an interval
    detach: bool
    then: Start | None  # its arguments can read JOB, a shape of the numbers `done` and `failed`


@dataclass(frozen=True, slots=True)
class Cancel:
    runs: Expression  # text or a list of text


@dataclass(frozen=True, slots=True)
class CancelKey:
    key: Expression


@dataclass(frozen=True, slots=True)
class Recur:
    workflow: str
    thing: Expression
    every: Literal["day", "week", "month", "quarter", "year", "none"]
    at: Expression | None


@dataclass(frozen=True, slots=True)
class Use:
    """Returns what the workflow returns. Workflows never use each other in a circle."""

    workflow: Workflow
    arguments: Expressions


@dataclass(frozen=True, slots=True)
class Return:
    values: Expressions


@dataclass(frozen=True, slots=True)
class Stop:
    pass


@dataclass(frozen=True, slots=True)
class Fail:
    message: Expression


@dataclass(frozen=True, slots=True)
class Email:
    to: Expression  # the four addresses give text, which may hold several with commas, or a list of text
    cc: Expression | None
    bcc: Expression | None
    reply_to: Expression | None
    subject: Expression | None
    body: Expression | None
    html: Template | None


@dataclass(frozen=True, slots=True)
class Http:
    """Returns a record of the fields in `returns`, with `status`, `headers` and `error` where no field has that name.

    Where `returns` is not a shape (a list, or text), the whole reply is the record's field `body`.
    """

    method: str  # in upper case
    service: str | None
    url: Template  # with a service, what follows the service's address
    query: Expressions  # each gives text or a list of text, with dates as in JSON and yes/no as true/false
    headers: Mapping[str, Template]
    json: Json | None
    form: Expressions | None  # as `query`
    timeout: timedelta
    max_reply: int  # bytes
    accept: frozenset[int]
    returns: ValueType | None
    safe_to_repeat: bool  # as written, else whether the method is GET, HEAD, PUT or DELETE


@dataclass(frozen=True, slots=True)
class Function:
    """All that the model knows of a Python function. Its body is whatever a worker has under its name."""

    name: str
    is_call: bool  # else it is a transaction function
    signature: str  # a hash of its annotations: a body with another one is not this function's
    parameters: Mapping[str, Parameter]
    texts: Mapping[str, str]  # for each parameter and field that is stored as text, what that text stands for
    returns: ValueType | None
    safe_to_repeat: bool
    timeout: timedelta


@dataclass(frozen=True, slots=True)
class Python:
    """Returns what the function returns, or what the last function that it goes on with does."""

    function: Function
    arguments: Expressions | None  # None in the function's own workflow, whose arguments it takes as they are
    safe_to_repeat: bool | None  # as written on the step


Outside: TypeAlias = Email | Http
Write: TypeAlias = Create | Change | Delete | Copy
Action: TypeAlias = Write | Let | Schedule | Cancel | CancelKey | Recur | Use | Return | Stop | Fail | Outside | Python


def is_outside(action: Action) -> bool:
    """Whether the step is sure to make a call. A transaction function may ask for one too."""
    return isinstance(action, Outside) or (isinstance(action, Python) and action.function.is_call)
