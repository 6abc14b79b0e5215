"""Run and job ids on PostgreSQL, where writers overlap and so cannot share a counter in a row."""

from treadle.store.backends.base import Statements

MOST_RESERVED = 1024


class Ids:
    """Reserves ids in blocks, for one transaction only, so that what is scheduled later always has a later id."""

    def __init__(self, connection: Statements, sequence: str) -> None:
        self._connection, self._sequence = connection, sequence
        self._next = self._end = 0
        self._block = 1

    def take(self, count: int) -> int:
        if self._next + count > self._end or not self._end:
            self.give_back()
            size = max(count, self._block)
            [(self._next,)] = self._connection.query(f"SELECT treadle_reserve('{self._sequence}', {size}, 0)")
            self._end, self._block = self._next + size, min(self._block * 32, MOST_RESERVED)
        self._next += count
        return self._next - count

    def give_back(self) -> None:
        """Works only if nobody has reserved since. It keeps ids from jumping."""
        if self._next < self._end:
            self._connection.execute(
                f"SELECT treadle_reserve('{self._sequence}', {self._next - self._end}, {self._end})"
            )
            self._end = self._next
