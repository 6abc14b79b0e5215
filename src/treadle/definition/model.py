"""A checked app: immutable, with every expression compiled and converted to the type of its place."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypeAlias
from zoneinfo import ZoneInfo

from treadle.definition.actions import Action, Function, Parameter, Template
from treadle.expression.model import Constant, Expression
from treadle.values.types import Schema, Value, ValueType

# A definition as written, without places, as JSON. It is what the database stores, so its form is a stored format.
Source: TypeAlias = dict[str, Any]

JOB, THING_BEFORE, THING_NOW = "job", "thing before", "thing now"  # keys in `Context.values`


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
    per: Expression | None  # this and `once_per` give text, and read only parameters and data
    once_per: Expression | None
    cron: Cron | None
    trigger: str | None  # a type's name
    schedules: frozenset[str]  # every workflow that its steps can start, through `use` and `then` too
    schedules_unknown: bool  # it runs Python, which may start any other
    fields_read: frozenset[tuple[str, str]]  # (type, field) of each `'s` on a thing, through `use` too; not Python's
    function: Function | None  # where it is a Python function: its one step runs that, and gives its result

    @property
    def guards(self) -> tuple[str, ...]:
        """Its keys that cannot hold where it runs as a step of another workflow."""
        limits = self.limits or Limits()
        keys = {"rate": limits.gap, "concurrency": limits.concurrency, "once_per": self.once_per, "budget": self.budget}
        return tuple(key for key, value in keys.items() if value is not None)

    def why_not_inside(self, outer: Sequence[Workflow]) -> str | None:
        """Returns the error where running it inline in these workflows would drop a guard."""
        if not (dropped := [f"`{key}`" for key in self.guards if all(key not in each.guards for each in outer)]):
            return None
        return (
            f"`{self.name}` has {' and '.join(dropped)}, which cannot hold where it runs inline. "
            f"Schedule it, or give `{outer[-1].name}` the same."
        )


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    url: Template
    headers: Mapping[str, Template]
    limits: Limits | None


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
    format: Literal["hex", "base64", "stripe"] = "hex"
    prefix: str = ""


@dataclass(frozen=True, slots=True)
class Endpoint:
    """How the Workflow API starts a workflow."""

    public: bool
    method: str
    respond_early: bool
    not_run_status: int  # of the reply where the workflow's `only_when` is no
    body: str | None  # the parameter that gets the whole body
    headers: Mapping[str, str]  # from a parameter to the header that fills it
    signature: Hmac | None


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

    def leads_to(self, source: str, target: str) -> bool:
        """Whether the two are the same, or the app's files show a way from one to the other."""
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
