"""Signals, the keys that runs wait for, and the deliveries that bring the two together.

A sender and a run that begins to wait cannot see each other until they commit, and neither locks the other out. So each
adds a delivery: a row that asks a worker to match one key's signal with its runs. Whichever of the two commits last,
its delivery is read after both.

Only sending and timing out lock the key. A signal's time is taken under that lock, so once a run has found none at its
deadline, none can be stored with an earlier time.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from treadle.store.backends.dialect import Fixed, listed
from treadle.store.journal import Journal
from treadle.store.queue.jobs import WITHIN
from treadle.store.table import delete, insert

SIGNALS, WAITS, DELIVERIES = "treadle_signal", "treadle_wait", "treadle_delivery"
MOST_LOOKED_AT = 1000  # of a job's waiting runs, to say what it waits for

_WAIT, _STOP_WAITING = insert(WAITS, ["key", "run"]), delete(WAITS, "run")
_DELIVER = insert(DELIVERIES, ["id", "key", "wake", "last_run"])


class Signal(NamedTuple):
    data: str  # JSON
    stored: int
    renames: str | None = None  # since it was sent, as `engine/state/renamed_signals.py` writes them


class Delivery(NamedTuple):
    id: int
    key: str
    last_run: int  # it goes on with the runs after this one; 0 at the start of a pass


class Waiter(NamedTuple):
    run: int
    root: int | None  # None if the run has ended


class Signals:
    def __init__(self, journal: Journal, now: int, *, is_real_time: bool) -> None:
        self._journal, self._now, self._is_real_time = journal, now, is_real_time
        self._found: dict[str, Signal | None] = {}
        self._sent: set[str] = set()  # a savepoint may undo these, so no answer is kept for them
        self._settled: set[str] = set()  # the keys that have been read under their locks
        self._to_deliver: set[str] = set()  # for runs that have begun to wait

    def add(self, key: str, data: str, renames: str | None) -> bool:
        """Stores a signal, unless its key has one. Returns whether it did."""
        journal = self._journal
        if journal.locks.may_last and self.find([key]):  # a repeat must not keep the key's lock from others
            return False
        self._lock([key])
        self._sent.add(key)
        now = f"coalesce({journal.dialect.now if self._is_real_time else 'NULL'}, ?)"
        row = f"(key, data, renames, stored) VALUES (?, ?, ?, {now})"
        sql = f"INSERT INTO {SIGNALS} {row} ON CONFLICT (key) DO NOTHING RETURNING 1"
        if is_first := bool(journal.query(Fixed(sql), key, data, renames, self._now)):
            self._deliver(key)
        return is_first

    def forget(self, key: str) -> None:
        """Deletes a key's signal. That is only for a scratch copy, since elsewhere the first one stands."""
        self._sent.add(key)
        self._journal.execute(f"DELETE FROM {SIGNALS} WHERE key = ?", key)

    def find(self, keys: Collection[str], *, lock: bool = False) -> dict[str, Signal]:
        """Returns the signals with these keys. With `lock`, the others are sure to get none with an earlier time."""
        found, journal = self._found, self._journal
        known = self._settled if lock and journal.locks.needed else found
        if unread := [key for key in keys if key in self._sent or not (key in known or found.get(key))]:
            if lock:
                self._lock(unread)
                self._settled.update(unread)
            sql = Fixed(f"SELECT key, data, stored, renames FROM {SIGNALS} WHERE key {journal.dialect.among_texts}")
            rows = journal.query(sql, listed(unread))
            found |= dict.fromkeys(unread) | {key: Signal(*signal) for key, *signal in rows}
        return {key: signal for key in keys if (signal := found[key])}

    def wait(self, run: int, keys: Iterable[str]) -> None:
        """Has a run woken by any of these keys' signals, stored already or later. No savepoint may be open."""
        for key in keys:
            self._journal.write(WAITS, _WAIT, (key, run))
            if key not in self._to_deliver:
                self._to_deliver.add(key)
                self._deliver(key)

    def stop_waiting(self, run: int) -> None:
        self._journal.write(WAITS, _STOP_WAITING, (run,))

    def awaited_within(self, job: int) -> tuple[int, list[str]] | None:
        """Returns one of the runs of a job or its child jobs that wait for signals, with its keys."""
        keys = f"SELECT run, key FROM {WAITS} WHERE run ="
        some = f"SELECT last FROM treadle_queue WHERE job IN ({WITHIN}) AND state = 'waiting' LIMIT {MOST_LOOKED_AT}"
        one = f"SELECT last FROM ({some}) AS waiting WHERE EXISTS ({keys} last) LIMIT 1"
        rows = self._journal.query(f"{keys} ({one})", job)
        return (rows[0][0], sorted(key for _, key in rows)) if rows else None

    def claim(self, most: int) -> tuple[list[Delivery], bool]:
        """Locks the oldest deliveries that no other worker has, and returns one for each key that has a signal.

        It deletes the others, and also returns whether there were any.
        """
        journal = self._journal
        self._to_deliver.clear()
        rows = journal.query(
            Fixed(
                f"SELECT id, key, last_run, (SELECT 1 FROM {SIGNALS} WHERE key = {DELIVERIES}.key) FROM {DELIVERIES} "
                f"ORDER BY wake LIMIT {most} {journal.dialect.skip_locked}"
            )
        )
        kept = {key: Delivery(number, key, last_run) for number, key, last_run, is_sent in rows if is_sent}
        self.end({row[0] for row in rows} - {each.id for each in kept.values()})
        for key in kept:
            self._found.pop(key, None)
            self._settled.discard(key)
        return list(kept.values()), len(kept) < len(rows)

    def waiters(self, deliveries: Sequence[Delivery], most: int) -> dict[str, list[Waiter]]:
        """Returns, by key and in order, up to `most` of the runs that each delivery comes to next."""
        given = ", ".join(["(CAST(? AS TEXT), CAST(? AS BIGINT))"] * len(deliveries))
        page = f"SELECT run FROM {WAITS} WHERE key = column1 AND run > column2 ORDER BY key, run LIMIT {most}"
        rows = self._journal.query(
            f"SELECT key, run, (SELECT root FROM treadle_queue WHERE last = run) FROM (VALUES {given}) AS given "
            f"CROSS JOIN {WAITS} WHERE key = column1 AND run {self._journal.dialect.among.format(page)}",
            *chain.from_iterable((each.key, each.last_run) for each in deliveries),
        )
        found = defaultdict(list)
        for key, run, root in sorted(rows):
            found[key].append(Waiter(run, root))
        return found

    def go_on(self, delivery: Delivery, last_run: int) -> None:
        """Puts a delivery at the back of the line. That is no new work, so no worker is told."""
        sql = Fixed(f"UPDATE {DELIVERIES} SET wake = ?, last_run = ? WHERE id = ?")
        self._journal.connection.defer(sql, (self._now, last_run, delivery.id))

    def end(self, deliveries: Collection[int]) -> None:
        if deliveries:
            sql = Fixed(f"DELETE FROM {DELIVERIES} WHERE id {self._journal.dialect.among_ids}")
            self._journal.connection.defer(sql, [listed(deliveries)])

    def _deliver(self, key: str) -> None:
        self._journal.write(DELIVERIES, _DELIVER, (secrets.randbits(62), key, self._now, 0))

    def _lock(self, keys: Iterable[str]) -> None:
        self._journal.locks.values(f"signal {key}" for key in keys)
