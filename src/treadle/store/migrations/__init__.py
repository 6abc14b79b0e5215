"""The engine's own tables, under Alembic. It is imported only when there is something to do."""

from pathlib import Path

from treadle.store.connection import Connection, StoreError

HEAD = "0002"
VERSION_TABLE = "treadle_migration"


def migrate(connection: Connection, wait: float) -> None:
    if _revision(connection) == HEAD:
        return
    from treadle.store.migrations.upgrade import upgrade

    connection.begin_write(wait, worker=False)
    try:
        if (revision := _revision(connection)) > HEAD:
            raise StoreError(
                f"{connection.path} was written by a newer Treadle (its format is {revision}, and this one knows up "
                f"to {HEAD}). Upgrade Treadle; nothing was changed."
            )
        upgrade(connection, Path(__file__).parent, VERSION_TABLE)
        connection.all("COMMIT")
    finally:
        connection.roll_back()


def _revision(connection: Connection) -> str:
    if not connection.all("SELECT 1 FROM sqlite_master WHERE name = ?", (VERSION_TABLE,)):
        return ""
    return str(connection.all(f"SELECT version_num FROM {VERSION_TABLE}")[0][0])
