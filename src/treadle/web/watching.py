"""Many requests wait for news from the database, and one read at a time asks for them all."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
News = TypeVar("News")


class Watcher(Generic[Key, News]):
    """Polls `ask`, which returns the news for those keys that have any. While there is none, it polls less often."""

    def __init__(
        self, ask: Callable[[Collection[Key]], Awaitable[Mapping[Key, News]]], *, soonest: float, latest: float
    ) -> None:
        self._ask, self._soonest, self._latest = ask, soonest, latest
        self._waiting: dict[asyncio.Future[News | None], Key] = {}
        self._pause = soonest
        self._asking: asyncio.Task[None] | None = None
        self.is_closed = False

    async def wait(self, key: Key, patience: float) -> News | None:
        """Returns the news, or None if none came in time, the database could not be read, or the watcher is closed."""
        if self.is_closed:
            return None
        future: asyncio.Future[News | None] = asyncio.get_running_loop().create_future()
        self._waiting[future], self._pause = key, self._soonest
        if self._asking is None:
            self._asking = asyncio.create_task(self._keep_asking())
        try:
            return await asyncio.wait_for(future, patience)
        except TimeoutError:
            return None
        finally:
            self._waiting.pop(future, None)

    def close(self) -> None:
        self.is_closed = True
        self._release()

    async def _keep_asking(self) -> None:
        try:
            while self._waiting:
                await asyncio.sleep(self._pause)
                self._pause = min(self._pause * 1.5, self._latest)
                news = await self._ask(set(self._waiting.values()))
                for future, key in list(self._waiting.items()):
                    if key in news:
                        self._tell(future, news[key])
        finally:
            self._asking = None
            self._release()

    def _release(self) -> None:
        for future in list(self._waiting):
            self._tell(future, None)

    def _tell(self, future: "asyncio.Future[News | None]", news: News | None) -> None:
        del self._waiting[future]
        if not future.done():
            future.set_result(news)
