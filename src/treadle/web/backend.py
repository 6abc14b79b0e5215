"""The way from the event loop to an app, whose calls block: one thread that writes, and a few that read."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

from treadle.app import Engine, calling
from treadle.app.auth import AuthView
from treadle.definition.model import Definition
from treadle.engine.admin.reports import JobReport, job_report
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError
from treadle.store.auth.tokens import Site, Sites, Token
from treadle.web.batching import Batcher
from treadle.web.reloading import Findings
from treadle.web.watching import Watcher

T = TypeVar("T")

READERS = 2
FRESH_FOR = 0.25  # seconds
PROGRESS_EVERY = 0.2


class Outdated(TreadleError):
    """Another app became current after a request was read. Nothing was done: read it again."""


@dataclass(frozen=True, slots=True)
class Current:
    """What nearly every request needs of the database, as it was a moment ago."""

    definition: Definition
    tokens: Mapping[str, Token]  # by digest
    site: Site
    asked: float


class Backend:
    def __init__(self, app: Engine, *, prefix: str = "", switch: bool = False, works: bool = False) -> None:
        """Loads the app. With `works`, a call's first run is performed in the transaction that stores it."""
        self.app, self.prefix = app, prefix
        self.findings = Findings()
        self.caller = app.caller if works else None
        app.auth.claim_site(prefix, switch=switch)
        self._writer = ThreadPoolExecutor(1, "treadle-write")
        self._readers = ThreadPoolExecutor(READERS, "treadle-read")
        self._lookout = ThreadPoolExecutor(1, "treadle-look")  # for quick reads, which no slow search may hold up
        self._batcher = Batcher(app.database.transact, self._writer)
        self._current: Current | None = None
        self._looking: asyncio.Task[Current] | None = None
        self.answers = Watcher(self._answers, soonest=0.002, latest=0.05)
        self.progress = Watcher(self._progress, soonest=PROGRESS_EVERY, latest=PROGRESS_EVERY)

    def stop_waiting(self) -> None:
        """Lets every reply and stream that waits for news end."""
        self.answers.close()
        self.progress.close()

    def close(self) -> None:
        for threads in (self._writer, self._readers, self._lookout):
            threads.shutdown(cancel_futures=True)

    async def current(self, *, fresh: bool = False) -> Current:
        since = monotonic() - (0 if fresh else FRESH_FOR)
        while self._current is None or self._current.asked < since:
            if self._looking is None or self._looking.done():
                self._looking = asyncio.create_task(self._look())
            await asyncio.shield(self._looking)
        return self._current

    def read(self, current: Current, work: Callable[[UnitOfWork], T]) -> Awaitable[T]:
        """Raises Outdated, as `write` does, unless the app is still that of `current`."""
        return self._read(self._readers, _under(current, work))

    def write(self, current: Current, work: Callable[[UnitOfWork], T]) -> Awaitable[T]:
        """A short write, which shares its commit with others; see `Batcher.submit`."""
        return self._batcher.submit(_under(current, work), current.definition.api.max_wait.total_seconds())

    def command(self, work: Callable[[Engine], T]) -> Awaitable[T]:
        """For the app's own methods that write, such as `cancel`."""
        return asyncio.get_running_loop().run_in_executor(self._writer, work, self.app)

    def _read(self, threads: Executor, work: Callable[[UnitOfWork], T]) -> Awaitable[T]:
        def read() -> T:
            with self.app.database.read() as unit:
                return work(unit)

        return asyncio.get_running_loop().run_in_executor(threads, read)

    async def _look(self) -> Current:
        asked = monotonic()

        def look(unit: UnitOfWork) -> Current:
            site = Sites(unit.tx).find()
            if site is None or site.prefix != self.prefix:
                raise TreadleError("This database has been switched to another prefix. Stop this server.")
            tokens = {token.digest: token for token in AuthView(unit).tokens()}
            return Current(unit.deployment.definition, tokens, site, asked)

        self._current = await self._read(self._lookout, look)
        return self._current

    def _answers(self, runs: Collection[tuple[int, int]]) -> Awaitable[dict[tuple[int, int], calling.Answer]]:
        return self._read(self._lookout, lambda unit: calling.answers(unit, runs))

    def _progress(self, jobs: Collection[int]) -> Awaitable[dict[int, JobReport]]:
        def reports(unit: UnitOfWork) -> dict[int, JobReport]:
            return {number: job_report(unit, number) for number in jobs if unit.tx.jobs.find(number)}

        return self._read(self._readers, reports)


def _under(current: Current, work: Callable[[UnitOfWork], T]) -> Callable[[UnitOfWork], T]:
    def checked(unit: UnitOfWork) -> T:
        if unit.tx.state.app != current.definition.digest:
            raise Outdated
        return work(unit)

    return checked
