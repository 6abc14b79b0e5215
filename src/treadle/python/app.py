"""The app that a Python program makes, declares its functions on, and schedules through."""

from __future__ import annotations

import builtins
import inspect
import os
import sys
from collections.abc import Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, Self, TypedDict, TypeVar, Unpack, overload

from treadle.app import Engine
from treadle.definition.lanes import read_queues
from treadle.engine.worker.worker import CALLS
from treadle.errors import BadValue, TreadleError
from treadle.python.connections import connection_of
from treadle.python.data import DataMethods
from treadle.python.flows import Flow, FlowFunction
from treadle.python.functions import (
    AsyncCallFunction,
    CallFunction,
    CallOptions,
    Given,
    NamedWorkflow,
    Options,
    TransactionOptions,
)
from treadle.python.jobs import Job
from treadle.python.run import Run, TransactionFunction
from treadle.python.runtime.calls import calling_run
from treadle.python.runtime.hosting import HostedWorker
from treadle.python.runtime.runtime import Runtime
from treadle.python.signals import dump_signal
from treadle.python.things import Thing
from treadle.python.types.converters import Length, length_of_time

if TYPE_CHECKING:
    from sqlalchemy import URL

    from treadle.python.connections import AsyncConnection, Connection
    from treadle.python.jobs import JobWithThen

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
ThingT = TypeVar("ThingT", bound=Thing)


class SharedOptions(TypedDict, total=False):
    at: datetime | None
    after: Length | None
    user: Thing | str | None  # a user, or an id or email
    queue: str | None  # in place of the workflow's own
    priority: int | None  # from -100 to 100, for the whole job


class OwnOptions(SharedOptions, total=False):
    key: str | None
    interval: Length | None


class StartOptions(OwnOptions, total=False):
    then: Given[Any] | None


