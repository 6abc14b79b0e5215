"""The steps of flows."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.execute(
        "CREATE TABLE treadle_flow_step (run BIGINT NOT NULL, number BIGINT NOT NULL, await_from BIGINT NOT NULL, "
        "stamp BIGINT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, occurrence BIGINT NOT NULL, "
        "arguments TEXT NOT NULL, in_first BOOLEAN NOT NULL, began BIGINT NOT NULL, job BIGINT, key TEXT, "
        "until BIGINT, dated BOOLEAN NOT NULL, state TEXT NOT NULL, ended BIGINT, result TEXT, error TEXT, "
        "by_fail BOOLEAN NOT NULL, fields TEXT, renames TEXT, PRIMARY KEY (run, number))"
    )
