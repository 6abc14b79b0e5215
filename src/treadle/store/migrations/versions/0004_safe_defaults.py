"""What the engine keeps to guard deploys, runaways and access."""

import json

import sqlalchemy as sa
from alembic import context, op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    runaway_guards()
    function_guards()
    job_tokens()
    idempotency_keys()
    failed_steps()
    grouped_alerts()
    deploys()
    stored_retention()
    safe_restores()
    call_places()
    site_url()
    clock_steps()


def runaway_guards() -> None:
    op.add_column("treadle_queue", sa.Column("lineage", sa.Text))
    op.add_column("treadle_job", sa.Column("multiplying", sa.Text))
    op.add_column("treadle_job", sa.Column("last_item", sa.BigInteger))
    for name, kind in ("detached_workload", sa.Double), ("detached_waiting", sa.BigInteger), ("gap", sa.BigInteger):
        op.add_column("treadle_job", sa.Column(name, kind(), nullable=False, server_default="0"))
    for name in "started_by", "loop":
        op.add_column("treadle_job", sa.Column(name, sa.BigInteger))
        op.execute(f"CREATE INDEX treadle_job_{name} ON treadle_job ({name}) WHERE {name} IS NOT NULL")


def function_guards() -> None:
    op.add_column("treadle_queue", sa.Column("also_holds", sa.Text))
    op.add_column("treadle_queue", sa.Column("awaited", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("treadle_gate", sa.Column("concurrency", sa.BigInteger))
    op.add_column("treadle_once", sa.Column("result", sa.Text))
    op.execute("CREATE TABLE treadle_holder (run BIGINT NOT NULL, gate TEXT NOT NULL, PRIMARY KEY (run, gate))")
    op.create_index("treadle_holder_gate", "treadle_holder", ["gate"])


def job_tokens() -> None:
    op.add_column("treadle_token", sa.Column("id", sa.Text))
    op.execute("UPDATE treadle_token SET id = name")  # which their Idempotency-Keys are stored under
    op.add_column("treadle_job", sa.Column("token", sa.Text))
    index = "CREATE INDEX treadle_job_{} ON treadle_job (token, id) WHERE token IS NOT NULL"
    op.execute(index.format("token"))
    op.execute(index.format("token_unfinished") + " AND waiting + running + failed + held > 0")


def site_url() -> None:
    op.add_column("treadle_site", sa.Column("url", sa.Text))


def idempotency_keys() -> None:
    op.execute(
        "CREATE TABLE treadle_idempotency_key "
        "(digest TEXT PRIMARY KEY, outcome TEXT NOT NULL, job BIGINT, created BIGINT NOT NULL)"
    )
    op.create_index("treadle_idempotency_key_job", "treadle_idempotency_key", ["job", "created"])
    keys = "FROM treadle_once WHERE workflow = '#idempotency key'"
    outcome = "'[' || job || ',' || run || ',false]'"  # false: a resend gets the whole answer, as it has so far
    op.execute(f"INSERT INTO treadle_idempotency_key SELECT value, {outcome}, job, 0 {keys}")
    op.execute(f"DELETE {keys}")


def failed_steps() -> None:
    op.add_column("treadle_job", sa.Column("failed_steps", sa.BigInteger, nullable=False, server_default="0"))
    bind = op.get_bind()
    for table, kept in ("treadle_queue", "kept"), ("treadle_history", "NULL"):
        op.add_column(table, sa.Column("failed_steps", sa.BigInteger, nullable=False, server_default="0"))
        passed = f"SELECT last, trace, {kept} FROM {table} WHERE last > :after AND trace LIKE '%\"continued\"%'"
        after = 0
        while rows := bind.execute(sa.text(f"{passed} ORDER BY last LIMIT 500"), {"after": after}).all():
            counts = [
                {"last": last, "count": sum(entry[2:3] == ["continued"] for entry in json.loads(trace)[:committed])}
                for last, trace, committed in rows
            ]
            bind.execute(sa.text(f"UPDATE {table} SET failed_steps = :count WHERE last = :last"), counts)
            after = rows[-1][0]
    op.execute("CREATE INDEX treadle_history_failed_steps ON treadle_history (root, last) WHERE failed_steps > 0")
    totals = bind.execute(
        sa.text(
            "WITH RECURSIVE counted(job, steps) AS (SELECT job, failed_steps FROM treadle_queue WHERE failed_steps > 0 "
            "UNION ALL SELECT job, failed_steps FROM treadle_history WHERE failed_steps > 0 "
            "UNION ALL SELECT parent, steps FROM counted JOIN treadle_job ON id = job WHERE parent IS NOT NULL) "
            "SELECT job, sum(steps) FROM counted GROUP BY job"
        )
    )
    if counts := [{"job": job, "count": int(count)} for job, count in totals]:
        bind.execute(sa.text("UPDATE treadle_job SET failed_steps = :count WHERE id = :job"), counts)


def grouped_alerts() -> None:
    op.execute("ALTER TABLE treadle_job DROP COLUMN alerted")
    op.execute(
        "CREATE TABLE treadle_failure (id BIGINT PRIMARY KEY, job BIGINT NOT NULL, workflow TEXT NOT NULL, "
        "state TEXT NOT NULL, summary TEXT NOT NULL, error TEXT NOT NULL, created BIGINT NOT NULL, "
        "is_first BOOLEAN NOT NULL)"
    )
    op.execute("CREATE TABLE treadle_old_alert AS SELECT * FROM treadle_alert")
    op.drop_table("treadle_alert")
    op.execute(
        "CREATE TABLE treadle_alert (workflow TEXT PRIMARY KEY, job BIGINT NOT NULL, wake BIGINT, written BIGINT, "
        "token TEXT NOT NULL, subject TEXT NOT NULL, body TEXT NOT NULL, attempts BIGINT NOT NULL, "
        "reported TEXT NOT NULL, unsent TEXT NOT NULL)"
    )
    op.create_index("treadle_alert_wake", "treadle_alert", ["wake"])
    op.execute(  # each email that is still to be sent, under a name that no workflow has
        "INSERT INTO treadle_alert SELECT '#' || job, job, wake, NULL, token, subject, body, attempts, '{}', '{}' "
        "FROM treadle_old_alert"
    )
    op.drop_table("treadle_old_alert")


def deploys() -> None:
    op.execute("CREATE TABLE treadle_deploy (app TEXT PRIMARY KEY, folder TEXT, functions TEXT, loaded BIGINT)")
    op.execute("INSERT INTO treadle_deploy SELECT app, NULL, NULL, 0 FROM treadle_state WHERE app IS NOT NULL")
    for column in ("app", "folder", "functions"):
        op.add_column("treadle_worker", sa.Column(column, sa.Text))


def stored_retention() -> None:
    op.add_column("treadle_retention", sa.Column("keep", sa.Text))
    op.add_column("treadle_retention", sa.Column("default_from", sa.BigInteger))
    # A database that has been used may have had workers with a setting, so there the default must wait for them.
    op.execute("UPDATE treadle_retention SET default_from = 0 WHERE (SELECT app FROM treadle_state) IS NULL")


def safe_restores() -> None:
    op.execute("CREATE TABLE treadle_revocation (digest TEXT PRIMARY KEY)")
    op.add_column("treadle_state", sa.Column("restored", sa.BigInteger))
    op.add_column("treadle_state", sa.Column("upgraded_tokens", sa.Text))
    if not context.config.attributes["is_new"]:  # so far a revocation left no trace but the token's absence
        digests = op.get_bind().scalars(sa.text("SELECT digest FROM treadle_token")).all()
        op.execute(sa.text("UPDATE treadle_state SET upgraded_tokens = :all").bindparams(all=json.dumps(list(digests))))


def call_places() -> None:
    op.execute(
        "CREATE TABLE treadle_place "
        "(lease BIGINT NOT NULL, gate TEXT NOT NULL, run BIGINT NOT NULL, worker TEXT NOT NULL, "
        "PRIMARY KEY (lease, gate))"
    )
    op.create_index("treadle_place_gate", "treadle_place", ["gate", "run"])


def clock_steps() -> None:
    op.execute("CREATE TABLE treadle_clock (seen BIGINT NOT NULL)")
    op.create_index("treadle_clock_seen", "treadle_clock", ["seen"])
    for table in "treadle_queue", "treadle_schedule":
        op.add_column(table, sa.Column("counted_from", sa.BigInteger))
    op.add_column("treadle_queue", sa.Column("dated", sa.Boolean, nullable=False, server_default=sa.false()))
