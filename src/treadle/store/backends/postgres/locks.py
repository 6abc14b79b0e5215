"""Treadle's locks as PostgreSQL's: a job's is its row, and any other is advisory."""

import random

from treadle.store.backends.base import ADD, READ, LockKey, Statements
from treadle.store.backends.errors import Reserved

# Readers share with readers and adders with adders, which one advisory lock cannot say. Several can: a reader shares
# them all, and an adder takes any one for itself.
STRIPES = 8
SPACE = 0x7472_0000  # Treadle's advisory locks have this, plus the stripe, as their first key

NOW = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)"


def app_lock(*, sole: bool) -> str:
    """Returns the SQL for the lock that every writer shares, except one that must be alone."""
    return f"SELECT pg_advisory_xact_lock{'' if sole else '_shared'}({SPACE - 1}, 0)"


def take_lock(connection: Statements, key: LockKey, mode: int, wait: bool) -> int:
    """Takes one lock. Returns the server's time, or 0 if it was refused. Raises Reserved, without waiting."""
    is_job, number = key
    if is_job:
        row = f"SELECT 1 FROM treadle_job WHERE id = {number}"
        got = f"EXISTS ({row} FOR UPDATE{'' if wait else ' SKIP LOCKED'}) OR NOT EXISTS ({row})"
    else:
        first = SPACE + random.randrange(STRIPES) if mode == ADD else SPACE
        stripes = f"generate_series({first}, {first if mode == ADD else SPACE + STRIPES - 1}) AS stripe"
        lock = f"advisory_xact_lock{'_shared' if mode == READ else ''}(stripe, {number})"
        got = f"(SELECT {f'count(pg_{lock}) > 0' if wait else f'bool_and(pg_try_{lock})'} FROM {stripes})"
    # Whoever has a named lock shares its reservation, so the holder of a reservation finds the lock free.
    is_free = "TRUE" if is_job or number < 0 else f"pg_try_advisory_xact_lock_shared({SPACE}, {~number})"
    [(millis,)] = connection.query(f"SELECT CASE WHEN NOT {is_free} THEN NULL WHEN {got} THEN {NOW} ELSE 0 END")
    if millis is None:
        raise Reserved(f"{connection.place}: an import is writing a type that this needs. Try again when it has ended.")
    return int(millis)
