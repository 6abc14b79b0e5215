"""The app that a Python program makes, declares its functions on, and schedules through."""

from __future__ import annotations

import asyncio
import builtins
import inspect
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, Self, TypedDict, TypeVar, Unpack, overload

from treadle.app import Engine
from treadle.engine.admin.reports import JobReport
from treadle.engine.lifecycle.triggers import Watch, fire
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker.worker import CALLS
from treadle.errors import TreadleError
from treadle.python.binding.targets import Length
from treadle.python.data import Data
from treadle.python.functions import (
    AsyncCallFunction,
    CallFunction,
    CallOptions,
    Given,
    NamedWorkflow,
    Options,
    TransactionFunction,
)
from treadle.python.jobs import Job
from treadle.python.run import Run
from treadle.python.runtime.followers import Followers
from treadle.python.runtime.hosting import HostedWorker
from treadle.python.runtime.program import Program
from treadle.python.things import Thing, active

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
    from sqlalchemy.orm import Session

P = ParamSpec("P")
R = TypeVar("R")
ThingT = TypeVar("ThingT", bound=Thing)


class StartOptions(TypedDict, total=False):
    at: datetime | None
    after: Length | None
    key: str | None
    interval: Length | None
    then: Given[Any] | None
    user: Thing | str | None  # a user, or an id or email


