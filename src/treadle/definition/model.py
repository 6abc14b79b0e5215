"""A checked app: immutable, with every expression compiled and converted to the type of its place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypeAlias
from zoneinfo import ZoneInfo

from treadle.definition.lanes import DEFAULT_QUEUE
from treadle.expression.model import Constant, Expression
from treadle.values.types import Schema, Value, ValueType

# A definition as written, without places, as JSON. It is what the database stores, so its form is a stored format.
Source: TypeAlias = dict[str, Any]

JOB, THING_BEFORE, THING_NOW = "job", "thing before", "thing now"  # keys in `Context.values`
TIMED_OUT = "timed_out"  # a field of the result of a `wait`
RESULTS = "results"  # a field of JOB
MAX_FILES = 25_000_000  # bytes in all the files of an upload or an email, by default

Expressions: TypeAlias = Mapping[str, Expression]
# Text in pieces, so that what is inserted can be escaped for its place. Each expression returns text.
Template: TypeAlias = tuple[str | Expression, ...]
# A JSON body as written; a literal in it is an expression too.
Json: TypeAlias = "Expression | tuple[Json, ...] | Mapping[str, Json]"


def expressions_in(part: object) -> Iterator[Expression]:
    """Yields the expressions in a template, in JSON, or in any tuples and maps of those."""
    if isinstance(part, Expression):
        yield part
    elif isinstance(part, tuple | Mapping):
        for each in part.values() if isinstance(part, Mapping) else part:
            yield from expressions_in(each)


@dataclass(frozen=True, slots=True)
class Inserted:
    """A value in a `body`, whose content type decides how it is written."""

    value: Expression
    text: Expression | None  # the same as text; a shape or a map has none


Written: TypeAlias = tuple[str | Inserted, ...]


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    type: ValueType
    required: bool
    default: Value  # the type's empty value where none is written


# What a step does: one class for each kind of step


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
    add: Expressions  # each returns an item or a list: its type says which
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
class Undo(Start):
    """What takes a step back. Its expressions can read the step's own result."""

    only_when: Expression | None


@dataclass(frozen=True, slots=True)
class Schedule:
    """Returns the run's id, or with `for_each` the list of ids."""

    start: Start
    at: Expression | None
    after: Expression | None  # returns an interval
    key: Expression | None  # returns text; never with `for_each`
    for_each: Expression | None  # only `start.arguments` can read its `this`
    batch: int | None
    interval: Expression | None  # returns an interval
    detach: bool
    then: Start | None  # its arguments can read JOB, a shape of the numbers `done` and `failed`
    results: ValueType | None = None  # of JOB's RESULTS, where `then` reads that
    cursors: tuple[tuple[str, frozenset[str]], ...] = ()  # of a paging loop, with the parameters that choose the page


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
class Wait:
    """With a `key`, returns a record of the fields in `returns`, and TIMED_OUT."""

    key: Template | None  # of its signal
    after: Expression | None  # returns an interval; with a `key`, it is the time-out
    at: Expression | None
    returns: ValueType | None  # a shape


@dataclass(frozen=True, slots=True)
class Signal:
    """Returns a record with `repeat`."""

    key: Template
    data: Json | None


@dataclass(frozen=True, slots=True)
class Use:
    """Returns what the workflow returns. Workflows never use each other in a circle."""

    workflow: Workflow
    arguments: Expressions


@dataclass(frozen=True, slots=True)
class Return:
    values: Expressions


@dataclass(frozen=True, slots=True)
class Reply:
    """Returns a record with `status` and `body`. With neither `text` nor `json`, the body is empty."""

    text: Expression | None
    json: Json | None
    status: Expression | None  # returns a number

    @property
    def has_body(self) -> bool:
        return self.text is not None or self.json is not None

    @staticmethod
    def why_not(status: float | None, *, has_body: bool) -> str | None:
        """Returns the error where a reply cannot have this status."""
        if status not in range(200, 600):
            return "A reply's `status` must be a whole number from 200 to 599."
        if status in (204, 205, 304) and has_body:
            return f"A reply with the status {status:.0f} has no body. Remove the body, or choose another status."
        return None


