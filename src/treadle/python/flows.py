"""What a flow's function works through: its `Flow`, and the steps that it awaits."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Generator
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

from treadle.engine.execute.flows.model import StepRequest
from treadle.errors import RunFailure
from treadle.python.functions import Function, Given
from treadle.python.types.converters import Length
from treadle.values.types import Value

P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
R_co = TypeVar("R_co", covariant=True)
T_contra = TypeVar("T_contra", contravariant=True)


class TakesResult(Protocol[T_contra]):
    """A function of the app that needs one argument."""

    def given(self, result: T_contra, /) -> Given[Any]: ...


Undo: TypeAlias = Given[Any] | TakesResult[T]


class StepFailed(RunFailure):
    """A step of a flow has failed, or was cancelled. `step` is its name, `job` its job's id and `reason` its error."""

    def __init__(self, step: str, job: str, reason: str, *, cancelled: bool = False, by_fail: bool = False) -> None:
        super().__init__(f"The step `{step}` {'did not finish' if cancelled else 'failed'}: {reason}")
        self.step, self.job, self.reason, self.cancelled, self.by_fail = step, job, reason, cancelled, by_fail


class Step(Generic[R_co]):
    """What `flow.do`, `flow.wait` and `flow.sleep` return. It starts when it is awaited."""

    __slots__ = ("__weakref__", "is_awaited", "load", "request")

    def __init__(self, request: StepRequest, load: Callable[[Value], Any]) -> None:
        self.request, self.load, self.is_awaited = request, load, False

    def __await__(self) -> Generator[Any, Any, R_co]:
        return cast(R_co, (yield self))

    def __repr__(self) -> str:
        return f"<flow.{self.request.kind}: {self.request.name}>"


class Together(NamedTuple):
    """What `flow.all` and `flow.first` return."""

    steps: tuple[Step[Any], ...]
    way: Literal["all", "first"]

    def __await__(self) -> Generator[Any, Any, Any]:
        return (yield self)


class FlowDriver(Protocol):
    """What is behind a `Flow`."""

    id: str
    job: str

    @property
    def now(self) -> datetime: ...
    def do(self, workflow: Given[Any], undo: Undo[Any] | None, name: str | None, *, is_list: bool) -> Step[Any]: ...
    def wait(self, key: str, returns: Any, timeout: Length | datetime | None, name: str | None) -> Step[Any]: ...
    def sleep(self, length: Length | datetime, name: str | None) -> Step[None]: ...


class Flow:
    """The first argument of a flow. `name=` is what a step is known by, in place of its workflow, `wait` or `sleep`."""

    __slots__ = ("_driver",)

    def __init__(self, driver: FlowDriver) -> None:
        self._driver = driver

    @property
    def id(self) -> str:
        """The id of its run."""
        return self._driver.id

    @property
    def job(self) -> str:
        return self._driver.job

    @property
    def now(self) -> datetime:
        """When the latest awaited step ended or, before any has, when the run began. It is the same on replay."""
        return self._driver.now

    def do(self, workflow: Given[T], /, *, undo: Undo[T] | None = None, name: str | None = None) -> Step[T]:
        """Runs a workflow once, and gives its result or raises StepFailed. With `each(…)` it gives a list, in order.

        If it succeeds and the flow is later cancelled or ends by `Fail`, `undo` is run. A function without
        `.given(…)` gets the step's result as its first argument.
        """
        return self._driver.do(workflow, undo, name, is_list=False)

    def do_each(self, workflow: Given[T], /, *, undo: Undo[T] | None = None, name: str | None = None) -> Step[list[T]]:
        """Does as `do` with `each(…)` or `batches(…)`, and tells a type checker that the result is a list."""
        return self._driver.do(workflow, undo, name, is_list=True)

    @overload
    def wait(self, key: str, returns: type[T], /, *, timeout: None = None, name: str | None = None) -> Step[T]: ...
    @overload
    def wait(
        self, key: str, returns: type[T], /, *, timeout: Length | datetime | None, name: str | None = None
    ) -> Step[T | None]: ...
    @overload
    def wait(self, key: str, /, *, timeout: Length | datetime | None = None, name: str | None = None) -> Step[Any]: ...
    def wait(
        self, key: str, returns: Any = Any, /, *, timeout: Length | datetime | None = None, name: str | None = None
    ) -> Step[Any]:
        """Waits for a signal, and gives its data as `returns`, or None at the time-out.

        Without `returns` it gives the data as JSON has it, or True for a signal that has none.
        """
        return self._driver.wait(key, returns, timeout, name)

    def sleep(self, length: Length | datetime, /, *, name: str | None = None) -> Step[None]:
        """Waits for a length of time, or until a date."""
        return self._driver.sleep(length, name)

    @overload
    def all(self, a: Step[A], b: Step[B], /) -> Awaitable[tuple[A, B]]: ...
    @overload
    def all(self, a: Step[A], b: Step[B], c: Step[C], /) -> Awaitable[tuple[A, B, C]]: ...
    @overload
    def all(self, a: Step[A], b: Step[B], c: Step[C], d: Step[D], /) -> Awaitable[tuple[A, B, C, D]]: ...
    @overload
    def all(self, *steps: Step[T]) -> Awaitable[tuple[T, ...]]: ...
    def all(self, *steps: Step[Any]) -> Awaitable[Any]:
        """Starts the steps together, and gives all their results.

        If a step fails, it lets the other workflows end, and then raises the first failure in order.
        """
        return Together(steps, "all")

    @overload
    def first(self, a: Step[A], b: Step[B], /) -> Awaitable[tuple[int, A | B]]: ...
    @overload
    def first(self, a: Step[A], b: Step[B], c: Step[C], /) -> Awaitable[tuple[int, A | B | C]]: ...
    @overload
    def first(self, a: Step[A], b: Step[B], c: Step[C], d: Step[D], /) -> Awaitable[tuple[int, A | B | C | D]]: ...
    @overload
    def first(self, *steps: Step[T]) -> Awaitable[tuple[int, T]]: ...
    def first(self, *steps: Step[Any]) -> Awaitable[Any]:
        """Starts the steps together, and gives the index and the result of the first to end, or raises its failure.

        The others are cancelled, or undone if they have succeeded too.
        """
        return Together(steps, "first")


class FlowFunction(Function[P, R_co]):
    is_call, is_flow = False, True

    def __call__(self, flow: Flow, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R_co]:
        """Runs it inside another flow, whose steps its own then are."""
        return cast(Coroutine[Any, Any, R_co], self.body(flow, *args, **kwargs))
