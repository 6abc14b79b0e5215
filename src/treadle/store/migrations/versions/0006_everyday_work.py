"""What makes separate starts, calls and limits fast."""

from alembic import op

revision = "0006"
down_revision = "0005"

# These three are as in `store/backends/postgres/scope.py`.
SPACE = "(CAST(CAST('treadle_state' AS regclass) AS integer) << 8)"
SCHEMA = "(pg_identify_object_as_address(1259, CAST('treadle_state' AS regclass), 0)).object_names[1]"
CHANNEL = f"'treadle_' || ((hashtext({SCHEMA}) # hashtext('public')) & 2147483647)"

# As in the first migration, but with a lock that other schemas do not share.
RESERVE = f"""
CREATE OR REPLACE FUNCTION treadle_reserve(counter regclass, size bigint, unless_moved bigint) RETURNS bigint AS $$
DECLARE
    first bigint;
BEGIN
    BEGIN
        PERFORM pg_advisory_xact_lock({SPACE} + 254, 0);
        first = nextval(counter);
        PERFORM setval(counter, first - 1 + CASE WHEN size > 0 OR first = unless_moved THEN size ELSE 0 END);
        RAISE SQLSTATE 'TR000';
    EXCEPTION WHEN SQLSTATE 'TR000' THEN
        RETURN first;
    END;
END
$$ LANGUAGE plpgsql
"""

# It takes its ids as `treadle_reserve` does, but beside other starts, and releases that lock at once in the same way.
# It keeps a lock on its version, which retention only tries for, so that a deploy cannot leave the start without it.
# While a rename has the lock on starts, or waits for it, this adds nothing, and the caller goes on as any writer does.
# An assignment takes a fraction of the time of a PERFORM.
ADD_START = f"""
CREATE FUNCTION treadle_add_start(
    current_app text, revision text, clock bigint, delay bigint, date bigint, workflow text, version text,
    arguments text, workload double precision, runs_left bigint, budget double precision, budget_of text, lane text,
    routing text, traceparent text
) RETURNS TABLE (job bigint, run bigint) AS $$
DECLARE
    created bigint = coalesce(clock, floor(extract(epoch FROM clock_timestamp()) * 1000));
    nothing text;
BEGIN
    IF NOT pg_try_advisory_xact_lock_shared({SPACE} + 251, 0) THEN
        RETURN;
    ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
        IF NOT treadle_sees_renames() THEN
            RETURN;
        END IF;
    END IF;
    nothing = pg_advisory_xact_lock_shared({SPACE} + 253, hashtext(version));
    BEGIN
        nothing = pg_advisory_xact_lock_shared({SPACE} + 254, 0);
        job = nextval('treadle_job_id');
        run = nextval('treadle_run_id');
        RAISE SQLSTATE 'TR000';
    EXCEPTION WHEN SQLSTATE 'TR000' THEN
    END;
    INSERT INTO treadle_start SELECT
        job, run, created, greatest(created + delay, date), date > created, workflow, version, arguments, workload,
        runs_left, budget, budget_of, lane, routing, traceparent
    FROM treadle_state, treadle_migration WHERE app = current_app AND redefined IS NULL AND version_num = revision;
    IF FOUND THEN
        nothing = pg_notify({CHANNEL}, '');
        RETURN NEXT;
    END IF;
END
$$ LANGUAGE plpgsql
"""

# A rename writes this row. An insert fails on a row that its snapshot does not show, and this one is never kept.
SEES_RENAMES = """
CREATE FUNCTION treadle_sees_renames() RETURNS boolean AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        BEGIN
            INSERT INTO treadle_lock VALUES (0) ON CONFLICT DO NOTHING;
            RAISE SQLSTATE 'TR000';
        EXCEPTION
            WHEN SQLSTATE 'TR000' THEN NULL;
            WHEN serialization_failure THEN RETURN FALSE;
        END;
    END IF;
    RETURN TRUE;
END
$$ LANGUAGE plpgsql
"""

