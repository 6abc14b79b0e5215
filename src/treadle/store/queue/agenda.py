"""When each kind of work is next due, in one query, since a worker asks before and after every batch."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import Fixed
from treadle.store.journal import Journal
from treadle.store.queue.starts import NOT_LEASED


class Agenda(NamedTuple):
    """The next time for each kind of work, or None where there is none."""

    job: int | None
    start: int | None  # 0, since each must be taken, whenever it is due
    tick: int | None
    limiter: int | None
    call_limiter: int | None  # one whose runs also need room for a call
    alert: int | None  # 0 while failures wait to be grouped

    def has_job_by(self, time: int) -> bool:
        return self.start is not None or (self.job is not None and self.job <= time)

    def has_limiter_by(self, time: int, has_room: bool) -> bool:
        wakes = self.limiter, self.call_limiter if has_room else None
        return any(wake is not None and wake <= time for wake in wakes)

    def wake(self, *, has_room: bool) -> int | None:
        """Returns when runs are next due."""
        wakes = self.job, self.start, self.tick, self.limiter, self.call_limiter if has_room else None
        return min((wake for wake in wakes if wake is not None), default=None)


def ask_agenda(journal: Journal, root: int | None) -> Callable[[], Agenda]:
    """Asks for the agenda of all work, or of one root job. The answer comes with that of the next query, if any."""
    rows: list[Row] = []
    journal.defer(_query(root), (), rows.extend)

    def answer() -> Agenda:
        if not rows:
            journal.connection.send_deferred()
        return Agenda(*rows[0])

    return answer


@lru_cache(maxsize=16)
def _query(root: int | None) -> str:
    def of(column: str) -> str:
        return "TRUE" if root is None else f"{column} = {root:d}"

    is_own = f"EXISTS (SELECT 1 FROM treadle_queue WHERE gate = treadle_gate.name AND {of('root')})" if root else "TRUE"
    limiter = f"SELECT wake FROM treadle_gate WHERE wake IS NOT NULL AND {is_own} AND {{}} ORDER BY wake LIMIT 1"
    parts = [
        f"SELECT min(root_wake) FROM treadle_job WHERE root_wake IS NOT NULL AND {of('id')}",
        f"SELECT 0 FROM treadle_start WHERE {NOT_LEASED} AND {of('job')} ORDER BY job LIMIT 1",
        f"SELECT min(wake) FROM treadle_schedule WHERE wake IS NOT NULL AND {'TRUE' if root is None else 'FALSE'}",
        limiter.format("NOT for_calls"),
        limiter.format("for_calls"),
        f"coalesce((SELECT 0 FROM treadle_failure WHERE {of('job')} LIMIT 1), "
        f"(SELECT min(wake) FROM treadle_alert WHERE {of('job')}))",
    ]
    return Fixed(f"SELECT {', '.join(f'({part})' for part in parts)}")
