"""What a transaction waits for before it begins its work, because an earlier one was refused a lock."""

from treadle.store.backends.base import READ, WRITE
from treadle.store.locks import NOTHING, OWN_TABLES, Locks, Wanted, key_of

KEEP_WANTING = 8  # after a conflict, this many transactions take the same locks up front
MOST_TRIES = 3  # with locks on single things. The next takes their types, and so meets no further thing


class Wants:
    """One connection's. The retry takes all that was held or wanted, and the next few take what is likely to recur."""

    def __init__(self) -> None:
        self._next = self._later = NOTHING
        # Counts of transactions.
        self._begun = self._wanting_until = self._met_readers_until = self._had_tables_until = 0
        self._tries = 0

    @property
    def is_empty(self) -> bool:
        return not self._next.locks

    def take_next(self) -> Wanted:
        self._begun += 1
        wanted, self._next = self._next, self._later if self._begun < self._wanting_until else NOTHING
        return wanted

    def add_job(self, root: int) -> None:
        """Has the next transaction wait for a root job too."""
        self._next = self._next._replace(locks={**self._next.locks, (True, root): WRITE})

    def committed(self) -> None:
        self._tries = 0

    def clear(self) -> None:
        self._next = self._later = NOTHING
        self._tries = 0

    def refused(self, locks: Locks) -> None:
        self._tries += 1
        held, later = dict(locks.held), {key: mode for key, mode in locks.held.items() if not key[0]}
        for stored in locks.things if self._tries >= MOST_TRIES else ():
            if stored.key in held:
                held[stored.key] |= READ
        # New readers of a row pass a writer that waits for it, perhaps for ever. At a type they queue behind it.
        if key := locks.met_readers:
            held[key] |= READ
            if self._begun < self._met_readers_until:
                later[key] = held[key]
            self._met_readers_until = self._begun + 2 * KEEP_WANTING
        # Parallel functions would go one at a time for as long as this is kept, so once is not enough.
        if (tables := key_of(OWN_TABLES)) in later:
            if self._begun >= self._had_tables_until:
                del later[tables]
            self._had_tables_until = self._begun + 2 * KEEP_WANTING
        things = {stored: modes for stored, modes in locks.things.items() if held.get(stored.key, READ) & READ != READ}
        self._next, self._later = Wanted(held, things), Wanted(later, locks.met_writer)
        self._wanting_until = self._begun + KEEP_WANTING
