"""The engine of an app in this process, which is opened on first use and again after a fork."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from weakref import WeakSet

from treadle.app import Engine
from treadle.definition import InvalidApp
from treadle.definition.model import Definition
from treadle.engine.lifecycle.triggers import Watch, fire
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError
from treadle.python.binding.bindings import Bindings
from treadle.python.connections import on_async_connection
from treadle.python.data import DataAccess
from treadle.python.runtime.followers import Followers
from treadle.python.runtime.framework import Framework
from treadle.python.runtime.program import Program
from treadle.python.things import active, refuse_in_flow
from treadle.store.own_transaction import for_caller

R = TypeVar("R")


class Runtime(DataAccess):
    """The state behind an `App`, which its jobs and things also read through."""

    engine_class: type[Engine] = Engine
    framework: Framework | None = None
    instances: ClassVar["WeakSet[Runtime]"] = WeakSet()  # where a child process finds its app
    is_importing: ClassVar[bool] = False  # this is a child process, and it is importing its parent's modules

    def __init__(
        self,
        folder: Path,
        environ: Mapping[str, str],
        database_url: str | None,
        origin: tuple[str, int],
        settings: Mapping[str, Any],
        modules: Iterable[str],
    ) -> None:
        self.program, self.followers = Program(self, origin, settings, modules, self.framework), Followers()
        self._folder, self._environ, self._database_url = folder, environ, database_url
        self._engine: Engine | None = None
        self._opened_by = os.getpid()
        self._parents: list[Engine] = []  # never closed or collected, since the parent process goes on using them
        self._lock = threading.Lock()
        self.instances.add(self)

    @property
    def engine(self) -> Engine:
        if active.invocation:
            refuse_in_flow("uses the app")
            raise TreadleError("Inside a transaction function, use `run` and not `app`, so that it all commits as one.")
        if (engine := self._engine) and self._opened_by == os.getpid():
            return engine
        if self.is_importing:
            raise TreadleError(
                "It uses the app while it is being imported, which would happen again in each process. "
                'Put that under `if __name__ == "__main__":`.'
            )
        with self._lock:
            if self._engine and self._opened_by != os.getpid():
                self._leave_to_parent(self._engine)
            if self._engine is None:
                self._opened_by, self._engine = os.getpid(), self._open()
                self.program.processes.address = self._engine.database.address
            return self._engine

    @property
    def bindings(self) -> Bindings:
        """The program, bound to this process's own definition."""
        definition = self.engine.own  # which loads the program
        return self.program.bindings.to(definition)

    @property
    def own_app(self) -> Definition | None:
        """The app whose names this process's code has; None while its files are broken."""
        try:
            return self.engine.own
        except InvalidApp:
            return None

    def close(self) -> None:
        if self._engine and self._opened_by != os.getpid():
            return  # its connections are the parent's, which goes on using them
        self.close_engine()
        self.program.close()

    def close_engine(self) -> None:
        """Closes the engine, unless it is a parent process's. The next use opens another."""
        if (engine := self._engine) and self._opened_by == os.getpid():
            self._engine = None
            engine.close()

    @contextmanager
    def using(self, engine: Engine) -> Iterator[None]:
        """Puts another engine in place of its own for a while, for a test."""
        own, self._engine = self._engine, engine
        try:
            yield
        finally:
            self._engine = own

    def test_database_url(self, given: str | None) -> str | None:
        """Returns the database for a sandbox that was given this one, or None for a scratch file."""
        return given

    async def in_thread(self, work: Callable[[], R]) -> R:
        """Does blocking work for an async caller."""
        return await asyncio.to_thread(for_caller(work))

    async def beside_loop(self, work: Callable[[Any], R], connection: Any) -> R:
        """Calls `work` with the plain side of an async connection, or in a thread with None."""
        return await (
            self.in_thread(lambda: work(None)) if connection is None else on_async_connection(work, connection)
        )

    def read(self, work: Callable[..., R], *arguments: Any) -> R:
        database = self.engine.database
        database.load()
        with database.read() as unit:
            return work(Reader(unit.tx, {}), self.program.bindings.current(unit), *arguments)

    def write(self, work: Callable[..., R], *arguments: Any) -> R:
        arguments = tuple(_repeatable(each) for each in arguments)

        def write(unit: UnitOfWork) -> R:
            watch = Watch(unit.tx, unit.deployment.triggers)
            result = work(Reader(unit.tx, {}), self.program.bindings.current(unit), *arguments)
            fire(unit, watch.changes(), None)
            return result

        return self.engine.database.transact(write)

    def _open(self) -> Engine:
        return self.engine_class(
            self._folder, environ=self._environ, database_url=self._database_url, code=self.program
        )

    def _leave_to_parent(self, engine: Engine) -> None:
        if isinstance(engine.database.address, Path) and engine.database.pool.is_in_use:
            raise TreadleError(
                "This process was forked while a worker or another thread had the SQLite file open, and SQLite "
                "cannot lock the file here. Fork before the worker starts, or use multiprocessing's `spawn`."
            )
        self._parents.append(engine)
        self._engine, self.followers = None, Followers()
        self.program.loop.forget_thread()


def _repeatable(fields: Any) -> Any:
    """Returns the fields with iterators as lists, since a write that is retried would find them used up."""
    if not isinstance(fields, dict):
        return fields
    return {name: list(each) if isinstance(each, Iterator) else each for name, each in fields.items()}