@dataclass(frozen=True, slots=True)
class Stop:
    pass


@dataclass(frozen=True, slots=True)
class Fail:
    message: Expression


@dataclass(frozen=True, slots=True)
class Email:
    to: Expression  # the four addresses return text, which may hold several with commas, or a list of text
    cc: Expression | None
    bcc: Expression | None
    reply_to: Expression | None
    subject: Expression | None
    body: Expression | None
    html: Template | None
    attachments: tuple[Expression | tuple[str, bytes], ...] = ()  # addresses, one or a list each; or a name and bytes
    max_files: int = MAX_FILES


@dataclass(frozen=True, slots=True)
class Http:
    """Returns a record of the fields in `returns`, with `status`, `headers` and the like where no field has that name.

    Where `returns` is not a shape (a list, or text), the whole reply is the record's field `body`.
    """

    method: str  # in upper case
    service: str | None
    url: Template  # with a service, what follows the service's address
    query: Expressions  # each returns text or a list of text, with dates as in JSON and yes/no as true/false
    headers: Mapping[str, Template]
    json: Json | None
    form: Expressions | None  # as `query`
    body: Written | None
    multipart: tuple[tuple[str, Expression], ...] | None  # each returns text, a file, or a list of either
    content_type: str | None
    charset: str | None  # of a reply that names none
    max_files: int  # bytes
    timeout: timedelta
    max_reply: int  # bytes
    accept: frozenset[int]
    returns: ValueType | None
    safe_to_repeat: bool  # as written, else whether the method is GET, HEAD, PUT or DELETE

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """Returns those of its address and its body."""
        inserted = tuple(piece.value for piece in self.body or () if isinstance(piece, Inserted))
        return tuple(expressions_in((self.url, self.query, self.form, self.json, inserted, self.multipart)))


@dataclass(frozen=True, slots=True)
class Function:
    """All that the model knows of a Python function. Its body is whatever a worker has under its name."""

    name: str
    is_call: bool  # else it is a transaction function, or a flow
    is_flow: bool
    signature: str  # a hash of its annotations: a body with another one is not this function's
    parameters: Mapping[str, Parameter]
    texts: Mapping[str, str]  # for each parameter and field that is stored as text, what that text stands for
    returns: ValueType | None
    safe_to_repeat: bool
    timeout: timedelta
    parallel: bool  # it may use the application's tables beside other functions
    process: bool  # its body runs in a child process


@dataclass(frozen=True, slots=True)
class Python:
    """Returns what the function returns, or what the last function that it continues with does."""

    function: Function
    arguments: Expressions | None  # None in the function's own workflow, whose arguments it takes as they are
    safe_to_repeat: bool | None  # as written on the step


Outside: TypeAlias = Email | Http
Write: TypeAlias = Create | Change | Delete | Copy
Queueing: TypeAlias = Schedule | Cancel | CancelKey | Recur | Wait | Signal
Action: TypeAlias = Write | Let | Queueing | Use | Reply | Return | Stop | Fail | Outside | Python


def is_outside(action: Action) -> bool:
    """Returns whether the step is sure to make a call. A transaction function may ask for one too."""
    return isinstance(action, Outside) or (isinstance(action, Python) and action.function.is_call)


def acts(action: Action) -> bool:
    """Returns whether the step itself may change anything, in the database or outside."""
    return not isinstance(action, Let | Wait | Use | Reply | Return | Stop | Fail)


def waits_for_answer(action: Action) -> bool:
    """Returns whether the step is a wait, or a call other than an email."""
    return isinstance(action, Wait) or (is_outside(action) and not isinstance(action, Email))


# Workflows, and the app around them


