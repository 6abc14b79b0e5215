"""What the engine keeps to guard deploys, runaways and access."""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
