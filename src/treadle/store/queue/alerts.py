"""Failures that are still to be reported by email, and each workflow's alert, which groups them."""

from dataclasses import astuple, dataclass, field

import orjson

from treadle.store.backends.dialect import listed
from treadle.store.journal import Journal
from treadle.store.table import Columns, insert

TABLE, FAILURES = "treadle_alert", "treadle_failure"


@dataclass(frozen=True, slots=True)
class Failure:
    """A run or a job has begun to need a person. Any writer adds these without a lock."""

    id: int  # random
    job: int
    workflow: str
    state: str
    summary: str  # which run or job it is
    error: str
    created: int
    is_first: bool  # False if its job already had a failed or held run
    cause: str
    step: str  # its number; "" for a whole run or job


@dataclass(slots=True)
class Unsent:
    """The failures of one cause since the last email."""

    text: str  # of the first
    first_job: int
    last_job: int
    count: int = 0


@dataclass(slots=True)
class Alert:
    """A workflow's email about its failures: the one being sent, and what waits for the next."""

    workflow: str
    job: int = 0  # the latest that failed
    wake: int | None = None  # of the next email, or the next attempt at one
    written: int | None = None  # when the last email was; None while a new cause waits
    token: str = ""  # these four are of the email that is being sent, if any
    subject: str = ""
    body: str = ""
    attempts: int = 0
    reported: dict[str, tuple[str, int]] = field(default_factory=dict)  # causes sent at once: their step, and when
    unsent: dict[str, Unsent] = field(default_factory=dict)  # by cause


_FAILURE = Columns(Failure)
_NAMES = Columns(Alert).names
_ADD_FAILURE = insert(FAILURES, _FAILURE.names)
_SAVE = insert(TABLE, _NAMES, replacing=["workflow"])


class Alerts:
    """The tables of failures and alerts. Where a method takes `job`, None means every job."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def add_failure(self, failure: Failure) -> None:
        self._journal.write(FAILURES, _ADD_FAILURE, astuple(failure))

    def take_failures(self, job: int | None, limit: int) -> list[Failure]:
        """Removes and returns the oldest failures."""
        self._journal.locks.acquire(TABLE)
        sql = f"SELECT {_FAILURE.list} FROM {FAILURES} WHERE {_of(job)} ORDER BY created, job LIMIT {limit}"
        failures = [Failure(*row) for row in self._journal.query(sql)]
        among = self._journal.dialect.values()
        self._journal.execute(f"DELETE FROM {FAILURES} WHERE id IN ({among})", listed(each.id for each in failures))
        return failures

    def next_wake(self, job: int | None) -> int | None:
        """Returns when there is next something to do, which is 0 while failures wait to be grouped."""
        wake: int | None = self._journal.value(
            f"SELECT coalesce((SELECT 0 FROM {FAILURES} WHERE {_of(job)} LIMIT 1), "
            f"(SELECT min(wake) FROM {TABLE} WHERE {_of(job)}))"
        )
        return wake

    def find(self, workflow: str) -> Alert | None:
        return self._first("workflow = ?", workflow)

    def due(self, job: int | None, now: int) -> Alert | None:
        return self._first(f"{_of(job)} AND wake <= ?", now)

    def save(self, alert: Alert) -> None:
        *plain, reported, unsent = astuple(alert)
        self._journal.write(TABLE, _SAVE, (*plain, orjson.dumps(reported).decode(), orjson.dumps(unsent).decode()))

    def _first(self, where: str, value: str | int) -> Alert | None:
        self._journal.locks.acquire(TABLE)
        row = self._journal.one(f"SELECT {', '.join(_NAMES)} FROM {TABLE} WHERE {where} ORDER BY wake LIMIT 1", value)
        if row is None:
            return None
        alert = Alert(*row[:-2])
        alert.reported = {cause: (step, time) for cause, (step, time) in orjson.loads(row[-2]).items()}
        alert.unsent = {cause: Unsent(*each) for cause, each in orjson.loads(row[-1]).items()}
        return alert


def _of(job: int | None) -> str:
    return "TRUE" if job is None else f"job = {job:d}"
