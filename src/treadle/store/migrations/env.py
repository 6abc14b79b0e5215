"""What Alembic runs to migrate. The transaction is the caller's."""

from alembic import context

from treadle.store.migrations import VERSION_TABLE

_WITHOUT_KEY = (
    "SELECT quote_ident(relname) FROM pg_class WHERE relkind = 'r' AND starts_with(relname, 'treadle_') "
    "AND pg_table_is_visible(oid) AND relreplident = 'd' "
    "AND NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)"
)

connection = context.config.attributes["connection"]


def set_replica_identities(*_: object, **step: object) -> None:
    """Identifies the rows of tables without a key by all their columns. Else a publication forbids changing them."""
    if connection.dialect.name == "postgresql":
        for table in connection.exec_driver_sql(_WITHOUT_KEY).scalars().all():
            connection.exec_driver_sql(f"ALTER TABLE {table} REPLICA IDENTITY FULL")


context.configure(connection, version_table=VERSION_TABLE, on_version_apply=set_replica_identities)
set_replica_identities()
context.run_migrations()
