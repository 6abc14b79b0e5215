"""The server's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "treadle_token",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("limits", sa.Text),
    )
    op.create_table(
        "treadle_site", sa.Column("prefix", sa.Text, nullable=False), sa.Column("key", sa.Text, nullable=False)
    )
