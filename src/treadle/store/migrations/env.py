"""What Alembic runs to migrate. The transaction is the caller's."""

from alembic import context

from treadle.store.migrations import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
