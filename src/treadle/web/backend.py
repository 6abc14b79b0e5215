"""The way from the event loop to an app, whose calls block: one thread that writes, and a few that read."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

from treadle.app import Engine
from treadle.app.api.answers import Answer
from treadle.app.api.batching import Batcher
from treadle.app.api.view import ApiView
from treadle.app.api.writer import ApiWriter
from treadle.app.model import JobReport, Site, Token
from treadle.app.view import View
from treadle.definition.lanes import Queues
from treadle.definition.model import Definition
from treadle.errors import TreadleError
from treadle.web.reloading import Findings
from treadle.web.watching import Watcher

T = TypeVar("T")
AnyView = TypeVar("AnyView", bound=View)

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
    key_scopes: Mapping[str, str]
    site: Site
    asked: float


class Backend:
    """One served app, shared by all routes."""

    def __init__(
        self,
        app: Engine,
        *,
        prefix: str = "",
        switch: bool = False,
        works: bool = False,
        queues: Queues = None,
        edits: bool = False,
    ) -> None:
        """Loads the app. With `works`, a call's first run is performed in the transaction that stores it.

        That is only so where it is in one of `queues`. Only with `edits` is there an editor, which changes its files.
        """
        self.app, self.prefix, self.edits = app, prefix, edits
        self.findings = Findings()
        self.caller, self.queues = app.caller if works else None, queues
        app.auth.claim_site(prefix, switch=switch)
        self._writer = ThreadPoolExecutor(1, "treadle-write")
        self._readers = ThreadPoolExecutor(READERS, "treadle-read")
        self._quick_reader = ThreadPoolExecutor(1, "treadle-look")  # which no slow search may hold up
        self._batcher = Batcher(app.database, self._writer)
        self._current: Current | None = None
        self._changed = 0.0
        self._looking: asyncio.Task[Current] | None = None
        self.answers = Watcher(self._answers, soonest=0.002, latest=0.05)
        self.progress = Watcher(self._progress, soonest=PROGRESS_EVERY, latest=PROGRESS_EVERY)

    def stop_waiting(self) -> None:
        """Lets every reply and stream that waits for news end."""
        self.answers.close()
        self.progress.close()

    def close(self) -> None:
        for threads in (self._writer, self._readers, self._quick_reader):
            threads.shutdown(cancel_futures=True)

    def note_change(self) -> None:
        """Makes each later request see the app that this process has just made current. Any thread may call it."""
        self._changed = monotonic()

    async def current(self, *, fresh: bool = False) -> Current:
        since = max(monotonic() - (0 if fresh else FRESH_FOR), self._changed)
        while self._current is None or self._current.asked < since:
            if self._looking is None or self._looking.done():
                self._looking = asyncio.create_task(self._look())
            await asyncio.shield(self._looking)
        return self._current

    def read(self, current: Current, work: Callable[[ApiView], T]) -> Awaitable[T]:
        """Calls `work` in a thread. Raises Outdated, as `write` does, unless the app is still that of `current`."""
        return self._read(self._readers, _under(current, work))

    def write(self, current: Current, work: Callable[[ApiWriter], T]) -> Awaitable[T]:
        """Makes a short write, which shares its commit with others; see `Batcher.submit`."""
        return self._batcher.submit(_under(current, work), current.definition.api.max_wait.total_seconds())

    def command(self, work: Callable[[Engine], T]) -> Awaitable[T]:
        """Calls one of the app's own methods that write, such as `cancel`, in the writer's thread."""
        return asyncio.get_running_loop().run_in_executor(self._writer, work, self.app)

    def _read(self, threads: Executor, work: Callable[[ApiView], T]) -> Awaitable[T]:
        def read() -> T:
            with self.app.database.view(ApiView) as view:
                return work(view)

        return asyncio.get_running_loop().run_in_executor(threads, read)

    async def _look(self) -> Current:
        asked = monotonic()

        def look(view: ApiView) -> Current:
            site = view.site()
            if site is None or site.prefix != self.prefix:
                raise TreadleError("This database has been switched to another prefix. Stop this server.")
            tokens = {token.digest: token for token in view.tokens()}
            return Current(view.definition, tokens, view.key_scopes(), site, asked)

        self._current = await self._read(self._quick_reader, look)
        return self._current

    def _answers(self, runs: Collection[tuple[int, int]]) -> Awaitable[dict[tuple[int, int], Answer]]:
        return self._read(self._quick_reader, lambda view: view.answers(runs))

    def _progress(self, jobs: Collection[int]) -> Awaitable[dict[int, JobReport]]:
        return self._read(self._readers, lambda view: {number: job for number in jobs if (job := view.job(number))})


def _under(current: Current, work: Callable[[AnyView], T]) -> Callable[[AnyView], T]:
    def checked(view: AnyView) -> T:
        if view.definition.digest != current.definition.digest:
            raise Outdated
        return work(view)

    return checked
