"""An application's own connection or session, as `connection=` takes it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from treadle.errors import TreadleError
from treadle.store.backends.hosts import Host

if TYPE_CHECKING:
    import psycopg
    import sqlalchemy
    from sqlalchemy.ext import asyncio
    from sqlalchemy.orm import Session

    Connection: TypeAlias = sqlalchemy.Connection | Session | psycopg.Connection[Any]
    AsyncConnection: TypeAlias = asyncio.AsyncConnection | asyncio.AsyncSession | psycopg.AsyncConnection[Any]

R = TypeVar("R")


def connection_of(given: Any) -> Host | None:
    """Returns a connection, or a session's, as the store takes it."""
    if given is None or isinstance(given, Host):
        return given
    if _is_of_psycopg(given, "Connection"):
        from treadle.store.backends.psycopg_host import PsycopgHost

        return PsycopgHost(given)
    import sqlalchemy  # 150 ms with the ORM, which most programs do not need
    from sqlalchemy.orm import Session, scoped_session

    from treadle.store.backends.sqlalchemy_host import SqlAlchemyHost

    if isinstance(given, Session | scoped_session):
        return SqlAlchemyHost(given.connection())
    if isinstance(given, sqlalchemy.Connection):
        return SqlAlchemyHost(given)
    is_async = hasattr(given, "run_sync") or _is_of_psycopg(given, "AsyncConnection")
    fix = " For an async one, await `schedule_async` or its like." if is_async else ""
    raise TreadleError(
        f"`connection` is a SQLAlchemy Connection or Session, or a psycopg Connection, and not a "
        f"{type(given).__name__}.{fix}"
    )


async def on_async_connection(work: Callable[[Any], R], connection: Any) -> R:
    """Calls `work` with the plain side of an async connection. It does not block the loop."""
    if _is_of_psycopg(connection, "AsyncConnection"):
        from sqlalchemy.util import greenlet_spawn

        from treadle.store.backends.psycopg_host import AsyncPsycopgHost

        return await greenlet_spawn(work, AsyncPsycopgHost(connection))
    if not hasattr(connection, "run_sync"):
        raise TreadleError("`connection` must be an AsyncConnection or AsyncSession. Use `app.schedule` or its like.")
    result: R = await connection.run_sync(work)
    return result


def _is_of_psycopg(given: object, kind: str) -> bool:
    module = sys.modules.get("psycopg")  # which is optional
    return module is not None and isinstance(given, getattr(module, kind))
