"""What a Python application needs: queues and priorities."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    lanes()


def lanes() -> None:
    text = 'TEXT COLLATE "C"' if op.get_bind().dialect.name == "postgresql" else "TEXT"
    for table in "treadle_queue", "treadle_history":
        op.execute(f"ALTER TABLE {table} ADD COLUMN lane {text} NOT NULL DEFAULT ''")
    op.execute("ALTER TABLE treadle_job ADD COLUMN routing TEXT")
