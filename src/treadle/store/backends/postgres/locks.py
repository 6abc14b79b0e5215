"""Treadle's locks as PostgreSQL's.

A job's or a thing's is its row, and a value's is a row of `treadle_lock`: the server has room for any number of locked
rows, and for only some thousands of other locks. A type's needs four modes, which only a table lock has. It is taken on
an empty view, since on the things' table it would keep out autovacuum. Any other lock is advisory.
"""

from collections.abc import Callable, Collection, Sequence

import orjson

from treadle.store.backends.base import ADD, BY_ID, FIRST_NAME, READ, WRITE, Locker, LockKey, Statements, StoredType
from treadle.store.backends.dialect import Fixed, listed
from treadle.store.backends.postgres.scope import SCOPE, space

# The first keys of advisory locks. A named lock has SPACE, and the id lock has 254.
SPACE, STARTS, RESERVED_JOB, VERSION = space(0), space(251), space(252), space(253)
APP = 0x7471_FFFF  # its second key is the scope

TYPE_VIEW = "treadle_type_"  # and the type's number
_TABLE_MODES = {BY_ID: "ROW SHARE", ADD: "ROW EXCLUSIVE", READ: "SHARE", WRITE: "EXCLUSIVE"}
_ROW_MODES = {READ: "FOR SHARE", WRITE: "FOR NO KEY UPDATE"}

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

    def take(self, key: LockKey, mode: int, then: Callable[[int | None], None], *, wait: bool) -> None:
        is_job, number = key
        is_type = not is_job and 0 <= number < FIRST_NAME
        if is_job:
            row = f"SELECT 1 FROM treadle_job WHERE id = {number}"
            got = f"EXISTS ({row} FOR UPDATE{'' if wait else ' SKIP LOCKED'}) OR NOT EXISTS ({row})"
        elif is_type:
            got = f"treadle_lock_type({number}, '{_TABLE_MODES[mode]}', {wait})"
        else:
            lock = f"advisory_xact_lock{'_shared' if mode == READ else ''}({SPACE}, {number})"
            got = f"pg_{lock} IS NOT NULL" if wait else f"pg_try_{lock}"
        sql = f"SELECT CASE WHEN NOT {_is_free(key)} THEN NULL WHEN {got} THEN {NOW} ELSE 0 END"
        self._connection.defer(sql if is_job else Fixed(sql), (), lambda rows: then(rows[0][0]))

    def try_things(
        self, stored: StoredType, things: Sequence[str], mode: int, then: Callable[[list[str], int], None], onward: int
    ) -> None:
        ids, values = self._connection.dialect.values("TEXT"), [listed(things)]
        if onward:
            first = f"SELECT seq FROM {stored.table} WHERE {stored.id} = ?"
            ids = f"SELECT {stored.id} FROM {stored.table} WHERE seq >= ({first}) ORDER BY seq LIMIT {onward}"
            values = [things[0]]
        self._connection.defer(
            f"SELECT CAST(json_agg(id) AS text), {NOW} "
            f"FROM ({_rows(stored, ids)} {_ROW_MODES[mode]} SKIP LOCKED) AS locked",
            values,
            lambda rows: then(orjson.loads(rows[0][0] or "[]"), rows[0][1]),
        )

    def wait_for_things(self, stored: StoredType, things: Collection[str], mode: int) -> None:
        rows = _rows(stored, self._connection.dialect.values("TEXT"))
        self._connection.defer(f"{rows} ORDER BY 1 {_ROW_MODES[mode]}", [listed(things)])

    def is_reserved(self, key: LockKey) -> bool:
        return not self._connection.query(f"SELECT {_is_free(key)}")[0][0]

    def wait_for_jobs(self, roots: Collection[int], if_reserved: Callable[[int], None] | None) -> None:
        is_free = is_free_job("value") if if_reserved else "TRUE"
        sql = Fixed(
            f"WITH reserved AS (SELECT min(value) FROM ({self._among}) AS roots WHERE NOT {is_free}), "
            f"locked AS (SELECT 1 FROM treadle_job WHERE id {self._connection.dialect.among_ids} "
            "AND (TABLE reserved) IS NULL ORDER BY id FOR UPDATE) SELECT (TABLE reserved), count(*) FROM locked"
        )
        self._connection.defer(
            sql, [listed(roots)] * 2, lambda rows: rows[0][0] and if_reserved and if_reserved(rows[0][0])
        )

    def reserve_jobs(self, roots: Collection[int]) -> None:
        sql = f"SELECT pg_advisory_xact_lock({_reservation('value')}) FROM ({self._among}) AS roots"
        self._connection.defer(sql, [listed(roots)])

    def take_values(self, numbers: Collection[int], patience: int | None, if_refused: Callable[[], object]) -> None:
        sql = "SELECT treadle_lock_values(CAST(? AS json), CAST(? AS integer))"
        self._connection.defer(sql, [listed(numbers), patience], lambda rows: rows[0][0] or if_refused())


def _rows(stored: StoredType, ids: str) -> str:
    return f"SELECT {stored.id} AS id FROM {stored.table} WHERE {stored.id} = ANY (ARRAY({ids}))"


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