@dataclass(frozen=True, slots=True)
class Step:
    number: int  # from 1
    key: str  # of its result in `Context.values`
    label: str  # for people: "create Task", "schedule tick"
    fingerprint: str  # equal where two steps, and the workflows that they `use`, are written alike
    action: Action
    result: ValueType | None
    only_when: Expression | None
    continue_on_error: bool
    name: str | None = None  # its `as`
    undo: Undo | None = None

    @property
    def schedules(self) -> frozenset[str]:
        """Returns the workflows that the step can start, through `use`, `then` and `undo` too."""
        undo = frozenset([self.undo.workflow] if self.undo else [])
        match self.action:
            case Schedule(start=start, then=then):
                return undo.union(each.workflow for each in (start, then) if each)
            case Recur(workflow=name):
                return undo | {name}
        return undo | self.action.workflow.schedules if isinstance(self.action, Use) else undo


@dataclass(frozen=True, slots=True)
class Limits:
    gap: timedelta | None = None  # between starts: `rate: 10/s` is 0.1 s
    concurrency: int | None = None


@dataclass(frozen=True, slots=True)
class Retry:
    """How often a call is tried, and the wait between attempts, which doubles from `backoff` to `max_backoff`."""

    attempts: int = 10
    backoff: timedelta = timedelta(seconds=1)
    max_backoff: timedelta = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Cron:
    line: str  # five fields, or six with the seconds first
    overlap: Literal["wait", "skip", "allow"] = "wait"
    catch_up: Literal["one", "all", "none"] = "one"


@dataclass(frozen=True, slots=True)
class Workflow:
    name: str
    version: str  # the hash of `source`
    source: Source  # itself, the workflows that it uses, and the parameters of those that it schedules
    parameters: Mapping[str, Parameter]  # each is in `Context.values` under its name
    steps: tuple[Step, ...]
    returns: ValueType | None  # a record of all that its `return` steps name
    only_when: Expression | None
    zone: ZoneInfo
    # Set for a loop that is proven finite. Given a first run's arguments, it tells the most runs that the loop can
    # have, that one included, or None where the proof does not hold for them (a counter too big for a double to move).
    count_runs: Callable[[Mapping[str, Value]], int | None] | None
    max_loops: float | None  # `none` is infinity; None where the key is not there
    budget: float | None
    retry: Retry | None  # None where the key is not there
    limits: Limits | None
    per: Expression | None  # this and `once_per` return text, and read only parameters and data
    once_per: Expression | None
    queue: str
    priority: int
    cron: Cron | None
    trigger: str | None  # a type's name
    schedules: frozenset[str]  # every workflow that its steps can start, through `use` and `then` too
    schedules_unknown: bool  # it runs Python, which may start any other
    fields_read: frozenset[tuple[str, str]]  # (type, field) of each `'s` on a thing, through `use` too; not Python's
    function: Function | None  # where it is a Python function: its one step runs that, and returns its result

    @property
    def is_flow(self) -> bool:
        return self.function is not None and self.function.is_flow

    @property
    def replies(self) -> tuple[Reply, ...]:
        """Returns its `reply` steps, and those of the workflows that it uses."""
        actions = [step.action for step in self.steps]
        used = {action.workflow.name: action.workflow for action in actions if isinstance(action, Use)}
        own = tuple(action for action in actions if isinstance(action, Reply))
        return own + tuple(reply for workflow in used.values() for reply in workflow.replies)

    @property
    def guards(self) -> tuple[str, ...]:
        """Returns its keys that cannot hold where it runs as a step of another workflow."""
        limits = self.limits or Limits()
        keys = {"rate": limits.gap, "concurrency": limits.concurrency, "once_per": self.once_per, "budget": self.budget}
        return tuple(key for key, value in keys.items() if value is not None)

    def why_not_inside(self, outer: Sequence[Workflow], queue: str | None = None) -> str | None:
        """Returns the error where running it inline in these workflows would drop a guard, or leave its queue.

        `queue` is the one that the run is in, which a start or a deploy may have chosen.
        """
        if self.is_flow:
            return f"`{self.name}` is a flow, which needs a run of its own. Schedule it."
        if self.queue not in (DEFAULT_QUEUE, outer[-1].queue, queue):
            return (
                f"`{self.name}` has `queue: {self.queue}`, and inline it would run in the queue `{outer[-1].queue}`. "
                f"Schedule it, or give `{outer[-1].name}` the same queue."
            )
        if not (dropped := [f"`{key}`" for key in self.guards if all(key not in each.guards for each in outer)]):
            return None
        return (
            f"`{self.name}` has {' and '.join(dropped)}, which cannot hold where it runs inline. "
            f"Schedule it, or give `{outer[-1].name}` the same."
        )


