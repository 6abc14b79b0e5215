"""Reads in one round trip what the next items of a list, or the next runs of a workflow, will read one by one.

It learns what that is from probes. A probe does an item's work on things that take no write, up to the first read that
needs a query. Whatever a probe gets wrong costs only time: the items themselves see nothing but true answers.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from time import thread_time

from treadle.store import Transaction
from treadle.store.data.probes import ProbeTables, Unread

Probe = Callable[[Transaction, int], object]  # takes an item's place in its list

SAMPLE = 8  # items that show how many queries one needs unaided
WORTH = 0.25  # queries that must be saved for each item
FEWEST, MOST = 32, 1000  # items to probe at once
REST = 1000  # items, before it tries again where it did not help
DEEPEST = 5  # reads, each of which needs the one before
ENOUGH = 16  # probes in a row that want nothing more, after which the rest are taken not to
MOST_SECONDS = 0.03  # of the processor, for a round of probes
SECONDS_A_READ = 0.0005  # of the processor. Probes that take more cost more than they save


class ReadAhead:
    """Decides when to read ahead for one list, and how far. It lasts from one transaction to the next."""

    def __init__(self, *, between_runs: bool) -> None:
        self._between_runs = between_runs
        self._unaided = 0.0  # queries for each item; 0 while it does not read ahead
        self._rests_until = 0
        self._items = self._misses = 0  # since it last judged
        self._seen = 0  # the transaction's misses at the last item
        self._done = self._done_before = 0  # items in this transaction, and in the last
        self._read_to = 0

    def next_transaction(self) -> None:
        self._done, self._done_before, self._read_to = 0, self._done, 0

    def is_due(self, tx: Transaction, place: int) -> bool:
        """Takes note of the item that goes next, and returns whether to `read` first."""
        if place < self._rests_until:
            return False
        misses = tx.journal.misses
        if self._done:
            self._items, self._misses = self._items + 1, self._misses + misses - self._seen
        self._done, self._seen = self._done + 1, misses
        if place < self._read_to:
            return False
        if self._items >= SAMPLE or (self._misses >= 2 * SAMPLE and not self._unaided):
            each, self._items, self._misses = self._misses / self._items, 0, 0
            if not self._unaided:
                self._unaided = each if each >= 2 * WORTH else 0
            elif each > self._unaided - WORTH:
                self.rest(place)
        return self._unaided > 0

    def read(self, tx: Transaction, probe: Probe, places: range) -> None:
        """Reads ahead for as many of these items as the transaction is likely to reach."""
        count = min(max(FEWEST, self._done_before * 9 // 8 - self._done, self._done // 2), MOST)
        probes = Probes(tx, probe, lasting=self._between_runs)
        read, tried = probes.read(places[:count])
        self._read_to = places.start + tried
        if probes.seconds > max(SECONDS_A_READ * probes.tables.wants, MOST_SECONDS / 2):
            self.rest(places.start)
        elif read < tried // FEWEST:  # the items read the same few things
            self._unaided, self._items, self._misses = 0, 0, 0

    def rest(self, place: int) -> None:
        """Stops reading ahead for a while."""
        self._unaided, self._rests_until = 0, place + REST
        self._items = self._misses = self._done = 0


class Probes:
    """One probe, to try on many items."""

    def __init__(self, tx: Transaction, probe: Probe, *, lasting: bool) -> None:
        self.tables, self.seconds, self._probe, self._lasting = ProbeTables(tx.data), 0.0, probe, lasting
        self._tx, journal = copy(tx), self.tables.journal
        self._tx.data, self._tx.things, self._tx.journal = self.tables, self.tables.things, journal
        self._tx.savepoint, self._tx.release, self._tx.is_remote = journal.savepoint, journal.release, False

    def read(self, places: range) -> tuple[int, int]:
        """Reads what these items want. Returns how much that was, and how many items it tried."""
        wanting, tried = self.run(places, enough=len(places))
        read = 0
        for _ in range(DEEPEST):
            if not (wanting and (more := self.tables.read_wanted(lasting=self._lasting))):
                break
            read += more
            wanting, _ = self.run(wanting, enough=ENOUGH)
        return read, tried

    def run(self, places: Sequence[int], enough: int) -> tuple[list[int], int]:
        """Probes items until it has had enough. Returns those that want to read more, and how many it tried."""
        tables, began = self.tables, thread_time()
        wanting, tried, content = [], 0, 0
        for place in places:
            wants = tables.wants
            with suppress(Unread, Exception):  # the run itself will report it
                self._probe(self._tx, place)
            tables.roll_back()
            tried, content = tried + 1, content + 1
            if tables.wants > wants:
                wanting.append(place)
                content = 0
            if content >= enough or tables.is_full or thread_time() - began > MOST_SECONDS:
                break
        self.seconds += thread_time() - began
        return wanting, tried
