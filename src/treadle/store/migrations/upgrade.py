"""Runs Alembic inside a transaction that is already open, so that a migration happens whole or not at all."""

from pathlib import Path
from typing import Any

from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory
from sqlalchemy import StaticPool, create_engine

from treadle.store.connection import Connection


class _Lent:
    """The connection, for SQLAlchemy to use but not to end the transaction of."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw

    def __getattr__(self, name: str) -> Any:
        return (lambda: None) if name in ("commit", "rollback", "close") else getattr(self._raw, name)

    def create_function(self, *arguments: Any, **options: Any) -> None:
        """SQLAlchemy's extra functions are not needed, and cannot be replaced inside a transaction."""


def upgrade(connection: Connection, folder: Path, version_table: str) -> None:
    scripts = ScriptDirectory(folder)
    engine = create_engine("sqlite://", creator=lambda: _Lent(connection.raw), poolclass=StaticPool)

    def steps(revision: Any, context: Any) -> Any:
        return scripts._upgrade_revs("head", revision)

    with engine.connect() as lent, EnvironmentContext(Config(), scripts, fn=steps) as environment:
        environment.configure(lent, version_table=version_table)
        environment.run_migrations()