@dataclass(frozen=True, slots=True)
class OAuth2:
    token_url: Template
    client_id: Expression
    client_secret: Expression | None  # this and `refresh_token` are each one `env NAME`
    refresh_token: Expression | None
    scope: tuple[Expression, ...]
    logs_in_by_body: bool  # `client_auth: body`


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    url: Template
    headers: Mapping[str, Template]
    limits: Limits | None
    oauth2: OAuth2 | None = None


@dataclass(frozen=True, slots=True)
class EmailSettings:
    sender: Expression | None = None  # `from`
    outbox: bool = False  # `server: outbox`
    alerts: Expression | None = None


@dataclass(frozen=True, slots=True)
class Settings:
    zone: ZoneInfo
    max_depth: float  # `none` is infinity
    email: EmailSettings
    allow_hosts: frozenset[str]  # in lower case


@dataclass(frozen=True, slots=True)
class Hmac:
    """How a webhook's sender signs its body."""

    header: str
    secret_name: str  # of an environment variable
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    format: Literal["hex", "base64", "stripe", "slack", "standard"] = "hex"
    prefix: str = ""


@dataclass(frozen=True, slots=True)
class SharedKey:
    """A secret that a webhook's sender gives as it is, in either a parameter or a header."""

    parameter: str | None
    header: str | None
    secret_name: str  # of an environment variable

    @property
    def name(self) -> str:
        return self.parameter or self.header or ""


@dataclass(frozen=True, slots=True)
class Endpoint:
    """How the Workflow API starts a workflow."""

    public: bool
    methods: tuple[str, ...]  # GET before POST
    respond_early: bool
    not_run_status: int  # of the reply where the workflow's `only_when` is no
    body: str | None  # the parameter that gets the whole body
    headers: Mapping[str, str]  # from a parameter to the header that fills it
    signature: Hmac | None
    key: SharedKey | None  # beside a signature, it guards only GET

    @property
    def is_guarded(self) -> bool:
        return bool(self.signature or self.key)


@dataclass(frozen=True, slots=True)
class ApiSettings:
    types: tuple[str, ...] = ()  # `settings.data_api`
    origins: frozenset[str] = frozenset()
    max_body: int = 5_000_000
    max_wait: timedelta = timedelta(seconds=25)
    public_gap: timedelta = timedelta(milliseconds=50)  # `public_rate: 20/s`


@dataclass(frozen=True, slots=True)
class Loops:
    """Which workflows lead to which, by `schedule`, `then` and triggers, over any number of hops."""

    reach: Mapping[str, frozenset[str]]
    unknown: frozenset[str]  # these lead to Python, which may start any workflow
    ticking: frozenset[str]  # the calendar starts these again and again
    endless: frozenset[str]  # every run of these leads to another

    def leads_to(self, source: str, target: str) -> bool:
        """Returns whether the two are the same, or the app's files show a way from one to the other."""
        return source == target or target in self.reach.get(source, ())

    def may_lead_to(self, source: str, target: str) -> bool:
        return source in self.unknown or self.leads_to(source, target)


@dataclass(frozen=True, slots=True)
class Problem:
    place: str  # "app.yaml:12"
    message: str  # the cause and the fix
    workflow: str | None = None

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


@dataclass(frozen=True, slots=True)
class Definition:
    source: Source
    digest: str  # the hash of `source`
    settings: Settings
    schema: Schema
    constants: Mapping[str, Constant]
    services: Mapping[str, Service]
    workflows: Mapping[str, Workflow]
    loops: Loops
    endpoints: Mapping[str, Endpoint]  # for each workflow with `expose`
    api: ApiSettings
    env_names: frozenset[str]  # every `env NAME` that it reads
    warnings: tuple[Problem, ...]
