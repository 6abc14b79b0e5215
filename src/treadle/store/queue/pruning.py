"""The statements of retention, each over a small batch of rows. engine/worker/pruning.py says how they fit together.

A step takes the place that it has reached in its table, and returns the next, or None at the end.
"""

from dataclasses import astuple, dataclass

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.codec import LIKE_LIST, LIKE_VERSION, LIST_REFERENCE, VERSION_REFERENCE
from treadle.store.queue import flow_steps, history, idempotency, jobs, runs
from treadle.store.queue.signals import SIGNALS
from treadle.store.transaction import Transaction

ROWS = 1000
CHUNKS = 100  # of lists, whose rows are wide

KEYS = {
    "treadle_job": "id",
    "treadle_queue": "last",
    "treadle_history": "last",
    "treadle_list": "id",
    "treadle_undo": "run",
    flow_steps.TABLE: "run",
}

# The columns that hold encoded values, and so may name a list or a version.
ENCODED = {
    jobs.TABLE: jobs.COLUMNS.encoded,
    runs.TABLE: runs.COLUMNS.encoded,
    history.TABLE: history.ENCODED,
    "treadle_undo": ["start", "result"],
    flow_steps.TABLE: flow_steps.ENCODED,
}
_THEN_WAITS = "EXISTS (SELECT 1 FROM treadle_job above WHERE above.id = {} AND afterwards IS NOT NULL)"
_LOST_ITEM = "(state = 'cancelled' AND items > 0) OR (state = 'failed' AND item IS NOT NULL)"
_KEEPS_RESULTS = "EXISTS (SELECT 1 FROM treadle_job WHERE id = treadle_history.job AND keeps_results)"


@dataclass(slots=True)
class Round:
    """How far retention has come."""

    began: int  # the last round
    stage: str | None  # None between rounds
    place: int
    until: int  # the table's last key when the stage began; what is added later is not its concern
    keep: str | None  # how long history is kept, as a worker last said
    default_from: int | None  # when the default starts to hold; None after an upgrade, until a worker has looked