# A row that another transaction has inserted cannot be skipped as a locked one can, so only a time-out ends the wait.
# A snapshot that is too old to show what the last holder did fails here, as a serialization failure.
LOCK_VALUES = """
CREATE FUNCTION treadle_lock_values(numbers json, patience integer) RETURNS boolean AS $$
DECLARE
    usual text = current_setting('lock_timeout');
BEGIN
    PERFORM set_config('lock_timeout', coalesce(CAST(patience AS text), usual), true);
    INSERT INTO treadle_lock SELECT CAST(value AS bigint) FROM json_array_elements_text(numbers) ORDER BY 1
        ON CONFLICT (number) DO UPDATE SET number = excluded.number;
    PERFORM set_config('lock_timeout', usual, true);
    RETURN TRUE;
EXCEPTION WHEN lock_not_available THEN
    RETURN FALSE;
END
$$ LANGUAGE plpgsql
"""

# A refusal is an answer here, and so leaves no error in the server's log.
LOCK_TYPE = """
CREATE FUNCTION treadle_lock_type(number bigint, mode text, wait boolean) RETURNS boolean AS $$
BEGIN
    EXECUTE format('LOCK TABLE treadle_type_%s IN %s MODE %s', number, mode, CASE WHEN NOT wait THEN 'NOWAIT' END);
    RETURN TRUE;
EXCEPTION WHEN lock_not_available THEN
    IF wait THEN
        RAISE;
    END IF;
    RETURN FALSE;
END
$$ LANGUAGE plpgsql
"""


def upgrade() -> None:
    type_locks()
    starts()
    open_transactions()
    op.execute("UPDATE treadle_gate SET passed = passed * 1000, gap = gap * 1000")  # to microseconds
    op.execute("ALTER TABLE treadle_gate ADD COLUMN debt BIGINT NOT NULL DEFAULT 0")
    op.execute("ALTER TABLE treadle_gate ADD COLUMN round_end BIGINT NOT NULL DEFAULT 0")


def type_locks() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(LOCK_TYPE)
        for (number,) in op.get_bind().exec_driver_sql("SELECT id FROM treadle_field WHERE field = 'unique id'").all():
            op.execute(f"CREATE VIEW treadle_type_{number} AS SELECT")


def open_transactions() -> None:
    op.execute("CREATE TABLE treadle_lock (number BIGINT NOT NULL PRIMARY KEY)")
    op.execute("CREATE TABLE treadle_recheck (gate TEXT NOT NULL)")
    op.execute("CREATE INDEX treadle_tally_single ON treadle_tally (writer) WHERE writer < 0")
    if op.get_bind().dialect.name == "postgresql":
        op.execute(LOCK_VALUES)
        op.execute(SEES_RENAMES)


def starts() -> None:
    is_postgres = op.get_bind().dialect.name == "postgresql"
    text, indexed = ('TEXT COLLATE "C"', "") if is_postgres else ("TEXT", "AND lane <> ''")
    op.execute(
        f"CREATE TABLE treadle_start (job {'BIGINT' if is_postgres else 'INTEGER'} PRIMARY KEY, run BIGINT NOT NULL, "
        "created BIGINT NOT NULL, due BIGINT NOT NULL, dated BOOLEAN NOT NULL, workflow TEXT NOT NULL, "
        "version TEXT NOT NULL, arguments TEXT NOT NULL, workload DOUBLE PRECISION NOT NULL, runs_left BIGINT, "
        f"budget DOUBLE PRECISION, budget_of TEXT, lane {text} NOT NULL DEFAULT '', routing TEXT, traceparent TEXT, "
        "worker TEXT, lease BIGINT, started BIGINT, repeatable BOOLEAN, spent DOUBLE PRECISION)"
    )
    op.execute("CREATE INDEX treadle_start_worker ON treadle_start (worker) WHERE worker IS NOT NULL")
    not_leased = "CASE WHEN worker IS NULL THEN TRUE END"  # as in `store/queue/lanes.py`
    op.execute(f"CREATE INDEX treadle_start_lane ON treadle_start (lane, job) WHERE {not_leased} {indexed}")
    op.execute("ALTER TABLE treadle_state ADD COLUMN passed_start BIGINT NOT NULL DEFAULT 0")
    if is_postgres:
        op.execute(RESERVE)
        op.execute(ADD_START)
