"""What the dashboard needs to show only what happened, and to do only what was meant."""

import json
import re
from functools import cache
from typing import Any

import sqlalchemy as sa
from alembic import op

from treadle.causes import cause_of, cause_of_message, cause_of_text, codes_in

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("treadle_state", sa.Column("renames", sa.Text))
    op.add_column("treadle_state", sa.Column("data_changes", sa.Text))
    op.add_column("treadle_state", sa.Column("key_scopes", sa.Text))
    op.execute("CREATE TABLE treadle_renamed (app TEXT NOT NULL PRIMARY KEY, renames TEXT NOT NULL)")
    op.execute("CREATE TABLE treadle_fingerprint (app TEXT NOT NULL PRIMARY KEY, fingerprint TEXT NOT NULL)")
    op.add_column("treadle_state", sa.Column("lacks_renames", sa.Boolean))
    op.add_column("treadle_state", sa.Column("redefined", sa.BigInteger))
    causes()
    causes_from_texts()
    recurring_in_order()
    refused_ticks()
    selections()


def recurring_in_order() -> None:
    op.drop_index("treadle_schedule_tick")
    op.create_index("treadle_schedule_tick", "treadle_schedule", ["tick", "workflow", "thing"])


def causes() -> None:
    op.add_column("treadle_queue", sa.Column("cause", sa.Text))
    op.add_column("treadle_queue", sa.Column("stop", sa.BigInteger))
    op.add_column("treadle_job", sa.Column("stops", sa.BigInteger, nullable=False, server_default="0"))
    for name in "cause", "step":
        op.add_column("treadle_failure", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.execute(  # with `state`, SQLite need not read the table
        "CREATE INDEX treadle_queue_cause ON treadle_queue (root, cause, last, count, stop, job, state) "
        "WHERE state IN ('failed', 'held')"
    )


def refused_ticks() -> None:
    op.add_column("treadle_schedule", sa.Column("error", sa.Text))
    op.execute("CREATE INDEX treadle_schedule_refused ON treadle_schedule (tick) WHERE error IS NOT NULL")


def causes_from_texts() -> None:
    """Gives the runs that are already failed or held a cause, from what was stored of them."""
    bind = op.get_bind()

    @cache
    def written(version: str, number: str) -> list[str]:
        """Returns the constant parts of a `fail` step's message."""
        source = json.loads(bind.scalar(sa.text("SELECT source FROM treadle_version WHERE id = :id"), {"id": version}))
        step = {"use": source["name"]}
        for place in number.split("."):
            step = source["workflows"][step["use"]]["steps"][int(place) - 1]
        return re.split(r"\$\{.*?\}", step["fail"]) if isinstance(step["fail"], str) else []

    def cause(run: Any) -> str:
        step, label, message = parts(run.error or "")
        raised_at = re.findall(r'File \\".*?\\", line \d+', run.trace or "")
        if label == "fail":
            frames = json.loads(run.checkpoint or "{}").get("frames") or [[0, {}]]
            own = cause_of_message(message, written(run.version, step), frames[-1][1] | json.loads(run.arguments))
        elif label.startswith("python") and raised_at:
            own = cause_of(*raised_at[-1:], *re.findall(r"^[\w.]+(?=:)", message), *codes_in(message))
        else:
            own = cause_of_text(message)
        return cause_of(run.workflow, run.state, step, own)

    def parts(error: str) -> tuple[str, ...]:
        found = re.fullmatch(r"Step ([\d.]+) \((.*?)\): (.*)", error, re.DOTALL)
        return found.groups() if found else ("", "", error)

    stopped = sa.text(
        "SELECT last, workflow, state, version, error, arguments, checkpoint, trace FROM treadle_queue "
        "WHERE state IN ('failed', 'held') AND last > :after ORDER BY last LIMIT 200"
    )
    after = 0
    while runs := bind.execute(stopped, {"after": after}).all():
        found = [{"last": run.last, "cause": cause(run)} for run in runs]
        bind.execute(sa.text("UPDATE treadle_queue SET cause = :cause, stop = 0 WHERE last = :last"), found)
        after = runs[-1].last
    for number, error in bind.execute(sa.text("SELECT id, error FROM treadle_failure")).all():
        step, _, message = parts(error)
        values = {"id": number, "cause": cause_of(step, cause_of_text(message)), "step": step}
        bind.execute(sa.text("UPDATE treadle_failure SET cause = :cause, step = :step WHERE id = :id"), values)


def selections() -> None:
    op.create_table(
        "treadle_selection",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("chunk", sa.Integer, primary_key=True),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("things", sa.Text, nullable=False),
    )
