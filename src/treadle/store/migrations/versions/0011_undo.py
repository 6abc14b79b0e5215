"""Undos, and the jobs that perform them."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.execute(
        "CREATE TABLE treadle_undo (root BIGINT NOT NULL, number BIGINT NOT NULL, run BIGINT NOT NULL, "
        "pending BIGINT NOT NULL, job BIGINT, start TEXT NOT NULL, result TEXT, PRIMARY KEY (root, number))"
    )
    for table, column in (
        ("job", "flow BIGINT"),
        ("job", "undoes BIGINT"),
        ("job", "undone BIGINT NOT NULL DEFAULT 0"),
        ("job", "last_undo BIGINT NOT NULL DEFAULT 0"),
        ("job", "undos TEXT"),
        ("queue", "undos BIGINT"),
        ("history", "undo_job BIGINT"),
    ):
        op.execute(f"ALTER TABLE treadle_{table} ADD COLUMN {column}")
    for index in (
        "treadle_undo_run ON treadle_undo (run)",
        "treadle_undo_job ON treadle_undo (job, number) WHERE job IS NOT NULL",
        "treadle_history_failed ON treadle_history (root, last) WHERE state = 'failed'",
    ):
        op.execute(f"CREATE INDEX {index}")
