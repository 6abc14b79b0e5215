"""The dashboard's sessions, and the indexes that keep its pages from reading whole tables."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def index(table: str, name: str, columns: str, where: str) -> None:
    op.execute(f"CREATE INDEX treadle_{table}_{name} ON treadle_{table} ({columns}) WHERE {where}")


def upgrade() -> None:
    op.create_table(
        "treadle_session",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("token", sa.Text),
        sa.Column("expires", sa.BigInteger, nullable=False),
    )
    index("job", "troubled", "parent, id", "parent IS NULL AND (failed + held > 0 OR hold IS NOT NULL)")
    index("queue", "troubled", "last", "state IN ('failed', 'held')")
    index("queue", "troubled_root", "root, last", "state IN ('failed', 'held')")
    index("queue", "waiting", "due, last", "state = 'waiting'")
    index("queue", "spread", "last", "count > 1")
    op.create_index("treadle_schedule_tick", "treadle_schedule", ["tick"])
    if op.get_bind().dialect.name == "postgresql":  # SQLite's indexes end in the row's number by themselves
        op.drop_index("treadle_history_root")
        op.create_index("treadle_history_root", "treadle_history", ["root", "last"])
