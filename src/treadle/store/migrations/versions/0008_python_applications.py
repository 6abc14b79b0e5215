"""What a Python application needs: queues, priorities, the progress of calls and tracing."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    lanes()
    progress()
    op.execute("ALTER TABLE treadle_queue ADD COLUMN traceparent TEXT")


def progress() -> None:
    for table in "treadle_queue", "treadle_history":
        op.execute(f"ALTER TABLE {table} ADD COLUMN progress TEXT")


def lanes() -> None:
    text = 'TEXT COLLATE "C"' if op.get_bind().dialect.name == "postgresql" else "TEXT"
    for table in "treadle_queue", "treadle_history":
        op.execute(f"ALTER TABLE {table} ADD COLUMN lane {text} NOT NULL DEFAULT ''")
    op.execute("ALTER TABLE treadle_job ADD COLUMN routing TEXT")
    op.execute("ALTER TABLE treadle_worker ADD COLUMN queues TEXT")
    op.execute(
        f"CREATE TABLE treadle_turn (id BIGINT NOT NULL, lane {text} NOT NULL, root BIGINT NOT NULL, wake BIGINT, "
        "turns BIGINT NOT NULL, root_wake BIGINT, root_turns BIGINT NOT NULL, PRIMARY KEY (id, lane))"
    )
    for name in "due", "gate":
        op.execute(f"DROP INDEX treadle_queue_{name}")
    for index in (
        "treadle_queue_due ON treadle_queue (job, lane, wake, last) WHERE state = 'waiting' AND gate IS NULL",
        "treadle_queue_gate ON treadle_queue (gate, lane, root, job, last) WHERE gate IS NOT NULL",
        "treadle_queue_lane ON treadle_queue (lane) WHERE gate IS NOT NULL AND lane <> ''",
        "treadle_turn_in_root ON treadle_turn (root, lane, wake, turns, id) WHERE wake IS NOT NULL",
        "treadle_turn_of_root ON treadle_turn (lane, root_wake, root_turns, id) WHERE root_wake IS NOT NULL",
    ):
        op.execute(f"CREATE INDEX {index}")
