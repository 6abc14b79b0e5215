"""Decorated functions, and a workflow together with its arguments."""

from __future__ import annotations

import inspect
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import update_wrapper
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, cast, overload

from treadle.errors import RunFailure, TreadleError, suggest
from treadle.python.things import Thing, refuse_in_flow
from treadle.python.types.converters import Length, length_of_time

P = ParamSpec("P")
T = TypeVar("T")
R_co = TypeVar("R_co", covariant=True)

direct_key: ContextVar[str] = ContextVar("the idempotency key of a call function that was called directly")


class Options(TypedDict, total=False):
    """A workflow's keys in the app file. `only_when`, `per` and `once_per` are expressions over its parameters."""

    name: str  # in place of the function's
    only_when: str
    max_loops: int | Literal["none"]
    budget: float
    retry: int | Mapping[str, int | str | timedelta]
    rate: str
    concurrency: int
    per: str
    once_per: str
    queue: str
    priority: int
    cron: str
    overlap: Literal["wait", "skip", "allow"]
    catch_up: Literal["one", "all", "none"]
    timezone: str
    trigger: type[Thing] | str
    expose: Literal["token", "public"]
    method: Literal["POST", "GET"] | list[Literal["POST", "GET"]]
    respond: Literal["early"]
    not_run: Literal[200, 400]
    webhook: Mapping[str, Any]


class TransactionOptions(Options, total=False):
    parallel: bool


class CallOptions(Options, total=False):
    safe_to_repeat: bool
    timeout: Length
    process: bool


class Fail(RunFailure):
    """Raise it to fail the step with this message. A call that raises it is not retried.

    `no_effect` says that the call surely did nothing, so that a person's retry may have a new `idempotency_key()`.
    """

    by_fail = True
    no_effect = False  # also for a subclass with its own `__init__`

    def __init__(self, *message: object, no_effect: bool = False) -> None:
        super().__init__(*message)
        self.no_effect = no_effect


class Retry(Exception):
    """Raise it from a call that surely did nothing. The call is retried with back-off, no sooner than `after`."""

    def __init__(self, reason: str = "It asked for a retry.", *, after: Length | None = None) -> None:
        super().__init__(reason)
        self.after = None if after is None else length_of_time(after)


class Given(Generic[R_co]):
    """A workflow with its arguments: to schedule, or for a function to return and so continue with."""

    __slots__ = ("arguments", "function", "name")

    def __init__(self, name: str, arguments: dict[str, Any], function: Function[..., Any] | None) -> None:
        self.name, self.arguments, self.function = name, arguments, function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Given) and (self.name, self.arguments) == (other.name, other.arguments)

    def __repr__(self) -> str:
        return f"{self.name}.given({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"