class _CallDecorator(Protocol):
    @overload
    def __call__(self, body: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncCallFunction[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, body: Callable[P, R], /) -> CallFunction[P, R]: ...


class _TransactionDecorator(Protocol):
    def __call__(self, body: Callable[Concatenate[Run, P], R], /) -> TransactionFunction[P, R]: ...


class _FlowDecorator(Protocol):
    def __call__(self, body: Callable[Concatenate[Flow, P], Coroutine[Any, Any, R]], /) -> FlowFunction[P, R]: ...


class App(DataMethods):
    """An app: declares types and functions, starts jobs, and reads and writes things outside any run."""

    _runtime_class = Runtime

    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        database_url: str | URL | None = None,
        modules: Iterable[str] = (),
        settings: Mapping[str, Any] | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """Makes the app. Nothing is read or opened until it is first used.

        `folder` holds any app.yaml and .env, and the data unless a URL names a database. It is that of the calling
        module by default. `modules` are imported before the first use, for the functions that they declare.
        """
        caller = sys._getframe(1)
        self.folder = Path(folder or Path(caller.f_globals.get("__file__", "app.py")).parent).absolute()
        self.environ = environ
        origin = caller.f_code.co_filename, caller.f_lineno
        modules = [modules] if isinstance(modules, str) else modules
        if not isinstance(database_url, str | None):
            database_url = _text_of(database_url)
        self._runtime = self._runtime_class(self.folder, environ, database_url, origin, settings or {}, modules)
        super().__init__(self._runtime)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. The next use opens them again."""
        self._runtime.close()

    @property
    def engine(self) -> Engine:
        """The engine, which offers everything that the command line can do."""
        return self._runtime.engine

    def type(self, cls: builtins.type[ThingT], /) -> builtins.type[ThingT]:
        """Declares a type of thing, with a field for each of the class's annotations."""
        if not (isinstance(cls, builtins.type) and issubclass(cls, Thing)):
            raise TreadleError(f"`@app.type` is for a subclass of Thing. Write `class {cls.__name__}(Thing):`.")
        self._runtime.program.add(cls)
        return cls

    @overload
    def transaction(self, body: Callable[Concatenate[Run, P], R], /) -> TransactionFunction[P, R]: ...
    @overload
    def transaction(self, /, **options: Unpack[TransactionOptions]) -> _TransactionDecorator: ...
    def transaction(self, body: Any = None, /, **options: Any) -> Any:
        """Declares database work, which takes effect exactly once. It must be quick, and touch nothing outside."""
        if body is None:
            return partial(self.transaction, **options)
        if inspect.iscoroutinefunction(body):
            raise TreadleError(
                f"`{body.__name__}` is async, and other writers would wait while it does. "
                "Make it a plain `def`, or an `@app.call`."
            )
        function: TransactionFunction[..., Any] = TransactionFunction(body, options)
        self._runtime.program.add(function)
        return function

    @overload
    def call(self, body: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncCallFunction[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def call(self, body: Callable[P, R], /) -> CallFunction[P, R]: ...
    @overload
    def call(self, /, **options: Unpack[CallOptions]) -> _CallDecorator: ...
    def call(self, body: Any = None, /, **options: Any) -> Any:
        """Declares outside work, plain or async, which runs in no transaction."""
        if body is None:
            return partial(self.call, **options)
        function: Any = (AsyncCallFunction if inspect.iscoroutinefunction(body) else CallFunction)(body, options)
        self._runtime.program.add(function)
        return function

    @overload
    def flow(self, body: Callable[Concatenate[Flow, P], Coroutine[Any, Any, R]], /) -> FlowFunction[P, R]: ...
    @overload
    def flow(self, /, **options: Unpack[Options]) -> _FlowDecorator: ...
    def flow(self, body: Any = None, /, **options: Any) -> Any:
        """Declares a long workflow as one async function, which awaits steps and is replayed from their results."""
        if body is None:
            return partial(self.flow, **options)
        if not inspect.iscoroutinefunction(body):
            raise TreadleError(f"A flow awaits its steps. Write `async def {body.__name__}(flow: Flow, …)`.")
        function: FlowFunction[..., Any] = FlowFunction(body, options)
        self._runtime.program.add(function)
        return function

    def workflow(self, name: str) -> NamedWorkflow:
        """Returns a workflow of the app file, to call `.given(…)` on."""
        return NamedWorkflow(name)

    @overload
    def schedule(
        self,
        workflow: Given[R],
        /,
        *,
        then: Given[T],
        connection: Connection | None = None,
        **options: Unpack[OwnOptions],
    ) -> JobWithThen[R, T]: ...
    @overload
    def schedule(
        self, workflow: Given[R], /, *, connection: Connection | None = None, **options: Unpack[StartOptions]
    ) -> Job[R]: ...
    def schedule(self, workflow: Given[R], /, *, connection: Connection | None = None, **options: Any) -> Job[R]:
        """Starts a job. With `connection`, it exists once that connection's transaction commits, and else never."""
        return self._schedule(workflow, connection, options)

    @overload
    async def schedule_async(
        self,
        workflow: Given[R],
        /,
        *,
        then: Given[T],
        connection: AsyncConnection | None = None,
        **options: Unpack[OwnOptions],
    ) -> JobWithThen[R, T]: ...
    @overload
    async def schedule_async(
        self, workflow: Given[R], /, *, connection: AsyncConnection | None = None, **options: Unpack[StartOptions]
    ) -> Job[R]: ...
    async def schedule_async(
        self, workflow: Given[R], /, *, connection: AsyncConnection | None = None, **options: Any
    ) -> Job[R]:
        return await self._runtime.beside_loop(lambda sync: self._schedule(workflow, sync, options), connection)

    def schedule_many(
        self,
        workflows: Iterable[Given[R]],
        /,
        *,
        connection: Connection | None = None,
        **options: Unpack[SharedOptions],
    ) -> list[Job[R]]:
        """Starts a separate job for each, in one commit: all of them exist, or none does."""
        return self._schedule_many(workflows, connection, **options)

    async def schedule_many_async(
        self,
        workflows: Iterable[Given[R]],
        /,
        *,
        connection: AsyncConnection | None = None,
        **options: Unpack[SharedOptions],
    ) -> list[Job[R]]:
        return await self._runtime.beside_loop(lambda sync: self._schedule_many(workflows, sync, **options), connection)

    def run(
        self, workflow: Given[R], /, *, queues: str | Iterable[str] | None = None, **options: Unpack[StartOptions]
    ) -> R:
        """Starts a job, works on it in this thread until it ends, and returns its result. Raises JobError.

        With `queues`, it leaves the job's runs in other queues to their workers.
        """
        taken, job = read_queues(queues), self.schedule(workflow, **options)
        self._runtime.followers.follow(self.engine, job.id, taken)
        return job.result

    def signal(self, key: str, data: Any = None, *, connection: Connection | None = None) -> bool:
        """Sends a signal to every run that waits for its key, now or later. Returns False if the key has had one.

        With `connection`, it exists once that connection's transaction commits, and else never.
        """
        return self._signal(key, data, connection)

    async def signal_async(self, key: str, data: Any = None, *, connection: AsyncConnection | None = None) -> bool:
        return await self._runtime.beside_loop(partial(self._signal, key, data), connection)

    def job(self, id: str) -> Job[Any]:
        """Returns the job with this id, or the job of the run with this id."""
        return Job(self._runtime, self.engine.job(id).job)

    def worker(
        self, *, calls: int = CALLS, queues: str | Iterable[str] | None = None, grace: Length | None = None
    ) -> HostedWorker:
        """Returns a worker for this process, to use in `with` or `async with`. It takes only `queues`, or else all.

        `grace` is the longest that it waits for open calls when it is stopped.
        """
        taken, longest = read_queues(queues), None if grace is None else length_of_time(grace)
        return HostedWorker(
            lambda: self.engine.worker(calls=calls, queues=taken, grace=longest), self._runtime.program.loop
        )

    def _signal(self, key: str, data: Any, connection: Any) -> bool:
        return self.engine.signal(*dump_signal(key, data), connection_of(connection), self._runtime.own_app)

    def _schedule(self, given: Given[R], connection: Any, options: Any) -> Job[R]:
        runtime, user = self._runtime, options.pop("user", None)
        engine, program = runtime.engine, runtime.program
        definition = engine.own  # which loads the program
        bindings = program.bindings.to(definition)
        request = bindings.request(given, **options) if options else bindings.request(given)
        through = None if connection is None else connection_of(connection)
        user_id = None if user is None else _id_of(user)
        started = engine.start(request, user_id, through, calling_run(program.bodies), definition)
        return Job(runtime, started.job, started.run)

    def _schedule_many(
        self,
        givens: Iterable[Given[R]],
        connection: Any,
        at: datetime | None = None,
        after: Length | None = None,
        user: Thing | str | None = None,
        queue: str | None = None,
        priority: int | None = None,
    ) -> list[Job[R]]:
        bindings, requests = self._runtime.bindings, []
        if isinstance(givens, Given):
            raise TreadleError(f"`schedule_many` takes a list, such as `[{givens!r}]`. For one job, use `schedule`.")
        for place, given in enumerate(givens, 1):
            try:
                requests.append(bindings.request(given, at, after, queue=queue, priority=priority))
            except BadValue as error:
                raise BadValue(f"Start {place:,} of `schedule_many`: {error} Nothing was started.") from None
        calling = calling_run(self._runtime.program.bodies)
        started = self.engine.start_many(requests, _id_of(user), connection_of(connection), calling, self.engine.own)
        return [Job(self._runtime, each.job, each.run) for each in started]


def runtime_of(app: App) -> Runtime:
    """Returns what is behind an app, for `treadle.testing`."""
    return app._runtime


def _text_of(url: URL) -> str:
    """Returns SQLAlchemy's URL with its password, which `str` hides."""
    if not hasattr(url, "render_as_string"):
        raise TreadleError(f"`database_url` is a text or a SQLAlchemy URL, and not a {type(url).__name__}.")
    return url.render_as_string(hide_password=False)


def _id_of(user: Thing | str | None) -> str | None:
    return user.id if isinstance(user, Thing) else user


def include_name(name: str | None, type_: str, parent_names: object) -> bool:
    """Keeps Treadle's tables out of your migrations, as Alembic's `context.configure(include_name=…)`."""
    return not (type_ == "table" and name is not None and name.startswith("treadle_"))
