"""Saves a round trip between two runs that use the connection and write nothing else.

All that comes between them is to release one's savepoint and set the other's. So both are sent ahead, with the end of
the first run. If the store sends anything else before the second begins, the spare savepoint is released first.
"""

from treadle.store.backends.base import release_sql, savepoint_sql


class Renewal:
    def __init__(self) -> None:
        self._open: int | None = None  # the savepoint that was set last, until any is released
        self._renewed: int | None = None  # one that has been released and set again, with nothing sent since
        self._is_spare = False  # the store has released it too

    def renew(self) -> str:
        """Returns the SQL that renews the savepoint of a run that is ending, if it has one."""
        self._renewed = number = self._open
        return "" if number is None else f"{release_sql(number)}; {savepoint_sql(number)}"

    def release(self, number: int) -> bool:
        """Takes note of a release. Returns whether it has been sent ahead."""
        self._open = None
        if number == self._renewed:
            self._is_spare = True
        return number == self._renewed

    def take(self, number: int) -> bool:
        """Takes note of a new savepoint. Returns whether the spare one serves for it."""
        self._open = number
        if has_spare := self._is_spare and number == self._renewed:
            self._renewed, self._is_spare = None, False
        return has_spare

    def give_up(self) -> str | None:
        """Forgets what was sent ahead. Returns the SQL that releases the spare savepoint, if there is one."""
        number, was_spare, self._renewed, self._is_spare = self._renewed, self._is_spare, None, False
        return release_sql(number) if was_spare and number is not None else None