class Function(Generic[P, R_co]):
    """A function that a decorator of the app has declared. Calling it directly just calls the body."""

    is_call: bool
    is_flow = False
    reuses_threads = False  # so one of its calls may find what an earlier one left in a `threading.local`

    def __init__(self, body: Callable[..., Any], options: Mapping[str, Any]) -> None:
        update_wrapper(cast(Any, self), body)
        self.body, self.options = body, dict(options)
        self.name: str = self.options.pop("name", body.__name__)
        if not (isinstance(self.name, str) and self.name):
            raise TreadleError(
                f'The `name` of `{body.__name__}` is {self.name!r}. Give it a text, as in "billing.export".'
            )
        parameters = list(inspect.signature(body).parameters.values())
        self.first = parameters[0] if parameters else None
        self.parameters = parameters if self.is_call else parameters[1:]
        self._names = {each.name for each in self.parameters}
        self._positional = [each.name for each in self.parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        self._required = {each.name for each in self.parameters if each.default is each.empty}
        counts = range(len(self._positional) + 1)
        self._enough = {count for count in counts if self._required <= {*self._positional[:count]}}  # by position alone

    # A function that returns another's `.given(…)` has that one's result.
    @overload
    def given(self: Function[P, Given[T]], *args: P.args, **kwargs: P.kwargs) -> Given[T]: ...
    @overload
    def given(self: Function[P, None], *args: P.args, **kwargs: P.kwargs) -> Given[None]: ...
    @overload
    def given(self: Function[P, Given[T] | None], *args: P.args, **kwargs: P.kwargs) -> Given[T | None]: ...
    @overload
    def given(self: Function[P, Given[T] | T], *args: P.args, **kwargs: P.kwargs) -> Given[T]: ...
    def given(self, *args: Any, **kwargs: Any) -> Given[Any]:
        arguments = {}
        for name, argument in zip(self._positional, args):  # noqa: B905 (a keyword adds a hundredth to a start)
            arguments[name] = argument
        if not kwargs and len(args) in self._enough:
            return Given(self.name, arguments, self)
        arguments.update(kwargs)
        if len(arguments) != len(args) + len(kwargs) or not self._required <= arguments.keys() <= self._names:
            raise TypeError(self._misfit(len(args), arguments))
        return Given(self.name, arguments, self)

    @property
    def written(self) -> tuple[object, Callable[..., Any]]:
        """What its name stands for in the app's source, and the function that is written there."""
        return self, self.body

    def failure_in(self, error: BaseException) -> str | None:
        """Returns a message where this error of its call is a plain failure, as a `Fail` is for any call."""
        return None

    def _misfit(self, positional: int, arguments: Mapping[str, Any]) -> str:
        if unknown := [name for name in arguments if name not in self._names]:
            return f"`{self.name}` has no parameter `{unknown[0]}`. {suggest(unknown[0], sorted(self._names))}"
        if missing := sorted(self._required - arguments.keys()):
            return f"`{self.name}` needs {', '.join(f'`{name}`' for name in missing)}."
        if positional > len(self._positional):
            return f"`{self.name}` takes {len(self._positional)} arguments by position, and was given {positional}."
        return f"`{self.name}` was given an argument both by position and by name."


class CallFunction(Function[P, R_co]):
    is_call = True

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co:
        with _calling_directly(self.name):
            return cast(R_co, self.body(*args, **kwargs))


class AsyncCallFunction(Function[P, R_co]):
    is_call = True

    async def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co:
        with _calling_directly(self.name):
            return cast(R_co, await self.body(*args, **kwargs))


@contextmanager
def _calling_directly(name: str) -> Iterator[None]:
    """Gives a call that no worker makes, as in a unit test, a key of its own."""
    refuse_in_flow(f"calls `{name}` directly")
    token = direct_key.set(direct_key.get("") or secrets.token_hex(16))
    try:
        yield
    finally:
        direct_key.reset(token)


@dataclass(frozen=True, slots=True)
class NamedWorkflow:
    """A workflow by its name, such as one in the app file. Its arguments are checked only when it is scheduled."""

    name: str

    def given(self, /, **arguments: Any) -> Given[Any]:
        return Given(self.name, arguments, None)


@dataclass(frozen=True, slots=True)
class Each:
    """An argument whose items each get a run, or get one for every `batch` of them."""

    items: Iterable[Any]
    batch: int | None = None


def each(items: Iterable[T]) -> T:
    """Marks an argument of `.given(…)`, to schedule one run for each item."""
    return cast(T, Each(items))


def batches(items: Iterable[T], size: int) -> list[T]:
    """Marks an argument of `.given(…)`, to schedule one run for each `size` items."""
    if type(size) is not int or size < 1:
        raise ValueError(f"A batch's size is a whole number from 1 up, and this is {size!r}.")
    return cast(list[T], Each(items, size))


@dataclass(frozen=True, slots=True)
class Count:
    """An argument of a `then` that is filled in when the job ends."""

    name: str


# As arguments of a `then`: how many of the job's items, or else of its runs, are done and have failed.
JOB_DONE, JOB_FAILED = cast(int, Count("done")), cast(int, Count("failed"))
# Likewise what the items that are done returned, in the list's order. Results that are lists are put end to end.
JOB_RESULTS = cast(list[Any], Count("results"))
