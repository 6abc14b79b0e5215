"""What makes separate starts, calls and limits fast."""

from alembic import op

revision = "0006"
down_revision = "0005"

# It takes its ids as `treadle_reserve` does, but beside other starts, and releases that lock at once in the same way.
# It keeps a lock on its version, which retention only tries for, so that a deploy cannot leave the start without it.
ADD_START = """
CREATE FUNCTION treadle_add_start(
    current_app text, revision text, clock bigint, delay bigint, date bigint, workflow text, version text,
    arguments text, workload double precision, runs_left bigint, budget double precision, budget_of text
) RETURNS TABLE (job bigint, run bigint) AS $$
DECLARE
    created bigint = coalesce(clock, floor(extract(epoch FROM clock_timestamp()) * 1000));
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1953628157, hashtext(version));
    IF EXISTS (SELECT 1 FROM treadle_state, treadle_migration WHERE app = current_app AND version_num = revision) THEN
        BEGIN
            PERFORM pg_advisory_xact_lock_shared(1953628158, 0);
            job = nextval('treadle_job_id');
            run = nextval('treadle_run_id');
            RAISE SQLSTATE 'TR000';
        EXCEPTION WHEN SQLSTATE 'TR000' THEN
        END;
        INSERT INTO treadle_start VALUES (
            job, run, created, greatest(created + delay, date), date > created, workflow, version, arguments, workload,
            runs_left, budget, budget_of
        );
        NOTIFY treadle;
        RETURN NEXT;
    END IF;
END
$$ LANGUAGE plpgsql
"""


def upgrade() -> None:
    starts()
    op.execute("UPDATE treadle_gate SET passed = passed * 1000, gap = gap * 1000")  # to microseconds


def starts() -> None:
    is_postgres = op.get_bind().dialect.name == "postgresql"
    op.execute(
        f"CREATE TABLE treadle_start (job {'BIGINT' if is_postgres else 'INTEGER'} PRIMARY KEY, run BIGINT NOT NULL, "
        "created BIGINT NOT NULL, due BIGINT NOT NULL, dated BOOLEAN NOT NULL, workflow TEXT NOT NULL, "
        "version TEXT NOT NULL, arguments TEXT NOT NULL, workload DOUBLE PRECISION NOT NULL, runs_left BIGINT, "
        "budget DOUBLE PRECISION, budget_of TEXT, worker TEXT, lease BIGINT, started BIGINT, repeatable BOOLEAN, "
        "spent DOUBLE PRECISION)"
    )
    op.execute("CREATE INDEX treadle_start_worker ON treadle_start (worker) WHERE worker IS NOT NULL")
    if is_postgres:
        op.execute(ADD_START)
