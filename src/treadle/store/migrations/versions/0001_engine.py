"""The engine's tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# Only a key that is declared INTEGER is SQLite's own row id.
NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TEXT, FLAG, REAL = sa.Text, sa.Boolean, sa.Double

# Moves a sequence on by `size` and gives the first id, or back, if it still stands just before `unless_moved`.
# The error rolls back the block, which lets go of the lock at once; what was done to the sequence stays.
RESERVE = """
CREATE FUNCTION treadle_reserve(counter regclass, size bigint, unless_moved bigint) RETURNS bigint AS $$
DECLARE
    first bigint;
BEGIN
    BEGIN
        PERFORM pg_advisory_xact_lock(1953628158, 0);
        first = nextval(counter);
        PERFORM setval(counter, first - 1 + CASE WHEN size > 0 OR first = unless_moved THEN size ELSE 0 END);
        RAISE SQLSTATE 'TR000';
    EXCEPTION WHEN SQLSTATE 'TR000' THEN
        RETURN first;
    END;
END
$$ LANGUAGE plpgsql
"""


def table(name: str, key: list[str], *columns: list[sa.Column[Any]]) -> None:
    primary = [sa.PrimaryKeyConstraint(*key)] if key else []
    op.create_table(f"treadle_{name}", *(column for group in columns for column in group), *primary)


def needed(kind: Any, names: str, default: str | None = None) -> list[sa.Column[Any]]:
    return [
        sa.Column(name, kind, nullable=False, autoincrement=False, server_default=default) for name in names.split()
    ]


def optional(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]


def index(table_name: str, name: str, columns: str, where: str | None = None) -> None:
    partial: dict[str, Any] = {"sqlite_where": sa.text(where), "postgresql_where": sa.text(where)} if where else {}
    op.create_index(f"treadle_{table_name}_{name}", f"treadle_{table_name}", columns.split(), **partial)


def upgrade() -> None:
    table(
        "state", [], optional(TEXT, "app"), needed(FLAG, "paused"), needed(NUMBER, "layout deaths last_run last_job")
    )  # fmt: skip
    op.execute("INSERT INTO treadle_state (paused, layout, deaths, last_run, last_job) VALUES (FALSE, 0, 0, 0, 0)")
    table("app", [], needed(TEXT, "source"))
    table("version", ["id"], needed(TEXT, "id workflow source outline"), optional(FLAG, "unneeded"))
    table(
        "field",
        ["id"],
        needed(NUMBER, "id"),
        needed(TEXT, "type_name field table_name column_name kind target"),
        needed(FLAG, "many"),
        optional(TEXT, "index_kind"),
    )
    table("list", ["id", "chunk"], needed(NUMBER, "id chunk"), needed(TEXT, "items"))
    table("worker", ["id"], needed(TEXT, "id host"), needed(NUMBER, "started seen beat"))
    jobs()
    runs()
    table("alert", ["job"], needed(NUMBER, "job wake attempts"), needed(TEXT, "token subject body"))
    index("alert", "wake", "wake")
    table(
        "gate",
        ["name"],
        needed(TEXT, "name"),
        needed(FLAG, "for_calls"),
        needed(NUMBER, "passed gap paused_until last_root"),
        optional(NUMBER, "wake"),
    )
    index("gate", "wake", "wake", "wake IS NOT NULL")
    table(
        "schedule",
        ["thing", "workflow"],
        needed(TEXT, "workflow thing rule"),
        needed(NUMBER, "first depth"),
        optional(NUMBER, "tick wake job"),
        optional(TEXT, "user_id"),
    )
    index("schedule", "wake", "wake", "wake IS NOT NULL")
    index("schedule", "job", "job", "wake IS NULL")
    table(
        "tally",
        ["span", "start", "workflow", "writer"],
        needed(NUMBER, "span start writer done failed"),
        needed(TEXT, "workflow"),
        needed(REAL, "workload"),
    )
    table("once", ["workflow", "value"], needed(TEXT, "workflow value"), needed(NUMBER, "job run"))
    index("once", "job", "job run")
    table("retention", [], needed(NUMBER, "began place until"), optional(TEXT, "stage"))
    op.execute("INSERT INTO treadle_retention (began, place, until) VALUES (0, 0, 0)")
    table("unneeded_job", ["id"], needed(NUMBER, "id"))
    table("unneeded_list", ["id"], needed(NUMBER, "id"))
    if op.get_bind().dialect.name == "postgresql":
        op.execute("CREATE SEQUENCE treadle_run_id MINVALUE 0 START 1")
        op.execute("CREATE SEQUENCE treadle_job_id MINVALUE 0 START 1")
        op.execute(RESERVE)


def jobs() -> None:
    table(
        "job",
        ["id"],
        needed(
            NUMBER,
            "id root created batch dropped progress waiting_from served turns root_served root_turns last_at_gate",
        ),
        needed(NUMBER, "waiting running done failed held cancelled_runs"),
        optional(NUMBER, "parent first_run item items total alerted ended wake root_wake"),
        needed(REAL, "workload budget_from"),
        optional(REAL, "budget"),
        needed(FLAG, "paused cancelled cut_short has_children ticked"),
        needed(TEXT, "workflow"),
        optional(TEXT, "user_id budget_of hold result afterwards"),
    )
    index("job", "parent", "parent id")
    index("job", "root", "root", "parent IS NOT NULL")
    index("job", "turn", "root wake turns id", "wake IS NOT NULL")
    index("job", "root_turn", "root_wake root_turns id", "root_wake IS NOT NULL")
    index("job", "stopped", "root", "paused OR hold IS NOT NULL")
    index("job", "unfinished", "parent id", "parent IS NULL AND waiting + running + failed + held > 0")


def runs() -> None:
    table(
        "queue",
        ["last"],
        needed(NUMBER, "last id job root due wake depth loops items count kept deaths"),
        optional(NUMBER, "runs_left item started lease"),
        needed(REAL, "workload seconds"),
        needed(FLAG, "blocks alone"),
        needed(TEXT, "state workflow version"),
        optional(TEXT, "key gate holds service worker error"),
        needed(TEXT, "arguments trace"),
        optional(TEXT, "spread checkpoint"),
    )
    index("queue", "job", "job state")
    index("queue", "due", "job wake last", "state = 'waiting' AND gate IS NULL")
    index("queue", "gate", "gate root job last", "gate IS NOT NULL")
    for column in ("key", "holds", "service", "worker"):
        index("queue", column, column, f"{column} IS NOT NULL")
    table(
        "history",
        ["last"],
        needed(NUMBER, "last job root due depth"),
        needed(NUMBER, "count", "1"),
        needed(NUMBER, "items", "0"),
        optional(NUMBER, "item started wake"),
        needed(REAL, "workload seconds"),
        needed(TEXT, "state", "done"),
        needed(TEXT, "workflow version arguments trace"),
        optional(TEXT, "spread error"),
    )
    index("history", "root", "root")
