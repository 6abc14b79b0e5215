"""The results of a list's items, and of a `then`; and a job's HTTP reply."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.execute("ALTER TABLE treadle_job ADD COLUMN keeps_results BOOLEAN NOT NULL DEFAULT FALSE")
    op.execute("ALTER TABLE treadle_job ADD COLUMN then_run BIGINT")
    op.execute("ALTER TABLE treadle_job ADD COLUMN reply TEXT")
    op.execute("ALTER TABLE treadle_queue ADD COLUMN keeps_result BOOLEAN NOT NULL DEFAULT FALSE")
    op.execute("ALTER TABLE treadle_history ADD COLUMN result TEXT")