class Pruner:
    """Marks what may be deleted, unmarks what is still referred to, and deletes the rest."""

    def __init__(self, tx: Transaction) -> None:
        self._journal, self._among = tx.journal, tx.journal.dialect.values()
        self._among_texts = tx.journal.dialect.values("TEXT")

    def claim(self) -> Round | None:
        """Locks and returns the round, or returns None while another worker has it."""
        sql = f"SELECT {', '.join(Round.__slots__)} FROM treadle_retention {self._journal.dialect.skip_locked}"
        return Round(*row) if (row := self._journal.one(sql)) else None

    def save(self, at: Round) -> None:
        columns = ", ".join(f"{name} = ?" for name in Round.__slots__)
        self._journal.execute(f"UPDATE treadle_retention SET {columns}", *astuple(at))

    def keep(self) -> str | None:
        keep: str | None = self._journal.value("SELECT keep FROM treadle_retention")
        return keep

    def set_keep(self, keep: str) -> None:
        """Stores how long history is kept, and ends the round under way, which chose its jobs by the old length."""
        if keep != self.keep():
            self._journal.execute("UPDATE treadle_retention SET keep = ?, began = 0, stage = NULL", keep)
            self._journal.execute("DELETE FROM treadle_unneeded_job")

    def open_writers(self) -> set[str]:
        connection = self._journal.connection
        return connection.backend.open_writers(connection)

    def last_key(self, table: str) -> int:
        return int(self._journal.value(f"SELECT max({KEYS[table]}) FROM {table}") or 0)

    def mark_jobs(self, at: Round, cutoff: int) -> int | None:
        """Marks the jobs that ended before the cutoff with nothing failed or held, unless one is still referred to."""
        if (end := self._batch_end("treadle_job", at)) is None:
            return None
        over = self._journal.query(
            f"SELECT id, (cut_short OR undone > 0) AND item IS NOT NULL AND {_THEN_WAITS.format('job.parent')} "
            "FROM treadle_job job WHERE id > ? AND id <= ? AND ended < ? AND waiting + running + failed + held = 0 "
            "AND (flow IS NULL OR (SELECT 1 FROM treadle_queue WHERE last = job.flow) IS NULL)",
            *(at.place, end, cutoff),
        )
        if over:
            self._delete_keys(f"job IN ({self._among})", listed(job for job, _ in over))
            self._journal.execute(
                f"INSERT INTO treadle_unneeded_job SELECT value FROM ({self._among}) AS jobs "
                "WHERE NOT EXISTS (SELECT 1 FROM treadle_once WHERE job = jobs.value) "
                "AND NOT EXISTS (SELECT 1 FROM treadle_job WHERE loop = jobs.value)",
                listed(job for job, is_counted in over if not is_counted),
            )
        return end

    def delete_history(self, at: Round, cutoff: int) -> int | None:
        """Deletes old runs, but for the lost items and the results that a waiting `then` has yet to read."""
        if (end := self._batch_end("treadle_history", at)) is not None:
            self._journal.execute(
                "DELETE FROM treadle_history WHERE last > ? AND last <= ? AND ("
                "(due < ? AND coalesce(wake, 0) < ? AND coalesce(started, 0) < ? "
                f"AND NOT (result IS NOT NULL AND {_KEEPS_RESULTS})) "
                "OR (SELECT 1 FROM treadle_unneeded_job WHERE id = treadle_history.job) = 1"
                f") AND NOT (({_LOST_ITEM}) AND {_THEN_WAITS.format('treadle_history.job')})",
                *(at.place, end, cutoff, cutoff, cutoff),
            )
        return end

    def delete_flow_steps(self, at: Round) -> int | None:
        """Deletes the steps of the flows that have left history."""
        if (end := self._batch_end(table := flow_steps.TABLE, at)) is not None:
            is_gone = (
                f"(SELECT 1 FROM {each} WHERE last = {table}.run) IS NULL" for each in (runs.TABLE, history.TABLE)
            )
            self._journal.execute(
                f"DELETE FROM {table} WHERE run > ? AND run <= ? AND {' AND '.join(is_gone)}", at.place, end
            )
        return end

    def delete_jobs(self) -> int | None:
        """Deletes marked jobs, youngest first and none above one that stays, so that no job loses an ancestor."""
        marked = self._journal.query(
            "SELECT id, (SELECT parent FROM treadle_job WHERE id = named.id) FROM treadle_unneeded_job named "
            f"ORDER BY id DESC LIMIT {ROWS}"
        )
        if not marked:
            return None
        named = listed(job for job, _ in marked)
        below = f"SELECT 1 FROM treadle_job WHERE parent = jobs.value AND id NOT IN ({self._among}) LIMIT 1"
        sql = f"SELECT value FROM ({self._among}) AS jobs WHERE ({below}) = 1"
        kept = set(self._journal.column(sql, named, named))
        parents: dict[int, int] = dict(marked)
        for job in list(kept):  # on PostgreSQL a child's id can be lower than its parent's
            while (job := parents[job]) in parents and job not in kept:
                kept.add(job)
        deleted = listed(job for job, _ in marked if job not in kept)
        # The jobs that they detached go to the nearest job that stays, for `cancel --descendants`.
        above = "SELECT coalesce(parent, started_by) FROM treadle_job above WHERE above.id = treadle_job.started_by"
        relink = f"UPDATE treadle_job SET started_by = ({above}) WHERE started_by IN ({self._among}) RETURNING id"
        while self._journal.query(relink, deleted):
            pass
        self._delete("treadle_job", deleted)
        self._delete("treadle_unneeded_job", named)
        return 0

    def delete_keys(self, cutoff: int) -> int | None:
        """Deletes the Idempotency-Keys of old writes to things. Those of starts go with their jobs."""
        old = f"FROM {idempotency.TABLE} WHERE job IS NULL AND created < ? ORDER BY job, created LIMIT {ROWS}"
        if (until := self._journal.value(f"SELECT max(created) FROM (SELECT created {old}) AS oldest", cutoff)) is None:
            return None
        # By time and not by count, so that the two rows of a key go together.
        self._delete_keys("job IS NULL AND created <= ?", until)
        return 0

    def delete_signals(self, at: Round, cutoff: int) -> int | None:
        """Deletes old signals, but none since an unfinished run was due. That time is found once, and is its place."""
        journal = self._journal
        if not (before := at.place):
            if not journal.value(f"SELECT 1 FROM {SIGNALS} WHERE stored < ? LIMIT 1", cutoff):
                return None
            dues = (journal.value(f"SELECT min(due) FROM {table}") for table in ("treadle_start", runs.TABLE))
            before = min(due for due in (cutoff, *dues) if due is not None)
        old = journal.dialect.among.format(f"SELECT key FROM {SIGNALS} WHERE stored < ? ORDER BY stored LIMIT {ROWS}")
        return before if journal.query(f"DELETE FROM {SIGNALS} WHERE key {old} RETURNING 1", before) else None

    def mark_lists(self, at: Round) -> int | None:
        if (end := self._batch_end("treadle_list", at)) is not None:
            lists = "SELECT DISTINCT id FROM treadle_list WHERE id > ? AND id <= ?"
            self._journal.execute(f"INSERT INTO treadle_unneeded_list {lists} ON CONFLICT DO NOTHING", at.place, end)
        return end

    def mark_versions(self, current: list[str]) -> None:
        """Marks the versions that are not current, and that no start has. The fence does not wait for starts."""
        is_unused = self._journal.dialect.is_unused_version
        unneeded = f"CASE WHEN id IN ({self._among_texts}) THEN FALSE ELSE {is_unused} END"
        self._journal.execute(f"UPDATE treadle_version SET unneeded = {unneeded}", listed(current))
        started = "SELECT version FROM treadle_start"
        self._journal.execute(f"UPDATE treadle_version SET unneeded = FALSE WHERE id IN ({started})")

    def unmark_from(self, table: str, at: Round) -> int | None:
        """Unmarks the lists and versions that a batch of runs or jobs refers to."""
        if not self._any_marked() or (end := self._batch_end(table, at)) is None:
            return None
        batch = f"FROM {table} WHERE {KEYS[table]} > ? AND {KEYS[table]} <= ?"
        text = " || ".join(f"coalesce({column}, '')" for column in ENCODED[table])
        rows = self._journal.query(
            f"SELECT {text} {batch} AND ({text} LIKE ? OR {text} LIKE ?)", at.place, end, LIKE_LIST, LIKE_VERSION
        )
        self._unmark_lists(rows)
        versions = {version for (cell,) in rows for version in VERSION_REFERENCE.findall(cell)}
        if table in (runs.TABLE, history.TABLE):
            versions.update(self._journal.column(f"SELECT DISTINCT version {batch}", at.place, end))
        sql = f"UPDATE treadle_version SET unneeded = FALSE WHERE unneeded AND id IN ({self._among_texts})"
        self._journal.execute(sql, listed(versions))
        return end

    def unmark_from_lists(self, at: Round) -> int | None:
        """Unmarks the lists inside others, which so go a round later. A list is read whole, as it was written."""
        if not self._any_marked() or (end := self._batch_end("treadle_list", at, CHUNKS)) is None:
            return None
        sql = "SELECT items FROM treadle_list WHERE id > ? AND id <= ? AND items LIKE ?"
        self._unmark_lists(self._journal.query(sql, at.place, end, LIKE_LIST))
        return end

    def delete_lists(self) -> int | None:
        """Deletes marked lists from the first chunk on, so that a list whose first chunk is there is whole."""
        journal = self._journal
        sql = f"SELECT id FROM treadle_unneeded_list ORDER BY id LIMIT {CHUNKS} {journal.dialect.skip_locked}"
        if not (named := journal.column(sql)):
            return None  # one that was skipped is being unmarked; if that is undone, the next round finds it here
        sql = f"SELECT id, chunk FROM treadle_list WHERE id IN ({self._among}) ORDER BY id, chunk LIMIT {CHUNKS}"
        chunks = journal.query(sql, listed(named))
        if len(chunks) == CHUNKS:  # the last of those lists may have more
            journal.execute("DELETE FROM treadle_list WHERE id = ? AND chunk <= ?", *chunks[-1])
            named = [number for number in named if number < chunks[-1][0]]
        self._delete("treadle_list", listed(named))
        self._delete("treadle_unneeded_list", listed(named))
        return 0

    def delete_versions(self) -> None:
        self._journal.execute("DELETE FROM treadle_version WHERE unneeded")

    def _batch_end(self, table: str, at: Round, size: int | None = None) -> int | None:
        """Returns the key that ends the next batch. It is a row's, so a fan-out and its runs are on one side of it."""
        key = KEYS[table]
        batch = f"SELECT {key} FROM {table} WHERE {key} > ? AND {key} <= ? ORDER BY {key} LIMIT {size or ROWS}"
        end: int | None = self._journal.value(f"SELECT max({key}) FROM ({batch}) AS batch", at.place, at.until)
        return end

    def _any_marked(self) -> bool:
        lists, versions = "SELECT 1 FROM treadle_unneeded_list", "SELECT 1 FROM treadle_version WHERE unneeded"
        return bool(self._journal.value(f"SELECT EXISTS ({lists}) OR EXISTS ({versions})"))

    def _unmark_lists(self, rows: list[Row]) -> None:
        if lists := {int(number) for (text,) in rows for number in LIST_REFERENCE.findall(text)}:
            self._delete("treadle_unneeded_list", listed(lists))

    def _delete_keys(self, where: str, value: object) -> None:
        self._journal.locks.acquire(idempotency.TABLE)
        self._journal.execute(f"DELETE FROM {idempotency.TABLE} WHERE {where}", value)

    def _delete(self, table: str, ids: str) -> None:
        self._journal.execute(f"DELETE FROM {table} WHERE id IN ({self._among})", ids)
