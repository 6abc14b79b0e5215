"""What the dashboard needs to show only what happened, and to do only what was meant."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
