"""Ends the server's processes that hold the transaction of a frozen worker, or of a connection that has been lost.

A process is known by its `application_name`. Behind a pooler that is set for one transaction at a time, so a process
that has gone on to another client never has it.
"""

import time

from treadle.store.backends.base import Row, Statements
from treadle.store.backends.postgres.locks import NOW

PATIENCE = 2  # seconds for a process to end in

_OTHERS = (
    "FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()"
)
_A_SECOND_AGO = "clock_timestamp() - interval '1 second'"


def worker_name(scope: int, worker: str = "") -> str:
    return f"treadle {scope} {worker}"


def end_frozen(connection: Statements, scope: int, own_name: str, lease: int) -> None:
    """Ends the transactions of this app's workers that have not beaten for a lease, and a worker's own stray ones."""
    prefix = worker_name(scope)
    connection.execute(
        f"SELECT pg_terminate_backend(pid) {_OTHERS} AND starts_with(application_name, ?) "
        f"AND xact_start < {_A_SECOND_AGO} AND (application_name = ? OR NOT EXISTS "
        f"(SELECT 1 FROM treadle_worker WHERE application_name = ? || id AND beat >= {NOW} - ?))",
        [prefix, own_name, prefix, lease],
    )


def end_process(connection: Statements, process: Row) -> bool:
    """Ends the process of a direct connection, given its pid and when it began. Returns whether it is gone."""
    former = "FROM pg_stat_activity WHERE pid = ? AND extract(epoch FROM backend_start) = ?"
    connection.execute(f"SELECT pg_terminate_backend(pid, {PATIENCE * 1000}) {former}", process)
    return not connection.query(f"SELECT 1 {former}", process)


def end_transaction_of(connection: Statements, name: str) -> bool:
    """Ends the transaction that a connection has left open behind a pooler. Returns whether it is gone.

    One that is still at work is waited for, since its process could be another client's by the time a signal came.
    """
    is_stuck = f"starts_with(state, 'idle in transaction') AND state_change < {_A_SECOND_AGO}"
    sql = f"SELECT CASE WHEN {is_stuck} THEN pg_terminate_backend(pid) END {_OTHERS} AND application_name = ?"
    until = time.monotonic() + PATIENCE
    while connection.query(sql, [name]):
        if time.monotonic() >= until:
            return False
        time.sleep(0.05)
    return True
