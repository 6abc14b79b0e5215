"""Treadle's locks as PostgreSQL's: a job's is its row, a value's is a row of `treadle_lock`, and any other is advisory.

The server has room for only some thousands of advisory locks, and for any number of locked rows.
"""

import random
from collections.abc import Callable, Collection

from treadle.store.backends.base import ADD, READ, Locker, LockKey, Statements
from treadle.store.backends.dialect import listed
from treadle.store.backends.postgres.scope import SCOPE, space

# Readers share with readers and adders with adders, which one advisory lock cannot say. Several can: a reader shares
# them all, and an adder takes any one for itself.
STRIPES = 8
# The first keys of advisory locks. A named lock has SPACE plus the stripe, and the id lock has 254.
SPACE, RESERVED_JOB, VERSION = space(0), space(252), space(253)
APP = 0x7471_FFFF  # its second key is the scope

NOW = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)"
OPEN_WRITERS = (
    f"SELECT virtualtransaction FROM pg_locks WHERE locktype = 'advisory' AND classid = {APP} AND objid = {SCOPE} "
    "AND granted AND pid <> pg_backend_pid() "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


def app_lock(*, sole: bool) -> str:
    """Returns the SQL for the lock that every writer shares, except one that must be alone."""
    return f"SELECT pg_advisory_xact_lock{'' if sole else '_shared'}({APP}, {SCOPE})"


class PostgresLocker(Locker):
    def __init__(self, connection: Statements) -> None:
        self._connection, self._among = connection, connection.dialect.values()

    def take(self, key: LockKey, mode: int, *, wait: bool) -> int | None:
        is_job, number = key
        if is_job:
            row = f"SELECT 1 FROM treadle_job WHERE id = {number}"
            got = f"EXISTS ({row} FOR UPDATE{'' if wait else ' SKIP LOCKED'}) OR NOT EXISTS ({row})"
        else:
            first = random.randrange(STRIPES) if mode == ADD else 0
            stripes = f"generate_series({first}, {first if mode == ADD else STRIPES - 1}) AS stripe"
            lock = f"advisory_xact_lock{'_shared' if mode == READ else ''}({SPACE} + stripe, {number})"
            got = f"(SELECT {f'count(pg_{lock}) > 0' if wait else f'bool_and(pg_try_{lock})'} FROM {stripes})"
        sql = f"SELECT CASE WHEN NOT {_is_free(key)} THEN NULL WHEN {got} THEN {NOW} ELSE 0 END"
        millis: int | None = self._connection.query(sql)[0][0]
        return millis

    def is_reserved(self, key: LockKey) -> bool:
        return not self._connection.query(f"SELECT {_is_free(key)}")[0][0]

    def wait_for_jobs(self, roots: Collection[int], if_reserved: Callable[[int], None] | None) -> None:
        is_free = is_free_job("value") if if_reserved else "TRUE"
        self._connection.defer(
            f"WITH reserved AS (SELECT min(value) FROM ({self._among}) AS roots WHERE NOT {is_free}), "
            f"locked AS (SELECT 1 FROM treadle_job WHERE id {self._connection.dialect.among_ids} "
            "AND (TABLE reserved) IS NULL ORDER BY id FOR UPDATE) SELECT (TABLE reserved), count(*) FROM locked",
            [listed(roots)] * 2,
            lambda rows: rows[0][0] and if_reserved and if_reserved(rows[0][0]),
        )

    def reserve_jobs(self, roots: Collection[int]) -> None:
        sql = f"SELECT pg_advisory_xact_lock({_reservation('value')}) FROM ({self._among}) AS roots"
        self._connection.defer(sql, [listed(roots)])

    def take_values(self, numbers: Collection[int], patience: int | None, if_refused: Callable[[], object]) -> None:
        sql = "SELECT treadle_lock_values(CAST(? AS json), CAST(? AS integer))"
        self._connection.defer(sql, [listed(numbers), patience], lambda rows: rows[0][0] or if_refused())


def _is_free(key: LockKey) -> str:
    """Returns the SQL for whether no other transaction has reserved a lock."""
    is_job, number = key
    if is_job:
        return is_free_job(str(number))
    # Whoever has a named lock shares its reservation, so the holder of a reservation finds the lock free.
    return "TRUE" if number < 0 else f"pg_try_advisory_xact_lock_shared({SPACE}, {~number})"


def is_free_job(root: str) -> str:
    """Returns the SQL for whether no other transaction has reserved a root job."""
    lock = _reservation(root)  # released at once, since a batch may ask about thousands
    return f"CASE WHEN pg_try_advisory_lock_shared({lock}) THEN pg_advisory_unlock_shared({lock}) ELSE FALSE END"


def _reservation(root: str) -> str:
    return f"{RESERVED_JOB}, CAST({root} & {2**31 - 1} AS integer)"
