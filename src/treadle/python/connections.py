"""An application's own connection or session, as `connection=` takes it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from treadle.errors import TreadleError
from treadle.store.own_transaction import for_caller

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

R = TypeVar("R")


def connection_of(given: Any) -> Connection | None:
    """Returns a session's connection, or the connection itself."""
    if given is None:
        return None
    from sqlalchemy import Connection  # 150 ms with the ORM, which most programs do not need
    from sqlalchemy.orm import Session, scoped_session

    if isinstance(given, Session | scoped_session):
        return given.connection()
    if isinstance(given, Connection):
        return given
    fix = " For an async one, await `schedule_async` or its like." if hasattr(given, "run_sync") else ""
    raise TreadleError(f"`connection` is a SQLAlchemy Connection or Session, and not a {type(given).__name__}.{fix}")


async def beside_loop(work: Callable[[Any], R], connection: AsyncConnection | AsyncSession | None) -> R:
    """Calls `work` with the plain side of an async connection, or in a thread with None. It does not block the loop."""
    if connection is None:
        return await asyncio.to_thread(for_caller(partial(work, None)))
    if not hasattr(connection, "run_sync"):
        raise TreadleError("`connection` must be an AsyncConnection or AsyncSession. Use `app.schedule` or its like.")
    return await connection.run_sync(work)