class _CallDecorator(Protocol):
    @overload
    def __call__(self, body: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncCallFunction[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, body: Callable[P, R], /) -> CallFunction[P, R]: ...


class _TransactionDecorator(Protocol):
    def __call__(self, body: Callable[Concatenate[Run, P], R], /) -> TransactionFunction[P, R]: ...


class App(Data):
    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        database_url: str | None = None,
        modules: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """Nothing is read or opened until the app is first used.

        `folder` holds any app.yaml and .env, and the data unless a URL names a database. It is that of the calling
        module by default. `modules` are imported before the first use, for the functions that they declare.
        """
        caller = sys._getframe(1)
        self.folder = Path(folder or Path(caller.f_globals.get("__file__", "app.py")).parent).absolute()
        self.environ, self._database_url = environ, database_url
        origin = caller.f_code.co_filename, caller.f_lineno
        modules = [modules] if isinstance(modules, str) else modules
        self._program = Program(self, origin, settings or {}, modules)
        self._engine: Engine | None = None
        self._opened_by = os.getpid()
        self._parents: list[Engine] = []  # never closed or collected, since the parent process goes on using them
        self._followers = Followers()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets go of its connections. The next use opens them again."""
        if self._inherited():
            return  # they are the parent's, which goes on using them
        engine, self._engine = self._engine, None
        if engine:
            engine.close()
        self._program.close()

    @property
    def engine(self) -> Engine:
        """Everything that the command line can do."""
        if active.run:
            raise TreadleError("Inside a transaction function, use `run` and not `app`, so that it all commits as one.")
        return self._open()

    def type(self, cls: builtins.type[ThingT], /) -> builtins.type[ThingT]:
        """Declares a type of thing, with a field for each of the class's annotations."""
        if not (isinstance(cls, builtins.type) and issubclass(cls, Thing)):
            raise TreadleError(f"`@app.type` is for a subclass of Thing. Write `class {cls.__name__}(Thing):`.")
        self._program.add(cls)
        return cls

    @overload
    def transaction(self, body: Callable[Concatenate[Run, P], R], /) -> TransactionFunction[P, R]: ...
    @overload
    def transaction(self, /, **options: Unpack[Options]) -> _TransactionDecorator: ...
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
        self._program.add(function)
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
        self._program.add(function)
        return function

    def workflow(self, name: str) -> NamedWorkflow:
        """A workflow of the app file, to call `.given(…)` on."""
        return NamedWorkflow(name)

    def schedule(
        self, workflow: Given[R], /, *, connection: Connection | Session | None = None, **options: Unpack[StartOptions]
    ) -> Job[R]:
        """Starts a job. With `connection`, it exists once that connection's transaction commits, and else never."""
        return self._schedule(workflow, connection, **options)

    async def schedule_async(
        self,
        workflow: Given[R],
        /,
        *,
        connection: AsyncConnection | AsyncSession | None = None,
        **options: Unpack[StartOptions],
    ) -> Job[R]:
        if connection is None:
            return await asyncio.to_thread(lambda: self._schedule(workflow, None, **options))
        if not hasattr(connection, "run_sync"):
            raise TreadleError("`schedule_async` takes an AsyncConnection or AsyncSession. Use `app.schedule` here.")
        return await connection.run_sync(lambda sync: self._schedule(workflow, sync, **options))

    def run(self, workflow: Given[R], /, **options: Unpack[StartOptions]) -> R:
        """Starts a job, works on it in this thread until it ends, and gives its result. Raises JobError."""
        job = self.schedule(workflow, **options)
        self._followers.follow(self.engine, job.id)
        return job.result

    def job(self, id: str) -> Job[Any]:
        """By its id, or by that of a run in it."""
        return Job(self, self.engine.job(id).job)

    def worker(self, *, calls: int = CALLS) -> HostedWorker:
        """A worker for this process, to use in `with` or `async with`."""
        return HostedWorker(lambda: self.engine.worker(calls=calls), self._program.loop)

    def _inherited(self) -> bool:
        return self._engine is not None and self._opened_by != os.getpid()

    def _open(self) -> Engine:
        with self._lock:
            if self._engine and self._inherited():
                self._leave_to_parent(self._engine)
            if self._engine is None:
                self._opened_by = os.getpid()
                self._engine = Engine(
                    self.folder, environ=self.environ, database_url=self._database_url, code=self._program
                )
            return self._engine

    def _leave_to_parent(self, engine: Engine) -> None:
        if isinstance(engine.database.address, Path) and engine.database.pool.is_in_use:
            raise TreadleError(
                "This process was forked while a worker or another thread had the SQLite file open, and SQLite "
                "cannot lock the file here. Fork before the worker starts, or use multiprocessing's `spawn`."
            )
        self._parents.append(engine)
        self._engine, self._followers = None, Followers()
        self._program.loop.forget_thread()

    @contextmanager
    def _standing_on(self, engine: Engine) -> Iterator[None]:
        """For a test: meanwhile the app is another engine."""
        own, self._engine = self._engine, engine
        try:
            yield
        finally:
            self._engine = own

    def _schedule(
        self,
        given: Given[R],
        connection: Any,
        *,
        at: datetime | None = None,
        after: Length | None = None,
        key: str | None = None,
        interval: Length | None = None,
        then: Given[Any] | None = None,
        user: Thing | str | None = None,
    ) -> Job[R]:
        engine = self.engine
        bindings = self._program.bind(engine.definition)
        request = bindings.target(given).request(given, at, after, key, interval)
        request.then = None if then is None else (then.name, bindings.target(then).origin(then))
        through = None if connection is None else _connection_of(connection)
        started = engine.start(request, user.id if isinstance(user, Thing) else user, through)
        return Job(self, started.job, started.run)

    def _result(self, report: JobReport) -> Any:
        engine = self.engine
        return self._program.bind(engine.definition).result(report.workflow, report.result)

    def _read(self, work: Callable[..., R], *arguments: Any) -> R:
        database = self.engine.database
        database.load()
        with database.read() as unit:
            return work(Reader(unit.tx, {}), self._program.bind(unit.deployment.definition), *arguments)

    def _write(self, work: Callable[..., R], *arguments: Any) -> R:
        arguments = tuple(_repeatable(each) for each in arguments)

        def write(unit: UnitOfWork) -> R:
            watch = Watch(unit.tx, unit.deployment.triggers)
            result = work(Reader(unit.tx, {}), self._program.bind(unit.deployment.definition), *arguments)
            fire(unit, watch.changes(), None)
            return result

        return self.engine.database.transact(write, load=True)


def _repeatable(fields: Any) -> Any:
    """A write is tried again after a conflict, and would then find a generator used up."""
    if not isinstance(fields, dict):
        return fields
    return {name: list(each) if isinstance(each, Iterator) else each for name, each in fields.items()}


def _connection_of(given: Any) -> Connection:
    from sqlalchemy import Connection
    from sqlalchemy.orm import Session, scoped_session

    if isinstance(given, Session | scoped_session):
        return given.connection()
    if isinstance(given, Connection):
        return given
    fix = " For an async one, use `await app.schedule_async(…)`." if hasattr(given, "run_sync") else ""
    raise TreadleError(f"`connection` is a SQLAlchemy Connection or Session, and not a {type(given).__name__}.{fix}")


def include_name(name: str | None, type_: str, parent_names: object) -> bool:
    """For Alembic's `context.configure(include_name=…)`: keeps Treadle's tables out of your migrations."""
    return not (type_ == "table" and name is not None and name.startswith("treadle_"))
