"""What makes separate starts, calls and limits fast."""

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    pass
