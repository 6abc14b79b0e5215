"""Signals, and the runs that wait for them."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    key = f"""key TEXT{' COLLATE "C"' if op.get_bind().dialect.name == "postgresql" else ""} NOT NULL"""
    op.execute(
        f"CREATE TABLE treadle_signal ({key} PRIMARY KEY, data TEXT NOT NULL, stored BIGINT NOT NULL, renames TEXT)"
    )
    op.execute(f"CREATE TABLE treadle_wait ({key}, run BIGINT NOT NULL, PRIMARY KEY (key, run))")
    op.execute(
        f"CREATE TABLE treadle_delivery (id BIGINT NOT NULL PRIMARY KEY, {key}, wake BIGINT NOT NULL, "
        "last_run BIGINT NOT NULL)"
    )
    for table, column in ("signal", "stored"), ("wait", "run"), ("delivery", "wake"):
        op.execute(f"CREATE INDEX treadle_{table}_{column} ON treadle_{table} ({column})")
